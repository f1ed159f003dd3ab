"""The package in a real notebook kernel."""

import time
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

SLOW = """
import pathlib, time
import edgetwin

class Slow(edgetwin.Selector):
    def observe(self, update):
        pathlib.Path("begun").touch()
        time.sleep(0.005)
"""


@pytest.fixture
def kernel(own_folder):
    manager, client = start_new_kernel(kernel_name="python3")
    client.execute_interactive(SLOW, timeout=30)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def outputs_of(client, cell):
    messages = []
    reply = client.execute_interactive(cell, timeout=60, output_hook=messages.append)
    assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
    kinds = {"display_data", "update_display_data", "execute_result", "stream"}
    return [message["content"] for message in messages if message["msg_type"] in kinds]


def test_a_cell_shows_a_bar_and_then_only_the_report(kernel):
    outputs = outputs_of(kernel[1], "edgetwin.run({'stop.rounds': 10}, selector=Slow)")
    *bars, cleared, result = [output["data"]["text/html"] for output in outputs]
    assert bars and all(bar.startswith("<progress") for bar in bars)
    assert cleared == ""
    assert "<iframe" in result and "&lt;svg" in result


def test_an_interrupt_keeps_the_kernel_and_the_run(kernel):
    manager, client = kernel
    client.execute("edgetwin.run({'stop.rounds': 15}, selector=Slow, out='cut')")
    deadline = time.monotonic() + 30
    while not Path("begun").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    manager.interrupt_kernel()
    assert client.get_shell_msg(timeout=30)["content"]["ename"] == "KeyboardInterrupt"
    cell = "print(edgetwin.load('cut').status, edgetwin.resume('cut', progress=False).status)"
    assert "interrupted completed" in "".join(part["text"] for part in outputs_of(client, cell))
