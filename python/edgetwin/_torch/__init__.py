"""PyTorch modules as the federation's model. Only a run that has one imports this."""

import importlib.util

from .._errors import Misuse

if importlib.util.find_spec("torch") is None:
    raise Misuse("this needs PyTorch, which is not installed; install edgetwin's `torch` extra")
