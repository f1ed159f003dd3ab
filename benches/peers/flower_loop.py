#!/usr/bin/env python3
"""Runs a Flower app in a plain loop: one process, with no copies, no network and no clock.

Usage: flower_loop.py FOLDER NODES CONFIG..., where each CONFIG is JSON that overrides the run config.
For each it prints a line of JSON with the seconds that the server app took.
"""

import importlib
import itertools
import json
import os
import sys
import time
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_LOG_LEVEL="ERROR")
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

FIRST_NODE = 1_000_000_000


class Loop(Grid):
    """Calls the client app as each message is pushed."""

    def __init__(self, client: ClientApp, nodes: int, config: dict[str, Any]) -> None:
        self.client = client
        self.ids = map(str, itertools.count())
        self.replies: dict[str, Message] = {}
        self.contexts = {}
        for index in range(nodes):
            own: dict[str, Any] = {"partition-id": index, "num-partitions": nodes}
            self.contexts[FIRST_NODE + index] = Context(
                1, FIRST_NODE + index, own, RecordDict(), config
            )

    def set_run(self, run: Run) -> None:
        raise NotImplementedError

    @property
    def run(self) -> Run:
        return Run.create_empty(1)

    def create_message(self, *arguments: Any, **named: Any) -> Message:
        raise NotImplementedError

    def get_node_ids(self) -> list[int]:
        return list(self.contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        replies = {
            next(self.ids): self.client(message, self.contexts[message.metadata.dst_node_id])
            for message in messages
        }
        self.replies.update(replies)
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self.replies.pop(one) for one in message_ids]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return self.pull_messages(self.push_messages(messages))


def main(folder: Path, nodes: int, overrides: list[str]) -> None:
    app = tomllib.loads((folder / "pyproject.toml").read_text())["tool"]["flwr"]["app"]
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    names = (app["components"][key].split(":") for key in ("serverapp", "clientapp"))
    server, client = (getattr(importlib.import_module(module), name) for module, name in names)
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    for override in overrides:
        config = app["config"] | json.loads(override)
        grid = Loop(client, nodes, config)
        start = time.perf_counter()
        server(grid, Context(1, 0, {}, RecordDict(), config))
        print(json.dumps({"train_s": time.perf_counter() - start}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
