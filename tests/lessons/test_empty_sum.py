import subprocess
import sys

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.lessons import empty_sum as lesson
from minitvm.lessons import try_out

PIN, FIX, TRANSFER = (f"empty_sum.{word}" for word in ("pin", "fix", "transfer"))
CLEAR = "*nest(schedule, schedule.tile, [clear]),"
UPDATE = "*nest(schedule, schedule.inner, [update]),"
FINISH = "*nest(schedule, schedule.tile, [finish]),"
EMPTY = "any(x.var.extent == 0 for x in schedule.inner)"
FINISH_EACH_STEP = ("[update]", "[update, finish]")
OLD = "*lesson.before().accumulate(schedule, clear, update, finish),"


def into_result(value):
    return f"type(finish)(finish.tensor, finish.indices, {value})"


def row_sums(declared, real=(3, 0), op="sum"):
    text = f"def @main(%x: Tensor[({declared}), float32]) {{ {op}(%x, axis=[1]) }}"
    return text, np.ones(real, "float32")


def product(k):
    params = f"%a: Tensor[(2, {k}), float32], %b: Tensor[(3, {k}), float32]"
    inputs = [np.ones((rows, 0), "float32") for rows in (2, 3)]
    return f"def @main({params}) {{ nn.dense(%a, %b) }}", *inputs


def results(case, version, patch=None, leftover=7):
    exe = lesson.compile(mt.parse(case[0]), version, patch=patch, leftover=leftover)
    assert all(kernel.options.checked for kernel in exe.kernels.values())
    return set(exe.run(*case[1:]).flat)


@pytest.mark.parametrize(
    ("known", "unknown"), [(row_sums("3, 0"), row_sums("3, ?")), (product(0), product("?"))]
)
def test_what_tvm_returned(known, unknown):
    assert results(known, lesson.before) == results(unknown, lesson.before) == {7}
    assert results(known, lesson.before, leftover=99) == {99}
    assert results(known, lesson.before, lesson.Patch) == {0}
    assert results(unknown, lesson.before, lesson.Patch) == {7}
    assert results(known, lesson.after) == results(unknown, lesson.after) == {0}


def test_after_passes_and_the_starter_is_before(starter):
    assert lesson.check(lesson.after).passed
    assert "never written" in lesson.check(lesson.before).headline
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))


@pytest.mark.parametrize(
    ("case", "caught"),
    [
        (row_sums("3, 2", (3, 2)), 0),
        (row_sums("3, ?", (3, 2)), 0),
        (row_sums("?, 3", (0, 3)), 0),
        (row_sums("3, 0"), 1),
        (row_sums("?, 0"), 1),
        (product(0), 1),
        (row_sums("3, 0", op="mean"), 2),
        (row_sums("3, ?", op="mean"), 3),
        (product("?"), 3),
    ],
)
def test_only_an_unknown_extent_catches_every_patch(case, caught):
    assert f"catch {caught} of 3" in lesson.check_pin([case]).headline


@pytest.mark.parametrize(
    "case", [(), (3, 0), row_sums("3, 0")[:1], row_sums("3, ?", (3, 999)), row_sums("3, 1")]
)
def test_a_broken_test_catches_nothing(case):
    report = lesson.check_pin([case])
    assert not report.passed and "must work with the right version" in str(report)


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ((CLEAR, "clear,"), "outside that loop"),
        ((CLEAR, CLEAR[1:]), "`*` missing"),
        ((CLEAR, ""), "never written"),
        ((CLEAR, "", "[update]", "[clear, update]"), "result is wrong"),
        ((CLEAR, "*nest(schedule, schedule.inner, [clear]),"), "never written"),
        ((CLEAR, "", FINISH, f"{CLEAR} {FINISH}"), "never written"),
        ((FINISH, "", "[update]", "[update, finish]"), "never written"),
        ((FINISH, f"{CLEAR} {FINISH}"), "result is wrong"),
        (("tile, [clear]", "tile[:1], [clear]"), "outside that loop"),
        (("[finish]", f"[{into_result('clear.tensor[clear.indices]')}]"), "plus 5"),
        (
            ("[clear]", f"[clear, {into_result('clear.value')}]", FINISH, "", *FINISH_EACH_STEP),
            "plus 5",
        ),
        (("[clear]", "[type(clear)(clear.tensor, clear.indices, loops.cast(0, 'int32'))]"), "max"),
    ],
)
def test_half_fixes_fail(variant, edits, complaint):
    report = lesson.check(variant(FIX, *edits))
    assert not report.passed and complaint in str(report)


@pytest.mark.parametrize("tail", [OLD, f"*([{FINISH}] if {EMPTY} else [{OLD}]),"])
def test_a_special_case_for_the_extent_0_fails(variant, tail):
    special = f"*(nest(schedule, schedule.tile, [clear]) if {EMPTY} else []),"
    report = lesson.check(variant(FIX, CLEAR, special, UPDATE, "", FINISH, tail))
    assert not report.passed and "special case" in report.headline


