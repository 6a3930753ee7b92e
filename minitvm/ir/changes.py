"""What a pass changed.

A node never changes, so a pass that replaces one must also rebuild all that lies downstream of it.
Those copies are no change. To tell them apart, each old node is paired with the new node that
stands for it. What finds no partner was removed or added.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from minitvm.ir.equality import details
from minitvm.ir.module import IRModule
from minitvm.ir.nodes import Call, Constant, Expr, GlobalVar, Op, Var
from minitvm.ir.traversal import post_order

Graph = Mapping[Expr, list[Expr]]
"""Each node with its inputs, in post-order."""


class Changes(NamedTuple):
    """`rewired` maps an old node to its partner, if that takes other inputs."""

    removed: list[Expr]
    added: list[Expr]
    rewired: dict[Expr, Expr]


def changes(before: IRModule, after: IRModule) -> Changes:
    """Find the nodes that were removed, added or rewired."""
    old, new = _graph(before), _graph(after)
    partner = _partners(old, new)
    kept = set(partner.values())
    # The inputs that differ, although neither the old one has gone nor the new one has come.
    crossed = {
        node: [
            (was, now)
            for was, now in zip(old[node], new[partner[node]], strict=True)
            if was in partner and now in kept and partner[was] is not now
        ]
        for node in old
        if node in partner
    }
    moved = {each for node, pairs in crossed.items() if pairs for each in (node, partner[node])}
    # When two nodes trade places, a user of the pair has only followed them.
    rewired = [node for node, pairs in crossed.items() if not all(map(moved.issuperset, pairs))]
    return Changes(
        [node for node in old if node not in partner],
        [node for node in new if node not in kept],
        {node: partner[node] for node in rewired},
    )


def _graph(mod: IRModule) -> Graph:
    nodes = [node for f in mod.values() for node in post_order(f) if not isinstance(node, Op)]
    return {node: [c for c in node.children() if not isinstance(c, Op)] for node in nodes}


def _kind(node: Expr) -> object:
    """Say what a node is, apart from its inputs. The data of a large constant is never read."""
    match node:
        case Constant(data):
            return (data.dtype, data.tobytes()) if data.ndim == 0 else node
        case Var(name) | GlobalVar(name):
            return type(node), name, details(node)
    callee = node.op if isinstance(node, Call) and isinstance(node.op, Op) else None
    return type(node), callee, details(node), len(node.children())


def _partners(old: Graph, new: Graph) -> dict[Expr, Expr]:
    """Pair nodes of one kind, first those that have the most else in common."""
    partner = {node: node for node in old if node in new}
    taken = set(partner)
    graph = {**old, **new}
    kind = {node: _kind(node) for node in graph}
    # Two nodes get one `shape` if they are built alike from the leaves up. A node's `layer` is the
    # last untouched node that it depends on, which tells one layer of a network from the next.
    numbers: dict[object, int] = {}
    shape: dict[Expr, int] = {}
    layer = {node: i for i, node in enumerate(partner)}
    for node, inputs in graph.items():
        shape[node] = numbers.setdefault((kind[node], *map(shape.get, inputs)), len(numbers))
        layer.setdefault(node, max([layer[child] for child in inputs], default=-1))

    def pair(was: Expr, now: Expr) -> None:
        """Pair two nodes, and then their inputs, for as far as those are alike."""
        pending = [(was, now)]
        while pending:
            was, now = pending.pop()
            if was not in partner and now not in taken and kind[was] == kind[now]:
                partner[was] = now
                taken.add(now)
                pending += zip(old[was], new[now], strict=True)

    keys: list[Callable[[Expr], object]] = [
        shape.get,
        lambda node: (kind[node], layer[node], *map(kind.get, graph[node])),
        lambda node: (kind[node], layer[node]),
        kind.get,
    ]
    for key in keys:
        candidates: dict[object, list[Expr]] = defaultdict(list)
        for node in new:
            candidates[key(node)].append(node)
        for node in reversed(list(old)):  # Of like nodes, the outermost stand for each other.
            alike = candidates[key(node)]
            while alike and node not in partner:
                pair(node, alike.pop())
    return partner
