"""The choice of what runs a module, and the way from the engine's calls to a replica."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from .._data import Data, Sets
from .._errors import Misuse
from .._lowering import Lowered, NotLowered, lower
from .._rows import TARGET, Array, Arrays, Fields, Rows
from .._workers import Shared, Workers
from . import jobs
from .descent import Rule
from .recipe import Layers, Recipe
from .replica import Blueprint
from .survey import Survey, survey

T = TypeVar("T")

Gathered = tuple[Array, Array]
"""Rows of one of the engine's own data sets: their features, channels last, and their targets."""


class Runner(Protocol):
    def run(self, seed: int, job: Callable[..., T], rows: Rows | None, *arguments: object) -> T:
        """Does `job` on a replica, and on `rows` or else on the user's data."""


class InWorkers:
    """Runs each job in a worker process."""

    def __init__(self, workers: Workers, blueprint: Blueprint, data: Data | None) -> None:
        self._workers = workers
        self._blueprint = workers.share(blueprint)
        self._sets = data and data.shared_with(workers)

    def run(self, seed: int, job: Callable[..., T], rows: Rows | None, *arguments: object) -> T:
        shared = self._blueprint, self._sets
        result: T = self._workers.call(seed, _in_worker, job, *shared, rows, arguments)
        return result


def _in_worker(
    job: Callable[..., T],
    blueprint: Shared[Blueprint],
    sets: Shared[tuple[object, Sets]] | None,
    rows: Rows | None,
    arguments: tuple[object, ...],
) -> T:
    # Building the replica leaves the generators as the job's seed has set them.
    return job(blueprint.get().replica, sets.get()[1] if sets else rows, *arguments)


class Model:
    """A run's module."""

    def __init__(
        self,
        source: str | tuple[list[str], int],
        seed: int,
        start: str | None,
        data: Data | Gathered,
        shape: tuple[int, int, int],
        classes: int,
    ) -> None:
        """`source` is the module's name, or hidden layers and the number of outputs."""
        self._data = data if isinstance(data, Data) else None
        self._shape = shape
        maker = source if isinstance(source, str) else Layers(source[0], shape, source[1])
        recipe = Recipe(maker, seed, start)
        if isinstance(data, Data):
            self.survey = survey(recipe, data.example, classes)
        else:
            self.survey = self._survey_each_shape(recipe, data, classes)
        blueprint = self.survey.blueprint
        self.has_accuracy = blueprint.predicts_classes or "accuracy" in blueprint.metrics
        self.metrics = [name for name in blueprint.metrics if name != "accuracy"]

    def lowered(self) -> Lowered | str:
        """The module as the engine's own layers, or else why it is not."""
        blueprint = self.survey.blueprint
        if self.survey.has_own_scores or not self.survey.has_usual_loss:
            return "it has a loss or metrics of its own"
        if self._data and (obstacle := self._data.obstacle()):
            return obstacle
        inputs, _ = blueprint.feed.batch(blueprint.example)
        if isinstance(inputs, dict):
            (inputs,) = inputs.values()
        if isinstance(inputs, tuple) or not inputs.is_floating_point():
            return "its inputs are not floats"
        try:
            lowered = lower(self.survey.module, inputs)
        except NotLowered as reason:
            return str(reason)
        if sorted(lowered.names.values()) != sorted(blueprint.sent):
            return "some of its tensors are frozen, tied or unused"
        if self._data and self._data.is_random:
            return "its data set draws each row anew, as augmentation does"
        return lowered

    def start(self, workers: Workers, is_on_gpu: bool) -> int:
        """Prepares to run in PyTorch, and returns the rows in a batch of an evaluation."""
        blueprint = self.survey.for_replicas()
        self._runner: Runner
        if is_on_gpu:
            from .gpu import OnGpu

            self._runner = OnGpu(blueprint, self._data)
        else:
            self._runner = InWorkers(workers, blueprint, self._data)
        return blueprint.scoring_batch

    def train(
        self, seed: int, rows: Gathered | None, how: dict[str, Any], by: dict[str, Any] | None
    ) -> jobs.Trained:
        if by is None:
            return self._runner.run(seed, jobs.train, self._rows(rows), _training(how))
        assignment = jobs.Assignment(**by)
        return self._runner.run(seed, jobs.train_by, self._rows(rows), _training(how), assignment)

    def gradient(self, seed: int, rows: Gathered | None, how: dict[str, Any]) -> jobs.Trained:
        return self._runner.run(seed, jobs.gradient, self._rows(rows), _training(how))

    def evaluate(
        self, rows: Gathered | None, weights: Array, sets: list[Array]
    ) -> list[jobs.Totals]:
        return self._runner.run(0, jobs.evaluate, self._rows(rows), weights, sets)

    def _rows(self, rows: Gathered | None) -> Rows | None:
        return None if rows is None else Arrays(self._fields(rows))

    def _fields(self, rows: Gathered) -> Fields:
        features, targets = rows
        if len(self._row_shape) == 3:
            features = np.moveaxis(features.reshape(len(targets), *self._shape), -1, 1)
        targets = targets if targets.dtype.kind == "f" else targets.astype(np.int64)
        return {0: features.reshape(len(targets), *self._row_shape), TARGET: targets}

    def _survey_each_shape(self, recipe: Recipe, rows: Gathered, classes: int) -> Survey:
        """Gives the module images with their channels first, or else in another shape that it takes."""
        height, width, channels = self._shape
        flat = (height * width * channels,)
        shapes: list[tuple[int, ...]] = [(channels, height, width), flat]
        if height == channels == 1:
            shapes.reverse()
        elif channels == 1:
            shapes.append((height, width))
        errors = []
        for self._row_shape in shapes:
            try:
                return survey(recipe, self._fields(rows), classes)
            except (Misuse, RuntimeError, ValueError, IndexError, AssertionError) as error:
                error.add_note(f"The module was given rows of shape {self._row_shape}.")
                errors.append(error)
        # A module that took its input, and only then broke a rule, had the shape that it wanted.
        raise next((error for error in errors if isinstance(error, Misuse)), errors[0])


def _training(how: dict[str, Any]) -> jobs.Training:
    return jobs.Training(**{**how, "rule": Rule(*how["rule"])})
