"""Saying where a fault is, without any text: an error carries the nodes that it blames.

Whoever has the text shows the place. `text/source.py` finds it in what the user wrote, and
`text/excerpts.py` in a printed copy of the program.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from minitvm.errors import Error
from minitvm.ir.analysis import binds, stray_uses
from minitvm.ir.conveniences import HOOKS
from minitvm.ir.module import IRModule
from minitvm.ir.nodes import Expr, Let, Var
from minitvm.ir.scopes import Scopes
from minitvm.ir.traversal import post_order

E = TypeVar("E", bound=Error)


class Edge(NamedTuple):
    """One of the places at which a shared node stands: `parent.children()[position]`."""

    parent: Expr
    position: int


@dataclass(frozen=True, eq=False, repr=False)
class Place:
    """The node at fault. A variable stands in many places, so `edges` may say which are meant."""

    program: IRModule | Expr
    node: Expr
    edges: tuple[Edge, ...] = ()

    def __str__(self) -> str:
        return str(HOOKS["excerpt"](self))


def blame(error: E, program: IRModule | Expr, node: Expr, edges: tuple[Edge, ...] = ()) -> E:
    """Give an error the place at fault, unless it has one."""
    if not error.place:
        error.place = Place(program, node, edges)
    return error


def use_edges(node: Expr) -> list[Edge]:
    """List the edges to the children whose values a node uses: all but those that it binds."""
    positions = (0, 2) if isinstance(node, Let) else range(len(binds(node)), len(node.children()))
    return [Edge(node, position) for position in positions]


def misplaced(expr: Expr, var: Var) -> tuple[Edge, ...]:
    """Find a variable's first two binders if it has several, and else a use outside its scope."""
    binders = [
        Edge(node, 1 if isinstance(node, Let) else position)
        for node in post_order(expr)
        for position, bound in enumerate(binds(node))
        if bound is var
    ]
    if len(binders) > 1:
        return tuple(binders[:2])
    user, number = next((user, n) for found, user, n in stray_uses(Scopes(expr)) if found is var)
    return (use_edges(user)[number],)
