"""A ResNet-8 (He et al. 2016) on Fashion-MNIST, among devices that each see a few classes most.

It is an ordinary module, but edgetwin has all its layers, and so runs it on its own kernels.

    edgetwin fetch fashion-mnist
    python python/examples/resnet.py
"""

import argparse

from torch import Tensor, nn

import edgetwin


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        total: Tensor = self.second(self.first(images).relu()) + self.shortcut(images)
        return total.relu()


def resnet() -> nn.Module:
    return nn.Sequential(
        convolution(1, 16, 3),
        nn.ReLU(),
        Block(16, 16, stride=1),
        Block(16, 32, stride=2),
        Block(32, 64, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="fashion-mnist", help="or a folder of its IDX files")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    scenario = {
        "stop": {"rounds": options.rounds},
        "data": {"source": options.data, "partition": {"dirichlet": 1.0}},
        "devices": {"count": 100},
        "training": {"batch": 20, "learning_rate": 0.02, "momentum": 0.9},
        "federation": {"participants": 10, "evaluate_every": 5},
    }
    result = edgetwin.run(scenario, model=resnet)
    print(result.rounds[["round", "time_s", "accuracy", "loss"]])
    resnet().load_state_dict(result.state_dict())
