"""Layers that the importer spells out, on values and shapes that ONNX's node tests leave out."""

import numpy as np
import pytest
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node

import minitvm as mt
from minitvm.frontend import from_onnx

SIZES = [0, 1e-30, 1e-8, 1e-3, 0.49999997, 0.5, 1.5, 2.5, 20, 100, 2**23 - 0.5, 2**23 + 1, 1e30]
AWKWARD = np.array([*SIZES, *np.negative(SIZES), np.nan], "float32")
NOTHING = np.zeros(0, "float32")


@pytest.fixture
def run(model_of):
    """Run one node both ways, and return the interpreter's result."""

    def run(op, x, *weights, opset=18, shape=None, **attrs):
        weights = {f"w{i}": each for i, each in enumerate(weights)}
        node = make_node(op, ["x", *weights], ["y"], **attrs)
        mod = from_onnx(model_of([node], {"x": shape or x}, weights, opset))
        result = mt.evaluate(mod, x)
        pytest.importorskip("llvmlite")
        exe = mt.vm.compile(mod, target="llvm")
        np.testing.assert_allclose(exe.run(x), result, 1e-5, 1e-36, strict=True)
        assert not exe.fallbacks
        return result

    return run


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        *[(name, getattr(np, name.lower())) for name in ("Round", "Floor", "Ceil", "Sign")],
        *[(name, getattr(np, name.lower())) for name in ("Sin", "Cos", "Tan")],
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x)),
        ("Celu", lambda x: np.where(x < 0, np.expm1(x), x)),
    ],
)
def test_a_formula_keeps_its_digits_and_never_overflows(run, op, exact):
    with np.errstate(all="ignore"):
        expected = exact(AWKWARD.astype("float64"))
    rounding = 0 if op in ("Round", "Floor", "Ceil", "Sign") else 1e-5
    np.testing.assert_allclose(run(op, AWKWARD), expected, rounding, 1e-36)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float32"])
def test_the_least_and_the_largest_of_a_dtype(run, dtype):
    limits = np.finfo(dtype) if dtype == "float32" else np.iinfo(dtype)
    x = np.array([[1, limits.min, limits.max, limits.min], [limits.max] * 4], dtype)
    np.testing.assert_array_equal(run("ReduceMin", x, [1], keepdims=0), x.min(1), strict=True)
    for op, expected in ("ArgMin", x.argmin(1)), ("ArgMax", x.argmax(1)):
        np.testing.assert_array_equal(run(op, x, axis=1, keepdims=0), expected)


def test_nan_and_infinity_in_reductions(run):
    x = np.array([[1, np.nan, 9, np.nan], [-np.inf] * 4, [0, np.inf, 0, 0], [1e3] * 4], "float32")
    assert run("ArgMax", x, axis=1, keepdims=0).tolist() == [1, 0, 1, 0]
    expected = [np.nan, -np.inf, np.inf, 1e3 + np.log(4)]
    np.testing.assert_allclose(run("ReduceLogSumExp", x, [1], keepdims=0), expected, 1e-6)


def test_a_batch_norm_of_rank_1_has_one_channel(run):
    scale, bias, mean, variance = np.array([[2], [1], [3], [4]], "float32")
    found = run("BatchNormalization", np.float32([3, 5]), scale, bias, mean, variance, epsilon=0.0)
    assert found.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("op", "weights", "attrs"),
    [
        ("ConvTranspose", [np.ones((4, 2, 3, 3), "float32")], {"strides": [2, 2]}),
        ("Resize", [NOTHING, np.float32([1, 1, 2, 2])], {"mode": "linear"}),
        ("InstanceNormalization", np.ones((2, 4), "float32"), {}),
        ("DepthToSpace", [], {"blocksize": 2}),
    ],
)
def test_the_batch_may_be_symbolic(run, op, weights, attrs):
    x = np.random.default_rng(0).random((3, 4, 2, 5), "float32")
    found = run(op, x, *weights, shape=("N", 4, 2, 5), **attrs)
    np.testing.assert_array_equal(found, run(op, x, *weights, **attrs), strict=True)


def test_a_scale_that_float32_rounds_down_still_gives_its_whole_number(run):
    x = np.arange(10, dtype="float32")
    assert run("Resize", x, NOTHING, np.float32([0.7])).shape == (7,)
    assert run("Resize", x[:2], np.float32([2]), opset=10).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, 1e12])
def test_an_absurd_scale_is_refused(run, scale):
    with pytest.raises(mt.Error, match="cannot resize axis 0"):
        run("Resize", AWKWARD, NOTHING, np.float32([scale]))


@pytest.mark.parametrize(("condition", "expected"), [(True, -2), (False, 4)])
def test_a_branch_reads_the_graph_around_it(model_of, condition, expected):
    def branch(op, inputs):
        return make_graph([make_node(op, inputs, [op])], op, [], [make_empty_tensor_value_info(op)])

    branches = {"then_branch": branch("Neg", ["x"]), "else_branch": branch("Add", ["x", "x"])}
    model = model_of([make_node("If", ["c"], ["y"], **branches)], {"x": ()}, {"c": condition})
    assert mt.evaluate(from_onnx(model), 2) == expected


@pytest.mark.parametrize("indices", [[[1], [-1]], [[[0, 0], [0, 2]], [[2, -1], [1, 0]]], [2, 3, 1]])
def test_assigning_to_a_part(run, indices):
    x, indices = np.arange(24, dtype="float32").reshape(3, 4, 2), np.array(indices, "int64")
    place, expected = tuple(np.moveaxis(indices, -1, 0)), x.copy()
    expected[place] = updates = np.asarray(-1 - x[place])
    np.testing.assert_array_equal(run("ScatterND", x, indices, updates), expected)


@pytest.mark.parametrize(
    ("indices", "rows", "words"), [([[3]], 1, "3 is out of range"), ([[0]], 2, "do not fit")]
)
def test_an_assignment_that_does_not_fit(run, indices, rows, words):
    x = np.ones((3, 2), "float32")
    with pytest.raises(mt.Error, match=words):
        run("ScatterND", x, np.array(indices, "int64"), x[:rows])
