"""One deterministic actor runtime for learning at the network edge.

`run`, `sweep` and `chaos` do what the commands of those names do, and `load` reads their folders.
"""

import sys
from pathlib import Path

from . import _native
from ._commands import chaos, resume, run, sweep
from ._errors import Error, RunError, ScenarioError, ScenarioWarning
from ._results import Campaign, Run, Sweep, load

__all__ = [
    "Campaign",
    "Error",
    "Run",
    "RunError",
    "ScenarioError",
    "ScenarioWarning",
    "Sweep",
    "chaos",
    "load",
    "resume",
    "run",
    "sweep",
]
__version__ = _native.VERSION

_native.install(
    build=[Path(_native.__file__), *sorted(Path(__file__).parent.glob("*.py"))],
    command=[sys.executable, "-P", "-m", "edgetwin"],
)
