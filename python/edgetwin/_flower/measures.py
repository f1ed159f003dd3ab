"""The app's own metrics and model, taken from where Flower's servers keep them."""

import functools
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any

from flwr.app import ArrayRecord, Context, Message
from flwr.compat.common.recorddict_compat import parameters_to_arrayrecord
from flwr.server import History, Server
from flwr.serverapp.strategy import Result

from . import wire

_RESULT_FIELDS = {
    "train_metrics_clientapp": "train",
    "evaluate_metrics_clientapp": "evaluate",
    "evaluate_metrics_serverapp": "server",
}
_HISTORY_METHODS = {
    "add_metrics_distributed_fit": "train",
    "add_loss_distributed": "evaluate",
    "add_metrics_distributed": "evaluate",
    "add_loss_centralized": "server",
    "add_metrics_centralized": "server",
}


class Measures:
    """What one run of the server app has reported."""

    def __init__(self, context: Context | None = None) -> None:
        self.result: Result | None = None
        self.server: Server | None = None
        self.keeps_metrics = False
        self._context = context
        self._round: int | None = None
        self._pending: list[tuple[str, float]] = []
        self._stated: dict[str, tuple[int, dict[str, Any]]] = {}

    def record(self, place: str, values: Mapping[str, Any], server_round: object = None) -> None:
        """Records those of `values` that are single numbers."""
        if isinstance(server_round, int) and server_round != self._round:
            self._round = server_round
            self._pending.append(("flower.round", server_round))
        for key, value in values.items():
            if isinstance(value, numbers.Real) or getattr(value, "shape", None) == ():
                name = re.sub(r"\W", "_", str(key).lower())[:100]
                self._pending.append((f"flower.{place}.{name}", float(value)))

    def take_replies(self, replies: list[Message]) -> None:
        """Records the replies' means by their examples, for an app that aggregates none itself."""
        sums: dict[str, dict[str, list[float]]] = {}
        for reply in [] if self.keeps_metrics else filter(Message.has_content, replies):
            weight = wire.examples(reply.content) or 1.0
            place = sums.setdefault(reply.metadata.message_type.partition(".")[0], {})
            for record in reply.content.metric_records.values():
                for key, value in record.items():
                    if isinstance(value, int | float) and key != "num-examples":
                        total = place.setdefault(key, [0.0, 0.0])
                        total[0] += weight * value
                        total[1] += weight
        for kind in ("train", "evaluate", "query"):
            self.record(kind, {key: a / b for key, (a, b) in sums.get(kind, {}).items()})

    def take(self) -> list[tuple[str, float]]:
        """What has been recorded since the last call, with any new metrics in the server's state."""
        for key, record in self._context.state.metric_records.items() if self._context else ():
            if self._stated.get(key) != (id(record), dict(record)):
                self._stated[key] = (id(record), dict(record))
                self.record("server", record)
        taken, self._pending = self._pending, []
        return taken

    def model(self) -> ArrayRecord | None:
        """The latest global model."""
        if self.result and self.result.arrays:
            return self.result.arrays
        if self.server and self.server.parameters.tensors:
            return parameters_to_arrayrecord(self.server.parameters, keep_input=True)
        stated = self._context.state.array_records.values() if self._context else ()
        return next(iter(stated), None)


current = Measures()


class _Rounds(dict[int, Any]):
    """One of a `Result`'s tables, which records each round as it is added."""

    def __init__(self, place: str, rounds: Mapping[int, Any]) -> None:
        super().__init__(rounds)
        self._place = place

    def __setitem__(self, server_round: int, metrics: Any) -> None:
        super().__setitem__(server_round, metrics)
        if isinstance(metrics, Mapping):
            current.record(self._place, metrics, server_round)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def install() -> None:
    """Has Flower's `Result`, `History` and `Server` report to the current run."""
    _follow(Result, "__init__", _take_result)
    _follow(Server, "__init__", lambda server, **_: setattr(current, "server", server))
    _follow(History, "__init__", lambda _: setattr(current, "keeps_metrics", True))
    for method, place in _HISTORY_METHODS.items():
        _follow(History, method, functools.partial(_take_history, place))


def _take_result(result: Result, *_: Any, **__: Any) -> None:
    current.result = result
    current.keeps_metrics = True
    for name, place in _RESULT_FIELDS.items():
        setattr(result, name, _Rounds(place, getattr(result, name)))


def _take_history(place: str, _: History, *arguments: Any, **named: Any) -> None:
    server_round = named.pop("server_round") if "server_round" in named else arguments[0]
    value = [*arguments, *named.values()][-1]
    current.record(place, value if isinstance(value, Mapping) else {"loss": value}, server_round)


def _follow(kind: type, name: str, then: Callable[..., None]) -> None:
    """Calls `then` after each call of a method, with the same arguments."""
    method = getattr(kind, name)

    @functools.wraps(method)
    def followed(*arguments: Any, **named: Any) -> None:
        method(*arguments, **named)
        then(*arguments, **named)

    setattr(kind, name, followed)
