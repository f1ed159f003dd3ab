"""A selector and two aggregators, as a user would write them in Python."""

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


class Momentum(edgetwin.Aggregator):
    """FedAvgM, from the mean of the updates."""

    def __init__(self) -> None:
        self.velocity: dict[str, Any] = {}

    def advance(self, model: dict[str, Any], mean: edgetwin.Mean) -> dict[str, Any]:
        for name, delta in mean.delta.items():
            self.velocity[name] = 0.5 * self.velocity.get(name, 0) + delta
        return {name: values + self.velocity[name] for name, values in model.items()}
