"""Showing the place of a fault in a printed copy of the program."""

import re
from dataclasses import replace
from typing import TypeVar, cast

from minitvm.errors import Error, mark
from minitvm.ir import Expr, IRModule, Var, free_vars, post_order
from minitvm.ir.blame import Place
from minitvm.text.printer import Printer

E = TypeVar("E", bound=Expr)

# The printer puts these two signs round what is at fault.
_MARKED = re.compile("\x01(.*?)\x02")


def excerpt(place: Place) -> str:
    """Quote each line at fault, marked, after the two lines before it."""
    try:
        text = (
            _TwinPrinter(place).text
            if place.edges
            else MarkingPrinter(place.program, place.node).text
        )
    except Error:  # The program nests too deeply to be printed.
        return f"      | {place.node!r:.160}"
    marked = text.split("\n")
    lines = [_MARKED.sub(r"\1", line) for line in marked]
    found = [
        (row, match.start() - 2 * earlier, len(match[1]))
        for row, line in enumerate(marked)
        for earlier, match in enumerate(_MARKED.finditer(line))
    ]
    quoted, unquoted = [], 0
    for row, column, length in found[: len(place.edges) or 1]:
        quoted += [mark(lines[i], i + 1) for i in range(max(unquoted, row - 2), row)]
        quoted.append(mark(lines[row], row + 1, column, length))
        unquoted = row + 1
    return "\n".join(quoted)


class MarkingPrinter(Printer):
    """Puts the text of one node between the signs \\x01 and \\x02, wherever it stands."""

    def __init__(self, program: IRModule | Expr, marked: Expr) -> None:
        self.marked = marked
        super().__init__(program)

    def highlight(self, node: Expr, text: str) -> str:
        return f"\x01{text}\x02" if node is self.marked else text


class _TwinPrinter(Printer):
    """Marks a variable at some edges only, by printing a copy in which a twin stands at them."""

    def __init__(self, place: Place) -> None:
        assert isinstance(place.node, Var)
        self.place, self.twin = place, replace(place.node)
        program = place.program
        if isinstance(program, IRModule):
            super().__init__(IRModule({name: self.copy(f) for name, f in program.items()}))
        else:
            super().__init__(self.copy(program))

    def copy(self, root: E) -> E:
        copies: dict[Expr, Expr] = {}
        for node in post_order(root):
            children = [
                self.twin if (node, position) in self.place.edges else copies[child]
                for position, child in enumerate(node.children())
            ]
            copies[node] = node.with_children(children)
        return cast(E, copies[root])

    def free(self, expr: Expr) -> list[Var]:
        assert isinstance(self.place.program, Expr)
        return free_vars(self.place.program)

    def atom(self, node: Expr) -> str:
        if node is self.twin:
            return f"\x01{self.name(self.place.node)}\x02"
        return super().atom(node)
