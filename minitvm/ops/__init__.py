"""The operators. Each is defined in one place: attributes, shape rule, kernel, fusion pattern."""

from minitvm.ops import nn
from minitvm.ops.broadcast import (
    add,
    broadcast_to,
    divide,
    equal,
    greater,
    less,
    maximum,
    minimum,
    multiply,
    power,
    subtract,
    where,
)
from minitvm.ops.elementwise import (
    abs,
    cast,
    clip,
    cos,
    erf,
    exp,
    full,
    log,
    negative,
    ones,
    sigmoid,
    sin,
    sqrt,
    tanh,
    zeros,
)
from minitvm.ops.indexing import strided_slice, take
from minitvm.ops.movement import concatenate, split, transpose
from minitvm.ops.reduction import max, mean, sum
from minitvm.ops.registry import register_op
from minitvm.ops.reshaping import expand_dims, reshape, squeeze

__all__ = [
    "abs", "add", "broadcast_to", "cast", "clip", "concatenate", "cos", "divide", "equal", "erf",
    "exp", "expand_dims", "full", "greater", "less", "log", "max", "maximum", "mean", "minimum",
    "multiply", "negative", "nn", "ones", "power", "register_op", "reshape", "sigmoid", "sin",
    "split", "sqrt", "squeeze", "strided_slice", "subtract", "sum", "take", "tanh", "transpose",
    "where", "zeros",
]  # fmt: skip
