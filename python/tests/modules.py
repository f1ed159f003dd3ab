"""Small modules and data sets for the tests of PyTorch models."""

import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import edgetwin

CLASSES = 3
TOKENS = 7


def scenario():
    return {
        "stop": {"rounds": 3},
        "devices": {"count": 4},
        "edges": {"count": 1},
        "training": {"learning_rate": 0.1},
    }


def points(rows, seed=0):
    """Three clouds in six dimensions."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(rows) % CLASSES
    centres = 2 * torch.eye(CLASSES, 6)
    return centres[labels] + 0.5 * torch.randn(rows, 6, generator=generator), labels


def clouds():
    return points(120), points(60, seed=1)


def clouds_on_each_device():
    return [(points(12 + 3 * device, device), points(6, 9 + device)) for device in range(4)]


def counting():
    """Sequences that count upwards, with each next token as the target."""
    tokens = (torch.arange(96)[:, None] + torch.arange(6)) % TOKENS
    return (tokens[:, :-1], tokens[:, 1:]), (tokens[:21, :-1], tokens[:21, 1:])


class Swish(nn.Module):
    """A layer that edgetwin's kernels lack, so a module with it stays in PyTorch."""

    def forward(self, inputs):
        return inputs * torch.erf(inputs).add(1) / 2


def smooth():
    return nn.Sequential(nn.Linear(6, 8), Swish(), nn.Linear(8, CLASSES))


def normalised():
    return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), Swish(), nn.Linear(8, CLASSES))


def noisy():
    return nn.Sequential(*normalised()[:3], nn.Dropout(0.2), nn.Linear(8, CLASSES))


def plain():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, CLASSES))


class Tied(nn.Module):
    """A recurrent language model whose output layer is its embedding."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, 8)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.output = nn.Linear(8, TOKENS)
        self.output.weight = self.embedding.weight

    def forward(self, tokens):
        return self.output(self.lstm(self.embedding(tokens))[0])


class Adapted(nn.Module):
    """A large frozen layer with a small adapter."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(6, 2000).requires_grad_(False)
        self.head = nn.Linear(2000, CLASSES).requires_grad_(False)
        self.adapter = nn.Linear(6, CLASSES)
        self.register_buffer("scale", torch.full((2000,), 0.1))

    def forward(self, inputs):
        return self.head(self.scale * self.frozen(inputs)) + self.adapter(inputs)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 3), nn.Linear(3, 6))

    def loss(self, inputs, _):
        return functional.l1_loss(self.layers(inputs), inputs)

    def metrics(self, inputs, _):
        return {"squared_error": functional.mse_loss(self.layers(inputs), inputs)}


class Faulty(nn.Module):
    """Goes wrong in a worker, as the environment says, after the first look at it has passed."""

    def __init__(self):
        super().__init__()
        self.layers = smooth()

    def forward(self, inputs):
        fault = os.environ["FAULT"] if multiprocessing.parent_process() else None
        if fault == "training" and self.training or fault == "scoring" and not self.training:
            raise ArithmeticError("a fault of the user's")
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "memory":
            bytearray(2**60)
        if fault == "endless":
            Path(f"worker-{os.getpid()}").touch()
            time.sleep(600)
        return self.layers(inputs)


class Restless(edgetwin.Trainer):
    """Draws from every generator, and remembers what it drew."""

    def __init__(self):
        self.drawn = 0.0

    def train(self, model, batches, order):
        self.drawn += random.random() + np.random.rand() + torch.rand(1).item()
        for inputs, targets in batches:
            order.step(order.loss(inputs + 0.01 * self.drawn, targets))
