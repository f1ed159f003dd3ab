"""The folders that the commands write, as objects. Reading one never runs the user's code."""

from __future__ import annotations

import html
import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ._errors import Error

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import torch
    from numpy.typing import NDArray

Status = Literal["completed", "stalled", "failed", "interrupted"]

_FORMAT = 1
_SUMMARY = "summary.json"


class Results:
    """A folder of results. In a notebook it shows its report."""

    _FIRST_FILE: ClassVar[str]

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()

    @classmethod
    def has_ended(cls, folder: Path) -> bool:
        """Whether the command that writes `folder` has come to its end."""
        return (folder / _SUMMARY).exists() and _json(folder / _SUMMARY)["status"] != "interrupted"

    def table(self, name: str) -> pd.DataFrame:
        """One of the folder's CSV files, such as `table("metrics")`."""
        import pandas as pd

        path = self.folder / f"{name.removesuffix('.csv')}.csv"
        if not path.exists():
            known = ", ".join(sorted(file.stem for file in self.folder.glob("*.csv"))) or "none"
            raise FileNotFoundError(f"{self.folder} has no {path.name}; its tables are: {known}")
        return pd.read_csv(path)

    def _repr_html_(self) -> str | None:
        report = self.folder / "report.html"
        if not report.exists():
            return None
        # A frame keeps the page's style and script apart from the notebook's.
        # Without a base of its own, the page's links to its sections would lead to the notebook.
        page = report.read_text(encoding="utf-8")
        page = html.escape(page.replace("<title>", '<base href="about:srcdoc"><title>', 1))
        style = "width: 100%; height: 720px; border: 0"
        return f'<div><iframe title="Report" style="{style}" srcdoc="{page}"></iframe></div>'


class Run(Results):
    """The results of one run."""

    _FIRST_FILE = "scenario.toml"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(folder)
        self.summary: dict[str, Any] = _json(self.folder / _SUMMARY)
        """All of `summary.json`."""
        self.status: Status = self.summary["status"]
        self.reason: str | None = self.summary.get("reason")
        """Why the run did not complete."""
        self.digest: str = self.summary["digest"]
        """A hash of its events and its final state, which a scenario and a seed decide."""
        self.metrics: dict[str, float] = self.summary["metrics"]
        """The final value of each metric."""

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """A row for each evaluation of the model."""
        return self.table("rounds")

    @cached_property
    def updates(self) -> pd.DataFrame:
        """A row for each update that was asked for."""
        return self.table("updates")

    @cached_property
    def devices(self) -> pd.DataFrame:
        """A row for each device."""
        return self.table("devices")

    def weights(self) -> dict[str, NDArray[np.float32]]:
        """The last model's tensors by name, as NumPy arrays."""
        from safetensors.numpy import load_file

        return load_file(self.folder / "model.safetensors")

    def state_dict(self) -> dict[str, torch.Tensor]:
        """The last model, for a PyTorch module's `load_state_dict`."""
        from safetensors.torch import load_file

        return load_file(self.folder / "model.safetensors")

    def __repr__(self) -> str:
        return f"<Run {self.status} in {self.folder}>"


class Sweep(Results):
    """The results of a sweep."""

    _FIRST_FILE = "sweep.json"

    @classmethod
    def has_ended(cls, folder: Path) -> bool:
        return (folder / "runs.csv").exists()

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, with its varied keys, its seed, its status and its metrics."""
        return self.table("runs")

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """A row for each setting and metric, with its mean and its test against the baseline."""
        return self.table("comparison")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each evaluation of each run."""
        return self.table("curves")

    def __repr__(self) -> str:
        return f"<Sweep in {self.folder}>"


class Campaign(Results):
    """The results of a fault search."""

    _FIRST_FILE = "chaos.json"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(folder)
        self.summary: dict[str, Any] = _json(self.folder / _SUMMARY)
        """All of `summary.json`."""
        self.status: Status = self.summary["status"]
        self.runs: int = self.summary["runs"]
        self.failures: int = self.summary["failures"]
        """How many of the runs failed."""
        self.saved: list[dict[str, Any]] = [
            failure | {"file": self.folder / failure["file"]} for failure in self.summary["saved"]
        ]
        """The shrunk failures, each with its `cause`, its `reason` and the `file` that repeats it."""

    def __repr__(self) -> str:
        causes = "".join(f"\n  {failure['cause']}: {failure['file']}" for failure in self.saved)
        return f"<Campaign of {self.runs} runs, {self.failures} failed, in {self.folder}>{causes}"


def load(folder: str | os.PathLike[str]) -> Any:
    """The `Run`, `Sweep` or `Campaign` whose results are in `folder`."""
    for kind in (Run, Sweep, Campaign):
        if Path(folder, kind._FIRST_FILE).exists():
            return kind(folder)
    # The first release's fault searches kept only their summary.
    if Path(folder, _SUMMARY).exists():
        return (Campaign if "failures" in _json(Path(folder, _SUMMARY)) else Run)(folder)
    raise FileNotFoundError(f"{folder} holds no results of a run, a sweep or a fault search")


def _json(path: Path) -> dict[str, Any]:
    try:
        contents: dict[str, Any] = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise Error(f"the work in {path.parent} has not ended; resume it or repeat it") from None
    except ValueError as error:
        raise Error(f"cannot read {path}: {error}") from None
    if contents["format"] != _FORMAT:
        raise Error(f"{path} has format {contents['format']}, which needs a later edgetwin")
    return contents
