import numpy as np
import pytest

import minitvm as mt
from minitvm.debug import bisect
from minitvm.networks import small_convnet
from minitvm.transform import FoldConstant, FuseOps, Sequential, SimplifyInference

x = mt.var("x", shape=(3,))
v = mt.Var("v")
mod = mt.IRModule.from_expr(x - mt.const(1.0))


def becomes(body, params=(x,)):
    return lambda _: mt.IRModule({"main": mt.Function(params, body)})


def test_the_first_faulty_pass_is_named_even_if_a_later_one_hides_it(swap_subtract):
    passes = [Sequential([FoldConstant(), swap_subtract()]), swap_subtract]
    finding = bisect(mod, passes, inputs={"x": np.float32([1, 2, 9])})
    assert (finding.passed, finding.culprit, finding.symptom) == (False, "SwapSubtract", "value")
    assert mt.structural_equal(finding.program, mod)
    assert "(pass 2 of 3) changes the value" in str(finding)
    assert "subtract(1f, %x)" in str(finding)
    assert "They differ most at [2]: expected 8" in str(finding)


def test_given_inputs_are_the_only_ones_tried(swap_subtract):
    assert bisect(mod, swap_subtract, inputs={"x": np.float32([1, 1, 1])}).passed
    assert not bisect(mod, swap_subtract).passed
    with pytest.raises(mt.EvaluationError):
        bisect(mod, swap_subtract, inputs={"y": np.float32([1, 1, 1])})


ints = mt.cast(x, "int32")


@pytest.mark.parametrize(
    ("a_pass", "symptom", "words"),
    [
        (lambda _: 1 / 0, "raises", "ZeroDivisionError"),
        (becomes(mt.Let(v, x, mt.Let(v, x, v))), "ill formed", "bound twice"),
        (becomes(v), "ill formed", "not bound"),
        (becomes(x + ints), "type", "ill typed"),
        (becomes(mt.GlobalVar("gone")(x)), "type", "no @gone"),
        (lambda _: mt.IRModule(), "type", "no @main"),
        (becomes(ints), "type", "changes the type"),
        (becomes(mt.cast(ints / (ints - ints), "float32")), "value", "division by zero"),
    ],
)
def test_each_symptom_comes_with_evidence(a_pass, symptom, words):
    finding = bisect(mod, a_pass)
    assert finding.symptom == symptom
    assert words in str(finding)


def test_an_unknown_extent_may_become_known_but_not_the_reverse():
    y = mt.var("y", shape=(None,))
    vague, known = y * mt.const(0.0), mt.zeros((2,), "float32")
    assert bisect(vague, becomes(known, [y])).passed
    assert bisect(mt.Function([y], known), becomes(vague, [y])).symptom == "type"


def test_a_program_that_cannot_run_is_still_checked_and_the_report_says_how_far():
    broken = ints / (ints - ints)
    assert "value was not compared" in str(bisect(broken, FoldConstant))
    assert bisect(broken, becomes(x)).symptom == "type"


def test_rounding_is_no_false_alarm():
    assert bisect(small_convnet(), [SimplifyInference, FoldConstant, FuseOps]).passed


def test_a_long_program_is_shown_where_it_changed(swap_subtract):
    y = x
    for step in range(100):
        y = y - x if step == 61 else -y
    report = str(bisect(mt.Tuple([x, y]), swap_subtract))
    assert "subtract(%x, %60)" in report
    assert "In field 1 of the tuple" in report
    assert report.count("\n") < 40


@pytest.mark.parametrize("body", ["@f", "(@f, 1)"])
def test_a_result_that_holds_a_function_is_not_compared(body):
    program = mt.parse(f"def @f(%p: float32) {{ %p }} def @main() {{ {body} }}")
    finding = bisect(program, FoldConstant)
    assert finding.passed
    assert "not compared" in str(finding) and not finding.conclusive


def test_a_pass_that_never_ends_is_stopped_and_named(monkeypatch):
    def spins(mod):
        while True:
            pass

    monkeypatch.setattr("minitvm.budget.PASS_STEPS", 1000)
    finding = bisect(mt.parse("exp(1f)"), [mt.transform.FoldConstant, spins])
    assert (finding.culprit, finding.symptom) == ("spins", "raises")
    assert "did not finish" in str(finding)


def test_inputs_may_be_a_list_as_random_inputs_gives(swap_subtract):
    assert bisect(mod, swap_subtract, [np.float32([1, 1, 1])]).passed
    assert not bisect(mod, swap_subtract, [np.float32([1, 2, 9])]).passed
    with pytest.raises(mt.Error, match="a list or a dict as inputs, found ndarray"):
        bisect(mod, swap_subtract, np.float32([1, 1, 1]))


def test_a_pass_that_raises_has_its_line_quoted():
    def careless(mod):
        return mod["main"].bodyy

    assert 'in `careless`:\n    return mod["main"].bodyy' in str(bisect(mod, careless))


BLIND = {
    "the same on 3 sets": "nn.softmax(full(sum(subtract(%x, 1f)), shape=[4]))",
    "of which 0 ran": "if (less(max(%x), 100f)) { %x } else { subtract(%x, 1f) }",
    "changed nothing": "exp(%x)",
}


@pytest.mark.parametrize("reason", BLIND)
def test_an_all_clear_that_means_nothing_has_no_tick(reason, swap_subtract):
    finding = bisect(mt.parse(f"free_var %x: Tensor[(4), float32]; {BLIND[reason]}"), swap_subtract)
    assert (finding.passed, finding.conclusive) == (True, False)
    assert reason in str(finding) and "✓" not in str(finding) + finding._repr_html_()


def test_the_users_own_inputs_are_doubted_too(swap_subtract):
    x = mt.var("x", shape=(2,))
    assert not bisect((x - mt.exp(x)) * mt.const(0.0), swap_subtract, [[1, 2]]).conclusive
    assert "all NaN" in str(bisect(mt.log(x) - x, swap_subtract, [[-1, -2]]))


def test_an_all_clear_says_what_each_pass_changed():
    x = mt.var("x", shape=(2,))
    passes = [mt.transform.EliminateCommonSubexpr, mt.transform.FoldConstant]
    headline, *rows = str(bisect(mt.exp(x) + mt.exp(x), passes)).splitlines()
    assert headline.startswith("✓")
    assert rows == [
        "`EliminateCommonSubexpr` changed 1 node (exp), of which 1 ran.",
        "`FoldConstant` changed nothing, so it was not tested.",
    ]
