"""The moves that add calls of operators to a random program.

They try things, and leave it to the shape rules to refuse whatever does not fit.
"""

import math
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.arrays import DTYPES
from minitvm.debug.builder import Builder, Move, at_run_time
from minitvm.errors import TypeCheckError
from minitvm.ir import Call, Constant, Expr, Op, TensorType, TupleType, const
from minitvm.ir.types import is_integer, is_static
from minitvm.ops import layers, nn
from minitvm.ops.apply import call_type

CallMaker = Callable[[Builder, Expr, TensorType], Call]
"""Builds a call on a tensor, given with the type that it has at run time."""


def calling(*makers: CallMaker, times: int = 1) -> Move:
    """Make a move that chooses one maker, and applies it so many times in a row."""

    def move(b: Builder) -> None:
        make_call, (value, _) = b.pick(makers), b.tensor()
        for _time in range(times):
            x_type = at_run_time(b.type(value))
            assert isinstance(x_type, TensorType)
            value = make_call(b, value, x_type)
            _check_unknowns(b, value)
            b.add(value)
            if isinstance(b.type(value), TupleType):
                b.add(value[0])

    return move


def _check_unknowns(b: Builder, call: Call) -> None:
    """Refuse a call that gives a `?` another extent than usual, or fails once it is known."""
    args = [b.type(arg) for arg in call.args]
    if isinstance(call.op, Op) and not all(map(is_static, args)):
        real = call_type(call.op, [at_run_time(arg) for arg in args], call.attrs)
        if real != at_run_time(b.type(call)):
            raise TypeCheckError("The call changes an unknown extent.")


def _with_attrs(op: Op, **choices: Sequence[Any]) -> CallMaker:
    """Call an operator, with one of the `choices` for each attribute."""
    return lambda b, x, _: op(x, **{name: b.pick(values) for name, values in choices.items()})


def _operand(b: Builder, shape: Sequence[int | None], x_type: TensorType) -> Expr:
    """Choose a tensor of this shape that has the dtype of `x`."""
    return b.like(TensorType(shape, x_type.dtype))


def _binary(op: Op) -> CallMaker:
    def make_call(b: Builder, x: Expr, x_type: TensorType) -> Call:
        other = _operand(b, b.pick([x_type.shape, x_type.shape, (), x_type.shape[1:]]), x_type)
        if op is ops.divide and is_integer(x_type.dtype):
            # Dividing integers by zero fails, and a random constant is never zero.
            return op(x, b.constant(x_type))
        return op(*b.pick([(x, other), (other, x)]))

    return make_call


