"""Jobs on a GPU, where a small model's time goes on launching kernels and not on running them.

So each forward and backward pass is captured once as a CUDA graph and then replayed. Each of the
engine's threads takes a lane, with a replica and a stream of its own, and the lanes run side by side.
"""

import itertools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._data import Data, Sets
from .._errors import Misuse
from .._rows import Rows
from .._seeds import seeded, states
from . import jobs
from .descent import Descent
from .feed import Batch
from .keeping import Attributes, untouched
from .replica import Blueprint, Replica

T = TypeVar("T")
Pass = tuple[Tensor, tuple[Tensor | None, ...]]
"""A batch's loss, and the gradient of each parameter that it depends on."""

MOST_LANES = 10
MOST_GRAPHS = 16
"""For each lane. A graph serves batches of one shape, and holds their activations."""

_WARM_UP_PASSES = 3
_STEPS_UPLOADED_AT_ONCE = 64


class Stream:
    """All that a lane asks of CUDA."""

    device = "cuda"

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()

    @staticmethod
    def prepare() -> None:
        """Refuses a machine without a GPU, and has PyTorch choose kernels whose results repeat."""
        if not torch.cuda.is_available():
            cause = "finds no GPU" if torch.version.cuda else "is built without CUDA"
            raise Misuse(f'training.accelerator is "cuda", but PyTorch {torch.__version__} {cause}')
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.use_deterministic_algorithms(True, warn_only=True)

    def current(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._stream)

    def generator(self) -> torch.Generator:
        return torch.cuda.default_generators[torch.cuda.current_device()]

    @contextmanager
    def refusing_waits(self) -> Iterator[None]:
        """Raises `RuntimeError` where the CPU would wait for the GPU, which no graph can hold."""
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    def capture(self, work: Callable[[], Pass]) -> tuple[Callable[[], None], Pass]:
        """A way to do `work` again, and the tensors that then hold its results."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            results = work()
        return graph.replay, results

    def mark(self) -> Callable[[], None]:
        """A way to wait for all that the stream has been given so far."""
        event = torch.cuda.Event(blocking=True)
        event.record(self._stream)
        return event.synchronize


class OnGpu:
    """Runs each job on a free lane."""

    def __init__(self, blueprint: Blueprint, data: Data | None) -> None:
        Stream.prepare()
        self._blueprint = blueprint
        self._sets = data.sets if data else None
        self._room = threading.Semaphore(MOST_LANES)
        self._idle: list[Lane] = []

    def run(self, seed: int, job: Callable[..., T], rows: Rows | None, *arguments: Any) -> T:
        source = self._sets or rows
        assert source
        with self._room:
            # A process has one set of generators, so one thread at a time gives the GPU its work.
            with seeded(seed):
                lane = self._idle.pop() if self._idle else Lane(self._blueprint)
                with lane.stream.current():
                    lane.stream.generator().manual_seed(seed)
                    if job is not jobs.train:
                        result = job(lane.replica, source, *arguments)
                        self._idle.append(lane)
                        return result
                    finish: Callable[[], Any] = lane.begin(source, *arguments)
            result = finish()
            self._idle.append(lane)
            return result


class Lane:
    """A replica with its stream and its graphs."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.stream = Stream()
        with self.stream.current():
            self.replica = Replica(blueprint, self.stream.device)
        self._graphs: dict[object, Callable[[Batch], Pass]] = {}
        self._draws = False

    def begin(self, source: Sets | Rows, training: jobs.Training) -> Callable[[], jobs.Trained]:
        """Queues a whole training on the stream, and returns a way to wait for its result."""
        replica = self.replica
        start = replica.load(training.start)
        descent = Descent(replica, training.rule, training.corrections)
        batches = iter(training.batches(replica, source))
        # An upload waits for the stream, so many come before their steps.
        while uploaded := list(itertools.islice(batches, _STEPS_UPLOADED_AT_ONCE)):
            for batch in uploaded:
                loss, gradients = self._passer(batch)(batch)
                descent.apply(loss.clone(), gradients)
        delta = replica.weights().sub_(start).to("cpu", non_blocking=True)
        losses = torch.stack(descent.losses).to("cpu", non_blocking=True)
        wait = self.stream.mark()
        if self._draws:
            # All graphs read their seed from one place, so those that use it must not overlap.
            wait()

        def finish() -> jobs.Trained:
            wait()
            return jobs.Trained(delta.numpy(), training.mean_loss(list(losses)))

        return finish

    def _passer(self, batch: Batch) -> Callable[[Batch], Pass]:
        shapes = tuple(leaf.shape for leaf in _tensors(batch))
        if shapes not in self._graphs and len(self._graphs) < MOST_GRAPHS:
            generator = self.stream.generator()
            state = generator.get_state()
            with seeded(0), untouched(self.replica.module):
                self._graphs[shapes] = self._graph(batch) or self._plain_pass
            generator.set_state(state)
        return self._graphs.get(shapes, self._plain_pass)

    def _plain_pass(self, batch: Batch) -> Pass:
        loss = self.replica.scorer.loss(*batch)
        loss.backward()
        gradients = tuple(parameter.grad for parameter in self.replica.parameters)
        for parameter in self.replica.parameters:
            parameter.grad = None
        return loss.detach(), gradients

    def _graph(self, batch: Batch) -> Callable[[Batch], Pass] | None:
        """A pass by replay, or none if the module does anything that a replay would leave out."""
        held = tree_map_only(Tensor, Tensor.clone, batch)
        attributes = Attributes(self.replica.module)
        on_host = states()
        on_device = self.stream.generator().get_state()
        try:
            for _ in range(_WARM_UP_PASSES):
                self._plain_pass(held)
            self._draws |= not on_device.equal(self.stream.generator().get_state())
            if on_host != states() or attributes.have_changed():
                return None
            with self.stream.refusing_waits():
                self._plain_pass(held)
            replay, results = self.stream.capture(lambda: self._plain_pass(held))
        except RuntimeError:
            return None
        places = _tensors(held)

        def replayed(batch: Batch) -> Pass:
            for place, tensor in zip(places, _tensors(batch)):
                place.copy_(tensor)
            replay()
            return results

        return replayed


def _tensors(batch: Batch) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(batch) if leaf is not None]
