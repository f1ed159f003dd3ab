"""The first look at a module: what it sends, what it takes and how it is scored."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from .._errors import Misuse
from .._rows import TARGET, Array, Fields
from .._seeds import seeded
from .feed import Batch, Feed
from .keeping import untouched
from .operations import multiply_adds
from .recipe import Recipe
from .replica import Blueprint
from .scores import Scorer, logits

NamedArray = tuple[str, tuple[int, ...], Array]

# An evaluation's batch is about this much work, so that a large model's outputs fit in memory.
_MULTIPLY_ADDS_TO_SCORE = 4e9


@dataclass
class Survey:
    """A module as it was built, and what one batch has shown of it."""

    module: nn.Module
    blueprint: Blueprint
    has_usual_loss: bool
    has_own_scores: bool

    @cached_property
    def operations(self) -> int:
        """The multiply-adds in one row's forward pass."""
        blueprint = self.blueprint
        batch = blueprint.feed.batch(blueprint.example)
        scorer = Scorer(self.module, blueprint.feed)
        with seeded(0), untouched(self.module):
            total = multiply_adds(lambda: scorer.loss(*batch))
        return math.ceil(total / len(blueprint.example[blueprint.feed.keys[0]]))

    def for_replicas(self) -> Blueprint:
        rows = int(_MULTIPLY_ADDS_TO_SCORE // max(self.operations, 1))
        return replace(self.blueprint, scoring_batch=min(max(rows, 4), 256))

    def sent(self) -> list[NamedArray]:
        """The first values of the tensors that are sent, in the order of the flat vector."""
        state = self.module.state_dict()
        return [_named_array(name, state[name]) for name in self.blueprint.sent]

    def statistic_count(self) -> int:
        return sum(self.module.get_buffer(name).numel() for name in self.blueprint.statistics)

    def aliases(self) -> list[tuple[str, str]]:
        """The further names of tied tensors that are sent, each with its first name."""
        state = self.module.state_dict(keep_vars=True)
        first = {id(state[name]): name for name in self.blueprint.sent}
        pairs = ((alias, first.get(id(tensor), alias)) for alias, tensor in state.items())
        return [(alias, name) for alias, name in pairs if alias != name]

    def constants(self) -> list[NamedArray]:
        """The rest of the module's state, which training never changes."""
        known = {*self.blueprint.sent, *dict(self.aliases())}
        state = self.module.state_dict().items()
        return [_named_array(name, tensor) for name, tensor in state if name not in known]


def survey(recipe: Recipe, example: Fields, classes: int) -> Survey:
    """Builds the module and tries it on `example`, whose targets are of so many `classes`, or 0."""
    module = recipe.build(example)
    state = module.state_dict()
    if odd := [name for name, one in state.items() if not _is_plain(one)]:
        raise Misuse(f"the module's state `{odd[0]}` is not a dense tensor of real numbers")
    trained = tuple(name for name, one in module.named_parameters() if one.requires_grad)
    if not trained:
        raise Misuse("the module has no parameter that trains")
    if hidden := [name for name in trained if name not in state]:
        raise Misuse(f"the parameter `{hidden[0]}` is not in the module's state_dict")
    feed = Feed.of(module, example)
    scorer = Scorer(module, feed)
    batch = feed.batch(example)
    with seeded(0), untouched(module) as before:
        loss, outputs = scorer.loss_and_outputs(batch)
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise Misuse("the loss must be a tensor of one number that depends on the parameters")
        statistics = tuple(
            name
            for name, buffer in module.named_buffers()
            if name in state and buffer.is_floating_point() and not buffer.equal(before[name])
        )
        module.eval()
        with torch.no_grad():
            metrics = tuple(scorer.metrics(batch))
            scores = logits(
                _outputs_if_any(scorer, batch) if outputs is None else outputs, batch[1]
            )
    if odd := [name for name in metrics if not re.fullmatch("[a-z][a-z0-9_]*", str(name))]:
        raise Misuse(f"a metric's name is made of a-z, 0-9 and _, unlike {odd[0]!r}")
    width = 0 if scores is None else scores.shape[1]
    is_given_loss = isinstance(outputs, dict) and "loss" in outputs
    has_usual_loss = not scorer.has_own_loss and not is_given_loss
    if has_usual_loss and width < classes:
        raise Misuse(f"the module has {width} outputs, but the data has {classes} classes")
    # A language model that shifts its own targets has scores that do not line up with them.
    is_aligned = not is_given_loss or example.get(TARGET, loss).ndim == 1
    blueprint = Blueprint(
        recipe=recipe,
        example=example,
        feed=feed,
        trained=trained,
        statistics=statistics,
        classes=classes or width,
        predicts_classes=width >= max(classes, 2) and is_aligned,
        metrics=metrics,
        scoring_batch=1,
    )
    return Survey(module, blueprint, has_usual_loss, scorer.has_own_loss or bool(metrics))


def _outputs_if_any(scorer: Scorer, batch: Batch) -> object:
    """A module with a loss of its own need have no `forward` that takes the inputs alone."""
    try:
        return scorer.outputs(batch)
    except (NotImplementedError, TypeError):
        return None


def _is_plain(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_complex()


def _named_array(name: str, tensor: Tensor) -> NamedArray:
    return name, tuple(tensor.shape), tensor.float().flatten().numpy(force=True)
