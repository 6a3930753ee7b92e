"""Which calls to fuse.

>>> import minitvm as mt
>>> mod = mt.parse('''fn (%x: Tensor[(2, 3), float32], %w: Tensor[(4, 3), float32]) {
...   %0 = nn.dense(%x, %w, units=4);
...   %1 = exp(%0);
...   %2 = tanh(%0);
...   %3 = add(%1, %2);
...   sum(%3)
... }''')
>>> groups = find_groups(mod["main"], mt.infer_type(mod))
>>> [[call.op.name for call in group] for group in groups]
[['nn.dense', 'exp', 'tanh', 'add'], ['sum']]

A group becomes one kernel with one result, so no other value in it may be needed outside. The
`nn.dense` cannot join the `exp` alone, because the `tanh` needs its value too. But both roads from
it meet again at the `add`. The nearest node that every road from a node to the result goes through
is that node's *post-dominator*. Taking a node, its post-dominator and all between them leaves no
value that is needed outside.

So each node starts in a group of its own, and then asks to join its post-dominator's. The three
rules below decide, by the operators' patterns (`ir/patterns.py`). From easiest to hardest they are

    ELEMENTWISE < BROADCAST < INJECTIVE < REDUCTION < ANCHOR < OPAQUE

We call the first two *cheap*. An *anchor* is heavy work, such as the `nn.dense`. All on its way is
cheap, so it may join, and the group then counts as an anchor itself. When the `add` asks to join
the `sum`, it is refused: an anchor takes only cheap followers.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

from minitvm.ir import (
    Call,
    Expr,
    Function,
    Op,
    Pattern,
    TensorType,
    Tuple,
    TupleGetItem,
    Type,
    post_order,
)
from minitvm.ir.traversal import is_primitive
from minitvm.ir.tree import TreeNode
from minitvm.ops.placeholder import Placeholder

MAX_GROUP = 256
"""Nodes in one group. TVM has a limit of the same size, and it keeps the search linear."""


@dataclass(eq=False)
class Group:
    """Nodes that will be one kernel. It has its last node's pattern, unless it holds an anchor."""

    pattern: Pattern
    members: list[Expr]


@dataclass
class Route:
    """What lies on the way from a `node` to its post-dominator, the `sink`.

    `between` is about the nodes on the way, and `reading` about the edges. An `add` is a broadcast
    node, but its edge from an operand that it does not stretch is elementwise. The comments give
    the values for the `nn.dense` above.
    """

    node: Expr
    sink: Expr
    start: Pattern  # The pattern of the node's group: ANCHOR.
    between: Pattern  # The hardest of the groups on the way, `exp`'s and `tanh`'s: ELEMENTWISE.
    end: Pattern  # The pattern of the sink's group: BROADCAST.
    reading: Pattern  # The hardest way in which a value on the way is read: ELEMENTWISE.


def anchors_and_cheap_calls_join(route: Route) -> bool:
    """An anchor takes its elementwise followers, and a cheap call joins what comes after it."""
    if isinstance(route.sink, Tuple):
        return False
    if route.start == Pattern.ANCHOR:
        followers_are_cheap = max(route.between, route.end) <= Pattern.BROADCAST
        return followers_are_cheap and route.reading == Pattern.ELEMENTWISE
    return (
        route.start <= Pattern.BROADCAST
        and route.reading <= Pattern.REDUCTION  # An anchor would read each element many times.
        and route.between <= Pattern.INJECTIVE
        and route.end != Pattern.OPAQUE
    )


def injective_calls_join(route: Route) -> bool:
    """An injective call, or a tuple, joins if nothing on the way is harder than injective."""
    injective = route.start == Pattern.INJECTIVE or isinstance(route.node, Tuple)
    clear = max(route.between, route.end) <= Pattern.INJECTIVE
    return injective and clear and not isinstance(route.sink, Tuple)


def fields_join_their_tuple(route: Route) -> bool:
    """A tuple that has joined its user, as `concatenate`'s does, takes its fields along."""
    hardest = max(route.start, route.between, route.end)
    return isinstance(route.sink, Tuple) and hardest <= Pattern.INJECTIVE


