"""Walking and rebuilding formulas. Like `ir/traversal.py`, it loops, and visits a node once."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from operator import is_
from typing import TypeGuard

from minitvm.loops.scalars import Apply, Reduce, Scalar, shared


def is_branching(node: Scalar) -> TypeGuard[Apply]:
    """Tell whether a node is an `if_then_else`, of whose two sides only one is computed."""
    return isinstance(node, Apply) and node.op == "if_then_else"


def post_order(
    formula: Scalar, *, done: Container[Scalar] = frozenset(), enter_branches: bool = True
) -> list[Scalar]:
    """List each node that is not yet `done`, after its children."""
    order: dict[Scalar, None] = {}
    opened: set[Scalar] = set()
    stack = [formula]
    while stack:
        node = stack[-1]
        if node in opened:
            order[stack.pop()] = None
        elif node in done:
            stack.pop()
        else:
            opened.add(node)
            stack += node.args[:1] if is_branching(node) and not enter_branches else node.args[::-1]
    return list(order)


def with_args(node: Scalar, args: Sequence[Scalar]) -> Scalar:
    """Return a node like this one, with other children."""
    return node if all(map(is_, node.args, args)) else shared(replace(node, args=tuple(args)))


def rewrite(formula: Scalar, rule: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """Rebuild a formula with `rule(old, new)` for each node. `new` has the rebuilt children."""
    done: dict[Scalar, Scalar] = {}
    for old in post_order(formula):
        done[old] = rule(old, with_args(old, [done[arg] for arg in old.args]))
    return done[formula]


def substitute(formula: Scalar, values: Mapping[Scalar, Scalar]) -> Scalar:
    """Put values in the place of some of a formula's nodes."""
    return rewrite(formula, values.get)


def reductions(formula: Scalar, *, enter_branches: bool = True) -> list[Reduce]:
    """List a formula's sums and maxima."""
    nodes = post_order(formula, enter_branches=enter_branches)
    return [node for node in nodes if isinstance(node, Reduce)]
