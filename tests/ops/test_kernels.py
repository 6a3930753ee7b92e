import itertools

import numpy as np
import pytest

import minitvm as mt
from minitvm.ops.registry import OPS


def test_integer_division_rounds_towards_zero():
    assert mt.evaluate(mt.const([7, -7, 7, -7]) / mt.const([2, 2, -2, -2])).tolist() == [
        3,
        -3,
        -3,
        3,
    ]
    with pytest.raises(mt.EvaluationError, match="division by zero"):
        mt.evaluate(mt.const(1) / mt.const(0))


def test_extreme_values_give_results_and_no_warnings(recwarn):
    assert mt.evaluate(mt.sigmoid(mt.const([-1e4, 1e4]))).tolist() == [0, 1]
    assert mt.evaluate(mt.nn.softmax(mt.const([1e4, 1e4]))).tolist() == [0.5, 0.5]
    assert mt.evaluate(mt.clip(mt.const([-5, 5], "int8"), 0, np.inf)).tolist() == [0, 5]
    assert np.isnan(mt.evaluate(mt.log(mt.const(-1.0))))
    assert not recwarn


@pytest.mark.parametrize(("ceil_mode", "include"), [*itertools.product([False, True], repeat=2)])
def test_pooling_agrees_with_a_loop_over_cells(ceil_mode, include):
    row = np.float32([-2, -4, -7, -1, -8, -3])
    for size, stride, dilation, head, tail in itertools.product(
        [2, 3], [1, 2], [1, 2], [0, 1], [0, 1]
    ):
        attrs = {"pool_size": (1, size), "strides": (1, stride), "dilation": (1, dilation)}
        attrs |= {"padding": (0, head, 0, tail), "ceil_mode": ceil_mode}
        image = mt.const(row.reshape(1, 1, 1, -1))
        means = mt.evaluate(mt.nn.avg_pool2d(image, **attrs, count_include_pad=include)).ravel()
        maxima = mt.evaluate(mt.nn.max_pool2d(image, **attrs)).ravel()
        steps = (len(row) + head + tail - (size - 1) * dilation - 1) / stride
        assert len(means) == 1 + (np.ceil(steps) if ceil_mode else np.floor(steps))
        for i, (mean, maximum) in enumerate(zip(means, maxima, strict=True)):
            cells = [i * stride - head + k * dilation for k in range(size)]
            real = [row[c] for c in cells if 0 <= c < len(row)]
            count = sum(c < len(row) + tail for c in cells) if include else len(real)
            assert mean == pytest.approx(sum(real) / max(count, 1))
            assert maximum == max(real, default=-np.inf)


def test_out_dtype_widens_before_summing():
    x = mt.const([[100, 100]], "int8")
    assert mt.evaluate(mt.nn.dense(x, x, out_dtype="int32")).tolist() == [[20_000]]
    unsigned = mt.const([[200, 200]], "uint8")
    assert mt.evaluate(mt.nn.dense(unsigned, x, out_dtype="int32")).tolist() == [[40_000]]
    with pytest.raises(mt.TypeCheckError, match="one dtype"):
        mt.evaluate(mt.nn.dense(unsigned, x))


@pytest.mark.parametrize("exclude", [False, True])
def test_an_empty_list_of_axes_reduces_every_axis(exclude):
    assert mt.evaluate(mt.sum(mt.const([[1, 2], [3, 4]]), axis=[], exclude=exclude)).tolist() == 10


@pytest.mark.parametrize("shape", [(2, 3, 1, 1), (6, 1, 1, 1)])
def test_a_depthwise_weight_has_two_forms(shape):
    image, weight = mt.const([[[[1]], [[10]]]]), mt.const(np.arange(6).reshape(shape), "int32")
    result = mt.evaluate(mt.nn.conv2d(image, weight, groups=2, channels=6, kernel_size=1))
    assert result.ravel().tolist() == [0, 1, 2, 30, 40, 50]


@pytest.fixture
def clean_registry():
    yield
    OPS.pop("nn.leaky", None)


def test_a_learner_can_register_an_operator_and_replace_it(clean_registry):
    def rule(data, *, alpha: float = 0.5):
        return data

    text = "fn (%x: float32) { nn.leaky(exp(%x), alpha=2) }"
    mt.register_op("nn.leaky", rule, lambda data, alpha: data * alpha, mt.Pattern.ELEMENTWISE)
    executable = mt.vm.compile(mt.parse(text))
    assert executable.run(0) == 2
    assert "fused_exp_nn_leaky" in str(executable)
    mt.register_op("nn.leaky", rule, lambda data, alpha: np.zeros(2))
    with pytest.raises(mt.EvaluationError, match="promised float32, but its kernel returned"):
        mt.evaluate(mt.parse(text), 0)


@pytest.mark.parametrize(
    "call",
    [
        'full(1f, shape=[100000, 100000], dtype="float32")',
        'add(ones(shape=[100000, 1], dtype="int8"), ones(shape=[100000], dtype="int8"))',
        'nn.max_pool2d(ones(shape=[1, 1, 1, 1], dtype="int8"), padding=[999999999], '
        "strides=[999999999, 999999999])",
    ],
)
def test_a_tensor_past_the_limit_is_refused(call):
    for run in mt.evaluate, lambda mod: mt.vm.compile(mod).run():
        with pytest.raises(mt.EvaluationError, match="past the limit of 1,073,741,824"):
            run(mt.parse(call))
