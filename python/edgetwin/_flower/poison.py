"""The arrays of a reply as one vector of changes, on which the engine's attacks act."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from flwr.app import Array, RecordDict

from . import wire


def delta(sent: bytes, reply: bytes) -> Any:
    """How far the reply's arrays of floats are from those that were sent."""
    changes = [(values - base).ravel() for _, values, base in _pairs(sent, wire.records(reply))]
    return np.concatenate([np.empty(0), *changes], dtype=np.float32)


def with_delta(sent: bytes, reply: bytes, changes: Any) -> bytes:
    """The reply, with its arrays that far from those that were sent."""
    if not changes.size:
        return reply
    records = wire.records(reply)
    for array, values, base in _pairs(sent, records):
        own, changes = np.split(changes, [values.size])
        array.data = Array(np.asarray(base + own.reshape(values.shape), values.dtype)).data
    return wire.encode(records)


def _pairs(sent: bytes, reply: RecordDict) -> Iterator[tuple[Array, Any, Any]]:
    """Each array of floats, its values, and those sent under its name and shape, or else zero."""
    bases = {(name, values.shape): values for name, _, values in _floats(wire.records(sent))[::-1]}
    for name, array, values in _floats(reply):
        yield array, values, bases.get((name, values.shape), 0)


def _floats(records: RecordDict) -> list[tuple[str, Array, Any]]:
    arrays = ((name, one, one.numpy()) for name, one in wire.numpy_arrays(records))
    return [entry for entry in arrays if entry[2].dtype.kind == "f"]
