import inspect
import re

import numpy as np
import pytest

import minitvm as mt
from minitvm import networks
from minitvm.lessons import fold_the_scale as lesson

PIN, FIX, TRANSFER = (f"fold_the_scale.{word}" for word in ("pin", "fix", "transfer"))
RULE = "mt.nn.relu not in path or (scale >= 0).all()"


def channels(program, pixels=(3, -1)):
    return mt.evaluate(program, [[[pixels]]])[0, :, 0].tolist()


def test_what_tvm_gave():
    program = lesson.network(["relu"], [2, -2], 2)
    assert channels(program) == [[6, 0], [-6, 0]]
    assert channels(lesson.before()(program)) == [[6, 0], [0, 2]]
    assert lesson.after()(program)["main"].body is program


def test_without_the_relu_both_fold_and_are_right(right_options):
    program = lesson.network([], [2, -2], 2)
    for version in lesson.before, lesson.after:
        assert "multiply" not in str(version()(program))
        assert channels(version()(program)) == channels(program) == [[6, -2], [-6, 2]]
    [right] = right_options(lesson.predict())
    assert "[-6, 2]" in right


def test_no_scale_of_resnet_has_a_step_to_pass():
    paths = []

    class Records(lesson.before):
        def can_fold(self, path, scale):
            paths.append(path)
            return False

    Records()(mt.transform.FoldConstant()(mt.transform.SimplifyInference()(networks.resnet18())))
    assert paths == [[]] * 20


def test_only_the_pass_after_the_commit_passes(starter):
    assert lesson.check(lesson.after).passed
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))
    assert not lesson.check(lesson.before).passed


@pytest.mark.parametrize(
    "cases",
    [
        [(["relu"], [2, -2]), (["relu"], [2]), ([], [-2])],
        [(["relu", "bias"], [-2]), (["relu"], [2]), ([], [-2])],
        [(["relu", "bias"], [2, -2]), (["relu"], [0]), ([], [-2])],
        [(["relu", "bias"], [2, -2]), (["relu"], [2])],
    ],
)
def test_weak_pins_fail(cases):
    assert "You catch" in lesson.check_pin(cases).headline
    assert not lesson.check_pin(cases).passed


def test_scales_may_be_an_array(variant):
    assert lesson.check_pin(variant(PIN, "[2, 3]", "np.array([2, 3])")).passed


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (("relu", [2]), "pair of lists"),
        ((["relu"], 2), "pair of lists"),
        ((["tanh"], [2]), "at most 8 steps"),
        ((["relu"], []), "one scale or more"),
        ((["relu"], [np.nan]), "one scale or more"),
        ((["relu"], ["2"]), "one scale or more"),
    ],
)
def test_a_malformed_case_is_explained(case, advice):
    assert advice in lesson.check_pin([case]).headline


@pytest.mark.parametrize(
    "rule",
    [
        "False",
        "(scale >= 0).all()",
        "mt.nn.relu not in path",
        "not path or (scale >= 0).all()",
        "mt.nn.relu not in path[:1] or (scale >= 0).all()",
        "mt.nn.relu not in path[:1] + path[-1:] or (scale >= 0).all()",
        "mt.nn.relu not in path[:3] or (scale >= 0).all()",
        "all(op is mt.nn.bias_add for op in path) or (scale >= 0).all()",
        "path.count(mt.nn.relu) % 2 == 0 or (scale >= 0).all()",
        *[
            f"mt.nn.relu not in path or {test}"
            for test in (
                "(scale >= 0).any()",
                "scale.prod() >= 0",
                "scale[-1] >= 0",
                "(scale[:2] >= 0).all()",
                "(scale[-2:] >= 0).all()",
                "scale[0] >= 0 and scale[-1] >= 0",
                "scale.min() >= 1",
                "scale.min() > -1e-12",
                "(scale[:64] >= 0).all()",
                "scale.sum() == abs(scale).sum()",
                "scale.min() >= 0 or scale.max() < 0",
            )
        ],
    ],
)
def test_half_fixes_fail(variant, rule):
    report = lesson.check(variant(FIX, RULE, rule))
    assert not report.passed and "at random" not in str(report)


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("'relu' not in path or (scale >= 0).all()", "path = [mt.nn.relu]"),
        ("None", "did not return `True`"),
    ],
)
def test_a_slip_in_the_fix_is_explained(variant, rule, advice):
    assert advice in str(lesson.check(variant(FIX, RULE, rule)))


