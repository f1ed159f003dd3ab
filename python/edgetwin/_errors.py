"""The package's exceptions, and the words for a user's own."""

from __future__ import annotations

import importlib
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Run

_PLUMBING = (str(Path(__file__).parent / "_"), "<frozen importlib", importlib.__file__)


class Error(Exception):
    """A command could not do its work."""


class ScenarioError(Error, ValueError):
    """The scenario, or something that it names, is wrong. Nothing has run."""


class RunError(Error):
    """An exception has failed a run. The message has its traceback, the agent and the time."""

    result: Run
    """The failed run."""


class ScenarioWarning(UserWarning):
    """Something about a run that its user should know."""


class Misuse(Exception):
    """A user's object has broken a rule of its interface. The message says all there is to say."""


def describe(error: BaseException) -> str:
    """The traceback of `error`, without the frames that led from the engine to the user's code."""
    if isinstance(error, Misuse):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    ours = [frame.filename.startswith(_PLUMBING) for frame in report.stack]
    if not all(ours):
        del report.stack[: ours.index(False)]
    return "".join(report.format()).rstrip()
