"""One call of the client app."""

import functools
import tomllib
from typing import Any

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import NUM_PARTITIONS_KEY, PARTITION_ID_KEY, SUPERLINK_NODE_ID, ErrorCode

from .._errors import describe
from .._seeds import seed_all
from . import clock, cost, wire
from .jobs import Launch, load, settle, take_output

_parse = functools.lru_cache(maxsize=16)(tomllib.loads)


def call(
    name: str, launch: Launch, fields: tuple[Any, ...], content: bytes, state: bytes, seed: int
) -> tuple[Any, ...]:
    """Gives the reply, the new state, any traceback, the work, the time slept and the output."""
    app = _load(name)
    header = wire.Header(*fields)
    node_id = wire.FIRST_NODE + header.device
    node_config: dict[str, Any] = {
        PARTITION_ID_KEY: header.device,
        NUM_PARTITIONS_KEY: launch.nodes,
    }
    run_config = _parse(launch.config)
    context = Context(wire.RUN_ID, node_id, node_config, wire.records(state), dict(run_config))
    message = wire.message(
        header, wire.records(content), SUPERLINK_NODE_ID, node_id, is_reply=False
    )
    wire.become(node_id)
    clock.current = clock.Clock(header.created_ns)
    cost.begin(counting=launch.counts_layers)
    seed_all(seed)
    traceback = None
    examples = 0.0
    try:
        body = _respond(app, message, context)
        if context.run_config != run_config:
            raise ValueError("The `run_config` of a `Context` cannot be modified.")
        examples = wire.examples(body) if isinstance(body, RecordDict) else 0.0
        reply = wire.encode(body)
        state = wire.encode(context.state) if context.state else b""
    except (Exception, SystemExit) as error:  # noqa: BLE001 - Flower replies with it
        traceback = describe(error)
        reason = f"{type(error)}:<'{error}'>"
        reply = wire.encode(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason))
    work = cost.multiply_adds, examples, 0 if cost.multiply_adds else cost.values_in(content)
    slept_ns = clock.current.now_ns - header.created_ns
    return reply, state, traceback, work, slept_ns, take_output()


def _respond(app: ClientApp, message: Message, context: Context) -> RecordDict | Error:
    reply = app(message, context)
    if not isinstance(reply, Message):
        raise TypeError(f"the client app returned {type(reply).__name__}, and not a Message")
    return reply.content if reply.has_content() else reply.error


@functools.cache
def _load(name: str) -> Any:
    """What its modules draw as they load is the same in every worker and every run."""
    seed_all(0)
    app = load(name, ClientApp)
    take_output()
    settle()
    return app
