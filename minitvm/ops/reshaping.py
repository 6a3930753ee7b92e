"""Operators that give the same elements, in the same order, another shape."""

from collections.abc import Callable
from typing import Any

from minitvm.arrays import Array, Dim, Shape, shape_text
from minitvm.errors import MAX_RANK, TypeCheckError
from minitvm.ir import Op, Pattern, TensorType
from minitvm.ir.types import may_equal
from minitvm.ops.registry import register_op
from minitvm.ops.rules import normalise_axes, normalise_axis, product


def _reshaping(name: str, rule: Callable[..., Any], pattern: Pattern = Pattern.INJECTIVE) -> Op:
    """All these operators have one kernel: ask the rule for the shape, and adopt it."""

    def kernel(data: Array, **attrs: Any) -> Array:
        return data.reshape(rule(TensorType(data.shape, data.dtype.name), **attrs).shape)

    return register_op(name, rule, kernel, pattern)


def target_shape(shape: Shape, newshape: tuple[int, ...], allowzero: bool = False) -> Shape:
    """Decode `newshape`, reading `shape` from left to right beside it.

    0 copies an extent, -1 stands for whatever is left, -2 copies the rest, -3 merges two extents,
    and -4 splits one into the next two numbers.
    """
    pending, codes = list(shape), list(newshape)
    result: list[Dim] = []
    # The extents, in and out, that no copy, merge or split accounts for: -1 balances these.
    loose_in: list[Dim] = []
    loose_out: list[Dim] = []

    def take(source: list[Any], count: int) -> list[Any]:
        if len(source) < count:
            raise TypeCheckError(f"newshape {list(newshape)} runs out for {shape_text(shape)}.")
        return [source.pop(0) for _ in range(count)]

    while codes:
        code = codes.pop(0)
        if code == 0 and not allowzero:
            result += take(pending, 1)
        elif code >= -1:
            loose_in += take(pending, min(1, len(pending)))
            loose_out.append(code)
            result.append(code)
        elif code == -2:
            result += take(pending, len(pending))
        elif code == -3:
            result.append(product(take(pending, 2)))
        elif code == -4:
            whole, parts = take(pending, 1)[0], take(codes, 2)
            if min(parts) < -1:
                raise TypeCheckError(f"expected extents or -1 after -4, found {parts}.")
            result += _solve_minus_one(parts, parts, whole)
        else:
            raise TypeCheckError(f"expected numbers from -4 up in newshape, found {code}.")
    return tuple(_solve_minus_one(result, loose_out, product(loose_in + pending)))


def _solve_minus_one(dims: list[Dim], loose: list[Dim], count: Dim) -> list[Dim]:
    """Replace the -1 in `dims` with the extent that makes `loose` hold `count` elements."""
    if -1 not in loose:
        return dims
    if loose.count(-1) > 1:
        raise TypeCheckError(f"expected at most one -1, found {loose.count(-1)}.")
    others = product(dim for dim in loose if dim != -1)
    if not others or (count is not None and count % others):
        raise TypeCheckError(f"no one extent for -1 makes {loose} hold {count or '?'} elements.")
    return [dim if dim != -1 else None if count is None else count // others for dim in dims]


def _reshape_type(
    data: TensorType, *, newshape: tuple[int, ...], allowzero: bool = False
) -> TensorType:
    """The same elements in the shape `newshape`, in which -1 stands for whatever is left.

    0 copies an extent (unless `allowzero`), -2 copies the rest, -3 merges two extents, and -4
    splits one into the next two numbers.
    """
    result = TensorType(target_shape(data.shape, newshape, allowzero), data.dtype)
    have, want = product(data.shape), product(result.shape)
    if not may_equal(have, want):
        raise TypeCheckError(
            f"expected a new shape with the {have} elements of {shape_text(data.shape)}, "
            f"found {shape_text(result.shape)} with {want}."
        )
    return result


def _squeeze_type(data: TensorType, *, axis: tuple[int, ...] | None = None) -> TensorType:
    """Drop the given axes of extent 1, or else all of them."""
    if axis is None:
        if None in data.shape:
            raise TypeCheckError(f"expected axis, since a ? in {data} may or may not be 1.")
        axis = tuple(i for i, dim in enumerate(data.shape) if dim == 1)
    axes = normalise_axes(axis, data.rank)
    for i in axes:
        if not may_equal(data.shape[i], 1):
            raise TypeCheckError(f"expected extent 1 on axis {i}, found {data.shape[i]}.")
    return TensorType([dim for i, dim in enumerate(data.shape) if i not in axes], data.dtype)


def _expand_dims_type(data: TensorType, *, axis: int, num_newaxis: int = 1) -> TensorType:
    """Insert `num_newaxis` axes of extent 1 before `axis`."""
    if not 0 <= num_newaxis <= MAX_RANK:
        raise TypeCheckError(f"expected num_newaxis from 0 to {MAX_RANK}, found {num_newaxis}.")
    place = normalise_axis(axis, data.rank + 1)
    return TensorType(data.shape[:place] + (1,) * num_newaxis + data.shape[place:], data.dtype)


def _batch_flatten_type(data: TensorType) -> TensorType:
    """Keep the first axis, and merge all the others into one."""
    batch = data.shape[normalise_axis(0, data.rank)]
    return TensorType((batch, product(data.shape[1:])), data.dtype)


reshape = _reshaping("reshape", _reshape_type)
squeeze = _reshaping("squeeze", _squeeze_type)
expand_dims = _reshaping("expand_dims", _expand_dims_type, Pattern.BROADCAST)
batch_flatten = _reshaping("nn.batch_flatten", _batch_flatten_type)
