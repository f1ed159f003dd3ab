"""What `data.python` names: training and test rows, for the whole fleet or for each device."""

import importlib.util
import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from . import _handover, _names
from ._errors import Misuse
from ._rows import TARGET, Array, Arrays, Fields, Rows, is_data_set, joined, pieces, rows_of, spread
from ._seeds import seeded
from ._workers import Shared, Workers

MOST_CLASSES = 1_000_000
MOST_COPIED_BYTES = 8 * 2**30
EXAMPLE_ROWS = 8


class Sets:
    """The training rows and the test rows. The test rows are numbered on from the others."""

    def __init__(self, train: Rows, test: Rows) -> None:
        self.train = train
        self.test = test

    def take(self, rows: Array) -> Fields:
        """These rows, which are all of one set, as a batch."""
        first_test = len(self.train)
        return self.train.take(rows) if rows[0] < first_test else self.test.take(rows - first_test)


class Data:
    """A user's data, with what the engine needs to know to share it out."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shared: Shared[tuple[object, Sets]] | None = None
        if importlib.util.find_spec("torch"):
            # Its generator can be seeded only once it is there.
            importlib.import_module("torch")
        # One load serves every seed of a sweep, so the run's own seed has no part in it.
        with seeded(0):
            found = _names.resolve(name)
        with seeded(0):
            pairs, is_for_each_device = _pairs(found() if callable(found) else found)
            trains = [rows_of(train) for train, _ in pairs]
            tests = [None if test is None else rows_of(test) for _, test in pairs]
            train_counts = [len(train) for train in trains]
            test_counts = [len(test or ()) for test in tests]
            if 0 in train_counts:
                owner = f"device {train_counts.index(0)}" if is_for_each_device else "the data"
                raise Misuse(f"{owner} has no training rows")
            if not any(test_counts):
                raise Misuse("the data has no test rows")
            self.sets = Sets(joined(trains), joined([test for test in tests if test]))
            self.example = self.sets.take(spread(sum(train_counts), EXAMPLE_ROWS))
            _check_alike(self.example, self.sets.test.take(np.arange(1)))
            self.targets = _targets(self.sets)
        self.counts = sum(train_counts), sum(test_counts)
        self.device_rows = train_counts if is_for_each_device else None
        self.test_bounds = [0, *itertools.accumulate(test_counts)] if is_for_each_device else None
        self._inputs = [array for key, array in self.example.items() if key != TARGET]
        self.row_values = sum(array[0].size for array in self._inputs)
        self.row_bytes = sum(array[0].nbytes for array in self._inputs)

    @cached_property
    def is_random(self) -> bool:
        """Whether a row differs each time that it is read, as it does under augmentation."""
        with seeded(1):
            rows = spread(self.counts[0], 64)
            once, again = self.sets.take(rows), self.sets.take(rows)
        return any(once[key].tobytes() != again[key].tobytes() for key in once)

    def obstacle(self) -> str | None:
        """Why the engine's own layers cannot read these rows, if they cannot."""
        if self.targets is None:
            return "a row's target is not one class or one number"
        if len(self._inputs) > 1:
            return "a row has several inputs"
        if self._inputs[0].ndim > 4 or self._inputs[0].dtype.kind == "c":
            return "a row is neither a list of real numbers nor an image"
        if 4 * self.row_values * sum(self.counts) > MOST_COPIED_BYTES:
            return f"a copy of the rows would take more than {MOST_COPIED_BYTES >> 30} GiB"
        return None

    def features(self) -> tuple[tuple[int, int, int], Array, Array]:
        """A row's height, width and channels, and both sets' features with the channels last."""
        if obstacle := self.obstacle():
            raise Misuse(f"{obstacle}, so the model must be a PyTorch module; set model.python")
        with seeded(0):
            train, test = (self._features(rows) for rows in (self.sets.train, self.sets.test))
        height, width, channels = {
            1: (1, 1, 1),
            2: (1, *train.shape[1:], 1),
            3: (*train.shape[1:], 1),
            4: train.shape[1:],
        }[train.ndim]
        return (height, width, channels), train, test

    def _features(self, rows: Rows) -> Array:
        (key,) = self.example.keys() - {TARGET}
        example = self._inputs[0]
        kind = np.uint8 if example.dtype == np.uint8 else np.float32
        features = np.empty((len(rows), *_channels_last(example).shape[1:]), kind)
        for piece in pieces(len(rows)):
            taken = rows.take(piece)[key]
            if taken.shape[1:] != example.shape[1:]:
                raise Misuse("the rows differ in shape")
            if not np.isfinite(taken).all():
                row = piece[np.argwhere(~np.isfinite(taken))[0, 0]]
                raise Misuse(f"row {row} holds NaN or infinity")
            features[piece[0] : piece[-1] + 1] = _channels_last(taken)
        return features

    def shared_with(self, workers: Workers) -> Shared[tuple[object, Sets]]:
        """The rows, after something whose unpickling imports the classes that they may be of."""
        is_plain = isinstance(self.sets.train, Arrays) and isinstance(self.sets.test, Arrays)
        is_given = self._name.rpartition(":")[0].endswith(_handover.SUFFIX)
        if self._shared is None:
            imports = None if is_plain or is_given else _Import(self._name)
            self._shared = workers.share((imports, self.sets))
        return self._shared


class _Import:
    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[object, ...]:
        return _names.resolve, (self._name,)


def _channels_last(batch: Array) -> Array:
    return np.moveaxis(batch, 1, -1) if batch.ndim == 4 else batch


def _is_pair(value: Any) -> bool:
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    return is_data_set(value[0]) and (value[1] is None or is_data_set(value[1]))


def _pairs(given: Any) -> tuple[list[Any], bool]:
    """The pairs of training and test sets, and whether there is one for each device."""
    if isinstance(given, Mapping) and {"train", "test"} <= given.keys():
        given = given["train"], given["test"]
    if isinstance(given, list) and given and all(map(_is_pair, given)):
        return given, True
    if _is_pair(given):
        return [given], False
    raise Misuse(
        "the data must be a pair (train, test), or a list with such a pair for each device, not "
        f"this {type(given).__name__}. Each of the two is a tuple of arrays (inputs, targets), a "
        "dict of arrays, or a data set that has a length and items"
    )


def _check_alike(train: Fields, test: Fields) -> None:
    forms = [{key: array.ndim - 1 for key, array in one.items()} for one in (train, test)]
    if forms[0] != forms[1]:
        raise Misuse(
            f"a training row has fields with the dimensions {forms[0]}, but a test row {forms[1]}"
        )


def _targets(sets: Sets) -> Array | None:
    """Each row's class or number, the training rows first."""
    train, test = sets.train.targets(), sets.test.targets()
    if train is None or test is None:
        return None
    targets = np.concatenate([train, test])
    if targets.dtype.kind == "f":
        if not np.isfinite(targets).all():
            raise Misuse("a target is NaN or infinite")
        return targets.astype(np.float32)
    if not 0 <= targets.min() <= targets.max() < MOST_CLASSES:
        raise Misuse(
            f"classes must be from 0 to {MOST_CLASSES - 1}, but these run from {targets.min()} to "
            f"{targets.max()}; for a regression, make the targets floats"
        )
    return targets.astype(np.uint32)
