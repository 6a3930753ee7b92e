"""Showing Python source: the learner's own, or a few lines of the installed compiler."""

import inspect
import textwrap
from pathlib import Path
from typing import Any

from minitvm.views.outputs import Panel
from minitvm.views.panels import column, listing

_PACKAGE = Path(__file__).parents[1]


def source_text(code: Any) -> str:
    """Return the source of a Python function or class, also of one defined in a notebook."""
    try:
        return textwrap.dedent(inspect.getsource(code))
    except (OSError, TypeError):
        if not inspect.isclass(code):
            return f"# Python has not kept the source of {getattr(code, '__name__', 'this')}.\n"
    # A notebook keeps the source of functions, but not of the class round them.
    bases = ", ".join(base.__name__ for base in code.__bases__ if base is not object)
    methods = [source_text(method) for method in vars(code).values() if inspect.isroutine(method)]
    body = textwrap.indent("\n".join(methods) or "...\n", "    ")
    return f"class {code.__name__}{f'({bases})' if bases else ''}:\n{body}"


def source(code: Any, first: str = "", last: str = "") -> Panel:
    """Show a function, class or module of minitvm's as it is installed, under its file's name.

    To show only a part, give a piece of its `first` line and a piece of its `last`.
    """
    lines = source_text(code).splitlines()
    start = _line_with(first, lines, 0) if first else 0
    end = _line_with(last, lines, start) + 1 if last else len(lines)
    file = Path(inspect.getfile(inspect.unwrap(code)))
    name = file.relative_to(_PACKAGE.parent) if file.is_relative_to(_PACKAGE) else Path(file.name)
    return column(listing(textwrap.dedent("\n".join(lines[start:end]))), title=name.as_posix())


def _line_with(piece: str, lines: list[str], start: int) -> int:
    for number in range(start, len(lines)):
        if piece in lines[number]:
            return number
    raise ValueError(f"No line of this source, from line {start + 1} on, holds {piece!r}.")
