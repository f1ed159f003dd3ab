"""A module's loss, its predictions and its own metrics on one batch."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from .._errors import Misuse
from .._rows import TARGET
from .feed import Batch, Feed, Inputs


class Scorer:
    """Scores a module by its own `loss` and `metrics`, or else by what the targets call for."""

    def __init__(self, module: nn.Module, feed: Feed) -> None:
        self._module = module
        self._feed = feed
        self._own_loss: Any = getattr(module, "loss", None)
        self._own_metrics: Any = getattr(module, "metrics", None)
        self.has_own_loss = callable(self._own_loss)
        self.has_own_metrics = callable(self._own_metrics)

    def loss(self, inputs: Inputs, targets: Tensor | None) -> Tensor:
        """The batch's mean loss."""
        return self.loss_and_outputs((inputs, targets))[0]

    def loss_and_outputs(self, batch: Batch) -> tuple[Tensor, Any]:
        """The batch's mean loss, and the module's outputs if they came to light on the way."""
        inputs, targets = batch
        if self.has_own_loss and not isinstance(self._own_loss, nn.Module):
            return self._own_loss(inputs, targets), None
        outputs = self.outputs(batch)
        if self.has_own_loss:
            return self._own_loss(_first(outputs), targets), outputs
        if isinstance(outputs, Mapping) and outputs.get("loss") is not None:
            return outputs["loss"], outputs
        if targets is None:
            raise Misuse("the rows have no targets, so the module needs `loss(inputs, targets)`")
        return _usual_loss(_first(outputs), targets), outputs

    def outputs(self, batch: Batch) -> Any:
        inputs, targets = batch
        if isinstance(inputs, dict):
            return self._module(**inputs, **({TARGET: targets} if self._feed.takes_targets else {}))
        return self._module(*inputs) if isinstance(inputs, tuple) else self._module(inputs)

    def metrics(self, batch: Batch) -> dict[str, float]:
        """The batch's mean of each of the module's own metrics."""
        metrics = self._own_metrics(*batch) if self.has_own_metrics else {}
        if not isinstance(metrics, Mapping):
            raise Misuse(f"`metrics` must return a dict of numbers, not {type(metrics).__name__}")
        return {name: float(value) for name, value in metrics.items()}


def logits(outputs: Any, targets: Tensor | None) -> Tensor | None:
    """A row of class scores for each target, if the targets are classes and the outputs fit them."""
    scores = _first(outputs)
    if targets is None or targets.is_floating_point() or not isinstance(scores, Tensor):
        return None
    if scores.shape[:-1] == targets.shape or scores.shape[:-1] + (1,) == targets.shape:
        return scores.reshape(-1, scores.shape[-1])
    if scores.ndim > 2 and scores.shape[:1] + scores.shape[2:] == targets.shape:
        return scores.movedim(1, -1).reshape(-1, scores.shape[1])
    return None


def _first(outputs: Any) -> Any:
    """The predictions, out of a recurrent layer's tuple or a Hugging Face model's record."""
    if isinstance(outputs, Mapping):
        return outputs.get("logits")
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


def _usual_loss(outputs: Any, targets: Tensor) -> Tensor:
    if (scores := logits(outputs, targets)) is not None:
        return functional.cross_entropy(scores, targets.reshape(-1))
    is_tensor = isinstance(outputs, Tensor)
    if is_tensor and targets.is_floating_point() and outputs.numel() == targets.numel():
        return functional.mse_loss(outputs, targets.reshape(outputs.shape))
    given = f"outputs of shape {tuple(outputs.shape)}" if is_tensor else type(outputs).__name__
    kind = "numbers" if targets.is_floating_point() else "classes"
    raise Misuse(
        f"the module gives {given} for {kind} of shape {tuple(targets.shape)}; make them fit, or "
        "give the module a method `loss(inputs, targets)`"
    )
