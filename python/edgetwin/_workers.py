"""Worker processes, which do the engine's Python jobs side by side.

A thread that calls for a job has a process to itself until the job ends, so there are as many
workers as threads that ask at once. Nothing here knows what the jobs are.
"""

import functools
import multiprocessing
import os
import re
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import DupFd
from typing import Any, Generic, TypeVar

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker, synchronize
from loky.backend.context import LokyContext

from . import _seeds
from ._errors import Misuse, describe
from ._memory import Memory, Parcel

T = TypeVar("T")

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    # Or glibc gives each step's tensors back to the system, which costs an LSTM a quarter of its time.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
# The command ends the run in good order on these, and still needs its workers for that.
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}

# Were a queue's own thread to free one as the program ends, loky would report it as leaked.
_latest_semaphores: deque[Any] = deque(maxlen=1024)

# In a worker: the way to its parent, the memory of shared values, and the memory of its own jobs.
_pipe: Connection
_common: Memory
_own: Memory


class JobFailed(Misuse):
    """A job has raised an exception, whose traceback this holds, or its worker has died."""


class Shared(Generic[T]):
    """A value that was written once for all workers. A job that holds this costs no more for it."""

    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel

    def get(self) -> T:
        """In a worker, its own instance of the value, which later jobs may see again."""
        value: T = _read_shared(self._parcel)
        return value


class Workers:
    """The workers of one command. They start when they are first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._common = Memory()
        self._written = 0
        self._started: list[_Worker] = []
        self._idle: list[_Worker] = []

    def share(self, value: T) -> Shared[T]:
        """Puts `value` where every worker can read it. Its arrays are then in memory only once."""
        with self._lock:
            parcel = self._common.write(value, self._written)
            self._written = parcel.end
        return Shared(parcel)

    def call(self, seed: int | None, job: Callable[..., T], *arguments: object) -> T:
        """What `job` returns in a worker whose generators follow `seed`, or else `JobFailed`."""
        with self._lock:
            if self._common.file.closed:
                raise JobFailed("the command has ended")
            if not self._idle:
                self._started.append(_Worker(self._common))
                self._idle.append(self._started[-1])
            # In a sweep, the worker that this thread had last is the one that has its run's model.
            worker = max(self._idle, key=lambda idle: idle.caller == threading.get_ident())
            worker.caller = threading.get_ident()
            self._idle.remove(worker)
        failure, result = worker.call((seed, job, arguments))
        self._idle.append(worker)
        if failure:
            raise JobFailed(failure)
        returned: T = result
        return returned

    def close(self) -> None:
        """Kills the workers, even in the middle of a job, and frees their memory."""
        with self._lock:
            self._common.file.close()
            while self._started:
                self._started.pop().close()


class _Worker:
    """A process whose one task is to serve a pipe, which takes a tenth of the time of a task each."""

    def __init__(self, common: Memory) -> None:
        self.caller = 0
        self._memory = Memory()
        self._context = _Context()
        self._pipe, far_end = Pipe()
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            context=self._context,
            env=_ENVIRONMENT,
            initializer=_start,
            initargs=(os.getpid(), far_end, _Inherited(common), _Inherited(self._memory)),
        )
        # The process inherits the mask, which covers the time before it can ignore the signals.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
        self._serving = self._executor.submit(_serve)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        far_end.close()

    def call(self, job: object) -> Any:
        parcel = self._memory.write(job)
        try:
            if self._context.names:
                self._pipe.recv()
                self._context.unlink()
            self._pipe.send(parcel)
            return self._memory.read(self._pipe.recv(), copy=True)
        except (EOFError, ConnectionError):
            codes = re.search(
                r"exit codes of the workers are \{(.*)\}", str(self._serving.exception())
            )
            raise JobFailed(
                f"its worker process died{f' with {codes[1]}' if codes else ''}. SIGKILL usually "
                "means that memory ran out; then use fewer threads, or a smaller batch or model"
            ) from None

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._memory.file.close()


class _Context(LokyContext):  # type: ignore[misc]
    """Notes the semaphores of an executor. With their names gone, no kill can leave them behind."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def Lock(self) -> Any:
        return self._noted(super().Lock())

    def BoundedSemaphore(self, value: int) -> Any:
        return self._noted(super().BoundedSemaphore(value))

    def _noted(self, semaphore: Any) -> Any:
        self.names.append(semaphore._semlock.name)
        _latest_semaphores.append(semaphore)
        return semaphore

    def unlink(self) -> None:
        while self.names:
            synchronize.sem_unlink(self.names.pop())


class _Inherited:
    """Arrives in a new process as the same memory."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, (DupFd(self._memory.file.fileno()),)


def _inherit(descriptor: Any) -> Memory:
    return Memory(descriptor.detach())


def _start(parent: int, pipe: Connection, common: Memory, own: Memory) -> None:
    global _pipe, _common, _own
    _pipe = pipe
    os.set_inheritable(pipe.fileno(), False)
    _common = common
    _own = own
    for interrupt in _INTERRUPTS:
        signal.signal(interrupt, signal.SIG_IGN)
    # Under loky's method the locks of libraries such as tqdm have names, which a kill leaves behind.
    multiprocessing.set_start_method(None, force=True)
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _follow(parent: int) -> None:
    """Ends this process once its parent has gone."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _serve() -> None:
    _pipe.send("started")
    while True:
        parcel = _pipe.recv()
        _pipe.send(_carry_out(parcel))


def _carry_out(parcel: Parcel) -> Parcel:
    try:
        seed, job, arguments = _own.read(parcel)
        if seed is not None:
            _seeds.seed_all(seed)
        return _own.write((None, job(*arguments)), parcel.end)
    except BaseException as error:  # noqa: BLE001 - the caller raises it
        return _own.write((describe(error), None), parcel.end)


# The runs of a sweep take turns on a worker, each with its model and its data.
@functools.lru_cache(maxsize=4)
def _read_shared(parcel: Parcel) -> Any:
    return _common.read(parcel)
