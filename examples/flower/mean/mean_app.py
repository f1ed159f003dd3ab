"""The nodes estimate a mean together. The strategy forgets that a round may bring no reply."""

from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    (estimate,) = message.content.array_records["arrays"].to_numpy_ndarrays()
    rows = np.random.normal(float(context.node_config["partition-id"]), 1, (50, len(estimate)))
    arrays = ArrayRecord([(estimate + rows.mean(0)) / 2])
    metrics = MetricRecord({"num-examples": len(rows)})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


class EqualWeights(FedAvg):
    """Every node counts the same, however many rows it has."""

    is_mended = False

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        contents = [reply.content for reply in replies if reply.has_content()]
        models = [content.array_records["arrays"]["0"].numpy() for content in contents]
        if self.is_mended and not models:
            return None, None
        mean = np.asarray(sum(models) / len(models))
        return ArrayRecord([mean]), MetricRecord({"mean": float(mean.mean())})


@server.main()
def main(grid: Grid, context: Context) -> None:
    strategy = EqualWeights(fraction_train=0.5, fraction_evaluate=0)
    strategy.is_mended = bool(context.run_config["mended"])
    strategy.start(grid, ArrayRecord([np.zeros(1000)]), num_rounds=10, timeout=0.5)
