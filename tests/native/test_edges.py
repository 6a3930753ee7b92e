"""Edge cases, in which the interpreter, the VM and machine code must each give NumPy's result."""

import math
from functools import partial
from itertools import product
from random import Random

import numpy as np
import pytest

import minitvm as mt
from minitvm import nn
from minitvm.arrays import DTYPES

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [dtype for dtype in DTYPES if "int" in dtype]
HUGE = 2**63 - 1


def check(build, arrays, expected, *, unknown=False, rtol=2e-3, atol=0):
    """Run what `build` makes from a variable for each array. It and `expected` are lists."""
    shapes = [[None] * array.ndim if unknown else array.shape for array in arrays]
    params = [mt.var(f"x{n}", shape=shapes[n], dtype=a.dtype.name) for n, a in enumerate(arrays)]
    mod = mt.IRModule.from_expr(mt.Function(params, mt.Tuple(build(*params))))
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    native = mt.vm.compile(mod, target="llvm")
    runs = {"evaluate": mt.evaluate(mod, *arrays), "vm": mt.vm.compile(mod).run(*arrays)}
    for name, results in (runs | {"llvm": native.run(*arrays)}).items():
        for number, (found, wanted) in enumerate(zip(results, expected, strict=True)):
            where = {"strict": True, "err_msg": f"result {number} in {name}"}
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, np.asarray(wanted), rtol, atol, **where)
            else:
                np.testing.assert_array_equal(found, np.asarray(wanted), **where)
    assert unknown or arrays[0].dtype == "float16" or native.fallbacks == {}


