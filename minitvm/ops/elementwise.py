"""Operators whose every output element depends on one input element, or on none."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from minitvm.arrays import Array, DType, converted
from minitvm.ir import Op, Pattern, TensorType
from minitvm.ir.types import is_float
from minitvm.ops.precision import widened
from minitvm.ops.registry import register_op
from minitvm.ops.rules import require_float, require_number, require_rank


def _elementwise(
    name: str, rule: Callable[..., TensorType], kernel: Callable[..., Array], doc: str = ""
) -> Op:
    return register_op(name, rule, kernel, Pattern.ELEMENTWISE, doc=doc)


def _sigmoid(data: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-widened(data))), data.dtype)


def _erf(data: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(data), data.dtype)  # NumPy has none.


def _relu(data: Array) -> Array:
    return np.asarray(np.maximum(data, 0))


negative = _elementwise("negative", require_number, np.negative, "`-x` for each element.")
abs = _elementwise("abs", require_number, np.abs, "Each element without its sign.")
exp = _elementwise("exp", require_float, np.exp, "e to the power of each element.")
log = _elementwise("log", require_float, np.log, "The natural logarithm of each element.")
sqrt = _elementwise("sqrt", require_float, np.sqrt, "The square root of each element.")
tanh = _elementwise("tanh", require_float, np.tanh, "The hyperbolic tangent of each element.")
sin = _elementwise("sin", require_float, np.sin, "The sine of each element, in radians.")
cos = _elementwise("cos", require_float, np.cos, "The cosine of each element, in radians.")
sigmoid = _elementwise("sigmoid", require_float, _sigmoid, "`1 / (1 + exp(-x))` for each element.")
erf = _elementwise("erf", require_float, _erf, "The error function, which GELU is made from.")
relu = _elementwise("nn.relu", require_number, _relu, "Each element, or 0 where it is negative.")


def _clip_type(a: TensorType, *, a_min: float, a_max: float) -> TensorType:
    """Hold each element between `a_min` and `a_max`."""
    return require_number(a)


def clip_bounds(a_min: float, a_max: float, dtype: str) -> Array:
    """Return the two bounds as values of a dtype. One such as infinity has to fit an integer."""
    if is_float(dtype):
        return np.array([a_min, a_max], dtype)
    limits = np.iinfo(dtype)
    return np.array([int(min(max(x, limits.min), limits.max)) for x in (a_min, a_max)], dtype)


def _clip(a: Array, *, a_min: float, a_max: float) -> Array:
    low, high = clip_bounds(a_min, a_max, a.dtype.name)
    return np.asarray(np.maximum(np.minimum(a, high), low))


clip = _elementwise("clip", _clip_type, _clip)


def _cast_type(data: TensorType, *, dtype: DType) -> TensorType:
    """Convert each element to `dtype`. A float becomes an integer by dropping its fraction."""
    return TensorType(data.shape, dtype)


cast = _elementwise("cast", _cast_type, converted)


def _filled_type(*, shape: tuple[int, ...], dtype: DType) -> TensorType:
    return TensorType(shape, dtype)


zeros = _elementwise("zeros", _filled_type, np.zeros, "A tensor of zeros.")
ones = _elementwise("ones", _filled_type, np.ones, "A tensor of ones.")


def _full_type(
    fill_value: TensorType, *, shape: tuple[int, ...] = (), dtype: Literal[DType, ""] = ""
) -> TensorType:
    """A tensor whose every element is the scalar `fill_value`."""
    require_rank("a fill value", fill_value, 0)
    return TensorType(shape, dtype or fill_value.dtype)


def _full(fill_value: Array, *, shape: tuple[int, ...], dtype: str) -> Array:
    return np.full(shape, converted(fill_value, dtype or fill_value.dtype.name))


full = register_op("full", _full_type, _full, Pattern.ELEMENTWISE, always_printed=("shape",))
