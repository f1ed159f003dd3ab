"""Rows as the batches that a module takes."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .._data import Sets
from .._errors import Misuse
from .._rows import TARGET, Array, Fields, Rows

Inputs = Tensor | tuple[Tensor, ...] | dict[str, Tensor]
Batch = tuple[Inputs, Tensor | None]


@dataclass(frozen=True)
class Feed:
    """Which fields a module takes, and how."""

    keys: tuple[str | int, ...]
    by_name: bool
    takes_targets: bool
    """Whether it is given the targets as `labels`, as Hugging Face's models are."""

    @staticmethod
    def of(module: nn.Module, example: Fields) -> "Feed":
        keys = tuple(key for key in example if key != TARGET)
        if isinstance(keys[0], int):
            return Feed(keys, by_name=False, takes_targets=False)
        # PEFT's wrappers pass their arguments on.
        inner: Any = getattr(module, "get_base_model", lambda: module)()
        parameters = inspect.signature(inner.forward).parameters
        takes_any = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
        taken = tuple(key for key in keys if key in parameters)
        if len(keys) == 1 and not taken:
            return Feed(keys, by_name=False, takes_targets=False)
        if not taken and not takes_any:
            raise Misuse(f"the module takes {list(parameters)}, but a row has {list(keys)}")
        takes_targets = TARGET in example and TARGET in parameters
        return Feed(keys if takes_any else taken, by_name=True, takes_targets=takes_targets)

    def batch(self, fields: Fields, device: str = "cpu") -> Batch:
        # A copy is aligned alike in every process, and rounding can depend on alignment.
        tensors = [torch.tensor(fields[key], device=device) for key in self.keys]
        targets = torch.tensor(fields[TARGET], device=device) if TARGET in fields else None
        if self.by_name:
            return dict(zip(map(str, self.keys), tensors)), targets
        return tensors[0] if len(tensors) == 1 else tuple(tensors), targets


@dataclass(frozen=True)
class Batches:
    """The inputs and the targets of each step of one order."""

    source: Sets | Rows
    rows: list[Array]
    feed: Feed
    device: str
    flipped_among: int | None
    """For a poisoner, the number of classes. Class `c` of `n` becomes `n - 1 - c`."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Batch]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: int) -> Batch:
        inputs, targets = self.feed.batch(self.source.take(self.rows[step]), self.device)
        if self.flipped_among is None or targets is None:
            return inputs, targets
        if targets.is_floating_point():
            return inputs, -targets
        if not self.flipped_among:
            raise Misuse("labels cannot be flipped, as the number of their classes is not known")
        return inputs, torch.where(targets < 0, targets, self.flipped_among - 1 - targets)
