"""Machine code agrees with the interpreter: for any size, any layout and any input."""

from itertools import product
from random import Random

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, networks
from minitvm.native import NativeCompiler, Options
from minitvm.ops.registry import COMPUTES, OPS

SIZES = [0, 1, 2, 7, 13, 17, 33, 65]


def agrees(program, *args):
    args = args or debug.random_inputs(program)
    executable = mt.vm.compile(program, target="llvm")
    expected, found = mt.evaluate(program, *args), executable.run(*args)
    assert debug.same_value(expected, found), f"{program}\n{expected}\n{found}"
    assert executable.fallbacks == {}
    return executable


def tensor(*shape, dtype="float32", name="x"):
    return mt.var(name, shape=shape, dtype=dtype)


def weight(pick, shape, dtype):
    """A parameter or a constant, since only a constant is packed when compiling."""
    given = tensor(*shape, dtype=dtype, name="w")
    return pick.choice([given, mt.const(debug.random_inputs(given)[0])])


def test_every_operator_has_a_compute():
    assert set(OPS.values()) <= set(COMPUTES)


def test_products_of_any_size(cpu):
    for seed in range(14):
        pick = Random(f"{cpu} {seed}")
        (m, n, k), dtype = pick.choices(SIZES, k=3), pick.choice(["float32", "float64", "int8"])
        wide = pick.choice(["", "int32"]) if dtype == "int8" else ""
        dense = mt.nn.dense(tensor(m, k, dtype=dtype), weight(pick, (n, k), dtype), out_dtype=wide)
        agrees(mt.nn.relu(dense) * dense)
        flip_a, flip_b = pick.random() < 0.5, pick.random() < 0.5
        a = tensor(pick.choice([1, 2]), *((k, m) if flip_a else (m, k)), dtype=dtype)
        b = weight(pick, (2, n, k) if flip_b else (2, k, n), dtype)
        agrees(mt.nn.batch_matmul(a, b, wide, flip_a, flip_b))


def window(pick):
    padding = tuple(pick.choices([0, 1, 2], k=4))
    strides, dilation = (tuple(pick.choices([1, 1, 2, 3], k=2)) for _ in range(2))
    return {"padding": padding, "strides": strides, "dilation": dilation}


def image(pick, channels, layout, dtype):
    extents = {"N": pick.choice([1, 2]), "C": channels, "H": 7, "W": pick.choice([7, 19])}
    return tensor(*[extents[letter] for letter in layout], dtype=dtype)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_convolutions(layout, cpu):
    for seed in range(8):
        pick = Random(f"{cpu} {layout} {seed}")
        groups, dtype = pick.choice([1, 1, 2, 3]), pick.choice(["float32", "int32"])
        extents = {"O": groups * pick.choice([1, 2, 17]), "I": pick.choice([1, 3])}
        extents |= {"H": pick.choice([1, 3]), "W": pick.choice([1, 2, 3])}
        order = pick.choice(["OIHW", "HWIO", "HWOI", "OHWI"])
        attrs = {"data_layout": layout, "kernel_layout": order, "groups": groups, **window(pick)}
        x = image(pick, groups * extents["I"], layout, dtype)
        w = weight(pick, [extents[letter] for letter in order], dtype)
        agrees(mt.nn.relu(mt.nn.conv2d(x, w, out_layout=pick.choice(["", "NHWC"]), **attrs)))


def test_a_depthwise_weight_may_list_its_outputs_second():
    agrees(mt.nn.conv2d(tensor(1, 3, 5, 5), tensor(3, 2, 2, 2, name="w"), groups=3, channels=6))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_pooling(layout, cpu):
    for seed in range(8):
        pick = Random(f"{cpu} {layout} {seed}")
        x = image(pick, pick.choice([1, 17]), layout, pick.choice(["float32", "int8", "uint8"]))
        attrs = {"pool_size": pick.choice([(1, 2), (3, 3)]), "layout": layout, **window(pick)}
        attrs["ceil_mode"] = pick.random() < 0.5
        average = mt.nn.avg_pool2d(x, **attrs, count_include_pad=pick.random() < 0.5)
        whole = mt.nn.global_avg_pool2d(x, layout=layout)
        agrees(mt.Tuple([mt.nn.max_pool2d(x, **attrs), average, whole]))


