"""Operators that combine all the elements along some axes."""

import math
from collections.abc import Callable

import numpy as np

from minitvm.arrays import Array, quotient
from minitvm.errors import TypeCheckError
from minitvm.ir import Op, Pattern, TensorType
from minitvm.ops.precision import wide_sum
from minitvm.ops.registry import register_op
from minitvm.ops.rules import normalise_axes, require_number

Axes = tuple[int, ...]


def reduced_axes(rank: int, axis: Axes | None, exclude: bool) -> Axes:
    """Return the axes that a reduction combines."""
    if not axis:  # Unlike NumPy, Relay takes an empty list to mean every axis too.
        return tuple(range(rank))
    named = normalise_axes(axis, rank)
    return tuple(i for i in range(rank) if (i in named) != exclude)


def _reduction(name: str, reduce: Callable[..., Array], result: str) -> Op:
    def rule(
        data: TensorType, *, axis: Axes | None = None, keepdims: bool = False, exclude: bool = False
    ) -> TensorType:
        axes = reduced_axes(data.rank, axis, exclude)
        if name != "max":
            require_number(data)
        elif any(data.shape[i] == 0 for i in axes):
            raise TypeCheckError(f"expected at least one element to choose from, found {data}.")
        shape = [
            1 if i in axes else d for i, d in enumerate(data.shape) if keepdims or i not in axes
        ]
        return TensorType(shape, data.dtype)

    def kernel(data: Array, *, axis: Axes | None, keepdims: bool, exclude: bool) -> Array:
        axes = reduced_axes(data.ndim, axis, exclude)
        reduced = reduce(data, axes).astype(data.dtype)
        return np.expand_dims(reduced, axes if keepdims else ())

    doc = f"""The {result} along the given axes, or along all of them.

    `keepdims` leaves those axes in, with extent 1. `exclude` takes all the other axes instead.
    """
    return register_op(name, rule, kernel, Pattern.REDUCTION, doc=doc)


def _mean(data: Array, axes: Axes) -> Array:
    count = math.prod(data.shape[i] for i in axes)
    return quotient(wide_sum(data, axes), count if data.dtype.kind == "f" else count or 1)


sum = _reduction("sum", wide_sum, "sum")
max = _reduction("max", np.max, "largest element")
mean = _reduction("mean", _mean, "average")
