import inspect
import re

import numpy as np
import pytest

import minitvm as mt
from minitvm.lessons import reshape_count as lesson

PIN, FIX, TRANSFER = (f"reshape_count.{word}" for word in ("pin", "fix", "transfer"))
X, DATA = mt.var("x", shape=(2, 3)), np.arange(6, dtype="float32").reshape(2, 3)


def test_what_tvm_did():
    assert mt.evaluate(lesson.before(X, [8]), DATA).tolist() == [0, 1, 2, 3, 4, 5, 0, 1]
    for reshape in (lesson.after, mt.reshape):
        with pytest.raises(mt.TypeCheckError):
            mt.infer_type(reshape(X, [8]))


@pytest.mark.parametrize("newshape", [[6], [3, 2], [-1, 1, 2], [0, -1], [-3]])
def test_after_agrees_with_the_compiler(newshape):
    ours, builtin = (mt.evaluate(op(X, newshape), DATA) for op in (lesson.after, mt.reshape))
    np.testing.assert_array_equal(ours, builtin, strict=True)


def test_the_parser_keeps_the_built_in_reshape():
    assert mt.parse(lesson.before(X, [6]).astext())["main"].body.op is mt.reshape


def test_each_input_of_the_printed_pin_is_needed(solution):
    pairs = solution(PIN)
    for pair in pairs:
        assert not lesson.check_pin([other for other in pairs if other != pair]).passed
    assert not lesson.check_pin([*pairs, ((2, 3), "six")]).passed


@pytest.mark.parametrize(
    "edits",
    [
        ("have != want", "have < want"),
        ("have != want", "have > want"),
        ("have != want", "have and have != want"),
        ("have != want", "want % max(have, 1)"),
        ("math.prod(shape)", "math.prod(newshape)"),
        ("math.prod(data.shape), math.prod(shape)", "sum(data.shape), sum(shape)"),
        ("None not in data.shape and ", ""),
        ("None not in shape", "0 not in newshape"),
        ("shape, data.dtype", "shape"),
        ("have != want", "have != want and min(newshape, default=0) >= 0"),
        ("have != want", "have != want and -1 not in newshape"),
        ("have != want", "have != want or not have"),
        ("have != want", "not math.isclose(have, want, rel_tol=1e-5)"),
        ("math.prod(data.shape)", "math.prod(data.shape[:3])"),
        ("have != want", "shape and have != want"),
    ],
)
def test_half_fixes_fail(variant, edits):
    assert not lesson.check(variant(FIX, *edits)).passed


def test_a_fix_that_asks_numpy_passes(answer):
    rule = """
    def reshape_rule(data, newshape):
        result = mt.TensorType(lesson.target_shape(data.shape, newshape), data.dtype)
        if None not in data.shape and np.empty(data.shape).size != np.empty(result.shape).size:
            raise mt.TypeCheckError("no")
        return result
    """
    assert lesson.check(answer(FIX, rule)).passed
    assert lesson.check(lambda *args, **attrs: lesson.after.rule(*args, **attrs)).passed


def test_the_starter_is_before(starter):
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before.rule))


@pytest.mark.parametrize(
    "edits",
    [
        ("axis %= rank", "pass"),
        ("not -rank <= axis < rank", "rank == 0"),
        ("len(shape) != rank", "len(shape) < rank"),
        ("for shape in shapes:", "for shape in shapes[:2]:"),
        ("shape[i] != first[i]", "shape[i] not in (1, first[i])"),
        ("if not shapes:", "if False:"),
        ("for shape in shapes:", "for shape in shapes[:3]:"),
        ("for shape in shapes:", "for shape in shapes[-1:]:"),
        ("for shape in shapes:", "for shape in filter(all, shapes):"),
        ("in range(rank)", "in range(min(rank, 3))"),
        ("shape[i] != first[i]", "first[i] and shape[i] != first[i]"),
        ("    first, rank", "    if len(shapes) == 1:\n        return shapes[0]\n    first, rank"),
    ],
)
def test_wrong_transfers_fail(variant, edits):
    assert not lesson.check_transfer(variant(TRANSFER, *edits)).passed


def test_a_transfer_must_notice_that_the_joined_axis_is_missing(variant):
    differ = "shape[:axis] + shape[axis + 1 :] != first[:axis] + first[axis + 1 :]"
    others_only = variant(TRANSFER, "len(shape) != rank", differ)
    assert "IndexError" in str(lesson.check_transfer(others_only))


def test_the_widget_counts_invented_and_lost_elements():
    view = lesson.investigate()
    for position in view.positions():
        shown, size = repr(view.move(**position)), position["rows"] * position["columns"]
        assert f"{max(size - 6, 0)} invented, {max(6 - size, 0)} lost" in shown
        assert ("refused" in shown) == (size != 6)


def test_the_quiz_agrees_with_a_run():
    quiz, result = lesson.predict(), mt.evaluate(lesson.before(X, [2, 2]), DATA)
    for position in quiz.positions():
        right = position["option"] == f"`{result.astype(int).tolist()}`"
        assert ("[good]" in repr(quiz.move(**position))) == right


def test_the_printed_diff_is_true(notebooks):
    [cell] = [c["source"] for c in notebooks["reshape_count"].cells if "```diff" in c["source"]]
    for op, signs in (lesson.before, " -"), (lesson.after, " +"):
        body = inspect.getsource(op.rule).splitlines()[1:]
        assert re.findall(f"(?m)^[{signs}](    .*)", cell) == body


@pytest.mark.parametrize("count", ["math.prod", "np.prod"])
def test_a_rule_that_trips_on_a_question_mark_is_not_asked_about_return(variant, count):
    guard = "None not in data.shape and None not in shape"
    careless = variant(FIX, guard, "True", "math.prod(data.shape)", f"{count}(data.shape)")
    report = str(lesson.check(careless))
    assert "a `None` inside `data`" in report
    assert "`return`" not in report


@pytest.mark.parametrize("pair", [((2, 3), [None, 3]), ((2, 3), None), (None, [6])])
def test_a_pin_with_a_misplaced_none_is_not_asked_about_return(pair):
    report = lesson.check_pin([pair])
    assert not report.passed
    assert "`return`" not in str(report)


@pytest.mark.parametrize(
    "edit",
    [
        ("return mt", "mt"),
        ("    if None", "    if None in shape:\n        return None\n    if None"),
    ],
)
def test_a_rule_that_gives_none_is_told_what_to_give(variant, edit):
    report = str(lesson.check(variant(FIX, *edit)))
    assert "gives the result's type" in report
    assert "missing" not in report


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    with pytest.raises(mt.TypeCheckError) as caught:
        mt.infer_type(mt.reshape(X, newshape=[0, 4]))
    assert caught.value.message.endswith(right.strip("`") + ".")
