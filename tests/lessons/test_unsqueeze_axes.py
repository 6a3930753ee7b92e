import inspect
import itertools
import re

import numpy as np
import pytest

import minitvm as mt
from minitvm.frontend import Importer
from minitvm.lessons import unsqueeze_axes as lesson
from minitvm.lessons.unsqueeze_axes import Case

PIN, FIX, TRANSFER = (f"unsqueeze_axes.{word}" for word in ("pin", "fix", "transfer"))


def shape(importer, axes, relu=False):
    mod = importer().read(Case((2, 3), axes, relu).model())
    return mt.evaluate(mod, np.zeros((2, 3), "float32")).shape


def test_the_shapes_observed_on_tvm():
    assert shape(lesson.before, [-2, -1]) == (2, 1, 3, 1)
    assert shape(lesson.upstream, [-2, -1]) == (2, 3, 1, 1)
    assert shape(lesson.upstream, [-2, -1], relu=True) == (2, 1, 3, 1)
    assert shape(lesson.after, [-2, -1], relu=True) == (2, 3, 1, 1)


def test_before_is_right_when_no_axis_is_negative():
    for axes in itertools.permutations(range(5), 3):
        assert shape(lesson.before, axes) == np.expand_dims(np.empty((2, 3)), axes).shape


def test_the_starter_is_before(starter):
    assert str(lesson.check(starter(FIX))) == str(lesson.check(lesson.before))


def test_after_passes():
    assert lesson.check(lesson.after).passed


@pytest.mark.parametrize("importer", [lesson.upstream, *lesson.check_pin.faulty.values()])
def test_half_fixes_fail(importer):
    assert not lesson.check(importer).passed


@pytest.mark.parametrize(
    "edit",
    [
        (" + len(axes)", " + 1"),
        (" + len(axes)", " + min(len(axes), 3)"),
        ("sorted(places)", "places"),
        ("sorted(places)", "(places if places[0] < places[-1] else places[::-1])"),
        ("len(set(places))", "len(places)"),
        ("len(set(places)) < len(places)", "len(set(places)) < len(set(axes))"),
        ("len(set(places)) < len(places)", "len(axes) > 1 and places[0] == places[1]"),
        ("not all(", "not any("),
        ("-rank <= axis < rank", "abs(axis) <= rank"),
        ("-rank <= axis < rank", "abs(axis) < rank"),
        ("self.type_of(data)", "self.type_of(mt.free_vars(data)[0])"),
        ("        rank =", "        data = mt.free_vars(data)[0]\n        rank ="),
        ('mt.Error(f"The axes {axes} name', 'ValueError(f"The axes {axes} name'),
    ],
)
def test_slips_in_the_solution_fail(variant, edit):
    report = lesson.check(variant(FIX, *edit))
    assert not report.passed and "at random" not in str(report)


def test_a_lost_relu_is_seen_in_the_values(variant):
    answer = variant(FIX, "        rank =", "        data = mt.free_vars(data)[0]\n        rank =")
    report = str(lesson.check(answer))
    assert "wrong values" in report and "then Relu" in report and "Your program" in report


def test_one_reshape_is_right_too():
    class Reshaping(Importer):
        def Unsqueeze(self, data, axes):
            try:
                return mt.reshape(data, np.expand_dims(np.empty(self.shape_of(data)), axes).shape)
            except ValueError as error:
                raise mt.Error(str(error)) from None

    assert lesson.check(Reshaping).passed


def test_inheriting_the_answer_fails(variant):
    assert "Did you mean Unsq" in str(lesson.check(variant(FIX, "def Unsqueeze", "def unsqueeze")))
    misspelt = variant(TRANSFER, "def Flatten", "def flatten")
    assert "Did you mean Flatten?" in str(lesson.check_transfer(misspelt))
    assert "leaves all the work" in str(lesson.check(type("Empty", (lesson.after,), {})))
    assert "the course's own code" in str(lesson.check(Importer))


@pytest.mark.parametrize(
    "case", [Case((2, 3), 1), Case(2, [0]), Case((None, 3), [0]), Case((2,), [1.5])]
)
def test_a_malformed_case_is_explained(case):
    assert "should list whole numbers" in str(lesson.check_pin([case]))


