"""What one element of each operator's result is, as a formula.

`reductions.py` and `anchors.py` have the heavy ones. Any compute takes a tensor for each argument,
and then the call's attributes. Ours take the result's shape first, and `register` supplies that.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate
from math import prod
from operator import add, and_, eq, gt, lt, mul, neg, sub, truediv
from typing import Any

import numpy as np

from minitvm import loops, ops
from minitvm.ir import Op, TupleType
from minitvm.ir.types import is_float
from minitvm.loops import Tensor, compute
from minitvm.loops.formulas import require
from minitvm.loops.scalars import INDEX, Scalar, ScalarLike, const, convert, kind
from minitvm.native.trees import Tensors, leaves, type_of
from minitvm.ops import indexing, layers, nn
from minitvm.ops.apply import call_type
from minitvm.ops.elementwise import clip_bounds
from minitvm.ops.indexing import slices
from minitvm.ops.movement import permutation
from minitvm.ops.registry import register_compute

Extents = tuple[int, ...]
Indices = Sequence[Scalar]


def broadcast_read(x: Tensor, at: Indices) -> Scalar:
    """Read an element as broadcasting does: aligned at the right, and at 0 on an axis of 1."""
    own = at[len(at) - len(x.shape) :]
    return x[tuple(0 if extent == 1 else i for i, extent in zip(own, x.shape, strict=True))]


def changed(at: Indices, axis: int, index: ScalarLike) -> tuple[ScalarLike, ...]:
    """Return indices with another in the place of one."""
    return tuple(index if n == axis % len(at) else i for n, i in enumerate(at))


def padded_read(data: Tensor, at: Indices, outside: ScalarLike) -> Scalar:
    """Read an element if there is one at these indices, and otherwise give `outside`."""
    tests = [(i >= 0) & (i < extent) for i, extent in zip(at, data.shape, strict=True)]
    return loops.if_then_else(reduce(and_, tests, const(True, "bool")), data[tuple(at)], outside)


def to_64_bits(x: Scalar) -> Scalar:
    """Convert to 64 bits, so that a long sum neither overflows nor loses its small terms."""
    return loops.cast(x, {"f": "float64", "i": "int64", "u": "uint64"}[kind(x.dtype)])


def register(computes: Mapping[Op, Callable[..., Tensors]]) -> None:
    """Give operators their computes, each of which takes the shape that the shape rule finds."""

    def with_shape(op: Op, /, *args: Tensors, **attrs: Any) -> Tensors:
        result = call_type(op, [type_of(arg) for arg in args], attrs)
        shapes = [part.shape for part in leaves(result)]
        return computes[op](shapes if isinstance(result, TupleType) else shapes[0], *args, **attrs)

    for op in computes:
        register_compute(op, partial(with_shape, op))


def _element_by_element(formula: Callable[..., ScalarLike]) -> Callable[..., Tensor]:
    def each(shape: Extents, /, *args: Tensor, **attrs: Any) -> Tensor:
        def element(*at: Scalar) -> ScalarLike:
            return formula(*[broadcast_read(x, at) for x in args], **attrs)

        return compute(shape, element)

    return each


def _clip(x: Scalar, a_min: float, a_max: float) -> Scalar:
    with np.errstate(over="ignore"):
        low, high = clip_bounds(a_min, a_max, x.dtype).tolist()
    return loops.maximum(loops.minimum(x, high), low)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    """For integers, square again and again, and multiply in the squares that the bits call for."""
    if is_float(base.dtype):
        return loops.power(base, exponent)
    result, square = const(1, base.dtype), base
    for bit in range(np.iinfo(base.dtype).max.bit_length()):
        result = loops.where((exponent >> bit) & 1 == 1, result * square, result)
        square = square * square
    return loops.where((exponent < 0) & (abs(base) != 1), 0, result)


_FORMULAS: dict[Op, Callable[..., ScalarLike]] = {
    ops.add: add,
    ops.subtract: sub,
    ops.multiply: mul,
    ops.divide: truediv,
    ops.power: _power,
    ops.broadcast_to: lambda x, **_: x,
    ops.erf: loops.erf,
    ops.maximum: loops.maximum,
    ops.minimum: loops.minimum,
    ops.equal: eq,
    ops.less: lt,
    ops.greater: gt,
    ops.where: lambda condition, x, y: loops.where(loops.cast(condition, "bool"), x, y),
    ops.negative: neg,
    ops.abs: abs,
    ops.exp: loops.exp,
    ops.log: loops.log,
    ops.sqrt: loops.sqrt,
    ops.sin: loops.sin,
    ops.cos: loops.cos,
    ops.tanh: loops.tanh,
    ops.sigmoid: lambda x: 1 / (1 + loops.exp(-x)),
    nn.relu: lambda x: loops.maximum(x, 0),
    ops.clip: _clip,
    ops.cast: loops.cast,
    ops.zeros: lambda shape, dtype: const(0, dtype),
    ops.ones: lambda shape, dtype: const(1, dtype),
    ops.full: lambda value, shape, dtype: loops.cast(value, dtype or value.dtype),
}


def _bias_add(shape: Extents, data: Tensor, bias: Tensor, *, axis: int) -> Tensor:
    return compute(shape, lambda *at: broadcast_read(data, at) + bias[at[axis]])


def _dropout(shapes: list[Extents], data: Tensor, *, rate: float) -> tuple[Tensor, Tensor]:
    return data, compute(data.shape, lambda *_: const(1, data.dtype))


def _flat_read(data: Tensor, count: Scalar) -> Scalar:
    """Read the element that has `count` others before it."""
    shape = data.shape
    return data[tuple(count // prod(shape[n + 1 :]) % shape[n] for n in range(len(shape)))]


def _reshape(shape: Extents, data: Tensor, **_: Any) -> Tensor:
    def element(*at: Scalar) -> Scalar:
        return _flat_read(data, sum((i * prod(shape[n + 1 :]) for n, i in enumerate(at)), const(0)))

    return data if shape == data.shape else compute(shape, element)


def _transpose(shape: Extents, data: Tensor, *, axes: Extents | None) -> Tensor:
    order = permutation(axes, len(shape))
    return compute(shape, lambda *at: data[tuple(at[order.index(n)] for n in range(len(at)))])


def _concatenate(shape: Extents, parts: Sequence[Tensor], *, axis: int) -> Tensor:
    starts = [0, *accumulate(part.shape[axis] for part in parts)]

    def search(at: Indices, first: int, end: int) -> Scalar:
        """Halve the parts from `first` up to `end`, until one is left."""
        if end - first == 1:
            return parts[first][changed(at, axis, at[axis] - starts[first])]
        middle = (first + end) // 2
        in_front = at[axis] < starts[middle]
        return loops.if_then_else(in_front, search(at, first, middle), search(at, middle, end))

    return compute(shape, lambda *at: search(at, 0, len(parts)))


def _split(shapes: list[Extents], data: Tensor, *, axis: int, **_: Any) -> tuple[Tensor, ...]:
    def section(shape: Extents, start: int) -> Tensor:
        return compute(shape, lambda *at: data[changed(at, axis, at[axis] + start)])

    return tuple(map(section, shapes, accumulate([shape[axis] for shape in shapes], initial=0)))


def _take(shape: Extents, data: Tensor, indices: Tensor, **attrs: Any) -> Tensor:
    is_flat, rank = attrs["axis"] is None, len(indices.shape)
    axis = 0 if is_flat else attrs["axis"] % len(data.shape)
    extent = max(prod(data.shape) if is_flat else data.shape[axis], 1)

    def element(*at: Scalar) -> Scalar:
        index = to_64_bits(indices[at[axis : axis + rank]])
        clamped = loops.minimum(loops.maximum(index, 0), extent - 1)
        place = convert(clamped if attrs["mode"] == "clip" else index % extent, INDEX)
        taken = _flat_read(data, place) if is_flat else data[*at[:axis], place, *at[axis + rank :]]
        least = -extent if kind(index.dtype) == "i" else 0
        is_inside = (index >= least) & (index < extent)
        checked = require(is_inside, taken, "take: an index is out of range.")
        return checked if attrs["mode"] == "fast" else taken

    return compute(shape, element)


def _strided_slice(shape: Extents, data: Tensor, *, slice_mode: str, **cuts: Any) -> Tensor:
    kept = [range(n)[cut] for n, cut in zip(data.shape, slices(len(shape), **cuts), strict=True)]
    steps = [each.step if len(each) > 1 else 0 for each in kept]  # One never taken may be huge.

    def element(*at: Scalar) -> Scalar:
        return data[tuple(i * steps[n] + kept[n].start for n, i in enumerate(at))]

    return compute(shape, element)


def _pad(shape: Extents, data: Tensor, value: Tensor, *, pad_width: Any, **_: Any) -> Tensor:
    def element(*at: Scalar) -> Scalar:
        inside = [i - head for i, (head, _) in zip(at, pad_width, strict=True)]
        return padded_read(data, inside, loops.cast(value[()], data.dtype))

    return compute(shape, element)


RESHAPES = (ops.reshape, ops.squeeze, ops.expand_dims, nn.batch_flatten)
register(
    {
        **{op: _element_by_element(formula) for op, formula in _FORMULAS.items()},
        **dict.fromkeys(RESHAPES, _reshape),
        nn.bias_add: _bias_add,
        layers.dropout: _dropout,
        ops.transpose: _transpose,
        ops.concatenate: _concatenate,
        ops.split: _split,
        ops.take: _take,
        ops.strided_slice: _strided_slice,
        indexing.pad: _pad,
    }
)
