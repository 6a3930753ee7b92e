"""Lesson 23: the range of a remainder came out too narrow, and guards were proved away."""

from collections.abc import Callable, Sequence
from itertools import product
from math import fmod, gcd
from numbers import Integral
from typing import Any
from unittest.mock import patch

from hypothesis import strategies as st

from minitvm import loops, views
from minitvm.budget import STEPS
from minitvm.lessons.checker import Check, Pin, Wrong, require
from minitvm.lessons.checker.exercise import CHECK_STEPS
from minitvm.lessons.questions import ask
from minitvm.loops.bounds import Bounds, Range
from minitvm.loops.lowering import Lowering

Remainder = Callable[[int, int, int], Range]


class StartsFromTheFirstValue(Bounds):
    """The bounds before the commit."""

    def remainder(self, a: int, b: int, m: int) -> Range:
        step = gcd(a, m)
        if step == 1:
            return Range(0, m - 1)
        low = b % m
        high = low + m - step
        if high >= m:
            high -= m
        return Range(low, high)


before, after = StartsFromTheFirstValue, Bounds


def lower(result: loops.Tensor, inputs: list[loops.Tensor], bounds: type[Bounds]) -> loops.Kernel:
    """Make a compute's plain loops, and let this version of the bounds simplify them."""
    lowering = Lowering()
    lowering.bounds = bounds
    return lowering.lower(loops.Schedule(result), inputs)


predict = ask(
    "Another compute has the same `j`, and the opposite guard, `j >= 3`. What can be proved "
    "about that guard from the old range?",
    {
        "Only that it is never true": "No. That does follow from the high end, which is 1. But "
        "what follows from the low end?",
        "That it is never true, and also that it is always true": "Yes. If `j` is at most 1, it "
        "never holds, and if `j` is at least 3, it always does. A compiler will act on whichever "
        "it finds first, and both are wrong.",
        "Nothing, so the guard stays": "No, although the guard ought to stay. Take each end of "
        "the range by itself, and compare it with 3.",
    },
)


read_source = ask(
    "Suppose that `decide` tested `high < 0` first, and `low >= 0` second. With the old range "
    "of `j`, from 3 to 1, what would the compute at the top of this lesson give?",
    {
        "The same wrong numbers": "No. The margin is `2 - j`. Work out its two ends from the old "
        "range of `j`, and see whether `high < 0` holds as well.",
        "The right numbers": "No. That needs the answer `None`, which comes only if neither test "
        "holds. Swapping them cannot bring that about.",
        "Six zeros": "Yes. The margin `2 - j` runs from 1 to −1, so both tests hold, and the "
        "first one wins. The guard is now never true. No order makes a false range safe.",
    },
)


def _values(a: int, b: int, m: int) -> list[int]:
    return [(a * i + b) % m for i in range(m)]


def _draw_kernel(bounds: type[Bounds], a: int, b: int, m: int) -> views.Panel:
    """Show what a version makes of the guarded read, and what that gives."""
    data = loops.placeholder((m,), "int32", "A")

    def element(i: Any) -> Any:
        j = (a * i + b) % m
        return loops.if_then_else(j < 3, data[j], 0)

    kernel = lower(loops.compute((m,), element, "B"), [data], bounds)
    array = [10 * (j + 1) if j < 3 else -1 for j in range(m)]
    found = kernel.run(array).tolist()
    right = found == [array[j] if j < 3 else 0 for j in _values(a, b, m)]
    verdict = f"It gives `{found}`, which is {'right' if right else 'wrong'}."
    statement = repr(kernel).splitlines()[-1].strip()
    return views.column(views.listing(statement), views.text(verdict, "good" if right else "bad"))


def investigate() -> views.View:
    """Set the numbers in `(a * i + b) % m`, and see each claimed range beside the true values."""

    def draw(a: int, b: int, m: int) -> views.Panel:
        values = _values(a, b, m)
        claims = [version().remainder(a, b, m) for version in (before, after)]
        marks = {}
        for (row, (low, high)), j in product(enumerate(claims), range(m)):
            if low <= j <= high:
                marks[row, j] = "good" if j in values else "faint"
            elif j in values:
                marks[row, j] = "bad"
        names = ["Before", "After"]
        index = [f"{name}: {x.low} to {x.high}" for name, x in zip(names, claims, strict=True)]
        key = {
            "good": "happens, and is in the range",
            "bad": "happens, but the range rules it out",
            "faint": "in the range, but never happens",
        }
        return views.column(
            f"As `i` counts up, `j = ({a} * i + {b}) % {m}` is {', '.join(map(str, values))}, …",
            views.table([range(m)] * 2, marks, index=index),
            views.legend(key),
            views.column(_draw_kernel(before, a, b, m), title="Before the commit"),
            views.column(_draw_kernel(after, a, b, m), title="After the commit"),
        )

    return views.explore(
        draw,
        a=views.slider("a", range(1, 9), 4),
        b=views.slider("b", lambda a: range(a), 3),
        m=views.slider("m", range(2, 9), 6),
    )


def _right(a: int, b: int, m: int) -> Range:
    return after().remainder(a, b, m)


def _formula(case: tuple[int, int, int]) -> str:
    return "({} * i + {}) % {}".format(*case).replace("+ -", "- ")


def _must_accept(remainder: Remainder, test: Callable[[Remainder], object]) -> None:
    last = {}

    def recorded(a: int, b: int, m: int) -> Range:
        claim = remainder(a, b, m)
        last["The last range that it was given"] = (
            f"{claim.low} to {claim.high}, both included, for {_formula((a, b, m))}"
        )
        return claim

    try:
        test(recorded)
    except AssertionError:
        raise Wrong("Your test rejects a version that is sound.", last) from None


