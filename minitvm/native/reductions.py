"""The computes that combine the elements along some axes, and the layers made from them."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from minitvm import loops, ops
from minitvm.ir import Op
from minitvm.ir.types import is_float
from minitvm.loops import Tensor, compute, reduce_axis
from minitvm.loops.scalars import Scalar, Var
from minitvm.loops.tensors import Inlined
from minitvm.native.computes import Extents, broadcast_read, register, to_64_bits
from minitvm.ops import nn
from minitvm.ops.reduction import reduced_axes


def reduced(
    op: Op, data: Tensor, axes: Extents, keepdims: bool = True, name: str = "result"
) -> Tensor:
    """Take the `sum`, `mean` or `max` along some axes."""
    rank, count = len(data.shape), prod(data.shape[n] for n in axes)
    over = {n: reduce_axis(data.shape[n], f"k{n}") for n in sorted(axes)}
    kept = [n for n in range(rank) if keepdims or n not in axes]

    def element(*at: Scalar) -> Scalar:
        indices = dict(zip(kept, at, strict=True)) | over
        term, along = data[tuple(indices[n] for n in range(rank))], [*over.values()]
        result = loops.max(term, along) if op is ops.max else loops.sum(to_64_bits(term), along)
        if op is ops.mean:
            result = result / (count if is_float(data.dtype) else count or 1)
        return loops.cast(result, data.dtype)

    return compute([1 if n in axes else data.shape[n] for n in kept], element, name)


def _reduction(op: Op, _: Extents, data: Tensor, *, keepdims: bool, **which: Any) -> Tensor:
    return reduced(op, data, reduced_axes(len(data.shape), **which), keepdims)


def _softmax(shape: Extents, data: Tensor, *, axis: int) -> Tensor:
    along = (axis % len(shape),)
    largest = reduced(ops.max, data, along, name="largest")
    weights = compute(
        shape, lambda *at: loops.exp(data[at] - broadcast_read(largest, at)), "weights"
    )
    total = reduced(ops.sum, weights, along, name="weights_sum")
    return compute(shape, lambda *at: weights[at] / broadcast_read(total, at))


def _log_softmax(shape: Extents, data: Tensor, *, axis: int) -> Tensor:
    """The sum stays in 64 bits: when it is nearly 1, its last digits are all its logarithm has."""
    along = (axis % len(shape),)
    largest = reduced(ops.max, data, along, name="largest")
    scores = compute(shape, lambda *at: data[at] - broadcast_read(largest, at), "scores")
    weights = compute(shape, lambda *at: to_64_bits(loops.exp(scores[at])), "weights")
    total = reduced(ops.sum, weights, along, name="weights_sum")
    logs = compute(total.shape, lambda *at: loops.cast(loops.log(total[at]), data.dtype), "logs")
    return compute(shape, lambda *at: scores[at] - broadcast_read(logs, at))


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
    mean = reduced(ops.mean, _formula(shape, lambda *at: to_64_bits(data[at])), along, name="mean")
    centred = _formula(shape, lambda *at: to_64_bits(data[at]) - broadcast_read(mean, at))
    squares = _formula(shape, lambda *at: centred[at] * centred[at])
    variance = reduced(ops.mean, squares, along, name="variance")
    factor = compute(
        variance.shape, lambda *at: 1 / loops.sqrt(variance[at] + attrs["epsilon"]), "factor"
    )

    def element(*at: Scalar) -> Scalar:
        gamma, beta = [to_64_bits(vector[at[axis]]) for vector in vectors]
        scaled = centred[at] * broadcast_read(factor, at) * (gamma if attrs["scale"] else 1)
        return loops.cast(scaled + (beta if attrs["center"] else 0), data.dtype)

    return compute(shape, element)


def _formula(shape: Extents, element: Callable[..., Scalar]) -> Tensor:
    """Make a compute that gets no array. Whoever reads an element computes it."""
    axes = tuple(Var(f"i{n}", extent) for n, extent in enumerate(shape))
    body = element(*axes)
    return Inlined("formula", shape, body.dtype, axes, body)


register(
    {
        **{op: partial(_reduction, op) for op in (ops.sum, ops.mean, ops.max)},
        nn.softmax: _softmax,
        nn.log_softmax: _log_softmax,
        nn.batch_norm: _batch_norm,
        nn.layer_norm: _layer_norm,
    }
)