def counting(shape, dtype="float32"):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_erf(dtype):
    x = np.array([0, 1e-4, -0.5, 1, 2.5, -4, 6e4, np.inf, -np.inf, np.nan], dtype)
    expected = np.array([math.erf(each) for each in x], dtype)
    check(lambda a, b: [mt.erf(a), mt.erf(b)], [x, x[:0]], [expected, x[:0]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_power_of_floats(dtype):
    values = [0, 1, -1, -2, 3, 0.5, 2, np.inf, -np.inf, np.nan]
    x = np.array(values, dtype)
    with np.errstate(all="ignore"):
        table = np.power.outer(values, values).astype(dtype)
    check(lambda a, b: [mt.power(a, b)], [x[:, None], x], [table])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_power_of_integers_wraps_round_and_rounds_towards_zero(dtype):
    def power(base, exponent):
        if exponent < 0:
            return base ** (exponent % 2) if abs(base) == 1 else 0
        return (pow(base, exponent, 2**limits.bits) - limits.min) % 2**limits.bits + limits.min

    limits = np.iinfo(dtype)
    values = [n for n in (limits.min, -3, -2, -1, 0, 1, 2, 3, 7, limits.max) if n >= limits.min]
    x, table = np.array(values, dtype), [[power(a, b) for b in values] for a in values]
    check(lambda a, b: [mt.power(a, b)], [x[:, None], x], [np.array(table, dtype)])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_take_with_any_index(dtype):
    limits, x = np.iinfo(dtype), counting((3, 200))
    places = [n for n in (limits.min, -4, -1, 0, 2, 3, limits.max) if n >= limits.min]
    cases, expected = list(product([None, 0, -1], ["clip", "wrap"])), []
    for axis, mode in cases:
        n = x.size if axis is None else x.shape[axis]
        inside = [i % n if mode == "wrap" else min(max(i, 0), n - 1) for i in places]
        expected.append(x.take([inside], axis))
    arrays = [x, np.array([places], dtype)]
    check(lambda a, i: [mt.take(a, i, axis=at, mode=how) for at, how in cases], arrays, expected)


@pytest.mark.parametrize("unknown", [False, True])
def test_slices_follow_pythons_rules(unknown):
    x, pick = counting((2, 5)), Random(0)
    edges, strides = [-HUGE - 1, -6, -5, -1, 0, 1, 4, 5, HUGE], [-HUGE, -2, -1, 1, 3, HUGE]
    cuts = [(*pick.choices(edges, k=2), pick.choice(strides)) for _ in range(30)]
    expected = [x[:, slice(*cut)] for cut in cuts]
    check(
        lambda a: [mt.strided_slice(a, *c, axes=-1) for c in cuts], [x], expected, unknown=unknown
    )


def test_padding_of_less_than_nothing_cuts():
    x = counting((3,))
    widths = [pair for pair in product([-4, -3, -1, 0, 2, 5], repeat=2) if sum(pair) >= -3]
    padded = np.pad(x, 5, constant_values=9)
    expected = [padded[5 - head : 8 + tail] for head, tail in widths]
    check(lambda a: [nn.pad(a, [pair], 9) for pair in widths], [x], expected)


@pytest.mark.parametrize(
    ("dtype", "shape", "unknown"),
    [
        *[(dtype, (2, 3), False) for dtype in DTYPES],
        ("float32", (2, 0), False),
        ("float32", (2, 3), True),
        ("int8", (2, 0), True),
    ],
)
def test_elements_of_any_dtype_move(dtype, shape, unknown):
    def build(a, i):
        return [
            mt.take(a, i, axis=0),
            mt.strided_slice(a, [1, -1], [2, -9], [1, -2]),
            mt.broadcast_to(a, shape=(2, *shape)),
            mt.broadcast_to(a, shape=(0, *shape)),
            nn.pad(a, [(0, 1), (2, 0)], 1),
        ]

    x = counting(shape, dtype)
    expected = [x[1], x[1:2, ::-2], np.stack([x, x]), np.zeros((0, *shape), dtype)]
    expected.append(np.pad(x, [(0, 1), (2, 0)], constant_values=1))
    check(build, [x, np.array(1, "int32")], expected, unknown=unknown)


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_softmax_keeps_what_softmax_rounds_to_zero(dtype):
    x = np.array([[1000, 1000], [0, -2000], [-np.inf, 3]], dtype)
    expected = np.array([[-math.log(2)] * 2, [0, -2000], [-np.inf, 0]], dtype)
    results, arrays = [expected, expected.T, x[:, :0]], [x, x.T, x[:, :0]]
    check(lambda *xs: list(map(nn.log_softmax, xs, [-1, 0, 1])), arrays, results)


@pytest.mark.parametrize(("dtype", "unknown"), [*product(FLOATS, [False]), ("float32", True)])
def test_layer_norm(dtype, unknown):
    x = np.random.default_rng(0).normal(5, 3, (3, 2, 3)).astype(dtype)
    gamma, beta = np.array([[1, -2, 0.5], [3, 0, -1]], dtype)
    cases, expected = list(product([0, -1], [1e-5], [True, False], [True, False])), []
    for axis, epsilon, center, scale in cases:
        rows = np.moveaxis(x.astype("float64"), axis, -1)
        rows = (rows - rows.mean(-1, keepdims=True)) / (
            rows.var(-1, keepdims=True) + epsilon
        ) ** 0.5
        rows = rows * (gamma if scale else 1) + (beta if center else 0)
        expected.append(np.moveaxis(rows, -1, axis).astype(dtype))
    arrays, options = [x, gamma, beta], {"unknown": unknown, "atol": 1e-5}
    check(lambda *xs: [nn.layer_norm(*xs, *case) for case in cases], arrays, expected, **options)


def batch_norm(*args):
    return nn.batch_norm(*args)[0]


MANY = np.ones((3000, 2))
BRIGHT = np.full((1, 1, 60, 60), 6e4)
ON_THE_WAY = {
    "sum down": (lambda x: mt.sum(x, axis=0), [MANY], [3000, 3000]),
    "sum across": (lambda x: mt.sum(x, axis=1), [MANY.T], [3000, 3000]),
    "sum that comes back": (mt.sum, [[6e4, 6e4, -6e4]], 6e4),
    "mean": (lambda x: mt.mean(x, axis=0), [MANY * 6e4], [6e4, 6e4]),
    "softmax": (lambda x: nn.softmax(x, axis=0), [MANY], MANY / 3000),
    "log_softmax": (nn.log_softmax, [np.ones(70_000)], np.full(70_000, -math.log(70_000))),
    "sigmoid": (mt.sigmoid, [-12], 1 / (1 + math.exp(12))),
    "dense": (nn.dense, [MANY.T, MANY.T], np.full((2, 2), 3000)),
    "dense that comes back": (nn.dense, [[[300, 300]], [[300, -299]]], [[300]]),
    "batch_matmul": (nn.batch_matmul, [[MANY.T], [MANY.T]], np.full((1, 2, 2), 3000)),
    "conv2d": (nn.conv2d, [np.ones((1, 3000, 1, 1))] * 2, [[[[3000]]]]),
    "avg_pool2d": (lambda x: nn.avg_pool2d(x, pool_size=60), [BRIGHT], [[[[6e4]]]]),
    "global_avg_pool2d": (nn.global_avg_pool2d, [BRIGHT], [[[[6e4]]]]),
    "batch_norm": (batch_norm, [[[250]], [1], [0.5], [250], [0]], [[0.5]]),
    "batch_norm at a large mean": (batch_norm, [[[6e4]], [1], [0.3], [6e4], [0]], [[0.3]]),
    "batch_norm far from the mean": (batch_norm, [[[6e4]], [1], [0], [-6e4], [100]], [[12e3]]),
    "layer_norm": (nn.layer_norm, [[6e4, -6e4], [1, 1], [0, 0]], [1, -1]),
}


@pytest.mark.parametrize("name", ON_THE_WAY)
def test_a_float16_result_is_not_lost_on_the_way(name):
    build, arrays, expected = ON_THE_WAY[name]
    *arrays, expected = [np.array(each, "float16") for each in (*arrays, expected)]
    check(lambda *xs: [build(*xs)], arrays, [expected])


def test_a_float32_sum_keeps_its_small_terms_along_any_axis():
    x = np.ones((3001, 2), "float32")
    x[0] = 2**24
    total = np.full(2, 2**24 + 3000, "float32")
    check(lambda a: [mt.sum(a, axis=0), mt.mean(a, axis=0)], [x], [total, total / 3001], rtol=1e-7)


@pytest.mark.parametrize("unknown", [False, True])
@pytest.mark.parametrize(("mean", "step"), [(1e7, 1), (-3e4, 2**-9), (0, 1e30)])
@pytest.mark.parametrize("length", [4, 100])
def test_layer_norm_keeps_the_digits_near_a_large_mean(length, mean, step, unknown):
    x = (mean + step * np.arange(length)).astype("float32")
    rows = x.astype("float64")
    expected = ((rows - rows.mean()) / (rows.var() + 1e-5) ** 0.5).astype("float32")
    arrays = [x, np.ones_like(x), np.zeros_like(x)]
    check(lambda *xs: [nn.layer_norm(*xs)], arrays, [expected], unknown=unknown, rtol=1e-6)


@pytest.mark.parametrize("constant", [False, True])
def test_batch_norm_keeps_beta_beside_a_large_mean(constant):
    x, vectors = np.float32([[50000], [50001]]), np.float32([[1], [0.5], [50000], [0]])
    expected = np.float32([[0.5], [0.5 + 1e-5**-0.5]])

    def build(data, *given):
        return [batch_norm(data, *(map(mt.const, vectors) if constant else given))]

    check(build, [x, *vectors], [expected], rtol=1e-6)


LONG_SUMS = {
    "dense": (nn.dense, (1, 10**6), (1, 10**6), (1, 1)),
    "dense, with a ragged tile": (nn.dense, (7, 100_003), (17, 100_003), (7, 17)),
    "batch_matmul": (nn.batch_matmul, (2, 1, 500_000), (2, 3, 500_000), (2, 1, 3)),
    "conv2d": (nn.conv2d, (1, 30_001, 3, 4), (2, 30_001, 3, 3), (1, 2, 1, 2)),
    "conv2d, with a large window": (nn.conv2d, (1, 2, 99, 5000), (1, 2, 99, 5000), (1, 1, 1, 1)),
}


@pytest.mark.parametrize(("name", "dtype"), [*product(LONG_SUMS, ["float32", "float16"])])
def test_a_long_sum_of_products_keeps_its_digits(name, dtype):
    build, data, weight, result = LONG_SUMS[name]
    x, w = np.full(data, 0.1, dtype), np.full(weight, 0.5, dtype)
    terms = math.prod(weight[1:]) if build is nn.conv2d else weight[-1]
    expected = np.full(result, terms * x.item(0) * 0.5, dtype)
    check(lambda a, b: [build(a, b)], [x, w], [expected], rtol=max(5e-5, np.finfo(dtype).eps))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_power_of_one_half_is_not_a_square_root(dtype):
    def build(a, half):
        powers = [mt.power(a, half), mt.power(a, mt.const(0.5, dtype))]
        return [*powers, *[mt.const(1, dtype) / each for each in powers]]  # 1 / -0.0 is -inf.

    arrays = [np.array([-np.inf, -0.0, -1, 4], dtype), np.array(0.5, dtype)]
    powers, inverses = np.array([[np.inf, 0, np.nan, 2], [0, np.inf, np.nan, 0.5]], dtype)
    check(build, arrays, [powers, powers, inverses, inverses])


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("source", [lambda x: x, lambda x: mt.ones((3,), "float32")])
def test_a_fast_take_names_an_index_that_is_out_of_range(source, axis, dtype):
    x, i = mt.var("x", shape=(3,)), mt.var("i", shape=(20,), dtype=dtype)
    program = mt.Function([x, i], mt.take(source(x), i, axis=axis, mode="fast"))
    limits, ones = np.iinfo(dtype), np.ones(3, "float32")
    runs = [mt.vm.compile(program, target=target).run for target in (None, "llvm")]
    for run in *runs, partial(mt.evaluate, program):
        assert run(ones, [0, 2, max(limits.min, -3), 1] * 5).tolist() == [1] * 20
        for index in [3, limits.max, *([-4, limits.min] if limits.min else [])]:
            with pytest.raises(mt.EvaluationError, match=f"index {index} is out of range"):
                run(ones, np.array([0] * 19 + [index], dtype))


def test_a_take_that_may_fail_is_not_moved_out_of_its_branches():
    mod = mt.parse("""fn (%x: Tensor[(3), float32], %i: int32) {
      add(if (less(%i, 3)) { take(%x, %i, mode="fast") } else { 0f },
          if (less(%i, 2)) { take(%x, %i, mode="fast") } else { 0f })
    }""")
    assert mt.vm.compile(mod).run([1, 2, 3], 7) == 0
