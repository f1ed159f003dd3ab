"""A selector and two aggregators of your own.

edgetwin run python/examples/method.toml
edgetwin run python/examples/method.toml --set federation.aggregator=python/examples/method.py:Momentum
"""

import math

import numpy as np
from numpy.typing import NDArray

import edgetwin

Model = dict[str, NDArray[np.float32]]


class WorstFirst(edgetwin.Selector):
    """Of some devices drawn at random, asks those whose last loss was highest (Cho et al. 2022)."""

    def __init__(self, candidates: float = 2.0) -> None:
        self.candidates = candidates
        self.losses: dict[int, float] = {}

    def observe(self, update: edgetwin.Outcome) -> None:
        # A device that does not answer goes to the back, or it would be asked for ever.
        self.losses[update.device] = 0.0 if math.isnan(update.loss) else update.loss

    def select(self, available: list[int], count: int, rng: np.random.Generator) -> list[int]:
        drawn = rng.permutation(available)[: max(count, int(self.candidates * count))].tolist()
        return sorted(drawn, key=lambda device: -self.losses.get(device, math.inf))[:count]


class ByLoss(edgetwin.Aggregator):
    """Weighs each update by its rows and its loss, so the devices that do worst count most."""

    def aggregate(self, model: Model, updates: list[edgetwin.Update]) -> Model:
        total = sum(update.samples * update.loss for update in updates)
        for update in updates:
            for name, delta in update.delta.items():
                model[name] += update.samples * update.loss / total * delta
        return model


class Momentum(edgetwin.Aggregator):
    """FedAvgM (Hsu, Qi and Brown 2019), which needs only the mean of the updates."""

    def __init__(self, momentum: float = 0.5) -> None:
        self.momentum = momentum
        self.velocity: Model = {}

    def advance(self, model: Model, mean: edgetwin.Mean) -> Model:
        for name, delta in mean.delta.items():
            self.velocity[name] = self.momentum * self.velocity.get(name, 0) + delta
        return {name: values + self.velocity[name] for name, values in model.items()}
