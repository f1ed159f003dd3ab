"""The model and the data: Fashion-MNIST (Xiao, Rasul and Vollgraf 2017)."""

import functools
import gzip
import itertools
from pathlib import Path

import torch
from torch import Tensor, nn


def make_net(hidden: str) -> nn.Module:
    widths = [784, *map(int, hidden.split()), 10]
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


@functools.cache
def load(folder: str, split: str) -> tuple[Tensor, Tensor]:
    """The pixels and the labels of `train` or `t10k`."""

    def read(name: str, header: int) -> Tensor:
        content = gzip.decompress(Path(folder, f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)

    return read("images-idx3", 16).view(-1, 784), read("labels-idx1", 8).long()
