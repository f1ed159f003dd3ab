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
from pathlib import Path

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
CASES = [
    ("dense", DENSE, (784,), "dense 50, relu, dense 70, tanh"),
    (
        "convolutional",
        CONVOLUTIONAL,
        (1, 28, 28),
        "conv 6 5x5 same, relu, maxpool 2, conv 9 2x3, tanh, maxpool 3x2, dropout 0.25, "
        "dense 32, relu, dropout 0.5",
    ),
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
        metrics = run(edgetwin, scratch / f"{name}-back", *settings, *unchanged)
        logits = net(pixels.view(-1, *shape))
        results.append(compare(f"{name}, saved by PyTorch", metrics, logits, labels))
    return all(results)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(sys.argv[1], Path(sys.argv[2]), Path(folder)))
