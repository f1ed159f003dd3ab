"""Gossip learning (Ormándi, Hegedűs and Jelasity 2013) as an agent of your own, with no server.

Now and then each device sends its model to another, which merges it into its own and trains on.
It reads Fashion-MNIST from the folder that FASHION_MNIST names, or from Debian's package.

    edgetwin run python/examples/gossip.toml
    edgetwin chaos python/examples/gossip.toml --runs 20 --set agents.options.durable=0
"""

import gzip
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import edgetwin

Array = NDArray[np.float32]
FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PIXELS = 784
CLASSES = 10


@cache
def rows(part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images = gzip.decompress((FOLDER / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FOLDER / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, PIXELS)
    return pixels, np.frombuffer(labels, np.uint8, offset=8)


@dataclass
class Model:
    weights: Array
    age: int
    """The steps of training that have gone into it."""


class Peer(edgetwin.Agent):
    watched = True
    tolerates = 2

    def __init__(
        self, period: float = 1.0, batch: int = 32, rate: float = 0.05, durable: bool = True
    ) -> None:
        self.period = period
        self.batch = batch
        self.rate = rate
        self.durable = durable
        self.model = Model(np.zeros((PIXELS, CLASSES), np.float32), age=0)

    def start(self, cx: edgetwin.Context) -> None:
        self.model = cx.disk.get("model", self.model)
        cx.after(cx.rng("phase").uniform(0, self.period), "gossip")

    def handle(self, message: Model | str, cx: edgetwin.Context) -> None:
        match message:
            case "gossip":
                others = [device for device in cx.devices if device != cx.me]
                cx.send(cx.rng("peer").choice(others), self.model)
                cx.after(self.period, "gossip")
            case Model():
                self.merge(message)
                cx.work(6 * self.batch * self.model.weights.size, then="train")
            case "train":
                self.train(cx)
                if self.durable:
                    cx.disk["model"] = self.model
                cx.fact(self.model)
                cx.progress()

    def merge(self, other: Model) -> None:
        share = (other.age + 1) / (self.model.age + other.age + 2)
        self.model.weights += share * (other.weights - self.model.weights)
        self.model.age = max(self.model.age, other.age)

    def train(self, cx: edgetwin.Context) -> None:
        """One step of softmax regression, on a batch of this device's own rows."""
        images, labels = rows("train")
        own = np.arange(cx.index, len(labels), len(cx.devices))
        batch = cx.rng("batch").choice(own, self.batch)
        inputs = images[batch] / np.float32(255)
        scores = inputs @ self.model.weights
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(self.batch), labels[batch]] -= 1
        self.model.weights -= self.rate / self.batch * inputs.T @ errors
        self.model.age += 1


class NothingForgotten(edgetwin.Invariant):
    """A device's model never gets younger, whatever befalls the device."""

    def __init__(self) -> None:
        self.ages: dict[str, int] = {}

    def observe(self, fact: Model, cx: edgetwin.Observation) -> None:
        before = self.ages.get(cx.sender, 0)
        assert fact.age >= before, f"its model's age fell from {before} to {fact.age}"
        self.ages[cx.sender] = fact.age


class Score(edgetwin.Invariant):
    """Scores the latest model every few seconds, on test rows that no device has."""

    metrics = {"gossip.accuracy": "last"}

    def __init__(self, score_every: float = 20.0) -> None:
        self.every = score_every
        self.due = 0.0

    def observe(self, fact: Model, cx: edgetwin.Observation) -> None:
        if cx.now >= self.due:
            self.due += self.every
            images, labels = rows("t10k")
            cx.record("gossip.accuracy", np.mean((images @ fact.weights).argmax(axis=1) == labels))