@pytest.mark.parametrize(
    "other",
    ["min(scale) > 0 or all(op.name != 'nn.relu' for op in path)", f"scale.all() and ({RULE})"],
)
def test_a_fix_that_refuses_zero_passes(variant, other):
    assert lesson.check(variant(FIX, RULE, other)).passed


@pytest.mark.parametrize(
    ("edit", "advice"),
    [
        (("sorted(", "list("), "not the call's value"),
        (("a_min * s", "a_min"), "not the call's value"),
        (("[-scaled]", "[scaled]"), "not the call's value"),
        (("[-scaled], call.attrs", "[-scaled]"), "not the call's value"),
        (("s > 0", "s > 1e-6"), "not the call's value"),
        (("low, high)", "min(low, 0), max(high, 0))"), "not the call's value"),
        (("call.attrs.a_max * s", "call.attrs.a_max // 1 * s"), "not the call's value"),
        (("mt.clip(scaled, low, high)", "call * mt.const(s)"), "not `x`"),
        (("mt.clip(scaled, low, high)", "scaled / mt.const(s)"), "Do not multiply"),
        (("mt.clip(scaled, low, high)", "-(-(-(-scaled)))"), "three calls"),
        (("mt.clip(scaled, low, high)", "None"), "Return a node"),
    ],
)
def test_wrong_transfers_fail(variant, edit, advice):
    assert advice in lesson.check_transfer(variant(TRANSFER, *edit)).headline


@pytest.mark.parametrize("axes", ["axis=a.axis", "axis=a.axis and a.axis[0], exclude=a.exclude"])
def test_a_transfer_that_loses_a_setting_of_max_fails(variant, axes):
    rebuilt = f"""if s > 0 and call.op is mt.max:
        a = call.attrs
        return mt.max(scaled, {axes}, keepdims=a.keepdims)
    if s > 0:"""
    wrong = variant(TRANSFER, "if s > 0:", rebuilt)
    assert "not the call's value" in lesson.check_transfer(wrong).headline


def test_a_transfer_written_another_way_passes(variant):
    low, high = (f"mt.const({x}, scaled.type_annotation.dtype)" for x in ("low", "high"))
    other = f"mt.minimum(mt.maximum(scaled, {low}), {high})"
    assert lesson.check_transfer(variant(TRANSFER, "mt.clip(scaled, low, high)", other)).passed


def test_the_picture_goes_wrong_just_where_a_negative_scale_meets_a_relu():
    view = lesson.investigate()
    for at in view.positions():
        assert ("[bad]" in repr(view.move(**at))) == ("relu" in at["steps"] and at["scale"] < 0)


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    program, quiz = lesson.network(["relu"], [0], 1), lesson.read_source()
    changed = []
    for at in quiz.positions():
        pixel = [float(at["option"].strip("`"))]
        if repr(channels(program, pixel)) != repr(channels(lesson.after()(program), pixel)):
            changed.append(at["option"])
    assert changed == right_options(quiz)


def test_the_printed_diff_is_true(notebooks):
    [cell] = [c["source"] for c in notebooks["fold_the_scale"].cells if "```diff" in c["source"]]
    for version, sign in (lesson.before, "-"), (lesson.after, "+"):
        lines = inspect.getsource(version.can_fold).splitlines()
        assert re.findall(f"(?m)^[ {sign}](    .*)", cell) == lines
