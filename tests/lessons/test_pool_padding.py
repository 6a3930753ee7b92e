import inspect
import itertools
import re
import sys

import numpy as np
import pytest

import minitvm as mt
from minitvm.lessons import pool_padding as lesson
from minitvm.lessons.pool_padding import Row
from minitvm.ops.pooling import counted_cells

FIX, TRANSFER = "pool_padding.fix", "pool_padding.transfer"
FAULTY, MENDED = lesson.avg_pool2d(lesson.before), lesson.avg_pool2d(lesson.after)


def lowest(dtype, for_int64="int64"):
    return -np.inf if dtype.kind == "f" else np.iinfo(for_int64 if dtype == "int64" else dtype).min


def test_the_results_are_those_of_tvm_before_and_after():
    row = Row([2, 4, 6], 2, 2, ceil_mode=True, count_include_pad=True)
    assert row.run(FAULTY).tolist() == [3, 3]
    assert row.run(MENDED).tolist() == row.run(mt.nn.avg_pool2d).tolist() == [3, 6]


def test_after_agrees_with_the_compiler_and_before_needs_both_flags_to_differ():
    image = mt.const(np.arange(1.0, 43).reshape(1, 1, 6, 7))
    paddings, dilations, flag = [(0,), (1, 0, 2, 1)], [(1, 1), (2, 2)], [False, True]
    for padding, dilation, ceil, include in itertools.product(paddings, dilations, flag, flag):
        attrs = {"padding": padding, "ceil_mode": ceil, "count_include_pad": include}
        right, old, new = (
            mt.evaluate(op(image, (3, 2), (4, 3), dilation, **attrs))
            for op in (mt.nn.avg_pool2d, FAULTY, MENDED)
        )
        assert np.array_equal(right, new)
        assert np.array_equal(right, old) or (ceil and include)


def test_the_starter_is_before(starter):
    assert str(lesson.check(starter(FIX))) == str(lesson.check(lesson.before))


@pytest.mark.parametrize("name", lesson.check_pin.faulty)
def test_half_fixes_fail(name):
    assert "An average is wrong" in lesson.check(lesson.check_pin.faulty[name]).headline


@pytest.mark.parametrize(
    "test", ["cell < extent", "cell <= extent + tail", "0 <= cell < extent + tail"]
)
def test_wrong_bounds_fail(variant, test):
    assert not lesson.check(variant(FIX, "cell < extent + tail", test)).passed


@pytest.mark.parametrize(
    "edit",
    [
        (
            "sum(cell < extent + tail for cell in cells)",
            "len(cells) - (cells[-1] >= extent + tail)",
        ),
        ("cell < extent + tail", "cell < extent + max(head, tail)"),
        ("cell < extent + tail", "cell < extent + min(tail, 2)"),
        ("cell < extent + tail", "-2 <= cell < extent + tail"),
        ("cell < extent + tail", "cells[0] < 0 or cell < extent + tail"),
        ("0 <= cell < extent", "(cell >= 0 if cells[0] < 0 else cell < extent)"),
        ("0 <= cell < extent", "0 <= cell and not extent <= cell < extent + tail"),
    ],
)
def test_counts_that_hold_only_for_small_overhangs_fail(variant, edit):
    report = str(lesson.check(variant(FIX, *edit)))
    assert "An average is wrong" in report and "Windows:" in report and "at random" not in report


def test_a_formula_passes_though_it_goes_negative_on_an_empty_window():
    def count(cells, extent, head, tail, flag):
        return np.minimum(cells.stop, extent + tail * flag) - max(cells.start, -head * flag)

    assert lesson.check(count).passed


