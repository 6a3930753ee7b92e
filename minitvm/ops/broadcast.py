"""Operators that combine tensors element by element, stretching extents of 1 as NumPy does."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from minitvm.arrays import Array, quotient, raised, shape_text
from minitvm.errors import TypeCheckError
from minitvm.ir import Op, Pattern, TensorType
from minitvm.ir.types import may_equal
from minitvm.ops.registry import register_op
from minitvm.ops.rules import broadcast, require_number, same_dtype


def _binary_type(lhs: TensorType, rhs: TensorType) -> TensorType:
    if lhs == rhs:
        return lhs
    dtype = same_dtype(lhs, rhs)
    return TensorType(broadcast(lhs.shape, rhs.shape), dtype)


def _arithmetic_type(lhs: TensorType, rhs: TensorType) -> TensorType:
    return require_number(_binary_type(lhs, rhs))


def _comparison_type(lhs: TensorType, rhs: TensorType) -> TensorType:
    return TensorType(_binary_type(lhs, rhs).shape, "bool")


def _binary(
    name: str, rule: Callable[..., TensorType], kernel: Callable[..., Array], of: str
) -> Op:
    doc = f"{of}, element by element. The shapes broadcast, and the dtypes must be equal."
    return register_op(name, rule, kernel, Pattern.BROADCAST, doc=doc)


add = _binary("add", _arithmetic_type, np.add, "`lhs + rhs`")
subtract = _binary("subtract", _arithmetic_type, np.subtract, "`lhs - rhs`")
multiply = _binary("multiply", _binary_type, np.multiply, "`lhs * rhs`")
divide = _binary("divide", _arithmetic_type, quotient, "`lhs / rhs`, towards zero for integers")
maximum = _binary("maximum", _binary_type, np.maximum, "The larger of `lhs` and `rhs`")
minimum = _binary("minimum", _binary_type, np.minimum, "The smaller of `lhs` and `rhs`")
equal = _binary("equal", _comparison_type, np.equal, "`lhs == rhs`")
less = _binary("less", _comparison_type, np.less, "`lhs < rhs`")
greater = _binary("greater", _comparison_type, np.greater, "`lhs > rhs`")


def _where_type(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    """Take each element from `x` where `condition` is true, and otherwise from `y`."""
    return TensorType(broadcast(condition.shape, x.shape, y.shape), same_dtype(x, y))


where = register_op("where", _where_type, np.where, Pattern.BROADCAST)


power = _binary("power", _arithmetic_type, raised, "`lhs ** rhs`")


def _broadcast_to_type(
    data: TensorType, *, shape: tuple[int, ...], dtype: Literal[""] = ""
) -> TensorType:
    """Stretch a tensor to a shape, by repeating it along new axes and along those of extent 1."""
    result = TensorType(shape, data.dtype)
    both = broadcast(data.shape, result.shape)
    if len(both) != result.rank or not all(map(may_equal, both, shape)):
        raise TypeCheckError(f"cannot stretch {shape_text(data.shape)} to {shape_text(shape)}.")
    return result


def _broadcast_to(data: Array, *, shape: tuple[int, ...], dtype: str) -> Array:
    return np.broadcast_to(data, shape).copy()


broadcast_to = register_op("broadcast_to", _broadcast_to_type, _broadcast_to, Pattern.BROADCAST)
