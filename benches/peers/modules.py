"""Ordinary PyTorch modules and their data, which edgetwin and its peers all train as they are."""

import gzip
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Rows = tuple[Tensor, Tensor]
CHARACTERS = 80


def many() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, 10))


def cnn() -> nn.Module:
    first = [nn.Conv2d(1, 16, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()]
    second = [nn.Conv2d(16, 32, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()]
    dense = [nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*first, *second, nn.Flatten(), *dense)


def normalised(inputs: int, channels: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, channels, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(channels))


class Block(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        stride = channels // inputs
        self.first = normalised(inputs, channels, 3, stride)
        self.second = normalised(channels, channels, 3)
        self.shortcut = normalised(inputs, channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        out = self.second(functional.relu(self.first(x), inplace=True))
        out += self.shortcut(x)
        return functional.relu(out, inplace=True)


def resnet(depth: int) -> nn.Module:
    widths = [width for width in (16, 32, 64) for _ in range(depth)]
    blocks = map(Block, [16, *widths], widths)
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(normalised(3, 16, 3), nn.ReLU(inplace=True), *blocks, *head)


def resnet8() -> nn.Module:
    return resnet(1)


def resnet20() -> nn.Module:
    return resnet(3)


class NextCharacter(nn.Module):
    """The Shakespeare model of McMahan et al. (2017)."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTERS, 8)
        self.lstm = nn.LSTM(8, 256, 2, batch_first=True)
        self.head = nn.Linear(256, CHARACTERS)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.embedding(tokens))[0][:, -1])
        return logits


def read_idx(folder: Path, split: str) -> Rows:
    """The pixels, as bytes, and the labels of `train` or `t10k`."""

    def read(name: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(content, np.uint8, offset=header).copy())

    return read("images-idx3", 16).view(-1, 784), read("labels-idx1", 8).long()


def colour_images() -> tuple[Rows, Rows]:
    """Some of Fashion-MNIST, from the folder that FASHION_MNIST names, in CIFAR-10's shape."""

    def first(count: int, split: str) -> Rows:
        pixels, labels = read_idx(Path(os.environ["FASHION_MNIST"]), split)
        grey = functional.pad(pixels[:count].view(-1, 1, 28, 28) / 255, (2, 2, 2, 2))
        return grey.repeat(1, 3, 1, 1), labels[:count]

    return first(10_000, "train"), first(1_000, "t10k")


def random_text() -> tuple[Rows, Rows]:
    """Runs of 80 characters, each with the next. What they say has no effect on the time."""
    text = torch.randint(CHARACTERS, (5_100, 81), generator=torch.Generator().manual_seed(1))
    return (text[100:, :-1], text[100:, -1]), (text[:100, :-1], text[:100, -1])
