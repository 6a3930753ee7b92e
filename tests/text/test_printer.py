import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import minitvm as mt
from minitvm.arrays import DTYPES
from minitvm.text.dump import PRINTERS, dumps
from minitvm.text.values import format_value

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)
x = mt.var("x", shape=(2,))


def survives(expr):
    mod = mt.IRModule.from_expr(expr)
    return mt.structural_equal(mt.parse(mod.astext()), mod)


def test_layout():
    text = """def @main(%c: bool, %x: Tensor[(?, 2), float32]) -> (float32,) {
  %0 = sum(%x);
  let %v = if (%c) {
    %1 = exp(%0);
    add(%1, %1)
  } else {
    %0
  };
  %2 = (
    let %w = clip(%v, a_min=0f, a_max=inff);
    %w
  );
  (%2,)
}"""
    assert str(mt.parse(text)) == text


@pytest.mark.parametrize("word", ["type", "ref", "True", "inff2"])
def test_a_name_that_tvm_reserves_is_altered(word):
    assert str(mt.var(word)).endswith(f"%v{word}")


def test_a_bare_expression_declares_its_free_variables():
    assert str(mt.exp(x)) == "free_var %x: Tensor[(2), float32];\nexp(%x)"


@quick
@given(
    st.sampled_from(DTYPES).flatmap(lambda d: arrays.arrays(d, st.sampled_from([(), (0,), (2, 3)])))
)
@example(np.float32(1234567))
@example(np.float32(7.038531e-26))
@example(np.float16(65504))
@example(np.finfo("float32").max)
@example(np.float64(5e-324))
@example(np.array([[1, 2], [3, 4]], ">i4").T)
def test_constants_survive_bit_for_bit(data):
    assert survives(mt.Constant(data))


@quick
@given(st.floats())
def test_float_attributes_survive(value):
    assert survives(mt.clip(x, value, value))


@quick
@given(st.lists(st.text() | st.sampled_from(["x", "x1", "0", "v0", "a.b", "a_b"]), max_size=5))
def test_any_names_survive_and_are_plain(names):
    params = [mt.var(name) for name in names]
    function = mt.Function(params, mt.Tuple(params), attrs={"note": "".join(names)})
    assert survives(function)
    assert re.fullmatch(r"(%[a-zA-Z][a-zA-Z0-9_]*(, )?)*,?", str(function.body).split("(")[-1][:-1])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int32(-1), "-1"),
        (np.int16(1), "1i16"),
        (np.float32(0.1), "0.1f"),
        (np.float64(1e300), "1e+300f64"),
        (np.float32("-inf"), "-inff"),
        (np.int8(1), "meta[relay.Constant][0]"),
        (np.float32("nan"), "meta[relay.Constant][0]"),
        (np.float64("inf"), "meta[relay.Constant][0]"),
    ],
)
def test_only_literals_that_tvm_reads_are_written(value, text):
    assert str(mt.const(value)) == text


def test_attributes_that_tvm_needs_are_written_at_their_defaults():
    mod = mt.parse("fn (%x, %w) { transpose(nn.dense(%x, %w, units=None)) }")
    assert "nn.dense(%x, %w, units=None)" in str(mod)
    assert "transpose(%0, axes=None)" in str(mod)
    assert survives(mod["main"])


def test_arrays_are_encoded_byte_for_byte_as_tvm_does():
    lines = (Path(__file__).parents[1] / "data" / "programs.jsonl").read_text().splitlines()
    texts = [text for line in lines if "#[metadata]" in (text := json.loads(line)["text"])]
    assert texts
    for text in texts:
        theirs, ours = [t.partition("#[metadata]")[2] for t in (text, mt.parse(text).astext())]
        assert json.loads(ours)["b64ndarrays"] == json.loads(theirs)["b64ndarrays"]


def test_dump_writes_what_tvm_wrote(capsys):
    c, y = mt.var("c"), mt.var("y")
    for node in x + x, mt.If(c, y, y[0]), mt.GlobalVar("g"), None:
        mt.dump(node)
    typed = "Var(x, ty=TensorType([2], float32))"
    assert capsys.readouterr().err.splitlines() == [
        f"CallNode(Op(add), [{typed}, {typed}], (nullptr), [])",
        "IfNode(Var(c), Var(y), TupleGetItemNode(Var(y), 0))",
        "GlobalVar(g)",
        "(nullptr)",
    ]


def test_dump_takes_a_table():
    assert (
        dumps(mt.Tuple([x]), {**PRINTERS, mt.Var: lambda v: ["<", v.name_hint, ">"]})
        == "Tuple([<x>])"
    )
    assert dumps(x, {}) == "Var(0x...)"
    assert dumps(x, {mt.Var: lambda v: [v]}) == "..."


def test_values_are_short_and_stable():
    assert format_value((np.float32([0.1, 16777216]), np.array(True))) == "([0.1, 16777216], True)"
    assert format_value(np.arange(100)) == "[0, 1, 2, ..., 97, 98, 99]"
    assert len(format_value(np.zeros((1, 64, 56, 56)))) < 60
