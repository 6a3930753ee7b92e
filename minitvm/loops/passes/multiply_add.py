"""Joining the multiplication and the addition of a sum's step, which a CPU can do as one.

    total[j] = total[j] + a * b    =>    total[j] = multiply_add(a, b, total[j])

That rounds once and not twice, which can change the last bit. A schedule may already change how a
sum is rounded, so we do it for sums alone. Any other `x + a * b` rounds as the interpreter's does.
"""

from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import Apply, apply, kind
from minitvm.loops.statements import Store


def join_multiply_adds(kernel: Kernel) -> Kernel:
    """Make one operation of each step of a sum of products of floats."""
    return rewrite(kernel, _joined)


def _joined(node: object, bounds: Bounds) -> Store | None:
    match node:
        case Store(tensor, indices, Apply("+", args=(total, Apply("*", args=(a, b))))):
            if total is tensor.at(indices) and kind(total.dtype) == "f":
                return Store(tensor, indices, apply("multiply_add", a, b, total))
    return None
