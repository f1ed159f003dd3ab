"""One process's copy of a module, which does job after job and remembers none of them."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from .. import _state
from .._errors import Misuse
from .._rows import Array, Fields
from .feed import Feed
from .keeping import Attributes
from .recipe import Recipe
from .scores import Scorer


@dataclass(frozen=True)
class Blueprint:
    """What the first look at a module has found, which is all that a replica needs."""

    recipe: Recipe
    example: Fields
    feed: Feed
    trained: tuple[str, ...]
    """The parameters that train. They come first in the flat vector."""
    statistics: tuple[str, ...]
    """The buffers that training changes, which follow them."""
    classes: int
    """The number of classes among the targets, or 0."""
    predicts_classes: bool
    metrics: tuple[str, ...]
    scoring_batch: int

    @property
    def sent(self) -> tuple[str, ...]:
        """The tensors that are sent, in the order of the flat vector."""
        return self.trained + self.statistics

    @cached_property
    def replica(self) -> "Replica":
        return Replica(self, "cpu")


class Replica:
    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self.blueprint = blueprint
        self.device = device
        self.module = blueprint.recipe.build(blueprint.example)
        if device != "cpu":
            # A GPU's replicas share a process, where a maker might return one module to them all.
            self.module = copy.deepcopy(self.module).to(device)
        self.scorer = Scorer(self.module, blueprint.feed)
        self.parameters: list[Tensor] = [*map(self.module.get_parameter, blueprint.trained)]
        statistics = [*map(self.module.get_buffer, blueprint.statistics)]
        self._sent = [tensor.detach() for tensor in self.parameters + statistics]
        self._variances = [
            buffer
            for name, buffer in zip(blueprint.statistics, statistics)
            if name.endswith("running_var")
        ]
        sent = {*map(id, self.parameters + statistics)}
        self._others = [(one, one.clone()) for one in self.module.buffers() if id(one) not in sent]
        self._frozen = {
            name: one for name, one in self.module.named_parameters() if id(one) not in sent
        }
        for layer in self.module.modules():
            # A trainer's saved state may hold copies of the model, made by another worker.
            _state.remember(type(layer))
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.register_forward_pre_hook(_spare_a_lone_value)
                layer.register_forward_hook(_resume_training)
        self._attributes = Attributes(self.module)
        self.trainer: Any = None
        """The user's trainer, once a job has looked it up."""

    def views(self, flat: Tensor) -> list[Tensor]:
        """A vector of the model's length, as a tensor for each parameter and statistic."""
        pieces = flat.split([tensor.numel() for tensor in self._sent])
        return [piece.view(tensor.shape) for piece, tensor in zip(pieces, self._sent)]

    def load(self, weights: Array) -> Tensor:
        """Puts the module back as it was built, but for these weights, and returns them."""
        self._attributes.restore()
        for buffer, first in self._others:
            buffer.copy_(first)
        for parameter in self.parameters:
            parameter.requires_grad = True
            parameter.grad = None
        flat = torch.from_numpy(weights).to(self.device)
        torch._foreach_copy_(self._sent, self.views(flat))
        for variances in self._variances:
            variances.clamp_(min=0)
        # Assigning to a parameter's `data`, as older code does, gives it other memory.
        for parameter, memory in zip(self.parameters, self._sent):
            parameter.data = memory
        return flat

    def weights(self) -> Tensor:
        """The module's weights as they are now, as a flat vector."""
        if thawed := [name for name, one in self._frozen.items() if one.requires_grad]:
            raise Misuse(f"`{thawed[0]}` was frozen when the module was made, so it is never sent")
        # Code may have put a new tensor in the place of a parameter or a buffer.
        tensors = self.module.state_dict()
        return torch.cat([tensors[name].reshape(-1).float() for name in self.blueprint.sent])


def _spare_a_lone_value(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
    """A device's last batch may be one row, which has no variance. It uses the running one."""
    if layer.training and inputs and inputs[0].numel() == inputs[0].shape[1]:
        vars(layer).update(training=False, _is_spared=True)


def _resume_training(layer: nn.Module, *_: object) -> None:
    if vars(layer).pop("_is_spared", False):
        layer.training = True
