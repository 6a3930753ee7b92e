"""Each pass on small programs. test_recorded.py and test_properties.py try many more."""

import pytest

import minitvm as mt
from minitvm import transform
from minitvm.budget import Budget
from minitvm.ir.traversal import is_primitive, op_name

T = "Tensor[(2, 3), float32]"
PRIMITIVE = f"fn (%p: {T}, Primitive=1) {{ exp(%p) }}"
SAME = None


def program(body):
    return mt.parse(f"fn (%x: {T}, %c: bool, %n: int32) {{ {body} }}")


EXAMPLES = {
    "DeadCodeElimination": [
        ("let %a = exp(%x); let %b = tanh(%a); %x", "%x"),
        ("let %f = fn () -> bool { %f() }; %x", "%x"),
        ("let %a = exp(%x); %a", SAME),
    ],
    "InlinePrimitives": [
        (f"let %f = {PRIMITIVE}; let %g = %f; %g(%f(%x))", f"%0 = {PRIMITIVE}; %0(%0(%x))"),
        ("let %f = @g; %f(%x, note=1)", "@g(%x, note=1)"),
        (f"let %f = fn (%p: {T}) {{ %p }}; %f(%x)", SAME),
    ],
    "EliminateCommonSubexpr": [
        ("(add(%x, 1f), add(%x, 1f))", "%0 = add(%x, 1f); (%0, %0)"),
        ("if (%c) { exp(%x) } else { exp(%x) }", "%0 = exp(%x); if (%c) { %0 } else { %0 }"),
        ("(concatenate((%x, %x)), concatenate((%x, %x)))", "%0 = concatenate((%x, %x)); (%0, %0)"),
        ("(concatenate((%x, %x)), concatenate((%x,)))", SAME),
        ('(ones(shape=[2], dtype="int8"), ones(shape=[2], dtype="int8"))', SAME),
        ("(divide(%x, 0f), divide(%x, -0f))", SAME),
        ("(clip(%x, a_min=0f, a_max=1f), clip(%x, a_min=-0f, a_max=1f))", SAME),
        ("(split(%x, indices_or_sections=2), split(%x, indices_or_sections=[1]))", SAME),
        ("(if (%c) { divide(1, %n) } else { 0 }, if (%c) { divide(1, %n) } else { 0 })", SAME),
    ],
    "FoldConstant": [
        ("let %two = add(1f, 1f); add(%x, multiply(%two, %two))", "add(%x, 4f)"),
        ("(%x, add(1, 2)).1", "3"),
        ("sum(split(full(2, shape=[4]), indices_or_sections=2).1)", "4"),
        ('zeros(shape=[2], dtype="int8")', SAME),
        ("divide(1, 0)", SAME),
        ("fn (Primitive=1) { add(1, 1) }()", SAME),
    ],
    "ToANormalForm": [
        (
            "%0 = exp(%x); if (%c) { tanh(%0) } else { %0 }",
            "let %a = exp(%x); let %b = if (%c) { let %t = tanh(%a); %t } else { %a }; %b",
        ),
        ("tanh((let %v = exp(%x); %v))", "let %v = exp(%x); let %t = tanh(%v); %t"),
        ("let %v = exp(%x); %v", SAME),
    ],
    "SimplifyInference": [("nn.dropout(%x).0", "%x"), ("nn.dropout(%x).1", SAME)],
    "SimplifyExpr": [
        ("reshape(reshape(%x, newshape=[-1]), newshape=[3, -1])", "reshape(%x, newshape=[3, 2])"),
        ("reshape(reshape(%x, newshape=[6]), newshape=[2, 3])", "%x"),
        ("transpose(transpose(%x, axes=[-1, 0]))", "%x"),
        ('cast(cast(%x, dtype="float64"), dtype="float32")', "%x"),
        ('cast(cast(%n, dtype="int64"), dtype="int8")', 'cast(%n, dtype="int8")'),
        *[(f'cast(cast(%n, dtype="{d}"), dtype="int32")', SAME) for d in ("bool", "float32")],
    ],
}


@pytest.mark.parametrize(
    ("name", "before", "after"), [(n, *pair) for n, pairs in EXAMPLES.items() for pair in pairs]
)
def test_example(name, before, after):
    result = getattr(transform, name)()(program(before))
    assert mt.structural_equal(result, program(after or before)), result


@pytest.mark.parametrize(
    "call", ["clip(%x, a_min=0f, a_max={}f)", "if (%c) {{ divide(1, %n) }} else {{ {} }}"]
)
def test_cse_does_not_compare_each_call_with_every_earlier_one(call):
    def steps(count):
        mod, budget = program(f"({', '.join(map(call.format, range(count)))})"), Budget(10**7)
        budget.run(transform.EliminateCommonSubexpr(), mod)
        return budget.used

    assert steps(200) < 5 * steps(50)


