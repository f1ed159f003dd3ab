"""Each test works in a folder of its own, and can type commands there."""

import signal
import subprocess
import sys

import pytest

# A shell starts a job in the background with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    def typed(*words):
        line = [sys.executable, "-m", "edgetwin", *words]
        return subprocess.run(line, check=False, capture_output=True, text=True)

    return typed
