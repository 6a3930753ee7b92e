"""What Relay and the loop language share: dtypes, shapes, and some arithmetic that NumPy lacks."""

import math
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from minitvm.errors import (
    MAX_EXTENT,
    MAX_RANK,
    MAX_TENSOR_BYTES,
    EvaluationError,
    LimitError,
    TypeCheckError,
    suggest,
)

DType = Literal[
    "bool",
    "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip
DTYPES: tuple[str, ...] = get_args(DType)

Dim: TypeAlias = int | None
"""The extent of one axis. `None` is written `?`: not known until the program runs."""

Shape: TypeAlias = tuple[Dim, ...]
Array: TypeAlias = NDArray[Any]


def as_dtype(dtype: str) -> str:
    """Pass on the name of a dtype, and reject anything else."""
    if dtype not in DTYPES:
        raise TypeCheckError(f"Unknown dtype {dtype}.{suggest(str(dtype), DTYPES)}")
    return str(dtype)


def as_shape(shape: Iterable[Dim]) -> Shape:
    """Check some extents, and make a tuple of them."""
    dims = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    for dim in dims:
        if isinstance(dim, int | float | np.integer) and dim > MAX_EXTENT:
            raise TypeCheckError(f"The extent {dim} is past the limit of {MAX_EXTENT:,}.")
        if dim is not None and not (isinstance(dim, int | np.integer) and dim >= 0):
            hint = " In Python, write None for a ?." * (str(dim) == "?")
            raise TypeCheckError(
                f"An extent is ? or a whole number from 0 up, found {dim!r}.{hint}"
            )
    if len(dims) > MAX_RANK:
        raise TypeCheckError(f"Rank {len(dims)} is past the limit of {MAX_RANK}.")
    return tuple([None if dim is None else int(dim) for dim in dims])


def as_array(value: Any, dtype: str) -> Array | None:
    """Give Python's numbers a dtype, or return None if they do not fit. An array keeps its own."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            return None
        if isinstance(value, np.ndarray | np.generic):
            return array
        with np.errstate(all="ignore", invalid="raise"):
            result = array.astype(dtype)
    except (ValueError, ArithmeticError):
        return None
    # We look for an overflow ourselves, since in a browser NumPy cannot.
    same = np.isinf(array) == np.isinf(result) if result.dtype.kind == "f" else array == result
    return result if same.all() else None


def shape_text(shape: Iterable[Dim]) -> str:
    """Spell a shape, as in `(?, 3)`."""
    return f"({', '.join('?' if dim is None else str(dim) for dim in shape)})"


def check_size(shape: Shape, dtype: str | np.dtype[np.generic]) -> None:
    """Refuse to make a tensor that is too large, before any memory is taken."""
    # NumPy counts an empty axis as 1 here too.
    size = math.prod([dim or 1 for dim in shape]) * np.dtype(dtype).itemsize
    if size > MAX_TENSOR_BYTES:
        raise LimitError(
            f"a tensor of shape {shape_text(shape)} and dtype {dtype} takes {size:,} bytes, "
            f"which is past the limit of {MAX_TENSOR_BYTES:,}."
        )


def converted(array: Array, dtype: str) -> Array:
    """Give an array another dtype. A float drops its fraction, and then wraps as an integer does.

    Left to NumPy, -1.0 as a uint32 would be 4294967295 on x86-64 and 0 on Arm.
    """
    if array.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return array.astype(dtype)
    whole = array.astype(whole_dtype(dtype)).astype(dtype)
    return np.where(array >= 2.0**63, array.astype(dtype), whole) if dtype == "uint64" else whole


def whole_dtype(dtype: str) -> str:
    """Name the integer, one of two that CPUs convert to, by which a float gets to another."""
    return "int32" if np.can_cast(dtype, "int32") else "int64"


def quotient(lhs: Array, rhs: Array | int) -> Array:
    """Divide and keep the dtype. Integers round towards zero, as in C, and not down."""
    if lhs.dtype.kind == "f":
        return lhs / rhs
    if not np.all(rhs):
        raise EvaluationError("integer division by zero.")
    return np.asarray((lhs - np.fmod(lhs, rhs)) // rhs)


def raised(lhs: Array, rhs: Array) -> Array:
    """Raise to a power and keep the dtype. Floats follow IEEE 754."""
    if lhs.dtype.kind == "f":  # `**` would take a square root for 0.5, which differs at -inf.
        return np.asarray(np.float_power(lhs, rhs), lhs.dtype)
    # A negative power is a fraction, and so rounds to 0, unless the base is 1 or -1.
    return np.where(rhs < 0, lhs ** (rhs & 1) * (np.abs(lhs) == 1), lhs ** np.maximum(rhs, 0))
