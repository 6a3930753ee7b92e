"""Legalization: writing the operations that no one instruction does rightly with those that do.

Afterwards no divisor can trap, and `//` and `%` have no negative operands, so that all three kinds
of division can round towards zero, as a CPU's does.
"""

from minitvm.loops.bounds import Bounds
from minitvm.loops.formulas import maximum, minimum, require, where
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.approximations import erf
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import INDEX, Apply, Const, Scalar, const, convert, kind, limits


def legalize(kernel: Kernel) -> Kernel:
    """Leave only operations that the renderer has an instruction for."""
    return rewrite(kernel, _legal)


def _legal(node: object, bounds: Bounds) -> Scalar | None:
    match node:
        case Apply("maximum" | "minimum" as op, args=(a, b)) if kind(a.dtype) == "f":
            return where((a > b if op == "maximum" else a < b) | (a != a), a, b)  # Only NaN != NaN.
        case Apply("erf", args=(a,)):
            return erf(a)
        case Apply("abs", args=(a,)) if kind(a.dtype) != "f":
            return where(a < 0, -a, a)
        case Apply("/", args=(a, b)) if kind(a.dtype) != "f":
            return _quotient(a, b)
        case Apply("//" | "%", args=(a, b)) if not (_is_positive(b) and bounds.of(a).low >= 0):
            return _rounded_down(node, bounds)
    return None


def _is_positive(divisor: Scalar) -> bool:
    """Only a constant counts. A range says nothing of the lanes that a guard switches off."""
    return isinstance(divisor, Const) and divisor.value > 0


def _quotient(a: Scalar, b: Scalar) -> Scalar:
    """A CPU kills the process for a divisor of 0, and for the least integer over -1."""
    if _is_positive(b):
        return a / b
    b = require(b != 0, b, "Integer division by zero.")
    by_minus_one = b == -1 if kind(a.dtype) == "i" else b < 0
    return where(by_minus_one, -a, a / where((b == 0) | by_minus_one, 1, b))


def _rounded_down(node: Apply, bounds: Bounds) -> Scalar:
    """Write `//` or `%` with `/`, whose rounding towards zero is up for a negative quotient."""
    dtype = "int64" if node.dtype == INDEX else node.dtype
    a, b = [const(x.value, dtype) if isinstance(x, Const) else convert(x, dtype) for x in node.args]
    quotient = _quotient(a, b)
    quotient = where((quotient * b != a) & ((a < 0) != (b < 0)), quotient - 1, quotient)
    result = quotient if node.op == "//" else a - quotient * b
    low, high = bounds.of(node)
    if low <= high and (low, high) != limits(node.dtype):
        result = minimum(maximum(result, low), high)  # So `check_bounds` still knows the range.
    return convert(result, node.dtype)
