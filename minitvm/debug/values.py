"""Inputs to try a program on, and the comparison of what comes out."""

from typing import Any

import numpy as np
from numpy.random import Generator, default_rng

from minitvm.arrays import Array
from minitvm.errors import MAX_TENSOR_BYTES, EvaluationError
from minitvm.ir import Expr, IRModule, TensorType, TupleType, Type
from minitvm.ir.module import as_module
from minitvm.ir.types import is_float

UNKNOWN_EXTENT = 2
"""What each `?` turns out to be in a random input."""


def random_inputs(program: IRModule | Expr, seed: int = 0) -> list[Any]:
    """Make a value for each parameter of `main`, in order.

    A value depends only on the seed and on its parameter's name and type, so it stays the same
    while a program is cut down.
    """
    return [
        random_value(param.type_annotation, default_rng([seed, *param.name_hint.encode()]))
        for param in as_module(program)["main"].params
    ]


def random_value(of: Type | None, random: Generator) -> Any:
    """Make a value of a type. Numbers are small, never zero, and easy to read."""
    if isinstance(of, TupleType):
        return tuple(random_value(field, random) for field in of.fields)
    if not isinstance(of, TensorType):
        raise EvaluationError(f"Only a tensor or a tuple can be a random input, found {of}.")
    shape = [UNKNOWN_EXTENT if dim is None else dim for dim in of.shape]
    if np.prod(shape, dtype=float) * np.dtype(of.dtype).itemsize > MAX_TENSOR_BYTES:
        raise EvaluationError(f"An input of {of} is past the limit of {MAX_TENSOR_BYTES:,} bytes.")
    return np.asarray(random.choice(np.array(_easy_numbers(of.dtype), of.dtype), shape))


def _easy_numbers(dtype: str) -> list[float]:
    """List the numbers from which a random tensor's elements are drawn."""
    if dtype == "bool":
        return [False, True]
    if np.issubdtype(dtype, np.unsignedinteger):
        return [1, 2, 3, 200]
    whole: list[float] = [1, 2, 3, 4, 5, -1, -2, -3]
    return [*whole, 0.25, 0.5, -0.5, 1.5] if is_float(dtype) else whole


def same_value(expected: Any, actual: Any, *, exact: bool = False) -> bool:
    """Compare two arrays, or tuples of them: shapes, dtypes and elements. NaN equals NaN.

    Floats may differ by rounding, unless `exact`, since a pass may reorder arithmetic.
    """
    if isinstance(expected, tuple) and isinstance(actual, tuple):
        pairs = zip(expected, actual, strict=False)
        return len(expected) == len(actual) and all(same_value(*p, exact=exact) for p in pairs)
    if not all(isinstance(value, np.ndarray | np.generic) for value in (expected, actual)):
        return False
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if exact or not np.issubdtype(expected.dtype, np.floating):
        return np.array_equal(expected, actual, equal_nan=True)
    return _close(expected, actual)


def furthest_apart(expected: Array, actual: Array) -> tuple[int, ...]:
    """Return the index at which two arrays of one shape differ most."""
    with np.errstate(all="ignore"):
        gaps = np.abs(expected.astype(float) - actual.astype(float))
    gaps = np.where((expected == actual) | (np.isnan(expected) & np.isnan(actual)), -1, gaps)
    return tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))


def _close(expected: Array, actual: Array) -> bool:
    # An element near zero is often the difference of larger numbers, and carries their rounding
    # error. So each element is also allowed an error in proportion to a typical one.
    tolerance = 1e-2 if expected.dtype == np.float16 else 1e-4
    sizes = np.abs(expected[np.isfinite(expected)], dtype=float)
    with np.errstate(all="ignore"):
        typical = max(float(np.median(sizes)) if sizes.size else 0.0, 0.05)
        return np.allclose(actual, expected, tolerance, tolerance * typical, equal_nan=True)
