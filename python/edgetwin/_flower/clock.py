"""Virtual time, in the place of the real clock for an app's code and for Flower's.

Other libraries keep the real clock, since they wait for real things such as files and locks.
"""

import functools
import importlib.util
import sys
import threading
import time
import timeit
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .._sources import is_users

NEVER = 2**64 - 1


class Clock:
    """A clock that moves only when its reader sleeps."""

    def __init__(self, now_ns: int) -> None:
        self.now_ns = now_ns

    def read_ns(self) -> int:
        """The time, as the app reads it."""
        return self.now_ns

    def sleep(self, seconds: float) -> None:
        """Lets this much time pass."""
        self.now_ns = later(self.now_ns, seconds)


current = Clock(0)


def later(now_ns: int, seconds: float | None) -> int:
    """The time so many seconds on, or never."""
    return NEVER if seconds is None else int(min(now_ns + round(min(seconds, 1e11) * 1e9), NEVER))


def date() -> datetime:
    """The virtual time as a date, in which the run began at the start of 1970."""
    return datetime.fromtimestamp(current.now_ns / 1e9, UTC)


def install() -> None:
    """Replaces the functions of `time`. A module that has already imported one keeps the real one."""
    for name in ("time", "monotonic", "perf_counter"):
        _replace(name, lambda: current.read_ns() / 1e9)
        _replace(f"{name}_ns", lambda: current.read_ns())
    _replace("sleep", _sleep)
    timeit.default_timer = time.perf_counter


def is_called_by_the_app() -> bool:
    """Whether the function that asks was called by the app or by Flower, on the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and _is_the_apps(sys._getframe(2).f_code.co_filename)


def _sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    current.sleep(float(seconds))


def _replace(name: str, virtual: Callable[..., Any]) -> None:
    real = getattr(time, name)

    def either(*arguments: Any) -> Any:
        return (virtual if is_called_by_the_app() else real)(*arguments)

    # A function of Python's own would be bound as a method where a class stores it.
    setattr(time, name, staticmethod(either))


@functools.cache
def _is_the_apps(file: str) -> bool:
    flower = importlib.util.find_spec("flwr")
    assert flower and flower.origin
    path = Path(file)
    return path.is_absolute() and is_users(path) or path.is_relative_to(Path(flower.origin).parent)
