"""Ctrl-C at a chosen point of a run."""

import os
import signal
import time
from pathlib import Path


def arm():
    Path("press").touch()


def press_if_armed():
    try:
        Path("press").unlink()
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGINT)
    # The run must not end before the thread that waits for it has heard.
    time.sleep(0.3)