def _judge_test(remainder: Remainder, test: Callable[[Remainder], object]) -> None:
    _must_accept(remainder, test)
    if remainder is _right:
        _must_accept(lambda a, b, m: Range(0, m - 1), test)
        _must_accept(lambda a, b, m: Range(-100, 100 * m), test)


def _first_four(a: int, b: int, m: int) -> Range:
    seen = [(a * i + b) % m for i in range(4)]
    return Range(min(seen), max(seen))


def _with_cs_remainder(a: int, b: int, m: int) -> Range:
    step = gcd(a, m)
    low = int(fmod(b, step))
    return Range(low, low + m - step)


check_pin = Pin(
    "lost_guard.pin",
    "test_bounds",
    _judge_test,
    _right,
    {
        "the version before the commit": before().remainder,
        "one that puts the old ends in order": lambda a, b, m: Range(
            *sorted(before().remainder(a, b, m))
        ),
        "one whose low end can be too high": lambda a, b, m: Range(b % m, m - 1),
        "one whose high end can be too low": lambda a, b, m: Range(0, m - gcd(a, m)),
        "one that looks at only four values of i": _first_four,
        "one that is wrong only for a negative b": _with_cs_remainder,
    },
    steps=2 * CHECK_STEPS,
)


class _CountedRange(Sequence[int]):
    """A `range` that spends a step of the budget on each number, even inside `min` or `set`."""

    def __init__(self, *args: int) -> None:
        self.numbers = range(*args)

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, number: object) -> bool:
        return number in self.numbers

    def __getitem__(self, index: Any) -> Any:
        return self.numbers[index]


def _claim(function: Callable[..., Any], case: tuple[int, int, int]) -> Any:
    """Call a learner's formula. A loop in C would go unseen, and on a large case never end."""
    with patch.dict(getattr(function, "__globals__", {}), range=_CountedRange):
        return function(*case)


def _require_exact(claim: Any, values: dict[str, int]) -> None:
    """Fail unless a range just covers the `values`, each listed under when it happens."""
    is_pair = isinstance(claim, tuple | list) and len(claim) == 2
    whole = is_pair and all(isinstance(end, Integral) for end in claim)
    require(whole, "Expected two whole numbers, the low end and the high end.", your_range=claim)
    low, high = map(int, claim)
    yours = {"Your range": f"{low} to {high}" + (", which is empty" if low > high else "")}
    for when, value in values.items():
        if not low <= value <= high:
            missed = {"Left out": f"{value}, when {when}"}
            raise Wrong("The range is false: it leaves out a value.", yours | missed)
    least, most = min(values.values()), max(values.values())
    if (low, high) != (least, most):
        tightest = {"The values run from": f"{least} to {most}"}
        raise Wrong("The range is true, but it could be tighter.", yours | tightest)


def _judge_bounds(version: type[Bounds], case: tuple[int, int, int]) -> None:
    claim = _claim(version().remainder, case)
    require(isinstance(claim, Range), "Return a `Range(low, high)`.", your_result=claim)
    (a, b, m), step = case, gcd(case[0], case[2])
    # Solve `(a * i + b) % m == end` for `i`, at each end of the right range.
    inverse = pow(a // step, -1, m // step)
    at_ends = [(end - b) // step * inverse % (m // step) for end in _right(a, b, m)]
    _require_exact(claim, {f"i = {i}": (a * i + b) % m for i in at_ends})


check = Check(
    "lost_guard.fix",
    "Mended",
    _judge_bounds,
    [
        (4, 3, 6),
        *product((*range(1, 9), 0), (*range(9), -1, -2, -7), range(8, 0, -1)),
        (320, 255, 256),
        (6, 5, 1_000_000),
        (6, -999_999, 1_000_000),
        *[(a, b, 3 * 10**17 + 6) for a in (6, 10**17 + 1, 10**17 + 2) for b in (5, -(10**17) - 1)],
    ],
    st.tuples(st.integers(0, 400), st.integers(-400, 400), st.integers(1, 400)),
    kind=type[Bounds],
    steps=STEPS,  # Too few to try a million values.
    show=_formula,
)


def _judge_interval(remainder_range: Any, case: tuple[int, int, int]) -> None:
    low, high, m = case
    # The extremes lie at the ends, or on either side of a multiple of `m`.
    telling = [x for x in (low, high, low + -low % m, low + (-1 - low) % m) if x <= high]
    _require_exact(_claim(remainder_range, case), {f"x = {x}": x % m for x in telling})


check_transfer = Check(
    "lost_guard.transfer",
    "remainder_range",
    _judge_interval,
    [
        (17, 19, 8),
        (6, 9, 8),
        (1, 10, 8),
        *[
            (x, x + n, m)
            for m in (4, 1, 2, 5)
            for x in (*range(9), *range(-6, 0))
            for n in range(7)
        ],
        (1_000_001, 1_999_998, 1_000_000),
        (3, 10**15, 8),
        *[(x, x + n, 10**17) for x in (1, -(10**18) + 1) for n in (10**17 - 2, 10**17 - 1)],
    ],
    st.tuples(st.integers(-200, 200), st.integers(0, 60), st.integers(1, 60)).map(
        lambda drawn: (drawn[0], drawn[0] + drawn[1], drawn[2])
    ),
    steps=STEPS,
    show=lambda case: "x % {2}, for x from {0} to {1}".format(*case),
)
