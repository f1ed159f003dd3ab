"""Python values in memory that processes share, with their arrays as they are."""

import ctypes
import io
import mmap
import os
import pickle
import sys
import tempfile
from dataclasses import dataclass
from typing import IO, Any

import cloudpickle

from . import _state

_ALIGNMENT = 64
_CLOSE_ON_EXEC = 1


@dataclass(frozen=True)
class Parcel:
    """Where a value lies: the start and the length of its pickle, and then of each of its arrays."""

    spans: tuple[tuple[int, int], ...]

    @property
    def end(self) -> int:
        return sum(self.spans[-1])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        reduced = _state.reduce_tensor(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _unnamed_file() -> IO[bytes]:
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # Conda's Python is built without `os.memfd_create`.
    return os.fdopen(ctypes.CDLL(None).memfd_create(b"edgetwin", _CLOSE_ON_EXEC), "wb")


class Memory:
    """Memory that has no name, so the system frees it with the last process that has it open."""

    def __init__(self, descriptor: int | None = None) -> None:
        """New memory, or that of an inherited `descriptor`."""
        self.file = _unnamed_file() if descriptor is None else os.fdopen(descriptor, "wb")

    def write(self, value: object, start: int = 0) -> Parcel:
        """Puts `value` at `start` or just after. The memory grows to fit."""
        pickled = io.BytesIO()
        arrays: list[pickle.PickleBuffer] = []
        _Pickler(pickled, _state.PROTOCOL, buffer_callback=arrays.append).dump(value)
        spans = []
        for piece in [pickled.getbuffer(), *(array.raw() for array in arrays)]:
            if piece.nbytes:
                start += -start % _ALIGNMENT
            self.file.seek(start)
            spans.append((start, self.file.write(piece)))
            start += piece.nbytes
        self.file.flush()
        return Parcel(tuple(spans))

    def read(self, parcel: Parcel, *, copy: bool = False) -> Any:
        """The value. Without `copy`, its arrays are this memory until they are written to."""
        whole = memoryview(mmap.mmap(self.file.fileno(), parcel.end, access=mmap.ACCESS_COPY))
        pickled, *arrays = (whole[start : start + length] for start, length in parcel.spans)
        return pickle.loads(pickled, buffers=map(bytearray, arrays) if copy else arrays)