@pytest.mark.parametrize("size", SIZES)
def test_reductions_and_movements_of_any_size(size, cpu):
    x, n = tensor(3, size), tensor(size, 5, dtype="int8", name="n")
    results = [op(y, axis=1) for op, y in product([mt.sum, mt.mean], [x, n])]
    results += [mt.nn.softmax(x), mt.max(x, axis=0), mt.mean(n), mt.exp(x)]
    results += [mt.reshape(-mt.transpose(n), [size * 5], True), mt.concatenate([x, -x, x], axis=1)]
    agrees(mt.Tuple(results))


def test_nan_and_infinity_go_through_as_in_the_interpreter(cpu):
    x, one = tensor(1, 1, 3, 3), mt.const(1.0)
    values = np.array([1, np.nan, 2, -np.inf, -np.inf, -np.inf, np.inf, 0, -1], "float32")
    results = [mt.nn.relu(x), mt.max(x, axis=3), mt.minimum(one, x), mt.clip(x, 0, 1)]
    results += [mt.nn.softmax(x), mt.sigmoid(x), mt.nn.max_pool2d(x, (1, 2), padding=(0, 1))]
    agrees(mt.Tuple(results), values.reshape(1, 1, 3, 3))


def test_integer_division(cpu):
    program = tensor(3, dtype="int32") / tensor(3, dtype="int32", name="y")
    executable = agrees(program, [-(2**31), -7, 7], [-1, 2, -2])
    with pytest.raises(mt.EvaluationError, match=r"(?s)division by zero.*\^"):
        executable.run([1, 2, 3], [1, 0, 1])


def test_a_long_sum_keeps_its_small_terms():
    agrees(mt.sum(tensor(3_000_000)), np.full(3_000_000, 0.1, "float32"))


def test_any_array_that_evaluate_takes(cpu):
    x, y = tensor(4, 17), tensor(4, 17, name="y")
    executable = mt.vm.compile(x * y + x, target="llvm")
    big = np.arange(8 * 34, dtype="float32").reshape(8, 34)
    read_only = np.broadcast_to(np.float32(2), (4, 17))
    unaligned = np.ndarray((4, 17), "float32", np.zeros(400, "uint8"), offset=1)
    unaligned[...] = big[:4, :17]
    odd = [big[::2, ::2], big[3::-1, 16::-1], big.T[:4, :8].repeat(3, 1)[:, :17].copy("F")]
    for array in [*odd, read_only, unaligned, big[:4, :17].astype(">f4"), big[:4, :17].tolist()]:
        kept = np.array(array, "float32")
        np.testing.assert_array_equal(executable.run(array, array), kept * kept + kept, strict=True)
        np.testing.assert_array_equal(array, kept)


def test_random_programs(cpu):
    seed = ["host", "avx2", "x86-64"].index(cpu)
    finding = debug.fuzz(mt.vm.default_passes(), count=40, seed=seed, target="llvm")
    assert finding.passed and "`llvm` was tested on" in str(finding), finding


def test_random_programs_with_no_passes_and_with_hazards():
    features = [*debug.FEATURES, "annotations", "hazards"]
    finding = debug.fuzz([], count=30, seed=7, features=features, target="llvm")
    assert finding.passed and finding.conclusive, finding


def test_the_checked_run_of_random_programs():
    checked = NativeCompiler(Options(checked=True))
    finding = debug.fuzz(mt.vm.default_passes(), count=40, target=checked)
    assert finding.passed and finding.conclusive, finding


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_network(threads, cpu):
    x = tensor(1, 16, 30, 30)
    wide = mt.nn.conv2d(x, weight(Random(0), (70, 16, 3, 3), "float32"))
    for mod in wide, networks.small_convnet(), (narrow := mt.nn.softmax(tensor(30, 30))):
        executable, args = (
            mt.vm.compile(mod, target="llvm", threads=threads),
            debug.random_inputs(mod),
        )
        assert debug.same_value(mt.evaluate(mod, *args), executable.run(*args))
        is_shared = any(
            "parallel" in repr(k.loops) for k in executable.kernels.values() if not k.is_view
        )
        assert is_shared == (threads > 1 and mod is not narrow)
