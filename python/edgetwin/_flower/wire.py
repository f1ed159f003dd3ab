"""Flower's records and messages as the bytes that the engine carries: Flower's own protobufs."""

from collections.abc import Iterator
from typing import NamedTuple

from flwr.app import Array, ArrayRecord, Error, Message, Metadata, RecordDict
from flwr.app.message.message import make_message
from flwr.common.constant import SType
from flwr.common.serde import recorddict_from_proto, recorddict_to_proto
from flwr.common.serde_utils import error_from_proto, error_to_proto
from flwr.proto.message_pb2 import Message as Body
from flwr.supercore.task_identity import TaskIdentity

RUN_ID = 1
# A node's ID is this plus its device's number.
FIRST_NODE = 1_000_000_000


class Header(NamedTuple):
    """The part of a message's metadata that travels."""

    id: int
    device: int
    message_type: str
    group_id: str
    created_ns: int
    expires_ns: int


def become(node_id: int) -> None:
    """Has the messages that are made from now on come from this node."""
    TaskIdentity.task_id = 1
    TaskIdentity.run_id = RUN_ID
    TaskIdentity.node_id = node_id


def encode(body: RecordDict | Error) -> bytes:
    """The bytes of a message's content or error, or of a context's state."""
    if isinstance(body, Error):
        return bytes(Body(error=error_to_proto(body)).SerializeToString())
    encoded = Body()
    for key, record in body.items():
        if not isinstance(record, ArrayRecord):
            encoded.content.MergeFrom(recorddict_to_proto(RecordDict({key: record})))
            continue
        # Flower's own function copies the arrays at each of its five levels.
        arrays = encoded.content.items.add(key=key).array_record
        arrays.SetInParent()
        for name, array in record.items():
            proto = arrays.items.add(key=name).value
            proto.dtype = array.dtype
            proto.shape.extend(array.shape)
            proto.stype = array.stype
            proto.data = array.data
    return bytes(encoded.SerializeToString())


def decode(encoded: bytes) -> RecordDict | Error:
    """The inverse of `encode`. No bytes are no records."""
    body = Body.FromString(encoded)
    if body.HasField("error"):
        return error_from_proto(body.error)
    return recorddict_from_proto(body.content)


def records(encoded: bytes) -> RecordDict:
    """The records in these bytes, of which an error has none."""
    body = decode(encoded)
    return RecordDict() if isinstance(body, Error) else body


def message(
    header: Header, body: RecordDict | Error, source: int, destination: int, *, is_reply: bool
) -> Message:
    """The message with this header, or a reply to it."""
    metadata = Metadata(
        run_id=RUN_ID,
        message_id=f"{header.id}-reply" if is_reply else str(header.id),
        src_node_id=source,
        dst_node_id=destination,
        reply_to_message_id=str(header.id) if is_reply else "",
        group_id=header.group_id,
        created_at=header.created_ns / 1e9,
        ttl=(header.expires_ns - header.created_ns) / 1e9,
        message_type=header.message_type,
    )
    if isinstance(body, Error):
        return make_message(metadata, error=body)
    return make_message(metadata, content=body)


def numpy_arrays(content: RecordDict) -> Iterator[tuple[str, Array]]:
    """Each array that NumPy can read, with its name."""
    named = (entry for record in content.array_records.values() for entry in record.items())
    return ((name, one) for name, one in named if one.stype == SType.NUMPY and one.data)


def examples(content: RecordDict) -> float:
    """The examples that a reply counts, under the key of either of Flower's interfaces."""
    counts = (
        record.get("num-examples", record.get("num_examples"))
        for record in content.metric_records.values()
    )
    return next((float(n) for n in counts if isinstance(n, int | float) and 0 <= n < 1e15), 0.0)
