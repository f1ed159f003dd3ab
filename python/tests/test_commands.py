"""`run`, `sweep`, `chaos`, `resume` and `load`, beside the command line."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import keyboard
import numpy as np
import pytest

import edgetwin

SHORT = {"stop.rounds": 3, "expect": []}
RELEASED = Path(__file__).parents[2] / "tests" / "released"


def test_a_run_has_the_results_of_the_command(capfd, command):
    result = edgetwin.run("quickstart", SHORT, seed=7, threads=2)
    assert capfd.readouterr().out == ""
    ran = command("run", "--set=stop.rounds=3", "--set=expect=[]", "--seed=7", "--out=typed")
    assert ran.returncode == 0, ran.stderr
    assert result.status == "completed"
    assert result.digest == edgetwin.load("typed").digest
    assert result.folder == Path("runs/quickstart-1").absolute()
    assert result.rounds["accuracy"].iloc[-1] == pytest.approx(
        result.metrics["federation.accuracy"]
    )
    assert result.devices["updates"].sum() == (result.updates["outcome"] == "applied").sum()
    assert result.weights().keys() == result.state_dict().keys()


def test_a_dict_a_file_and_dotted_keys_are_one_scenario():
    Path("mine.toml").write_text(
        "[stop]\nrounds = 2\n[devices]\ncount = 5\n[data]\npartition = { classes = 2 }\n"
        '[model]\nlayers = ["dense 8"]\n[training]\nlearning_rate = 0.05\n'
    )
    scenario = {
        "stop": {"rounds": np.int64(2)},
        "devices.count": 5,
        "data": {"partition": {"classes": 2}},
        "model": {"layers": ("dense 8",)},
        "training": {"learning_rate": np.float32(0.05)},
    }
    assert edgetwin.run(scenario).digest == edgetwin.run(Path("mine.toml")).digest


@pytest.mark.parametrize(
    ("scenario", "changes", "options", "says"),
    [
        ("quikstart", {}, {}, "did you mean `quickstart`"),
        ("quickstart", {"devices.cuont": 3}, {}, "did you mean `count`"),
        ("quickstart", {"devices.count": None}, {}, "leave the key out"),
        ("quickstart", {}, {"threads": 0}, "threads"),
        ("quickstart", {}, {"selector": threading.Lock()}, "cannot be saved"),
        ({}, {}, {}, "nothing to run"),
    ],
)
def test_a_wrong_scenario_raises_and_leaves_no_folder(scenario, changes, options, says):
    with pytest.raises(edgetwin.ScenarioError, match=says):
        edgetwin.run(scenario, changes, out="results", **options)
    assert not Path("results").exists()


def test_an_unmet_expectation_is_a_status_and_a_warning():
    with pytest.warns(edgetwin.ScenarioWarning, match="expected federation.accuracy"):
        result = edgetwin.run("quickstart", SHORT | {"expect": ["federation.accuracy > 1"]})
    assert result.status == "failed"


def test_a_sweep_has_a_row_for_each_run_with_the_single_runs_figures():
    vary = {"federation.mode": ["sync", "async"], "model.layers": [["dense 8", "relu"], []]}
    sweep = edgetwin.sweep("quickstart", SHORT, vary=vary, seeds=2, seed=3)
    assert len(sweep.runs) == 8
    row = sweep.runs.query("`federation.mode` == 'async' and `model.layers` == '[]' and seed == 4")
    single = edgetwin.run(
        "quickstart", SHORT | {"federation.mode": "async", "model.layers": []}, seed=4
    )
    assert row["federation.accuracy"].item() == pytest.approx(single.metrics["federation.accuracy"])
    assert edgetwin.load(sweep.folder).curves.equals(sweep.curves)


def test_chaos_counts_its_runs():
    campaign = edgetwin.chaos("quickstart", SHORT, runs=5, kinds=["crash", "slow"])
    assert (campaign.runs, campaign.failures, campaign.saved) == (5, 0, [])
    assert set(campaign.summary["faults"]) <= {"crash", "slow"}


def test_released_folders_open():
    assert edgetwin.load(RELEASED / "run").status == "completed"
    assert edgetwin.load(RELEASED / "interrupted").status == "interrupted"
    assert len(edgetwin.load(RELEASED / "sweep").runs) == 4
    assert edgetwin.load(RELEASED / "chaos").saved[0]["file"].is_file()


def test_importing_the_package_imports_no_large_library():
    code = "import edgetwin, json, sys; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"numpy", "pandas", "torch", "gymnasium"} & set(modules)


def test_an_interrupted_sweep_goes_on_when_it_is_repeated():
    class Pressed(edgetwin.Selector):
        def observe(self, update):
            if len(list(Path("runs").glob("*/records/*"))) == 2:
                keyboard.press_if_armed()

    keyboard.arm()
    with pytest.raises(KeyboardInterrupt, match="repeat"):
        edgetwin.sweep("quickstart", SHORT, seeds=4, threads=1, selector=Pressed)
    first = Path("runs/quickstart-sweep-1/records/0.json")
    written = first.stat().st_mtime_ns
    sweep = edgetwin.sweep("quickstart", SHORT, seeds=4, selector=Pressed)
    assert sweep.folder == first.parents[1].absolute() and len(sweep.runs) == 4
    assert first.stat().st_mtime_ns == written