@pytest.mark.parametrize("extent", ["== 1", "> 2"])
def test_a_special_case_for_other_extents_fails(variant, extent):
    shortcut = f"return [{OLD}] if all(x.var.extent {extent} for x in schedule.inner) else ["
    assert "special case" in lesson.check(variant(FIX, "return [", shortcut)).headline


def test_a_call_with_no_arguments_does_not_catch_the_wider_patch():
    text, x = row_sums("3, 0", op="mean")
    text = text.replace("{ ", '{ add(zeros(shape=[3], dtype="float32"), ').replace(" }", ") }")
    assert "catch 2 of 3" in lesson.check_pin([(text, x)]).headline


def test_a_fix_that_raises_shows_its_error_and_no_result(variant):
    broken = variant(FIX, "return [", "raise mt.Error('Not yet written.')\n        return [")
    shown = try_out(lambda: results(row_sums("3, 0"), broken))
    assert not shown.passed and "Not yet written." in str(shown) and "Line 3" in str(shown)


def test_a_leftover_must_fit_the_accumulator():
    text, x = row_sums("3, 0")
    assert results((text, x), lesson.before, leftover=2.5) == {2.5}
    whole = text.replace("float32", "int32"), x.astype("int32")
    shown = try_out(lambda: results(whole, lesson.before, leftover=3.14))
    assert shown.headline.startswith("The accumulator cannot hold this leftover: 3.14 is not")


def test_a_fix_that_clears_twice_is_still_right(variant):
    first_step = "sum(x.var for x in schedule.loops if x.reduces) < 1"
    assert lesson.check(variant(FIX, "[update]", f"[If({first_step}, [clear]), update]")).passed
    assert lesson.check(variant(FIX, UPDATE, "", FINISH, OLD)).passed


def test_a_fix_written_another_way_passes(variant):
    plain = "*nest(schedule, [x for x in reversed(schedule.inner) if not x.reduces], [clear]),"
    assert lesson.check(variant(FIX, CLEAR, plain)).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("-np.inf, np.inf", "np.finfo(dtype).min, np.finfo(dtype).max"),
        ("np.iinfo(dtype).min, np.iinfo(dtype).max", "-np.inf, np.inf"),
        ("np.iinfo(dtype).min, np.iinfo(dtype).max", "-128, 127"),
        ("np.iinfo(dtype).min,", "-np.iinfo(dtype).max,"),
        ("np.iinfo(dtype).max", "float(np.iinfo(dtype).max)"),
        ("-np.inf, np.inf", "(-np.inf, np.inf) if dtype == 'float64' else (-1e39, 1e39)"),
        ("-np.inf, np.inf", "(0, 1) if dtype == 'float16' else (-np.inf, np.inf)"),
        ("False, True", "True, False"),
        ('"prod": 1', '"prod": 1.5'),
        ('"sum": 0', '"sum": None'),
        ('"sum": 0', '"sum": np.nan'),
    ],
)
def test_wrong_identities_fail(variant, edit):
    report = lesson.check_transfer(variant(TRANSFER, *edit))
    assert not report.passed and "error" not in report.headline


def test_identities_may_be_numpys_own_numbers(variant):
    typed = variant(TRANSFER, "return {", "return np.dtype(dtype).type({", "}[op]", "}[op])")
    assert lesson.check_transfer(typed).passed


def test_the_view_shows_a_fault_just_when_there_is_nothing_to_add():
    view = lesson.investigate()
    for at in view.positions():
        listing, table = repr(view.move(**at)).split("Row of x")
        if at["columns"]:
            assert "[bad]" not in listing + table
            assert f"[runs {3 * at['columns']} times]" in listing
        else:
            assert listing.count("[never]") == 2 and "[stops here]" in listing
            assert ("[bad]" in table) == (at["leftover"] != 0)


def test_the_prediction_agrees_with_a_run(right_options):
    text, *inputs = product(0)
    result = lesson.compile(mt.parse(text), lesson.before, leftover=7).run(*inputs)
    assert result.tolist() == [[7] * 3] * 2
    assert right_options(lesson.predict()) == [f"A {result.shape} matrix of sevens"]


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    x, k = loops.placeholder((1, 0), "int32"), loops.reduce_axis(0)
    fused = loops.compute((1,), lambda i: loops.sum(x[i, k], axis=k) * 2 + 5)
    [stored] = loops.lower(loops.Schedule(fused), [x]).run(np.ones((1, 0), "int32"))
    assert right_options(lesson.read_source()) == [str(stored)]


def test_the_pin_can_be_graded_without_llvmlite():
    code = (
        "import sys, numpy; sys.modules['llvmlite'] = None;"
        "from minitvm.lessons.empty_sum import check_pin;"
        "assert check_pin([(sys.argv[1], numpy.ones((3, 0), 'float32'))]).passed"
    )
    subprocess.run([sys.executable, "-c", code, row_sums("3, ?")[0]], check=True)
