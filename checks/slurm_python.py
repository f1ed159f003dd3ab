"""Checks that Python methods give the same results on Slurm as they do without it.

Usage: checks/with-slurm.sh PYTHON checks/slurm_python.py
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import edgetwin

SCENARIO = {"stop.rounds": 4, "federation.participants": 6}
IN_A_FILE = """
import edgetwin

class Lowest(edgetwin.Selector):
    def select(self, available, count, rng):
        return available[:count]
"""


class Worst(edgetwin.Selector):
    def __init__(self) -> None:
        self.losses: dict[int, float] = {}

    def observe(self, update: edgetwin.Outcome) -> None:
        self.losses[update.device] = np.nan_to_num(update.loss)

    def select(self, available: list[int], count: int, rng: np.random.Generator) -> list[int]:
        some = rng.permutation(available)[: 2 * count].tolist()
        return sorted(some, key=lambda device: -self.losses.get(device, np.inf))[:count]


def sweep_of_objects() -> None:
    vary = {"federation.selector": ["random", Worst]}
    here = edgetwin.sweep(SCENARIO, vary=vary, seeds=2)
    there = edgetwin.sweep(SCENARIO, vary=vary, seeds=2, slurm=True, tasks=2)
    assert len(list(there.folder.glob("slurm/*.log"))) == 2
    assert set(there.runs["status"]) == {"completed"}
    assert there.runs.equals(here.runs) and there.curves.equals(here.curves)


def chaos_with_an_object() -> None:
    here = edgetwin.chaos(SCENARIO, runs=20, selector=Worst)
    there = edgetwin.chaos(SCENARIO, runs=20, selector=Worst, slurm=True, tasks=2)
    assert there.runs == 20
    assert there.summary | {"timing": None} == here.summary | {"timing": None}


def command_with_a_file() -> None:
    Path("lab").mkdir()
    Path("lab/mine.py").write_text(IN_A_FILE)
    Path("lab/mine.toml").write_text('stop.rounds = 4\nfederation.selector = "mine.py:Lowest"\n')
    sweep = [sys.executable, "-m", "edgetwin", "sweep", "lab/mine.toml", "--seeds=2", "--quiet"]
    subprocess.run([*sweep, "--out=here"], check=True)
    subprocess.run([*sweep, "--out=there", "--slurm"], check=True)
    assert Path("here/runs.csv").read_bytes() == Path("there/runs.csv").read_bytes()


def queue() -> str:
    return subprocess.check_output(["squeue", "--noheader", "--name=held"], text=True)


def ctrl_c_cancels_the_array() -> None:
    def press() -> None:
        while not queue():
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts a job in the background with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press, daemon=True).start()
    said = ""
    try:
        edgetwin.sweep(SCENARIO, selector=Worst, slurm=True, sbatch="--hold --job-name=held")
    except KeyboardInterrupt as interrupt:
        said = str(interrupt)
    assert "is cancelled" in said, said
    assert not queue()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        sweep_of_objects()
        chaos_with_an_object()
        command_with_a_file()
        ctrl_c_cancels_the_array()
    print("Python methods give the same results on Slurm")
