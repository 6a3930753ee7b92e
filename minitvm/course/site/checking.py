"""In the browser's worker: run a cell that the learner has edited, and check it if it is an answer.

Each run starts with no names, so a verdict rests only on the code that is on the page.
"""

import ast
import html
import importlib
import json
import linecache
from functools import partial
from types import FrameType
from typing import Any

from minitvm.budget import Budget, author
from minitvm.course.site.slicing import Cell, needed_for, whole
from minitvm.debug.report import Report
from minitvm.ir import Expr
from minitvm.lessons import Practice, declared
from minitvm.lessons.checker.attempt import attempt
from minitvm.lessons.checker.exercise import CHECK_STEPS

MAX_PRINTED = 20_000

_KEPT: list[dict[str, Any]] = []
"""The names of every run. To free a chain of thousands of nodes would overflow the stack."""


class _OwnLines(Budget):
    """Counts only the learner's lines. A cell may call a tool that takes many steps, and ends."""

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        is_own = author(frame.f_code.co_filename) == "learner"
        return super()._on_call(frame, event, arg) if is_own else None


def respond(request: str) -> str:
    """Answer `worker.js`, which sends a page's code cells as far as the one to run, as JSON."""
    *above, cell = (Cell(**each) for each in json.loads(request))
    lesson = importlib.import_module(f"minitvm.lessons.{str(cell.key).partition('.')[0]}")
    exercise = declared(lesson).get(str(cell.key))
    own = whole(cell)
    pieces = needed_for(own.needs | ({exercise.answer} - own.makes if exercise else set()), above)
    names: dict[str, Any] = {"__name__": "__main__"}
    _KEPT.append(names)

    shown: list[Report | str] = []
    for piece in pieces:
        if (failure := _run(piece.cell, names)[1]) is None:
            continue
        if piece.cell.key:
            headline = f"This uses your code for `{piece.cell.key}` further up the page."
            shown.append(Report(False, f"{headline} {failure.headline}", failure.rows))
        elif lacking := sorted(piece.makes & own.needs - names.keys()):
            headline = f"The line further up the page that makes `{lacking[0]}` fails here."
            shown.append(
                Report(False, headline, [{"The line": piece.cell.code}, *failure.rows[-1:]])
            )
    before = dict(names)
    outputs, failure = _run(cell, names)
    shown += outputs if failure is None else [*outputs, failure]

    verdict = None
    # As in a notebook, an answer that was defined before its cell failed is still judged.
    if exercise and (
        failure is None or names.get(exercise.answer) is not before.get(exercise.answer)
    ):
        missing = Report(False, f"Not yet. Your code has to define `{exercise.answer}`.")
        verdict = exercise(names[exercise.answer]) if exercise.answer in names else missing
        shown.append(verdict)
    return json.dumps(
        {
            "html": "".join(map(_html, shown)),
            "passed": verdict is not None and verdict.passed and not isinstance(verdict, Practice),
            "uses": [piece.cell.key for piece in [*pieces, own] if piece.cell.key],
        }
    )


def _run(cell: Cell, names: dict[str, Any]) -> tuple[list[Report | str], Report | None]:
    """Return what a cell printed and what it ended on, and a report if it failed."""
    value, fault, printed = attempt(
        partial(_execute, cell, names), CHECK_STEPS, _OwnLines, MAX_PRINTED
    )
    outputs = [x for x in (printed, value) if x not in ("", None)]
    return outputs, Report(False, fault.message, fault.rows) if fault else None


def _execute(cell: Cell, names: dict[str, Any]) -> Report | str | None:
    filename = cell.key or f"cell {hash(cell.code)}"
    linecache.cache[filename] = len(cell.code), None, cell.code.splitlines(keepends=True), filename
    tree = ast.parse(cell.code, filename)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(tree, filename, "exec"), names)
        return None
    exec(compile(ast.Module(tree.body[:-1], []), filename, "exec"), names)
    value = eval(compile(ast.Expression(last.value), filename, "eval"), names)
    if value is None or isinstance(value, Report):
        return value
    return (str(value) if isinstance(value, Expr) else repr(value))[:MAX_PRINTED]


def _html(shown: Report | str) -> str:
    if isinstance(shown, str):
        return f'<pre class="output">{html.escape(shown)}</pre>'
    return f'<div class="output report">{shown._repr_html_()}</div>'
