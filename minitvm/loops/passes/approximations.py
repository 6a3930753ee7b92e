"""`exp`, `tanh` and `erf` as arithmetic, so that they work on whole vectors.

LLVM would call the C library once for each lane. We keep to that for float64, but for `erf`, which
LLVM does not know. Each function here is within a few roundings of the true value.
"""

import math
from collections.abc import Sequence

from minitvm.loops import formulas
from minitvm.loops.bounds import Bounds
from minitvm.loops.formulas import cast, where
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import Apply, Const, Scalar, apply, const


def expand_functions(kernel: Kernel) -> Kernel:
    """Put arithmetic in the place of float32's `exp` and `tanh`, of `erf`, and of small powers."""
    return rewrite(kernel, _expanded)


def _expanded(node: object, bounds: Bounds) -> Scalar | None:
    match node:
        case Apply("exp", dtype="float32", args=(x,)):
            return exp(x)
        case Apply("tanh", dtype="float32", args=(x,)):
            return tanh(x)
        case Apply("erf", args=(x,)):
            return erf(x)
        case Apply("power", args=(x, Const(2 | 3 as n))):
            return x * x if n == 2 else x * x * x
    return None


def _at_most(x: Scalar, limit: float) -> Scalar:
    return where(x > limit, limit, x)  # NaN stays NaN.


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """Return `c[0] + x * (c[1] + x * (c[2] + ...))`."""
    total, *others = [const(number, x.dtype) for number in reversed(coefficients)]
    for number in others:
        total = apply("multiply_add", total, x, number)
    return total


def exp(x: Scalar) -> Scalar:
    """Write a float32 as `n * ln 2 + r`, so that its `exp` is `2**n * exp(r)` with a small r."""
    vanishes = x < -104
    x = where(vanishes, 0, _at_most(x, 89))  # Beyond these two, the result is 0 or infinity.
    # A float32 as large as 1.5 * 2**23 has no room for a fraction, so adding it rounds.
    n = x * math.log2(math.e) + 1.5 * 2**23 - 1.5 * 2**23
    coarse = round(math.log(2) * 512) / 512  # It has so few bits that `n * coarse` is exact.
    r = x - n * coarse - n * (math.log(2) - coarse)
    result, whole = polynomial(r, [1 / math.factorial(k) for k in range(8)]), cast(n, "int32")
    for part in whole >> 1, whole - (whole >> 1):  # All of 2**n might not fit in a float32.
        # A float32's exponent stands above its 23 bits of fraction, with 127 added.
        result = result * apply("from_bits", (part + 127) * 2**23)
    return where(vanishes, 0, result)


def tanh(x: Scalar) -> Scalar:
    """Use `exp`, but Taylor's series near 0, where the subtraction would cancel most digits."""
    series = x * polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925])
    return where(abs(x) < 0.35, series, 1 - 2 / (exp(2 * x) + 1))


def erf(x: Scalar) -> Scalar:
    """Use formulas 7.1.6 and 7.1.26 of Abramowitz and Stegun's Handbook of Mathematical Functions.

    The first is a series, which needs many terms far from 0. The second is good to 1.5e-7.
    """
    size = _at_most(abs(x), 6)  # From there on, even a float64 cannot tell the result from 1.
    exponential, terms = (exp, 9) if x.dtype == "float32" else (formulas.exp, 100)
    bell = exponential(-(size * size))
    factors = [2**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(terms)]
    near = 2 / math.sqrt(math.pi) * size * bell * polynomial(size * size, factors)
    if x.dtype == "float32":
        fitted = [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]
        result = where(size < 0.75, near, 1 - bell * polynomial(1 / (1 + 0.3275911 * size), fitted))
    else:
        result = where(size == 6, 1, _at_most(near, 1))
    return apply("copysign", result, x)
