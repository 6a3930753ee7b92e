"""What is done once: packing a constant, and compiling a group. And how weights are kept."""

import gc
import weakref
from collections import Counter, UserDict
from functools import reduce

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, loops
from minitvm.loops.lowering import Lowering
from minitvm.native import NativeCompiler, Options, Scheduler


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def packed_copies(kernel):
    return [x for tensor, x in kernel.version.constants.items() if "packed" in tensor.name]


ROWS, IMAGES = mt.var("x", shape=(None, 24)), mt.var("x", shape=(None, 3, 4, None))
INNER = mt.Function([ROWS], mt.nn.dense(ROWS, mt.const(noise(100, 24))), attrs={"Primitive": 1})


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
@pytest.mark.parametrize(
    "program",
    [
        mt.nn.dense(ROWS, mt.const(noise(100, 24))),
        INNER(mt.var("y", shape=(None, 24))),
        mt.nn.conv2d(IMAGES, mt.const(noise(100, 3, 3, 3)), padding=(1, 1)),
    ],
)
def test_a_constant_is_packed_once_whatever_shapes_arrive(program, cpu):
    executable = NativeCompiler(Options(Scheduler(cpu=cpu))).compile(program)
    [kernel], [param] = executable.kernels.values(), executable.mod["main"].params
    if not kernel.options.scheduler.cpu.runs_here():
        pytest.skip("This machine is no x86-64.")
    copies = []
    for length in 1, 2, 7, 30:
        data = noise(*[extent or length for extent in param.type_annotation.shape])
        assert debug.same_value(mt.evaluate(program, data), executable.run(data))
        copies += packed_copies(kernel)
    assert len(copies) == 4 and all(copy is copies[0] for copy in copies)


def test_layers_share_a_packed_copy_only_if_they_share_the_weight():
    tied, other = mt.const(noise(24, 24)), mt.const(-noise(24, 24))
    program = reduce(mt.nn.dense, [tied, other, tied], mt.var("x", shape=(2, 24)))
    executable = mt.vm.compile(program, target="llvm")
    [a], [b], [c] = map(packed_copies, executable.kernels.values())
    assert a is c is not b
    assert debug.same_value(mt.evaluate(program, noise(2, 24)), executable.run(noise(2, 24)))


class Counting(Lowering):
    count = 0

    def kernel(self, *args):
        self.count += 1
        return super().kernel(*args)


@pytest.mark.parametrize("rows", [2, None])
def test_equal_groups_are_compiled_once_and_unequal_ones_are_not_mixed_up(rows):
    y = mt.var("x", shape=(rows, 8))
    for n, (factor, limit) in enumerate([(0.0, 1), (-0.0, 1), (0.0, 2)] * 4):
        product = mt.nn.dense(y, mt.const(noise(8, 8) + n))
        y = mt.clip(product / mt.const(factor), -limit, limit)
    executable = NativeCompiler(Options(lowering=(lowering := Counting()))).compile(y)
    assert np.array_equal(executable.run(noise(2, 8)), mt.evaluate(y, noise(2, 8)))
    assert lowering.count == 3
    assert all(kernel.loops.name == name for name, kernel in executable.kernels.items())

    first, *_, fourth = list(executable.kernels)[:4]
    mine = executable.with_schedule(fourth, [("unroll", "j")])
    assert np.array_equal(mine.run(noise(2, 8)), executable.run(noise(2, 8)))
    assert [len(mine.kernels[name].schedule.steps) > 1 for name in (first, fourth)] == [True, False]


W, B = mt.var("w", shape=(40, 24)), mt.var("b", shape=(1, 40))
LAYER = mt.Function([W, ROWS, B], mt.nn.bias_add(mt.nn.dense(ROWS, W), mt.squeeze(B), axis=-1))
VALUES = {"w": noise(40, 24), "b": noise(1, 40)}


@pytest.mark.parametrize("passes", [None, []])
@pytest.mark.parametrize("target", [None, "llvm"])
def test_params_are_fixed_and_a_run_takes_the_other_inputs(target, passes):
    params = {"w": np.asfortranarray(VALUES["w"]), "b": VALUES["b"].tolist()}
    executable, data = mt.vm.compile(LAYER, passes, target=target, params=params), noise(3, 24)
    expected = mt.evaluate(LAYER, inputs=VALUES | {"x": data})
    assert debug.same_value(expected, executable.run(data))
    assert debug.same_value(expected, executable.run(inputs={"x": data}))
    assert debug.same_value(expected, [*[*executable.trace(data)][-1].registers.values()][-1])
    with pytest.raises(mt.EvaluationError, match="no input 'w'"):
        executable.run(data, inputs={"w": VALUES["w"]})


