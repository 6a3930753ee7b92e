"""Tidying indices, and removing the tests whose outcome the bounds already tell.

After `j` is split by 16, a read of `W[j // 16, j % 16]` has `j_outer * 16 + j_inner` for each `j`.
Here it becomes `W[j_outer, j_inner]`, and only then can we see that it reads neighbours.
"""

from collections import ChainMap
from math import gcd

from minitvm.errors import MAX_BRANCH_NESTING, MAX_OPERATIONS, LimitError
from minitvm.loops.bounds import Bounds
from minitvm.loops.linear import Linear
from minitvm.loops.scalars import INDEX, Apply, Const, Scalar, const
from minitvm.loops.statements import Block, For, If, Store
from minitvm.loops.traversal import is_branching, post_order, with_args

Done = ChainMap[Scalar, Scalar]
"""The simple form of each node met so far. What is found inside a branch holds only there."""


class Simplifier:
    """Simplifies one stage, and refuses one that would be too much code."""

    def __init__(self) -> None:
        self.operations = 0
        self.copies = 1  # How many times the unrolled loops around this place repeat it.

    def block(self, statements: Block, bounds: Bounds) -> Block:
        """Simplify statements, at a place where `bounds` hold."""
        result: Block = []
        for statement in statements:
            match statement:
                case For(var, kind, body):
                    outside = self.copies
                    self.copies *= var.extent if kind == "unrolled" else 1
                    result.append(For(var, kind, self.block(body, bounds)))
                    self.copies = outside
                case If(condition, body):
                    test = self.formula(condition, bounds, Done())
                    if not isinstance(test, Const):
                        result.append(If(test, self.block(body, bounds.assuming(test))))
                    elif test.value:
                        result += self.block(body, bounds)
                case Store(tensor, indices, value):
                    done = Done()
                    place = tuple(self.formula(index, bounds, done) for index in indices)
                    result.append(Store(tensor, place, self.formula(value, bounds, done)))
                case _:
                    result.append(statement)
        return result

    def formula(self, formula: Scalar, bounds: Bounds, done: Done) -> Scalar:
        """Simplify a formula, from its leaves up."""
        if len(done.maps) - 1 > MAX_BRANCH_NESTING:  # Each branch adds a map to the first.
            raise LimitError(f"if_then_else is nested past the limit of {MAX_BRANCH_NESTING}.")
        for node in post_order(formula, done=done, enter_branches=False):
            self.operations += self.copies
            check_operations(self.operations)
            if is_branching(node):
                done[node] = self.branches(node, bounds, done)
            else:
                done[node] = simpler(with_args(node, [done[arg] for arg in node.args]), bounds)
        return done[formula]

    def branches(self, node: Apply, bounds: Bounds, done: Done) -> Scalar:
        """Simplify each side of an `if_then_else` with what is known on that side."""
        test, (_, then, otherwise) = done[node.args[0]], node.args
        if isinstance(test, Const):
            return self.formula(then if test.value else otherwise, bounds, done.new_child())
        then = self.formula(then, bounds.assuming(test), done.new_child())
        otherwise = self.formula(otherwise, bounds.assuming(test, False), done.new_child())
        return with_args(node, [test, then, otherwise])


def check_operations(count: int) -> None:
    """Refuse a compute that would take LLVM too long."""
    if count > MAX_OPERATIONS:
        raise LimitError(
            "With its loops unrolled and its branches written out, this compute is past the limit "
            f"of {MAX_OPERATIONS:,} operations."
        )


def simpler(node: Scalar, bounds: Bounds) -> Scalar:
    """Simplify one node, whose children are simple already."""
    match node:
        case Apply(
            "&" | "|" as op, dtype="bool", args=(Const() as known, x) | (x, Const() as known)
        ):
            return x if known.value == (op == "&") else known
        case Apply(dtype="bool"):
            outcome = bounds.decide(node)
            return node if outcome is None else const(outcome, "bool")
        case Apply("maximum" | "minimum" as op, dtype="index", args=(a, b)):
            if (outcome := bounds.decide(a >= b)) is not None:
                return a if outcome == (op == "maximum") else b
        case Apply("//" | "%" as op, dtype="index", args=(a, Const(n))) if n > 0:
            quotient, remainder = _divide(bounds.linear(a), n, bounds)
            node = (quotient if op == "//" else remainder).formula()
    if node.dtype != INDEX:
        return node
    low, high = bounds.of(node)
    is_fixed = low == high and not isinstance(node, Apply)
    return const(low) if is_fixed else bounds.linear(node).formula()


def _divide(dividend: Linear, n: int, bounds: Bounds) -> tuple[Linear, Linear]:
    """Return the quotient and the remainder, with as little left to divide as we can."""
    whole, rest = dividend.take_multiples(n)
    low, high = bounds.of_sum(rest)
    if low // n == high // n:  # With j < 16, (i * 16 + j) // 16 is i.
        return whole + low // n, rest + -(low // n * n)
    for step in sorted({gcd(factor, n) for factor in rest.terms.values()} - {1}):
        coarse, fine = rest.take_multiples(step)
        low, high = bounds.of_sum(fine)
        if fine.terms and low >= 0 and high < step:  # With j < 16, (i * 16 + j) // 32 is i // 2.
            quotient, remainder = _divide(coarse, n // step, bounds)
            return whole + quotient, remainder * step + fine
    return whole + Linear({rest.formula() // n: 1}), Linear({rest.formula() % n: 1})
