"""How any process makes the same module."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from .. import _names
from .._errors import Misuse
from .._rows import Fields
from .._seeds import seeded
from .feed import Feed
from .scores import Scorer


@dataclass(frozen=True)
class Layers:
    """A scenario's own layers, with the shape of a row and the number of outputs."""

    hidden: list[str]
    shape: tuple[int, int, int]
    outputs: int


@dataclass(frozen=True)
class Recipe:
    source: str | Layers
    """The name of a module or of its maker, or else the layers."""
    seed: int
    start: str | None
    """A safetensors file of first weights."""

    def build(self, example: Fields) -> nn.Module:
        """A new module on the CPU. Lazy layers take their sizes from `example`."""
        # A file that draws as it is imported must not shift the weights of the first run only.
        with seeded(0):
            maker = self._maker()
        with seeded(self.seed):
            module = copy.deepcopy(maker) if isinstance(maker, nn.Module) else maker()
            if not isinstance(module, nn.Module):
                raise Misuse(f"it must return a torch.nn.Module, not {type(module).__name__}")
            module.cpu()
            if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
                feed = Feed.of(module, example)
                with torch.no_grad():
                    Scorer(module.eval(), feed).loss(*feed.batch(example))
        if self.start:
            _load(module, self.start)
        return module.train()

    def _maker(self) -> Any:
        if isinstance(layers := self.source, Layers):
            from .._layers import sequential

            return lambda: sequential(layers.hidden, layers.shape, layers.outputs)
        maker = _names.resolve(layers)
        if not callable(maker):
            kind = type(maker).__name__
            raise Misuse(f"this {kind} is neither a torch.nn.Module nor a function that makes one")
        return maker


def _load(module: nn.Module, path: str) -> None:
    """Loads a file that has every tensor that trains, and any of the others."""
    try:
        missing, unexpected = module.load_state_dict(load_file(path), strict=False)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise Misuse(f"cannot start from {path}: {error}") from None
    names: dict[int, set[str]] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        if parameter.requires_grad:
            names.setdefault(id(parameter), set()).add(name)
    if lacking := [min(tied) for tied in names.values() if tied <= set(missing)]:
        raise Misuse(f"cannot start from {path}: it has no tensor `{lacking[0]}`")
    if unexpected:
        raise Misuse(f"cannot start from {path}: the module has no tensor `{unexpected[0]}`")
