#!/usr/bin/env python3
"""Checks each federated method against a NumPy version written from its paper.

Usage: methods.py EDGETWIN, with numpy and safetensors installed.
Batches are full, so nothing random enters an update. Who trained from which version, and for how
many steps, is read from the run's updates.csv.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Vector = NDArray[np.float64]
Rule = Callable[[Vector], Vector]

TOLERANCE = 1e-6
DEVICES, FEATURES, HIDDEN, CLASSES = 8, 4, 5, 3
RATE = 0.1
SHAPES = {
    "0.weight": (HIDDEN, FEATURES),
    "0.bias": (HIDDEN,),
    "2.weight": (CLASSES, HIDDEN),
    "2.bias": (CLASSES,),
}
SCENARIO = f"""
stop.updates = 40
model = {{ layers = ["dense {HIDDEN}", "tanh"], start = "start.safetensors" }}
devices = {{ cpu = "1..4 GHz" }}
edges.count = 2
training = {{ epochs = 3, batch = 100, learning_rate = {RATE}, cycles_per_sample = 1e7 }}
federation = {{}}

[data]
source = "train.csv"
test = "test.csv"
scaling = "none"
partition = {{ column = "device" }}
"""

rng = np.random.default_rng(1)
SIZES = rng.integers(5, 30, DEVICES)
ROWS = [rng.normal(rng.normal(size=FEATURES), 1, (n, FEATURES)).round(2) for n in SIZES]
LABELS = [rows[:, :CLASSES].argmax(1) for rows in ROWS]
START = rng.normal(0, 0.3, sum(np.prod(shape) for shape in SHAPES.values())).round(2)


def tensors(flat: Vector) -> list[Vector]:
    ends = np.cumsum([np.prod(shape) for shape in SHAPES.values()])[:-1]
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), SHAPES.values())]


def gradient(flat: Vector, rows: Vector, labels: NDArray[np.int64]) -> Vector:
    """The gradient of the mean cross-entropy of a network with one tanh layer."""
    first, first_bias, second, second_bias = tensors(flat)
    hidden = np.tanh(rows @ first.T + first_bias)
    odds = np.exp(hidden @ second.T + second_bias)
    outer = (odds / odds.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / len(rows)
    inner = outer @ second * (1 - hidden**2)
    parts = [inner.T @ rows, inner.sum(0), outer.T @ hidden, outer.sum(0)]
    return np.concatenate([part.ravel() for part in parts])


def clipped(vector: Vector, length: float) -> Vector:
    return vector * min(1.0, length / float(np.linalg.norm(vector)))


@dataclass
class Job:
    """One applied update."""

    device: int
    version: int
    staleness: int
    steps: int


@dataclass
class FedAvg:
    """McMahan et al. 2017, with PyTorch's SGD on the devices."""

    momentum: float = 0
    weight_decay: float = 0
    clip: float = np.inf
    rate_decay: float = 1
    proximal: float = 0

    def train(self, job: Job, start: Vector, offset: Vector | float = 0) -> Vector:
        model = start.copy()
        velocity = np.zeros_like(start)
        for _ in range(job.steps):
            slope = clipped(gradient(model, ROWS[job.device], self.labels(job)), self.clip)
            slope += self.weight_decay * model + self.proximal * (model - start) + offset
            velocity = self.momentum * velocity + slope
            model -= RATE * self.rate_decay**job.version * velocity
        return model - start

    def labels(self, job: Job) -> NDArray[np.int64]:
        true: NDArray[np.int64] = LABELS[job.device]
        return true

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        mean: Vector = np.average(deltas, 0, [SIZES[job.device] for job in jobs])
        return mean

    def next(self, models: list[Vector], jobs: list[Job], deltas: Vector) -> Vector:
        return models[-1] + self.combine(jobs, deltas)


@dataclass
class FedAsync(FedAvg):
    """Xie et al. 2019."""

    discount: Callable[[int], float] = lambda staleness: (1 + staleness) ** -0.5

    def next(self, models: list[Vector], jobs: list[Job], deltas: Vector) -> Vector:
        (job,) = jobs
        share = 0.6 * self.discount(job.staleness)
        mixed: Vector = (1 - share) * models[-1] + share * (models[job.version] + deltas[0])
        return mixed


@dataclass
class FedBuff(FedAvg):
    """Nguyen et al. 2022."""

    server_rate: float = 1

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        discounts = np.array([(1 + job.staleness) ** -0.5 for job in jobs])
        step: Vector = self.server_rate * discounts @ deltas / len(jobs)
        return step


