"""The arithmetic in a forward pass, from which a device's virtual time follows."""

import math
from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode

Shape = torch.Size


def _lstm(
    inputs: Shape, input_weights: Shape, hidden_weights: Shape, *_: object, **__: object
) -> int:
    """One layer in one direction, which oneDNN runs as a single operation."""
    return 2 * math.prod(inputs[:-1]) * (input_weights.numel() + hidden_weights.numel())


def _attention(query: Shape, key: Shape, value: Shape, *_: object, **__: object) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _matrix_by_vector(matrix: Shape, *_: object, **__: object) -> int:
    return 2 * matrix.numel()


def _bilinear(left: Shape, weights: Shape, *_: object, **__: object) -> int:
    return 2 * left[0] * weights.numel()


# What PyTorch's counter takes for free.
_MISSED = {
    torch.ops.aten.mkldnn_rnn_layer: _lstm,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    torch.ops.aten.mv: _matrix_by_vector,
    torch.ops.aten._trilinear: _bilinear,
}


def multiply_adds(forward: Callable[[], object]) -> int:
    """Those in the matrix products, convolutions, recurrent layers and attention of `forward`."""
    with FlopCounterMode(display=False, custom_mapping=_MISSED) as counter:
        forward()
    return int(counter.get_total_flops()) // 2
