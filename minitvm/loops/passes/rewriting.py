"""The walk that loop passes share: it applies one rule to every formula and statement."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from minitvm.errors import MAX_BRANCH_NESTING, MAX_OPERATIONS, Error, LimitError
from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.scalars import Const, Scalar
from minitvm.loops.statements import Block, For, If, Stage, Statement, Store
from minitvm.loops.traversal import is_branching, post_order, with_args

Loops = TypeVar("Loops", Kernel, Block)
Rule: TypeAlias = Callable[[Any, Bounds], Any]

Done = ChainMap[Scalar, Scalar]
"""What each node met so far has become. What is found inside a branch holds only there."""


def rewrite(loops: Loops, rule: Rule, bounds: type[Bounds] = Bounds) -> Loops:
    """Call `rule(node, bounds)` on each formula and statement of a kernel, from the inside out.

    The rule returns what is to take the node's place, or None to keep it. A list of statements may
    take the place of one. `bounds` knows the ranges there, given the conditions around the node.
    A list of statements, such as a loop's body, can be rewritten too.
    """
    if isinstance(loops, list):
        return Rewriter(rule).block(loops, bounds())  # type: ignore[return-value, unused-ignore]
    stages = [Stage(x.tensor, Rewriter(rule).block(x.body, bounds())) for x in stages_of(loops)]
    return replace(loops, stages=tuple(stages))


def stages_of(kernel: Kernel) -> tuple[Stage, ...]:
    """Return a kernel's stages, and refuse what is given to a loop pass by mistake."""
    if not isinstance(kernel, Kernel):
        raise Error(
            f"Expected a kernel, found {type(kernel).__name__}. A loop pass is for loops.build, "
            "and not for a graph. A network's loops are in exe.kernels[name].loops."
        )
    return kernel.stages


class Rewriter:
    """Rewrites one stage. A branch whose condition has become a constant is taken, or dropped."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.operations = rule, 0
        self.copies = 1  # How many times the unrolled loops around this place repeat it.

    def block(self, statements: Block, bounds: Bounds) -> Block:
        """Rewrite statements, at a place where `bounds` hold."""
        result: Block = []
        for statement in statements:
            if not isinstance(statement, Statement):
                advice = " Is a `*` missing before it?" if isinstance(statement, list) else ""
                raise Error(f"Expected a statement, found {type(statement).__name__}.{advice}")
            match statement:
                case For(var, kind, body):
                    outside = self.copies
                    self.copies *= var.extent if kind == "unrolled" else 1
                    statement = For(var, kind, self.block(body, bounds))
                    self.copies = outside
                case If(condition, body):
                    test = self.formula(condition, bounds, Done())
                    if isinstance(test, Const):
                        result += self.block(body, bounds) if test.value else []
                        continue
                    statement = If(test, self.block(body, bounds.assuming(test)))
                case Store(tensor, indices, value):
                    done = Done()
                    place = tuple(self.formula(index, bounds, done) for index in indices)
                    statement = Store(tensor, place, self.formula(value, bounds, done))
            new = self.apply(statement, bounds, Statement | list)
            result += new if isinstance(new, list) else [new]
        return result

    def formula(self, formula: Scalar, bounds: Bounds, done: Done) -> Scalar:
        """Rewrite a formula, from its leaves up."""
        if len(done.maps) - 1 > MAX_BRANCH_NESTING:  # Each branch adds a map to the first.
            raise LimitError(f"if_then_else is nested past the limit of {MAX_BRANCH_NESTING}.")
        for node in post_order(formula, done=done, enter_branches=False):
            self.operations += self.copies
            check_operations(self.operations)
            if is_branching(node):
                done[node] = self.branches(node, bounds, done)
            else:
                done[node] = self.apply(with_args(node, [done[arg] for arg in node.args]), bounds)
        return done[formula]

    def branches(self, node: Scalar, bounds: Bounds, done: Done) -> Any:
        """Rewrite each side of an `if_then_else` with what is known on that side."""
        test, (_, then, otherwise) = done[node.args[0]], node.args
        if isinstance(test, Const):
            return self.formula(then if test.value else otherwise, bounds, done.new_child())
        then = self.formula(then, bounds.assuming(test), done.new_child())
        otherwise = self.formula(otherwise, bounds.assuming(test, False), done.new_child())
        return self.apply(with_args(node, [test, then, otherwise]), bounds)

    def apply(self, node: Scalar | Statement, bounds: Bounds, expected: Any = Scalar) -> Any:
        """Ask the rule about one node, whose parts have been rewritten."""
        new = self.rule(node, bounds)
        if new is not None and not isinstance(new, expected):
            kind = "a formula, such as loops.const(1, dtype)," if expected is Scalar else "a list"
            raise Error(f"Expected {kind} in place of `{node!r:.60}`, found {new!r:.60}.")
        return node if new is None else new


def check_operations(count: int) -> None:
    """Refuse a compute that would take LLVM too long."""
    if count > MAX_OPERATIONS:
        raise LimitError(
            "With its loops unrolled and its branches written out, this compute is past the limit "
            f"of {MAX_OPERATIONS:,} operations."
        )
