import dataclasses

import numpy as np
import pytest

import minitvm as mt

x = mt.var("x", shape=(2, 3))


def test_nodes_are_immutable_and_compared_by_identity():
    call = mt.add(x, x)
    assert call != mt.add(x, x)
    assert mt.var("x") != mt.var("x")
    with pytest.raises(dataclasses.FrozenInstanceError):
        call.args = ()
    with pytest.raises(TypeError):
        mt.sum(x).attrs["axis"] = 0


def test_a_constant_keeps_a_read_only_copy():
    source = np.zeros(2, "float32")
    constant = mt.Constant(source)
    source[0] = 1
    assert constant.data.tolist() == [0, 0]
    with pytest.raises(ValueError, match="read-only"):
        constant.data[0] = 1


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1, "int32"), (1.5, "float32"), ([1, 2], "int32"), (True, "bool"), (np.ones(1), "float64")],
)
def test_const_follows_relays_dtypes(value, dtype):
    assert mt.const(value).data.dtype == dtype


def test_nodes_work_in_match():
    match x * x - x:
        case mt.Call(mt.Op("subtract"), [mt.Call(mt.multiply, [a, b]), mt.Var(name)]):
            assert (a, b, name) == (x, x, "x")
        case _:
            pytest.fail("no match")


def test_a_call_fills_in_defaults_and_gives_each_attribute_one_form():
    assert dict(mt.sum(x, axis=1).attrs) == {"axis": (1,), "keepdims": False, "exclude": False}
    assert mt.reshape(x, np.array([3, 2])).attrs.newshape == (3, 2)
    assert mt.nn.max_pool2d(x, pool_size=2).attrs["pool_size"] == (2, 2)
    assert mt.cast(x, np.int8).attrs.dtype == str(mt.var("n", "int8").type_annotation) == "int8"
    assert mt.add(rhs=x, lhs=mt.exp(x)).args[1] is x
    assert mt.nn.batch_matmul(x, x).attrs.transpose_b
    assert not mt.Call(mt.nn.batch_matmul(x, x).op, [x, x]).attrs.transpose_b


def test_types_are_values_with_relays_spelling():
    tensor = mt.TensorType([None, 3], "int8")
    assert {tensor} == {mt.TensorType((None, 3), "int8")}
    scalar = mt.TensorType((), "bool")
    kind = mt.FuncType([tensor], mt.TupleType([scalar]))
    assert str(kind) == "fn (Tensor[(?, 3), int8]) -> (bool,)"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: x + 1, r"const\(\.\.\.\)"),
        (lambda: np.ones(2) * x, r"const\(\.\.\.\)"),
        (lambda: mt.add(x), r"add takes \(lhs, rhs\)"),
        (lambda: mt.add(x, x, x), r"add takes \(lhs, rhs\)"),
        (lambda: mt.sum(x, axes=1), "Did you mean axis"),
        (lambda: mt.sum(x, axis="a"), "expected a list of whole numbers or None for axis"),
        (lambda: mt.reshape(x), "needs the attribute newshape"),
        (lambda: mt.Let(x + x, x, x), "Expected Var"),
        (lambda: mt.var("x", shape=(-1,)), "from 0 up"),
        (lambda: mt.var("x", dtype="flaot32"), "Did you mean float32"),
        (lambda: mt.const("a"), "Unknown dtype"),
        (lambda: mt.const(2**40), "Cannot make a constant"),
        (lambda: mt.IRModule.from_expr(x)["mian"], "Did you mean @main"),
    ],
)
def test_a_misbuilt_node_is_refused(build, words):
    with pytest.raises(mt.TypeCheckError, match=words):
        build()


def test_from_expr_makes_free_variables_parameters():
    y = mt.var("y")
    mod = mt.IRModule.from_expr(y + x + y)
    assert mod["main"].params == (y, x)
    assert list(mod) == ["main"]
    assert mod.get("other") is None


def test_a_question_mark_in_python_is_told_how_to_be_written():
    with pytest.raises(mt.Error, match=r"found '\?'. In Python, write None for a \?"):
        mt.var("x", shape=("?", 3))


def test_an_attribute_that_a_call_lacks_is_answered_with_those_it_has():
    with pytest.raises(AttributeError, match=r"'axes'.*\['axis'\]"):
        mt.nn.softmax(mt.var("x", shape=(2,))).attrs.axes  # noqa: B018
