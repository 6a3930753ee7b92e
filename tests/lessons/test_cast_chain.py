import inspect
import re
from itertools import product

import numpy as np
import pytest

import minitvm as mt
from minitvm.arrays import DTYPES
from minitvm.lessons import cast_chain as lesson

PIN, FIX, TRANSFER = (f"cast_chain.{word}" for word in ("pin", "fix", "transfer"))
CHAINS = list(product(DTYPES, repeat=3))


def program(source, middle, target):
    x = mt.var("x", shape=(None,), dtype=source)
    return mt.IRModule.from_expr(mt.cast(mt.cast(x, middle), target))


@pytest.mark.parametrize(
    ("chain", "values", "wrong", "right", "mended"),
    [
        (("int32", "bool", "int32"), [0, 1, 2, -3], [0, 1, 2, -3], [0, 1, 1, 1], True),
        (("int8", "uint8", "int32"), [-1], [-1], [255], False),
        (("int32", "float32", "int32"), [16777217], [16777217], [16777216], False),
    ],
)
def test_what_was_observed_in_tvm(chain, values, wrong, right, mended):
    rules = [lesson.before, lesson.upstream, lesson.after]
    found = [mt.evaluate(lesson.Simplify(r)(program(*chain)), values).tolist() for r in rules]
    assert found == [wrong, right if mended else wrong, right]


def test_the_compiler_changes_no_defined_result_in_any_chain():
    dropped = 0
    for source, middle, target in CHAINS:
        mod, values = program(source, middle, target), lesson.edge_values(source)
        result = mt.transform.SimplifyExpr()(mod)
        if result["main"] is mod["main"]:
            continue
        dropped += 1
        expected, defined = lesson.cast(values, middle, target)
        assert lesson.cast(values, target)[1][defined].all()
        np.testing.assert_array_equal(mt.evaluate(result, values[defined]), expected[defined])
    assert dropped >= sum(lesson.after(*chain) for chain in CHAINS) > 500


@pytest.mark.parametrize("source", DTYPES[1:])
def test_the_edge_values_find_whatever_random_values_find(source):
    random = np.random.default_rng(0)
    bits = np.frombuffer(random.bytes(8000), source)
    sizes = random.normal(size=1000) * 2 ** random.uniform(-30, 64, 1000)
    scaled, defined = lesson.cast(sizes, source)
    values = np.concatenate([bits, scaled[defined]])
    for middle, target in product(DTYPES, repeat=2):
        if lesson.counterexample(source, middle, target) is None:
            chain, matters = lesson.cast(values, middle, target)
            direct, defined = lesson.cast(values, target)
            assert defined[matters].all()
            assert np.array_equal(chain[matters], direct[matters], equal_nan=True)


@pytest.mark.parametrize(
    "chain",
    [
        ("float64", "float32", "float16"),
        ("int64", "float64", "float32"),
        ("float64", "float32", "bool"),
    ],
)
def test_the_edge_values_find_double_rounding_and_underflow(chain):
    assert lesson.counterexample(*chain)


def test_a_float_fits_an_integer_only_within_its_limits():
    values = np.array([-128.9, 127.9, -129, 128, np.inf, np.nan])
    assert lesson.cast(values, "int8")[1].tolist() == [True, True] + [False] * 4
    assert lesson.cast(np.array([-(2.0**63), 2.0**63]), "int64")[1].tolist() == [True, False]
    assert lesson.counterexample("float32", "int32", "int8") == (128, -128, "undefined")


def test_the_starter_is_before(starter):
    can_skip = starter(FIX)
    assert all(can_skip(*chain) == lesson.before(*chain) for chain in CHAINS)


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (lesson.upstream, "int8 → uint8 → int32"),
        (lambda s, m, t: lesson.before(s, m, t) and m != "bool", "is needed"),
        (lambda s, m, t: np.can_cast(s, m), "is needed"),
        (lambda s, m, t: lesson.after(s, m, t) or m == "float64", "is needed"),
        (lambda s, m, t: lesson.after(s, m, t) and s[0] == m[0], "plain widening"),
        (lambda s, m, t: False, "plain widening"),
        (lambda s, m, t: None, "True or False"),
    ],
)
def test_a_half_fix_fails(rule, complaint):
    report = lesson.check(rule)
    assert not report.passed
    assert complaint in str(report)


def timid(source, middle, target):
    """The exercise's table, row by row."""
    (family, bits), (middle_family, middle_bits) = map(lesson.describe, (source, middle))
    return (
        (family == middle_family and bits <= middle_bits)
        or (family == lesson.UINT and middle_family == lesson.INT and bits < middle_bits)
        or (family != lesson.FLOAT and bits <= 16 and middle == "float32" and "float" in target)
    )


def bold(source, middle, target):
    wraps_anyway = all("int" in dtype for dtype in (source, middle, target)) and (
        np.dtype(target).itemsize <= np.dtype(middle).itemsize
    )
    return middle == target or wraps_anyway or lesson.after(source, middle, target)


@pytest.mark.parametrize("rule", [timid, lesson.after, bold])
def test_any_sound_rule_passes(rule):
    assert lesson.check(rule).passed


