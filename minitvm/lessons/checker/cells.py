"""Watching a notebook's cells run, to know whether an answer is the code on the page.

A kernel keeps a name after the statement that set it has been changed or deleted, or has failed.
So we note which statements each name's value came from, and which ones each cell held when it last
ran. No value is touched.
"""

import re
import sys
import traceback
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from minitvm.lessons.checker.statements import Statement, statements

_DEFINITION = re.compile(r"^(?:def|class|%%relay) +(\w+)|^(\w+) *(?::.*)?=(?!=)", re.MULTILINE)

Origin = tuple[str, Statement]
"""A name, and a statement that set it."""


def names_defined(code: str) -> set[str]:
    """Return the names that a cell means to define, even if it has a syntax error."""
    return {"".join(groups) for groups in _DEFINITION.findall(code)}


class Mishap(NamedTuple):
    """What a learner should know of an answer. One that is `left_over` cannot be judged."""

    advice: str
    left_over: bool = True


class CellWatcher:
    """Follows the cells that one IPython shell runs."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.namespace: dict[str, Any] = shell.user_ns
        self.page: dict[object, set[tuple[str, str]]] = {}  # By cell: each name set, and its code.
        self.origins: dict[str, set[Origin]] = {}  # By name: all that its value was made from.
        self.failures: dict[str, tuple[object, Mishap]] = {}  # By name: its cell, which failed.
        self._begin(object())
        shell.events.register("pre_run_cell", self.on_start)
        shell.events.register("post_run_cell", self.on_end)

    def _begin(self, cell: object) -> None:
        self.cell, self.set_before = cell, {name for name, _ in self.page.get(cell, ())}
        self.values_before, self.origins_before = dict(self.namespace), self.origins

    def on_start(self, info: Any) -> None:
        request = getattr(self.shell, "parent_header", {})  # Only a kernel's shell has one.
        for deleted in request.get("metadata", {}).get("deletedCells", ()):
            self.page.pop(deleted, None)
        self._begin(info.cell_id or object())
        self._record(info.raw_cell)  # The cell may call a check before it ends.

    def on_end(self, result: Any) -> None:
        if result is None:  # The run was cancelled before it began.
            return
        source, error = result.info.raw_cell, result.error_before_exec or result.error_in_exec
        made = self._record(source, _failing_line(error) if error else sys.maxsize)
        for name in self.origins.keys() - made:
            if self.namespace.get(name) is not self.values_before.get(name):
                del self.origins[name]  # It was set in a way that we cannot read, or deleted.
        for name in (self.set_before | names_defined(source)) if error else ():
            self.failures[name] = self.cell, _failed(name, error, left_over=name not in made)
        self.values_before = {}

    def _record(self, source: str, before_line: int = sys.maxsize) -> set[str]:
        """Note that the running cell gets as far as a line. Return the names that it sets."""
        if source.lstrip().startswith("%%relay"):
            whole = Statement(source, frozenset(names_defined(source)))
            ran = [whole] if before_line == sys.maxsize else []
        else:
            ran = statements(source, self.shell.transform_cell, before_line)
        self.origins, made = dict(self.origins_before), set[str]()
        for statement in ran:
            used = self.all_origins(statement.reads_now)
            for name in statement.sets:
                self.origins[name] = used | {(name, statement)}
            for name in (made & statement.reads_now) if statement.may_mutate else ():
                self.origins[name] = self.origins[name] | used
            made |= statement.sets
        self.page[self.cell] = {(name, each.code) for each in ran for name in each.sets}
        for name, (cell, _) in list(self.failures.items()):
            if name in made or cell == self.cell:
                del self.failures[name]
        return made

    def all_origins(self, names: Iterable[str]) -> set[Origin]:
        """Collect the origins of some names, and of the names that their functions read."""
        found: set[Origin] = set()
        pending = list(names)
        for name in pending:
            for origin in self.origins.get(name, set()) - found:
                found.add(origin)
                pending += origin[1].reads_later
        return found

    def mishap(self, name: str) -> Mishap | None:
        """Say how a name's value is not what the page gives it, or that its cell failed."""
        _, failure = self.failures.get(name, (None, None))
        on_page = set().union(*self.page.values())
        gone = {x for x, made_by in self.all_origins([name]) if (x, made_by.code) not in on_page}
        if not gone or (failure and failure.left_over):
            return failure
        if name in gone:
            advice = "is left over from an earlier run: its cell does not define it."
            return Mishap(f"`{name}` {advice}")
        return Mishap(
            f"`{name}` uses a `{min(gone)}` that is left over from an earlier run: the code that "
            "made it has since been changed or deleted, or has failed. Define it if it is missing, "
            f"and then run the cell with `{name}` again."
        )


def _failing_line(error: BaseException) -> int:
    """Return the line of the running cell at which an error arose, or 0 if the cell never began."""
    frames = traceback.walk_tb(error.__traceback__)
    return next((line for frame, line in frames if frame.f_code.co_name == "<module>"), 0)


def _failed(name: str, error: BaseException, left_over: bool) -> Mishap:
    failure = f"The last run of the cell with `{name}` failed ({type(error).__name__})"
    if left_over:
        advice = f"`{name}` is left over from an earlier run. Mend it and run it again."
        return Mishap(f"{failure}, so {advice}")
    return Mishap(f"{failure}. This verdict is on `{name}` as it stood at that point.", False)


def keep_line_numbers(shell: Any) -> None:
    """Put back the blank lines that IPython strips from the top of a cell, and so miscounts."""
    blank: list[str] = []

    def count(lines: list[str]) -> list[str]:
        blank[:] = ["\n" for _ in takewhile(str.isspace, lines)]
        return lines

    shell.input_transformers_cleanup.insert(0, count)
    shell.input_transformers_post.append(lambda lines: blank + lines)


# Where IPython has not been imported, no notebook is running.
_shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
_watcher = CellWatcher(_shell) if _shell else None
if _shell:
    keep_line_numbers(_shell)


def in_notebook() -> bool:
    """Tell whether checks are being called from the cells of a notebook, or of a web page."""
    return _watcher is not None or sys.platform == "emscripten"


def last_mishap(answer: str, candidate: object) -> Mishap | None:
    """Say what is amiss with the name that holds `candidate`, if anything. Try `answer` first."""
    if _watcher is None:
        return None
    names = [x for x in (answer, *_watcher.origins) if _watcher.namespace.get(x, ...) is candidate]
    return _watcher.mishap(names[0]) if names and candidate is not None else None
