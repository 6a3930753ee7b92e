"""Operators that move elements about without changing them."""

from itertools import pairwise

import numpy as np

from minitvm.arrays import Dim, shape_text
from minitvm.errors import MAX_TYPE_PARTS, TypeCheckError
from minitvm.ir import Pattern, TensorType, TupleType
from minitvm.ops.registry import register_op
from minitvm.ops.rules import normalise_axes, normalise_axis, require_rank, same_dtype


def permutation(axes: tuple[int, ...] | None, rank: int) -> list[int]:
    """Return, for each axis of a transpose's result, the axis that it comes from."""
    if axes is None:
        return list(reversed(range(rank)))
    if len(axes) != rank:
        raise TypeCheckError(f"expected {rank} axes for rank {rank}, found {list(axes)}.")
    return normalise_axes(axes, rank)


def _transpose_type(data: TensorType, *, axes: tuple[int, ...] | None = None) -> TensorType:
    """Put the axes in the order `axes`, or else in reverse."""
    return TensorType([data.shape[i] for i in permutation(axes, data.rank)], data.dtype)


transpose = register_op(
    "transpose", _transpose_type, np.transpose, Pattern.INJECTIVE, always_printed=("axes",)
)


def _concatenate_type(data: TupleType, *, axis: int = 0) -> TensorType:
    """Join a tuple of tensors end to end along an axis."""
    parts = [part for part in data.fields if isinstance(part, TensorType)]
    if not parts or len(parts) < len(data.fields):
        raise TypeCheckError(f"expected a tuple of one or more tensors, found {data}.")
    for part in parts:
        require_rank("every tensor", part, parts[0].rank)
    axis = normalise_axis(axis, parts[0].rank)
    columns = list(zip(*[part.shape for part in parts], strict=True))
    length = None if None in columns[axis] else sum(columns[axis])
    shape: list[Dim] = []
    for i, dims in enumerate(columns):
        fixed = set(dims) - {None}
        if i == axis:
            shape.append(length)
        elif len(fixed) > 1:
            raise TypeCheckError(
                f"expected shapes that differ only on axis {axis}, "
                f"found the extents {shape_text(dims)} on axis {i}."
            )
        else:
            # Relay lets a `?` become its neighbour's extent only if the result keeps another `?`.
            shape.append(fixed.pop() if fixed and (None not in dims or length is None) else None)
    return TensorType(shape, same_dtype(*parts))


concatenate = register_op("concatenate", _concatenate_type, np.concatenate, Pattern.INJECTIVE)


def _split_type(
    data: TensorType, *, indices_or_sections: int | tuple[int, ...], axis: int = 0
) -> TupleType:
    """Cut an axis into equal sections, or at the given indices. The result is a tuple."""
    axis = normalise_axis(axis, data.rank)
    extent, cuts = data.shape[axis], indices_or_sections
    sizes: list[Dim]
    if isinstance(cuts, int):
        if not 0 < cuts < MAX_TYPE_PARTS or (extent or 0) % cuts:
            raise TypeCheckError(f"cannot split axis {axis} of {data} into {cuts} equal sections.")
        sizes = [None if extent is None else extent // cuts] * cuts
    else:
        edges = pairwise([0, *cuts, extent])
        sizes = [None if start is None or end is None else end - start for start, end in edges]
        if any(size is not None and size <= 0 for size in sizes):
            raise TypeCheckError(
                f"expected rising indices inside axis {axis} of {data}, found {list(cuts)}."
            )
    before, after = data.shape[:axis], data.shape[axis + 1 :]
    return TupleType([TensorType((*before, size, *after), data.dtype) for size in sizes])


split = register_op("split", _split_type, np.split, Pattern.INJECTIVE)
