"""A trial of the layers against the module that they were read from, forwards and backwards."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .. import _native
from .refusal import NotLowered

_VALUES = 1e-3
# Rounding tips a few ReLUs the other way, and each moves a gradient by about a percent.
_GRADIENTS = 0.1


def confirm(
    module: nn.Module,
    network: _native.Network,
    names: dict[str, str],
    batch: Tensor,
    log_softmax: bool,
) -> None:
    """Refuses the layers unless they agree with `module`, whose weights this spoils."""
    state = module.state_dict()
    # A scale that starts at zero would hide its whole path.
    for name in names.values():
        if state[name].dim() == 1:
            state[name].add_(0.2 * torch.rand_like(state[name]) + 0.1)
    start = {
        name: state[name].clone(memory_format=torch.contiguous_format) for name in names.values()
    }
    with torch.no_grad():
        expected = module.eval()(batch.clone()).reshape(len(batch), -1)
    classes = expected.shape[1]
    labels = torch.arange(len(batch)) % classes
    rows = batch.movedim(1, -1) if batch.dim() == 4 else batch
    values, saved = network.trial(names, save(start), rows.flatten().numpy(), labels.tolist())
    outputs = torch.from_numpy(values).view_as(expected)
    _compare("outputs", outputs.log_softmax(1) if log_softmax else outputs, expected, _VALUES)

    module.train().zero_grad()
    with _WithoutDropout():
        outputs = module(batch.clone()).reshape(len(batch), -1)
    loss = functional.cross_entropy(outputs, labels) if classes > 1 else outputs.square().mean()
    _check_autograd(loss)
    parameters = dict(module.named_parameters())
    gradients = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
    # A bias before a normalisation has no gradient but rounding.
    floor = 1e-4 * max(float(gradient.norm()) for gradient in gradients)
    ours = load(saved)
    for name, gradient in zip(parameters, gradients, strict=True):
        _compare(f"gradients of `{name}`", ours.pop(name), gradient, _GRADIENTS, floor)
    for name, change in ours.items():
        _compare(f"values of `{name}`", start[name] + change, state[name], _VALUES)


def _check_autograd(loss: Tensor) -> None:
    """A trace shows only the forward half of a function that has a backward of its own."""
    nodes = {loss.grad_fn}
    while nodes:
        if any(isinstance(node, BackwardCFunction) for node in nodes):
            raise NotLowered("it has an autograd function of its own")
        nodes = {earlier for node in nodes if node for earlier, _ in node.next_functions}


def _compare(what: str, ours: Tensor, theirs: Tensor, tolerance: float, floor: float = 0) -> None:
    if not (ours - theirs).norm() <= tolerance * theirs.norm() + floor:
        raise NotLowered(f"on a trial batch, the built-in layers gave other {what}")


class _WithoutDropout(TorchFunctionMode):
    """The two engines draw different masks."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return (
            args[0] if func in (functional.dropout, torch.dropout) else func(*args, **kwargs or {})
        )
