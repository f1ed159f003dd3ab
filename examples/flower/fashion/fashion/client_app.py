"""One pass of SGD over the node's share of the rows."""

from typing import Any

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.nn.functional import cross_entropy

from .task import load, make_net

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    config: dict[str, Any] = {**context.run_config, **context.node_config}
    net = make_net(config["hidden"])
    net.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    pixels, labels = load(config["data"], "train")
    rows = torch.arange(config["partition-id"], len(labels), config["num-partitions"])
    optimiser = torch.optim.SGD(net.parameters(), lr=config["learning-rate"])
    total = 0.0
    for batch in rows[torch.randperm(len(rows))].split(config["batch-size"]):
        optimiser.zero_grad()
        loss = cross_entropy(net(pixels[batch] / 255), labels[batch])
        loss.backward()
        optimiser.step()
        total += loss.item() * len(batch)
    metrics = MetricRecord({"loss": total / len(rows), "num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)
