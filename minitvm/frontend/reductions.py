"""ONNX's operators that combine the elements along some axes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from minitvm import ops
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader
from minitvm.frontend.windows import Ints
from minitvm.ir import Expr, Op, const
from minitvm.ops import nn
from minitvm.ops.rules import normalise_axes, normalise_axis


@dataclass(frozen=True)
class Along:
    """The axes of one node, which may be none. Call it to apply a reduction of ours along them."""

    axes: list[int]
    keepdims: bool

    def __call__(self, op: Op, data: Expr) -> Expr:
        return op(data, axis=self.axes, keepdims=self.keepdims) if self.axes else data


def _reduction(formula: Callable[["Reductions", Expr, Along], Expr]) -> Callable[..., Expr]:
    """Make the method for a reduction. No axes means all of them, unless the node says none."""

    def method(
        self: "Reductions",
        data: Expr,
        axes: Ints = None,
        *,
        keepdims: int,
        noop_with_empty_axes: int = 0,
    ) -> Expr:
        unnamed = [] if noop_with_empty_axes else [*range(self.type_of(data).rank)]
        return formula(self, data, Along(axes or unnamed, bool(keepdims)))

    return method


class Reductions(Reader):
    """The part of `Importer` that reduces. Ours are only `sum`, `mean` and `max`."""

    ReduceMax = _reduction(lambda self, data, along: along(ops.max, data))
    ReduceMean = _reduction(lambda self, data, along: along(ops.mean, data))
    ReduceSum = _reduction(lambda self, data, along: along(ops.sum, data))
    ReduceL1 = _reduction(lambda self, data, along: along(ops.sum, ops.abs(data)))

    @_reduction
    def ReduceMin(self, data: Expr, along: Along) -> Expr:
        return self._upside_down(along(ops.max, self._upside_down(data)))

    def _upside_down(self, data: Expr) -> Expr:
        """Make the least element the largest. Negating the least integer would overflow."""
        dtype = np.dtype(self.type_of(data).dtype)
        if dtype.kind == "b":
            return ops.equal(data, const(False))
        return -data if dtype.kind == "f" else const(~np.zeros((), dtype)) - data

    @_reduction
    def ReduceL2(self, data: Expr, along: Along) -> Expr:
        dtype = self.type_of(data).dtype
        wide = self.cast(data, np.result_type(dtype, "float32").name)  # Squares overflow early.
        return self.cast(ops.sqrt(along(ops.sum, wide * wide)), dtype)

    @_reduction
    def ReduceLogSumExp(self, data: Expr, along: Along) -> Expr:
        """Take the largest element out first, so that `exp` cannot overflow."""
        kept, dtype = Along(along.axes, keepdims=True), self.type_of(data).dtype
        data = self.cast(data, np.result_type(dtype, "float32").name)
        most = float(np.finfo(self.type_of(data).dtype).max)
        largest = ops.clip(kept(ops.max, data), -most, most)  # Since inf - inf is NaN.
        total = ops.log(along(ops.sum, ops.exp(data - largest))) + along(ops.max, largest)
        return self.cast(total, dtype)

    @_reduction
    def ReduceProd(self, data: Expr, along: Along) -> Expr:
        """Only for constants. Exporters use it to count the elements of a shape."""
        value = self.value_of(data)
        axes = tuple(normalise_axes(tuple(along.axes), value.ndim))
        return const(np.asarray(value.prod(axes, value.dtype, keepdims=along.keepdims)))

    def ArgMax(self, data: Expr, *, axis: int, keepdims: int, select_last_index: int = 0) -> Expr:
        """Give each of the largest elements its position, and choose among those. NaN wins."""
        shape = self.shape_of(data)
        axis = normalise_axis(axis, len(shape))
        [extent] = fixed([shape[axis]])
        is_largest = ops.equal(data, ops.max(data, [axis], keepdims=True))
        wins = ops.where(ops.equal(data, data), is_largest, const(True))
        sign = 1 if select_last_index else -1
        positions = sign * np.arange(extent, dtype="int64").reshape(
            -1, *[1] * len(shape[axis + 1 :])
        )
        scores = ops.where(wins, const(positions), const(-extent, "int64"))
        return ops.abs(ops.max(scores, [axis], keepdims=bool(keepdims)))

    def ArgMin(self, data: Expr, *, axis: int, keepdims: int, select_last_index: int = 0) -> Expr:
        data = self._upside_down(data)
        return self.ArgMax(data, axis=axis, keepdims=keepdims, select_last_index=select_last_index)

    def CumSum(self, data: Expr, axis: Expr, *, exclusive: int, reverse: int) -> Expr:
        """Add the tensor to itself moved along by 1, then the result moved by 2, by 4 and so on."""
        shape = self.shape_of(data)
        place = normalise_axis(int(self.number_of(axis)), len(shape))
        [extent] = fixed([shape[place]])

        def moved(x: Expr, by: int) -> Expr:
            pair = (-by, by) if reverse else (by, -by)
            widths = [pair if i == place else (0, 0) for i in range(len(shape))]
            return nn.pad(x, widths, self.scalar(0, x))

        dtype = self.type_of(data).dtype
        total = self.cast(data, "float32") if dtype == "float16" else data
        for step in range(max(extent - 1, 0).bit_length()):
            total += moved(total, 2**step)
        return self.cast(moved(total, 1) if exclusive else total, dtype)
