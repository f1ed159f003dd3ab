"""Worker processes: the same bytes however many there are, and nothing left of them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import modules
import psutil
import pytest
from modules import scenario

import edgetwin

FILES = ["model.safetensors", "metrics.csv", "rounds.csv", "updates.csv", "devices.csv"]
OFTEN = "--set=runtime.snapshot_every=50 ms"
NOISY = f"""
[stop]
updates = 240
[data]
python = "{modules.__file__}:clouds"
[model]
python = "{modules.__file__}:noisy"
[devices]
count = 12
cpu = "1..4 MHz"
[training]
epochs = 3
batch = 5
[federation]
mode = "buffered"
buffer = 4
trainer = "{modules.__file__}:Restless"
"""


def files(folder):
    return [Path(folder, name).read_bytes() for name in FILES]


def start(*words):
    return subprocess.Popen([sys.executable, "-m", "edgetwin", *words], start_new_session=True)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers():
    children = filter(is_alive, psutil.Process().children(recursive=True))
    return [child for child in children if "LokyProcess" in " ".join(child.cmdline())]


@pytest.fixture
def fault(monkeypatch):
    return lambda name: monkeypatch.setenv("FAULT", name)


def test_dropout_and_batch_norm_repeat_on_any_threads_and_after_a_kill():
    Path("noisy.toml").write_text(NOISY)
    for threads in (1, 2, 8):
        edgetwin.run("noisy.toml", threads=threads, out=f"on-{threads}")
    assert files("on-1") == files("on-2") == files("on-8")
    assert not workers()

    command = start("run", "noisy.toml", "--out=killed", "--threads=2", OFTEN)
    wait_until(lambda: Path("killed/snapshot.bin").exists() or command.poll() is not None)
    command.kill()
    command.wait()
    assert not Path("killed/summary.json").exists()
    edgetwin.resume("killed", threads=1)
    assert files("killed") == files("on-1")


def test_an_exception_fails_the_run_with_its_traceback_the_device_and_the_time(fault):
    fault("training")
    with pytest.raises(edgetwin.RunError) as caught:
        edgetwin.run(scenario(), model=modules.Faulty, data=modules.clouds, threads=1)
    caught.match(r"device\.\d began at [\d.]+ m?s")
    caught.match(r'modules.py", line \d+, in forward')
    caught.match("ArithmeticError: a fault of the user's")
    assert caught.value.result.status == "failed"


def test_an_exception_in_the_last_evaluation_fails_the_run(fault):
    fault("scoring")
    changes = {"federation.evaluate_every": 0}
    with pytest.raises(edgetwin.RunError, match="ArithmeticError"):
        edgetwin.run(scenario(), changes, model=modules.Faulty, data=modules.clouds, threads=1)


@pytest.mark.parametrize(("name", "cause"), [("killed", "SIGKILL"), ("memory", "MemoryError")])
def test_a_worker_that_dies_or_runs_out_of_memory_fails_the_run(fault, name, cause):
    fault(name)
    with pytest.raises(edgetwin.RunError, match=cause):
        edgetwin.run(scenario(), model=modules.Faulty, data=modules.clouds, threads=2)
    assert not workers()


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_command_that_is_killed(kill, fault):
    fault("endless")
    named = [f"model.python={modules.__file__}:Faulty", f"data.python={modules.__file__}:clouds"]
    command = start("run", "quickstart", "--threads=1", *(f"--set={name}" for name in named))
    wait_until(lambda: list(Path().glob("worker-*")) or command.poll())
    children = psutil.Process(command.pid).children(recursive=True)
    kill(command.pid, signal.SIGKILL)
    command.wait()
    wait_until(lambda: not any(map(is_alive, children)))
    assert not list(Path("/dev/shm").glob(f"*-{command.pid}-*"))


def test_the_runs_of_a_sweep_share_workers_and_each_gives_what_it_would_alone():
    objects = {"model": modules.noisy, "data": modules.clouds, "trainer": modules.Restless}
    vary = {"federation.mode": ["sync", "async"]}
    runs = edgetwin.sweep(scenario(), vary=vary, seeds=3, threads=2, **objects).runs
    last = runs.iloc[-1]
    changes = {"federation.mode": last["federation.mode"]}
    alone = edgetwin.run(scenario(), changes, seed=int(last.seed), threads=1, **objects)
    assert last["federation.loss"] == pytest.approx(alone.metrics["federation.loss"], rel=1e-9)
    assert edgetwin.chaos(scenario(), runs=10, threads=2, **objects).failures == 0
    assert not workers()


def test_ctrl_c_spares_the_workers_until_the_run_has_been_saved():
    Path("noisy.toml").write_text(NOISY)
    command = start("run", "noisy.toml", "--threads=1", "--out=cut", OFTEN)
    wait_until(lambda: Path("cut/snapshot.bin").exists() or command.poll() is not None)
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait() == 130
    assert edgetwin.resume("cut", threads=1).status == "completed"