@dataclass
class FedOpt(FedAvg):
    """Hsu et al. 2019 for "sgd", and Reddi et al. 2021 for "adam" and "yogi"."""

    kind: str = "sgd"
    first: Vector = field(default_factory=lambda: np.zeros_like(START))
    second: Vector = field(default_factory=lambda: np.full_like(START, 1e-6))

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        mean = super().combine(jobs, deltas)
        if self.kind == "sgd":
            self.first = 0.9 * self.first + mean
            return self.first
        self.first = 0.9 * self.first + 0.1 * mean
        if self.kind == "adam":
            self.second = 0.99 * self.second + 0.01 * mean**2
        else:
            self.second = self.second - 0.01 * mean**2 * np.sign(self.second - mean**2)
        return 0.01 * self.first / (np.sqrt(self.second) + 1e-3)


@dataclass
class Scaffold(FedAvg):
    """Karimireddy et al. 2020, option II."""

    controls: Vector = field(default_factory=lambda: np.zeros((DEVICES, len(START))))
    shared: Vector = field(default_factory=lambda: np.zeros_like(START))

    def train(self, job: Job, start: Vector, offset: Vector | float = 0) -> Vector:
        delta = super().train(job, start, self.shared - self.controls[job.device])
        self.controls[job.device] -= self.shared + delta / (job.steps * RATE)
        return delta

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        self.shared = np.average(self.controls, 0, SIZES)
        return super().combine(jobs, deltas)


@dataclass
class TopK(FedAvg):
    """Stich et al. 2018: the ten largest values, with error feedback."""

    unsent: Vector = field(default_factory=lambda: np.zeros((DEVICES, len(START))))

    def train(self, job: Job, start: Vector, offset: Vector | float = 0) -> Vector:
        owed = self.unsent[job.device] + super().train(job, start)
        sent = np.where(np.abs(owed) >= np.sort(np.abs(owed))[-10], owed, 0)
        self.unsent[job.device] = owed - sent
        return sent


@dataclass
class Clipping(FedAvg):
    """McMahan et al. 2018, without the noise. Central privacy weighs all devices alike."""

    central: bool = True

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        bounded = np.array([clipped(delta, 0.15) for delta in deltas])
        return bounded.mean(0) if self.central else super().combine(jobs, bounded)


def median(deltas: Vector) -> Vector:
    middle: Vector = np.median(deltas, 0)
    return middle


def trimmed_mean(deltas: Vector) -> Vector:
    """Yin et al. 2018. Like the rules below, it withstands one attacker."""
    mean: Vector = np.sort(deltas, 0)[1:-1].mean(0)
    return mean


def krum_ranks(deltas: Vector) -> NDArray[np.int64]:
    """Blanchard et al. 2017."""
    squares = np.sort(((deltas[:, None] - deltas) ** 2).sum(2), 1)
    return np.argsort(squares[:, 1 : max(len(deltas) - 2, 2)].sum(1), kind="stable")


def bulyan(deltas: Vector) -> Vector:
    """El Mhamdi et al. 2018."""
    chosen = []
    while len(deltas) > 2:
        best = krum_ranks(deltas)[0]
        chosen.append(deltas[best])
        deltas = np.delete(deltas, best, 0)
    values = np.array(chosen)
    nearest = np.argsort(np.abs(values - median(values)), 0)[:-2]
    mean: Vector = np.take_along_axis(values, nearest, 0).mean(0)
    return mean


@dataclass
class Robust(FedAvg):
    """A rule over all updates, or over each of `servers` edge servers' own."""

    rule: Rule = median
    servers: int = 1

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        homes = np.array([job.device % self.servers for job in jobs])
        results = [self.rule(deltas[homes == home]) for home in homes]
        return super().combine(jobs, np.array(results))


@dataclass
class Attacked(FedAvg):
    """Device 0 sends what `forge` makes of its own delta and the honest ones."""

    forge: Callable[[Vector, Vector], Vector] = lambda own, honest: own
    flips_labels: bool = False

    def labels(self, job: Job) -> NDArray[np.int64]:
        true = super().labels(job)
        return CLASSES - 1 - true if self.flips_labels and job.device == 0 else true

    def combine(self, jobs: list[Job], deltas: Vector) -> Vector:
        return super().combine(jobs, np.vstack([self.forge(deltas[0], deltas[1:]), deltas[1:]]))


def poison(attack: str) -> str:
    return f"fault=[{{kind='poison',target='device.0',attack='{attack}',scale=2}}]"


