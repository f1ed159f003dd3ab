"""The server app's threads of control, which take turns and wait in virtual time."""

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from greenlet import GreenletExit, getcurrent, greenlet

from .._errors import Misuse
from .clock import NEVER, Clock, later

# The topics on which a task can wait for any answer, and for any node to come or go.
ANSWERS = "answers"
NODES = "nodes"

# A loop that polls without sleeping would hold the clock still for ever. After so many polls in
# one instant, each further one takes time: until there is news, or Flower's own polling period.
_FREE_POLLS = 100
_FREE_READINGS = 100_000
_POLL_S = 0.1


@dataclass(eq=False)
class Wait:
    """A task that waits."""

    task: greenlet
    topics: tuple[Hashable, ...]
    reason: str
    timed_out: bool = False


class Tasks(Clock):
    """Runs one task at a time, in an order that depends only on what has happened."""

    def __init__(self) -> None:
        super().__init__(0)
        self.waits: dict[greenlet, Wait] = {}
        self._scheduler = getcurrent()
        self._ready: deque[greenlet] = deque()
        self._listeners: dict[Hashable, dict[Wait, None]] = {}
        self._alarms: list[tuple[int, int, Wait]] = []
        self._order = itertools.count()
        self._polls: Counter[Hashable] = Counter()
        self._is_closed = False

    def spawn(self, work: Callable[[], object]) -> greenlet:
        """Has `work` begin when its turn comes. An exception in it ends `run`."""
        task = greenlet(work, self._scheduler)
        self._ready.append(task)
        return task

    def wait(self, topics: tuple[Hashable, ...], seconds: float | None, reason: str) -> bool:
        """Waits for news on one of `topics`, and says whether it came within `seconds`."""
        if self._is_closed:
            raise GreenletExit
        wait = Wait(self.own_task(), topics, reason)
        self.waits[wait.task] = wait
        for topic in topics:
            self._listeners.setdefault(topic, {})[wait] = None
        due = later(self.now_ns, seconds)
        if due != NEVER:
            heapq.heappush(self._alarms, (max(due, self.now_ns + 1), next(self._order), wait))
        self._scheduler.switch()
        return not wait.timed_out

    def wait_until(
        self, holds: Callable[[], object], topic: Hashable, seconds: float | None, reason: str
    ) -> bool:
        """Waits until something `holds` that only news on `topic` can bring about."""
        due = later(self.now_ns, seconds)
        while not holds() and self.now_ns < due:
            self.wait((topic,), None if due == NEVER else (due - self.now_ns) / 1e9, reason)
        return bool(holds())

    def own_task(self) -> greenlet:
        """The task that is running."""
        task = getcurrent()
        if task.parent is not self._scheduler:
            raise Misuse(
                "a server app can use its grid only from its own thread, "
                "or from a concurrent.futures.ThreadPoolExecutor"
            )
        return task

    def notify(self, topic: Hashable) -> None:
        """Wakes the tasks that wait on `topic`."""
        for wait in list(self._listeners.get(topic, ())):
            self._wake(wait)

    def is_awaited(self, topic: Hashable) -> bool:
        """Whether a task waits on `topic`."""
        return topic in self._listeners

    def poll(self, question: Hashable, reason: str, free: int = _FREE_POLLS) -> None:
        """Notes that the app asks `question`, and lets time pass if it does nothing else."""
        self._polls[question] += 1
        if self._polls[question] > free:
            self.wait((ANSWERS, NODES), _POLL_S, reason)

    def note_work(self) -> None:
        """Notes that the app has done more than poll."""
        self._polls.clear()

    def read_ns(self) -> int:
        self.poll("time", "time to pass", _FREE_READINGS)
        return self.now_ns

    def sleep(self, seconds: float) -> None:
        # A loop that only yields is polling too.
        if seconds > 0:
            self.note_work()
        self.wait((), seconds, "the end of a sleep")

    def run(self, now_ns: int) -> int:
        """Runs every task that can go on at `now_ns`, and gives the time of the next alarm."""
        self.now_ns = now_ns
        while self._next_alarm() <= now_ns:
            wait = heapq.heappop(self._alarms)[2]
            wait.timed_out = True
            self._wake(wait)
        while self._ready:
            self._ready.popleft().switch()
        return self._next_alarm()

    def close(self) -> None:
        """Unwinds the tasks that still wait, so that what they hold is freed."""
        self._is_closed = True
        for task in list(self.waits):
            # Its run is over, so nobody is left to tell of an exception.
            with suppress(Exception):
                task.throw()

    def _next_alarm(self) -> int:
        while self._alarms and self.waits.get(self._alarms[0][2].task) is not self._alarms[0][2]:
            heapq.heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else NEVER

    def _wake(self, wait: Wait) -> None:
        del self.waits[wait.task]
        for topic in wait.topics:
            del self._listeners[topic][wait]
            if not self._listeners[topic]:
                del self._listeners[topic]
        self._ready.append(wait.task)