def test_a_missing_return_and_an_error_are_explained():
    assert "Return one number" in lesson.check(lambda *args: None).headline
    assert "of your code" in str(lesson.check(lambda *args: 1 // 0))


def test_pins_that_miss_a_version_or_cannot_run_fail(solution):
    rows = solution("pool_padding.pin")
    assert "✗ Missed: one that always counts padding" in lesson.check_pin(rows[:1]).rows
    zeros = [row._replace(values=[0] * len(row.values)) for row in rows]
    assert "0 of 5" in lesson.check_pin(zeros).headline
    assert "larger than the input" in str(lesson.check_pin([Row([1], 3, 1)]))


@pytest.mark.parametrize(
    ("padding", "passed"),
    [
        (lambda x, n: np.pad(x, n, constant_values=x.min()), True),
        (lambda x, n: np.pad(x, n, "edge"), True),
        (lambda x, n: np.pad(x, n, constant_values=lowest(x.dtype)), True),
        (lambda x, n: np.pad(x, n, "wrap"), False),
        (lambda x, n: np.pad(x, n, "reflect"), False),
        (lambda x, n: np.pad(x, n, "symmetric"), False),
        (lambda x, n: np.pad(x, n, constant_values=max(lowest(x.dtype), -3.4e38)), False),
        (lambda x, n: np.pad(x, n, constant_values=lowest(x.dtype, "int32")), False),
        (lambda x, n: np.pad(x.astype(float), n, constant_values=-1e9).astype(x.dtype), False),
        (lambda x, n: np.pad(x.astype(float), n, constant_values=-np.inf), False),
    ],
)
def test_max_pooling_may_pad_with_whatever_cannot_leak(padding, passed):
    def max_pool(values, size, stride, head, tail):
        padded = padding(values, (head, tail + stride - 1))
        return np.lib.stride_tricks.sliding_window_view(padded, size)[::stride].max(axis=1)

    assert lesson.check_transfer(max_pool).passed == passed


def test_max_pooling_by_way_of_floats_loses_a_large_integer(variant):
    answer = variant(TRANSFER, "window.max()", "window.astype(float).max()")
    assert "int64" in str(lesson.check_transfer(answer))


@pytest.mark.parametrize(
    "edit",
    [
        ("window.max()", "int(window.max())"),
        ("values.dtype", "'float32' if values.dtype.kind == 'f' else values.dtype"),
        ("max(start, 0) : start + size", "max(start, 0) : max(start, 0) + size"),
        ("start + size]", "start + max(size, stride)]"),
    ],
)
def test_slips_in_max_pooling_fail(variant, edit):
    report = lesson.check_transfer(variant(TRANSFER, *edit))
    assert not report.passed and "at random" not in str(report)


def test_max_pooling_that_returns_a_list_is_told_so(variant):
    answer = variant(TRANSFER, "np.array(results, values.dtype)", "results")
    assert "Return a NumPy array" in lesson.check_transfer(answer).headline


def test_max_pooling_with_a_negative_index_fails(variant):
    assert not lesson.check_transfer(variant(TRANSFER, "max(start, 0)", "start")).passed


def test_the_widget_marks_a_cell_only_with_both_flags_and_a_stride():
    view = lesson.investigate()
    assert "0 [bad]" in repr(view)
    for at in view.positions():
        if "[bad]" in repr(view.move(**at)):
            assert at["ceil_mode"] and at["count_include_pad"] and at["stride"] > 1


def test_the_quiz_agrees_with_the_compiler(right_options):
    quiz = lesson.predict()
    right = right_options(quiz)
    assert right == [f"{Row([1, 2, 3, 12], 3, 3, 0, 1, True, True).run(MENDED)[1]:g}"]


def test_the_diff_is_that_of_before_and_after(notebooks):
    text = "".join(cell["source"] for cell in notebooks["pool_padding"].cells)
    lines = re.search(r"```diff\n(.*?)```", text, re.DOTALL)[1].splitlines(keepends=True)
    for version, other in (lesson.before, "+"), (lesson.after, "-"):
        assert "".join(x[1:] for x in lines if x[0] != other) in inspect.getsource(version)


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    runs = []

    def note_variables(frame, event, arg):
        if event == "return" and frame.f_code is counted_cells.__code__:
            runs.append(dict(frame.f_locals))

    sys.setprofile(note_variables)
    try:
        for ceil_mode in False, True:
            counted_cells(Row([2, 4, 6], 2, 2, ceil_mode=ceil_mode).window, 3, True)
    finally:
        sys.setprofile(None)
    off, on = runs
    changed = [x for x in ("high", "starts", "cells") if not np.array_equal(off[x], on[x])]
    assert changed == [right.strip("`")]