def _where(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return ops.where(b.like(TensorType(x_type.shape, "bool")), x, b.like(x_type))


def _full(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return ops.full(_operand(b, (), x_type), shape=x_type.shape)


def _zeros_or_ones(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return b.pick([ops.zeros, ops.ones])(shape=x_type.shape, dtype=x_type.dtype)


def _reshape(b: Builder, x: Expr, x_type: TensorType) -> Call:
    size = math.prod(dim or 0 for dim in x_type.shape)
    shapes = [
        (-1,),
        (size,),
        (0, -1),
        (-1, 2),
        (3, -1),
        (-3, -2),
        (1, 1, 2, -1),
        (-2, 1),
        (1, 0, -1),
    ]
    return ops.reshape(x, newshape=b.pick(shapes))


def _transpose(b: Builder, x: Expr, x_type: TensorType) -> Call:
    orders = [*permutations(range(-x_type.rank, 0))] if x_type.rank < 5 else []
    return ops.transpose(x, axes=b.pick([None, [*range(1, x_type.rank), 0], *orders]))


def _take(b: Builder, x: Expr, x_type: TensorType) -> Call:
    indices = b.like(TensorType(b.pick([(2,), (), (2, 3)]), "int32"))
    return ops.take(x, indices, axis=b.pick([0, -1, None]), mode=b.pick(["clip", "wrap"]))


def _strided_slice(b: Builder, x: Expr, x_type: TensorType) -> Call:
    begin, end, stride = b.pick([(0, 2, 1), (-2, 9, 1), (0, 9, 2), (-1, -9, -1)])
    return ops.strided_slice(x, begin, end, stride, axes=b.pick([None, -1]))


def _broadcast_to(b: Builder, x: Expr, x_type: TensorType) -> Call:
    stretched = [3 if dim == 1 else dim for dim in x_type.shape]
    return ops.broadcast_to(x, shape=b.pick([(2, *x_type.shape), stretched]))


def _pad(b: Builder, x: Expr, x_type: TensorType) -> Call:
    widths = [b.pick([(0, 0), (1, 0), (1, 2), (-1, 1)]) for _ in x_type.shape]
    return nn.pad(x, widths, _operand(b, (), x_type))


def _concatenate(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return ops.concatenate([x, b.like(x_type)], axis=b.pick([0, -1]))


def _dense(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return nn.dense(x, _operand(b, (b.pick([2, 3]), *x_type.shape[-1:]), x_type))


def _bias_add(b: Builder, x: Expr, x_type: TensorType) -> Call:
    return nn.bias_add(x, _operand(b, x_type.shape[-1:], x_type), axis=-1)


def _batch_matmul(b: Builder, x: Expr, x_type: TensorType) -> Call:
    batches = ops.expand_dims(x, axis=0) if x_type.rank < 3 else x
    return nn.batch_matmul(batches, batches)


def _batch_norm(b: Builder, x: Expr, x_type: TensorType) -> Call:
    axis = b.pick(range(-1, x_type.rank) if x_type.rank else [])
    vector = TensorType([x_type.shape[axis]], x_type.dtype)
    # The square roots are exact, so that rearranging the formula changes as little as it can.
    variance = Constant(np.resize([3.75, 0.75, 0], x_type.shape[axis] or 0).astype(x_type.dtype))
    vectors = [b.constant(vector) for _ in range(3)]
    flags = {name: b.pick([True, True, False]) for name in ("center", "scale")}
    return nn.batch_norm(x, *vectors, variance, axis=axis, epsilon=0.25, **flags)


def _layer_norm(b: Builder, x: Expr, x_type: TensorType) -> Call:
    axis = b.pick(range(-1, x_type.rank) if x_type.rank else [])
    gamma, beta = [b.constant(TensorType([x_type.shape[axis]], x_type.dtype)) for _ in range(2)]
    flags = {name: b.pick([True, True, False]) for name in ("center", "scale")}
    return nn.layer_norm(x, gamma, beta, axis=axis, epsilon=0.25, **flags)


def _power(b: Builder, x: Expr, x_type: TensorType) -> Call:
    # A large exponent would turn a difference in rounding into one in value.
    return ops.power(x, const(b.pick([2, 3, 1, 0]), x_type.dtype))


def _conv2d(b: Builder, x: Expr, x_type: TensorType) -> Call:
    weight = _operand(b, (2, *x_type.shape[1:2], *b.pick([(1, 1), (2, 2)])), x_type)
    return nn.conv2d(x, weight, padding=b.pick([0, 1]), strides=b.pick([1, 2]))


def _on_image(make_call: CallMaker) -> CallMaker:
    """Give a tensor four axes first, as windows need."""

    def make_call_on_image(b: Builder, x: Expr, x_type: TensorType) -> Call:
        image = ops.expand_dims(x, 0, 4 - x_type.rank) if x_type.rank < 4 else x
        return make_call(b, image, TensorType((1, 1, 1, 1, *x_type.shape)[-4:], x_type.dtype))

    return make_call_on_image


_UNARY = [ops.negative, nn.relu, ops.abs, ops.exp, ops.tanh, ops.sigmoid, ops.sqrt, ops.log]
_ARITHMETIC = [ops.add, ops.multiply, ops.subtract, ops.divide, ops.maximum, ops.minimum]
_Choices = dict[str, Sequence[Any]]
_REDUCTION_ATTRS: _Choices = {
    "axis": [None, 0, -1],
    "keepdims": [False, True],
    "exclude": [False, False, True],
}
_POOL_ATTRS: _Choices = {
    "pool_size": [2, 1],
    "strides": [1, 2],
    "padding": [0, 1],
    "ceil_mode": [False, True],
}
_cast = _with_attrs(ops.cast, dtype=["float32", "int32", *DTYPES])

unary = calling(
    *map(_with_attrs, _UNARY), _with_attrs(ops.clip, a_min=[0, -1.5], a_max=[2, math.inf])
)
binary = calling(*map(_binary, _ARITHMETIC))
logic = calling(_where, *map(_binary, [ops.less, ops.greater, ops.equal]), _cast)
shapes = calling(
    _reshape,
    _transpose,
    _with_attrs(ops.expand_dims, axis=[0, -1]),
    _with_attrs(ops.squeeze),
    _with_attrs(nn.batch_flatten),
    *[_with_attrs(op, **_REDUCTION_ATTRS) for op in (ops.sum, ops.mean, ops.max)],
    _take,
    _strided_slice,
    _broadcast_to,
    _pad,
)
chain = calling(_cast, _reshape, _transpose, times=2)
filled = calling(_zeros_or_ones, _full)
parts = calling(_concatenate, _with_attrs(ops.split, indices_or_sections=[2, 3, [1]], axis=[0, -1]))
layer = calling(
    _dense,
    _bias_add,
    _batch_norm,
    _with_attrs(layers.dropout),
    _with_attrs(nn.softmax, axis=[-1, 0]),
    _batch_matmul,
    _on_image(_conv2d),
    _on_image(_with_attrs(nn.max_pool2d, **_POOL_ATTRS)),
    _on_image(_with_attrs(nn.avg_pool2d, **_POOL_ATTRS, count_include_pad=[False, True])),
    _on_image(_with_attrs(nn.global_avg_pool2d)),
    _layer_norm,
    _with_attrs(nn.log_softmax, axis=[-1, 0]),
    _with_attrs(ops.erf),
    _power,
)

_HUGE = 100_000
HAZARDS: list[Callable[[Expr, Expr], Call]] = [
    lambda _, scalar: ops.full(scalar, shape=(_HUGE, _HUGE)),
    lambda _, scalar: ops.cast(scalar, "int32") / const(0),
    # The result is small, but the padded image is not.
    lambda _, scalar: nn.max_pool2d(ops.expand_dims(scalar, 0, 4), padding=_HUGE, strides=_HUGE),
    # Only a `?` lets this through inference.
    lambda tensor, _: ops.reshape(tensor, newshape=(_HUGE + 3,)),
]
"""Calls that fail if they run. Each is built on a tensor, or on a float32 scalar."""
