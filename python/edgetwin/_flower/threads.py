"""Tasks in the place of the threads with which Flower's older `Server` asks its clients.

Published servers copy that code, so it is `concurrent.futures` itself that is replaced.
"""

import concurrent.futures
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, FIRST_EXCEPTION
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

from flwr.server import client_manager
from flwr.server.compat import app_utils
from greenlet import getcurrent

from . import clock
from .tasks import NODES, Tasks

# News that some future has been settled.
_SETTLED = "settled"

_REAL = SimpleNamespace(
    wait=concurrent.futures.wait,
    as_completed=concurrent.futures.as_completed,
)


def install() -> None:
    """Replaces the threads that a server app can start. Call it before the app is imported."""
    concurrent.futures.ThreadPoolExecutor = _Executor  # type: ignore[misc]
    concurrent.futures.wait = _wait
    concurrent.futures.as_completed = _as_completed
    own = SimpleNamespace(Thread=_Thread, Event=_Event, Condition=_Condition, RLock=threading.RLock)
    app_utils.threading = own  # type: ignore[attr-defined, assignment]
    client_manager.threading = own  # type: ignore[attr-defined, assignment]


def _tasks() -> Tasks:
    assert isinstance(clock.current, Tasks)
    return clock.current


class _Future(concurrent.futures.Future[Any]):
    _numbers = itertools.count()

    def __init__(self) -> None:
        super().__init__()
        self.number = next(self._numbers)
        self.add_done_callback(lambda _: _tasks().notify(_SETTLED))

    def result(self, timeout: float | None = None) -> Any:
        _tasks().wait_until(self.done, _SETTLED, timeout, "a future")
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        _tasks().wait_until(self.done, _SETTLED, timeout, "a future")
        return super().exception(0)


class _InOrder(set[Any]):
    """Futures that come out as they were submitted, and not by their addresses in memory."""

    def __iter__(self) -> Iterator[_Future]:
        return iter(sorted(super().__iter__(), key=lambda future: future.number))


class _Executor(concurrent.futures.ThreadPoolExecutor):
    """The app's own has tasks for threads. Without `max_workers` it has no limit, where Python's
    would depend on the machine. One that another library makes is a real pool."""

    def __init__(self, max_workers: int | None = None, *arguments: Any, **options: Any) -> None:
        super().__init__(max_workers, *arguments, **options)
        self._is_the_apps = getcurrent().parent is not None and clock.is_called_by_the_app()
        self._most = max_workers
        self._busy = 0
        self._queue: deque[tuple[_Future, Callable[[], Any]]] = deque()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if not self._is_the_apps:
            return super().submit(work, *arguments, **options)
        future = _Future()
        self._queue.append((future, partial(work, *arguments, **options)))
        if self._most is None or self._busy < self._most:
            self._busy += 1
            _tasks().spawn(self._work)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        while cancel_futures and self._queue:
            self._queue.pop()[0].cancel()
        if wait and self._busy:
            _tasks().wait_until(lambda: not self._busy, self, None, "an executor")

    def _work(self) -> None:
        if self._initializer:
            self._initializer(*self._initargs)
        while self._queue:
            future, work = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:  # noqa: BLE001 - the future raises it
                    future.set_exception(error)
        self._busy -= 1
        _tasks().notify(self)


def _wait(fs: Iterable[Any], timeout: float | None = None, return_when: str = ALL_COMPLETED) -> Any:
    futures = list(fs)
    if not all(isinstance(future, _Future) for future in futures):
        return _REAL.wait(futures, timeout, return_when)
    unsettled = futures.copy()

    def is_over() -> bool:
        while unsettled and unsettled[-1].done():
            unsettled.pop()
        done = (future for future in futures if future.done())
        failed = (future for future in done if not future.cancelled() and future.exception())
        enough = {FIRST_COMPLETED: done, FIRST_EXCEPTION: failed}.get(return_when, ())
        return not unsettled or any(enough)

    _tasks().wait_until(is_over, _SETTLED, timeout, "futures")
    done = _InOrder(future for future in futures if future.done())
    return concurrent.futures._base.DoneAndNotDoneFutures(done, _InOrder(set(futures) - done))


def _as_completed(fs: Iterable[Any], timeout: float | None = None) -> Iterator[Any]:
    futures = set(fs)
    if not all(isinstance(future, _Future) for future in futures):
        yield from _REAL.as_completed(futures, timeout)
        return
    due = clock.later(clock.current.now_ns, timeout)
    while futures:
        left = None if timeout is None else (due - clock.current.now_ns) / 1e9
        done, futures = _wait(futures, left, FIRST_COMPLETED)
        if not done:
            raise TimeoutError(f"{len(futures)} futures are unfinished")
        yield from done


class _Thread:
    """The thread that keeps a client manager's list of nodes."""

    def __init__(self, target: Callable[..., None], args: tuple[Any, ...], daemon: bool) -> None:
        self._work = partial(target, *args)

    def start(self) -> None:
        self._future = _Future()
        _tasks().spawn(lambda: self._future.set_result(self._work()))

    def join(self) -> None:
        self._future.result()


class _Event:
    """That thread's events. In place of looking every five seconds, it wakes when a node changes."""

    def __init__(self) -> None:
        self._is_set = False

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        _tasks().notify(self)

    def wait(self, timeout: float | None = None) -> None:
        if not self._is_set:
            _tasks().wait((self,) if timeout is None else (self, NODES), None, "")


class _Condition(nullcontext[None]):
    """A client manager's. Its wait of a day for more nodes has no end here, so that it is a stall."""

    def wait_for(self, holds: Callable[[], bool], timeout: float) -> bool:
        seconds = timeout if timeout < 86_400 else None
        return _tasks().wait_until(holds, self, seconds, "more nodes to connect")

    def notify_all(self) -> None:
        _tasks().notify(self)
