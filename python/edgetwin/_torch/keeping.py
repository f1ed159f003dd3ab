"""Putting back what running a module has changed in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import is_not
from typing import Any

import torch
from torch import Tensor, nn

_TABLES = (
    "__dict__",
    "_modules",
    "_parameters",
    "_buffers",
    "_forward_hooks",
    "_forward_pre_hooks",
    "_backward_hooks",
)


class Attributes:
    """Which object each attribute of each layer holds, its mode and its hooks among them."""

    def __init__(self, module: nn.Module) -> None:
        tables = (getattr(layer, name) for layer in module.modules() for name in _TABLES)
        self._tables: list[tuple[Any, Any]] = [(table, dict(table.items())) for table in tables]

    def have_changed(self) -> bool:
        return any(_differ(table, kept) for table, kept in self._tables)

    def restore(self) -> None:
        for table, kept in self._tables:
            if _differ(table, kept):
                table.clear()
                table.update(kept)


def _differ(table: Any, kept: dict[object, object]) -> bool:
    return len(table) != len(kept) or any(map(is_not, table.values(), kept.values()))


@contextmanager
def untouched(module: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Undoes what a trial does to the attributes and the buffers, and gives those as they were."""
    attributes = Attributes(module)
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    try:
        yield buffers
    finally:
        attributes.restore()
        with torch.no_grad():
            for name, buffer in module.named_buffers():
                buffer.copy_(buffers[name])
