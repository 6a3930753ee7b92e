import inspect
import re

import pytest

import minitvm as mt
from minitvm.lessons import dump_any_node as lesson
from minitvm.text.dump import dumps

FIX, PIN, TRANSFER = (f"dump_any_node.{word}" for word in ("fix", "pin", "transfer"))
BARE = "mt.Expr | mt.Type | None"
X = mt.var("x", shape=(2,))
X_TEXT = "Var(x, ty=TensorType([2], float32))"


@pytest.mark.parametrize(
    ("node", "text"),
    [
        (X + X, f"CallNode(Op(add), [{X_TEXT}, {X_TEXT}], (nullptr), [])"),
        (
            mt.If(mt.var("c"), y := mt.var("y"), y[0]),
            "IfNode(Var(c), Var(y), TupleGetItemNode(Var(y), 0))",
        ),
        (mt.GlobalVar("g"), "GlobalVar(g)"),
    ],
)
def test_a_handle_and_a_bare_node_give_tvms_line(node, text, capsys):
    handle = lesson.Handle(node)
    assert handle.use_count == 1
    assert lesson.before(handle) == lesson.after(handle) == lesson.after(node) == text
    assert handle.use_count == 1
    mt.dump(node)
    assert capsys.readouterr() == ("", f"{text}\n")
    with pytest.raises(TypeError):
        lesson.before(node)


def test_a_handle_counts_and_casts():
    first = lesson.Handle(mt.exp(X))
    second = lesson.Handle(first.cast(mt.Call))
    assert first.use_count == 2
    del second
    assert (first.use_count, lesson.Handle().use_count) == (1, 0)
    assert lesson.after(first.cast(mt.Let)) == "(nullptr)"


@pytest.mark.parametrize(
    ("old", "new", "case"),
    [
        (BARE, "mt.Call", "a bare variable"),
        (BARE, "mt.Expr | None", "a bare type"),
        (BARE, "mt.Expr | mt.Type", "a failed cast"),
        (f"isinstance(thing, {BARE})", "True", "a handle"),
        ("dump(lesson.Handle(thing))", "str(thing)", "a bare call"),
        ("dump(lesson.Handle(thing))", "repr(thing)", "a bare type"),
        ("raise TypeError(", "return (", "a string"),
        (
            "dump(lesson.Handle(thing))",
            "dump(vars(dump).setdefault(0, lesson.Handle(thing)))",
            "left",
        ),
    ],
)
def test_half_fixes_fail(variant, old, new, case):
    report = lesson.check(variant(FIX, old, new))
    assert not report.passed
    assert case in str(report)


def test_an_answer_that_makes_no_handle_passes(variant):
    assert lesson.check(variant(FIX, "dump(lesson.Handle(thing))", "dumps(thing)")).passed
    assert lesson.check(lesson.after).passed


def test_each_input_of_the_pin_is_needed(solution):
    things = solution(PIN)
    for i in range(len(things)):
        assert str(lesson.check_pin(things[:i] + things[i + 1 :])).count("Missed") == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if bound is not None", "if bound"),
        ("node.value", "repr(node.value)"),
        ('"=", child', '"=", repr(child)'),
        ("node.fields.items()", "sorted(node.fields.items())"),
        ('", " if pieces else ""', '", "'),
    ],
)
def test_wrong_transfers_fail(variant, old, new):
    assert "The text is wrong" in lesson.check_transfer(variant(TRANSFER, old, new)).headline


def test_an_entry_may_be_a_generator(variant):
    assert lesson.check_transfer(variant(TRANSFER, "return [*", "yield from [*")).passed


def test_the_printed_diff_is_that_of_before_and_after(notebooks):
    [cell] = [c["source"] for c in notebooks["dump_any_node"].cells if "```diff" in c["source"]]
    lines = re.findall(r"^([ +])(.+)$", cell, re.MULTILINE)
    assert inspect.getsource(lesson.after).endswith("".join(f"    {x}\n" for _, x in lines))
    kept = "".join(f"    {x}\n" for sign, x in lines if sign == " ")
    assert inspect.getsource(lesson.before).endswith(f'"""\n{kept}')


