import inspect
import re

import pytest

import minitvm as mt
from minitvm.lessons import any_join as lesson

PIN, FIX, TRANSFER = (f"any_join.{word}" for word in ("pin", "fix", "transfer"))


@pytest.fixture
def names(notebooks):
    return notebooks["any_join"].names_before(PIN)


def test_what_tvm_inferred(names):
    mod, choice = names["mod"], names["choice"]
    assert lesson.before().infer(mod)[choice].shape == (3,)
    assert lesson.after().infer(mod)[choice].shape == mt.infer_type(mod)[choice].shape == (None,)


def test_the_old_type_leads_a_sound_rewrite_to_a_wrong_value(names):
    mod, inputs = names["mod"], names["inputs"]
    for version, mean in (lesson.before, 20), (lesson.after, 10):
        lowered = names["lower_mean"](mod["main"], version().infer(mod))
        assert mt.evaluate(lowered, inputs=inputs) == mean
        assert mt.evaluate(lowered, inputs=inputs | {"c": True}) == 2


@pytest.mark.parametrize(
    "branches",
    [
        [((3,), (3,)), ((2,), (3,))],
        [((3,), (None,)), ((None,), (3,)), ((3,), (3,))],
        [((3, 5), (None, 5))],
        [(3, None)],
        [((3,),)],
    ],
)
def test_weak_pins_fail(branches):
    assert not lesson.check_pin(branches).passed


@pytest.mark.parametrize(
    "result",
    [
        "a",
        "b",
        "None",
        "a and b",
        "a if a == b != 0 else None",
        "a if a == b else 1",
        "a if a is b else None",
        "a if a == b != 1 else None",
        "a if a == b or a == 1 else None",
        "None if a is None else a and b",
        "None if b is None else b and a",
        "(1 if a is None else a) if a == b else None",
    ],
)
def test_half_fixes_fail(variant, result):
    report = lesson.check(variant(FIX, "a if a == b else None", result))
    assert not report.passed and "at random" not in str(report)


def test_a_fix_written_another_way_passes(variant):
    other = variant(FIX, "a if a == b else None", "None if None in (a, b) else max(a, b)")
    assert lesson.check(other).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("def join_dim", "def join_dims"),
        ("def join_dim(self, a, b):\n        return a if a == b else None", "pass"),
    ],
)
def test_leaving_the_work_to_the_compiler_fails(variant, edit):
    assert "leaves all the work" in lesson.check(variant(FIX, *edit)).headline


def test_the_starter_is_before(starter):
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))


@pytest.mark.parametrize(
    "edits",
    [
        ("y if x is None else x", "None"),
        ("x == 1 or y == 1", "(x == 1 or y == 1) and None not in (x, y)"),
        ("y if x is None else x", "x or y"),
        ("elif x == y:", "elif True:"),
        ("elif x == y:", "elif x is y:"),
        ("elif x == y:", "elif x == y or 0 in (x, y):"),
        ("elif x == y:", "elif x == y or None in a:"),
        ("elif x == y:", "elif x >= y:"),
        ("y if x is None else x", "y or x"),
        ("y if x == 1 else x", "None if None in (x, y) else max(x, y)"),
        ("(1,) * (rank - len(b)) + b", "(1,) * (rank > len(b)) + b"),
        ("(1,) * (rank - len(a)) + a", "(None,) * (rank - len(a)) + a"),
        ("tuple(result)", "tuple(result) or (1,)"),
        ("tuple(result)", "tuple(result[-4:])"),
        ("(1,) * (rank - len(b)) + b", "b + (1,) * (rank - len(b))"),
    ],
)
def test_wrong_transfers_fail(variant, edits):
    report = lesson.check_transfer(variant(TRANSFER, *edits))
    assert not report.passed and "at random" not in str(report)


def test_the_compilers_broadcasting_agrees_with_the_brute_force():
    def inferred(a, b):
        total = mt.var("a", shape=a) + mt.var("b", shape=b)
        return mt.infer_type(total)[total].shape

    assert lesson.check_transfer(inferred).passed


def test_only_the_old_type_ever_leaves_a_shape_out():
    view = lesson.investigate()
    for at in view.positions():
        old, new = repr(view.move(**at)).split("After")
        axes = [{at["a_rows"], at["b_rows"]}, {at["a_columns"], at["b_columns"]}]
        refused = any(len(axis - {None}) == 2 for axis in axes)
        assert ("Refused" in old) == ("Refused" in new) == refused
        assert ("[bad]" in old) == (not refused and any(len(axis) == 2 for axis in axes))
        assert "[bad]" not in new


def test_the_quiz_agrees_with_a_run(names):
    with pytest.raises(mt.TypeCheckError):
        lesson.before().infer(names["shifted"])
    quiz = lesson.predict()
    for position in quiz.positions():
        assert ("[good]" in repr(quiz.move(**position))) == ("refuses" in position["option"])


def test_the_printed_diff_is_true(notebooks):
    [cell] = [c["source"] for c in notebooks["any_join"].cells if "```diff" in c["source"]]
    for version, sign in (lesson.before, "-"), (lesson.after, "+"):
        header, *_, last = inspect.getsource(version.join_dim).splitlines()
        assert re.findall(f"(?m)^[ {sign}](    .*)", cell) == [header, last]


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    joined = []

    class Counting(lesson.TypeInferencer):
        def join_dim(self, a, b):
            joined.append((a, b))
            return super().join_dim(a, b)

    a, b = (mt.TupleType([mt.TensorType((n,)), mt.TensorType((2, 5))]) for n in (3, None))
    Counting().join(a, b)
    assert right == ["Never", "Once", "Twice", "Three times"][len(joined)]
