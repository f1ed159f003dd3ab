"""How a scenario's names find Python objects, and how a change to their code is noticed."""

import selectors
from pathlib import Path

import pytest

import edgetwin

SCENARIO = "stop.rounds = {rounds}\n[federation]\nevaluate_every = 0\nselector = '{name}'\n"
SELECTOR = """
import os, pathlib, signal
import edgetwin
{imports}

pathlib.Path("imported").touch()

class Mine(edgetwin.Selector):
    def select(self, available, count, rng):
        if self.server.version == 2 and os.path.exists("press"):
            os.remove("press")
            os.kill(os.getpid(), signal.SIGINT)
        return [DEVICE]
"""


def project(folder, file, name, helper="helper.py", imports="from helper import DEVICE", **keys):
    files = {
        file: SELECTOR.format(imports=imports),
        helper: f"DEVICE = {keys.get('device', 3)}\n",
        "scenario.toml": SCENARIO.format(name=name, rounds=keys.get("rounds", 2)),
    }
    for path, text in files.items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_text(text)
    return Path(folder, "scenario.toml")


def chosen(scenario):
    return set(edgetwin.run(scenario).updates["device"])


@pytest.mark.parametrize("file", ["mine.py", "selectors.py", "my-file.v2.py", "numpy.py"])
def test_a_file_is_found_beside_the_scenario_whatever_its_name(file):
    assert chosen(project("a folder", file, f"{file}:Mine")) == {3}
    assert hasattr(selectors, "DefaultSelector")


@pytest.mark.parametrize("name", ["lab.mine:Mine", "lab/mine.py:Mine"])
def test_a_module_of_a_package_can_import_from_it(name):
    assert chosen(project("p", "lab/mine.py", name, "lab/__init__.py", "from . import DEVICE")) == {
        3
    }


def test_one_process_follows_edits_and_tells_folders_apart():
    first = project("first", "mine.py", "mine.py:Mine")
    second = project("second", "mine.py", "mine.py:Mine", device=5)
    assert [chosen(first), chosen(second), chosen(first)] == [{3}, {5}, {3}]
    Path("first/helper.py").write_text("DEVICE = 4\n")
    assert chosen(first) == {4}


@pytest.mark.parametrize(
    ("name", "imports", "says"),
    [
        ("yours.py:Mine", "", "there is no file"),
        ("mine.py:Mien", "", "did you mean `Mine`"),
        ("nowhere.mine:Mine", "", "No module named 'nowhere'"),
        ("mine.py:Mine", "def (", "SyntaxError"),
        ("mine.py:Mine", "import sys; sys.exit(3)", "SystemExit"),
    ],
)
def test_a_name_that_gives_no_object_is_shown_on_its_line(name, imports, says):
    with pytest.raises(edgetwin.ScenarioError, match=says) as raised:
        edgetwin.run(project("p", "mine.py", name, imports=imports))
    assert "scenario.toml:4" in str(raised.value)


@pytest.mark.parametrize(("edited", "device"), [("helper.py", 7), ("unrelated.py", 3)])
def test_resume_replays_only_if_the_code_has_changed(command, edited, device):
    Path("press").touch()
    scenario = project("p", "mine.py", "mine.py:Mine", rounds=50)
    assert command("run", scenario, "--out=cut").returncode == 130
    Path("p", edited).write_text("DEVICE = 7\n")
    resumed = command("resume", "cut")
    assert ("has changed" in resumed.stderr) == (edited == "helper.py"), resumed.stderr
    assert set(edgetwin.load("cut").updates["device"]) == {device}


def test_reading_a_finished_folder_runs_none_of_its_code(command):
    scenario = project("p", "mine.py", "mine.py:Mine")
    assert command("run", scenario, "--out=done", "--set=ledger={}").returncode == 0
    Path("imported").unlink()
    assert command("verify", "done").returncode == 0
    assert command("resume", "done").returncode == 0
    assert len(edgetwin.load("done").updates) == 2
    assert not Path("imported").exists()
