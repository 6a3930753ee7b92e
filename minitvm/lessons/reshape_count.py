"""Lesson 06: reshape's shape rule never compared the numbers of elements."""

from collections.abc import Callable
from dataclasses import replace
from operator import eq, ge, le
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.arrays import Array, Dim, Shape
from minitvm.lessons.checker import Check, Pin, agrees_with, compare, must_raise, require
from minitvm.lessons.questions import ask
from minitvm.ops.reshaping import target_shape
from minitvm.ops.rules import product

Rule = Callable[..., mt.TensorType]
Ints = tuple[int, ...]


def wrapping_kernel(data: Array, *, newshape: Ints) -> Array:
    """Fill the result as TVM's kernel does: work out, for each place in it, where to read."""
    result = np.empty([dim or 0 for dim in target_shape(data.shape, newshape)], data.dtype)
    # TVM takes a remainder on every axis, the first included. That comes to this one remainder.
    result.flat[:] = data.flat[np.arange(result.size) % data.size]
    return result


def trusting_rule(data: mt.TensorType, *, newshape: Ints) -> mt.TensorType:
    shape = target_shape(data.shape, newshape)
    return mt.TensorType(shape, data.dtype)


def counting_rule(data: mt.TensorType, *, newshape: Ints) -> mt.TensorType:
    shape = target_shape(data.shape, newshape)
    have, want = product(data.shape), product(shape)
    if have is not None and want is not None and have != want:
        raise mt.TypeCheckError(f"cannot make {want} elements out of {have}.")
    return mt.TensorType(shape, data.dtype)


before = replace(mt.reshape, rule=trusting_rule, kernel=wrapping_kernel)
after = replace(before, rule=counting_rule)


predict = ask(
    "The same `[[0, 1, 2], [3, 4, 5]]` is reshaped to `[2, 2]`. What comes out?",
    {
        "A type error": "No. Nothing counted the elements when we asked for 8, and nothing counts "
        "them when we ask for 4.",
        "`[[0, 1], [2, 3]]`": "Yes. The kernel fills four places in order, and never reads 4 or 5.",
        "`[[0, 1], [3, 4]]`": "No, that would be the first two columns. A reshape ignores the old "
        "rows, and reads the elements in order.",
        "`[[4, 5], [2, 3]]`": "No. That would happen if the kernel wrote all six elements, and "
        "wrapped round. But it goes through the four places of the result, and fills each once.",
    },
)


read_source = ask(
    "You reshape a tensor of shape (2, 3) to `[0, 4]`. How does the message end?",
    {
        "`found (0, 4) with 0`": "No. The message shows `result.shape`, in which `target_shape` "
        "has already replaced the code 0.",
        "`found (2, 4) with 8`": "Yes. The 0 copies the input's 2, and both the count and the "
        "message use that decoded shape.",
        "`found (2, 3) with 6`": "No. The input's shape and count are in the first half of the "
        "message, after `expected`.",
    },
)


def _reshape_with(op: mt.Op, data: Array, newshape: Ints) -> Array:
    x = mt.var("x", shape=data.shape, dtype=data.dtype.name)
    return np.asarray(mt.evaluate(op(x, newshape), data))


def investigate() -> views.View:
    """Reshape six elements to any small matrix, before and after."""
    data = np.arange(6, dtype="int32").reshape(2, 3)  # Each element is its own position.

    def draw(rows: int, columns: int) -> views.Panel:
        result = _reshape_with(before, data, (rows, columns))
        lost = {(i, j): "marked" for i, j in np.ndindex(2, 3) if data[i, j] not in result}
        invented = {divmod(k, columns): "bad" for k, x in enumerate(result.flat) if x != k}
        reads = [[f"{i * columns + j} % 6" for j in range(columns)] for i in range(rows)]
        try:
            verdict = views.text(
                f"After: shape {_reshape_with(after, data, result.shape).shape}.", "good"
            )
        except mt.TypeCheckError as error:
            verdict = views.text(f"After: refused. {error.message}", "good")
        tally = f"Before: no error. {len(invented)} invented, {len(lost)} lost."
        return views.column(
            views.row(
                views.text(tally, "bad" if invented or lost else "good"), verdict, widths=[2, 3]
            ),
            views.legend({"bad": "invented (read again)", "marked": "lost (never read)"}),
            views.row(
                views.table(data, lost),
                views.table(reads, invented),
                views.table(result, invented),
                titles=["Input", "The position that each place reads", "The old result"],
                widths=[3, 7, 4],
            ),
        )

    sizes = range(1, 5)
    return views.explore(
        draw, rows=views.slider("Rows", sizes, 2), columns=views.slider("Columns", sizes, 4)
    )


def _judge(rule: Rule, case: tuple[Shape, Ints]) -> None:
    """Compare a rule with the compiler's own."""
    shape, newshape = case
    attrs = before.complete({"newshape": newshape})
    judge = agrees_with(lambda data: mt.reshape.rule(data, **attrs), mt.TypeCheckError)

    def result_type(data: mt.TensorType) -> mt.TensorType:
        result = rule(data, **attrs)
        advice = "To accept a call, it gives the result's type. To refuse one, it raises."
        require(result is not None, f"The rule gave `None`. {advice}")
        return result

    for dtype in ("float32", "int8"):
        judge(result_type, (mt.TensorType(shape, dtype),))


