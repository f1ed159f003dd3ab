"""Flower's own FedAvg, with each model scored on the test rows."""

from typing import Any

import torch
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from .task import load, make_net

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config: dict[str, Any] = dict(context.run_config)
    net = make_net(config["hidden"])

    @torch.no_grad()
    def evaluate(_: int, arrays: ArrayRecord) -> MetricRecord:
        net.load_state_dict(arrays.to_torch_state_dict())
        pixels, labels = load(config["data"], "t10k")
        is_right = net(pixels / 255).argmax(1) == labels
        return MetricRecord({"accuracy": is_right.float().mean().item()})

    FedAvg(fraction_train=config["fraction-train"], fraction_evaluate=0).start(
        grid,
        ArrayRecord(net.state_dict()),
        num_rounds=config["num-server-rounds"],
        timeout=config["timeout"],
        evaluate_fn=evaluate if config["evaluate"] else None,
    )
