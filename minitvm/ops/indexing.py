"""Operators that pick some of a tensor's elements, or put others round them."""

from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from minitvm.arrays import Array, converted
from minitvm.errors import EvaluationError, TypeCheckError
from minitvm.ir import Pattern, TensorType
from minitvm.ir.types import is_integer
from minitvm.ops.registry import register_op
from minitvm.ops.rules import normalise_axes, normalise_axis, product, require_rank

Ints = tuple[int, ...]


def _take_type(
    data: TensorType,
    indices: TensorType,
    *,
    axis: int | None = None,
    batch_dims: Literal[0] = 0,
    mode: Literal["clip", "wrap", "fast"] = "clip",
) -> TensorType:
    """Pick elements along an axis, or with no axis from the flattened data.

    An index out of range is clamped, so -1 is the first element, unless `mode="wrap"` makes it
    count round. With "fast" Relay promises nothing of such an index. We do as NumPy does: -1 is
    the last element, and an index past either end is an error.
    """
    if not is_integer(indices.dtype):
        raise TypeCheckError(f"expected integers as the indices, found {indices.dtype}.")
    shape = (product(data.shape),) if axis is None else data.shape
    place = normalise_axis(axis or 0, len(shape))
    if shape[place] == 0 and product(indices.shape):
        raise TypeCheckError(f"expected at least one element to choose from, found {data}.")
    return TensorType((*shape[:place], *indices.shape, *shape[place + 1 :]), data.dtype)


def _take(data: Array, indices: Array, *, axis: int | None, mode: str, **_: Any) -> Array:
    extent = max(data.size if axis is None else data.shape[axis], 1)
    wide = indices.astype("uint64" if indices.dtype.kind == "u" else "int64")
    if mode == "fast" and (outside := wide[(wide < -extent) | (wide >= extent)]).size:
        raise EvaluationError(f"the index {outside[0]} is out of range for extent {extent}.")
    places = np.clip(wide, 0, extent - 1) if mode == "clip" else wide % extent
    return np.asarray(data.take(places.astype("int64"), axis))


take = register_op("take", _take_type, _take, Pattern.INJECTIVE)


def slices(rank: int, begin: Ints, end: Ints, strides: Ints, axes: Ints | None) -> list[slice]:
    """Return one of Python's slices for each axis. What a call does not say is left whole."""
    given = [slice(*each) for each in zip_longest(begin, end, strides[: max(len(begin), len(end))])]
    named = range(len(given)) if axes is None else normalise_axes(axes, rank)
    if len(named) != len(given) or len(given) > rank:
        raise TypeCheckError(
            f"expected a begin and an end for each of {len(axes or range(rank))} axes, "
            f"found {list(begin)} and {list(end)}."
        )
    if 0 in strides:
        raise TypeCheckError(f"expected strides other than 0, found {list(strides)}.")
    by_axis = dict(zip(named, given, strict=True))
    return [by_axis.get(axis, slice(None)) for axis in range(rank)]


def _strided_slice_type(
    data: TensorType,
    *,
    begin: Ints,
    end: Ints,
    strides: Ints = (1,),
    axes: Ints | None = None,
    slice_mode: Literal["end"] = "end",
) -> TensorType:
    """`data[begin:end:stride]` along each of the `axes`, or else along the first few."""
    pairs = zip(slices(data.rank, begin, end, strides, axes), data.shape, strict=True)
    return TensorType([None if n is None else len(range(n)[cut]) for cut, n in pairs], data.dtype)


def _strided_slice(data: Array, *, slice_mode: str, **cuts: Any) -> Array:
    return np.asarray(data[tuple(slices(data.ndim, **cuts))])


strided_slice = register_op(
    "strided_slice",
    _strided_slice_type,
    _strided_slice,
    Pattern.INJECTIVE,
    always_printed=("strides", "axes"),
)


def _pad_type(
    data: TensorType,
    pad_value: TensorType,
    *,
    pad_width: tuple[Ints, ...],
    pad_mode: Literal["constant"] = "constant",
) -> TensorType:
    """Put `pad_value` round a tensor, so often before and after each axis. Less than 0 cuts."""
    require_rank("a value to pad with", pad_value, 0)
    if [len(pair) for pair in pad_width] != [2] * data.rank:
        raise TypeCheckError(f"expected a pair for each of {data.rank} axes, found {pad_width}.")
    pairs = zip(data.shape, pad_width, strict=True)
    shape = [None if extent is None else extent + sum(pair) for extent, pair in pairs]
    if any(extent is not None and extent < 0 for extent in shape):
        raise TypeCheckError(f"pad_width {pad_width} cuts more than there is of {data}.")
    return TensorType(shape, data.dtype)


def _pad(data: Array, pad_value: Array, *, pad_width: tuple[Ints, ...], pad_mode: str) -> Array:
    shape, source, target = [], [], []
    for extent, (head, tail) in zip(data.shape, pad_width, strict=True):
        start, kept = max(-head, 0), max(extent + min(head, 0) + min(tail, 0), 0)
        shape.append(head + extent + tail)
        source.append(slice(start, start + kept))
        target.append(slice(head + start, head + start + kept))
    result = np.full(shape, converted(pad_value, data.dtype.name))
    result[tuple(target)] = data[tuple(source)]
    return result


pad = register_op("nn.pad", _pad_type, _pad, Pattern.INJECTIVE)
