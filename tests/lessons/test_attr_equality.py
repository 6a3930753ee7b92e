import ast
import inspect
import re
from itertools import product

import pytest

import minitvm as mt
from minitvm.ir.equality import attrs_key
from minitvm.lessons import attr_equality as lesson

PIN, FIX, TRANSFER = (f"attr_equality.{word}" for word in ("pin", "fix", "transfer"))


def two_splits(earlier, later):
    x = mt.var("x", shape=(4,))
    sums = [mt.sum(mt.TupleGetItem(mt.split(x, cuts), 0)) for cuts in (earlier, later)]
    return mt.IRModule.from_expr(mt.Tuple(sums))


@pytest.mark.parametrize(
    ("equal", "cuts", "calls", "sums"),
    [
        (lesson.before, (2, [1]), 1, (3, 3)),
        (lesson.before, ([1], 2), 2, (1, 3)),
        (lesson.after, (2, [1]), 2, (3, 1)),
        (lesson.after, ([1], 2), 2, (1, 3)),
    ],
)
def test_what_was_observed_in_tvm(equal, cuts, calls, sums):
    result = lesson.CSE(equal)(two_splits(*cuts))
    assert str(result).count("split(") == calls
    assert mt.evaluate(result, [1, 2, 3, 4]) == sums


def test_after_agrees_with_the_compiler():
    for cuts in product([1, 2, [1], [2], [1, 3]], repeat=2):
        mod = two_splits(*cuts)
        ours = mt.transform.EliminateCommonSubexpr()(mod)
        assert mt.structural_equal(lesson.CSE(lesson.after)(mod), ours)


def test_the_starter_is_before(starter):
    equal = starter(FIX)
    for a, b in product([None, 1, "a", (), (1,), (1, 2), ((1,),)], repeat=2):
        assert equal(a, b) == lesson.before(a, b)


@pytest.mark.parametrize(
    "edit",
    [
        ("len(a) == len(b) and ", ""),
        ("return False", "return a == (b,)"),
        ("all(map(equal, a, b))", "set(a) == set(b)"),
        ("all(map(equal, a, b))", "any(map(equal, a, b))"),
        ("len(a) == len(b) and all(map(equal, a, b))", "a is b"),
        ("return a is b", "return False"),
    ],
)
def test_a_half_fix_fails(variant, edit):
    assert not lesson.check(variant(FIX, *edit)).passed


@pytest.mark.parametrize("key", [str, hash])
def test_comparing_by_a_key_that_loses_something_fails_on_a_fixed_case(key):
    assert "Input:" in str(lesson.check(lambda a, b: key(a) == key(b)))


@pytest.mark.parametrize(
    "equal",
    [
        lesson.after,
        lambda a, b: repr(a) == repr(b),
        lambda a, b: lesson.before(a, b) and lesson.before(b, a),
    ],
)
def test_any_right_fix_passes(equal):
    assert lesson.check(equal).passed


def test_the_laws_alone_do_not_pin_it():
    def laws(equal):
        for a, b, c in product([1, 2, (1,), (1, 2)], repeat=3):
            assert equal(a, a)
            assert equal(a, b) == equal(b, a)
            assert equal(a, c) or not (equal(a, b) and equal(b, c))

    assert "Missed: takes a list of one number" in str(lesson.check_pin(laws))


def test_a_pin_with_python_lists_is_told_to_use_tuples(variant):
    assert "as a tuple" in str(lesson.check_pin(variant(PIN, "(1, 2)", "[1, 2]")))


def test_a_pin_needs_nested_lists_and_must_pass_the_right_version(variant):
    assert "You catch 5 of 6" in str(lesson.check_pin(variant(PIN, ", ((1,),)]", "]")))
    assert "right version" in str(lesson.check_pin(variant(PIN, "i == j", "i != j")))


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (("args.sort()", "pass"), "hashes differ"),
        (("isinstance(node, mt.Constant)", "False"), "hashes differ"),
        (("tuple(call.attrs.items())", "id(call.attrs)"), "hashes differ"),
        (("tuple(call.attrs.items())", "0"), "Too many"),
        ((", node.data.tobytes()", ""), "Too many"),
        (("(call.op, tuple", "(tuple"), "Too many"),
        (("tuple(args), ", ""), "Too many"),
        (("node.data.tobytes()", "node.data.item()"), "ValueError"),
        (("return hash(node)", "return hash(node.name_hint)"), "AttributeError"),
        (("return hash((call.op", "return str((call.op"), "is an `int`"),
    ],
)
def test_a_wrong_hash_fails(variant, edit, complaint):
    assert complaint in str(lesson.check_transfer(variant(TRANSFER, *edit)))


