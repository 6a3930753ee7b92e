"""Lesson 24: a division by a power of two became a shift, which is right for only some values."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import product, takewhile
from math import floor, trunc
from typing import Any

import numpy as np

import minitvm as mt
from minitvm import loops, views
from minitvm.lessons.checker import Check, Pin, Wrong, require
from minitvm.lessons.questions import ask
from minitvm.loops.lowering import Lowering
from minitvm.loops.scalars import Const, Scalar, bits, const, kind, limits
from minitvm.native import NativeCompiler, NativeExecutable, Options
from minitvm.views.timing import Measured


def power_of_two(b: Scalar) -> int | None:
    """Return n if `b` is the integer constant 2**n, and otherwise None."""
    if isinstance(b, Const) and kind(b.dtype) in "iu" and b.value > 0 and b.value.bit_count() == 1:
        return int(b.value).bit_length() - 1
    return None


def signed_shift(a: Scalar, n: int) -> Scalar:
    """Move the bits n places right, and fill in with copies of the top bit, whatever the dtype."""
    return loops.cast(loops.cast(a, f"int{bits(a.dtype)}") >> n, a.dtype)


class ShiftsToDivide(Lowering):
    """Lowering before the commit."""

    def divide(self, a: Scalar, b: Scalar) -> Scalar:
        n = power_of_two(b)
        if n is not None:
            return signed_shift(a, n)
        return a / b


before, after = ShiftsToDivide, Lowering


def compile(program: mt.Expr, lowering: type[Lowering]) -> NativeExecutable:
    """Compile for the checked run, with this version of lowering."""
    return NativeCompiler(Options(lowering=lowering(), checked=True)).compile(program)


def _kernel(lowering: type[Lowering], dtype: str, size: int, divisor: float | None) -> loops.Kernel:
    """Lower `A[i] / divisor`. With no divisor, it is `D[0]`, which arrives only at run time."""
    a, d = loops.placeholder((size,), dtype, "A"), loops.placeholder((1,), dtype, "D")
    b = loops.compute((size,), lambda i: a[i] / (d[0] if divisor is None else divisor), "B")
    return lowering().lower(loops.Schedule(b), [a, d] if divisor is None else [a])


def _quotient(lowering: type[Lowering], dtype: str, number: int, divisor: int) -> int:
    return int(_kernel(lowering, dtype, 1, divisor).run(np.array([number], dtype))[0])


predict = ask(
    "A pixel is a `uint8` that holds 200. What does the old compiler make of 200 / 2?",
    {
        "100": "No, although it should. Nothing is negative and nothing needs rounding, and the "
        "old compiler still gets it wrong. Look at the bits of 200 in the next section.",
        "99 or 101": "No. An error of one comes from rounding, and 200 / 2 needs none.",
        "More than 200": "Yes, it gives 228. Halving the pixel has made it brighter. The next "
        "section shows where the extra 128 comes from.",
    },
)


read_source = ask(
    "The bits `11111110` and `00000010` are −2 and 2 as `int8`, but 254 and 2 as `uint8`. "
    "Which operation on them gives the same bits, whichever way they are read?",
    {
        "Multiplication": "Yes. It is `mul` for both. The product is −4 as `int8`, and as "
        "`uint8` it is 508, which wraps round to 252. Both are `11111100`.",
        "Division": "No. −2 / 2 is −1, or `11111111`, and 254 / 2 is 127, or `01111111`. That "
        "is why there are two spellings, `sdiv` and `udiv`.",
        "A shift to the right": "No. `ashr` copies the top bit, and gives `11111111`. `lshr` fills "
        "in with zeros, and gives `00111111`. The old compiler chose `ashr` for both dtypes.",
    },
)


def investigate() -> views.View:
    """Choose a number and a divisor, and see the bits of each version's quotient."""

    def draw(dtype: str, divisor: int, number: int) -> views.Panel:
        old, new = (_quotient(version, dtype, number, divisor) for version in (before, after))
        places = power_of_two(const(divisor, dtype)) or 0
        marks = {(0, 7 - n): "faint" for n in range(places)}
        marks |= {(1, n): "marked" for n in range(places)}
        marks |= {(1, 8): "good" if old == new else "bad", (2, 8): "good"}
        how = f"shifts the bits right by {places}" if places else "really divides"
        return views.column(
            f"{number} / {divisor} is {number / divisor:.5g}. The old compiler {how}.",
            views.table(
                [[*f"{value % 256:08b}", value] for value in (number, old, new)],
                marks,
                header=[-128 if dtype == "int8" else 128, 64, 32, 16, 8, 4, 2, 1, "Value"],
                index=["The number", "Before the commit", "After the commit"],
            ),
            views.legend({"faint": "falls off the end", "marked": "a copy of the top bit"}),
        )

    numbers = {
        "int8": [-128, -127, -56, *range(-9, 10), 100, 127],
        "uint8": [*range(10), 100, 126, 127, 128, 129, 200, 254, 255],
    }
    return views.explore(
        draw,
        dtype=views.choice("Dtype", numbers.keys()),
        divisor=views.slider("Divisor", [2, 3, 4, 8]),
        number=views.slider("Number", lambda dtype, **_: numbers[dtype], -7),
    )


