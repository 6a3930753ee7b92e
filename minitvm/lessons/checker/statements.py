"""The global names that each statement of a notebook's cell sets and reads."""

import ast
import re
import symtable
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

_COMPREHENSIONS = ("listcomp", "setcomp", "dictcomp", "genexpr")


class Statement(NamedTuple):
    """A statement at the top level of a cell. Its `code` ignores comments and layout."""

    code: str
    sets: frozenset[str] = frozenset()
    reads_now: frozenset[str] = frozenset()
    reads_later: frozenset[str] = frozenset()  # Read whenever one of its functions is called.
    may_mutate: bool = False


def statements(cell: str, to_python: Callable[[str], str], before_line: int) -> list[Statement]:
    """List the statements that end before a line. Code with a syntax error has none."""
    try:
        with warnings.catch_warnings(action="ignore"):  # IPython gives them once already.
            # Under a cell magic such as `%%time` there is Python.
            nodes = ast.parse(to_python(re.sub(r"\A(\s*)%%.*", r"\1", cell))).body
            return [describe(node) for node in nodes if (node.end_lineno or 0) < before_line]
    except (SyntaxError, RecursionError):
        return []


def describe(node: ast.stmt) -> Statement:
    """Say what one statement sets and reads."""
    code = ast.unparse(node)
    scope = symtable.symtable(code, "cell", "exec")
    sets = {x.get_name() for x in scope.get_symbols() if x.is_assigned() or x.is_imported()}
    if isinstance(node, ast.Import | ast.ImportFrom):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            sets = set(dir(sys.modules.get(node.module or "")))
        return Statement("import", frozenset(sets))  # Importing one more name changes no other.
    reads = list(_reads(scope))
    now = {name for name, later in reads if not later}
    return Statement(
        code,
        frozenset(sets),
        frozenset(now | sets if isinstance(node, ast.AugAssign) else now),
        frozenset(name for name, later in reads if later),
        may_mutate=not sets or isinstance(node, ast.For),
    )


def _reads(scope: symtable.SymbolTable, later: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each global name that is read, and whether that waits until a function is called."""
    later |= scope.get_type() == "function" and scope.get_name() not in _COMPREHENSIONS
    for symbol in scope.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name(), later
    for inner in scope.get_children():
        yield from _reads(inner, later)
