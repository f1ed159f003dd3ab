"""The ways into a worker process. Each readies the process before it imports anything of Flower's."""

import functools
import gc
import importlib
import io
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import Misuse
from .._sources import is_users
from . import clock

_output = io.StringIO()
_session: Any = None


class Project(NamedTuple):
    """An app's folder, and its components as `package.module:name`."""

    folder: str
    server: str
    client: str
    uses_pytorch: bool
    """If so, each process imports it first, so that the app never finds its generator unseeded."""


class Launch(NamedTuple):
    """What one run tells the app."""

    config: str
    """The run config, as TOML."""
    nodes: int
    counts_layers: bool


def take_output() -> str:
    """What the app has printed and logged since the last call."""
    text = _output.getvalue()
    _output.seek(0)
    _output.truncate()
    return text


def load(name: str, kind: type) -> Any:
    """One of the app's components."""
    module, _, attribute = name.partition(":")
    found = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    if not isinstance(found, kind):
        raise Misuse(f"{name} is a {type(found).__name__}, where a {kind.__name__} is needed")
    return found


def settle() -> None:
    """Keeps the garbage collector from going through the libraries' objects again and again."""
    gc.freeze()


def inspect(project: Project) -> bool:
    """Imports both components, and says whether they use PyTorch."""
    ready(project)
    _follow_servers()
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp

    load(project.client, ClientApp)
    load(project.server, ServerApp)
    settle()
    return "torch" in sys.modules


def serve(project: Project, launch: Launch, seed: int, first_id: int) -> None:
    """Begins the server app. Its modules are imported anew, so nothing is left of an earlier run."""
    global _session
    if not _session:
        # Libraries may draw as they load, so they are loaded before any run is seeded.
        inspect(project)
    from . import server

    if _session:
        _session.close()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and file.startswith(project.folder + os.sep) and is_users(Path(file)):
            del sys.modules[name]
    take_output()
    _session = server.Session(project.server, launch, seed, first_id)


def ask(method: str, *arguments: object) -> Any:
    """Calls a method of the session that `serve` began."""
    return getattr(_session, method)(*arguments)


def call(project: Project, launch: Launch, requests: list[Any]) -> Any:
    """See `client.call`."""
    ready(project)
    from . import client

    return [client.call(project.client, launch, *request) for request in requests]


def delta(project: Project, sent: bytes, reply: bytes) -> Any:
    """See `poison.delta`."""
    ready(project)
    from . import poison

    return poison.delta(sent, reply)


def with_delta(project: Project, sent: bytes, reply: bytes, values: Any) -> bytes:
    """See `poison.with_delta`."""
    ready(project)
    from . import poison

    return poison.with_delta(sent, reply, values)


def ready(project: Project) -> None:
    """Imports the libraries, with the app's clock and output in place."""
    _import_flower(project.folder)
    if project.uses_pytorch:
        importlib.import_module("torch")


@functools.cache
def _import_flower(folder: str) -> None:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
    sys.stdout = sys.stderr = _output
    clock.install()
    from flwr.app.message import message
    from flwr.supercore.logger import update_console_handler

    message.now = clock.date  # type: ignore[attr-defined]
    update_console_handler(colored=False)


@functools.cache
def _follow_servers() -> None:
    from . import measures, threads

    measures.install()
    threads.install()
