"""The decision whether a module is made only of the engine's own layers, and so can run on them."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .. import _native
from .._seeds import seeded
from .confirmation import confirm
from .graph import read
from .refusal import NotLowered

__all__ = ["Lowered", "NotLowered", "lower"]

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_TENSORS = ("weight", "bias", "running_mean", "running_var")
_ROWS = 8


@dataclass(frozen=True)
class Lowered:
    """A module as a scenario would write it."""

    layers: list[str]
    """The hidden layers."""
    shape: tuple[int, int, int]
    """The height, width and channels of a row."""
    outputs: int
    names: dict[str, str]
    """For each of the network's tensors, the module's name for it."""
    log_softmax: bool
    """Whether the module ends in a log-softmax, which the layers leave to the loss."""


def lower(module: nn.Module, example: Tensor) -> Lowered:
    """The layers of `module`, which takes batches like `example`. It is left as it was.

    Raises `NotLowered`, with the reason as a clause.
    """
    _check_state(module, example)
    with seeded(0), torch.enable_grad():
        try:
            twin = copy.deepcopy(module)
        except (TypeError, RuntimeError) as error:
            raise NotLowered(f"it cannot be copied for a trial ({error})") from None
        batch = torch.randn(_ROWS, *example.shape[1:])
        listing = read(twin, batch)
        *hidden, last = listing.layers or [""]
        if not last.startswith("dense"):
            raise NotLowered("its last layer is not a Linear")
        outputs = int(last.split()[1])
        state = twin.state_dict()
        theirs = [f"{path}.{name}".lstrip(".") for path in listing.paths for name in _TENSORS]
        theirs = [name for name in theirs if name in state]
        if len(set(theirs)) < len(theirs):
            raise NotLowered(f"it uses `{max(theirs, key=theirs.count)}` more than once")
        for name in state:
            if name not in theirs and not name.endswith("num_batches_tracked"):
                raise NotLowered(f"its tensor `{name}` belongs to none of the layers that it runs")
        try:
            network = _native.Network(hidden, listing.shape, outputs)
            names = dict(zip(network.names(), theirs, strict=True))
            confirm(twin, network, names, batch, listing.log_softmax)
        except ValueError as error:
            raise NotLowered(f"the built-in layers cannot hold it: {error}") from None
    return Lowered(hidden, listing.shape, outputs, names, listing.log_softmax)


def _check_state(module: nn.Module, example: Tensor) -> None:
    if example.dtype != torch.float32:
        raise NotLowered(f"its inputs are {example.dtype}, not 32-bit floats")
    first_names: dict[int, str] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        if nn.parameter.is_lazy(parameter) or parameter.dtype != torch.float32:
            raise NotLowered(f"`{name}` does not hold 32-bit floats")
        if not parameter.requires_grad:
            raise NotLowered(f"`{name}` is frozen")
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise NotLowered(f"`{name}` has a hook")
        if (first := first_names.setdefault(parameter.data_ptr(), name)) != name:
            raise NotLowered(f"`{name}` is tied to `{first}`")
    for name, part in module.named_modules():
        if any(getattr(part, hooks) for hooks in _HOOKS):
            raise NotLowered(f"`{name}` has a hook" if name else "it has a hook")
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        raise NotLowered("a hook is registered for every module")
