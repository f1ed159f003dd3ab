"""A selector and an aggregator in Python, which see every device and every update."""

from typing import Any

import numpy as np

import edgetwin


class Lossiest(edgetwin.Selector):
    """Draws devices in proportion to their last loss."""

    def __init__(self) -> None:
        self.losses: dict[int, float] = {}

    def observe(self, update: edgetwin.Outcome) -> None:
        self.losses[update.device] = update.loss

    def select(self, available: list[int], count: int, rng: np.random.Generator) -> Any:
        losses = np.array([self.losses.get(device, 2.3) for device in available])
        return rng.choice(available, count, replace=False, p=losses / losses.sum())


class Mean(edgetwin.Aggregator):
    """FedAvg, from whole updates."""

    def aggregate(self, model: dict[str, Any], updates: list[edgetwin.Update]) -> dict[str, Any]:
        samples = sum(update.samples for update in updates)
        return {
            name: values + sum(update.samples * update.delta[name] for update in updates) / samples
            for name, values in model.items()
        }
