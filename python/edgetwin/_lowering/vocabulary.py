"""PyTorch's layers and functions, in the words of `model.layers`."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from .refusal import NotLowered

SPATIAL = ("conv", "maxpool", "avgpool", "zeropad")
"""The layers that take images."""

_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "float"}
_ACTIVATIONS = {nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
_POOLS: dict[str, Callable[..., nn.Module]] = {
    "max_pool2d": nn.MaxPool2d,
    "avg_pool2d": nn.AvgPool2d,
    "adaptive_avg_pool2d": nn.AdaptiveAvgPool2d,
}
# The settings that the built-in layers always have.
_FIXED: dict[str, tuple[object, ...]] = {
    "groups": (1,),
    "dilation": (1, (1, 1), [1, 1]),
    "padding_mode": ("zeros",),
    "ceil_mode": (False,),
    "count_include_pad": (True,),
    "divisor_override": (None,),
    "affine": (True,),
    "track_running_stats": (True,),
}


def describe(module: nn.Module, path: str, before: Tensor, after: Tensor) -> str | None:
    """The layer that turned `before` into `after`, or `None` if it only reshaped."""
    what = f"its {type(module).__name__} `{path}`" if path else f"its {type(module).__name__}"
    layer = _layer(module, before, after, what)
    for setting, values in _FIXED.items():
        if getattr(module, setting, values[0]) not in values:
            raise NotLowered(f"{what} has {setting}={getattr(module, setting)!r}")
    return layer


def _layer(module: nn.Module, before: Tensor, after: Tensor, what: str) -> str | None:
    is_image = before.dim() == 4
    match module:
        case _ if type(module) is not getattr(nn, type(module).__name__, None):
            pass
        case nn.Identity() | nn.Flatten() | nn.Unflatten():
            _check_reshape(before, after)
            return None
        case nn.ReLU() | nn.Sigmoid() | nn.Tanh():
            return _ACTIVATIONS[type(module)]
        case nn.Dropout():
            return f"dropout {module.p}" if module.p else None
        case nn.LogSoftmax() if before.dim() == 2 and module.dim in (1, -1, None):
            return "log_softmax"
        case nn.Linear() if "bias" not in module.state_dict():
            raise NotLowered(f"{what} has no bias")
        case nn.Linear() if before.dim() == 2:
            return f"dense {module.out_features}"
        case nn.Conv2d() if is_image:
            bias = " nobias" if module.bias is None else ""
            return f"conv {module.out_channels} {_sweep(module, 1)}{bias}"
        case nn.MaxPool2d() if is_image:
            return f"maxpool {_sweep(module, module.kernel_size)}"
        case nn.AvgPool2d() if is_image:
            return f"avgpool {_sweep(module, module.kernel_size)}"
        case nn.AdaptiveAvgPool2d() if is_image and after.shape[2:] == (1, 1):
            return "avgpool global"
        case nn.BatchNorm1d() | nn.BatchNorm2d() if module.momentum is None:
            raise NotLowered(f"{what} has momentum=None")
        case nn.BatchNorm1d() | nn.BatchNorm2d() if before.dim() != 3:
            momentum = "" if module.momentum == 0.1 else f" momentum {module.momentum}"
            return f"batchnorm{momentum}{_epsilon(module.eps)}"
        case nn.GroupNorm() if before.dim() != 3:
            return f"groupnorm {module.num_groups}{_epsilon(module.eps)}"
    raise NotLowered(f"{what}, on inputs of shape {_row(before)}, is not a built-in layer")


def describe_call(
    name: str,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    before: Tensor,
    after: Tensor,
    is_training: bool,
) -> str | None:
    """As `describe`, for a function or a method. `arguments` are those after the tensor."""

    def argument(place: int, keyword: str, default: object = None) -> Any:
        return arguments[place] if place < len(arguments) else keywords.get(keyword, default)

    is_image = before.dim() == 4
    match name.rstrip("_"):
        case _ if name in _RESHAPES:
            _check_reshape(before, after)
            return None
        case _ if name in _POOLS:
            keywords.pop("input", None)
            return describe(_POOLS[name](*arguments, **keywords), "", before, after)
        case "relu" | "sigmoid" | "tanh" as activation:
            return activation
        case "dropout" if argument(1, "training", keywords.get("train")) != is_training:
            raise NotLowered("its dropout does not follow the module's train() and eval()")
        case "dropout":
            return describe(nn.Dropout(argument(0, "p")), "", before, after)
        case "log_softmax":
            return describe(nn.LogSoftmax(argument(0, "dim")), "", before, after)
        case "mean" if is_image and _axes(argument(0, "dim")) == {2, 3}:
            return "avgpool global"
        case "getitem" if is_image and (stride := _subsampling(arguments[0])):
            return f"avgpool 1x1 stride {stride}"
        case "pad" if is_image and not argument(2, "value"):
            match argument(1, "mode", "constant"), tuple(argument(0, "pad")):
                case "constant", (0, 0, 0, 0, first, last):
                    return f"zeropad {first} {last}"
    raise NotLowered(f"it calls `{name}` in a way that no built-in layer computes")


def _check_reshape(before: Tensor, after: Tensor) -> None:
    """The engine keeps channels last, so a reshape may only flatten, or make a grey image."""
    is_grey = all(one.dim() != 4 or one.shape[1] == 1 for one in (before, after))
    keeps_rows = before.shape[:1] == after.shape[:1]
    if not (keeps_rows and (after.dim() <= 2 or before.shape == after.shape or is_grey)):
        raise NotLowered(f"it reshapes rows of {_row(before)} to {_row(after)}")


def _row(batch: Tensor) -> tuple[int, ...]:
    return tuple(batch.shape[1:])


def _pair(value: int | Sequence[int]) -> str:
    return f"{value}x{value}" if isinstance(value, int) else f"{value[0]}x{value[-1]}"


def _sweep(module: nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d, usual: int | Sequence[int]) -> str:
    words = [_pair(module.kernel_size)]
    if _pair(module.stride or usual) != _pair(usual):
        words += ["stride", _pair(module.stride)]
    if isinstance(module.padding, str):
        words.append(module.padding)
    elif _pair(module.padding) != "0x0":
        words += ["pad", _pair(module.padding)]
    return " ".join(words)


def _epsilon(value: float) -> str:
    return "" if value == 1e-5 else f" eps {value}"


def _axes(value: object) -> set[int]:
    return {axis % 4 for axis in value} if isinstance(value, list | tuple) else set()


def _subsampling(index: object) -> str | None:
    """The stride of an index such as `[:, :, ::2, ::2]`."""
    if not isinstance(index, tuple) or index[:-2] not in ((...,), (slice(None),) * 2):
        return None
    if all(isinstance(one, slice) and not one.start and one.stop is None for one in index[-2:]):
        return _pair([one.step or 1 for one in index[-2:]])
    return None
