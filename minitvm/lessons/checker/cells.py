"""Watching a notebook's cells run, to know when an answer is left over from an earlier run.

A cell that fails leaves its names as they were. A check that took such a name on trust would
judge code that is no longer on the page.
"""

import re
import sys
from typing import Any, NamedTuple

_DEFINITION = re.compile(r"^(?:def|class|%%relay) +(\w+)|^(\w+) *(?::.*)?=(?!=)", re.MULTILINE)


def names_defined(code: str) -> set[str]:
    """Return the names that a cell means to define, even if it has a syntax error."""
    return {"".join(groups) for groups in _DEFINITION.findall(code)}


class Mishap(NamedTuple):
    """What went wrong when a name's cell last ran, and the `value` that the name was left with."""

    advice: str
    value: object
    left_over: bool


class CellWatcher:
    """Follows the cells that one IPython shell runs."""

    def __init__(self, shell: Any) -> None:
        self.namespace: dict[str, Any] = shell.user_ns
        self.before = dict(self.namespace)  # The names as they were when the running cell began.
        self.homes: dict[str, str | None] = {}  # For each name, the id of the cell that set it.
        self.mishaps: dict[str, Mishap] = {}
        shell.events.register("pre_run_cell", self.on_start)
        shell.events.register("post_run_cell", self.on_end)

    def _names_of(self, cell: Any) -> set[str]:
        """Return the names that a cell defines, or did when it last ran."""
        before = {name for name, home in self.homes.items() if home and home == cell.cell_id}
        return names_defined(cell.raw_cell) | before

    def on_start(self, cell: Any) -> None:
        self.before = dict(self.namespace)
        for name in self._names_of(cell):
            self.mishaps.pop(name, None)

    def on_end(self, result: Any) -> None:
        if result is None:  # The run was cancelled before it began.
            return
        cell, now = result.info, self.namespace
        error = result.error_before_exec or result.error_in_exec
        changed = {name for name in now if now[name] is not self.before.get(name, self)}
        words = set(re.findall(r"\w+", re.sub("#.*", "", cell.raw_cell)))
        for name in (self._names_of(cell) | changed) & now.keys():
            left_over = name not in changed
            if not left_over:
                self.homes[name] = cell.cell_id
            if error is not None:
                self.mishaps[name] = Mishap(_failed(name, error, left_over), now[name], left_over)
            elif left_over and name not in words:
                advice = f"`{name}` is left over from an earlier run: its cell does not define it."
                self.mishaps[name] = Mishap(advice, now[name], left_over)
        self.before = {}


def _failed(name: str, error: BaseException, left_over: bool) -> str:
    failure = f"The last run of the cell with `{name}` failed ({type(error).__name__})"
    if left_over:
        return f"{failure}, so `{name}` is left over from an earlier run. Mend it and run it again."
    return f"{failure}. This verdict is on `{name}` as it stood at that point."


# Where IPython has not been imported, no notebook is running.
_shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
_watcher = CellWatcher(_shell) if _shell else None


def in_notebook() -> bool:
    return _watcher is not None


def last_mishap(name: str, candidate: object) -> Mishap | None:
    """Say what went wrong in the last run of the cell that made `candidate`, if anything did."""
    mishap = _watcher.mishaps.get(name) if _watcher else None
    return mishap if mishap and mishap.value is candidate else None