_MEANINGS: dict[str | tuple[str, ...], str] = {
    "mov": "copy",
    "cmov": "copy, if the test came out one way",
    "add": "add",
    "sub": "subtract",
    "lea": "add, and put the sum elsewhere",
    "test": "test the sign",
    "shr": "shift right, filling in with zeros",
    "sar": "shift right, copying the top bit",
    ("mul", "imul"): "multiply",
    ("div", "idiv"): "divide",
    "xor": "set to 0, which reports that all went well",
    "ret": "return",
}
"""What x86-64's instructions do in these kernels, by the first letters of their names."""


def instructions() -> views.View:
    """Choose a dtype and a divisor, and see what LLVM makes of a plain division."""

    def draw(dtype: str, divisor: int) -> views.Panel:
        assembly = loops.build(_kernel(after, dtype, 1, divisor), cpu="x86-64").assembly
        lines = takewhile(lambda line: "entry" not in line, assembly.splitlines())
        steps = [line.split() for line in lines if line[:1] == "\t" and line[1:2].isalpha()]
        meanings = [
            next((words for start, words in _MEANINGS.items() if name.startswith(start)), "")
            for name, *_ in steps
        ]
        code = "\n".join(f"{name:<9}{' '.join(operands):<28}" for name, *operands in steps)
        return views.column(
            f"For `B[0] = A[0] / {divisor}` on `{dtype}`, LLVM uses "
            f"{'a' if 'divide' in meanings else 'no'} divide instruction.",
            Measured(views.listing(code, dict(enumerate(meanings))), "The x86-64 instructions"),
        )

    return views.explore(
        draw,
        dtype=views.choice("Dtype", ["int32", "uint32", "float32"]),
        divisor=views.slider("Divisor", [2, 3, 4, 7, 8]),
    )


_INTEGERS = [f"{sign}int{width}" for width in (8, 16, 32, 64) for sign in ("", "u")]


def _judge_one(lowering: type[Lowering], case: tuple[Any, ...]) -> None:
    whole = len(case) == 3 and all(isinstance(x, int | np.integer) for x in case[1:])
    if not whole or case[0] not in _INTEGERS:
        raise mt.Error(f"Expected an integer dtype and two integers, as in ('int8', 7, 2): {case}.")
    dtype, number, divisor = case
    const(number, dtype)  # This refuses a number that the dtype cannot hold.
    found = _quotient(lowering, dtype, number, divisor)
    require(found == _quotient(after, dtype, number, divisor), "The quotient is wrong.")


def _half_fix(rule: Callable[[Scalar, int], Scalar]) -> type[Lowering]:
    class HalfFix(Lowering):
        def divide(self, a: Scalar, b: Scalar) -> Scalar:
            n = power_of_two(b)
            return rule(a, n) if n else a / b

    return HalfFix


def _if_negative(rule: Callable[[Scalar, int], Scalar]) -> type[Lowering]:
    return _half_fix(lambda a, n: loops.where(a < 0, rule(a, n), a >> n))


