"""FoldScaleAxis: what it folds, what it leaves, and that the value stays."""

import dataclasses
from itertools import product

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, networks
from minitvm.ir.traversal import op_name
from minitvm.ops.window import relayout
from minitvm.transform import FoldConstant, FoldScaleAxis, Sequential, SimplifyInference
from minitvm.transform.fold_scale_axis import MAX_PATH

nn = mt.nn


def noise(*shape, dtype="float32"):
    return mt.const(np.random.RandomState(sum(shape)).uniform(-2, 2, shape), dtype)


def operators(mod):
    return [name for node in mt.post_order(mod["main"]) if (name := op_name(node))]


def folds(program):
    """Tell whether every multiplication goes, having checked the type and the value."""
    finding = debug.bisect(mt.IRModule.from_expr(program), [FoldScaleAxis])
    assert finding.passed, finding
    return "multiply" not in operators(FoldScaleAxis()(program))


# Each axis has two elements, so that a scale along the wrong one would still broadcast.
IMAGE, ROWS = mt.var("x", shape=(2, 2, 2, 2)), mt.var("x", shape=(2, 2))
CONV, DENSE = nn.conv2d(IMAGE, noise(2, 2, 1, 1)), nn.dense(ROWS, noise(2, 2))
MIXED, POSITIVE = mt.const([[[2.0]], [[-3.0]]]), mt.const([[[2.0]], [[3.0]]])


@pytest.mark.parametrize(
    ("data", "kernel", "out"),
    list(product(["NCHW", "NHWC"], ["OIHW", "HWIO", "HWOI", "OHWI"], ["", "NCHW", "NHWC"])),
)
def test_only_a_scale_along_the_channels_folds(data, kernel, out):
    layouts = {"data_layout": data, "kernel_layout": kernel, "out_layout": out}
    conv = nn.conv2d(IMAGE, noise(2, 2, 2, 2), padding=(0, 0, 1, 1), **layouts)
    for axis, letter in enumerate(out or data):
        assert folds(conv * noise(2, *[1] * (3 - axis))) == (letter == "C")


@pytest.mark.parametrize("layout", ["OIHW", "HWIO", "HWOI"])
@pytest.mark.parametrize("shape", [(6, 1, 2, 2), (2, 3, 2, 2)])
def test_groups_and_both_forms_of_a_depthwise_weight(shape, layout):
    weight = mt.const(relayout(noise(*shape).data, "OIHW", layout))
    conv = nn.conv2d(IMAGE, weight, groups=2, channels=6, kernel_layout=layout)
    assert folds(conv * noise(6, 1, 1))


FOLDED = {
    "the scale first": MIXED * CONV,
    "one number": CONV * mt.const(-2.0),
    "full rank": CONV * noise(1, 2, 1, 1),
    "zero": CONV * mt.const([[[0.0]], [[1.0]]]),
    "dense": DENSE * noise(2),
    "dense on a vector": nn.dense(mt.var("x", shape=(3,)), noise(2, 3)) * noise(2),
    "dense on a batch": nn.dense(IMAGE, noise(3, 2)) * noise(3),
    "an unknown batch": nn.dense(mt.var("x", shape=(None, 3)), noise(2, 3)) * noise(2),
    "float64": nn.dense(mt.cast(ROWS, "float64"), noise(2, 2, dtype="float64"))
    * noise(2, dtype="float64"),
    "groups": nn.conv2d(mt.var("x", shape=(1, 4, 2, 2)), noise(6, 2, 1, 1), groups=2)
    * noise(6, 1, 1),
    **{f"a bias on axis {n}": nn.bias_add(CONV, noise(2), axis=n) * MIXED for n in range(-4, 4)},
    "a constant added": (CONV + noise(2, 2)) * MIXED,
    "a constant added first": (noise(2, 1, 1) + CONV) * MIXED,
    "a constant that stretches": nn.bias_add(DENSE + noise(2, 2, 2), noise(2)) * noise(2),
    "a relu": nn.relu(CONV) * POSITIVE,
    "a relu between biases": (nn.relu(CONV + noise(2)) + noise(2, 1)) * POSITIVE,
    "two scales": (CONV * MIXED + noise(2)) * POSITIVE,
    "a product used twice": (lambda y: y + mt.exp(y))(CONV * MIXED),
    "a weight used twice": CONV * MIXED + nn.conv2d(IMAGE, CONV.args[1]),
}

