"""Text as other releases of TVM print it, with operators that we lack, and with no types."""

import pytest

import minitvm as mt
from minitvm.ops.placeholder import Placeholder
from minitvm.ops.registry import OPS
from minitvm.text.source import Source

HOST = "Target(kind='llvm', keys={'cpu'}, attrs={'fast': (bool)0})"
TARGET = f"Target(id=7f0a, kind='cuda', keys={{'cuda', 'gpu'}}, host={HOST})"
DEVICE, SCOPE = (f"{name}(device_type=2, target={TARGET})" for name in ("VirtualDevice", "SEScope"))
NOTES = [
    f"virtual_device={DEVICE}",
    "virtual_device=VirtualDevice(?)",
    f"param_virtual_devices=[{DEVICE}, {DEVICE}], result_virtual_device={DEVICE}",
    f"param_se_scopes=[{SCOPE}, {SCOPE}], result_se_scope={SCOPE}",
    "param_se_scopes=[meta[SEScope][0]],\n  result_se_scope=meta[SEScope][1]",
    f"param_se_scopes=[], result_se_scope={SCOPE}",
    "param_device_types=[1, 2], result_device_type=2",
]
PARAMS = "%x: Tensor[(2, 3), float32], %g: Tensor[(3), float16], %i: Tensor[(2), int32]"


def refusal(text):
    with pytest.raises(mt.ParseError) as caught:
        mt.parse(text)
    return caught.value.message


def result_type(mod):
    return str(mt.infer_type(mod)[mod["main"].body])


@pytest.mark.parametrize("note", NOTES, ids=range(len(NOTES)))
@pytest.mark.parametrize(
    ("noted", "clean"),
    [
        ("NOTE", ""),
        ('NOTE, hash="5e"', 'hash="5e"'),
        ("%x: int32, NOTE", "%x: int32"),
        ('%x: int32 /* ty=int32 */, NOTE, hash="5e"', '%x: int32, hash="5e"'),
    ],
)
def test_a_note_on_devices_is_skipped(note, noted, clean):
    found = mt.parse(f"def @main({noted.replace('NOTE', note)}) {{ 1 }}")
    assert mt.structural_equal(found, mt.parse(f"def @main({clean}) {{ 1 }}"))


@pytest.mark.parametrize(
    "call",
    [
        'my_op(%v, __dict__={"depth"=2, "sizes"=[3, 4]})',
        "my_op(%v, __dict__={})",
        """lowered(%v, metadata={"attrs"={__dict__={"a.b"=1}}, "names"=['fused_add']})""",
        f"on_device(%v, se_scope={SCOPE}, is_fixed=True)",
        f"device_copy(%v, src_virtual_device={DEVICE}, dst_virtual_device={DEVICE})",
        'negative(%v, __dict__={"depth"=2})',
    ],
)
def test_any_attributes_load_and_print(call):
    mod = mt.parse(f"fn (%v: int32) {{ {call} /* ty=int32 */ }}")
    assert result_type(mod) == "int32"
    assert mt.structural_equal(mt.parse(mod.astext()), mod)


def test_a_map_keeps_its_entries():
    call = mt.parse('my_op(__dict__={"depth"=2, "sizes"=[3, 4]}) /* ty=int32 */')["main"].body
    assert dict(call.attrs["__dict__"]) == {"depth": 2, "sizes": (3, 4)}


REAL_OPERATORS = """zeros_like ones_like full_like shape_of reshape_like cast_like less_equal
not_equal greater_equal arange argmax min prod sign asin cosh tan sinh atanh log2 log10 rsqrt
sort stack
tile floor_divide fast_exp fast_erf broadcast_to_like dyn.reshape dyn.nn.pad nn.conv1d nn.conv3d
nn.conv2d_transpose nn.max_pool1d nn.avg_pool3d nn.global_max_pool2d nn.prelu nn.leaky_relu
nn.matmul nn.group_norm nn.instance_norm nn.fast_softmax nn.mirror_pad qnn.add"""


