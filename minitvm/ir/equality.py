"""Structural equality: whether two programs are the same but for the names of bound variables."""

from collections.abc import Mapping

from minitvm.ir.analysis import binds
from minitvm.ir.module import IRModule
from minitvm.ir.nodes import Call, Constant, Expr, Function, GlobalVar, Op, TupleGetItem, Var
from minitvm.ir.traversal import post_order


def structural_equal(a: IRModule | Expr, b: IRModule | Expr) -> bool:
    """Compare two modules or two expressions.

    Sharing counts: `add(s, s)` differs from the sum of two copies of `s`, which does the work
    twice. Annotations and attributes count too.
    An operator or a free variable equals only itself.
    """
    if isinstance(a, IRModule) and isinstance(b, IRModule):
        return a.keys() == b.keys() and all(structural_equal(a[name], b[name]) for name in a)
    return isinstance(a, Expr) and isinstance(b, Expr) and outline(a) == outline(b)


def constant_key(constant: Constant) -> tuple[object, ...]:
    """Identify a constant by its bits, so that NaN equals NaN, and 0.0 differs from -0.0."""
    return (constant.data.dtype, constant.data.shape, constant.data.tobytes())


def attrs_key(attrs: Mapping[str, object]) -> str:
    """Identify attributes by their text. `==` takes 0.0 for -0.0, but a division does not."""
    return repr(sorted(attrs.items()))


def outline(expr: Expr) -> tuple[object, ...]:
    """Describe the graph as a table, a row for each node, in which a child is its row number."""
    order = post_order(expr)
    bound = {var for node in order for var in binds(node)}
    rows: list[object] = []
    names: dict[Expr, object] = {}
    for node in order:
        if isinstance(node, Constant):
            names[node] = constant_key(node)
        elif isinstance(node, GlobalVar):
            names[node] = ("@", node.name_hint)
        elif isinstance(node, Op | Var) and node not in bound:
            names[node] = node
        else:
            names[node] = len(rows)
            children = [names[child] for child in node.children()]
            rows.append((type(node).__name__, details(node), *children))
    return (*rows, names[expr])


def details(node: Expr) -> object:
    """Return what a node holds besides its children."""
    match node:
        case Var():
            return node.type_annotation
        case Call():
            return attrs_key(node.attrs)
        case Function():
            return node.ret_type, attrs_key(node.attrs)
        case TupleGetItem():
            return node.index
    return None
