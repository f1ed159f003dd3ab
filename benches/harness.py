"""Runs edgetwin and its peers as child processes, and measures them."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
LONG_S = 8
"""A run this long is steady enough not to be repeated."""
LIMIT_S = 30
"""A run of the command is stopped after this long."""
Command = Sequence[str | Path]


class Failed(Exception):
    """A measured program did not succeed."""


class TooSlow(Failed):
    """A measured program was stopped at its limit."""


@dataclass
class Measured:
    wall_s: float
    peak_mb: float
    lines: list[dict[str, Any]]
    """What the program printed as JSON; for a run, its summary."""

    @property
    def result(self) -> dict[str, Any]:
        return self.lines[-1]

    @property
    def work_s(self) -> float:
        """The time without start-up, reading data and writing results."""
        return float(self.result.get("train_s") or self.result["timing"]["simulate_s"])

    def metric(self, name: str) -> float:
        return float(self.result["metrics"][name])


def measure(command: Command, limit_s: float = 600) -> Measured:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(words, stdout=out, stderr=errors)
        watchdog = threading.Timer(limit_s, os.kill, [child.pid, signal.SIGKILL])
        watchdog.daemon = True
        watchdog.start()
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        watchdog.cancel()
        if wall_s >= limit_s:
            raise TooSlow(f"{shlex.join(words)} took over {limit_s} s")
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if child.returncode:
            raise Failed(f"{shlex.join(words)} exited with {child.returncode}:\n{errors.read()}")
        lines = [json.loads(line) for line in out if line.startswith("{")]
    return Measured(wall_s, usage.ru_maxrss * 1024 / 1e6, lines)


def build(*target: str) -> Path:
    """Builds a cargo target in release mode, and returns its executable."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *target]
    messages = subprocess.check_output(command, cwd=BENCHES.parent, text=True).splitlines()
    built = [json.loads(message) for message in messages]
    return Path(
        next(
            m["executable"]
            for m in built
            if m.get("executable") and m["target"]["name"] == target[1]
        )
    )


@dataclass
class Bench:
    """The programs under test. Each figure comes from the median of `repeats` runs."""

    edgetwin: Path
    library: Path
    python: Path | None
    fashion: Path
    mnist: Path | None
    repeats: int
    only: list[str]
    scratch: Path
    folder: Path = field(init=False)
    """The results of the last run."""

    def __post_init__(self) -> None:
        self.folder = self.scratch / "run"

    def wants(self, row: str) -> bool:
        wanted = not self.only or any(word in row for word in self.only)
        if wanted:
            print(f"measuring {row}", file=sys.stderr)
        return wanted

    def medians(self, *programs: Callable[[], Measured], repeats: int = 0) -> list[Measured]:
        """Each program's run with the median time of work; of wall time, if it has no such figure.

        The programs take turns, so that a change in the machine's speed falls on them alike.
        """
        rounds = [[once() for once in programs]]
        if repeats or rounds[0][0].wall_s < LONG_S:
            rounds += [[once() for once in programs] for _ in range((repeats or self.repeats) - 1)]

        def time_s(run: Measured) -> float:
            return run.work_s if {"timing", "train_s"} & run.result.keys() else run.wall_s

        return [sorted(runs, key=time_s)[len(runs) // 2] for runs in zip(*rounds, strict=True)]

    def command(self, scenario: str, threads: int, settings: Sequence[str]) -> list[str | Path]:
        shutil.rmtree(self.folder, ignore_errors=True)
        options = [f"--threads={threads}", *(f"--set={setting}" for setting in settings)]
        return [self.edgetwin, "run", scenario, "--quiet", "--out", self.folder, *options]

    def run_once(self, scenario: str, threads: int, *settings: str) -> Measured:
        run = measure(self.command(scenario, threads, settings), LIMIT_S)
        run.lines = [json.loads((self.folder / "summary.json").read_text())]
        return run

    def run(self, scenario: str, threads: int, *settings: str) -> Measured:
        return self.medians(partial(self.run_once, scenario, threads, *settings))[0]

    def run_in_library(self, scenario: str, threads: int, *settings: str) -> Measured:
        return measure([self.library, "run", str(threads), scenario, *settings], LIMIT_S)

    def peers(self) -> Path:
        if not self.python:
            raise Failed("the peers need --peers DIR, which benches/peers/setup.sh DIR makes")
        return self.python.parents[1]

    def with_package(self) -> "Bench":
        """The same, but with the command of the Python package in the peers' environment."""
        return replace(self, edgetwin=self.peers() / "bin" / "edgetwin")

    def peer_once(self, script: str, *arguments: str | Path, venv: str = "") -> Measured:
        """Runs a peer in the peers' environment, or in a virtual one inside it."""
        python = self.peers() / venv / "bin" / "python"
        return measure([python, BENCHES / "peers" / script, *arguments])

    def peer(self, script: str, *arguments: str | Path) -> Measured:
        return self.medians(partial(self.peer_once, script, *arguments))[0]

    def built_in(self) -> list[str]:
        """The built-in scenarios, without the variations kept in folders."""
        lines = subprocess.check_output([self.edgetwin, "list"], text=True).splitlines()
        return [name for name, *_ in map(str.split, lines) if "/" not in name]

    def last_device_count(self) -> int:
        return int(tomllib.loads((self.folder / "scenario.toml").read_text())["devices"]["count"])

    def interrupt(self, scenario: str, after_s: float, *settings: str) -> float:
        """Interrupts a run, and returns the seconds that it then took to save itself and exit."""
        with subprocess.Popen(
            self.command(scenario, 2, settings), stderr=subprocess.DEVNULL
        ) as child:
            time.sleep(after_s)
            start = time.perf_counter()
            child.send_signal(signal.SIGINT)
            if child.wait() != 130:
                raise Failed(f"{scenario} exited with {child.returncode} when interrupted")
        return time.perf_counter() - start

    def resume(self) -> float:
        """Finishes the last run, and returns the seconds that passed before it was going again."""
        start = time.perf_counter()
        command: Command = [self.edgetwin, "resume", self.folder]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as child:
            first = next(iter(child.stderr or []), "")
            seconds = time.perf_counter() - start
            rest = child.communicate()[1]
        if child.returncode or not first.startswith("going on"):
            raise Failed(f"the run did not resume from its snapshot: {first}{rest}")
        return seconds