@pytest.mark.parametrize(
    "value",
    [
        *[f"{name}(%v)" for name in REAL_OPERATORS.split()],
        "subtract(%v, meta[relay.Constant][0])",
        "nn.pad(%v, pad_width=[], pad_value=1f)",
        'nn.pad(%v, 0f, pad_width=[], pad_mode="reflect")',
        "cast(%v, meta[relay.attrs.CastAttrs][0])",
    ],
)
def test_what_has_no_type_names_the_remedy_and_suggests_nothing(value):
    message = refusal(f"fn (%v: float32) {{ {value} }}")
    assert "after type inference" in message and "/* ty=... */" in message
    assert "Did you mean" not in message


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("mutliply", "multiply"),
        ("substract", "subtract"),
        ("nn.sofmax", "nn.softmax"),
        ("nn.maxpool2d", "nn.max_pool2d"),
        ("relu", "nn.relu"),
        ("nn.tanh", "tanh"),
        ("Add", "add"),
    ],
)
def test_a_likely_typo_gets_a_suggestion(typo, meant):
    assert f"Did you mean {meant}?" in refusal(f"{typo}(1)")


@pytest.mark.parametrize(
    "text",
    [
        "fn (%v: float32) { negative(%v); }",
        "def @main(%v: float32) { %0 = exp(%v); %0; }",
        "if (True) { 1; } else { 2 }",
        "(let %a = 1; %a;)",
        "(1, 2);",
    ],
)
def test_a_result_takes_no_semicolon(text):
    assert "The result takes no ';'" in refusal(text)


def test_another_stray_semicolon_is_not_blamed_on_the_result():
    assert "result" not in refusal("add(1; 2)")


@pytest.mark.parametrize(
    "call",
    [
        "nn.pad(%x, pad_width=[[0, 0], [0, 0]])",
        "nn.pad(%x, pad_width=[[0, 0], [0, 0]], pad_value=1f)",
        'nn.pad(%x, 0, pad_width=[[0, 0], [0, 0]], pad_mode="reflect")',
        "nn.pad(%x, %g, pad_width=[[0, 0], [0, 0]])",
        'strided_slice(%x, begin=[0], end=[-1], strides=[1], slice_mode="size", axes=None)',
        "strided_slice(%x, %i, %i, %i, begin=[0, 0], end=[2, 3], strides=[1, 1])",
        "strided_slice(%x, %i, %i, %i, meta[relay.attrs.StridedSliceAttrs][0])",
        "take(%x, %i, axis=1, batch_dims=1)",
        "take(%x, %g, axis=1)",
        "nn.layer_norm(exp(%x), %g, %g)",
        "broadcast_to(%x, %i, shape=[2, 3])",
        'broadcast_to(%x, shape=[2, 3], dtype="float32")',
        "power(%x, 2)",
        "erf(%i)",
        "erf(%g)",
        "nn.log_softmax(%x, axis=2)",
    ],
)
def test_a_typed_form_that_we_do_not_run_is_a_placeholder(call):
    kind = "Tensor[(2, 3), float32]"
    text = f"def @main({PARAMS}) {{ let %y = {call} /* ty={kind} */; erf(%y) /* ty={kind} */ }}"
    for mod in mt.parse(text), Source(text).mod:
        let = mod["main"].body
        assert isinstance(let.value.op, Placeholder) and let.body.op is mt.erf
        assert result_type(mod) == kind
        assert mt.structural_equal(mt.parse(mod.astext()), mod)
        with pytest.raises(mt.EvaluationError, match="only a placeholder"):
            mt.vm.compile(mod).run(*mt.debug.random_inputs(mod))


def test_a_form_that_we_run_is_no_placeholder_whatever_its_comment():
    for comment in "/* ty=float32 */", "/* ty=bfloat16 */", "":
        assert mt.evaluate(mt.parse(f"power(2f, 3f) {comment}")) == 8


@pytest.mark.parametrize("text", ["power(2f, 3)", "erf(add(2f, 3) /* ty=int32 */) /* ty=int32 */"])
def test_other_mistakes_are_still_type_errors(text):
    mod = mt.parse(text)
    with pytest.raises(mt.TypeCheckError, match="one dtype"):
        mt.infer_type(mod)


def test_a_users_operator_may_take_the_name_of_ours(monkeypatch):
    def power_type(data, *, exponent: int = 2):
        return data

    monkeypatch.setitem(OPS, "power", mt.power)  # So that ours comes back afterwards.
    mt.register_op("power", power_type, lambda data, exponent: data**exponent)
    mod = mt.parse("fn (%x: float32) { power(%x, exponent=3) /* ty=float32 */ }")
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    assert mt.evaluate(mod, 2) == mt.vm.compile(mod, target="llvm").run(2) == 8
