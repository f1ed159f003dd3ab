"""What an agent or an invariant can see and do while it handles one event."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Literal

from . import _state

if TYPE_CHECKING:
    import numpy as np

Misbehaviour = Literal["silent", "equivocate", "twin", "mutate"]
# The name of a method, with a number and a value, for the engine to carry out after the event.
Effect = tuple[str, float, object]
Moment = tuple[float, str, int, str, Misbehaviour | None]


class Roster:
    """The nodes that carry Python agents, in the order in which the engine numbers them."""

    def __init__(self, seed: int, counts: Mapping[str, int]) -> None:
        self.seed = seed
        self.devices = tuple(f"device.{index}" for index in range(counts.get("devices", 0)))
        self.edges = tuple(f"edge.{index}" for index in range(counts.get("edges", 0)))
        cloud = ("cloud",) * counts.get("cloud", 0)
        self.numbers = {name: n for n, name in enumerate(self.devices + self.edges + cloud)}


class Disk(MutableMapping[str, Any]):
    """All that an agent has after a crash. Values are copied in and out, as with a real disk."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}
        # How many streams the node has taken for each purpose, so that a restart repeats none.
        self._draws: dict[str, int] = {}

    def __getitem__(self, name: str) -> Any:
        return _state.load(self._files[name])

    def __setitem__(self, name: str, value: Any) -> None:
        self._files[name] = _state.flatten(value)

    def __delitem__(self, name: str) -> None:
        del self._files[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


class Observation:
    """What an invariant knows of a fact besides its value. It is good for that one fact."""

    def __init__(self, roster: Roster, metrics: Mapping[str, str], now: float, sender: str) -> None:
        self.now = now
        """The virtual time, in seconds."""
        self.sender = sender
        """The node that wrote the message or stated the fact. For a timer, it is this node."""
        self.devices = roster.devices
        """The names of the devices, if they carry an agent. The cloud's name is "cloud"."""
        self.edges = roster.edges
        """The names of the edge servers, if they carry an agent."""
        self._metrics = metrics
        self._effects: list[Effect] = []
        self._is_open = True

    def record(self, metric: str, value: float = 1.0) -> None:
        """Records a measurement of one of the class's `metrics`."""
        if metric not in self._metrics:
            raise KeyError(f"`{metric}` is not among the class's `metrics`")
        self._ask("record", float(value), metric)

    def _ask(self, *effect: *Effect) -> None:
        if not self._is_open:
            raise RuntimeError(
                "this context was for an earlier event; use the one that you are given"
            )
        self._effects.append(effect)

    def _close(self) -> list[Effect]:
        self._is_open = False
        return self._effects


class Context(Observation):
    """An agent's way to the network, its timers, its CPU and its disk. It is good for one event."""

    def __init__(
        self, roster: Roster, metrics: Mapping[str, str], watched: bool, disk: Disk, moment: Moment
    ) -> None:
        now, me, index, sender, misbehaviour = moment
        super().__init__(roster, metrics, now, sender)
        self.me = me
        """This node's name, such as "device.3"."""
        self.index = index
        """Its number within its group."""
        self.misbehaviour = misbehaviour
        """The `behaviour` of a `byzantine` fault that is in force here, for the agent to act out."""
        self.disk = disk
        """What is written here survives a crash. The agent's attributes do not."""
        self._roster = roster
        self._watched = watched

    def send(self, to: str, message: object) -> None:
        """Sends a copy of `message` over this node's link. Its size is that of its pickle."""
        if to not in self._roster.numbers:
            raise KeyError(f"{to!r} is not the name of a node with an agent, such as {self.me!r}")
        self._ask("send", self._roster.numbers[to], _state.flatten(message))

    def after(self, seconds: float, message: object) -> None:
        """Has this agent handle `message` that much later, unless the node crashes first."""
        self._ask("after", _amount(seconds), _state.flatten(message))

    def set_timer(self, timer: object, seconds: float) -> None:
        """As `after`, but setting the same value again replaces the timer, and it can be cancelled."""
        self._ask("set_timer", _amount(seconds), _state.flatten(timer))

    def cancel_timer(self, timer: object) -> None:
        """Makes sure that `timer` does not fire, whether or not it is set."""
        self._ask("cancel_timer", 0, _state.flatten(timer))

    def work(self, cycles: float, then: object) -> None:
        """Books `cycles` on this node's CPU, with their energy. It handles `then` when they end."""
        self._ask("work", _amount(cycles), _state.flatten(then))

    def rng(self, purpose: str = "") -> np.random.Generator:
        """A new stream, decided by the seed, the node, the purpose and the streams taken for it."""
        import numpy as np

        taken = self.disk._draws[purpose] = self.disk._draws.get(purpose, 0) + 1
        key = f"{self._roster.seed} {self.me} {taken} {purpose}"
        return np.random.default_rng(int.from_bytes(key.encode()))

    def fact(self, fact: object) -> None:
        """Tells every invariant of `fact`. That takes no time and no bytes, and meets no fault."""
        self._ask("fact", 0, _state.flatten(fact))

    def progress(self) -> None:
        """Says that the agents are getting on. The run stalls if no watched agent says so for long."""
        self._tell_watch("progress")

    def finish(self) -> None:
        """Says that this agent is done. The run ends when every watched agent has said so."""
        self._tell_watch("finish")

    def mark(self, label: str) -> None:
        """Marks this moment on the report's timeline."""
        self._ask("mark", 0, str(label))

    def _tell_watch(self, effect: str) -> None:
        if not self._watched:
            raise RuntimeError(f"`{effect}` is for an agent whose class has `watched = True`")
        self._ask(effect, 0, None)


def _amount(number: float) -> float:
    if not 0 <= number < math.inf:
        raise ValueError(
            f"a time or a number of cycles must be finite and not negative, not {number}"
        )
    return float(number)
