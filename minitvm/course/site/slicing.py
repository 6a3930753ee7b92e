"""Find the statements further up a page that a cell depends on, so that a browser runs no others.

Most cells only show something, and many need machine code or a library that a browser lacks.
"""

import ast
import warnings
from functools import cache
from typing import NamedTuple

from minitvm.lessons.checker.cells import names_defined
from minitvm.lessons.checker.statements import describe


class Cell(NamedTuple):
    """A cell's code. If the learner can edit it, it has a `key`, such as its exercise's id."""

    code: str
    key: str | None = None


class Piece(NamedTuple):
    """Code that is run whole or not at all. It sets or changes some names, and needs others."""

    cell: Cell
    makes: set[str]
    needs: set[str]


def _parse(code: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "cell", "exec")  # This finds errors that `parse` does not.
            return ast.parse(code).body
    except (SyntaxError, RecursionError):
        return []


def whole(cell: Cell) -> Piece:
    """Take a learner's cell as one piece, since a failure anywhere in it stops the rest."""
    makes, surely, now, later = names_defined(cell.code), set[str](), set[str](), set[str]()
    for node in _parse(cell.code):
        statement = describe(node)
        now |= statement.reads_now - surely
        later |= statement.reads_later
        makes |= statement.sets
        if not isinstance(node, ast.If | ast.For | ast.While | ast.Try | ast.Match):
            surely |= statement.sets
    return Piece(cell, makes, now | (later - surely))


@cache
def _statements(cell: Cell) -> list[Piece]:
    """Split a cell of ours. A statement such as `graph.add(x)` may change what the cell made."""
    pieces, made = [], set[str]()
    nodes = _parse(cell.code)
    if nodes and isinstance(nodes[-1], ast.Expr):
        nodes.pop()  # It only shows something.
    for node in nodes:
        statement = describe(node)
        changed = made & statement.reads_now if statement.may_mutate else set()
        needs = {*statement.reads_now, *statement.reads_later}
        if not isinstance(node, ast.With):  # Ours show an expected error.
            pieces.append(Piece(Cell(ast.unparse(node)), {*statement.sets, *changed}, needs))
        if not isinstance(node, ast.Import | ast.ImportFrom):
            made |= statement.sets
    return pieces


def needed_for(names: set[str], above: list[Cell]) -> list[Piece]:
    """List, in order, each piece that makes one of the names, or one that such a piece needs."""
    pieces = [x for cell in above for x in ([whole(cell)] if cell.key else _statements(cell))]
    while True:
        found = [piece for piece in pieces if piece.makes & names]
        more = names.union(*(piece.needs for piece in found))
        if more == names:
            return found
        names = more