# Each method's settings, separated by spaces. A key without a section is the federation's.
CASES: dict[str, FedAvg] = {
    "mode=sync": FedAvg(),
    "participants=3": FedAvg(),
    "participants=4 over_selection=0.5": FedAvg(),
    "training.steps=1..6": FedAvg(),
    "partial_updates=true deadline=0.3s": FedAvg(),
    "training.momentum=0.5 training.weight_decay=0.1": FedAvg(momentum=0.5, weight_decay=0.1),
    "training.clip=0.4": FedAvg(clip=0.4),
    "training.rate_decay={exponential=0.7}": FedAvg(rate_decay=0.7),
    "proximal=0.5": FedAvg(proximal=0.5),
    "mode=async": FedAsync(),
    "mode=async discount={hinge={after=2,slope=0.5}}": FedAsync(
        discount=lambda staleness: 1 / (0.5 * max(staleness - 2, 0) + 1)
    ),
    "mode=buffered buffer=4 server_rate=1": FedBuff(),
    "mode=buffered buffer=2": FedBuff(server_rate=5**0.5 / 4),
    "server_momentum=0.9": FedOpt(),
    "server_optimiser=adam": FedOpt(kind="adam"),
    "server_optimiser=yogi": FedOpt(kind="yogi"),
    "method=scaffold": Scaffold(),
    "method=scaffold participants=4": Scaffold(),
    "compression.top_k=0.23": TopK(),
    "privacy={clip=0.15,noise=0}": Clipping(),
    "privacy={clip=0.15,noise=0,at='device'}": Clipping(central=False),
    "rule=median": Robust(),
    "rule=median rule_at=edge": Robust(servers=2),
    "rule=trimmed-mean": Robust(rule=trimmed_mean),
    "rule=krum": Robust(rule=lambda deltas: deltas[krum_ranks(deltas)[0]]),
    "rule=multi-krum": Robust(rule=lambda deltas: deltas[krum_ranks(deltas)[:-1]].mean(0)),
    "rule=bulyan": Robust(rule=bulyan),
    poison("label-flip"): Attacked(forge=lambda own, _: 2 * own, flips_labels=True),
    poison("sign-flip"): Attacked(forge=lambda own, _: -2 * own),
    poison("free-ride"): Attacked(forge=lambda own, _: 0 * own),
    poison("ipm"): Attacked(forge=lambda _, honest: -2 * honest.mean(0)),
    poison("alie"): Attacked(forge=lambda _, honest: honest.mean(0) - 2 * honest.std(0)),
}


def write_inputs(folder: Path) -> None:
    (folder / "scenario.toml").write_text(SCENARIO)
    header = ",".join([*(f"x{place}" for place in range(FEATURES)), "label", "device"])
    lines = [
        ",".join(map(str, [*row, label, device]))
        for device in range(DEVICES)
        for row, label in zip(ROWS[device], LABELS[device])
    ]
    for name in ("train.csv", "test.csv"):
        (folder / name).write_text("\n".join([header, *lines]))
    start = {name: part.astype(np.float32) for name, part in zip(SHAPES, tensors(START))}
    save_file(start, folder / "start.safetensors")


def applied(out: Path) -> list[list[Job]]:
    """The updates in each model, in order of their devices."""
    models: dict[int, list[Job]] = {}
    with (out / "updates.csv").open() as table:
        for row in csv.DictReader(table):
            if row["outcome"] == "applied":
                version = int(row["round"]) - 1
                job = Job(int(row["device"]), version, int(row["staleness"]), int(row["steps"]))
                models.setdefault(job.version + job.staleness, []).append(job)
    return [sorted(models[version], key=lambda job: job.device) for version in range(len(models))]


def error(edgetwin: str, folder: Path, settings: str, method: FedAvg) -> float:
    """The greatest difference between a weight of edgetwin's last model and NumPy's."""
    out = Path(tempfile.mkdtemp(dir=folder))
    command = [edgetwin, "run", str(folder / "scenario.toml"), "--quiet", "--out", str(out)]
    for setting in settings.split():
        has_section = setting.startswith(("training.", "fault"))
        command += ["--set", setting if has_section else f"federation.{setting}"]
    subprocess.run(command, check=True)
    models = [START]
    for jobs in applied(out):
        deltas = np.array([method.train(job, models[job.version]) for job in jobs])
        models.append(method.next(models, jobs, deltas))
    saved = load_file(out / "model.safetensors")
    theirs = np.concatenate([saved[name].ravel() for name in SHAPES])
    assert len(models) > 5 and np.abs(models[-1] - START).max() > 0.01, "it barely trained"
    return float(np.abs(theirs - models[-1]).max())


def main(edgetwin: str, folder: Path) -> bool:
    write_inputs(folder)
    errors = {name: error(edgetwin, folder, name, method) for name, method in CASES.items()}
    for settings, gap in errors.items():
        print(f"{'ok  ' if gap < TOLERANCE else 'FAIL'} {gap:.1e} {settings}")
    return all(gap < TOLERANCE for gap in errors.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(sys.argv[1], Path(scratch)) else 1)
