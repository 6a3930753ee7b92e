"""Doing a kernel's own arithmetic in more bits than its tensors have.

A float16 stops counting at 2048, and overflows at 65,520. A float32 stops counting at 2**24. So
a result that fits can still be lost on the way there, unless only the result is rounded.
"""

import numpy as np

from minitvm.arrays import Array

LONG_SUM = 8_192
"""Terms of a matrix product that NumPy sums at once. The totals of such blocks get 64 bits."""


def widened(data: Array) -> Array:
    """Turn float16 into float32, and leave any other dtype."""
    return data.astype("float32") if data.dtype == "float16" else data


def wide_sum(data: Array, axis: int | tuple[int, ...], keepdims: bool = False) -> Array:
    """Add up in 64 bits, which is also the result's width."""
    dtype = "float64" if data.dtype.kind == "f" else None
    return np.asarray(data.sum(axis, dtype=dtype, keepdims=keepdims))
