"""Saved state and messages have the same bytes in any process, and after a snapshot."""

import os
import subprocess
import sys

import numpy as np
import torch

from edgetwin import _state

PRINT_BYTES = """
import torch
from edgetwin import _state
state = {"names": {f"device.{n}" for n in range(20)}, "pairs": {("a", 1), ("b", 2)}, "t": torch.ones(3)}
print(_state.save(state).hex(), _state.flatten(state).hex())
"""


def test_sets_and_tensors_have_the_same_bytes_in_another_process():
    def printed(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", PRINT_BYTES], env=environment)

    assert printed("1") == printed("2")


def test_a_message_made_from_restored_state_has_the_same_bytes():
    for value in ["text", (1, 2), np.arange(6.0)[::2], np.eye(3)[:2].T, {9, 1, 17}]:
        restored = _state.load(_state.save(value))
        assert _state.flatten([restored, value]) == _state.flatten([value, value])


def test_what_attributes_share_stays_shared():
    layer = torch.nn.Linear(2, 2)
    names = {"a", "b"}
    state = [layer, torch.optim.Adam(layer.parameters()), names, names]
    restored, optimiser, first, second = _state.load(_state.save(state))
    assert optimiser.param_groups[0]["params"][0] is restored.weight
    assert torch.equal(restored.weight, layer.weight)
    assert first is second and first == names
