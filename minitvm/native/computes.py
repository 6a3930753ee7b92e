"""What one element of each operator's result is, as a formula. `anchors.py` has the heavy ones.

A compute is given the shape of the result, which the shape rule has found, then a tensor for each
argument, and then the call's attributes.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from operator import add, eq, gt, lt, mul, neg, sub, truediv
from typing import Any

import numpy as np

from minitvm import loops, ops
from minitvm.ir import Op
from minitvm.loops import Tensor, compute
from minitvm.loops.scalars import Scalar, ScalarLike, const
from minitvm.loops.tensors import Inlined
from minitvm.ops import layers, nn
from minitvm.ops.elementwise import clip_bounds
from minitvm.ops.movement import permutation

Extents = tuple[int, ...]
Indices = Sequence[Scalar]


def stretched(x: Tensor, at: Indices) -> Scalar:
    """Read an element as broadcasting does: aligned at the right, and at 0 on an axis of 1."""
    own = at[len(at) - len(x.shape) :]
    return x[tuple(0 if extent == 1 else i for i, extent in zip(own, x.shape, strict=True))]


def changed(at: Indices, axis: int, index: ScalarLike) -> tuple[ScalarLike, ...]:
    """Return indices with another in the place of one."""
    return tuple(index if n == axis % len(at) else i for n, i in enumerate(at))


def _axis_names(*args: Tensor) -> list[str] | None:
    """What follows an anchor is done in the anchor's loops, so those keep their names."""
    anchors = [x for x in args if isinstance(x, Inlined) and x.reduce_axes]
    return [axis.name for axis in anchors[0].axes] if anchors else None


def _element_by_element(formula: Callable[..., ScalarLike]) -> Callable[..., Tensor]:
    def each(shape: Extents, /, *args: Tensor, **attrs: Any) -> Tensor:
        def element(*at: Scalar) -> ScalarLike:
            return formula(*[stretched(x, at) for x in args], **attrs)

        return compute(shape, element, axes=_axis_names(*args))

    return each


def _clip(x: Scalar, a_min: float, a_max: float) -> Scalar:
    with np.errstate(over="ignore"):
        low, high = clip_bounds(a_min, a_max, x.dtype).tolist()
    return loops.maximum(loops.minimum(x, high), low)


_FORMULAS: dict[Op, Callable[..., ScalarLike]] = {
    ops.add: add,
    ops.subtract: sub,
    ops.multiply: mul,
    ops.divide: truediv,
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
    return compute(shape, lambda *at: stretched(data, at) + bias[at[axis]], axes=_axis_names(data))


def _dropout(shapes: list[Extents], data: Tensor, *, rate: float) -> tuple[Tensor, Tensor]:
    return data, compute(data.shape, lambda *_: const(1, data.dtype))


def _reshape(shape: Extents, data: Tensor, **_: Any) -> Tensor:
    """Count the elements that come before this one, and find the input's with the same count."""

    def element(*at: Scalar) -> Scalar:
        count = sum((i * prod(shape[axis + 1 :]) for axis, i in enumerate(at)), const(0))
        old = data.shape
        return data[tuple(count // prod(old[n + 1 :]) % old[n] for n in range(len(old)))]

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


RESHAPES = (ops.reshape, ops.squeeze, ops.expand_dims, nn.batch_flatten)
COMPUTES: dict[Op, Callable[..., Any]] = {
    **{op: _element_by_element(formula) for op, formula in _FORMULAS.items()},
    **dict.fromkeys(RESHAPES, _reshape),
    nn.bias_add: _bias_add,
    layers.dropout: _dropout,
    ops.transpose: _transpose,
    ops.concatenate: _concatenate,
    ops.split: _split,
}
