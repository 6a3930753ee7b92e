"""The operations that no one instruction does rightly, written with those that exist."""

from minitvm.loops import approximations
from minitvm.loops.approximations import instruction
from minitvm.loops.bounds import Bounds
from minitvm.loops.formulas import where
from minitvm.loops.scalars import Apply, Const, Scalar, kind


def expand(node: Apply, bounds: Bounds) -> Scalar | None:
    """Return another formula for a node's value, or None if it needs none."""
    a, b = node.args[0], node.args[-1]
    is_float = kind(a.dtype) == "f"
    match node.op:
        case "maximum" | "minimum":
            a_wins = a > b if node.op == "maximum" else a < b
            return where(a_wins | (a != a) if is_float else a_wins, a, b)  # Only NaN != NaN.
        case "exp" if a.dtype == "float32":
            return approximations.exp(a)
        case "tanh" if a.dtype == "float32":
            return approximations.tanh(a)
        case "erf":
            return approximations.erf(a)
        case "power" if isinstance(b, Const) and b.value in (2, 3):
            return a * a if b.value == 2 else a * a * a
        case "abs" if not is_float:
            return where(a < 0, -a, a)
        case "/" if not is_float:
            # A CPU kills the process for a divisor of 0, and for the least integer over -1.
            by_minus_one = b == -1 if kind(a.dtype) == "i" else b < 0
            safe = where((b == 0) | by_minus_one, 1, b)
            return where(by_minus_one, -a, instruction("quotient", a, safe))
        case "//" if isinstance(b, Const) and b.value > 0 and bounds.of(a).low >= 0:
            return instruction("quotient", a, b)
        case "//":  # A quotient is rounded towards zero, which is up when it is negative.
            quotient = instruction("/", a, b)
            was_rounded_up = (quotient * b != a) & ((a < 0) != (b < 0))
            return where(was_rounded_up, quotient - 1, quotient)
        case "%":
            return a - a // b * b
    return None
