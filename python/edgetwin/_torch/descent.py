"""Steps of gradient descent, as a scenario's `[training]` section sets them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._rows import Array
from .replica import Replica

_USUAL_MOMENTUM = 0.9


@dataclass(frozen=True)
class Rule:
    """How gradients become steps."""

    learning_rate: float
    optimiser: str
    momentum: float
    clip: float | None
    weight_decay: float


Correction = tuple[float, Array | None, Array | None]
"""A pull, its anchor and an offset: a gradient gains `pull * (parameters - anchor) + offset`."""


class Descent:
    """The optimiser of one order. A gradient is clipped, then decayed, then corrected."""

    def __init__(self, replica: Replica, rule: Rule, corrections: list[Correction]) -> None:
        self.losses: list[Tensor] = []
        self._rule = rule
        self._parameters = replica.parameters
        self._optimiser = _optimiser(replica.parameters, rule)

        def views(flat: Array) -> list[Tensor]:
            return replica.views(torch.from_numpy(flat).to(replica.device))[: len(self._parameters)]

        self._pulls = [(pull, views(at)) for pull, at, _ in corrections if at is not None]
        self._offsets = [views(offset) for _, _, offset in corrections if offset is not None]

    def step(self, loss: Tensor) -> None:
        """Takes one step down `loss`."""
        loss.backward()
        self._finish(loss.detach())

    def apply(self, loss: Tensor, gradients: Sequence[Tensor | None]) -> None:
        """Takes one step, given the gradient of each parameter."""
        for parameter, gradient in zip(self._parameters, gradients):
            parameter.grad = gradient
        self._finish(loss)

    def _finish(self, loss: Tensor) -> None:
        self.losses.append(loss)
        with torch.no_grad():
            self._descend()
        for parameter in self._parameters:
            parameter.grad = None

    def _descend(self) -> None:
        rule = self._rule
        is_corrected = bool(self._pulls or self._offsets)
        places = []
        gradients = []
        for place, parameter in enumerate(self._parameters):
            if parameter.grad is None and is_corrected and parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)
            if parameter.grad is not None:
                if parameter.grad.is_sparse:
                    parameter.grad = parameter.grad.to_dense()
                places.append(place)
                gradients.append(parameter.grad)

        def moving(tensors: list[Tensor]) -> list[Tensor]:
            return [tensors[place] for place in places]

        parameters = moving(self._parameters)
        if rule.clip is not None:
            torch.nn.utils.clip_grad_norm_(parameters, rule.clip)
        if rule.weight_decay:
            torch._foreach_add_(gradients, parameters, alpha=rule.weight_decay)
        for pull, anchors in self._pulls:
            distances = torch._foreach_sub(parameters, moving(anchors))
            torch._foreach_add_(gradients, distances, alpha=pull)
        for offsets in self._offsets:
            torch._foreach_add_(gradients, moving(offsets))
        if self._optimiser:
            self._optimiser.step()
        else:
            torch._foreach_add_(parameters, gradients, alpha=-rule.learning_rate)


def _optimiser(parameters: list[Tensor], rule: Rule) -> torch.optim.Optimizer | None:
    """None for plain SGD, since a process's first optimiser takes over a second to import."""
    rate = rule.learning_rate
    match rule.optimiser:
        case "Adam":
            return torch.optim.Adam(parameters, rate, foreach=True)
        case "RmsProp":
            return torch.optim.RMSprop(parameters, rate, foreach=True)
        case "Sgd" if not rule.momentum:
            return None
    return torch.optim.SGD(parameters, rate, rule.momentum or _USUAL_MOMENTUM, foreach=True)
