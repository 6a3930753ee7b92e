"""Tidying indices, and removing the tests whose outcome the bounds already tell.

After `j` is split by 16, a read of `W[j // 16, j % 16]` has `j_outer * 16 + j_inner` for each `j`.
Here it becomes `W[j_outer, j_inner]`, and only then can we see that it reads neighbours.
"""

from math import gcd

from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.linear import Linear
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import INDEX, Apply, Const, Scalar, const


def simplify(kernel: Kernel, bounds: type[Bounds] = Bounds) -> Kernel:
    """Write each index in its simplest form, and drop each guard that `bounds` can decide."""
    return rewrite(kernel, _simpler, bounds)


def _simpler(node: object, bounds: Bounds) -> Scalar | None:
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
    if not isinstance(node, Scalar) or node.dtype != INDEX:
        return None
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
