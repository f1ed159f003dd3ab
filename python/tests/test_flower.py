"""Flower apps, run as they are."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import edgetwin

ROOT = Path(__file__).parents[2]
APP = Path(__file__).with_name("flower_app")
NODES = np.arange(8)

pytestmark = pytest.mark.filterwarnings("ignore::edgetwin.ScenarioWarning")


def run(server="FedAvg", changes=None, faults=(), threads=1, **config):
    config = {"server": server, "out": str(Path.cwd())} | config
    settings = {"flower.config": config, "fault": list(faults)} | (changes or {})
    return edgetwin.run(APP, settings, threads=threads, progress=False)


def series(result, name):
    table = result.table("metrics.csv")
    return table[table.metric == name].value.tolist()


def fedavg(rounds, nodes=NODES):
    """What the test app's FedAvg gives, in closed form."""
    targets = (1 + nodes[:, None]) * np.array([1.0, 0.5, -0.25, 0.125]) ** (1 + nodes[:, None] % 3)
    return np.average(targets, 0, 10 + nodes) * (1 - 0.5**rounds)


def files(folder):
    found = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return found | {"summary.json": json.loads(found["summary.json"]) | {"timing": None}}


def test_every_strategy_gives_the_weights_of_a_plain_loop(monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("FLWR_DISABLE_UPDATE_CHECK", "1")
    from flwr.serverapp import strategy

    names = [*sorted(set(strategy.__all__) - {"Result", "Strategy"}), "local_privacy"]
    ours, theirs = Path("ours").absolute(), Path("theirs").absolute()
    ours.mkdir()
    theirs.mkdir()
    changes = {"flower.config.out": str(ours)}
    sweep = edgetwin.sweep(APP, changes, vary={"flower.config.server": names}, progress=False)
    assert set(sweep.runs.status) == {"completed"}
    configs = [json.dumps({"server": name, "out": str(theirs)}) for name in names]
    loop = [sys.executable, ROOT / "benches/peers/flower_loop.py", APP, "8", *configs]
    subprocess.run(loop, check=True, capture_output=True)
    for name in names:
        weights = np.load(ours / f"{name}.npy")
        assert weights.any() and np.array_equal(weights, np.load(theirs / f"{name}.npy")), name


def test_a_numpy_client_under_the_older_server_trains_side_by_side():
    result = run("legacy", {"flower.cycles_per_example": 1e8, "devices.cpu": "1 GHz"})
    np.testing.assert_allclose(result.weights()["0"], fedavg(3))
    assert series(result, "flower.server.accuracy") == [0, 0.1, 0.2, 0.3]
    assert series(result, "flower.evaluate.loss") == [3.5] * 3
    # In each round the largest node trains for 1.7 s, and all evaluate for a third of a second.
    assert 3 * 2.03 < result.summary["virtual_time_s"] < 3 * 2.03 + 1.5


@pytest.mark.parametrize("stage", ["collect_masked_vectors", "unmask"])
def test_secure_aggregation_recovers_from_a_dropout(stage):
    assert run("secure", drop=stage).status == "completed"
    survivors = NODES if stage == "unmask" else NODES[1:]
    np.testing.assert_allclose(np.load("secure.npy"), fedavg(1, survivors), atol=1e-4)


def test_a_dropout_before_the_keys_are_shared_halts_the_round_as_it_does_in_flower():
    """Flower's server asks for shares of every lost node's key, which this one never gave out."""
    result = run("secure", drop="share_keys")
    assert not np.load("secure.npy").any() and "sk1_share_dict" in result.summary["warnings"][0]


def test_secure_aggregation_repeats_although_its_keys_do_not():
    crash = [{"kind": "crash", "target": "device.3", "at": "0.2 s"}]
    first, second = (run("secure", faults=crash, threads=threads) for threads in (1, 2))
    assert files(first.folder) == files(second.folder)


@pytest.mark.parametrize("server", ["asynchronous", "spinning"])
def test_a_server_that_polls_goes_on_without_its_straggler(server):
    result = run(server, rounds=20, sleeps=1000.0)
    assert result.status == "completed" and result.summary["virtual_time_s"] < 10
    assert series(result, "flower.server.norm")[-1] == np.linalg.norm(np.load(f"{server}.npy"))
    assert max(series(result, "flower.train.calls")) > 2
    assert np.array_equal(result.weights()["0"], np.load(f"{server}.npy"))


def test_a_pool_of_threads_waits_in_virtual_time():
    result = run("pooled", sleeps=50.0)
    order = np.load("pooled.npy")
    assert sorted(order) == list(NODES) and order[-1] == 0
    assert 50 < result.summary["virtual_time_s"] < 51


def test_a_timeout_is_virtual_and_a_context_lasts_between_messages():
    result = run(rounds=2, sleeps=1e5, timeout=5000.0, changes={"devices.count": 2})
    assert result.status == "completed"
    # Node 0 answers neither training nor evaluation.
    np.testing.assert_allclose(series(result, "flower.server.time"), [0, 1e4, 2e4], atol=0.1)
    assert series(result, "flower.train.calls") == [1, 2]


def test_time_and_energy_are_those_of_the_bytes_and_the_cycles():
    link = {"uplink": "1 kbit/s", "downlink": "1 Gbit/s", "latency": "1 ms"}
    devices = {"count": 1, "cpu": "1 GHz"} | link
    result = run("one_message", {"devices": devices, "flower.cycles_per_example": 1e8})
    # Ten examples, twice: 2e9 cycles at 1e-28 x (1 GHz)^2 joules each.
    assert result.metrics["devices.compute_energy_j"] == pytest.approx(0.2)
    reply_s = 8 * series(result, "flower.uplink_bytes")[0] / 1000
    assert 2 < reply_s < 4
    assert series(result, "flower.server.time")[0] == pytest.approx(1 + reply_s, abs=0.25)


def test_a_node_leaves_the_list_within_a_minute_and_is_back_when_it_restarts():
    faults = [
        {"kind": "crash", "target": "device.0..1", "at": "1 s", "for": "104 s"},
        {"kind": "crash", "target": "device.7"},
    ]
    nodes = series(run("counting_nodes", faults=faults), "flower.server.nodes")
    assert nodes[:7] == [7] * 6 + [nodes[6]] and nodes[7:] == [5] * 4 + [7] * 2


@pytest.mark.parametrize(
    ("fault", "code", "earliest_s", "calls"),
    [
        # It is sent again when the network or the node is back.
        ({"kind": "partition", "for": "20 s"}, -1, 20, 2),
        ({"kind": "crash", "at": "5 ms", "for": "20 s"}, -1, 20, 2),
        ({"kind": "duplicate", "rate": 1}, -1, 5, 2),
        # A node that restarts has lost its message, which expires, and its context.
        ({"kind": "crash", "at": "2 s", "for": "1 s"}, 3, 500, 1),
        ({"kind": "crash", "at": "2 s", "for": "100 s"}, 5, 60, 1),
    ],
)
def test_a_message_meets_faults_as_it_does_in_flower(fault, code, earliest_s, calls):
    result = run("one_message", faults=[fault | {"target": "device.0"}], sleeps=5.0, timeout=500.0)
    assert series(result, "flower.server.code") == [code, -1]
    assert earliest_s <= series(result, "flower.server.time")[0] < earliest_s + 25
    assert result.metrics["flower.query.calls"] == calls


def test_loss_costs_time_but_changes_no_weight_over_links_or_the_radio():
    clean = run()
    lossy = [{"kind": "loss", "target": "device.*", "rate": 0.1}]
    for changes in ({}, {"radio.area": "50 m"}):
        result = run(changes=changes | {"flower.heartbeat": "1 h"}, faults=lossy)
        assert np.array_equal(result.weights()["0"], clean.weights()["0"])
        assert result.summary["virtual_time_s"] > clean.summary["virtual_time_s"] + 1


def test_an_upload_that_takes_minutes_is_sent_once_by_a_node_that_stays_online():
    slow = {"count": 1, "uplink": "10 bit/s"}
    result = run("one_message", {"devices": slow})
    assert series(result, "flower.server.code") == [-1, -1]
    assert series(result, "flower.server.time")[0] > 200
    assert series(result, "flower.uplink_bytes")[0] < 500


def test_a_clients_exception_is_an_error_reply_that_leaves_its_context_alone():
    result = run("one_message", raises=1)
    assert series(result, "flower.server.code") == [2, 2]
    assert result.metrics["flower.query.calls"] == 0
    assert re.search(
        r"2 of 3 messages.*device\.0.*KeyError", result.summary["warnings"][0], re.DOTALL
    )
    with pytest.raises(edgetwin.RunError, match="no such column"):
        run("pooled", raises=8)


def test_a_servers_exception_fails_the_run_with_its_traceback():
    with pytest.raises(edgetwin.RunError, match=r"(?s)at 2.* s.*cloud.*in dividing.*ZeroDivision"):
        run("dividing")


@pytest.mark.parametrize(
    ("server", "words"),
    [("waiting", "minimum required: 9"), ("legacy_waiting", "nodes to connect")],
)
def test_a_server_that_waits_for_ever_is_a_stall_with_a_reason(server, words):
    result = run(server)
    assert result.status == "stalled"
    assert all(part in result.reason for part in (words, "servers.py", "8 of 8 nodes are online"))


def test_a_crashed_server_app_begins_again_with_fresh_contexts():
    crash = [{"kind": "crash", "target": "cloud", "when": "flower.round >= 2", "for": "5 s"}]
    result = run(faults=crash)
    assert np.array_equal(result.weights()["0"], run().weights()["0"])
    assert series(result, "flower.round") == [0, 1, 2, 0, 1, 2, 3]


def test_poison_acts_on_the_change_that_a_reply_makes():
    flip = [{"kind": "poison", "target": "device.*", "attack": "sign-flip", "scale": 2}]
    result = run("legacy", faults=flip, rounds=1)
    np.testing.assert_allclose(result.weights()["0"], -2 * fedavg(1), rtol=1e-6)
    with pytest.raises(edgetwin.ScenarioError, match="only the arrays of its own reply"):
        run(faults=[{"kind": "poison", "target": "device.0", "attack": "label-flip"}])


def test_the_apps_metrics_reach_conditions_and_sweeps():
    goal = "flower.server.accuracy >= 0.2"
    result = run(changes={"stop.when": goal, "expect": ["flower.evaluate.node == 3.5"]}, rounds=9)
    assert result.status == "completed" and result.metrics["flower.round"] == 2
    misspelt = run(changes={"stop.when": "flower.server.acuracy >= 0.2"})
    assert "the run has flower.server.accuracy" in misspelt.summary["warnings"][0]
    latencies = {"devices.latency": ["10 ms", "1 s"]}
    runs = edgetwin.sweep(APP, vary=latencies, target=goal, progress=False).runs
    assert runs.time_to_target_s[0] < 1 and 8 < runs.time_to_target_s[1] < 9
    assert (runs.energy_to_target_j > 0).all() and (runs["flower.server.accuracy"] == 0.3).all()


DRAWING = """
import random
import numpy as np
import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client, server = ClientApp(), ServerApp()
OFFSET = torch.rand(1).item()

@client.train()
def train(message, context):
    net = torch.nn.Linear(20, 5)
    net.load_state_dict(message.content["arrays"].to_torch_state_dict())
    net(torch.randn(100, 20) * random.random() + np.random.rand() + OFFSET).sum().backward()
    with torch.no_grad():
        net.weight -= net.weight.grad / 100
    metrics = MetricRecord({"num-examples": 100})
    return Message(RecordDict({"a": ArrayRecord(net.state_dict()), "m": metrics}), reply_to=message)

@server.main()
def main(grid, context):
    first = ArrayRecord(torch.nn.Linear(20, 5).state_dict())
    FedAvg(fraction_train=0.5, fraction_evaluate=0).start(grid, first, num_rounds=4)
"""


def test_an_app_that_draws_from_every_generator_repeats_at_any_thread_count():
    Path("app").mkdir()
    Path("app/drawing.py").write_text(DRAWING)
    components = "serverapp = 'drawing:server'\nclientapp = 'drawing:client'"
    Path("app/pyproject.toml").write_text(f"[tool.flwr.app.components]\n{components}")
    fleet = {"devices": {"count": 6, "cpu": "1 GHz"}}
    first, *others = (edgetwin.run("app", fleet, threads=n, progress=False) for n in (1, 2, 8))
    assert all(files(other.folder) == files(first.folder) for other in others)
    # Twelve calls of 100 rows x 100 weights x 3 passes x 2 cycles.
    assert first.metrics["devices.compute_energy_j"] == pytest.approx(12 * 6e4 * 1e-10)


def test_an_interrupted_run_resumes_to_the_same_files(command):
    long = ["run", str(APP), "--quiet", "--set", "flower.config.rounds=150", "--out"]
    assert command(*long, "whole").returncode == 0
    with subprocess.Popen([sys.executable, "-m", "edgetwin", *long, "cut"]) as child:
        while not Path("cut/scenario.toml").exists():
            time.sleep(0.01)
        child.send_signal(signal.SIGKILL)
    assert command("resume", "cut").returncode == 0
    assert files("cut") == files("whole")


def test_chaos_shrinks_the_examples_bug_to_a_scenario(command):
    app = ROOT / "examples/flower/mean"
    found = command("chaos", str(app), "--runs", "60", "--keep", "1", "--out", "found")
    assert found.returncode == 1
    (scenario,) = Path("found").glob("failures/*.toml")
    assert "ZeroDivisionError" in command("run", str(scenario)).stderr
    mended = command("chaos", str(app), "--runs", "60", "--set", "flower.config.mended=true")
    assert mended.returncode == 0, mended.stdout + mended.stderr


def test_it_starts_no_ray_and_opens_no_connection():
    shutil.copytree(APP, "app")
    watch = (
        "import sys\n"
        "def watch(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo') or 'ray' in sys.modules:\n"
        f"        sys.modules['os'].mkdir({str(Path('reached-out').absolute())!r})\n"
        "sys.addaudithook(watch)\n"
    )
    for name in ("servers.py", "clients.py"):
        Path("app", name).write_text(watch + Path("app", name).read_text())
    result = edgetwin.run("app", {"flower.config.server": "legacy"}, progress=False)
    assert result.status == "completed" and not Path("reached-out").exists()


def test_mistakes_are_refused_with_their_cause(monkeypatch):
    with pytest.raises(edgetwin.ScenarioError, match="did you mean `rounds`"):
        run(round=1)
    shutil.copytree(APP, "app")
    Path("app/clients.py").write_text("import no_such_library")
    with pytest.raises(edgetwin.ScenarioError, match=r"(?s)clients\.py.*no_such_library"):
        edgetwin.run("app")
    monkeypatch.setattr("importlib.metadata.version", lambda _: "1.8.0")
    with pytest.raises(edgetwin.ScenarioError, match="but 1.8.0 is installed"):
        run()


def test_a_round_of_many_nodes_gives_each_its_own_call():
    """Their calls go to the workers several at a time."""
    result = run("legacy", {"devices.count": 200}, threads=2, rounds=2)
    np.testing.assert_allclose(result.weights()["0"], fedavg(2, np.arange(200)))


def test_an_app_that_has_ended_does_not_begin_again_while_another_family_goes_on():
    crash = [{"kind": "crash", "target": "cloud", "at": "10 s", "for": "1 s"}]
    clients = {"clients": 1, "transactions": 40, "think_time": "5 s"}
    result = run(changes={"ledger": clients}, faults=crash)
    assert result.summary["virtual_time_s"] > 50
    assert series(result, "flower.round") == [0, 1, 2, 3]
