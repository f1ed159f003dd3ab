"""A server for each of Flower's strategies and interfaces, and some that are written by hand."""

import asyncio
import concurrent.futures
import random
import threading
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.common import parameters_to_ndarrays
from flwr.server import LegacyContext, ServerAppComponents, ServerConfig
from flwr.server import strategy as legacy_strategies
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import ServerApp
from flwr.serverapp import strategy as strategies

app = ServerApp()


@app.main()
def main(grid, context):
    random.seed(0)
    np.random.seed(0)
    config = context.run_config
    weights = globals().get(config["server"], built_in)(grid, context)
    if config["out"]:
        np.save(Path(config["out"], config["server"]), weights)


def make(name):
    if name.startswith("Differential"):
        own = {"clipping_norm": 0.5} if "Fixed" in name else {"clipped_count_stddev": 1.0}
        inner = strategies.FedAvg()
        return getattr(strategies, name)(inner, noise_multiplier=0.1, num_sampled_clients=8, **own)
    options = {"QFedAvg": {"client_learning_rate": 0.1}, "Bulyan": {"num_malicious_nodes": 1}}
    share = {} if "Xgb" in name else {"fraction_train": 0.9}
    return getattr(strategies, name, strategies.FedAvg)(**options.get(name, {}), **share)


def built_in(grid, context):
    config = context.run_config
    first = np.zeros(0, np.uint8) if "Xgb" in config["server"] else np.zeros(4)
    result = make(config["server"]).start(
        grid,
        ArrayRecord([first]),
        config["rounds"],
        config["timeout"],
        evaluate_fn=lambda number, _: MetricRecord({"accuracy": number / 10, "time": time.time()}),
    )
    return result.arrays["0"].numpy() if result.arrays else first


class Keeping(legacy_strategies.FedAvg):
    def evaluate(self, server_round, parameters):
        (self.weights,) = parameters_to_ndarrays(parameters)
        return 1 / (1 + server_round), {"accuracy": server_round / 10, "note": "no number"}


def legacy(grid, context, **options):
    strategy = Keeping(**options)
    config = ServerConfig(context.run_config["rounds"], context.run_config["timeout"])
    ServerApp(server_fn=lambda _: ServerAppComponents(strategy=strategy, config=config))(
        grid, context
    )
    return strategy.weights


def legacy_waiting(grid, context):
    legacy(grid, context, min_available_clients=9)


def secure(grid, context):
    strategy = Keeping(fraction_evaluate=0, accept_failures=True)
    fit = SecAggPlusWorkflow(num_shares=8, reconstruction_threshold=4, max_weight=20, timeout=30)
    DefaultWorkflow(fit)(grid, LegacyContext(context, ServerConfig(1), strategy))
    return strategy.weights


def order(node, weights, **options):
    return Message(RecordDict({"arrays": ArrayRecord([weights])}), node, "train", **options)


def asynchronous(grid, context, pause=lambda: time.sleep(0.05)):
    """FedAsync, by pushing and pulling."""
    weights = np.zeros(4)
    pending = set(grid.push_messages(order(node, weights) for node in grid.get_node_ids()))
    for _ in range(context.run_config["rounds"]):
        while not (replies := list(grid.pull_messages(pending))):
            pause()
        for reply in replies:
            pending.remove(reply.metadata.reply_to_message_id)
            if reply.has_content():
                weights = (weights + reply.content["arrays"]["0"].numpy()) / 2
                pending.update(grid.push_messages([order(reply.metadata.src_node_id, weights)]))
        context.state["model"] = ArrayRecord([weights])
        context.state["scores"] = MetricRecord({"norm": float(np.linalg.norm(weights))})
    return weights


def spinning(grid, context):
    return asynchronous(grid, context, pause=lambda: None)


def pooled(grid, context):
    """The nodes in the order in which they answer, through a pool of threads."""
    # A library's own pool still has real threads.
    assert asyncio.run(asyncio.to_thread(threading.get_ident)) != threading.get_ident()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        asked = [[order(node, np.zeros(4))] for node in grid.get_node_ids()]
        futures = [pool.submit(grid.send_and_receive, messages) for messages in asked]
        done = concurrent.futures.as_completed(futures)
        return [future.result()[0].metadata.src_node_id % 1000 for future in done]


def note(context, **values):
    context.state["notes"] = MetricRecord(values)


def counting_nodes(grid, context):
    for _ in range(13):
        note(context, nodes=len(list(grid.get_node_ids())), time=time.time())
        time.sleep(10)


def one_message(grid, context):
    """Node 0 trains twice, and is then asked how often it has."""
    node = min(grid.get_node_ids())
    for _ in range(2):
        (reply,) = grid.send_and_receive(
            [order(node, np.zeros(4), ttl=context.run_config["timeout"])]
        )
        note(context, code=reply.error.code if reply.has_error() else -1, time=time.time())
        time.sleep(100)
    grid.send_and_receive([Message(RecordDict(), node, "query.calls")])


def waiting(grid, context):
    strategies.FedAvg(min_available_nodes=9).start(grid, ArrayRecord([np.zeros(4)]))


def dividing(grid, context):
    time.sleep(2)
    return 1 / 0
