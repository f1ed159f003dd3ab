"""The GPU's lanes and graphs. Without a GPU, a stand-in replays each pass on the CPU."""

import contextlib
import random

import modules
import pytest
import torch
from modules import scenario
from torch import nn

import edgetwin
from edgetwin._torch import gpu

ON_GPU = {"training.accelerator": "cuda"}
RICH = {"training.batch": 7, "training.momentum": 0.5, "federation.proximal": 0.5}


class StandIn:
    """As a graph does, a replay reads and writes the tensors of its capture, and no others."""

    device = "cpu"
    replays = 0

    prepare = staticmethod(lambda: None)
    current = refusing_waits = contextlib.nullcontext

    def __init__(self):
        self._generator = torch.Generator()

    def generator(self):
        return self._generator

    def capture(self, work):
        loss, gradients = results = work()

        def replay():
            StandIn.replays += 1
            new_loss, new_gradients = work()
            for held, new in zip([loss, *gradients], [new_loss, *new_gradients]):
                held.copy_(new)

        return replay, results

    def mark(self):
        return lambda: None


class Whimsical(nn.Sequential):
    """Draws on the CPU, which a graph would do only once."""

    def forward(self, inputs):
        return super().forward(inputs * random.uniform(0.5, 1.5))


@pytest.mark.parametrize(
    ("make", "is_captured"),
    [(modules.normalised, True), (lambda: Whimsical(*modules.normalised()), False)],
)
def test_lanes_give_the_weights_that_workers_do(make, is_captured, monkeypatch):
    monkeypatch.setattr(gpu, "Stream", StandIn)
    monkeypatch.setattr(StandIn, "replays", 0)
    objects = {"model": make, "data": modules.clouds}
    expected = edgetwin.run(scenario(), RICH, threads=1, **objects)
    results = [edgetwin.run(scenario(), RICH | ON_GPU, threads=n, **objects) for n in (1, 4)]
    assert StandIn.replays == 2 * expected.updates.steps.sum() * is_captured
    assert results[0].digest == results[1].digest
    assert list(results[0].updates.loss) == pytest.approx(list(expected.updates.loss), rel=1e-4)
    torch.testing.assert_close(results[0].state_dict(), expected.state_dict())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_the_scenario_is_refused():
    with pytest.raises(edgetwin.ScenarioError, match='training.accelerator is "cuda", but PyTorch'):
        edgetwin.run(scenario(), ON_GPU)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("make", [modules.normalised, modules.noisy])
def test_a_gpu_gives_the_same_bytes_on_any_number_of_streams(make):
    objects = {"model": make, "data": modules.clouds}
    results = [edgetwin.run(scenario(), RICH | ON_GPU, threads=n, **objects) for n in (1, 4, 10)]
    assert len({result.digest for result in results}) == 1
    if make is modules.normalised:
        on_cpu = edgetwin.run(scenario(), RICH, **objects).state_dict()
        torch.testing.assert_close(results[0].state_dict(), on_cpu, atol=1e-3, rtol=0)
