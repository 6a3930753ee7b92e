"""Where each node is computed, and in what order.

A function's body, a `let`'s body and each branch of an `if` is a scope. A node may have users in
several scopes, and is still computed only once: in the innermost scope that encloses all of them.

>>> import minitvm as mt
>>> c, x = mt.var("c", dtype="bool"), mt.var("x", shape=())
>>> both, one = mt.exp(x), mt.tanh(x)
>>> mt.IRModule.from_expr(mt.If(c, both + one, both * both))
def @main(%c: bool, %x: float32) {
  %0 = exp(%x);
  if (%c) {
    %1 = tanh(%x);
    add(%0, %1)
  } else {
    multiply(%0, %0)
  }
}

Here there are three scopes within the function: its body, and inside that the two branches. Only
the first branch uses the `tanh`, so it is computed there, and only if that branch is taken. Both
branches use the `exp`. The innermost scope round both is the body, so it comes before the `if`.

`Scopes` finds each node's scope, and `Layout` turns that into lists of steps. The printer, the
interpreter, A-normal form and the VM's compiler all follow those lists, which is why they agree.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from minitvm.errors import MAX_NESTING, Error
from minitvm.ir.nodes import Constant, Expr, Function, GlobalVar, If, Let, Op, Var
from minitvm.ir.traversal import is_primitive, post_order
from minitvm.ir.tree import TreeNode

ATOMS = (Var, GlobalVar, Op, Constant)
"""The nodes that take no work to compute."""

HOLDERS = (Function, Let, If)
"""The nodes that have scopes inside them."""


class Scope(TreeNode):
    """A region of the program. It computes its `nodes` in order, and its value is `result`'s."""

    def __init__(self, parent: Scope | None, result: Expr) -> None:
        super().__init__(parent)
        self.result = result
        self.nodes: list[Expr] = []


class Scopes:
    """The scopes of an expression, in three tables.

    `order` lists the nodes, each after its children.
    `home[node]` is the scope that computes a node: for the `exp` above, the function's body.
    `opened[node]` lists the scopes directly inside a node: for the `if`, its two branches.
    """

    def __init__(self, expr: Expr, *, enter_primitives: bool = True) -> None:
        self.order = post_order(expr, enter_primitives=enter_primitives)
        self.home = {expr: Scope(None, expr)}
        self.opened: dict[Expr, list[Scope]] = {}
        # Going backwards, we come to a node after all its users, and so its home is settled.
        for node in reversed(self.order):
            if isinstance(node, HOLDERS):
                self._open(node, enter_primitives or node is expr)
            for child, scope in self.uses(node):
                # Each further use moves the child outwards, until its home encloses that one too.
                self.home[child] = scope.common_ancestor(self.home.get(child, scope))
        for node in self.order:
            if node in self.home:  # A variable that nothing uses has no home.
                self.home[node].nodes.append(node)

    def _open(self, node: Function | Let | If, enter_primitives: bool) -> None:
        """Make the scopes that lie directly inside a node."""
        results = [node.true_branch, node.false_branch] if isinstance(node, If) else [node.body]
        if enter_primitives or not is_primitive(node):
            self.opened[node] = [Scope(self.home[node], result) for result in results]

    def uses(self, node: Expr) -> list[tuple[Expr, Scope]]:
        """List the children whose values a node uses, each with the scope of that use."""
        if not isinstance(node, HOLDERS):
            return [(child, self.home[node]) for child in node.children()]
        # A primitive function that we do not enter has opened nothing.
        inner = [(scope.result, scope) for scope in self.opened.get(node, [])]
        if isinstance(node, Function):
            return inner
        return [(node.value if isinstance(node, Let) else node.cond, self.home[node]), *inner]

    def unshared_let_values(self) -> set[Expr]:
        """Find the values that a `let` binds, and that nothing else uses."""
        values = {node.value for node in self.opened if isinstance(node, Let)}
        uses = Counter(child for node in self.order for child in node.children() if child in values)
        return {value for value in values if uses[value] == 1}


class Bind(NamedTuple):
    """The step at which a `let` gives its variable its value."""

    let: Let


@dataclass
class Block:
    """Steps to take in order, after which `result` is known. A chain of `let`s is one block."""

    steps: list[Expr | Bind]
    result: Expr


class Layout:
    """A program laid out as nested blocks.

    `top` computes the whole expression. `blocks[node]` holds a function's body, an `if`'s two
    branches, or the inside of a `let` that is used as a value.
    """

    def __init__(self, expr: Expr, *, enter_primitives: bool = True) -> None:
        self.scopes = Scopes(expr, enter_primitives=enter_primitives)
        self.blocks: dict[Expr, list[Block]] = {}
        self.top = self._block(self.scopes.home[expr], [], 0)

    def _block(self, scope: Scope, steps: list[Expr | Bind], nesting: int) -> Block:
        """Add a scope's nodes to some first steps."""
        if nesting > MAX_NESTING:
            raise Error(
                f"Functions, branches and lets used as values nest past the limit of {MAX_NESTING}."
            )
        # A scope that ends in a `let` goes on in that `let`'s body. Following it in a loop keeps
        # a chain of any length flat.
        while isinstance(let := scope.result, Let) and self.scopes.home[let] is scope:
            steps += [self._step(node, nesting) for node in scope.nodes if node is not let]
            steps.append(Bind(let))
            [scope] = self.scopes.opened[let]
        steps += [self._step(node, nesting) for node in scope.nodes]
        return Block(steps, scope.result)

    def _step(self, node: Expr, nesting: int) -> Expr:
        """Lay out the blocks inside a node, if it has any, and return the node."""
        for scope in self.scopes.opened.get(node, []):
            first: list[Expr | Bind] = [Bind(node)] if isinstance(node, Let) else []
            self.blocks.setdefault(node, []).append(self._block(scope, first, nesting + 1))
        return node
