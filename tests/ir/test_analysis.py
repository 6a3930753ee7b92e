import dataclasses
import random

import pytest

import minitvm as mt
from minitvm.ir.tree import TreeNode

x, v, f = mt.var("x"), mt.var("v"), mt.var("f")
shared_let = mt.Let(v, x, v * v)
uses_v = mt.exp(v)


@pytest.mark.parametrize(
    ("expr", "well_formed", "free"),
    [
        (x, True, [x]),
        (shared_let + shared_let, True, [x]),
        (shared_let + mt.Let(v, x, v), False, [x]),
        (shared_let + v, False, [x, v]),
        (mt.Let(v, x, uses_v) + uses_v, False, [x, v]),
        (mt.Let(v, v + x, v), False, [v, x]),
        (mt.Function([v, v], v), False, []),
        (mt.Function([v], v + x), True, [x]),
        (mt.Let(f, mt.Function([v], f(v)), f(x)), True, [x]),
        (mt.If(x, mt.Let(v, x, v), v), False, [x, v]),
    ],
)
def test_scope_rules(expr, well_formed, free):
    assert mt.well_formed(expr) == well_formed
    assert mt.free_vars(expr) == free


@pytest.mark.parametrize(
    ("a", "b", "equal"),
    [
        ("fn (%a, %b) { add(%a, %b) }", "fn (%p, %q) { add(%p, %q) }", True),
        ("fn (%a, %b) { add(%a, %b) }", "fn (%a, %b) { add(%b, %a) }", False),
        ("%0 = exp(1f); add(%0, %0)", "add(exp(1f), exp(1f))", False),
        ("%0 = 1f; add(%0, %0)", "add(1f, 1f)", True),
        ("nanf", "nanf", True),
        ("0f", "-0f", False),
        ("1", "1i64", False),
        ("sum(1f)", "sum(1f, keepdims=False)", True),
        ("sum(1f)", "sum(1f, keepdims=True)", False),
        ("fn (%a: int32) { %a }", "fn (%a: int8) { %a }", False),
        ("fn (%a) { %a }", "fn (%a, Primitive=1) { %a }", False),
        ("(1, 2).0", "(1, 2).1", False),
        ("@f(1)", "@g(1)", False),
    ],
)
def test_structural_equality(a, b, equal):
    a, b = mt.parse(a), mt.parse(b)
    assert mt.structural_equal(a, b) == mt.structural_equal(b, a) == equal


def test_a_free_variable_equals_only_itself():
    assert mt.structural_equal(mt.exp(x), mt.exp(x))
    assert not mt.structural_equal(mt.exp(x), mt.exp(mt.var("x")))


def test_common_ancestors_agree_with_climbing_one_step_at_a_time():
    rng, nodes = random.Random(0), [TreeNode(None)]
    for _ in range(400):
        nodes.append(TreeNode(rng.choice(nodes[-4:])))

    def line(node):
        return [node, *line(node.parent)] if node.depth else [node]

    for _ in range(300):
        a, b = rng.choices(nodes, k=2)
        above_b = set(line(b))
        assert a.common_ancestor(b) is next(node for node in line(a) if node in above_b)
        assert b.is_within(a) == (a in above_b)


@pytest.mark.parametrize(
    "analysis", [mt.post_order, mt.free_vars, mt.well_formed, lambda m: mt.rewrite(m, max)]
)
def test_an_analysis_that_is_handed_a_module_says_what_to_pass(analysis):
    with pytest.raises(mt.TypeCheckError, match=r'found IRModule. For a module, pass mod\["main"'):
        analysis(mt.parse("1"))


def test_a_copy_of_an_operator_is_another_operator_everywhere():
    x = mt.var("x", shape=(2, 2))
    other = dataclasses.replace(mt.transpose, kernel=lambda data, axes: data + 1)
    assert not mt.structural_equal(other(x), mt.transpose(x))
    mod = mt.IRModule.from_expr(mt.Tuple([other(other(x)), mt.transpose(x)]))
    for a_pass in mt.transform.SimplifyExpr(), mt.transform.EliminateCommonSubexpr():
        assert mt.structural_equal(a_pass(mod), mod)
