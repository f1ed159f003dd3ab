"""Selectors and aggregators in Python."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import keyboard
import numpy as np
import pytest

import edgetwin

SMALL = {"stop.rounds": 6, "devices.count": 12, "federation.participants": 4, "model.layers": []}
CLOUD_CRASH = {"kind": "crash", "target": "cloud", "when": "federation.rounds >= 2", "for": "1 s"}


def run(changes=None, **objects):
    return edgetwin.run(SMALL | (changes or {}), **objects)


def asked(result):
    return result.updates.groupby("round")["device"].apply(sorted).tolist()


def assert_same_model(one, other):
    for name, values in one.weights().items():
        np.testing.assert_allclose(other.weights()[name], values, atol=1e-5)


class InTurn(edgetwin.Selector):
    def __init__(self, first=0):
        self.next = first

    def select(self, available, count, rng):
        self.next += count
        return [device % self.server.devices for device in range(self.next - count, self.next)]


class FedAvg(edgetwin.Aggregator):
    def aggregate(self, model, updates):
        rows = [update.samples for update in updates]
        return {
            name: values + np.average([u.delta[name] for u in updates], axis=0, weights=rows)
            for name, values in model.items()
        }


class Median(edgetwin.Aggregator):
    def aggregate(self, model, updates):
        return {
            name: values + np.median([update.delta[name] for update in updates], axis=0)
            for name, values in model.items()
        }


class Momentum(edgetwin.Aggregator):
    def __init__(self, momentum=0.5):
        self.momentum = momentum
        self.velocity = {}

    def advance(self, model, mean):
        for name, delta in mean.delta.items():
            self.velocity[name] = self.momentum * self.velocity.get(name, 0) + delta
        return {name: values + self.velocity[name] for name, values in model.items()}


def test_a_selectors_attributes_last_and_its_arguments_are_options():
    expected = [[2, 3, 4, 5], [6, 7, 8, 9], [0, 1, 10, 11]]
    assert asked(run({"federation.options.first": 2}, selector=InTurn))[:3] == expected
    assert asked(run(selector=InTurn(2)))[:3] == expected


def test_a_selector_observes_what_the_table_of_updates_has():
    class Totals(edgetwin.Selector):
        loss = 0.0
        missed = 0

        def observe(self, update):
            if update.outcome == "missed":
                self.missed += 1
            else:
                assert update.samples == self.server.samples_of(update.device)
                assert update.compute_s < update.seconds < np.inf
                self.loss += update.loss
            self.server.record("method.loss", self.loss)
            self.server.record("method.missed", self.missed)

    dead = {"kind": "crash", "target": "device.0"}
    result = run({"fault": [dead], "federation.participants": 12}, selector=Totals)
    assert result.metrics["method.loss"] == pytest.approx(result.updates["loss"].sum(), rel=1e-4)
    assert result.metrics["method.missed"] == (result.updates["outcome"] == "missed").sum() > 0


def test_orders_set_each_devices_steps_and_rate():
    def with_rate(rate):
        class Orders(edgetwin.Selector):
            def select(self, available, count, rng):
                return [
                    edgetwin.Order(d, steps=d + 1, learning_rate=rate) for d in np.arange(count)
                ]

        return Orders

    result = run(selector=with_rate(0.03))
    assert (result.updates["steps"] == result.updates["device"] + 1).all()
    assert_same_model(result, run({"training.learning_rate": 0.03}, selector=with_rate(None)))


@pytest.mark.parametrize(
    ("aggregator", "built_in"),
    [
        (FedAvg, {}),
        (Median, {"federation.rule": "median"}),
        (Momentum, {"federation.server_momentum": 0.5}),
    ],
)
@pytest.mark.parametrize("layers", [[], ["conv 2 3", "relu", "dense 5"]])
def test_an_aggregator_makes_the_built_in_ones_model(aggregator, built_in, layers):
    changes = {"model.layers": layers, "federation.participants": 5, "stop.rounds": 3}
    assert_same_model(run(changes, aggregator=aggregator), run(changes | built_in))


def test_an_aggregator_sees_the_tensors_of_the_models_file():
    class Numbered(edgetwin.Aggregator):
        def advance(self, model, mean):
            return {n: np.arange(v.size).reshape(v.shape) / v.size for n, v in model.items()}

    with pytest.warns(edgetwin.ScenarioWarning):
        result = run(
            {"model.layers": ["conv 2 3", "dense 5"], "stop.rounds": 1}, aggregator=Numbered
        )
    for values in result.weights().values():
        np.testing.assert_allclose(values.ravel(), np.arange(values.size) / values.size, rtol=1e-6)


def test_an_update_that_an_aggregator_keeps_stays_as_it_was():
    kept = []

    class Keeps(FedAvg):
        def aggregate(self, model, updates):
            if self.server.version == 2:
                delta = updates[0].delta["0.weight"][1]
                kept.extend([delta, delta.copy()])
            return super().aggregate(model, updates)

    run(aggregator=Keeps)
    np.testing.assert_array_equal(*kept)


def test_a_rule_makes_the_mean_that_an_aggregator_advances_along():
    median = {"federation.rule": "median"}
    built_in = run(median | {"federation.server_momentum": 0.5})
    assert_same_model(run(median, aggregator=Momentum), built_in)


def test_extras_cost_their_bytes():
    class Sends(edgetwin.Aggregator):
        def extras(self):
            return {"table": np.zeros((100, 100)), "scale": 2}

    more = run(aggregator=Sends).metrics["network.bytes"] - run().metrics["network.bytes"]
    assert more > 6 * 4 * 40_000


def test_attributes_survive_the_clouds_crash():
    class Counts(edgetwin.Aggregator):
        made = 0

        def advance(self, model, mean):
            assert self.made == self.server.version
            self.made += 1
            self.server.record("method.made", self.made)
            return super().advance(model, mean)

    result = run({"fault": [CLOUD_CRASH]}, aggregator=Counts)
    assert result.summary["faults"][0]["hits"] == 1
    assert result.metrics["method.made"] == 6


def test_contracts_refuse_unsound_pairs():
    class InRounds(Momentum):
        needs = {"rounds": "momentum needs one base"}

    privacy = {"federation.privacy": {"clip": 1.0, "noise": 1.0, "at": "cloud"}}
    for changes, objects, says in [
        ({"federation.mode": "buffered"}, {"aggregator": InRounds}, "momentum needs one base, but"),
        ({"federation.rule": "median"}, {"aggregator": FedAvg}, "takes updates whole"),
        (privacy, {"selector": InTurn}, "does not draw one"),
        ({"federation.options.frist": 1}, {"selector": InTurn}, "did you mean `first`"),
        ({"federation.options.first": 1.5}, {"selector": InTurn}, "of type int"),
        ({}, {"selector": FedAvg}, "not a subclass of edgetwin.Selector"),
    ]:
        with pytest.raises(edgetwin.ScenarioError, match=says):
            run(changes, **objects)


def test_an_exception_has_its_traceback_the_agent_and_the_time():
    class Broken(FedAvg):
        def aggregate(self, model, updates):
            return super().aggregate(model, updates) if self.server.version < 2 else 1 / 0

    with pytest.raises(edgetwin.RunError, match=r"at [\d.]+ m?s \(cloud\): Traceback") as raised:
        run(aggregator=Broken)
    frames = [line for line in str(raised.value).splitlines() if line.startswith("  File")]
    assert len(frames) == 1 and __file__ in frames[0]
    assert str(raised.value).endswith("ZeroDivisionError: division by zero")
    assert raised.value.result.status == "failed"


@pytest.mark.parametrize(
    ("base", "method", "body", "says"),
    [
        (edgetwin.Selector, "select", lambda *_: None, "must return a list"),
        (edgetwin.Selector, "select", lambda *_: [0.5], "no device number"),
        (edgetwin.Selector, "select", lambda *_: [-1], "no such device"),
        (edgetwin.Selector, "select", lambda *_: [edgetwin.Order(1, steps=0)], "steps must be"),
        (
            edgetwin.Selector,
            "observe",
            lambda s, _: setattr(s, "f", threading.Lock()),
            r"Wrong\.f` is saved",
        ),
        (edgetwin.Aggregator, "aggregate", lambda *_: None, "must be a dict"),
        (edgetwin.Aggregator, "aggregate", lambda *_: {}, "differs in"),
        (edgetwin.Aggregator, "advance", lambda _, m, __: {n: m[n].T for n in m}, "has shape"),
        (edgetwin.Aggregator, "extras", lambda _: {"name": "text"}, "numbers and arrays"),
    ],
)
def test_a_wrong_answer_is_named(base, method, body, says):
    with pytest.raises(edgetwin.RunError, match=says):
        run(**{base.__name__.lower(): type("Wrong", (base,), {method: body})})


def test_a_strategy_from_a_notebook_resumes_in_another_process_to_the_same_bytes(command):
    @dataclass
    class Seen:
        losses: dict
        names: set

    class Worst(edgetwin.Selector):
        def __init__(self):
            self.seen = Seen(defaultdict(lambda: np.inf), set())

        def observe(self, update):
            assert isinstance(self.seen, Seen)
            self.seen.losses[update.device] = update.loss
            self.seen.names.add(f"device.{update.device}")

        def select(self, available, count, rng):
            if self.server.version == 3:
                keyboard.press_if_armed()
            some = rng.choice(available, 2 * count, replace=False).tolist()
            return sorted(some, key=lambda device: -self.seen.losses[device])[:count]

    long = {"stop.rounds": 20}
    whole = run(long, selector=Worst, aggregator=Momentum, threads=1)
    keyboard.arm()
    with pytest.raises(KeyboardInterrupt, match="resume"):
        run(long, selector=Worst, aggregator=Momentum, out="cut")
    resumed = command("resume", "cut", "--threads=8")
    assert "going on from" in resumed.stderr
    assert edgetwin.load("cut").digest == whole.digest
    for name in ("model.safetensors", "updates.csv"):
        assert Path("cut", name).read_bytes() == (whole.folder / name).read_bytes()


def test_a_sweep_compares_classes_by_their_names():
    sweep = edgetwin.sweep(SMALL, vary={"federation.aggregator": [FedAvg, Median]}, seeds=2)
    assert sweep.runs["federation.aggregator"].value_counts().to_dict() == {
        "FedAvg": 2,
        "Median": 2,
    }
    single = run(aggregator=Median).metrics["federation.loss"]
    assert sweep.runs["federation.loss"][2:].iloc[0] == pytest.approx(single)


def test_chaos_finds_a_selector_that_counts_on_every_answer():
    class Trusting(edgetwin.Selector):
        def observe(self, update):
            self.speed = int(update.seconds)

    assert edgetwin.chaos(SMALL, runs=20, aggregator=Momentum).failures == 0
    campaign = edgetwin.chaos(SMALL, runs=50, kinds=["crash", "loss"], keep=1, selector=Trusting)
    assert campaign.failures > 0
    with pytest.raises(edgetwin.RunError, match="OverflowError"):
        edgetwin.run(campaign.saved[0]["file"])