@pytest.mark.parametrize(
    ("chains", "complaint"),
    [
        ([(1, "int32", "bool", "int32")], "0 of 5"),
        ([(-1, "int8", "uint8", "int32"), (2**24 + 1, "int32", "float32", "int32")], "4 of 5"),
        ([(300, "int16", "float32", "int8")], "undefined"),
        ([(300, "int8", "bool", "int8")], "300"),
        ([(1, "int8", "bool")], "A case is"),
        ([(1, "int7", "bool", "int8")], "A case is"),
        ([("int8", "bool", "int8", 2)], "A case is"),
        ([(0.5, "int8", "bool", "int8")], "no value of `int8`"),
    ],
)
def test_a_wrong_pin_fails(chains, complaint):
    report = lesson.check_pin(chains)
    assert not report.passed
    assert complaint in str(report)


@pytest.mark.parametrize(
    "edit",
    [
        ("if low > high:", "if False:"),
        ("mt.clip(inner.args[0], low, high)", "inner"),
        ("max(inner.attrs.a_min, call.attrs.a_min)", "call.attrs.a_min"),
        ("call = super().visit_call(call)", "pass"),
    ],
)
def test_a_wrong_merge_of_clips_fails(variant, edit):
    assert not lesson.check_transfer(variant(TRANSFER, *edit)).passed


@pytest.mark.parametrize(
    "between", ["inner + mt.const(0.0)", "mt.TupleGetItem(mt.Tuple([inner]), 0)"]
)
def test_putting_a_node_between_two_clips_fails(variant, between):
    edit = ("mt.clip(inner.args[0], low, high)", f"mt.Call(mt.clip, [{between}], call.attrs)")
    assert "has grown" in str(lesson.check_transfer(variant(TRANSFER, *edit)))


def test_merging_even_ranges_that_share_nothing_passes(variant):
    bounds = "np.clip([inner.attrs.a_min, inner.attrs.a_max], call.attrs.a_min, call.attrs.a_max)"
    edit = ("if low > high:", f"low, high = {bounds}\n        if False:")
    assert lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_the_widget_calls_a_chain_wrong_only_where_a_run_changes():
    view, wrong = lesson.investigate(), set()
    sign = {"rule": lesson.upstream, "source": "int8", "middle": "uint8", "target": "int32"}
    for at in [sign, *view.positions(100)]:
        shown = str(view.move(**at))
        if changed := re.search(r"gave (\S+), and now (\S+)\.", shown):
            assert changed[1] != changed[2]
            wrong.add(at["rule"])
        assert (": 0 wrong" in shown) or at["rule"] is not lesson.after
    assert wrong == {lesson.before, lesson.upstream}


def test_the_quiz_has_the_answer_that_a_run_gives(right_options):
    quiz = lesson.predict()
    [right] = right_options(quiz)
    [result] = mt.evaluate(lesson.Simplify(lesson.before)(program("int32", "int8", "int32")), [300])
    assert right.startswith(f"{result}:")


def test_the_printed_diff_is_the_change(notebooks):
    [cell] = [c["source"] for c in notebooks["cast_chain"].cells if "```diff" in c["source"]]
    for sign, rule in (("-", lesson.before), (r"\+", lesson.upstream)):
        last_line = inspect.getsource(rule).splitlines()[-1]
        assert re.findall(rf"^{sign}(.*)", cell, re.MULTILINE) == [last_line]


MERGED = "mt.clip(inner.args[0], low, high)"


@pytest.mark.parametrize(
    "edit",
    [
        ("low, high)", "int(low), int(high))"),
        ("low, high)", "round(low, 2), round(high, 2))"),
        ("low, high)", "np.float32(low), np.float32(high))"),
        ("low, high)", "max(low, -1e6), min(high, 1e6))"),
        ("low, high)", "low, min(high, np.finfo('float32').max))"),
        ("low > high:", "int(low) > int(high):"),
        ("low > high:", "low > high + 0.001:"),
        ("low > high:", "low + 1 > high:"),
        ("low > high:", "low > high or high == np.inf:"),
        (MERGED, f"{MERGED} if high - low < 30 else inner.args[0]"),
        ("call = super().visit_call(call)", "call = super().visit_call(call); call.args[0]"),
    ],
)
def test_a_merge_that_suits_only_small_whole_bounds_fails_on_a_fixed_case(variant, edit):
    assert "Input:" in str(lesson.check_transfer(variant(TRANSFER, *edit)))


def test_a_changed_result_is_shown_with_one_value_and_the_merged_clip(variant):
    report = str(lesson.check_transfer(variant(TRANSFER, "low, high)", "int(low), int(high))")))
    assert "a_min=0f, a_max=0f" in report
    assert re.search(r"On:\s+\[1\.?0?\].*Expected:\s+\[0\.75\]", report, re.DOTALL), report


@pytest.mark.parametrize(
    "edit", [("low > high:", "low >= high:"), (MERGED, f"mt.ExprMutator().visit({MERGED})")]
)
def test_other_right_merges_pass(variant, edit):
    assert lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_the_source_quiz_ticks_the_chain_that_the_compiler_keeps():
    quiz = lesson.read_source()
    for at in quiz.positions():
        simplified = mt.transform.SimplifyExpr()(program(*at["option"].strip("`").split(" → ")))
        assert ("[good]" in str(quiz.move(**at))) == (str(simplified).count("cast(") == 2)
