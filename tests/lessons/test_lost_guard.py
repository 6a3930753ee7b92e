import inspect
import re
from itertools import product
from math import gcd

import pytest

from minitvm import EvaluationError, loops
from minitvm.lessons import lost_guard as lesson

PIN, FIX, TRANSFER = (f"lost_guard.{word}" for word in ("pin", "fix", "transfer"))


@pytest.fixture
def names(notebooks):
    return notebooks["lost_guard"].names_before(PIN)


@pytest.mark.parametrize(
    ("numbers", "old", "new"),
    [
        ((4, 3, 6), (3, 1), (1, 5)),
        ((6, 5, 4), (1, 3), (1, 3)),
        ((320, 255, 256), (255, 191), (63, 255)),
        ((16, 0, 7168), (0, 7152), (0, 7152)),
    ],
)
def test_the_ranges_that_tvm_claimed(names, numbers, old, new):
    a, b, m = numbers
    j = (a * names["i"] + b) % m
    assert (lesson.before().of(j), lesson.after().of(j)) == (old, new)


def test_what_tvm_computed(names):
    assert names["old"].run(names["data"]).tolist() == [-1, 20, -1, -1, 20, -1]
    assert names["new"].run(names["data"]).tolist() == [0, 20, 0, 0, 20, 0]
    at_least_two = loops.compute((6,), lambda i: loops.maximum((4 * i + 3) % 6, 2))
    for version, second in (lesson.before, 1), (lesson.after, 2):
        assert lesson.lower(at_least_two, [], version).run().tolist() == [3, second, 5] * 2


def test_with_a_short_array_the_old_loops_read_past_its_end():
    short = loops.placeholder((3,), "int32", "A")

    def element(i):
        j = (4 * i + 3) % 6
        return loops.if_then_else(j < 3, short[j], 0)

    with pytest.raises(EvaluationError, match="out of range"):
        lesson.lower(loops.compute((6,), element), [short], lesson.before).run([10, 20, 30])


def test_after_passes_and_the_starter_is_before(starter):
    assert lesson.check(lesson.after).passed
    assert "3 to 1, which is empty" in str(lesson.check(lesson.before))
    numbers = [(a, b, m) for a in range(9) for b in range(-4, 9) for m in range(1, 9)]
    printed, old = starter(FIX)(), lesson.before()
    assert all(printed.remainder(*x) == old.remainder(*x) for x in numbers)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (("range(-8, 9)", "range(9)"), "Missed: one that is wrong only for a negative b"),
        (("low <= (a", "(a"), "Missed: one whose low end"),
        ((" <= high", ""), "Missed: one whose high end"),
        (("in range(m)", "in range(4)"), "Missed: one that looks at only four"),
        (("low <= (a * i + b) % m <= high", "low <= high"), "Missed: one that puts the old"),
        (("<= high,", "<= high and high - low == m - gcd(a, m),"), "that is sound"),
        (("assert low", "assert 0 <= low"), "-100 to 100, both included"),
        (("<= high,", "<= high <= m,"), "that is sound"),
        (("<= high,", "<= high and (low < 0 or low == b % gcd(a, m)),"), "that is sound"),
        (("<= high,", "<= high < m,"), "that is sound"),
        (("<= high", "< high"), "0 to 0, both included, for (0 * i - 8) % 1"),
    ],
)
def test_weak_or_strict_tests_fail(variant, edit, complaint):
    report = lesson.check_pin(variant(PIN, *edit))
    assert not report.passed and complaint in str(report)


def test_a_larger_test_passes(variant):
    edits = ["range(1, 9)", "range(1, 13)", "a in range(9)", "a in range(-12, 13)"]
    assert lesson.check_pin(variant(PIN, *edits, "in range(m)", "in range(-20, 20)")).passed


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        ("Range(0, m - 1)", "could be tighter"),
        ("Range(low, m - 1)", "could be tighter"),
        ("Range(0, m - step)", "leaves out"),
        ("Range(b % m, b % m + m - step)", "leaves out"),
        ("Range(abs(b) % step, abs(b) % step + m - step)", "leaves out"),
        ("Range(low, low + (m / step - 1) * step)", "whole numbers"),
        ("Range(low, low + (int(m / step) - 1) * step)", "leaves out"),
        ("low, low + m - step", "Return a `Range"),
        ("Range(low, max(range(low, m, step)))", "did not finish"),
        ("Range(*[f((a * i + b) % m for i in range(m)) for f in (min, max)])", "did not finish"),
    ],
)
def test_half_fixes_fail(variant, result, complaint):
    report = lesson.check(variant(FIX, "Range(low, low + m - step)", result))
    assert complaint in report.headline and "at random" not in str(report)


