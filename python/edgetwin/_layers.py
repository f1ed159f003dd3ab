"""The PyTorch module that a list of layers describes, into which a run's saved model loads."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
_SPATIAL = ("conv", "maxpool", "avgpool", "residual", "zeropad")


def sequential(layers: Sequence[str], shape: Sequence[int], outputs: int) -> nn.Module:
    """`layers` on rows of this height, width and channels, and then a `Linear` of `outputs` units.

    The layers must be valid, and spelt as a run's own scenario.toml spells them.
    """
    height, width, channels = shape
    takes_images = any(layer.startswith(_SPATIAL) for layer in layers)
    row = (channels, height, width) if takes_images else (math.prod(shape),)
    net = Layers(row)
    blank = torch.zeros(2, *row)
    other_path = blank
    for layer in [*layers, f"dense {outputs}"]:
        if layer.startswith("dense") and blank.dim() > 2:
            net.append(nn.Flatten())
            blank = blank.flatten(1)
        net.append(_module(layer.split(), blank.shape).eval())
        with torch.no_grad():
            blank, other_path = _step(net[-1], blank, other_path)
    return net.train()


class Layers(nn.ModuleList):
    """Runs its layers in turn, as a `Sequential` does, and the blocks that they mark."""

    def __init__(self, row: tuple[int, ...]) -> None:
        super().__init__()
        self.row = row

    def forward(self, values: Tensor) -> Tensor:
        if values.dim() == 4 and len(self.row) == 1:
            values = values.movedim(1, -1)
        values = other_path = values.reshape(-1, *self.row)
        for layer in self:
            values, other_path = _step(layer, values, other_path)
        return values


class Mark(nn.Identity):
    """`branch`, `shortcut` or `add`."""

    def __init__(self, word: str) -> None:
        super().__init__()
        self.word = word


def _step(layer: nn.Module, values: Tensor, other_path: Tensor) -> tuple[Tensor, Tensor]:
    match layer:
        case Mark(word="branch"):
            return values, values
        case Mark(word="shortcut"):
            return other_path, values
        case Mark():
            return values + other_path, other_path
    return layer(values), other_path


class Residual(nn.Module):
    """The basic block of a ResNet, under torchvision's names."""

    def __init__(self, words: list[str], inputs: int) -> None:
        super().__init__()
        channels = int(words[1])
        stride = int(_after(words, "stride", "1"))
        self.conv1 = nn.Conv2d(inputs, channels, 3, stride, padding=1, bias=False)
        self.bn1 = _norm(words, channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = _norm(words, channels)
        self.downsample = nn.Sequential()
        added = channels - inputs
        if "zeropad" in words:
            self.downsample += nn.Sequential(
                nn.AvgPool2d(1, stride), _zero_pad(added // 2, added - added // 2)
            )
        elif added or stride > 1:
            self.downsample += nn.Sequential(
                nn.Conv2d(inputs, channels, 1, stride, bias=False), _norm(words, channels)
            )

    def forward(self, values: Tensor) -> Tensor:
        main: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu()))
        return torch.relu(main + self.downsample(values))


def _module(words: list[str], size: torch.Size) -> nn.Module:
    match words:
        case ["dense", units]:
            return nn.Linear(size[1], int(units))
        case ["conv", channels, kernel, *_]:
            window, stride, padding = _sweep(words, kernel, "1", size[2])
            has_bias = "nobias" not in words
            border = "same" if "same" in words and stride == (1, 1) else padding
            return nn.Conv2d(size[1], int(channels), window, stride, border, bias=has_bias)
        case ["avgpool", "global"]:
            return nn.AdaptiveAvgPool2d(1)
        case ["avgpool", extent, *_]:
            return nn.AvgPool2d(*_sweep(words, extent, extent, size[2]))
        case ["maxpool", extent, *_]:
            return nn.MaxPool2d(*_sweep(words, extent, extent, size[2]))
        case ["batchnorm" | "groupnorm", *_]:
            return _norm(words, size[1], is_image=len(size) > 2)
        case ["dropout", chance]:
            return nn.Dropout(float(chance))
        case ["residual", *_]:
            return Residual(words, size[1])
        case ["zeropad", before, after]:
            return _zero_pad(int(before), int(after))
        case ["branch" | "shortcut" | "add" as word]:
            return Mark(word)
    return _ACTIVATIONS[words[0]]()


def _after(words: list[str], name: str, default: str) -> str:
    return words[words.index(name) + 1] if name in words else default


def _sweep(
    words: list[str], extent: str, usual_stride: str, height: int
) -> tuple[tuple[int, int], tuple[int, int], tuple[int, int]]:
    """A window, its stride and its padding."""

    def sides(word: str, on_a_row: int) -> tuple[int, int]:
        rows, _, columns = word.rpartition("x")
        return int(rows or (on_a_row if height == 1 else columns)), int(columns)

    rows, columns = sides(extent, 1)
    padding = (rows // 2, columns // 2) if "same" in words else sides(_after(words, "pad", "0"), 0)
    return (rows, columns), sides(_after(words, "stride", usual_stride), 1), padding


def _norm(words: list[str], channels: int, is_image: bool = True) -> nn.Module:
    epsilon = float(_after(words, "eps", "1e-5"))
    if groups := int(_after(words, "groupnorm", "0")):
        return nn.GroupNorm(groups, channels, epsilon)
    kind = nn.BatchNorm2d if is_image else nn.BatchNorm1d
    return kind(channels, epsilon, float(_after(words, "momentum", "0.1")))


def _zero_pad(before: int, after: int) -> nn.Module:
    return nn.ZeroPad3d((0, 0, 0, 0, before, after))
