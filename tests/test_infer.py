import re

import pytest

import minitvm as mt
from minitvm.infer import GrowingTypes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "fn (%a: Tensor[(3, 2), int8], %b: Tensor[(?, 2), int8]) "
            "{ if (True) { (%a,) } else { (%b,) } }",
            "(Tensor[(?, 2), int8],)",
        ),
        ("fn (%a: int8) { fn (%b: bool) { (%a, %b) } }", "fn (bool) -> (int8, bool)"),
        ("def @main() { @later(1) } def @later(%a: int32) { less(%a, %a) }", "bool"),
        ("def @main() { @a() } def @a() { @b() } def @b() -> int8 { @a() }", "int8"),
        ("let %f = fn () -> int8 { %f() }; %f()", "int8"),
    ],
)
def test_types(text, expected):
    mod = mt.parse(text)
    types = mt.infer_type(mod)
    assert str(types[mod["main"].body]) == expected
    assert {n for n in mt.post_order(mod["main"]) if not isinstance(n, mt.Op)} <= types.keys()


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("fn (%x) { 1 }", "%x", "%x needs a type annotation"),
        ("def @main() { @main() }", "()", "@main is recursive"),
        ("let %f = fn () { %f() }; 1", "%f", "%f is recursive"),
        ("@mian()", "@mian", "Did you mean @main"),
        ("if (1) { 1 } else { 2 }", "if (1)", "Expected bool as the condition, found int32"),
        ("if (True) { 1 } else { 2f }", "if (True)", "found int32 and float32"),
        ("let %v: bool = 1; %v", "let", "Expected bool as the value of %v, found int32"),
        ("fn () -> bool { 1 }", "() -> bool", "Expected bool as the function's result"),
        ("fn (%x: bool) { %x }(1)", "%0(1)", "Expected bool as argument 1, found int32"),
        ("fn (%x: bool) { %x }()", "%0()", "Expected 1 argument"),
        ("let %v = 1; %v(1)", "%v(1)", "Expected a function to call"),
        ("(1, 2).2", "%0.2", "Expected a tuple with a field 2"),
        ("let %y = 1; fn (Primitive=1) { %y }", "(Primitive=1)", "only its parameters"),
        ("add((let %v = 1; %0 = negative(%v); %0), %0)", "%v", "used outside the scope"),
    ],
)
def test_an_error_marks_the_node_at_fault(text, marked, words):
    mod = mt.parse(text)
    with pytest.raises(mt.TypeCheckError, match=words) as caught:
        mt.infer_type(mod)
    *_, quoted, carets = caught.value.excerpt.splitlines()
    assert quoted[carets.index("^") : len(carets)] == marked


def test_an_operator_is_not_a_value():
    for expr in mt.add, mt.Tuple([mt.add]):
        with pytest.raises(mt.TypeCheckError, match="operator add with no call"):
            mt.infer_type(expr)


def test_a_variable_that_escapes_does_not_become_a_parameter():
    v = mt.var("v")
    with pytest.raises(mt.TypeCheckError, match="%v is used outside the scope"):
        mt.evaluate(mt.Let(v, mt.const(2), v * v) + v)


def test_a_variable_bound_twice_is_marked_at_both_binders():
    v = mt.var("v", shape=())
    with pytest.raises(mt.TypeCheckError, match="bound twice") as caught:
        mt.infer_type(mt.Function([v], mt.Let(v, mt.exp(v), v * v)))
    marked = re.findall(r"\| (.*)\n *\| *\^", str(caught.value))
    assert marked == ["fn (%v: float32) {", "  let %v: float32 = exp(%v);"]


def test_a_scope_error_underlines_the_use_that_is_out_of_scope():
    v = mt.var("v", shape=())
    inside = mt.Let(v, mt.const(1.0), mt.exp(v))
    for fields in [inside, mt.tanh(v), mt.const(1)], [mt.tanh(v), inside]:
        with pytest.raises(mt.TypeCheckError, match="outside the scope") as caught:
            mt.infer_type(mt.Tuple(fields))
        *_, quoted, carets = caught.value.excerpt.splitlines()
        assert caught.value.excerpt.count("^") == 2
        assert quoted[: len(carets)].endswith("tanh(%v")


def test_growing_types_infer_a_long_new_chain_and_refuse_a_fault():
    types, expr = GrowingTypes(), mt.var("x", shape=(2,))
    for _ in range(5000):
        expr = expr + expr
    assert types[mt.sum(expr)] == mt.TensorType(())
    with pytest.raises(mt.TypeCheckError, match="one dtype"):
        types[expr + mt.const(1)]


def test_looking_up_a_rebuilt_node_says_why_it_has_no_type():
    x = mt.var("x", shape=())
    types = mt.infer_type(mt.exp(x))
    assert types.get(mt.exp(x)) is None
    with pytest.raises(KeyError, match="look up an old node and not a rebuilt one"):
        types[mt.exp(x)]