def test_brute_force_in_numpy_fails(variant):
    ends = "Range(*[f({} % m) for f in (np.min, np.max)])"
    imported = "import numpy as np\n"
    fix = ["Range(low, low + m - step)", ends.format("(a * np.arange(m // step) + b)")]
    assert "MemoryError" in str(lesson.check(variant(FIX, "class ", imported + "class ", *fix)))
    transfer = ["Range(0, m - 1)", ends.format("np.arange(low, min(high + 1, low + m))")]
    report = lesson.check_transfer(variant(TRANSFER, "def ", imported + "def ", *transfer))
    assert "MemoryError" in str(report)


def test_leaving_the_work_to_the_compiler_fails(answer):
    assert "leaves all the work" in lesson.check(answer(FIX, "class Mended(Bounds): ...")).headline


@pytest.mark.parametrize("high", ["m - 1 - (m - 1 - b) % step", "range(low, m, step)[-1]"])
def test_a_fix_written_another_way_passes(variant, high):
    other = variant(FIX, "low + m - step", high)
    assert lesson.check(other).passed
    assert "range" not in other.remainder.__globals__


def test_the_range_that_the_fix_is_held_to_is_that_of_the_real_values():
    for a, b, m in product(range(13), range(-12, 13), range(1, 13)):
        values = [(a * i + b) % m for i in range(m)]
        assert lesson.after().remainder(a, b, m) == (min(values), max(values))


@pytest.mark.parametrize(
    "condition",
    [
        "True",
        "False",
        "low % m <= high % m",
        "high - low < m",
        "low / m // 1 == high / m // 1",
        "int(low / m) == int(high / m)",
    ],
)
def test_wrong_transfers_fail(variant, condition):
    report = lesson.check_transfer(variant(TRANSFER, "low // m == high // m", condition))
    assert not report.passed and "at random" not in str(report)


@pytest.mark.parametrize(
    "condition", ["low % m + high - low < m", "(low // m + 1) * m not in range(low, high + 1)"]
)
def test_a_transfer_written_another_way_passes(variant, condition):
    edits = ["low // m == high // m", condition, "Range(0, m - 1)", "0, m - 1"]
    assert lesson.check_transfer(variant(TRANSFER, *edits)).passed


def test_only_the_old_range_ever_leaves_a_value_out():
    view = lesson.investigate()
    for at in view.positions():
        lines = repr(view.move(**at)).splitlines()
        [old], [new] = ([x for x in lines if x.startswith(word)] for word in ("Before:", "After:"))
        step = gcd(at["a"], at["m"])
        assert ("[bad]" in old) == (1 < step <= at["b"] % at["m"])
        assert "[bad]" not in new and "right" in lines[-1]
        assert "[bad]" in old or "wrong" not in "".join(lines)


def test_the_view_has_what_the_notebook_sends_the_reader_to_find():
    view = lesson.investigate()
    assert "`[0, 0, 0, 0, 0, 0, 0, 0]`, which is wrong" in repr(view.move(a=6, b=5, m=8))
    unguarded = repr(view.move(a=2, b=0, m=4))
    assert " if " not in unguarded and "wrong" not in unguarded


def test_the_printed_diff_starts_from_before(notebooks):
    [cell] = [c["source"] for c in notebooks["lost_guard"].cells if "```diff" in c["source"]]
    old = inspect.getsource(lesson.before.remainder).splitlines()
    assert re.findall("(?m)^[ -](    .*)", cell) == old[-5:]


def test_the_prediction_agrees_with_a_run(names, right_options):
    assert lesson.before().decide(names["j"] >= 3) is True
    assert lesson.before().decide(names["j"] < 3) is True
    [right] = right_options(lesson.predict())
    assert "never true" in right and "always true" in right


def test_the_question_on_the_source_agrees_with_a_run(names, right_options):
    class Swapped(lesson.before):
        def decide(self, condition):
            low, high = self.of_sum(self.margin(condition))
            assert (low, high) == (1, -1)
            return False if high < 0 else True if low >= 0 else None

    assert lesson.lower(names["B"], [names["A"]], Swapped).run(names["data"]).tolist() == [0] * 6
    assert right_options(lesson.read_source()) == ["Six zeros"]
