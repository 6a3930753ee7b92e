import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minitvm as mt
from minitvm.text import parser

CLEAN = """#[version = "0.0.5"]
def @main(%x: Tensor[(2), float32]) {
  %0 = exp(%x);
  add(%0, %0)
}
"""
BODY = "%0 = exp(%x);\nadd(%0, %0)"
DEVICE = "virtual_device=VirtualDevice(target=Target(keys={'cpu'}, host=Target(on=(bool)0)))"
DUMP = """def @main(%input.1: Tensor[(1, 4), float32] /* span=aten::linear_0.input:0:0 */) {
  %0 = nn.dense(%input.1, meta[relay.Constant][0] /* ty=Tensor[(3, 4), float32] */, units=3);
  %1 = nn.leaky_relu(%0, alpha=0.1f) /* ty=Tensor[(1, 3), float32] span=relu:0:0 */;
  add(%1, cast(ones(shape=[3], dtype="int8"), dtype="float32"))
}
/* For debugging purposes the metadata section has been omitted.
 * If you would like to see the full metadata section you can set the
 * option to `True` when invoking `astext`.
 */"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.partition("\n")[2],
        "v0.0.4\n" + CLEAN.partition("\n")[2],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " // note\r"),
        "\n\n\t" + CLEAN.replace("\n", "\n \u00a0  "),
        CLEAN.replace(";", " /* ty=Tensor[(2), float32] span=from_string:3:8 */;"),
        CLEAN.replace("%x:", f"%x {{{DEVICE}}}:").replace("])", f"], {DEVICE})"),
        CLEAN.replace("%x:", "%x {virtual_device=meta[VirtualDevice][0]}:"),
        CLEAN.replace("exp(", "exp ("),
        CLEAN.replace("%x", "%onnx::Conv_1/a.0"),
        f"fn (%x: Tensor[(2), float32]) {{ {BODY} }}",
        f"free_var %x: Tensor[(2), float32];\n{BODY}",
        f"free_var %x: Tensor[(2i64,), float32]\n{BODY}",
    ],
)
def test_text_as_people_have_it(text, tmp_path):
    path = tmp_path / "program.relay"
    path.write_bytes(text.encode())
    assert mt.structural_equal(mt.parse(text), mt.parse(CLEAN))
    assert mt.structural_equal(mt.load(path), mt.parse(CLEAN))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("let %a = 1; let %a = add(%a, %a); %a", 2),
        ("let %a = 1; add((let %a = 10; %a), %a)", 11),
        ("let %a = 1; add(fn (%a: int32) { %a }(10), %a)", 11),
        ("let %a /* ty=int32 */ = 1; let %a: int32 /* ty=fn */ = add(%a, %a); %a", 2),
        ("%t = ((1, 2), 3); %t.0.1", 2),
        ("((1, 2), 3).0.1", 2),
        ("if (False) { 1 } else if (True) { 2 } else { 3 }", 2),
        ("if (False) { %0 = add(1, 1); %0 } else { add(%0, 1) }", 3),
        ("def @f(%a: int32) { negative(%a) } @f(-4)", 4),
        ("3000000000", 3_000_000_000),
        ("-inff64", -np.inf),
    ],
)
def test_meaning(text, value):
    assert mt.evaluate(mt.parse(text)) == value


@pytest.mark.parametrize(
    ("line", "marked", "words"),
    [
        ("nn.rleu(%x)", "nn.rleu", "Unknown operator nn.rleu. Did you mean nn.relu?"),
        ("sum(%x, axes=[0])", "sum", "Did you mean axis?"),
        ("sum(%x, axis=[0], axis=[0])", "axis", "given twice"),
        ("nn.softmax(%x, axis=1.5f)", "nn.softmax", "expected a whole number for axis, found 1.5"),
        ("cast(%x, dtype=int8)", "int8", "a string has quotes"),
        ("exp(x)", "x", "\nA variable starts with %"),
        ("exp(%xx)", "%xx", "Did you mean %x?"),
        ("add((let %v = %x; %v), %v)", "%v", "not in scope"),
        ("%0 = exp(%x) exp(%0)", "exp", "';'"),
        ("add(%x, )", ")", "Expected an expression, found ')'"),
        ("%x + %x", "+", "infix"),
        ("300i8", "300i8", "out of range for int8"),
        ("1e99f", "1e99f", "out of range for float32"),
        ("1.5i32", "1.5i32", "Expected a number"),
        ("let %v: flaot32 = %x; %v", "flaot32", "Did you mean float32?"),
        (f"let %v: Tensor[({10**30}), int8] = %x; %v", "Tensor", "past the limit of 9,223"),
        ("let %v: Tensor[(-1), int8] = %x; %v", "Tensor", "from 0 up"),
        ("exp(%x) /* open", "/*", "never closed"),
        ("meta[relay.Constant][0]", "meta[relay.Constant][0]", "no #[metadata]"),
        ("match (%x) { _ => %x }", "match", "leaves out match"),
        ("match? (%x) { _ => %x }", "?", "leaves out match"),
        ("let %r = ref(%x); %x", "ref", "leaves out references"),
        ("qnn.quantize(%x)", "qnn.quantize", "leaves out quantised operators"),
        ("fn [A](%a: A) { %a }", "[", "leaves out type parameters"),
        ("let %l: List[int32] = %x; %x", "[", "algebraic data types"),
    ],
)
def test_an_error_quotes_and_marks_the_users_line(line, marked, words):
    with pytest.raises(mt.ParseError) as caught:
        mt.parse(f"def @main(%x: float32) {{\n  {line}\n}}")
    assert words in caught.value.message
    *_, quoted, carets = caught.value.excerpt.splitlines()
    assert quoted == f"     2 |   {line}"
    assert quoted[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "Expected a program"),
        ("type List[A] { Nil }", "leaves out algebraic data types"),
        ("def @f[A](%a: A) { %a }", "leaves out type parameters"),
        ("def @f() { 1 }\nattributes { 'runtime' = cpp }", "leaves out the attributes of a module"),
        ("def @f() { 1 } def @f() { 2 }", "@f is defined twice"),
        ("def @main() { 1 } 2", "found both"),
        ("def @main() { 1\n\n", "the end of the text"),
        ('1\n#[metadata]\n{"root": ', "not complete JSON"),
        ("1\n#[metadata]\n" + "[" * 500_000, "not complete JSON"),
        ('meta[relay.Constant][0]\n#[metadata]\n{"root": 1}', "damaged"),
        ("fn () {" * 5000, "nest past the limit of 100"),
        ("fn (%a: " + "(" * 5000 + "bool" + ",)" * 5000 + ") { 1 }", "past the limit of 50"),
        ("sum(1, axis=" + "[" * 5000 + "]" * 5000 + ")", "past the limit of 50"),
        (b"1", "Expected text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_text_is_refused(text, words):
    with pytest.raises(mt.ParseError, match=words):
        mt.parse(text)
    assert list(mt.parse("1")) == ["main"]


@pytest.mark.parametrize("limit", ["MAX_TEXT_LENGTH", "MAX_CODE_LENGTH"])
def test_text_past_the_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(parser, limit, 20)
    with pytest.raises(mt.ParseError, match="past the limit of 20 characters"):
        mt.parse(CLEAN)


def test_load_names_the_file(tmp_path):
    path = tmp_path / "wide.relay"
    path.write_text(CLEAN, encoding="utf-16")
    with pytest.raises(mt.ParseError, match=r"wide\.relay is not UTF-8"):
        mt.load(path)
    path.write_text("exp(")
    with pytest.raises(mt.ParseError, match=r"wide\.relay: Expected"):
        mt.load(path)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.data())
def test_damaged_text_never_raises_anything_but_our_errors(data):
    pieces = re.findall(r"[\w.%@]+|\S", data.draw(st.sampled_from([CLEAN, DUMP])))
    for _ in range(2):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(st.sampled_from(pieces))
    try:
        mod = mt.parse(" ".join(pieces))
    except mt.ParseError as error:
        assert "^" in error.excerpt
    else:
        assert mt.structural_equal(mt.parse(mod.astext()), mod)


@pytest.mark.parametrize("passes", [[], mt.vm.default_passes()], ids=["plain", "transformed"])
def test_what_a_dump_lacks_becomes_a_typed_placeholder(passes):
    mod = mt.transform.Sequential(passes)(mt.parse(DUMP))
    assert str(mt.infer_type(mod)[mod["main"].body]) == "Tensor[(1, 3), float32]"
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    for run in mt.vm.compile(mod).run, lambda x: mt.evaluate(mod, x):
        with pytest.raises(mt.EvaluationError, match=r"Cannot run meta\[relay.Constant\]\[0\]"):
            run([[1, 2, 3, 4]])


def test_a_lets_annotation_types_a_missing_constant():
    mod = mt.parse("let %w: Tensor[(2), int8] = meta[relay.Constant][3]; sum(%w)")
    assert str(mt.infer_type(mod)[mod["main"].body]) == "int8"


def test_a_real_constant_never_takes_a_missing_ones_index():
    main = mt.parse("meta[relay.Constant][0] /* ty=Tensor[(2), int32] */")["main"]
    mod = mt.IRModule.from_expr(main.body + mt.const([1, 2]))
    assert "meta[relay.Constant][1]" in str(mod)
    assert mt.structural_equal(mt.parse(mod.astext()), mod)


@pytest.mark.parametrize(
    "call",
    [
        "atan(%x)",
        "atan(%x) /* layer/Atan */",
        'nn.global_avg_pool2d(%x, layout="NCHW4c")',
        "cast(%x, to=meta[a.B][0])",
        "clip(%x, meta[relay.attrs.ClipAttrs][0])",
        "lowered(%x, own=meta[relay.attrs.ClipAttrs][0])",
        "broadcast_to(%x, shape=[?, 3])",
    ],
)
def test_an_operator_or_attribute_that_we_lack_fails_by_name_only_when_run(call):
    mod = mt.parse(f"fn (%x: float32) {{ {call} /* ty=float32 */ }}")
    mod = mt.transform.SimplifyExpr()(mod)
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    with pytest.raises(mt.EvaluationError, match=f"Cannot run {call.partition('(')[0]}"):
        mt.evaluate(mod, 1)