def test_every_position_of_every_control():
    y = X + X
    view, quiz = lesson.investigate(y * y), lesson.predict()
    assert "<Var>" in repr(view).split("The dump")[1]
    for position in view.positions():
        table, text = repr(view.move(**position)).split("The dump")
        step, *ticked = position.values()
        assert table.count("no entry") == ticked.count(False)
        if step == 14:
            assert "<" not in text
            assert (lesson.after(y * y) in text) == all(ticked) != ("(0x...)" in text)
    assert "Var(x, ty=<TensorType>) | 4" in table
    assert ["Yes" in repr(quiz.move(**at)) for at in quiz.positions()] == [False, False, True]


@pytest.mark.parametrize(
    ("kinds", "case"),
    [
        ("mt.Call | mt.Var | mt.Op | mt.Function | mt.Type | None", "a bare constant"),
        ("mt.Expr | mt.TensorType | mt.TupleType | None", "a bare type of a function"),
    ],
)
def test_a_list_of_classes_with_one_missing_fails(variant, kinds, case):
    assert f"Input ({case})" in str(lesson.check(variant(FIX, BARE, kinds)))


@pytest.mark.parametrize("refused", ["str | int", "str | int | list | type"])
def test_refusing_only_some_other_things_fails(answer, refused):
    source = f"""
    def dump(thing):
        if isinstance(thing, {refused}):
            raise TypeError("no")
        return dumps(getattr(thing, "node", thing))
    """
    assert "should be refused" in lesson.check(answer(FIX, source)).headline


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('=", bound]', '=", round(bound, 2)]'),
        ('=", bound]', '={bound:g}"]'),
        ("node.high)]", "None if node.high == node.low else node.high)]"),
        ("node.value", "getattr(node.value, 'value', node.value)"),
        ('name, "="', 'name[0], "="'),
        ('"=", child', '"=", child if type(child) in printers else dumps(child)'),
    ],
)
def test_an_entry_that_suits_only_simple_nodes_fails(variant, old, new):
    assert "The text is wrong" in lesson.check_transfer(variant(TRANSFER, old, new)).headline


def two_subtractions(first, second):
    return lesson.Handle((X - mt.const(first)) - mt.const(second))


def test_the_text_hides_the_planted_slip_and_a_dump_shows_it():
    handle = two_subtractions([30.0, 60.0], [10.0, 20.0])
    merged, correct = lesson.merge_subtractions(handle), X - mt.const([40.0, 80.0])
    programs = handle.node, correct, merged.node
    assert [mt.evaluate(p, [100, 100]).tolist() for p in programs] == [[60, 20], [60, 20], [80, 60]]
    assert str(merged.node) == str(correct)
    assert "Constant([20, 40])" in lesson.before(merged)


def test_only_the_new_dump_shows_that_the_paused_pass_holds_one_constant_twice(right_options):
    held = lesson.pause_in_pass(two_subtractions([1.0, 2.0], [5.0, 7.0]))
    with pytest.raises(TypeError, match="cannot take a Constant"):
        lesson.before(held["first"])
    assert [lesson.after(node) for node in held.values()] == [X_TEXT, *["Constant([5, 7])"] * 2]
    assert right_options(lesson.diagnose()) == ["It picks up the same constant twice"]


@pytest.mark.parametrize("node", [None, X, X - mt.const(1.0), (X - X) - mt.const(1.0)])
def test_the_planted_pass_says_what_it_takes(node):
    with pytest.raises(mt.Error, match="only a program of the form"):
        lesson.merge_subtractions(lesson.Handle(node))


def test_a_class_with_no_entry_takes_the_branch_that_the_last_quiz_says(right_options):
    assert dumps(lesson.Record({"a": X})) == "Record(0x...)"

    class Tight(lesson.Clamp):
        pass

    table = {lesson.Clamp: lambda node: ["a clamp"]}
    assert dumps(object.__new__(lesson.Clamp), table) == "a clamp"
    assert dumps(object.__new__(Tight), table) == "Tight(0x...)"
    assert right_options(lesson.read_source()) == ["As `Tight(0x...)`"]
