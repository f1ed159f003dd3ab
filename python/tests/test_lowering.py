"""Modules as people write them: which run on the built-in layers, and why the others do not."""

import copy
import random
import threading
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from edgetwin import _native
from edgetwin._layers import sequential
from edgetwin._lowering import NotLowered, lower
from edgetwin._lowering.confirmation import confirm

COLOUR = torch.zeros(2, 3, 16, 16)
ROWS = torch.zeros(2, 12)


class Forward(nn.Module):
    """A module with these parts, whose `forward` is `function(self, x)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


class Block(nn.Module):
    def __init__(self, inputs, channels, stride, norm, option):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, channels, 3, stride, 1, bias=False)
        self.bn1 = norm(channels)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.bn2 = norm(channels)
        nn.init.zeros_(self.bn2.weight)
        self.downsample = None
        if stride > 1 and option == "A":
            border = (0, 0, 0, 0, channels // 4, channels // 4)
            self.downsample = Forward(lambda _, x: F.pad(x[:, :, ::2, ::2], border, "constant", 0))
        elif stride > 1:
            projection = nn.Conv2d(inputs, channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, norm(channels))

    def forward(self, x):
        identity = x
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.downsample is not None:
            identity = self.downsample(x)
        out += identity
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self, widths, depth, norm=nn.BatchNorm2d, option="B", stem=(3, 1, 1)):
        super().__init__()
        self.conv1 = nn.Conv2d(3, widths[0], *stem, bias=False)
        self.bn1 = norm(widths[0])
        self.maxpool = nn.MaxPool2d(3, 2, 1) if stem[1] > 1 else nn.Identity()
        channels = [widths[0]] + [width for width in widths for _ in range(depth)]
        pairs = pairwise(channels)
        self.blocks = nn.Sequential(*(Block(a, b, b // a, norm, option) for a, b in pairs))
        self.fc = nn.Linear(widths[-1], 10)

    def forward(self, x, with_features=False):
        out = self.blocks(self.maxpool(F.relu(self.bn1(self.conv1(x)))))
        out = F.avg_pool2d(out, out.size()[3]).view(out.size(0), -1)
        return (self.fc(out), out) if with_features else self.fc(out)


def test_the_usual_mnist_network_is_read_with_its_names():
    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv(x.view(-1, 1, 8, 8)), 2))
        x = F.dropout(torch.flatten(x, 1), 0.25, training=self.training)
        return F.log_softmax(self.out(torch.tanh(self.hidden(x))), dim=1)

    net = Forward(forward, out=nn.Linear(7, 3), hidden=nn.Linear(36, 7), conv=nn.Conv2d(1, 4, 3))
    lowered = lower(net, torch.zeros(1, 64))
    assert lowered.layers == [
        "conv 4 3x3",
        "maxpool 2x2",
        "relu",
        "dropout 0.25",
        "dense 7",
        "tanh",
    ]
    assert (lowered.shape, lowered.outputs, lowered.log_softmax) == ((8, 8, 1), 3, True)
    assert [lowered.names[f"{at}.bias"] for at in (0, 5, 7)] == [
        "conv.bias",
        "hidden.bias",
        "out.bias",
    ]


@pytest.mark.parametrize(
    ("make", "blocks"),
    [
        (lambda: ResNet([16, 32, 64], 3, option="A"), 9),
        (lambda: ResNet([16, 32, 64], 1, lambda channels: nn.GroupNorm(2, channels)), 3),
        (lambda: ResNet([64, 128, 256, 512], 2, stem=(7, 2, 3)), 8),
    ],
)
def test_resnets_are_lowered_and_left_as_they_were(make, blocks):
    net = make()
    state = copy.deepcopy(net.state_dict())
    generator = torch.get_rng_state()
    lowered = lower(net, torch.zeros(2, 3, 32, 32))
    assert lowered.layers.count("add") == blocks
    assert set(lowered.names.values()) == {name for name in state if "num_batches" not in name}
    torch.testing.assert_close(net.state_dict(), state, rtol=0, atol=0)
    assert generator.equal(torch.get_rng_state())


def test_a_preactivation_block_parts_after_its_first_relu():
    def forward(self, x):
        x = self.bn(x).relu()
        return self.fc((self.skip(x) + self.b(self.a(x).sigmoid())).mean((2, 3)))

    parts = {"a": nn.Conv2d(3, 5, 3, padding="same"), "b": nn.Conv2d(5, 6, 1)}
    norm = nn.BatchNorm2d(3, eps=1e-3, momentum=0.01)
    net = Forward(forward, bn=norm, skip=nn.Conv2d(3, 6, 1), fc=nn.Linear(6, 2), **parts)
    assert ", ".join(lower(net, COLOUR).layers) == (
        "batchnorm momentum 0.01 eps 0.001, relu, branch, conv 5 3x3 same, sigmoid, conv 6 1x1, "
        "shortcut, conv 6 1x1, add, avgpool global"
    )


@pytest.mark.parametrize(
    ("net", "example", "layers"),
    [
        (nn.Linear(12, 1), ROWS, []),
        (
            nn.Sequential(nn.Flatten(), nn.BatchNorm1d(768), nn.Linear(768, 4)),
            COLOUR,
            ["batchnorm"],
        ),
        (
            nn.Sequential(nn.Linear(12, 5), nn.BatchNorm1d(5), nn.Linear(5, 2)),
            ROWS,
            ["dense 5", "batchnorm"],
        ),
    ],
)
def test_dense_networks_are_lowered(net, example, layers):
    assert lower(net, example).layers == layers


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((9, 9, 3), "conv 8 3 stride 2 same, residual 8, residual 13 stride 2 zeropad, avgpool 2"),
        (
            (8, 8, 1),
            "conv 16 3, residual 32 stride 2 groupnorm 4, avgpool global, dense 9, batchnorm",
        ),
        (
            (1, 20, 1),
            "conv 4 3 pad 1, branch, conv 6 1, shortcut, zeropad 0 2, add, maxpool 3 pad 1",
        ),
        ((1, 7, 1), "branch, dense 7, tanh, add, dropout 0.5"),
    ],
)
def test_a_list_of_layers_builds_the_module_of_its_saved_names(shape, layers):
    layers = layers.split(", ")
    net = sequential(layers, shape, 3)
    saved = _native.Network(layers, shape, 3)
    names = {name: name for name in saved.names()}
    assert set(names) == {name for name in net.state_dict() if "num_batches" not in name}
    confirm(net, saved, names, torch.randn(8, shape[2], *shape[:2]), log_softmax=False)


def dense(function=lambda self, x: self.b(self.a(x)), change=lambda net: None):
    net = Forward(function, a=nn.Linear(12, 12), b=nn.Linear(12, 12))
    change(net)
    return net


def counting(self, x):
    self.calls = getattr(self, "calls", 0) + 1
    return self.b(self.a(x).relu() if self.calls > 100 else self.a(x))


def spoiling(self, x):
    x = self.a(x)
    return self.b(F.relu(x, inplace=True) + x)


class Clamped(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient.clamp(-100, 100)


def partly_fixed(self, x):
    with torch.no_grad():
        x = self.a(x)
    return self.b(x)


def nested(self, x):
    inner = self.a(x)
    return self.b(x + (inner + inner.relu()))


def after(layer):
    return nn.Sequential(layer, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (dense(change=lambda net: setattr(net.b, "weight", net.a.weight)), "`b.weight` is tied to"),
        (dense(lambda self, x: self.b(self.a(self.a(x)))), "uses `a.weight` more than once"),
        (dense(change=lambda net: net.a.requires_grad_(False)), "`a.weight` is frozen"),
        (dense(change=lambda net: net.a.register_forward_hook(print)), "`a` has a hook"),
        (dense(change=lambda net: net.b.bias.register_hook(abs)), "`b.bias` has a hook"),
        (dense(change=lambda net: net.double()), "does not hold 32-bit floats"),
        (dense(change=lambda net: nn.utils.parametrizations.weight_norm(net.a)), "not a built-in"),
        (dense(lambda self, x: self.a(x) if x.sum() > 0 else self.b(x)), "depends on its input"),
        (dense(lambda self, x: self.b(self.a(x) if random.random() < 0.99 else x)), "draws random"),
        (dense(counting), "changes the module's own attributes"),
        (
            dense(lambda self, x: self.b(self.a(x).relu() if self.training else self.a(x))),
            "other layers in training",
        ),
        (dense(lambda self, x: self.b(F.dropout(self.a(x)))), "dropout does not follow"),
        (dense(lambda self, x: self.b(self.a(x).detach())), "calls `detach`"),
        (dense(lambda self, x: self.b(self.a(x) + 1)), "calls `add`"),
        (dense(lambda self, x: self.b(self.a(x) * x)), "joins tensors by `mul`"),
        (dense(lambda self, x: self.b(self.a(x)).softmax(1)), "calls `softmax`"),
        (dense(lambda self, x: self.b(self.a(x)).relu()), "last layer is not a Linear"),
        (dense(lambda self, x: self.b(self.a(x).log_softmax(1))), "goes on after"),
        (dense(lambda self, x: (self.b(self.a(x)), x)), "does not return one tensor"),
        (dense(lambda self, x: self.b(x)), "`a.weight` belongs to none"),
        (dense(lambda self, x: self.b(self.a(x[: len(x)]))), "torch.fx cannot trace it"),
        (dense(lambda self, x: self.b(Clamped.apply(self.a(x)))), "autograd function of its own"),
        (dense(partly_fixed), "gave other gradients of `a.weight`"),
        (dense(change=lambda net: setattr(net, "lock", threading.Lock())), "cannot be copied"),
        (dense(nested), "nest or cross"),
        (dense(spoiling), "gave other outputs"),
        (
            Forward(
                lambda self, x: self.fc(self.rnn(x)[0]), rnn=nn.LSTM(12, 4), fc=nn.Linear(4, 2)
            ),
            "LSTM `rnn`",
        ),
        (after(nn.Conv2d(3, 3, 3, groups=3)), "Conv2d `0` has groups=3"),
        (after(nn.Conv2d(3, 3, 3, dilation=2)), "dilation"),
        (after(nn.Conv2d(3, 3, 1, padding=1)), "needs less padding"),
        (after(nn.BatchNorm2d(3, track_running_stats=False)), "track_running_stats=False"),
        (after(nn.Dropout2d()), "Dropout2d `0`, on inputs of shape"),
    ],
)
def test_other_modules_are_refused_with_the_reason(net, reason):
    with pytest.raises(NotLowered, match=reason):
        lower(net, COLOUR if isinstance(net, nn.Sequential) else ROWS)