def test_a_param_that_is_packed_is_fetched_once_and_let_go():
    class Fetched(UserDict):
        def __getitem__(self, name):
            counts[name] += 1
            alive[name] = array = self.data[name].copy()
            return array

    counts, alive = Counter(), weakref.WeakValueDictionary()
    executable = mt.vm.compile(LAYER, target="llvm", params=Fetched(VALUES))
    for rows in 1, 9:
        executable.run(noise(rows, 24))
    gc.collect()
    assert counts == {"w": 1, "b": 1} and list(alive) == ["b"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ww": 1}, "no parameter 'ww'. Did you mean w"),
        (noise(2), "a mapping from names"),
        ({"x": 1}, r"no \? can be among params"),
        (VALUES | {"w": noise(4, 24)}, r"Expected Tensor\[\(40, 24\), float32\] as params\['w'\]"),
        (VALUES | {"b": noise(1, 4)}, r"as params\['b'\]"),
    ],
)
def test_wrong_params(params, message):
    with pytest.raises(mt.Error, match=message):
        mt.vm.compile(LAYER, target="llvm", params=params).run(noise(1, 24))


def test_params_hold_only_for_the_outermost_call_of_main():
    mod = mt.parse("""def @main(%w: Tensor[(2, 2), float32], %n: int32) -> Tensor[(2, 2), float32] {
      if (equal(%n, 0)) { %w } else { @main(nn.dense(%w, %w, units=2), subtract(%n, 1)) }
    }""")
    found = mt.vm.compile(mod, target="llvm", params={"w": noise(2, 2)}).run(2)
    assert debug.same_value(mt.evaluate(mod, noise(2, 2), 2), found)


INTEGERS = mt.const((noise(400, 200) * 30).astype("int8"))
WIDENED, DATA = mt.cast(INTEGERS, "float32"), mt.var("x", shape=(1, 200))


@pytest.mark.parametrize(
    "program",
    [
        mt.nn.dense(DATA, INTEGERS, out_dtype="float32"),
        mt.nn.dense(DATA, WIDENED),
        mt.nn.dense(DATA, WIDENED * mt.const(0.01)),
        mt.nn.dense(DATA, mt.const(noise(400, 1)) * WIDENED),
    ],
)
def test_a_product_reads_one_byte_for_each_int8_weight(program):
    executable = mt.vm.compile(program, target="llvm")
    [kernel] = executable.kernels.values()
    assert sum(x.size_in_bytes for x in kernel.loops.inputs) < 400 * 200 * 1.2
    assert "@llvm.prefetch" in kernel.llvm
    np.testing.assert_allclose(
        executable.run(noise(1, 200)), mt.evaluate(program, noise(1, 200)), 1e-4, 1e-3
    )


@pytest.mark.parametrize("transposed", [True, False])
def test_weights_that_arrive_with_a_run_are_packed_only_for_many_rows(transposed):
    for rows, is_packed in (1, False), (3, False), (64, True):
        a, b = mt.var("a", shape=(2, rows, 32)), mt.var("b", shape=(2, 32, 32))
        program = mt.nn.batch_matmul(a, b, transpose_b=transposed)
        executable, args = mt.vm.compile(program, target="llvm"), debug.random_inputs(program)
        [kernel] = executable.kernels.values()
        assert bool(kernel.loops.temporaries) == is_packed and "gather" not in kernel.llvm
        assert debug.same_value(mt.evaluate(program, *args), executable.run(*args))


def test_prefetching_changes_no_value_and_marks_only_what_is_read_in_order():
    table = loops.placeholder((4096, 16), "int8", name="table")
    data = (noise(4096, 16) * 30).astype("int8")
    for step, count in (1, 1), (2, 0):
        copy = loops.compute((2048, 16), lambda i, j, step=step: table[i * step, j])
        code = loops.build(loops.lower(loops.Schedule(copy).vectorize("j"), [table]))
        assert repr(code.loops).count("prefetch(") == count
        assert debug.same_value((code(data), code.loops.run(data)), (data[::step][:2048],) * 2)
