"""Flower's `Grid`, on the engine's clock and network."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from logging import ERROR

from flwr.app import Error, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.serverapp import Grid
from flwr.supercore import log
from flwr.supercore.run import Run

from . import measures, wire
from .clock import later
from .tasks import ANSWERS, NODES, Tasks
from .wire import FIRST_NODE, Header

# What came of a message: the bytes of its reply, or whether it was its node that was lost.
Answer = bytes | bool

_NODE_LOST = Error(ErrorCode.NODE_UNAVAILABLE, "The node has gone offline.")
_MESSAGE_LOST = Error(ErrorCode.MESSAGE_UNAVAILABLE, "The message has expired or is not known.")


@dataclass(eq=False)
class _Batch:
    """The messages of one `send_and_receive` that have no answer yet."""

    pending: set[str] = field(default_factory=set)


class VirtualGrid(Grid):
    """It collects what the server app pushes, and hands it what the engine has brought."""

    def __init__(self, tasks: Tasks, nodes: int, first_id: int) -> None:
        self._tasks = tasks
        self._nodes = nodes
        self._next_id = first_id
        self._run = Run.create_empty(wire.RUN_ID)
        self._online: set[int] = set()
        self._listed: list[int] | None = None
        self._headers: dict[str, Header] = {}
        self._answers: dict[str, Answer] = {}
        self._batch_of: dict[str, _Batch] = {}
        self._batches: set[_Batch] = set()
        # Each message that has yet to go, with the place of its content. Equal contents go once.
        self._outbox: list[tuple[tuple[object, ...], int]] = []
        self._contents: dict[bytes, int] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        self._tasks.poll(NODES, "nodes to connect")
        if self._listed is None:
            self._listed = sorted(self._online)
        return self._listed.copy()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._tasks.own_task()
        places: dict[int, int] = {}
        ids = []
        for message in list(messages):
            if not (header := self._header_of(message)):
                continue
            if id(message.content) not in places:
                encoded = wire.encode(message.content)
                places[id(message.content)] = self._contents.setdefault(
                    encoded, len(self._contents)
                )
            self._outbox.append((tuple(header), places[id(message.content)]))
            ids.append(str(header.id))
            self._headers[ids[-1]] = header
            message.metadata.__dict__["_message_id"] = ids[-1]
            self._tasks.note_work()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ids = dict.fromkeys(message_ids)
        self._tasks.poll(frozenset(ids), "replies")
        unknown = [one for one in ids if one not in self._headers]
        return self._hand_over([*(one for one in self._answers if one in ids), *unknown])

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        ids = self.push_messages(messages)
        if not ids:
            self._tasks.poll("nothing", "something to send")
        batch = _Batch(set(ids))
        self._batch_of.update(dict.fromkeys(ids, batch))
        self._batches.add(batch)
        self._tasks.wait_until(lambda: not batch.pending, batch, timeout, "replies")
        self._batches.remove(batch)
        return self._hand_over([one for one in ids if one in self._answers])

    def hear(self, nodes: list[tuple[int, bool]], answers: list[tuple[int, Answer]]) -> None:
        """Takes the engine's news, and wakes the tasks that wait for it."""
        for device, is_online in nodes:
            (self._online.add if is_online else self._online.discard)(FIRST_NODE + device)
        if nodes:
            self._listed = None
            self._tasks.notify(NODES)
        for number, answer in answers:
            self._answers[str(number)] = answer
            if batch := self._batch_of.pop(str(number), None):
                batch.pending.remove(str(number))
                if not batch.pending:
                    self._tasks.notify(batch)
        if answers:
            self._tasks.notify(ANSWERS)

    def answers_needed(self) -> int | None:
        """The fewest further answers that could wake a task."""
        if self._tasks.is_awaited(ANSWERS):
            return 1
        return min((len(batch.pending) for batch in self._batches), default=None)

    def take_outbox(self) -> tuple[list[tuple[tuple[object, ...], int]], list[bytes]]:
        """The messages that have been pushed since the last call, and their contents."""
        taken = self._outbox, list(self._contents)
        self._outbox = []
        self._contents = {}
        return taken

    def _header_of(self, message: Message) -> Header | None:
        """As in Flower, a flawed message is an error, and one to an unknown node is only logged."""
        metadata = message.metadata
        if metadata.reply_to_message_id or not metadata.ttl > 0:
            raise ValueError(f"Invalid message: {message}")
        device = metadata.dst_node_id - FIRST_NODE
        if not 0 <= device < self._nodes:
            log(ERROR, "Invalid destination node ID for Message: %s", metadata.dst_node_id)
            return None
        self._next_id += 1
        created_ns = later(0, metadata.created_at)
        expires_ns = later(created_ns, metadata.ttl)
        kind, group = metadata.message_type, metadata.group_id
        return Header(self._next_id - 1, device, kind, group, created_ns, expires_ns)

    def _hand_over(self, ids: list[str]) -> list[Message]:
        replies = [self._reply_to(one) for one in ids]
        if any(reply.metadata.src_node_id != SUPERLINK_NODE_ID for reply in replies):
            self._tasks.note_work()
        measures.current.take_replies(replies)
        return replies

    def _reply_to(self, message_id: str) -> Message:
        now_ns = self._tasks.now_ns
        header = self._headers.pop(message_id, Header(0, 0, "system", "", now_ns, now_ns))
        answer = self._answers.pop(message_id, False)
        header = header._replace(created_ns=min(now_ns, header.expires_ns))
        body: RecordDict | Error = _NODE_LOST if answer is True else _MESSAGE_LOST
        source = SUPERLINK_NODE_ID
        if isinstance(answer, bytes):
            body = wire.decode(answer)
            source = FIRST_NODE + header.device
        reply = wire.message(header, body, source, SUPERLINK_NODE_ID, is_reply=True)
        reply.metadata.__dict__["_reply_to_message_id"] = message_id
        return reply
