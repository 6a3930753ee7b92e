"""The computes that combine the elements along some axes, and the layers made from them."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from minitvm import loops, ops
from minitvm.ir import Op
from minitvm.ir.types import is_float
from minitvm.loops import Tensor, compute, reduce_axis
from minitvm.loops.scalars import Scalar, Var, limits
from minitvm.loops.tensors import Inlined
from minitvm.native.computes import Extents, stretched, wide
from minitvm.ops import nn
from minitvm.ops.reduction import reduced_axes

LANES = 16
"""How many partial results a long row is first reduced to. It is the same for every CPU."""


def reduced(
    op: Op, data: Tensor, axes: Extents, keepdims: bool = True, name: str = "result"
) -> Tensor:
    """Take the `sum`, `mean` or `max` along some axes."""
    rank, count = len(data.shape), prod(data.shape[n] for n in axes)
    is_long_row = rank - 1 in axes and data.shape[-1] >= 4 * LANES
    source = _partial_results(op, data, axes) if is_long_row else data
    over = {n: reduce_axis(source.shape[n], f"k{n}") for n in axes}
    kept = [n for n in range(rank) if keepdims or n not in axes]

    def element(*at: Scalar) -> Scalar:
        indices = dict(zip(kept, at, strict=True)) | over
        result = _combine(op, source[tuple(indices[n] for n in range(rank))], [*over.values()])
        if op is ops.mean:
            result = result / (count if is_float(data.dtype) else count or 1)
        return loops.cast(result, data.dtype)

    return compute([1 if n in axes else data.shape[n] for n in kept], element, name)


def _combine(op: Op, term: Scalar, axes: Any) -> Scalar:
    return loops.max(term, axes) if op is ops.max else loops.sum(wide(term), axes)


def _partial_results(op: Op, data: Tensor, axes: Extents) -> Tensor:
    """Reduce every 16th element of a row, from each of 16 starts.

    A reduction's own loop cannot be vectorized. The loop over the starts can, and reads neighbours.
    """
    *outer, length = data.shape
    over = {n: reduce_axis(extent, f"k{n}") for n, extent in enumerate(outer) if n in axes}
    k, nothing = reduce_axis(-(-length // LANES)), limits(data.dtype)[0] if op is ops.max else 0

    def element(*at: Scalar) -> Scalar:
        row, place = [over.get(n, i) for n, i in enumerate(at[:-1])], k * LANES + at[-1]
        term = loops.if_then_else(place < length, data[*row, place], nothing)
        return _combine(op, term, [*over.values(), k])

    return compute(
        [*[1 if n in axes else x for n, x in enumerate(outer)], LANES], element, "partial"
    )


def _reduction(op: Op, _: Extents, data: Tensor, *, keepdims: bool, **which: Any) -> Tensor:
    return reduced(op, data, reduced_axes(len(data.shape), **which), keepdims)


def _softmax(shape: Extents, data: Tensor, *, axis: int) -> Tensor:
    along = (axis % len(shape),)
    largest = reduced(ops.max, data, along, name="largest")
    weights = compute(shape, lambda *at: loops.exp(data[at] - stretched(largest, at)), "weights")
    total = reduced(ops.sum, weights, along, name="weights_sum")
    return compute(shape, lambda *at: weights[at] / stretched(total, at))


def _log_softmax(shape: Extents, data: Tensor, *, axis: int) -> Tensor:
    """The sum stays in 64 bits: when it is nearly 1, its last digits are all its logarithm has."""
    along = (axis % len(shape),)
    largest = reduced(ops.max, data, along, name="largest")
    scores = compute(shape, lambda *at: data[at] - stretched(largest, at), "scores")
    weights = compute(shape, lambda *at: wide(loops.exp(scores[at])), "weights")
    total = reduced(ops.sum, weights, along, name="weights_sum")
    logs = compute(total.shape, lambda *at: loops.cast(loops.log(total[at]), data.dtype), "logs")
    return compute(shape, lambda *at: scores[at] - stretched(logs, at))


def _batch_norm(
    _: list[Extents], data: Tensor, *vectors: Tensor, **attrs: Any
) -> tuple[Tensor, ...]:
    def element(*at: Scalar) -> Scalar:
        gamma, beta, mean, variance = [vector[at[attrs["axis"]]] for vector in vectors]
        factor = (gamma if attrs["scale"] else 1) / loops.sqrt(variance + attrs["epsilon"])
        return (data[at] - mean) * factor + (beta if attrs["center"] else 0)

    return compute(data.shape, element), *vectors[2:]


def _layer_norm(shape: Extents, data: Tensor, *vectors: Tensor, axis: int, **attrs: Any) -> Tensor:
    """It all stays in 64 bits: data near a large mean differs from it only in the last digits."""
    along = (axis % len(shape),)
    mean = reduced(ops.mean, _formula(shape, lambda *at: wide(data[at])), along, name="mean")
    centred = _formula(shape, lambda *at: wide(data[at]) - stretched(mean, at))
    squares = _formula(shape, lambda *at: centred[at] * centred[at])
    variance = reduced(ops.mean, squares, along, name="variance")
    factor = compute(
        variance.shape, lambda *at: 1 / loops.sqrt(variance[at] + attrs["epsilon"]), "factor"
    )

    def element(*at: Scalar) -> Scalar:
        gamma, beta = [wide(vector[at[axis]]) for vector in vectors]
        scaled = centred[at] * stretched(factor, at) * (gamma if attrs["scale"] else 1)
        return loops.cast(scaled + (beta if attrs["center"] else 0), data.dtype)

    return compute(shape, element)


def _formula(shape: Extents, element: Callable[..., Scalar]) -> Tensor:
    """Make a compute that gets no array. Whoever reads an element computes it."""
    axes = tuple(Var(f"i{n}", extent) for n, extent in enumerate(shape))
    body = element(*axes)
    return Inlined("formula", shape, body.dtype, axes, body)


REDUCTIONS: dict[Op, Callable[..., Any]] = {
    **{op: partial(_reduction, op) for op in (ops.sum, ops.mean, ops.max)},
    nn.softmax: _softmax,
    nn.log_softmax: _log_softmax,
    nn.batch_norm: _batch_norm,
    nn.layer_norm: _layer_norm,
}
