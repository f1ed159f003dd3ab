"""A client for each of Flower's interfaces. Node i pulls four weights halfway to a point of its own."""

import json
import time

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod

MODS = {
    "DifferentialPrivacyClientSideFixedClipping": fixedclipping_mod,
    "DifferentialPrivacyClientSideAdaptiveClipping": adaptiveclipping_mod,
    "local_privacy": LocalDpMod(clipping_norm=0.5, sensitivity=0, epsilon=1, delta=0.1),
}


def trained(weights, node):
    return (weights + (1 + node) * np.array([1.0, 0.5, -0.25, 0.125]) ** (1 + node % 3)) / 2


class Legacy(NumPyClient):
    def __init__(self, context):
        self.node = context.node_config["partition-id"]

    def get_parameters(self, config):
        return [np.zeros(4)]

    def fit(self, parameters, config):
        return [trained(parameters[0], self.node)], 10 + self.node, {"node": self.node}

    def evaluate(self, parameters, config):
        return float(self.node), 10, {}


def dropping(message, context, call_next):
    stages = [record.get("stage") for record in message.content.config_records.values()]
    if context.node_config["partition-id"] == 0 and context.run_config["drop"] in stages:
        time.sleep(1e4)
    return call_next(message, context)


def client_fn(context):
    return Legacy(context).to_client()


def chosen(message, context, call_next):
    mod = MODS.get(context.run_config["server"])
    return mod(message, context, call_next) if mod else call_next(message, context)


class Several(ClientApp):
    """One app stands for those of both interfaces."""

    def __call__(self, message, context):
        name = context.run_config["server"]
        if name.startswith("legacy"):
            return ClientApp(client_fn)(message, context)
        if name == "secure":
            return ClientApp(client_fn, mods=[dropping, secaggplus_mod])(message, context)
        return super().__call__(message, context)


app = Several(mods=[chosen])


def booster(node):
    """The parts of an XGBoost model that Flower's strategies read."""
    counts = {"num_trees": "1", "num_parallel_tree": "1"}
    model = {"gbtree_model_param": counts, "iteration_indptr": [0, 1], "tree_info": [0]}
    text = json.dumps(
        {"learner": {"gradient_booster": {"model": model | {"trees": [{"n": node}]}}}}
    )
    return np.frombuffer(text.encode(), np.uint8)


def reply(message, metrics, *arrays):
    records = {"metrics": MetricRecord(metrics)} | (
        {"arrays": ArrayRecord([*arrays])} if arrays else {}
    )
    return Message(RecordDict(records), reply_to=message)


@app.train()
def train(message, context):
    node = context.node_config["partition-id"]
    config = context.run_config
    calls = context.state.metric_records.setdefault("kept", MetricRecord({"calls": 0}))
    calls["calls"] += 1
    if node < config["raises"]:
        raise KeyError("no such column")
    if node == 0:
        time.sleep(config["sleeps"])
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    result = booster(node) if "Xgb" in config["server"] else trained(weights, node)
    metrics = {"num-examples": 10 + node, "train_loss": 1.0 + node, "calls": calls["calls"]}
    return reply(message, metrics, result)


@app.evaluate()
def evaluate(message, context):
    return reply(message, {"num-examples": 10, "Node": context.node_config["partition-id"]})


@app.query("calls")
def count_calls(message, context):
    return reply(message, dict(context.state.get("kept", {"calls": 0})))
