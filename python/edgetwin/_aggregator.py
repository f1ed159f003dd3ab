"""The strategy that turns updates into the next model."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from . import _strategy
from ._errors import Misuse

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[np.float32]"
# Each tensor's name and shape, and its place in a flat array.
Shapes = list[tuple[str, list[int], slice]]


@dataclass
class _Change:
    _shapes: Shapes = field(repr=False)
    vector: Array
    """All of `delta` as one flat array, for norms and distances."""
    extras: dict[str, Any]
    """The numbers and flat arrays that trainers sent."""

    @cached_property
    def delta(self) -> dict[str, Array]:
        """The change to each of the model's tensors."""
        return _by_name(self.vector, self._shapes)


@dataclass
class Update(_Change):
    """One device's update, which has passed screening."""

    device: int
    samples: int
    """The rows that it was trained on."""
    steps: int
    loss: float
    """The mean loss in its last pass."""
    staleness: int
    """How many versions had been made since its device got the model."""
    weight: float
    """The weight that it would have in the usual mean."""
    discount: float
    """The factor by which the usual mean would shrink it for its staleness."""


@dataclass
class Mean(_Change):
    """The weighted mean of a model's updates and of their extras, each times its discount."""

    weight: float
    """The sum of the weights."""
    discount: float
    """The mean of the discounts."""


class Aggregator(_strategy.Strategy):
    """Decides what the next model is. A subclass has either `aggregate` or `advance`."""

    fewest: ClassVar[int] = 1
    """The fewest updates that `aggregate` can use."""
    attackers: ClassVar[int] = 0
    """The poisoners that `aggregate` withstands, which `chaos` puts to the test."""
    operations: ClassVar[float] = 1.0
    """The operations for each parameter of each update, which set the virtual time and energy."""

    def aggregate(self, model: dict[str, Array], updates: list[Update]) -> Mapping[str, Any]:
        """The next model, from all of its updates in order of their devices.

        Edge servers forward every update for this, and the cloud holds them all.
        """
        raise NotImplementedError

    def advance(self, model: dict[str, Array], mean: Mean) -> Mapping[str, Any]:
        """The next model, from the mean of its updates.

        Servers add the updates up as they come. A robust rule or privacy can then make that mean.
        """
        return {name: values + mean.delta[name] for name, values in model.items()}

    def extras(self) -> Mapping[str, Any]:
        """The numbers and arrays that go to every device beside the model."""
        return {}


class Driver(_strategy.Driver[Aggregator]):
    shapes: Shapes

    def __init__(self, found: Any, options: Mapping[str, float], facts: _strategy.Facts) -> None:
        super().__init__(Aggregator, found, options, facts)
        first = self.first
        if first.fewest < 1 or first.attackers < 0 or not 0 <= first.operations < math.inf:
            raise Misuse("`fewest` must be at least 1, and `attackers` and `operations` at least 0")
        self.operations = first.operations
        self.sends_extras = self.overrides(Aggregator, "extras")
        self._memory: Array | None = None
        self._lent: Callable[[], Array | None] = lambda: None
        self.whole = None
        if self.overrides(Aggregator, "aggregate"):
            if self.overrides(Aggregator, "advance"):
                raise Misuse("an aggregator has `aggregate` or `advance`, not both")
            self.whole = first.fewest, first.attackers
            reason = "the aggregator has `aggregate`, which takes updates whole, and not `advance`"
            self.breaks = {**self.breaks, "weighted-sum": reason}

    def lay_out(self, shapes: list[tuple[str, list[int]]]) -> None:
        self.shapes = []
        end = 0
        for name, shape in shapes:
            start, end = end, end + math.prod(shape)
            self.shapes.append((name, shape, slice(start, end)))
        self._width = end

    def rows(self, count: int) -> Array:
        """Room for the updates' deltas. Fresh memory is slow to get, so the last room is used again."""
        import numpy as np

        size = count * self._width
        if self._memory is None or len(self._memory) < size or self._lent() is not None:
            self._memory = np.empty(size, np.float32)
        # Every view of the rows keeps this array alive, so it tells whether the user has kept one.
        lent = np.frombuffer(self._memory.data, np.float32, size)
        self._lent = weakref.ref(lent)
        return lent.reshape(count, self._width)

    def aggregate(self, aggregator: Aggregator, model: Array, terms: list[Any]) -> list[Array]:
        updates = [Update(self.shapes, *fields) for fields in terms]
        return self._checked(aggregator.aggregate(_by_name(model, self.shapes), updates))

    def advance(self, aggregator: Aggregator, model: Array, fields: Any) -> list[Array]:
        mean = Mean(self.shapes, *fields)
        return self._checked(aggregator.advance(_by_name(model, self.shapes), mean))

    def extras(self, aggregator: Aggregator) -> Mapping[str, Any]:
        return _strategy.plain_extras(aggregator.extras())

    def _checked(self, model: object) -> list[Array]:
        """The next model's tensors, in order."""
        made = f"the model that `{type(self.first).__name__}` returned"
        if not isinstance(model, Mapping):
            raise Misuse(f"{made} must be a dict of arrays by name, not {type(model).__name__}")
        if odd := sorted(model.keys() ^ {name for name, *_ in self.shapes}, key=str):
            raise Misuse(f"{made} must have the names that it was given, but differs in {odd}")
        arrays = [_strategy.as_array(model[name]) for name, *_ in self.shapes]
        for (name, shape, _), array in zip(self.shapes, arrays):
            if array.shape != tuple(shape):
                raise Misuse(f"in {made}, `{name}` has shape {array.shape}, not {tuple(shape)}")
        return [array.reshape(-1) for array in arrays]


def _by_name(vector: Array, shapes: Shapes) -> dict[str, Array]:
    return {name: vector[place].reshape(shape) for name, shape, place in shapes}
