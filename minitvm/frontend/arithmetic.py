"""ONNX's operators that work element by element, and its reductions."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.arrays import Array
from minitvm.errors import Error
from minitvm.frontend.files import dtype_of
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader
from minitvm.frontend.windows import Ints
from minitvm.ir import Constant, Expr, Op, const
from minitvm.ir.types import is_float
from minitvm.ops import nn
from minitvm.ops.rules import normalise_axes, normalise_axis

Method = Callable[..., Expr]


def _direct(op: Op) -> Method:
    """Make the method for an operator that means the same to ONNX as to us."""
    return lambda self, *inputs: op(*inputs)


def _chained(op: Op) -> Method:
    """Make the method for an operator that takes any number of inputs, where ours takes two."""
    return lambda self, *inputs: reduce(op, inputs)


def _or_equal(op: Op) -> Method:
    """Make the method for ≤ or ≥. Negating the opposite comparison would be wrong for NaN."""
    return lambda self, a, b: ops.maximum(op(a, b), ops.equal(a, b))


def _folded(function: Callable[[Array], Array]) -> Method:
    """Make the method for an operator that we lack, but that NumPy can apply to a constant."""
    return lambda self, data: const(np.asarray(function(self.value_of(data))))


def _reduction(op: Op) -> Method:
    """Make the method for a reduction. No axes means all of them, unless the node says none."""

    def method(
        self: Reader, data: Expr, axes: Ints = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Expr:
        if noop_with_empty_axes and not axes:
            return data
        return op(data, axis=axes or None, keepdims=bool(keepdims))

    return method


class Arithmetic(Reader):
    """The part of `Importer` that calculates."""

    Abs = _direct(ops.abs)
    Add = _direct(ops.add)
    And = _direct(ops.minimum)
    Ceil = _folded(np.ceil)
    Cos = _folded(np.cos)
    Div = _direct(ops.divide)
    Equal = _direct(ops.equal)
    Erf = _direct(ops.erf)
    Exp = _direct(ops.exp)
    Floor = _folded(np.floor)
    Greater = _direct(ops.greater)
    GreaterOrEqual = _or_equal(ops.greater)
    Less = _direct(ops.less)
    LessOrEqual = _or_equal(ops.less)
    Log = _direct(ops.log)
    Max = _chained(ops.maximum)
    Min = _chained(ops.minimum)
    Mul = _direct(ops.multiply)
    Neg = _direct(ops.negative)
    Or = _direct(ops.maximum)
    ReduceMax = _reduction(ops.max)
    ReduceMean = _reduction(ops.mean)
    ReduceSum = _reduction(ops.sum)
    Relu = _direct(nn.relu)
    Sigmoid = _direct(ops.sigmoid)
    Sin = _folded(np.sin)
    Sqrt = _direct(ops.sqrt)
    Sub = _direct(ops.subtract)
    Sum = _chained(ops.add)
    Tanh = _direct(ops.tanh)
    Where = _direct(ops.where)

    def Identity(self, data: Expr) -> Expr:
        return data

    def Not(self, data: Expr) -> Expr:
        return ops.equal(data, const(False))

    def IsNaN(self, data: Expr) -> Expr:
        return self.Not(ops.equal(data, data))

    def Reciprocal(self, data: Expr) -> Expr:
        return self.scalar(1, data) / data

    def Mean(self, *inputs: Expr) -> Expr:
        return self.Sum(*inputs) / self.scalar(len(inputs), inputs[0])

    def Cast(self, data: Expr, *, to: int) -> Expr:
        return ops.cast(data, dtype_of(to))

    def CastLike(self, data: Expr, target_type: Expr) -> Expr:
        return ops.cast(data, self.type_of(target_type).dtype)

    def Clip(self, data: Expr, min: Any = None, max: Any = None) -> Expr:
        """The bounds are attributes before opset 11, and then inputs. If they cross, max wins."""
        dtype = np.dtype(self.type_of(data).dtype)
        least, most = -math.inf, math.inf
        if dtype.kind in "iu":
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        bounds = least if min is None else min, most if max is None else max
        low, high = [x if isinstance(x, Expr) else self.scalar(x, data) for x in bounds]
        match low, high:
            case Constant(a), Constant(b) if dtype.kind == "f" and a.size == b.size == 1 and a <= b:
                return ops.clip(data, a.item(), b.item())
        return ops.minimum(ops.maximum(data, low), high)

    def Pow(self, base: Expr, exponent: Expr) -> Expr:
        """The exponent may have a dtype of its own. The result has that of the base."""
        dtypes = [self.type_of(x).dtype for x in (base, exponent)]
        both = np.result_type(*dtypes).name
        if is_float(both) and not any(map(is_float, dtypes)):
            both = "uint64"  # No integer holds both. A base that wraps round has the same low bits.
        return self.cast(ops.power(self.cast(base, both), self.cast(exponent, both)), dtypes[0])

    def Mod(self, a: Expr, b: Expr, *, fmod: int) -> Expr:
        """The remainder has the sign of `b`, as in Python, or with `fmod` that of `a`, as in C."""
        if is_float(self.type_of(a).dtype):  # Our operators cannot give this one exactly.
            with np.errstate(all="ignore"):
                return const((np.fmod if fmod else np.mod)(self.value_of(a), self.value_of(b)))
        rest, zero = a - a / b * b, self.scalar(0, a)
        opposite = ops.where(ops.less(b, zero), ops.greater(rest, zero), ops.less(rest, zero))
        return rest if fmod else ops.where(opposite, rest + b, rest)

    def Gelu(self, x: Expr, *, approximate: str) -> Expr:
        if approximate == "none":
            curve = ops.erf(x * self.scalar(math.sqrt(0.5), x))
        elif approximate == "tanh":
            cubic = x + self.scalar(0.044715, x) * x * x * x
            curve = ops.tanh(cubic * self.scalar(math.sqrt(2 / math.pi), x))
        else:
            raise Error(f"expected 'none' or 'tanh' as approximate, found {approximate!r}.")
        return x * self.scalar(0.5, x) * (curve + self.scalar(1, x))

    def ReduceL2(
        self, data: Expr, axes: Ints = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Expr:
        dtype = self.type_of(data).dtype
        wide = self.cast(data, np.result_type(dtype, "float32").name)  # Squares overflow early.
        attrs = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
        return self.cast(ops.sqrt(self.ReduceSum(wide * wide, axes, **attrs)), dtype)

    def ReduceProd(
        self, data: Expr, axes: Ints = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Expr:
        """Only for constants. Exporters use it to count the elements of a shape."""
        value = self.value_of(data)
        named = tuple(normalise_axes(tuple(axes or ()), value.ndim))
        axis = named if named or noop_with_empty_axes else None
        return const(np.asarray(value.prod(axis, value.dtype, keepdims=bool(keepdims))))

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
