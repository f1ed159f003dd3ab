"""One data set of a user's, whatever its kind, as rows that can be taken by number."""

import bisect
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._errors import Misuse

Array = NDArray[Any]
Fields = dict[str | int, Array]
"""An array for each input, by its name or its place, and one for `TARGET` if there is a target."""

TARGET = "labels"
IGNORED = -100
"""The target that PyTorch's cross-entropy leaves out."""

_TARGET_NAMES = (TARGET, "label", "target", "y")
_ROWS_AT_A_TIME = 1024


class Rows(Protocol):
    def __len__(self) -> int: ...

    def take(self, rows: Array) -> Fields:
        """These rows, as one batch."""

    def targets(self) -> Array | None:
        """Every row's target, if that is a single number."""


def is_data_set(value: Any) -> bool:
    """Whether `value` is one data set, and not a pair of them or a bare array."""
    if isinstance(value, tuple):
        return len(value) > 0 and all(map(_is_array, value))
    return not _is_array(value) and hasattr(value, "__len__") and hasattr(value, "__getitem__")


def rows_of(data: Any) -> Rows:
    """The rows of a tuple or a dict of arrays, or of anything with a length and items."""
    if type(data).__name__ == "TensorDataset":
        data = data.tensors
    return Arrays(_fields(data)) if isinstance(data, tuple | Mapping) else Items(data)


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of each part in turn."""
    parts = [part for part in parts if len(part)]
    if len(parts) == 1:
        return parts[0]
    columns = [part.columns for part in parts if isinstance(part, Arrays)]
    forms = {tuple((key, array.shape[1:]) for key, array in one.items()) for one in columns}
    if len(columns) < len(parts) or len(forms) != 1:
        return Chain(parts)
    return Arrays({key: np.concatenate([one[key] for one in columns]) for key in columns[0]})


class Arrays:
    """Rows that are already in memory, as an array for each field."""

    def __init__(self, columns: Fields) -> None:
        lengths = {len(array) if array.ndim else 0 for array in columns.values()}
        if len(lengths) != 1:
            shapes = ", ".join(str(array.shape) for array in columns.values())
            raise Misuse(f"a data set's arrays must have the same number of rows, not {shapes}")
        self.columns = {key: np.ascontiguousarray(array) for key, array in columns.items()}
        self._length = lengths.pop()

    def __len__(self) -> int:
        return self._length

    def take(self, rows: Array) -> Fields:
        return {key: array[rows] for key, array in self.columns.items()}

    def targets(self) -> Array | None:
        return _single_numbers(self.columns.get(TARGET))


class Items:
    """Rows that a data set makes one by one, with its transforms, each time that they are taken."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def take(self, rows: Array) -> Fields:
        if several := getattr(self._data, "__getitems__", None):
            items = several(rows.tolist())
        else:
            items = [self._data[row] for row in rows.tolist()]
        return _stacked([_fields(item) for item in items])

    def targets(self) -> Array | None:
        some = spread(len(self), 64)
        sample = _single_numbers(self.take(some).get(TARGET))
        if sample is None:
            return None
        # torchvision lists the targets, which spares decoding each image, but a transform may apply.
        listed = np.asarray(getattr(self._data, "targets", ()))
        if listed.shape == (len(self),) and np.array_equal(listed[some], sample):
            return listed.astype(sample.dtype)
        return np.concatenate([self.take(rows)[TARGET].ravel() for rows in pieces(len(self))])


class Chain:
    """Data sets end to end."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self._parts = parts
        self._starts = [0, *itertools.accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, rows: Array) -> Fields:
        items = []
        for part, own in itertools.groupby(rows, lambda row: bisect.bisect(self._starts, row) - 1):
            taken = self._parts[part].take(np.array(list(own)) - self._starts[part])
            items += [dict(zip(taken, row)) for row in zip(*taken.values())]
        return _stacked(items)

    def targets(self) -> Array | None:
        each = [targets for part in self._parts if (targets := part.targets()) is not None]
        return np.concatenate(each) if len(each) == len(self._parts) else None


def spread(length: int, count: int) -> Array:
    """`count` rows at even steps through `length`, with repeats if there are fewer."""
    return np.arange(count) * length // count


def pieces(length: int) -> list[Array]:
    """All of `length` rows, in pieces that are small enough to take at once."""
    return np.array_split(np.arange(length), -(-length // _ROWS_AT_A_TIME))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _fields(item: Any) -> Fields:
    """The numbers in a row, or in columns of rows. Text, such as a tokeniser's input, is left out."""
    named: dict[str | int, Any]
    if isinstance(item, Mapping):
        target = next((name for name in _TARGET_NAMES if name in item), None)
        named = {TARGET if key == target else key: value for key, value in item.items()}
    elif isinstance(item, tuple | list) and len(item) > 1:
        named = dict(item[0] if isinstance(item[0], Mapping) else enumerate(item[:-1]))
        named[TARGET] = item[-1]
    else:
        named = {0: item[0] if isinstance(item, tuple) else item}
    fields = {key: _array(value) for key, value in named.items()}
    numbers = {key: array for key, array in fields.items() if array.dtype.kind in "biufc"}
    if TARGET in fields and TARGET not in numbers:
        raise Misuse(f"a target must be made of numbers, not {fields[TARGET].ravel()[:1].tolist()}")
    if not numbers.keys() - {TARGET}:
        raise Misuse("a row has no input that is made of numbers; tokenise or encode it first")
    if TARGET in numbers and numbers[TARGET].dtype.kind != "f":
        numbers[TARGET] = numbers[TARGET].astype(np.int64, copy=False)
    return numbers


def _array(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return np.asarray((value.float() if value.is_floating_point() else value).numpy(force=True))
    array = np.asarray(value)
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


def _stacked(items: list[Fields]) -> Fields:
    """A batch of rows. Short sequences are padded at the end: inputs with 0, targets to be ignored."""
    batch = {}
    for key in items[0]:
        arrays = [item[key] for item in items]
        shapes = {array.shape for array in arrays}
        if len(shapes) == 1:
            batch[key] = np.stack(arrays)
            continue
        if len({shape[1:] for shape in shapes}) > 1 or () in shapes:
            raise Misuse(f"rows of the shapes {sorted(shapes)[:3]} cannot make one batch")
        is_class = key == TARGET and arrays[0].dtype.kind == "i"
        batch[key] = np.full((len(arrays), *max(shapes)), IGNORED * is_class, arrays[0].dtype)
        for row, array in zip(batch[key], arrays):
            row[: len(array)] = array
    return batch


def _single_numbers(targets: Array | None) -> Array | None:
    return targets.ravel() if targets is not None and targets.size == len(targets) else None
