"""A command's progress in a notebook. On a terminal the engine draws its own bar."""

import html
import sys
from typing import Any


class NotebookBar:
    """A bar in the cell's output, which goes when the command ends. Elsewhere it does nothing."""

    def __init__(self) -> None:
        ipython = sys.modules.get("IPython")
        self._is_shown = bool(ipython) and hasattr(ipython and ipython.get_ipython(), "kernel")
        self._handle: Any = None

    def show(self, share: float, words: str) -> None:
        if not self._is_shown:
            return
        bar = f'<progress value="{share:.3f}"></progress> {share:.0%} {html.escape(words)}'
        shown = {"text/html": bar, "text/plain": f"{share:.0%} {words}"}
        if self._handle:
            self._handle.update(shown, raw=True)
        else:
            self._handle = sys.modules["IPython"].display.display(shown, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)
