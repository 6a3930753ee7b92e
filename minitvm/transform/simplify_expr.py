"""Simplification of chains of casts, reshapes and transposes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.infer import GrowingTypes, infer_type
from minitvm.ir import Call, Expr, IRModule, Op, TensorType, rewrite
from minitvm.ir.traversal import calls
from minitvm.ir.types import is_float, is_integer
from minitvm.ops.movement import permutation
from minitvm.transform.base import Pass


class SimplifyExpr(Pass):
    """Merges two casts, reshapes or transposes in a row, and drops one that changes nothing.

    %0 = reshape(%x, newshape=[6]);
    reshape(%0, newshape=[3, 2])            =>     reshape(%x, newshape=[3, 2])
    """

    def run(self, mod: IRModule) -> IRModule:
        self.types: dict[Expr, Any] = GrowingTypes(infer_type(mod))
        rules: dict[Any, Callable[[Call, TensorType], Expr]] = {
            ops.cast: self.cast,
            ops.reshape: self.reshape,
            ops.transpose: self.transpose,
        }

        def simplify(old: Expr, new: Expr) -> Expr:
            if calls(new, *rules):
                return rules[new.op](new, self.types[old])
            return new

        return IRModule({name: rewrite(function, simplify) for name, function in mod.items()})

    def can_skip(self, source: str, middle: str, target: str) -> bool:
        """Tell whether a cast from `source` to `target` always equals one by way of `middle`."""
        if not holds(middle, source):
            return False
        # An integer that does not fit wraps round, but a float that does not fit is undefined.
        via_float = not is_float(source) and is_float(middle) and is_integer(target)
        return not via_float or holds(target, source)

    def cast(self, call: Call, result: TensorType) -> Expr:
        [data] = call.args
        if (origin := _argument_of(data, ops.cast)) and self.can_skip(
            self.types[origin].dtype, self.types[data].dtype, result.dtype
        ):
            data = origin
        if self.types[data] == result:
            return data
        return call if data is call.args[0] else ops.cast(data, result.dtype)

    def reshape(self, call: Call, result: TensorType) -> Expr:
        if None in result.shape:
            return call
        data = _argument_of(call.args[0], ops.reshape) or call.args[0]
        if self.types[data] == result:
            return data
        if data is call.args[0]:
            return call
        return ops.reshape(data, result.shape, allowzero=0 in result.shape)

    def transpose(self, call: Call, result: TensorType) -> Expr:
        [data] = call.args
        axes = permutation(call.attrs.axes, result.rank)
        if isinstance(data, Call) and (origin := _argument_of(data, ops.transpose)):
            first = permutation(data.attrs.axes, result.rank)
            data, axes = origin, [first[axis] for axis in axes]
            call = ops.transpose(data, axes)
        return data if axes == sorted(axes) else call


def holds(wide: str, narrow: str) -> bool:
    """Tell whether every value of the dtype `narrow` is exactly a value of the dtype `wide`."""
    if is_integer(narrow) and is_float(wide):  # NumPy calls int64 to float64 safe, but it rounds.
        return int(np.iinfo(narrow).max).bit_length() <= int(np.finfo(wide).nmant) + 1
    return bool(np.can_cast(narrow, wide))


def _argument_of(node: Expr, op: Op) -> Expr | None:
    """Return the argument of a call of this operator, and None for any other node."""
    return node.args[0] if calls(node, op) else None