LEFT = {
    "a negative scale behind a relu": nn.relu(CONV) * MIXED,
    "the same, with a bias after it": nn.bias_add(nn.relu(CONV), noise(2)) * MIXED,
    "a layer used twice": CONV * MIXED + CONV,
    "a relu used twice": (lambda y: y * POSITIVE + y)(nn.relu(CONV)),
    "a rebuilt layer used twice": (lambda y: y * MIXED + y)(CONV * POSITIVE),
    "a square": CONV * CONV,
    "another operator": mt.tanh(CONV) * POSITIVE,
    "a copy of relu": dataclasses.replace(nn.relu, kernel=np.exp)(CONV) * POSITIVE,
    "an input added": (CONV + IMAGE) * POSITIVE,
    "a layer as the bias": nn.bias_add(noise(2, 2), nn.dense(mt.var("x", shape=(2,)), noise(2, 2)))
    * noise(2),
    "an input as the scale": DENSE * mt.var("s", shape=(2,)),
    "an input as the weight": nn.dense(ROWS, mt.var("w", shape=(2, 2))) * noise(2),
    "a scale that adds an axis": DENSE * noise(1, 1, 2),
    "a scale that adds channels": nn.dense(ROWS, noise(1, 2)) * noise(3),
    "no channels": nn.dense(ROWS, noise(0, 2)) * mt.const(2.0),
    "infinity": DENSE * mt.const([np.inf, 1.0]),
    "NaN": DENSE * mt.const([np.nan, 1.0]),
    "overflow": nn.dense(ROWS, mt.const([[1e30, 1.0]])) * mt.const(1e30),
    "underflow": nn.dense(ROWS, mt.const([[1e-30, 1.0]])) * mt.const(1e-30),
    "a bias that overflows": (DENSE + mt.const(1e30)) * mt.const(1e30),
    "a wider result": nn.dense(ROWS, noise(2, 2), out_dtype="float64") * noise(2, dtype="float64"),
    **{
        dtype: nn.relu(nn.dense(mt.cast(ROWS, dtype), noise(2, 2, dtype=dtype)))
        * mt.const(100, dtype)
        for dtype in ("int8", "float16")
    },
}


@pytest.mark.parametrize("name", FOLDED)
def test_it_folds(name):
    assert folds(FOLDED[name])


@pytest.mark.parametrize("name", LEFT)
def test_it_leaves(name):
    assert not folds(LEFT[name])


def test_zero_stays_behind_a_relu_since_an_input_may_be_infinite():
    program = nn.relu(nn.dense(mt.var("x", shape=(1,)), mt.const([[1.0]]))) * mt.const(0.0)
    assert mt.evaluate(FoldScaleAxis()(program), [-np.inf]).tolist() == [0]


def test_the_path_has_a_limit():
    value = CONV
    for _ in range(MAX_PATH):
        value = nn.relu(value)
    assert folds(value * POSITIVE) and not folds(nn.relu(value) * POSITIVE)


def test_the_precondition_is_given_the_path_and_a_scale_for_each_channel():
    asked = []

    class Refusing(FoldScaleAxis):
        def can_fold(self, path, scale):
            asked.append((path, scale.tolist()))
            return False

    program = nn.relu(nn.bias_add(CONV, noise(2))) * mt.const(2.0)
    assert Refusing()(program)["main"].body is program
    assert asked == [([nn.bias_add, nn.relu], [2, 2])]


def test_batch_norm_vanishes_into_the_weights_of_resnet18():
    mod = networks.resnet18()
    simple = Sequential([SimplifyInference, FoldConstant])(mod)
    folded = FoldScaleAxis()(simple)
    assert operators(simple).count("multiply") == 20
    assert operators(folded) == [name for name in operators(simple) if name != "multiply"]
    inputs = debug.random_inputs(mod)
    assert debug.same_value(mt.evaluate(mod, *inputs), mt.evaluate(folded, *inputs))


def test_it_is_not_a_default_pass():
    assert "FoldScaleAxis" not in [each.name for each in mt.vm.default_passes()]


@pytest.mark.parametrize("name", ["a relu between biases", "two scales", "dense"])
def test_fuzzing_finds_no_fault(name):
    finding = debug.fuzz(FoldScaleAxis, start=FOLDED[name], count=60)
    assert finding.passed and finding.conclusive, finding


def test_fuzzing_finds_the_fault_of_a_pass_with_no_precondition():
    class Careless(FoldScaleAxis):
        def can_fold(self, path, scale):
            return True

    start = nn.relu(DENSE) * mt.const([2.0, -2.0])
    assert debug.fuzz(Careless, start=start, count=20).symptom == "value"