def test_a_hash_that_never_minds_the_order_passes():
    def call_hash(call):
        args = frozenset(str(a) if isinstance(a, mt.Constant) else a for a in call.args)
        return hash(f"{call.op.name} {call.attrs}") ^ hash(args)

    assert lesson.check_transfer(call_hash).passed


def test_the_widget_shows_a_wrong_result_only_before_the_commit():
    view, wrong = lesson.investigate(), set()
    for at in view.positions():
        if str(view.move(**at)).splitlines()[0].endswith("[bad]"):
            cuts = at["one"], at["other"]
            wrong.add((at["fixed"], *map(type, cuts[::-1] if at["swapped"] else cuts)))
    assert wrong == {(False, int, tuple)}


def test_the_quiz_has_the_answer_that_a_run_gives(right_options):
    quiz = lesson.predict()
    right = right_options(quiz)
    sums = mt.evaluate(lesson.CSE(lesson.before)(two_splits([1], 2)), [1, 2, 3, 4])
    assert right == [str(tuple(map(int, sums)))]


def test_the_printed_diff_is_the_change(notebooks):
    [cell] = [c["source"] for c in notebooks["attr_equality"].cells if "```diff" in c["source"]]
    old, new = (set(inspect.getsource(f).splitlines()) for f in (lesson.before, lesson.after))
    for sign, lines in (("-", old - new), (r"\+", new - old)):
        [printed] = re.findall(rf"^{sign}(.*)", cell, re.MULTILINE)
        assert printed in lines


def depth_of_two(a, b, depth=0):
    if isinstance(a, tuple) and isinstance(b, tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and (depth == 2 or all(depth_of_two(*p, depth + 1) for p in pairs))
    return a == b


@pytest.mark.parametrize(
    "equal",
    [
        depth_of_two,
        lambda a, b: a == b or not (a or b),
        lambda a, b: repr(a).lower() == repr(b).lower(),
        lambda a, b: a is b if isinstance(a, int) else a == b,
        lambda a, b: a is b if isinstance(a, str) else a == b,
        lambda a, b: abs(a - b) < 1e-9 if type(a) is type(b) is float else a == b,
        lambda a, b: (len(a), a[:2]) == (len(b), b[:2]) if type(a) is type(b) is tuple else a == b,
    ],
)
def test_an_equality_that_is_nearly_right_fails_on_a_fixed_case(equal):
    assert "Input:" in str(lesson.check(equal))


BY_NAME = "sorted(call.args, key=str) if call.op in (mt.add, mt.multiply) else call.args"
CONSTANTS_LAST = "sorted(call.args, key=lambda a: 0 if isinstance(a, mt.Constant) else -id(a))"


@pytest.mark.parametrize(
    "edits",
    [
        ("in call.args]", f"in ({BY_NAME})]", "args.sort()", "pass"),
        ("in call.args]", f"in {CONSTANTS_LAST}]", "args.sort()", "pass"),
        ("in call.args]", "in call.args[:2]] + [hash(call.args[2:])]"),
        ("tuple(args)", "args[0], args[-1]"),
        ("node.data.tobytes()", "tuple(node.data.ravel().tolist())"),
        ("node.data.tobytes()", "tuple(node.data.flat)"),
    ],
)
def test_a_hash_that_suits_only_the_common_calls_fails(variant, edits):
    assert not lesson.check_transfer(variant(TRANSFER, *edits)).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("node.data.dtype.name, node.data.shape, node.data.tobytes()", "str(node.data),"),
        ("return hash(node)", "return hash(str(node))"),
        ("tuple(args)", "sum(args)"),
    ],
)
def test_a_coarser_hash_passes(variant, edit):
    assert lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_the_source_quiz_ticks_the_pair_that_shares_a_key():
    quiz = lesson.read_source()
    for at in quiz.positions():
        one, other = map(ast.literal_eval, re.findall("`(.*?)`", at["option"]))
        assert ("[good]" in str(quiz.move(**at))) == (attrs_key(one) == attrs_key(other))