def test_every_case_of_the_pin_is_needed(solution):
    for cases in itertools.combinations(solution(PIN), 2):
        assert not lesson.check_pin(list(cases)).passed


def test_a_huge_pin_is_refused():
    assert "10,000 elements" in str(lesson.check_pin([Case((10**6, 10**6), [0])]))


@pytest.mark.parametrize(
    "edit",
    [
        (", reverse=True", ""),
        ("[axis % rank for axis in axes]", "axes"),
        ("if axis < 0:\n            axis += len(shape)", "axis %= len(shape)"),
        ("axis += len(shape)", "axis += len(shape) + 1"),
        ("axis += len(shape)", "axis = len(shape) - 1"),
        ("if axis < 0:", "if axis > 0:"),
        ("sorted([axis % rank for axis in axes], reverse=True)", "[a % rank for a in axes[::-1]]"),
        ("self.type_of(data)", "self.type_of(mt.free_vars(data)[0])"),
        ("self.shape_of(data)", "self.shape_of(mt.free_vars(data)[0])"),
        ("mt.reshape(data,", "mt.reshape(mt.free_vars(data)[0],"),
    ],
)
def test_wrong_transfers_fail(variant, edit):
    report = lesson.check_transfer(variant(TRANSFER, *edit))
    assert not report.passed and "at random" not in str(report)


@pytest.mark.parametrize(
    "edit",
    [
        ("mt.squeeze(data, axis=[axis])", "super().Squeeze(data, [axis])"),
        ("(rows, columns)", "(-1, columns)"),
    ],
)
def test_other_right_transfers_pass(variant, edit):
    assert lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_the_transfer_forbids_squeezing_several_axes_at_once():
    assert "exactly one axis" in str(lesson.check_transfer(lesson.after))


def test_the_view_shows_the_rank_that_each_axis_is_read_against():
    view = lesson.investigate()
    assert "axis -2 of rank 3" in repr(view)
    assert "axis 2 of rank 3" in repr(view)
    for position in view.positions():
        shown = repr(view.move(**position))
        axes = [axis for axis in position.values() if axis is not None]
        try:
            wanted = np.expand_dims(np.empty((2, 3)), axes).shape
        except ValueError:
            assert shown.startswith("This model is invalid")
        else:
            assert f"The result is {wanted}." in shown.partition("Mended")[2]


def test_the_quiz_has_the_answer_that_a_run_gives():
    with pytest.raises(mt.TypeCheckError, match="axis -4 is out of range for rank 3"):
        shape(lesson.before, [-4, -3])
    quiz = lesson.predict()
    right = [at["option"] for at in quiz.positions() if "Yes." in repr(quiz.move(**at))]
    assert right == ["It raises an error"]


def test_the_diff_is_that_of_before_and_upstream(notebooks):
    text = "".join(cell["source"] for cell in notebooks["unsqueeze_axes"].cells)
    lines = re.search(r"```diff\n(.*?)```", text, re.DOTALL)[1].splitlines(keepends=True)
    for version, other in (lesson.before, "+"), (lesson.upstream, "-"):
        assert "".join(x[1:] for x in lines if x[0] != other) in inspect.getsource(version)


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    with pytest.raises(mt.Error) as caught:
        Importer().read(Case((2, 3), [0, -5, 7]).model())
    assert right.removeprefix("That ") in caught.value.message


@pytest.mark.parametrize("exercise", [lesson.check, lesson.check_transfer])
def test_a_check_imports_what_reading_the_model_would(exercise):
    def outcome(make, *args):
        try:
            return str(make(*args)).partition("{")[2]
        except mt.Error:
            return "refused"

    cases = exercise.cases.values() if isinstance(exercise.cases, dict) else exercise.cases
    for case, importer in itertools.product(cases, [Importer, lesson.before, lesson.after]):
        chain = case if hasattr(case, "steps") else lesson._chain(*case)
        assert outcome(chain.imported, importer) == outcome(importer().read, chain.model())
