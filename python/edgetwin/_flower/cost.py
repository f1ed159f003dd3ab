"""The work of a call, counted so that it repeats.

PyTorch's own counter of operations would double the time of a small model's call, and can change
its rounding. So the usual layers count their own multiply-adds, which costs next to nothing.
"""

import functools
from collections.abc import Callable
from typing import Any

from . import wire

# Training costs three forward passes.
_PASSES_TO_TRAIN = 3

multiply_adds = 0


def begin(*, counting: bool) -> None:
    """Starts the count of a new call."""
    global multiply_adds
    multiply_adds = 0
    if counting != _is_counting:
        _switch()


def values_in(content: bytes) -> int:
    """How many values the arrays of a message hold."""
    return sum(one.numpy().size for _, one in wire.numpy_arrays(wire.records(content)))


def _by_outputs(layer: Any, _: Any, output: Any) -> int:
    """A dense or convolutional layer uses one row of its weights for each output."""
    weight = layer.weight
    return int(output.numel() * weight.numel() // max(weight.shape[0], 1))


def _by_inputs(layer: Any, inputs: Any, output: Any) -> int:
    """A transposed convolution uses one for each input."""
    return _by_outputs(layer, None, inputs)


def _by_positions(layer: Any, inputs: Any, _: Any) -> int:
    """A recurrent or attention layer uses all its weights at each position."""
    values = getattr(inputs, "data", inputs)
    weights = sum(one.numel() for one in layer.parameters() if one.dim() > 1)
    return int(values.numel() // values.shape[-1] * weights)


_LAYERS = {
    _by_outputs: ("Linear", "Conv1d", "Conv2d", "Conv3d"),
    _by_inputs: ("ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"),
    _by_positions: ("RNN", "LSTM", "GRU", "LSTMCell", "GRUCell", "MultiheadAttention"),
}
_is_counting = False


def _switch() -> None:
    global _is_counting
    from torch import nn

    _is_counting = not _is_counting
    for count, names in _LAYERS.items():
        for layer in (getattr(nn, name) for name in names):
            plain = layer.forward
            layer.forward = _counted(plain, count) if _is_counting else plain.__wrapped__


def _counted(forward: Callable[..., Any], count: Callable[..., int]) -> Callable[..., Any]:
    @functools.wraps(forward)
    def counted(layer: Any, *arguments: Any, **named: Any) -> Any:
        global multiply_adds
        output = forward(layer, *arguments, **named)
        first = output[0] if isinstance(output, tuple) else output
        trains = getattr(first, "requires_grad", layer.training)
        inputs = arguments[0] if arguments else next(iter(named.values()))
        multiply_adds += count(layer, inputs, first) * (_PASSES_TO_TRAIN if trains else 1)
        return output

    return counted