def _half_fix(
    fits: Callable[[int, int], bool] = eq,
    count: Callable[[Shape], Dim] = product,
    decoded: bool = True,
) -> Rule:
    """Make a rule that is right but for the part given."""

    def rule(data: mt.TensorType, *, newshape: Ints) -> mt.TensorType:
        result = trusting_rule(data, newshape=newshape)
        have, want = count(data.shape), count(result.shape if decoded else newshape)
        if have is not None and want is not None and not fits(have, want):
            raise mt.TypeCheckError("the counts differ.")
        return result

    return rule


def _describe(case: tuple[Shape, Ints]) -> str:
    return f"shape {case[0]} with newshape={list(case[1])}"


check_pin = Pin(
    "reshape_count.pin",
    "reshapes",
    _judge,
    counting_rule,
    {
        "the rule before the commit": trusting_rule,
        "a rule that lets elements be lost": _half_fix(ge),
        "a rule that lets elements be invented": _half_fix(le),
        "a rule that takes a code, such as `-1`, for an extent": _half_fix(decoded=False),
        "a rule that takes `?` for 1": _half_fix(count=lambda s: product(d or 1 for d in s)),
    },
    kind=list[tuple[Any, ...]],
    show=_describe,
)

check = Check(
    "reshape_count.fix",
    "reshape_rule",
    _judge,
    [
        ((2, 3), (3, 2)),
        ((2, 3), (8,)),
        ((2, 3), (2, 2)),
        ((2, 3), (5,)),
        ((2, 3), (-1, 2)),
        ((2, 3), (0, 4)),
        ((None, 3), (6,)),
        ((None, 3), (-1,)),
        ((), (1, 1)),
        ((0, 3), (3,)),
        ((0, 3), (0, 5)),
        ((2, 3), ()),
        ((1, 1), ()),
        ((), (2,)),
        ((None, 3), (8,)),
        ((2, None), (0, 0, 5)),
        ((2, 3), (-2, 1)),
        ((2, 3), (-2, 2)),
        ((2, 3, 4), (-3, 4)),
        ((2, 3, 4), (-3,)),
        ((6,), (-4, 2, 2)),
        ((6, 2), (-4, -1, 2)),
        ((2, 3, 4, 5), (5, 4, 3, 2)),
        ((2, 3, 4, 5), (2, 3, 4, 6)),
        ((1000, 1000), (1_000_001,)),
    ],
    st.tuples(
        st.lists(st.sampled_from([1, 2, 3, 4, 6, None]), max_size=3).map(tuple),
        st.lists(st.sampled_from([1, 2, 3, 4, 6, 12, -1, 0]), max_size=3).map(tuple),
    ),
    show=_describe,
)


def _judge_concatenate(rule: Callable[..., Ints], case: tuple[list[Ints], int]) -> None:
    shapes, axis = case
    try:
        expected = np.concatenate([np.zeros(shape) for shape in shapes], axis).shape
    except ValueError:
        must_raise(mt.TypeCheckError, rule, shapes, axis)
    else:
        compare(expected, rule(shapes, axis), "NumPy's result has another shape.")


def _similar_shapes(rank: int) -> st.SearchStrategy[list[Ints]]:
    """Shapes so alike that they often fit together."""
    return st.lists(st.tuples(*[st.integers(2, 3)] * rank), min_size=1, max_size=3)


check_transfer = Check(
    "reshape_count.transfer",
    "concatenate_shape",
    _judge_concatenate,
    [
        ([(2, 3), (4, 3)], 0),
        ([(2, 3), (2, 4)], 0),
        ([(2, 3), (2, 4)], -1),
        ([(2, 3), (2, 1)], 0),
        ([(2, 3), (2, 3), (2, 4)], 0),
        ([(2, 3), (2,)], 0),
        ([(2,), (2, 3)], 0),
        ([(2, 3), (2,)], 1),
        ([(2, 3), (2, 3)], 2),
        ([(2, 3), (2, 3)], -3),
        ([(0, 3), (1, 3), (5, 3)], -2),
        ([(2, 3), (2, 4), (2, 3)], 0),
        ([(2, 3, 4), (2, 4, 3)], 0),
        ([(1, 2, 3, 4), (1, 2, 3, 5)], 1),
        ([(1, 2, 3, 4), (1, 2, 3, 5)], 3),
        ([(1, 2, 3, 4), (5, 2, 3, 4)], -4),
        ([(2,), (2,), (3,), (1,), (4,)], 0),
        ([(2, 3)] * 4 + [(2, 4)], 0),
        ([(2, 3), (0, 4)], 0),
        ([(2, 0), (2, 3)], 0),
        ([(0, 3), (0, 3)], 0),
        ([(2, 3)], -1),
        ([(2, 3)], 2),
        ([(2,), ()], 0),
        ([(), ()], 0),
        ([], 0),
    ],
    st.tuples(st.integers(1, 3).flatmap(_similar_shapes), st.integers(-3, 2)),
    show=lambda case: f"shapes={case[0]}, axis={case[1]}",
)
