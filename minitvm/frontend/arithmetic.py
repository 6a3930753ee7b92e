"""ONNX's operators that work element by element."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.frontend.files import dtype_of
from minitvm.frontend.reader import Reader
from minitvm.ir import Constant, Expr, Op, const
from minitvm.ir.types import is_float
from minitvm.ops import nn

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


class Arithmetic(Reader):
    """The part of `Importer` that calculates."""

    Abs = _direct(ops.abs)
    Add = _direct(ops.add)
    And = _direct(ops.minimum)
    Cos = _direct(ops.cos)
    Div = _direct(ops.divide)
    Equal = _direct(ops.equal)
    Erf = _direct(ops.erf)
    Exp = _direct(ops.exp)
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
    Relu = _direct(nn.relu)
    Sigmoid = _direct(ops.sigmoid)
    Sin = _direct(ops.sin)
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

    def IsInf(self, data: Expr, *, detect_negative: int, detect_positive: int) -> Expr:
        is_wanted = ops.where(
            ops.less(data, self.scalar(0, data)),
            const(bool(detect_negative)),
            const(bool(detect_positive)),
        )
        return self.And(ops.equal(ops.abs(data), self.scalar(math.inf, data)), is_wanted)

    def Xor(self, a: Expr, b: Expr) -> Expr:
        return self.Not(ops.equal(a, b))

    def Sign(self, data: Expr) -> Expr:
        zero, one = self.scalar(0, data), self.scalar(1, data)
        return ops.where(ops.greater(data, zero), one, ops.where(ops.less(data, zero), -one, data))

    def Round(self, data: Expr) -> Expr:
        """From `large` up, a float has no fraction. So adding that rounds, with ties to even."""
        large = self.scalar(2.0 ** np.finfo(self.type_of(data).dtype).nmant, data)
        size = ops.abs(data)
        return ops.where(ops.less(size, large), (size + large - large) * self.Sign(data), data)

    def Floor(self, data: Expr) -> Expr:
        nearest = self.Round(data)
        return ops.where(ops.greater(nearest, data), nearest - self.scalar(1, data), nearest)

    def Ceil(self, data: Expr) -> Expr:
        return -self.Floor(-data)

    def Tan(self, data: Expr) -> Expr:
        return ops.sin(data) / ops.cos(data)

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
