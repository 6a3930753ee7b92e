"""An operator that brings its compute is compiled like any other."""

from dataclasses import replace

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, loops
from minitvm.ops.registry import COMPUTES, OPS

x = mt.var("x", shape=(5, 7))
product = mt.nn.dense(x, mt.const(np.arange(-70, 70, dtype="float32").reshape(20, 7)))


@pytest.fixture
def register():
    def make(kernel, compute, pattern=mt.Pattern.ELEMENTWISE, rule=lambda data: data):
        made.append(mt.register_op("mine", rule, kernel, pattern, compute=compute))
        return made[-1]

    made = []
    yield make
    OPS.pop("mine", None)
    for op in made:
        del COMPUTES[op]


def kernels(program):
    executable, args = mt.vm.compile(program, target="llvm"), debug.random_inputs(program)
    assert debug.same_value(executable.run(*args), mt.evaluate(program, *args))
    assert executable.fallbacks == {}
    return list(executable.kernels.values())


def test_an_activation_is_done_in_the_loops_of_the_product(register):
    def rule(data, *, factor: float = 2.0):
        return data

    def compute(data, factor):
        return loops.compute(data.shape, lambda *at: data[at] * factor)

    scale = register(lambda data, factor: data * factor, compute, rule=rule)
    [kernel] = kernels(mt.nn.relu(scale(product, factor=0.5)))
    assert kernel.name == "fused_nn_dense_mine_nn_relu" and len(kernel.loops.stages) == 1
    assert kernel.schedule.steps == kernels(product)[0].schedule.steps
    assert len(kernels(scale(mt.var("y", shape=(None,))))) == 1


def mirrored(data):
    return loops.compute(data.shape, lambda i, j: data[i, j] - data[i, data.shape[1] - 1 - j])


def centred(data):
    k = loops.reduce_axis(data.shape[1])
    return loops.compute(data.shape, lambda i, j: data[i, j] - loops.max(data[i, k], k))


def shifted(data):
    return loops.compute(data.shape, lambda i, j: loops.if_then_else(j > 0, data[i, j - 1], 0))


@pytest.mark.parametrize("pattern", list(mt.Pattern))
@pytest.mark.parametrize(
    ("kernel", "compute"),
    [
        (lambda a: a - a[:, ::-1], mirrored),
        (lambda a: a - a.max(1, keepdims=True), centred),
        (lambda a: np.pad(a[:, :-1], [(0, 0), (1, 0)]), shifted),
        (lambda a: a, lambda data: data),
    ],
)
def test_any_compute_is_right_whatever_pattern_it_claims(register, kernel, compute, pattern):
    op = register(kernel, compute, pattern)
    assert kernels(-op(product)) and kernels(op(x))


def test_several_results(register):
    def compute(data):
        return [data, loops.compute(data.shape, lambda *at: -data[at])]

    both = register(lambda a: (a, -a), compute, rule=lambda data: mt.TupleType([data, data]))
    assert kernels(both(product))


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda data: None, "mine: expected a loops.compute, found None"),
        (lambda data: data[0, 0], "mine: expected a loops.compute"),
        (lambda data: loops.compute((2,), lambda i: 1.0), r"mine: .*promised.*\(5, 20\).*\(2\)"),
        (lambda data: loops.compute(data.shape, lambda i, j: i), "mine: .*promised.*int64"),
        (lambda data: data * 2, "mine: its compute raised TypeError"),
        (lambda: None, "mine: its compute raised TypeError"),
        (lambda data: np.tanh(data), "mine: .*NumPy and Python cannot use it"),
        (lambda data: loops.placeholder(data.shape), "placeholder input is read"),
    ],
)
def test_a_faulty_compute_is_named(register, compute, message):
    with pytest.raises(mt.Error, match=message):
        mt.vm.compile(register(np.tanh, compute)(product), target="llvm")


def test_a_read_out_of_range_is_an_error(register):
    op = register(np.tanh, lambda data: loops.compute(data.shape, lambda i, j: data[i + 1, j]))
    with pytest.raises(mt.EvaluationError, match="out of range"):
        mt.vm.compile(op(x), target="llvm").run(np.ones((5, 7), "float32"))


def test_a_copy_with_another_kernel_does_not_inherit_the_compute(register):
    altered = replace(register(lambda a: a, lambda data: data), kernel=np.negative)
    assert list(mt.vm.compile(altered(x), target="llvm").fallbacks) == ["fused_mine"]


def test_a_compute_must_be_a_function(register):
    with pytest.raises(mt.Error, match="function as the compute of mine"):
        register(np.tanh, loops.placeholder((2,)))
    assert "mine" not in OPS
