"""MOON (Li, He and Song 2021) as a trainer, on Fashion-MNIST.

A device draws its representation of each image towards the global model's, and away from that of
its own last model.

    edgetwin fetch fashion-mnist
    python python/examples/moon.py
"""

import argparse
import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

import edgetwin


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.represent = nn.Sequential(
            *(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84)),
        )
        self.classify = nn.Linear(84, 10)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.classify(self.represent(images))
        return scores


class Moon(edgetwin.Trainer):
    # Training costs three forward passes, and the two other models add one each.
    passes = 5 / 3

    def __init__(self, weight: float = 1.0, temperature: float = 0.5) -> None:
        self.weight = weight
        self.temperature = temperature
        self.previous: nn.Module | None = None

    def train(self, model: Any, batches: edgetwin.Batches, order: edgetwin.Work) -> None:
        shared = copy.deepcopy(model.represent)
        others = [shared, self.previous or shared]
        for images, labels in batches:
            own = model.represent(images)
            with torch.no_grad():
                theirs = torch.stack([other(images) for other in others], dim=1)
            likeness = cosine_similarity(own[:, None], theirs, dim=2) / self.temperature
            contrast = cross_entropy(likeness, torch.zeros_like(labels))
            order.step(cross_entropy(model.classify(own), labels) + self.weight * contrast)
        self.previous = copy.deepcopy(model.represent)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="fashion-mnist", help="or a folder of its IDX files")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    scenario = {
        "stop": {"rounds": options.rounds},
        "data": {"source": options.data, "partition": {"dirichlet": 0.5}},
        "devices": {"count": 10},
        "training": {"steps": 50, "batch": 64, "learning_rate": 0.02, "momentum": 0.9},
    }
    result = edgetwin.run(scenario, model=Network, trainer=Moon)
    print(result.rounds[["round", "time_s", "accuracy", "loss"]])
