"""What selectors and aggregators have in common: their attributes are their saved state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from . import _options, _state
from ._errors import Misuse

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Facts = tuple[int, int, int, Callable[[int], int]]


@dataclass
class Server:
    """What a strategy knows of the cloud on which it runs."""

    devices: int
    """The devices in the fleet."""
    participants: int
    """How many of them train in a round, or at a time."""
    samples: int
    """The training rows on all devices together."""
    _samples_of: Callable[[int], int] = field(repr=False)
    version: int = 0
    """How many models came before the one in effect."""
    now: float = 0.0
    """The virtual time, in seconds."""
    _seed: int | None = field(default=None, repr=False)
    _records: list[tuple[str, float]] = field(default_factory=list, repr=False)

    def samples_of(self, device: int) -> int:
        """The rows on one device."""
        if not 0 <= device < self.devices:
            raise IndexError(f"there is no device {device}")
        return self._samples_of(device)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers that the scenario's seed decides."""
        import numpy as np

        self._require_moment("rng")
        return np.random.default_rng(self._seed)

    def record(self, name: str, value: float) -> None:
        """Logs a metric of your own in `metrics.csv`. Its last value is among the run's metrics."""
        self._require_moment("record")
        self._records.append((str(name), float(value)))

    def _require_moment(self, what: str) -> None:
        if self._seed is None:
            raise RuntimeError(f"`server.{what}` cannot be used in `__init__` or in `extras`")


class Strategy:
    """A part of a federated method. Its attributes survive the cloud's crash and a snapshot."""

    # A slot is not among the attributes that are saved.
    __slots__ = ("server",)

    server: Server
    """The run's facts, its clock, its random numbers and its metrics."""
    needs: ClassVar[Mapping[str, str]] = {}
    """The guarantees without which it is unsound, each with a clause that says why."""
    breaks: ClassVar[Mapping[str, str]] = {}
    """The guarantees that do not hold with it, each with a clause that says why."""


_Kind = TypeVar("_Kind", bound=Strategy)


class Driver(Generic[_Kind]):
    """Wakes a user's strategy from its saved attributes for each act, so no act depends on more."""

    def __init__(
        self, base: type[_Kind], found: Any, options: Mapping[str, float], facts: Facts
    ) -> None:
        # This takes longer than many a run, and is part of setting up.
        import numpy.random  # noqa: F401

        self._kind = _options.class_of(found, base)
        self._facts = facts
        self.first = found
        if isinstance(found, type):
            self.first = self._blank(Server(*facts))
            self.first.__init__(**_options.arguments(found, options))
        self._first_saved = _state.save_attributes(self.first)
        self.needs = self.first.needs
        self.breaks = self.first.breaks

    def overrides(self, base: type[_Kind], method: str) -> bool:
        return getattr(self._kind, method) is not getattr(base, method)

    def act(
        self, saved: bytes, moment: tuple[int, float, int] | None, method: str, arguments: Any
    ) -> tuple[object, bytes, list[tuple[str, float]]]:
        server = Server(*self._facts, *(moment or ()))
        strategy = self._blank(server)
        vars(strategy).update(_state.load(saved or self._first_saved))
        result = getattr(self, method)(strategy, *arguments)
        return result, _state.save_attributes(strategy), server._records

    def _blank(self, server: Server) -> _Kind:
        strategy = object.__new__(self._kind)
        object.__setattr__(strategy, "server", server)
        return strategy


def as_array(values: Any) -> NDArray[np.float32]:
    """An array, a tensor or a list as the engine reads it."""
    import numpy as np

    values = values.detach().cpu() if hasattr(values, "detach") else values
    return np.asarray(values, dtype=np.float32, order="C")


def plain_extras(extras: Mapping[str, Any] | None) -> dict[str, float | NDArray[np.float32]]:
    """Extras as the engine reads them, which is as floats and flat arrays."""
    import numpy as np

    try:
        return {
            str(name): as_array(value).ravel() if np.ndim(value) else float(value)
            for name, value in (extras or {}).items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise Misuse(f"extras must be a dict of numbers and arrays: {error}") from None