check_pin = Pin(
    "halve_a_negative.pin",
    "divisions",
    _judge_one,
    after,
    {
        "the version before the commit": before,
        "one that keeps the old shift for unsigned dtypes only": _half_fix(
            lambda a, n: signed_shift(a, n) if kind(a.dtype) == "u" else a / 2**n
        ),
        "one that adds 1 to a negative number after it shifts": _if_negative(
            lambda a, n: (a >> n) + 1
        ),
        "one that adds 1 to a negative number before it shifts": _if_negative(
            lambda a, n: (a + 1) >> n
        ),
        "one that negates a negative number, shifts it, and negates it back": _if_negative(
            lambda a, n: -(-a >> n)
        ),
    },
    kind=list[tuple[Any, ...]],
    show=repr,
)


def _numbers(dtype: str, unit: Any) -> list[Any]:
    """List every value of a byte, or else those round some multiples of `unit`, smallest first."""
    if kind(dtype) == "f":
        info = np.finfo(dtype)
        numbers = [*range(1, 10), -7, 0.1, 49, -0.0, info.tiny, info.max, -np.inf, np.nan]
        return list(np.array(numbers, dtype))
    low, high = limits(dtype)
    if bits(dtype) == 8:
        return sorted(range(low, high + 1), key=abs)
    multiples = [(x // unit + n) * unit for x in (0, low, high // 2, high) for n in range(-3, 4)]
    near = {x + step for x in (*multiples, low, high, high // 3) for step in (-1, 0, 1)}
    return sorted((x for x in near if low <= x <= high), key=abs)


def _compare(numbers: Sequence[Any], expected: Sequence[Any], found: Any, code: object) -> None:
    for number, right, actual in zip(numbers, expected, found, strict=True):
        if str(actual) != str(right):  # As text, -0.0 differs from 0.0, and NaN is like NaN.
            message = f"When `A[i]` is {number!s}, the result should be {right!s}"
            raise Wrong(f"{message}, but is {actual!s}.", {"Your loops": str(code)})


def _judge(lowering: type[Lowering], case: tuple[str, Any, bool]) -> None:
    dtype, divisor, is_constant = case
    numbers = _numbers(dtype, divisor)
    if kind(dtype) == "f":
        expected = list(np.array(numbers) / divisor)
    else:
        numbers = [x for x in numbers if x // divisor <= limits(dtype)[1]]  # Not -128 / -1.
        expected = [trunc(Fraction(x, divisor)) for x in numbers]
    kernel = _kernel(lowering, dtype, len(numbers), divisor if is_constant else None)
    args = [np.array(x, dtype) for x in ([numbers] if is_constant else [numbers, [divisor]])]
    _compare(numbers, expected, kernel.run(*args), kernel)


def _divisors(dtype: str) -> list[Any]:
    if kind(dtype) == "f":
        return [2, 3, -2, 0.5, 0.1, 49, 0]
    low, high = limits(dtype)
    return [x for x in (2, 4, 1, 3, 6, 64, -1, -2, -7, high // 2 + 1, high, low) if x and x >= low]


check = Check(
    "halve_a_negative.fix",
    "Divider",
    _judge,
    [
        (dtype, divisor, is_constant)
        for is_constant, dtype in product([True, False], [*_INTEGERS, "float32", "float64"])
        for divisor in _divisors(dtype)
    ],
    kind=type[Lowering],
    show=lambda case: (
        f"{case[0]}, divided by {case[1] if case[2] else f'D[0], which is {case[1]}'}"
    ),
)


def _judge_rounding(nearest: Callable[[Scalar, int], Any], case: tuple[str, int]) -> None:
    dtype, n = case
    numbers = _numbers(dtype, 2 ** (n - 1))
    a = loops.placeholder((len(numbers),), dtype, "A")
    b = loops.compute(a.shape, lambda i: nearest(a[i], n), "B")
    require(b.dtype == dtype, f"The result should have the dtype {dtype}, but has {b.dtype}.")
    kernel = loops.lower(loops.Schedule(b), [a])
    sizes = [floor(Fraction(abs(x), 2**n) + Fraction(1, 2)) for x in numbers]
    expected = [-size if x < 0 else size for x, size in zip(numbers, sizes, strict=True)]
    _compare(numbers, expected, kernel.run(np.array(numbers, dtype)), kernel)


check_transfer = Check(
    "halve_a_negative.transfer",
    "nearest",
    _judge_rounding,
    list(product(_INTEGERS, range(1, 7))),
    show=lambda case: f"{case[0]}, with n={case[1]}",
)