def find_groups(function: Function, types: Mapping[Expr, Type]) -> list[list[Expr]]:
    """List the groups that hold a call, each with its members in post-order."""
    graph = _Graph(function, types)
    # Anchors choose first. Or else an injective call could take a follower that an anchor wants.
    for rule in anchors_and_cheap_calls_join, injective_calls_join, fields_join_their_tuple:
        for node in graph.group:
            graph.try_joining(node, rule)
    members: dict[Group, list[Expr]] = {}
    for node, group in graph.group.items():
        members.setdefault(group, []).append(node)
    return [nodes for nodes in members.values() if any(isinstance(node, Call) for node in nodes)]


class _Graph:
    """A function's nodes, in three tables.

    `group[node]` is the group that a node is in so far. Only nodes that can be fused have one.
    `users[node]` lists the nodes that read it: for the `nn.dense` above, the `exp` and the `tanh`.
    `post_dominator[node]` is there if it can be fused too: for the `nn.dense`, the `add`.
    """

    def __init__(self, function: Function, types: Mapping[Expr, Type]) -> None:
        self.types = types
        self.group: dict[Expr, Group] = {}
        self.users: dict[Expr, list[Expr]] = {}
        for node in post_order(function, enter_primitives=False):
            if (pattern := self.pattern(node)) is not None:
                # Until it joins its user, a tuple stops whatever would fuse through it.
                pattern = Pattern.OPAQUE if isinstance(node, Tuple) else pattern
                self.group[node] = Group(pattern, [node])
            for child in () if is_primitive(node) else node.children():
                self.users.setdefault(child, []).append(node)
        self.post_dominator = self.find_post_dominators()

    def find_post_dominators(self) -> dict[Expr, Expr]:
        """Build a tree, from the result backwards, in which a node's parent is its post-dominator.

        Every road from a node starts at one of its users. So the roads all meet at the nearest
        common ancestor of those users. The root stands for every user that cannot be fused.
        """
        outside = TreeNode(None)
        place_of: dict[Expr, TreeNode] = {}
        node_at: dict[TreeNode, Expr] = {}
        for node in reversed(self.group):
            users = [place_of.get(user, outside) for user in self.users[node]]
            place_of[node] = TreeNode(reduce(TreeNode.common_ancestor, users))
            node_at[place_of[node]] = node
        return {n: node_at[at.parent] for n, at in place_of.items() if at.parent is not outside}

    def pattern(self, node: Expr) -> Pattern | None:
        """Return a node's pattern, or None if it takes no part in fusion."""
        if isinstance(node, Call) and isinstance(node.op, Op):
            return None if isinstance(node.op, Placeholder) else node.op.pattern
        if isinstance(node, Tuple | TupleGetItem):
            whole = self.types[node if isinstance(node, Tuple) else node.tuple_value]
            if whole.nesting == 1:  # It holds only tensors.
                return Pattern.INJECTIVE
        return None

    def reading(self, node: Expr, user: Expr) -> Pattern:
        """Say how a user reads a node. A broadcast that stretches nothing is elementwise."""
        pattern, source, result = self.pattern(user), self.types[node], self.types[user]
        assert pattern is not None
        if isinstance(source, TensorType) and isinstance(result, TensorType):
            keeps_shape = source.shape == result.shape
            return Pattern.ELEMENTWISE if pattern == Pattern.BROADCAST and keeps_shape else pattern
        return pattern

    def try_joining(self, node: Expr, rule: Callable[[Route], bool]) -> None:
        """Merge the groups from a node to its post-dominator, if the rule allows it."""
        sink = self.post_dominator.get(node)
        if sink is None or self.group[node] is self.group[sink]:
            return
        path, found, reading = [node], {node, sink}, Pattern.ELEMENTWISE
        for step in path:  # The list grows as we walk along it.
            for user in self.users[step]:
                reading = max(reading, self.reading(step, user))
                if user not in found:
                    found.add(user)
                    path.append(user)
                if len(path) > MAX_GROUP:
                    return
        start, end = self.group[node].pattern, self.group[sink].pattern
        between = max([self.group[step].pattern for step in path[1:]], default=Pattern.ELEMENTWISE)
        groups = {self.group[step] for step in found}
        fits = sum(len(group.members) for group in groups) <= MAX_GROUP
        if fits and rule(Route(node, sink, start, between, end, reading)):
            self.merge(groups, start if start == Pattern.ANCHOR else end)

    def merge(self, groups: set[Group], pattern: Pattern) -> None:
        """Move all the members into the largest of the groups."""
        largest = max(groups, key=lambda group: len(group.members))
        largest.pattern = pattern
        for group in groups - {largest}:
            largest.members += group.members
            self.group.update(dict.fromkeys(group.members, largest))
