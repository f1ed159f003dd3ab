#!/usr/bin/env python3
"""Checks that PyTorch loads model.safetensors and gets the reported accuracy, and the way back.

Usage: torch_loads.py EDGETWIN FASHION_MNIST_FOLDER, with torch and safetensors installed.
The networks are written out as a user would write them, with none of this project's code.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

SCENARIO = """
stop.rounds = 2
devices.count = 100
training = { batch = 10, learning_rate = 0.05 }
federation = { participants = 2, evaluate_every = 0 }
"""

DENSE = nn.Sequential(
    nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 70), nn.Tanh(), nn.Linear(70, 10)
)
CONVOLUTIONAL = nn.Sequential(
    nn.Conv2d(1, 6, 5, padding="same"),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(6, 9, (2, 3)),
    nn.Tanh(),
    nn.MaxPool2d((3, 2)),
    nn.Dropout(0.25),
    nn.Flatten(),
    nn.Linear(9 * 4 * 6, 32),
    nn.ReLU(),
    nn.Dropout(0.5),
    nn.Linear(32, 10),
)

CONVOLUTIONAL_LAYERS = (
    "conv 6 5x5 same, relu, maxpool 2, conv 9 2x3, tanh, maxpool 3x2, dropout 0.25, "
    "dense 32, relu, dropout 0.5"
)


class Block(nn.Module):
    """torchvision's BasicBlock. With `zero_pads`, its shortcut is option A of He et al. (2016)."""

    def __init__(self, inputs: int, channels: int, stride: int, zero_pads: bool = False) -> None:
        super().__init__()
        norm = partial(nn.GroupNorm, 4) if zero_pads else nn.BatchNorm2d
        self.conv1 = nn.Conv2d(inputs, channels, 3, stride, 1, bias=False)
        self.bn1 = norm(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.bn2 = norm(channels)
        self.downsample = nn.Sequential()
        self.zeros = (channels - inputs) // 2 if zero_pads else 0
        if stride > 1 and not zero_pads:
            self.downsample.append(nn.Conv2d(inputs, channels, 1, stride, bias=False))
            self.downsample.append(norm(channels))

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        if self.zeros:
            x = nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.zeros, self.zeros))
        return torch.relu(out + self.downsample(x))


RESNET = nn.Sequential(
    nn.Conv2d(1, 16, 5, 1, 2, bias=False),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(3, 2, 1),
    Block(16, 16, 1),
    Block(16, 32, 2),
    Block(32, 48, 2, zero_pads=True),
    nn.AvgPool2d(2, 1),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(48, 10),
)
RESNET_LAYERS = (
    "conv 16 5x5 pad 2 nobias, batchnorm, relu, maxpool 3 stride 2 pad 1, residual 16, "
    "residual 32 stride 2, residual 48 stride 2 zeropad groupnorm 4, avgpool 2 stride 1, "
    "avgpool global"
)
CASES = [
    ("dense", DENSE, (784,), "dense 50, relu, dense 70, tanh"),
    ("convolutional", CONVOLUTIONAL, (1, 28, 28), CONVOLUTIONAL_LAYERS),
    ("resnet", RESNET, (1, 28, 28), RESNET_LAYERS),
]


def read_test_set(folder: Path, name: str, header: int) -> Tensor:
    content = gzip.decompress((folder / f"t10k-{name}-ubyte.gz").read_bytes())
    return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)


def run(edgetwin: str, out: Path, *settings: str) -> dict[str, float]:
    scenario = out.with_suffix(".toml")
    scenario.write_text(SCENARIO)
    options = [f"--set={setting}" for setting in settings]
    subprocess.run([edgetwin, "run", scenario, "--quiet", "--out", out, *options], check=True)
    return dict(json.loads((out / "summary.json").read_text())["metrics"])


def compare(what: str, metrics: dict[str, float], logits: Tensor, labels: Tensor) -> bool:
    accuracy = int((logits.argmax(1) == labels).sum()) / len(labels)
    loss = float(nn.functional.cross_entropy(logits, labels))
    ours = metrics["federation.accuracy"], metrics["federation.loss"]
    # Rounding may tip a near tie either way.
    agree = abs(accuracy - ours[0]) < 0.00025 and abs(loss - ours[1]) < 1e-4 and accuracy > 0.3
    print(
        f"{'ok' if agree else 'FAILED'}: {what}: accuracy and loss {ours[0]:.4f}, {ours[1]:.5f} "
        f"in edgetwin; {accuracy:.4f}, {loss:.5f} in PyTorch"
    )
    return agree


def trains_alike(edgetwin: str, start: Path, images: Tensor, labels: Tensor) -> bool:
    """Three steps on one whole batch, with momentum, decay and clipping, from `start`."""
    optimiser = torch.optim.SGD(RESNET.train().parameters(), 0.05, 0.9, weight_decay=0.01)
    for _ in range(3):
        optimiser.zero_grad()
        with torch.enable_grad():
            nn.functional.cross_entropy(RESNET(images), labels).backward()
        nn.utils.clip_grad_norm_(RESNET.parameters(), 1.0)
        optimiser.step()
    data = start.with_suffix(".npz")
    x = (255 * images[:, 0]).round().byte().numpy()
    np.savez(data, x_train=x, y_train=labels.numpy(), x_test=x, y_test=labels.numpy())
    out = start.with_name("resnet-back")
    run(
        edgetwin,
        out,
        f"data.source={data}",
        f"model.layers={json.dumps(RESNET_LAYERS.split(', '))}",
        f"model.start={start}",
        *["stop.rounds=1", "devices.count=1", "federation.participants=1", "training.epochs=3"],
        *["training.batch=40", "training.momentum=0.9", "training.weight_decay=0.01"],
        "training.clip=1.0",
    )
    before = load_file(start)
    theirs = RESNET.state_dict()
    error = max(
        float((ours - theirs[name]).norm() / (theirs[name] - before[name]).norm())
        for name, ours in load_file(out / "model.safetensors").items()
    )
    # Rounding may tip a ReLU either way.
    agree = error < 0.03
    print(f"{'ok' if agree else 'FAILED'}: resnet, trained: no tensor's change is {error:.2%} off")
    return agree


@torch.no_grad()
def main(edgetwin: str, data: Path, scratch: Path) -> bool:
    torch.set_num_threads(1)
    pixels = read_test_set(data, "images-idx3", 16) / 255
    labels = read_test_set(data, "labels-idx1", 8).long()
    results = []
    for name, net, shape, layers in CASES:
        settings = [
            f"data.source={data}",
            f"model.layers={json.dumps(layers.split(', '))}",
        ]
        net.eval()
        metrics = run(edgetwin, scratch / name, *settings)
        net.load_state_dict(load_file(scratch / name / "model.safetensors"))
        results.append(compare(name, metrics, net(pixels.view(-1, *shape)), labels))

        for parameter in net.parameters():
            parameter.mul_(1.1)
        start = scratch / f"{name}.safetensors"
        save_file(net.state_dict(), start)
        unchanged = [f"model.start={start}", "training.learning_rate=1e-12"]
        if net is RESNET:
            # Its running statistics move at any rate, so it is compared after training.
            results.append(trains_alike(edgetwin, start, pixels.view(-1, *shape)[:40], labels[:40]))
            continue
        metrics = run(edgetwin, scratch / f"{name}-back", *settings, *unchanged)
        logits = net(pixels.view(-1, *shape))
        results.append(compare(f"{name}, saved by PyTorch", metrics, logits, labels))
    return all(results)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(sys.argv[1], Path(sys.argv[2]), Path(folder)))
