"""One run of the server app, which goes on a step at a time."""

import tomllib
from pathlib import Path
from typing import Any

from flwr.app import Context, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import ServerApp
from safetensors.numpy import save

from .._seeds import seed_all
from . import clock, measures, wire
from .grid import Answer, VirtualGrid
from .jobs import Launch, load, take_output
from .tasks import NODES, Tasks

_NOT_THE_APPS = ("edgetwin.", "flwr.")


class Session:
    """The server app with its grid, its clock and its metrics."""

    def __init__(self, name: str, launch: Launch, seed: int, first_id: int) -> None:
        context = Context(wire.RUN_ID, 0, {}, RecordDict(), tomllib.loads(launch.config))
        self._tasks = clock.current = Tasks()
        self._measures = measures.current = measures.Measures(context)
        self._grid = VirtualGrid(self._tasks, launch.nodes, first_id)
        self._last_line = ""

        def main() -> None:
            wire.become(SUPERLINK_NODE_ID)
            seed_all(seed)
            try:
                load(name, ServerApp)(self._grid, context)
            except SystemExit as ending:
                if ending.code:
                    raise

        self._main = self._tasks.spawn(main)

    def step(
        self, now_ns: int, nodes: list[tuple[int, bool]], answers: list[tuple[int, Answer]]
    ) -> tuple[Any, ...]:
        """Runs until the app must wait. Gives its messages, contents, metrics, output and wait."""
        self._tasks.now_ns = now_ns
        self._grid.hear(nodes, answers)
        until_ns = self._tasks.run(now_ns)
        output = take_output()
        self._last_line = output.rstrip().rpartition("\n")[2] or self._last_line
        wait = until_ns, self._grid.answers_needed(), self._tasks.is_awaited(NODES)
        return (
            *self._grid.take_outbox(),
            self._measures.take(),
            output,
            None if self._main.dead else wait,
        )

    def waiting_for(self) -> str:
        """Words for what the app waits for, where in its code, and what it said last."""
        words = self._tasks.waits[self._main].reason
        frame = self._main.gr_frame
        while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_APPS):
            frame = frame.f_back
        if frame:
            words += f", at line {frame.f_lineno} of {Path(frame.f_code.co_filename).name}"
        return f'{words}, having last said "{self._last_line[:200]}"' if self._last_line else words

    def model(self) -> bytes | None:
        """The latest global model, as a safetensors file."""
        arrays = self._measures.model()
        if not arrays:
            return None
        return save({name: array.numpy().copy(order="C") for name, array in arrays.items()})

    def close(self) -> None:
        """Frees what the app holds."""
        self._tasks.close()