def test_cse_obeys_a_subclass_that_keeps_equal_attributes_apart():
    class Never(transform.EliminateCommonSubexpr):
        def same_attrs(self, a, b):
            return False

    mod = program("(sum(%x, axis=[0]), sum(%x, axis=[0]))")
    assert mt.structural_equal(Never()(mod), mod)
    assert not mt.structural_equal(transform.EliminateCommonSubexpr()(mod), mod)


def test_lambda_lifting_makes_a_closure_and_then_changes_nothing():
    lifted = transform.LambdaLift()(mt.parse("fn (%y: int8) { fn (%p: int8) { add(%p, %y) } }"))
    expected = """
    def @lifted0(%y: int8, Closure=1) -> fn (int8) -> int8 { fn (%p: int8) -> int8 { add(%p, %y) } }
    def @main(%y: int8) { @lifted0(%y) }"""
    assert mt.structural_equal(lifted, mt.parse(expected))
    assert mt.structural_equal(transform.LambdaLift()(lifted), lifted)


def test_a_function_that_is_only_mentioned_is_kept():
    mod = mt.parse("def @f() { @f() } def @dead() { @f() } def @main() { let %h = @f; %h() }")
    assert list(transform.RemoveUnusedFunctions()(mod)) == ["f", "main"]


@pytest.mark.parametrize(
    ("body", "groups"),
    [
        ("%0 = nn.dense(%x, %x); add(exp(%0), tanh(%0))", ["nn.dense exp tanh add"]),
        ("nn.softmax(exp(%x))", ["exp", "nn.softmax"]),
        ("exp(sum(tanh(%x)))", ["tanh sum", "exp"]),
        ("exp(concatenate((tanh(%x), abs(%x))))", ["tanh abs concatenate exp"]),
        ("exp(split(abs(%x), indices_or_sections=2).0)", ["abs split exp"]),
        ("%0 = exp(%x); (%0, tanh(%0))", ["exp", "tanh"]),
        ("%0 = exp(%x); if (%c) { tanh(%0) } else { abs(%0) }", ["exp", "tanh", "abs"]),
    ],
)
def test_fusion_groups(body, groups):
    fused = transform.FuseOps()(program(body))
    primitives = filter(is_primitive, mt.post_order(fused["main"]))
    found = [" ".join(filter(None, map(op_name, mt.post_order(p)))) for p in primitives]
    assert sorted(found) == sorted(groups)
    assert mt.structural_equal(transform.FuseOps()(fused), fused)


def test_folding_refuses_a_tensor_past_the_limit_and_an_ill_typed_call():
    with pytest.raises(mt.Error, match=r"(?s)past the limit.*\^"):
        transform.FoldConstant()(program("full(1f, shape=[100000, 100000])"))
    with pytest.raises(mt.TypeCheckError, match=r"(?s)one dtype.*\^"):
        transform.FoldConstant()(program("add(1, 1f)"))


def test_mutators_and_functions_are_passes():
    class Double(mt.ExprMutator):
        def visit_constant(self, constant):
            return mt.const(constant.data * 2)

    passes = transform.Sequential([Double, Double(), transform.FoldConstant, lambda mod: mod])
    assert [p.name for p in passes.passes] == ["Double", "Double", "FoldConstant", "<lambda>"]
    assert mt.structural_equal(passes(mt.parse("add(1, 2)")), mt.parse("12"))
    with pytest.raises(mt.Error, match="Expected a module from <lambda>, found NoneType"):
        transform.Sequential([lambda mod: None])(mt.parse("1"))


@pytest.mark.parametrize("a_pass", ["InlinePrimitives", "ToANormalForm", "LambdaLift"])
def test_an_annotation_with_a_question_mark_keeps_its_effect(a_pass):
    mod = mt.parse("""
        def @g(%p: Tensor[(2), float32]) { %p }
        def @main(%x: Tensor[(2), float32]) {
          let %f: fn (Tensor[(2), float32]) -> Tensor[(?), float32] = @g;
          %0 = fn (%q: Tensor[(2), float32]) { %q };
          let %h: fn (Tensor[(2), float32]) -> Tensor[(?), float32] = %0;
          (%f(%x), %h(%x), %0(%x))
        }""")
    after = getattr(mt.transform, a_pass)()(mod)
    assert mt.infer_type(after)[after["main"]] == mt.infer_type(mod)[mod["main"]]


def test_cse_leaves_an_oversized_call_in_branches_that_are_not_taken():
    huge = "if (%c) { sum(full(%x, shape=[100000, 100000])) } else { %x }"
    mod = mt.parse(f"fn (%c: bool, %x: float32) {{ add({huge}, {huge}) }}")
    assert mt.evaluate(mt.transform.EliminateCommonSubexpr()(mod), False, 1.0) == 2
