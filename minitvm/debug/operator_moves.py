"""The moves that add calls of operators to a random program.

They try things, and leave it to the shape rules to refuse whatever does not fit.
"""

import math
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.debug.builder import Builder, Move, at_run_time
from minitvm.errors import TypeCheckError
from minitvm.ir import Call, Constant, Expr, Op, TensorType, TupleType, const
from minitvm.ir.types import DTYPES, is_static
from minitvm.ops import layers, nn
from minitvm.ops.apply import call_type

Recipe = Callable[[Builder, Expr, TensorType], Call]
"""Builds a call on a tensor, given with the type that it has at run time."""


def calling(*recipes: Recipe, times: int = 1) -> Move:
    """Make a move that chooses a recipe, and applies it so many times in a row."""

    def move(b: Builder) -> None:
        recipe, (value, _) = b.pick(recipes), b.tensor()
        for _time in range(times):
            found = at_run_time(b.type(value))
            assert isinstance(found, TensorType)
            value = recipe(b, value, found)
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


def _with(op: Op, **choices: Sequence[Any]) -> Recipe:
    return lambda b, x, _: op(x, **{name: b.pick(values) for name, values in choices.items()})


def _like(b: Builder, shape: Sequence[int | None], found: TensorType) -> Expr:
    return b.like(TensorType(shape, found.dtype))


def _binary(op: Op) -> Recipe:
    def recipe(b: Builder, x: Expr, found: TensorType) -> Call:
        other = _like(b, b.pick([found.shape, found.shape, (), found.shape[1:]]), found)
        if op is ops.divide and "int" in found.dtype:  # A constant is never zero.
            return op(x, b.constant(found))
        return op(*b.pick([(x, other), (other, x)]))

    return recipe


def _where(b: Builder, x: Expr, found: TensorType) -> Call:
    return ops.where(b.like(TensorType(found.shape, "bool")), x, b.like(found))


def _full(b: Builder, x: Expr, found: TensorType) -> Call:
    return ops.full(_like(b, (), found), shape=found.shape)


def _filled(b: Builder, x: Expr, found: TensorType) -> Call:
    return b.pick([ops.zeros, ops.ones])(shape=found.shape, dtype=found.dtype)


def _reshape(b: Builder, x: Expr, found: TensorType) -> Call:
    size = math.prod(dim or 0 for dim in found.shape)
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


def _transpose(b: Builder, x: Expr, found: TensorType) -> Call:
    orders = [*permutations(range(-found.rank, 0))] if found.rank < 5 else []
    return ops.transpose(x, axes=b.pick([None, [*range(1, found.rank), 0], *orders]))


def _concatenate(b: Builder, x: Expr, found: TensorType) -> Call:
    return ops.concatenate([x, b.like(found)], axis=b.pick([0, -1]))


def _dense(b: Builder, x: Expr, found: TensorType) -> Call:
    return nn.dense(x, _like(b, (b.pick([2, 3]), *found.shape[-1:]), found))


def _bias_add(b: Builder, x: Expr, found: TensorType) -> Call:
    return nn.bias_add(x, _like(b, found.shape[-1:], found), axis=-1)


def _batch_matmul(b: Builder, x: Expr, found: TensorType) -> Call:
    batches = ops.expand_dims(x, axis=0) if found.rank < 3 else x
    return nn.batch_matmul(batches, batches)


def _batch_norm(b: Builder, x: Expr, found: TensorType) -> Call:
    axis = b.pick(range(-1, found.rank) if found.rank else [])
    vector = TensorType([found.shape[axis]], found.dtype)
    # The square roots are exact, so that rearranging the formula changes as little as it can.
    variance = Constant(np.resize([3.75, 0.75, 0], found.shape[axis] or 0).astype(found.dtype))
    vectors = [b.constant(vector) for _ in range(3)]
    flags = {name: b.pick([True, True, False]) for name in ("center", "scale")}
    return nn.batch_norm(x, *vectors, variance, axis=axis, epsilon=0.25, **flags)


def _conv2d(b: Builder, x: Expr, found: TensorType) -> Call:
    weight = _like(b, (2, *found.shape[1:2], *b.pick([(1, 1), (2, 2)])), found)
    return nn.conv2d(x, weight, padding=b.pick([0, 1]), strides=b.pick([1, 2]))


def _on_image(recipe: Recipe) -> Recipe:
    """Give a tensor four axes first, as windows need."""

    def extended(b: Builder, x: Expr, found: TensorType) -> Call:
        image = ops.expand_dims(x, 0, 4 - found.rank) if found.rank < 4 else x
        return recipe(b, image, TensorType((1, 1, 1, 1, *found.shape)[-4:], found.dtype))

    return extended


_UNARY = [ops.negative, nn.relu, ops.abs, ops.exp, ops.tanh, ops.sigmoid, ops.sqrt, ops.log]
_ARITHMETIC = [ops.add, ops.multiply, ops.subtract, ops.divide, ops.maximum, ops.minimum]
_Choices = dict[str, Sequence[Any]]
_AXES: _Choices = {
    "axis": [None, 0, -1],
    "keepdims": [False, True],
    "exclude": [False, False, True],
}
_POOL: _Choices = {
    "pool_size": [2, 1],
    "strides": [1, 2],
    "padding": [0, 1],
    "ceil_mode": [False, True],
}
_cast = _with(ops.cast, dtype=["float32", "int32", *DTYPES])

unary = calling(*map(_with, _UNARY), _with(ops.clip, a_min=[0, -1.5], a_max=[2, math.inf]))
binary = calling(*map(_binary, _ARITHMETIC))
logic = calling(_where, *map(_binary, [ops.less, ops.greater, ops.equal]), _cast)
shapes = calling(
    _reshape,
    _transpose,
    _with(ops.expand_dims, axis=[0, -1]),
    _with(ops.squeeze),
    _with(nn.batch_flatten),
    *[_with(op, **_AXES) for op in (ops.sum, ops.mean, ops.max)],
)
chain = calling(_cast, _reshape, _transpose, times=2)
filled = calling(_filled, _full)
parts = calling(_concatenate, _with(ops.split, indices_or_sections=[2, 3, [1]], axis=[0, -1]))
layer = calling(
    _dense,
    _bias_add,
    _batch_norm,
    _with(layers.dropout),
    _with(nn.softmax, axis=[-1, 0]),
    _batch_matmul,
    _on_image(_conv2d),
    _on_image(_with(nn.max_pool2d, **_POOL)),
    _on_image(_with(nn.avg_pool2d, **_POOL, count_include_pad=[False, True])),
    _on_image(_with(nn.global_avg_pool2d)),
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
