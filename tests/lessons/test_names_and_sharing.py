from dataclasses import replace
from itertools import cycle

import pytest

import minitvm as mt
from minitvm.ir.scopes import Scopes
from minitvm.lessons import names_and_sharing as lesson

x, v, w = mt.var("x", shape=()), mt.var("v"), mt.var("w")


def fails(report, words):
    return not report.passed and words in repr(report)


def test_sharing_by_let_counts_as_sharing():
    fourth = mt.Let(v, x * x, v * v)
    eighth = mt.Let(w, fourth, w * w)
    assert lesson.check_share(eighth * eighth).passed


def test_wrong_powers_fail():
    square = x * x
    fourth = square * square
    assert fails(lesson.check_share(fourth * fourth), "wrong")
    assert fails(lesson.check_share((fourth * fourth) * (fourth * fourth)), "5 calls")
    assert fails(lesson.check_share(mt.exp(mt.log(mt.abs(x)) * mt.const(16.0))), "no operator")


def test_a_factorised_total_passes():
    assert lesson.check_scope(mt.Let(v, mt.exp(x), v * (v + mt.const(1.0)))).passed


def test_half_mended_scopes_fail():
    e = mt.exp(x)
    assert fails(lesson.check_scope(mt.Let(v, e, v * v) + mt.exp(x)), "just once")
    assert fails(lesson.check_scope(mt.Let(v, e, v * v) + mt.Let(v, e, v)), "bound twice")
    assert fails(lesson.check_scope(mt.Let(v, e, v * v) + mt.var("v")), "one free variable")
    assert fails(lesson.check_scope(e * e + e), "Keep a `let`")
    assert fails(lesson.check_scope(mt.Let(v, e, v * v)), "wrong")


def test_a_closure_may_be_named_and_use_a_global():
    text = """
    def @times(%a: float32, %b: float32) { multiply(%a, %b) }
    def @scaler(%n: float32) { let %f = fn (%z: float32) { @times(%n, %z) }; %f }
    """
    assert lesson.check_closure(text).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("%y, %k", "%y, 3f"),
        ("%y, %k", "%y, %y"),
        ("multiply", "add"),
        ("@scaler", "@main"),
        ("%y: float32", "%y"),
        ("fn (", "fn "),
    ],
)
def test_wrong_closures_fail(variant, edit):
    assert not lesson.check_closure(variant("names_and_sharing.closure", *edit)).passed


def test_a_square_needs_a_fresh_variable_every_time():
    def two_lets(value):
        a, b = mt.var("a"), mt.var("a")
        return mt.Let(a, value, mt.Let(b, a, a * b))

    by_value = {}

    def one_for_each_value(value):
        t = by_value.setdefault(value, mt.var("t"))
        return mt.Let(t, value, t * t)

    def same_name(value):
        return mt.Let(mt.var("t"), value, mt.var("t") * mt.var("t"))

    assert lesson.check_fresh(two_lets).passed
    assert fails(lesson.check_fresh(one_for_each_value), "bound twice")
    assert fails(lesson.check_fresh(same_name), "one free variable")
    assert fails(lesson.check_fresh(lambda value: value * value), "return a `let`")


def test_a_square_must_still_take_a_vector(variant):
    scalar_only = variant("names_and_sharing.fresh", '"t"', '"t", shape=()')
    assert fails(lesson.check_fresh(scalar_only), "[1.0, 2.0]")


def test_the_tree_doubles_while_the_dag_gains_one_call():
    view = lesson.tree_and_dag()
    for position in view.positions():
        n = position["rounds"]
        sentence = repr(view.move(**position)).splitlines()[0]
        assert f"one with {n} call" in sentence
        assert f"the other with {2**n - 1} call" in sentence


def test_variables_stop_being_free_at_their_let():
    view = lesson.parts(mt.Let(v, mt.exp(x), mt.Let(w, v + x, w * v)))
    sentences = [repr(view.move(**position)).splitlines()[0] for position in view.positions()]
    free = ["".join(name for name in "vwx" if f"%{name}" in s) for s in sentences]
    assert free == ["x", "vx", "vw", "vx", "x"]


def test_the_quiz_accepts_what_the_puzzle_gives(notebooks):
    puzzle = notebooks["names_and_sharing"].names_before("names_and_sharing.fresh")["puzzle"]
    quiz = lesson.predict()
    right = [p["option"] for p in quiz.positions() if "Yes." in repr(quiz.move(**p))]
    assert right == [f"{mt.evaluate(puzzle, 5.0):g}"]


def test_answer_cells_leave_the_examples_alone(notebooks):
    names = notebooks["names_and_sharing"].names_before("names_and_sharing.fresh")
    assert mt.structural_equal(names["named"], names["renamed"])
    assert not mt.well_formed(names["named"] + names["v"])


def test_a_call_in_a_function_counts_each_time_it_runs():
    def repeated(body, times):
        result = x
        for _ in range(times):
            result = v(result)
        return mt.Let(v, mt.Function([p], body), result)

    p = mt.var("p", shape=())
    assert lesson.check_share(repeated(p * p, 4)).passed
    assert fails(lesson.check_share(repeated(p * x, 15)), "15 calls")
    thrice = mt.Let(v, mt.Function([p], mt.exp(p)), v(x) * v(x) + v(x))
    assert fails(lesson.check_scope(thrice), "runs 3 times")


def test_a_closure_must_take_a_negative_number(variant):
    unsigned = variant("names_and_sharing.closure", "%y, %k", "abs(%y), %k")
    assert fails(lesson.check_closure(unsigned), "-0.25")


def test_a_few_variables_taken_in_turn_are_not_fresh():
    pool = cycle([mt.var("a"), mt.var("b"), mt.var("c")])
    assert fails(lesson.check_fresh(lambda value: mt.Let(t := next(pool), value, t * t)), "twice")


def test_a_square_must_take_a_node_whose_type_is_not_known_yet(variant):
    typed = variant("names_and_sharing.fresh", '"t"', '"t", mt.infer_type(value)[value]')
    assert fails(lesson.check_fresh(typed), "square(v)")


def test_a_node_used_in_two_lets_is_computed_where_the_last_quiz_says(notebooks, right_options):
    notebook = notebooks["names_and_sharing"]
    names = dict(notebook.names_before("names_and_sharing.fresh"))
    [cell] = [cell["source"] for cell in notebook.cells if "nested = " in cell["source"]]
    exec(cell, names)
    scopes = Scopes(names["nested"])
    assert [scopes.home[names["e"]]] == scopes.opened[names["nested"]]
    assert "let %a = 1f;\n%0 = exp(%x);" in str(names["nested"])
    quiz = lesson.read_source()
    right = right_options(quiz)
    assert right == ["In the body of `let %a`, outside the other two"]


def test_an_operator_that_is_only_named_multiply_does_not_count():
    power = x
    for _ in range(4):
        power = mt.Call(replace(mt.multiply), [power, power])
    assert fails(lesson.check_share(power), "no operator but")
