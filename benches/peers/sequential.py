"""Builds the `torch.nn.Sequential` that a scenario's list of layers describes."""

import torch
from torch import Tensor, nn

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}


def is_spatial(layer: str) -> bool:
    return layer.startswith(("conv", "maxpool"))


def window(word: str, height: int) -> tuple[int, int]:
    rows, _, columns = word.partition("x")
    if columns:
        return int(rows), int(columns)
    return (1 if height == 1 else int(rows)), int(rows)


def arrange(rows: Tensor, shape: list[int], layers: list[str]) -> Tensor:
    """Turns flat rows, with channels last, into what the network takes."""
    if any(map(is_spatial, layers)):
        return rows.view(-1, *shape).permute(0, 3, 1, 2)
    return rows


def sequential(shape: list[int], layers: list[str], outputs: int) -> nn.Sequential:
    """`shape` is height, width and channels."""
    net = nn.Sequential()
    blank = arrange(torch.zeros(1, shape[0] * shape[1] * shape[2]), shape, layers)
    for layer in [*layers, f"dense {outputs}"]:
        size = net(blank).shape
        match layer.split():
            case ["conv", channels, kernel, *padding]:
                mode = padding[0] if padding else "valid"
                net.append(nn.Conv2d(size[1], int(channels), window(kernel, size[2]), padding=mode))
            case ["maxpool", extent]:
                net.append(nn.MaxPool2d(window(extent, size[2])))
            case ["dense", units]:
                if len(size) > 2:
                    net.append(nn.Flatten())
                net.append(nn.Linear(size.numel(), int(units)))
            case _:
                net.append(ACTIVATIONS[layer]())
    return net


def fastest_form(shape: list[int], layers: list[str], outputs: int) -> nn.Module:
    """The same function as `sequential`, arranged as PyTorch runs it quickest."""
    layers = list(layers)
    for index in range(len(layers) - 1):
        if layers[index] in ACTIVATIONS and layers[index + 1].startswith("maxpool"):
            layers[index], layers[index + 1] = layers[index + 1], layers[index]
    return channels_last(sequential(shape, layers, outputs))


def channels_last(net: nn.Module) -> nn.Module:
    for parameter in net.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return net


def descend(parameters: list[nn.Parameter], loss: Tensor, rate: float) -> None:
    """One step of plain SGD, without the overhead of `torch.optim`."""
    tensors: list[Tensor] = list(parameters)
    gradients = torch.autograd.grad(loss, tensors)
    with torch.no_grad():
        torch._foreach_add_(tensors, gradients, alpha=-rate)
