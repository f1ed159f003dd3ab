"""A Flower app's code, as the engine calls it. It runs in worker processes, which alone import Flower."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from .._errors import Misuse
from .._names import sources
from .._workers import Workers
from . import jobs
from .jobs import Launch, Project

# edgetwin stands in for some of Flower's own parts, and has been checked against these releases.
SUPPORTED = ("1.38", "1.39", "1.40", "1.41", "1.42")


class App:
    """One app, for all the runs of a command."""

    def __init__(self, folder: str, server: str, client: str) -> None:
        _check_version()
        project = Project(folder, server, client, _names_pytorch(folder, server, client))
        self._clients = Workers()
        # Each of these has one process, as a server app must stay where it began.
        self._servers = [Workers()]
        self._idle = self._servers.copy()
        try:
            with ThreadPoolExecutor() as meanwhile:
                meanwhile.submit(self._clients.call, None, jobs.ready, project)
                self.uses_pytorch = self._idle[0].call(None, jobs.inspect, project)
        except BaseException:
            self.close()
            raise
        self._project = project._replace(uses_pytorch=self.uses_pytorch)

    def serve(self, launch: tuple[str, int, bool], seed: int, first_id: int) -> "Server":
        """The server app, in a process that is its own until it is closed."""
        try:
            process = self._idle.pop()
        except IndexError:
            process = Workers()
            self._servers.append(process)
        process.call(None, jobs.serve, self._project, Launch(*launch), seed, first_id)
        return Server(process, lambda: self._idle.append(process))

    def call(self, launch: tuple[str, int, bool], requests: list[Any]) -> Any:
        """What the client app makes of each message."""
        return self._clients.call(None, jobs.call, self._project, Launch(*launch), requests)

    def delta(self, sent: bytes, reply: bytes) -> Any:
        """How far the arrays of a reply are from those that were sent, as one vector."""
        return self._clients.call(None, jobs.delta, self._project, sent, reply)

    def with_delta(self, sent: bytes, reply: bytes, delta: Any) -> bytes:
        """The reply, with its arrays this far from those that were sent."""
        return self._clients.call(None, jobs.with_delta, self._project, sent, reply, delta)

    def close(self) -> None:
        """Ends its processes."""
        for workers in (self._clients, *self._servers):
            workers.close()


@dataclass
class Server:
    """A server app that has begun."""

    process: Workers
    close: Callable[[], None]

    def ask(self, method: str, *arguments: object) -> Any:
        """The result of one of the methods of its `server.Session`."""
        return self.process.call(None, jobs.ask, method, *arguments)


def _names_pytorch(folder: str, *components: str) -> bool:
    """Whether the app's own code imports it, if only within a function."""
    files = {file for name in components for file in sources(f"{folder}/{name}")}
    return any(re.search(rb"(?m)^\s*(import|from) torch\b", file.read_bytes()) for file in files)


def _check_version() -> None:
    wanted = f'pip install "flwr>={SUPPORTED[0]},<={SUPPORTED[-1]}.99"'
    try:
        version = metadata.version("flwr")
    except metadata.PackageNotFoundError:
        raise Misuse(f"Flower is not installed; run `{wanted}`") from None
    if ".".join(version.split(".")[:2]) not in SUPPORTED:
        releases = ", ".join(SUPPORTED)
        raise Misuse(f"edgetwin runs Flower {releases}, but {version} is installed; run `{wanted}`")
