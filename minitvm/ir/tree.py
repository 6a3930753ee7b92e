"""A tree that grows at its leaves and finds common ancestors quickly.

Scopes form such a tree, and so do the post-dominators that fusion needs.
"""

from typing import Self


class TreeNode:
    """A node of the tree.

    A chain of 100,000 `let`s makes a tree that deep, so climbing one parent at a time would take
    quadratic time in all. Each node therefore also has a `jump` to a farther ancestor, at
    distances (1, 3, 7, 15, ...) that bring any ancestor within a logarithmic number of steps.
    """

    def __init__(self, parent: Self | None) -> None:
        self.parent: Self = parent or self
        self.jump: Self = self.parent
        self.depth: int = parent.depth + 1 if parent else 0
        if parent:
            far = parent.jump
            if parent.depth - far.depth == far.depth - far.jump.depth:
                self.jump = far.jump

    def ancestor_at(self, depth: int) -> Self:
        """Climb to the given depth."""
        node = self
        while node.depth > depth:
            node = node.jump if node.jump.depth >= depth else node.parent
        return node

    def is_within(self, other: Self) -> bool:
        """Tell whether `other` is this node or one of its ancestors."""
        return self.ancestor_at(other.depth) is other

    def common_ancestor(self, other: Self) -> Self:
        """Return the deepest node that both are within."""
        if other is self:
            return self
        a, b = self.ancestor_at(other.depth), other.ancestor_at(self.depth)
        while a is not b:
            a, b = (a.parent, b.parent) if a.jump is b.jump else (a.jump, b.jump)
        return a
