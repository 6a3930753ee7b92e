"""Fusion is inlining: where one call of a group reads another, it gets that call's formula.

    exp(%x)         B[i] = exp(x[i])
    add(%0, %y)     C[i] = B[i] + y[i]      =>      C[i] = exp(x[i]) + y[i]

Nothing reads `B` any more, so it gets neither loops nor an array.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from minitvm import loops
from minitvm.errors import Error, TypeCheckError
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    Op,
    Pattern,
    TensorType,
    Tuple,
    TupleGetItem,
    Type,
    Var,
    post_order,
)
from minitvm.ir.traversal import op_name
from minitvm.loops import Tensor
from minitvm.loops.scalars import const
from minitvm.loops.tensors import Inlined
from minitvm.loops.traversal import post_order as scalars_in
from minitvm.loops.traversal import substitute
from minitvm.native.trees import Tensors, leaves, mapped, type_of
from minitvm.ops.apply import call_type
from minitvm.ops.registry import COMPUTES

LARGEST_INLINED = 2_000
"""Nodes in a formula. Each `x + transpose(x)` can double one, so a larger one gets an array."""


def obstacle(node: Expr, types: Mapping[Expr, Type]) -> str | None:
    """Say why a node of a group cannot be machine code, if it cannot."""
    if not isinstance(node, Var | Constant | Call | Op | Tuple | TupleGetItem):
        return f"it holds a node that FuseOps never puts in a group: {type(node).__name__}"
    if isinstance(node, Call) and node.op not in COMPUTES:
        return f"{op_name(node) or 'a function'} has no compute, which register_op can give it"
    parts = [part for x in (node, *node.children()) if x in types for part in leaves(types[x])]
    if any(isinstance(part, TensorType) and part.dtype == "float16" for part in parts):
        return "it uses float16, which most CPUs cannot compute with"
    return None


def fuse(group: Function, args: list[Tensors], constants: dict[Constant, Tensor]) -> Tensors:
    """Return a group's result as computes. `constants` gains a placeholder for each array in it."""
    values: dict[Expr, Tensors] = dict(zip(group.params, args, strict=True))
    for node in post_order(group.body):
        match node:
            case Constant(data) if data.shape:
                values[node] = constants[node] = loops.placeholder(data.shape, data.dtype.name)
            case Constant(data):
                number = const(data.item(), data.dtype.name)
                values[node] = Inlined("constant", (), number.dtype, (), number)
            case Tuple(members):
                values[node] = tuple(values[member] for member in members)
            case TupleGetItem(whole, index):
                values[node] = values[whole][index]
            case Call(Op() as op, operands, attrs):
                values[node] = _call(op, [values[operand] for operand in operands], attrs)
    return values[group.body]


def _call(op: Op, args: list[Tensors], attrs: Mapping[str, Any]) -> Tensors:
    """Apply an operator's compute, to its arguments' formulas wherever that pays."""
    wanted: Any = call_type(op, [type_of(arg) for arg in args], attrs)

    def operand(x: Tensor, even_a_sum: bool = False) -> Tensor:
        if x.body is None or len(scalars_in(x.body)) > LARGEST_INLINED:
            return x
        if op.pattern >= Pattern.ANCHOR:  # It reads each element many times.
            return x
        if x.reduce_axes and not (even_a_sum and x.shape == wanted.shape):
            return x
        return Inlined(x.name, x.shape, x.dtype, x.axes, x.body)

    # A sum is worth inlining only into the loops that it has anyway, so that what follows it is
    # done as each tile is stored.
    sums = {x.reduce_axes[0]: x for x in leaves(tuple(args)) if x.reduce_axes}
    if len(sums) == 1 and op.pattern <= Pattern.BROADCAST and isinstance(wanted, TensorType):
        # A compute that reads two elements, or has a sum of its own, cannot hold this one too.
        with suppress(TypeCheckError):
            operands = mapped(partial(operand, even_a_sum=True), tuple(args))
            return _in_loops_of(sums.popitem()[1], _computed(op, operands, attrs, wanted))
    return _computed(op, mapped(operand, tuple(args)), attrs, wanted)


def _in_loops_of(anchor: Tensor, follower: Tensor) -> Tensor:
    """What follows an anchor is done in the anchor's loops, so those keep their names."""
    is_inlined = set(follower.reduce_axes) == set(anchor.reduce_axes)
    if follower.body is None or not is_inlined or follower.shape != anchor.shape:
        return follower
    body = substitute(follower.body, dict(zip(follower.axes, anchor.axes, strict=True)))
    return replace(follower, axes=anchor.axes, body=body)


def _computed(op: Op, args: Tensors, attrs: Mapping[str, Any], wanted: Type) -> Tensors:
    """Call a compute, which may be a learner's, and hold it to the shape rule."""
    try:
        result = COMPUTES[op](*args, **attrs)
    except Error as error:
        raise type(error)(f"{op.name}: {error.message}") from None
    except Exception as error:
        raise Error(f"{op.name}: its compute raised {error!r}.") from error
    result = tuple(result) if isinstance(result, list) else result
    if not all(isinstance(x, Tensor) for x in leaves(result)):
        raise TypeCheckError(f"{op.name}: expected a loops.compute, found {result!r:.60}.")
    if (found := type_of(result)) != wanted:
        raise TypeCheckError(
            f"{op.name}: its shape rule promised {wanted}, but its compute returned {found}."
        )
    return result
