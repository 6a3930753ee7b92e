"""The traversal that the built-in passes share. It loops, so no program is too deep for it."""

from collections import Counter
from collections.abc import Callable
from typing import TypeGuard, TypeVar, cast

from minitvm.ir.guards import require_node
from minitvm.ir.nodes import Call, Expr, Function, Let, Op, Var

E = TypeVar("E", bound=Expr)


def is_primitive(node: Expr) -> TypeGuard[Function]:
    """Tell whether a node is a primitive function."""
    return isinstance(node, Function) and node.is_primitive


def calls(node: Expr, *ops: Op) -> TypeGuard[Call]:
    """Tell whether a node is a call of one of these very operators."""
    return isinstance(node, Call) and node.op in ops


def op_name(node: Expr) -> str | None:
    """Return the name of the operator that a node calls, for a reader. To compare, use `calls`."""
    return node.op.name if isinstance(node, Call) and isinstance(node.op, Op) else None


def post_order(expr: Expr, *, enter_primitives: bool = True) -> list[Expr]:
    """List every node once, each after all of its children."""
    require_node(expr)
    order: dict[Expr, None] = {}  # A dict keeps its keys in order, and each only once.
    opened: set[Expr] = set()
    # We come to a node twice: first to put its children on the stack above it, and then, when
    # they have all been listed, to list the node itself.
    stack = [expr]
    while stack:
        node = stack[-1]
        if node in opened:
            order[stack.pop()] = None
        else:
            opened.add(node)
            if enter_primitives or node is expr or not is_primitive(node):
                stack += reversed(node.children())
    return list(order)


def use_counts(expr: Expr) -> Counter[Expr]:
    """Count the edges that lead to each node. A variable's binder counts as one."""
    return Counter([child for node in post_order(expr) for child in node.children()])


def rewrite(expr: E, rule: Callable[[Expr, Expr], Expr]) -> E:
    """Rebuild a program from the leaves up, replacing each node with `rule(old, new)`.

    `old` is the node as it was. `new` is that node with its children already replaced, and is
    `old` itself if none of them changed. A shared node is rewritten once, and so stays shared.
    A primitive function is a finished kernel: the rule sees it, but nothing inside it.
    If the rule replaces a `let`'s variable with a value, only the body of that `let` remains.
    """
    done: dict[Expr, Expr] = {}
    for old in post_order(expr, enter_primitives=False):
        new = old
        if old is expr or not is_primitive(old):
            children = old.children()
            replaced = tuple([done[child] for child in children])
            if isinstance(old, Let) and not isinstance(done[old.var], Var):
                new = done[old.body]
            elif replaced != children:
                new = old.with_children(replaced)
        done[old] = rule(old, new)
    return cast(E, done[expr])
