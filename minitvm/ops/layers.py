"""The layers of a neural network that neither slide a window nor normalise."""

from typing import Literal

import numpy as np

from minitvm.arrays import Array, DType
from minitvm.errors import TypeCheckError
from minitvm.ir import Pattern, TensorType, TupleType
from minitvm.ir.types import may_equal
from minitvm.ops.precision import LONG_SUM, widened
from minitvm.ops.registry import register_op
from minitvm.ops.rules import (
    broadcast,
    normalise_axis,
    require_number,
    require_rank,
    require_shape,
    same_dtype,
)

OutDType = Literal[DType, ""]
"""The dtype in which products are summed. "" means that of the operands."""


def product_dtype(a: TensorType, b: TensorType, out_dtype: str) -> str:
    """Return the dtype of a matrix product. With `out_dtype`, the operands' dtypes may differ."""
    require_number(a)
    return out_dtype or same_dtype(a, b)


def matmul(a: Array, b: Array, out_dtype: str) -> Array:
    """Multiply matrices, in `out_dtype` if there is one."""
    dtype, depth = np.dtype(out_dtype or a.dtype), a.shape[-1]
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if dtype.kind != "f" or depth <= LONG_SUM:
        return np.asarray(a @ b)
    blocks = [slice(start, start + LONG_SUM) for start in range(0, depth, LONG_SUM)]
    totals = (widened(a[..., block]) @ widened(b[..., block, :]) for block in blocks)
    return np.asarray(sum(total.astype("float64") for total in totals), dtype)


def along_axis(vector: Array, axis: int, rank: int) -> Array:
    """Reshape a vector so that it broadcasts along one axis of a tensor."""
    return vector.reshape((len(vector),) + (1,) * (rank - 1 - axis % rank))


def _bias_add_type(data: TensorType, bias: TensorType, *, axis: int = 1) -> TensorType:
    """Add the vector `bias` along one axis of `data`."""
    require_shape("a bias", bias, (data.shape[normalise_axis(axis, data.rank)],))
    same_dtype(data, bias)
    return require_number(data)


def _bias_add(data: Array, bias: Array, *, axis: int) -> Array:
    return np.asarray(data + along_axis(bias, axis, data.ndim))


bias_add = register_op("nn.bias_add", _bias_add_type, _bias_add, Pattern.BROADCAST)


def _dense_type(
    data: TensorType, weight: TensorType, *, units: int | None = None, out_dtype: OutDType = ""
) -> TensorType:
    """A fully connected layer: `data @ weight.T`. `weight` has a row for each of the `units`."""
    require_shape("a weight", weight, (units, data.shape[normalise_axis(-1, data.rank)]))
    dtype = product_dtype(data, weight, out_dtype)
    outputs = weight.shape[0] if units is None else units
    return TensorType((*data.shape[:-1], outputs), dtype)


def _dense(data: Array, weight: Array, *, units: int | None, out_dtype: str) -> Array:
    return matmul(data, weight.T, out_dtype)


dense = register_op("nn.dense", _dense_type, _dense, Pattern.ANCHOR, always_printed=("units",))


def _batch_matmul_type(
    tensor_a: TensorType,
    tensor_b: TensorType,
    *,
    out_dtype: OutDType = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> TensorType:
    """Multiply each matrix of one batch by its partner in another."""
    require_rank("a first operand", tensor_a, 3)
    require_rank("a second operand", tensor_b, 3)
    rows, inner_a = tensor_a.shape[:0:-1] if transpose_a else tensor_a.shape[1:]
    inner_b, columns = tensor_b.shape[:0:-1] if transpose_b else tensor_b.shape[1:]
    if not may_equal(inner_a, inner_b):
        raise TypeCheckError(f"expected equal inner extents, found {inner_a} and {inner_b}.")
    batches = tensor_a.shape[0], tensor_b.shape[0]
    [batch] = [None] if None in batches else broadcast(batches[:1], batches[1:])
    return TensorType((batch, rows, columns), product_dtype(tensor_a, tensor_b, out_dtype))


def _batch_matmul(
    a: Array, b: Array, *, out_dtype: str, transpose_a: bool, transpose_b: bool
) -> Array:
    return matmul(a.mT if transpose_a else a, b.mT if transpose_b else b, out_dtype)


batch_matmul = register_op("nn.batch_matmul", _batch_matmul_type, _batch_matmul, Pattern.ANCHOR)


def _dropout_type(data: TensorType, *, rate: float = 0.5) -> TupleType:
    """Drop elements at random in training. We only run trained networks, so it keeps them all."""
    return TupleType([data, data])


def _dropout(data: Array, *, rate: float) -> tuple[Array, Array]:
    """Only training drops anything. The second result is the mask of the elements kept."""
    return data, np.ones_like(data)


dropout = register_op("nn.dropout", _dropout_type, _dropout, Pattern.OPAQUE)
