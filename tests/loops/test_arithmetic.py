"""Each operation, at the edges of each dtype: machine code, the checked run and NumPy agree."""

import math
import operator
from itertools import product

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.arrays import DTYPES, quotient

OURS = [dtype for dtype in DTYPES if dtype != "float16"]
SAME = [operator.mul, operator.lt, operator.le, operator.eq, operator.ne, operator.ge]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "float" in dtype:
        largest = np.finfo(dtype).max
        return np.array([0, -0.0, 1, -2.5, 1e-40, largest, np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, high, 0, 1, 2, 7, *([-1, -2, -7] if low else [])], dtype)


def kernel_of(formula, *arrays, lanes=8):
    inputs = [loops.placeholder(array.shape, array.dtype.name) for array in arrays]
    result = loops.compute(arrays[0].shape, lambda i: formula(*[x[i] for x in inputs]))
    return loops.lower(loops.Schedule(result).split("i", lanes).vectorize("i_inner"), inputs)


def agree(formula, reference, *arrays):
    with np.errstate(all="ignore"):
        expected = reference(*arrays)
    kernel = kernel_of(formula, *arrays)
    for run in kernel.run, loops.build(kernel):
        np.testing.assert_array_equal(run(*arrays), expected, repr(kernel), strict=True)


@pytest.mark.parametrize("dtype", OURS)
def test_operations(dtype, cpu):
    a, b = np.array(list(product(edges(dtype), repeat=2)), dtype).T
    pairs = [(op, op) for op in SAME] + [(loops.maximum, np.maximum), (loops.minimum, np.minimum)]
    if dtype != "bool":
        pairs += [(op, op) for op in (operator.add, operator.sub, lambda a, b: -a * abs(b))]
    if "int" in dtype:
        pairs += [(op, op) for op in (operator.and_, operator.or_, lambda a, _: a >> 3)]
        divisions = [
            (operator.truediv, quotient),
            *[(f, f) for f in (operator.floordiv, operator.mod)],
        ]
        for formula, reference in divisions:
            agree(formula, reference, a[b != 0], b[b != 0])
    elif dtype != "bool":
        pairs += [(operator.truediv, operator.truediv), (lambda a, _: 1 / -a,) * 2]
    for formula, reference in pairs if cpu == "host" else pairs[6:]:
        agree(formula, reference, a, b)


@pytest.mark.parametrize("source", OURS)
def test_casts(source):
    for target in OURS:
        fits = "float" not in source or "int" not in target
        array = edges(source) if fits else np.array([0, 0.9, 1.5, 127.9, -0.9], source)
        agree(lambda x, to=target: loops.cast(x, to), lambda x, to=target: x.astype(to), array)


@pytest.mark.parametrize("target", ["uint8", "uint16", "uint32", "uint64"])
def test_a_negative_float_wraps_round_on_every_cpu(target):
    array, top = np.array([-1, -2.5, 3] * 7, "float32"), np.iinfo(target).max
    expected = np.array([top, top - 1, 3] * 7, target)
    agree(lambda x: loops.cast(x, target), lambda _: expected, array)
    assert mt.evaluate(mt.cast(mt.const(array), target)).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["exp", "tanh", "erf", "log", "sqrt"])
def test_functions_are_within_a_few_roundings(name, dtype, cpu):
    sizes = np.geomspace(1e-30, 200, 3000)
    x = np.concatenate(
        [edges(dtype), sizes, -sizes, np.linspace(-110, 95, 4001), np.linspace(-6, 6, 4001)]
    )
    x = x.astype(dtype)
    with np.errstate(all="ignore"):
        exact = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        expected = exact(x.astype("float64")).astype(dtype)
    found = loops.build(kernel_of(getattr(loops, name), x))(x)
    info = np.finfo(dtype)
    roundings = 20 if (name, dtype) == ("erf", "float64") else 4
    np.testing.assert_allclose(found, expected, roundings * info.eps, 2 * info.smallest_subnormal)


def test_a_value_used_twice_is_computed_once():
    def squared_often(x):
        for _ in range(300):
            x = loops.minimum(x * x, 2)
        return x

    x = np.array([0, 1, 1.5], "float32")
    kernel = kernel_of(squared_often, x, lanes=4)
    assert repr(kernel).count(" * ") == loops.build(kernel).llvm.count("fmul") == 300
    assert kernel.run(x).tolist() == loops.build(kernel)(x).tolist() == [0, 1, 2]


def test_only_one_side_of_an_if_then_else_is_computed(cpu):
    def formula(a, b):
        ratio = a / b
        return loops.if_then_else(b == 0, -1, ratio * ratio)

    a, b = np.array([[6, 6, 6], [3, 0, 2]], "int32")
    agree(formula, lambda *_: np.array([4, -1, 9], "int32"), a, b)


def test_a_float_reaches_all_of_uint64_and_wraps_below_zero(cpu):
    x = np.array([2.0**63, 1.5 * 2**63, -3], "float32")
    found = loops.build(kernel_of(lambda x: loops.cast(x, "uint64"), x))(x)
    assert found.tolist() == [2**63, 3 * 2**62, 2**64 - 3]


def test_a_power_of_one_half_follows_ieee_754(cpu):
    x, expected = np.float32([[-np.inf, -0.0, 4], [0, np.inf, 0.5]])
    agree(lambda x: 1 / loops.power(x, 0.5), lambda _: expected, x)
