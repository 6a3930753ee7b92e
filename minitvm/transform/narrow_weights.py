"""Letting a product read int8 weights as they are."""

from functools import cache
from typing import Any

from minitvm import ops
from minitvm.infer import infer_type
from minitvm.ir import Call, Expr, Function, IRModule, rewrite
from minitvm.ir.traversal import calls
from minitvm.ops import layers, nn
from minitvm.transform.base import Pass

_PRODUCTS = (nn.dense, layers.batch_matmul, nn.conv2d)


class KeepWeightsNarrow(Pass):
    """Takes the cast off a product's 8-bit weights, and moves their scale to its result.

        %0 = cast(W, dtype="float32");
        %1 = multiply(%0, S);              =>     %0 = nn.dense(%x, W, out_dtype="float32");
        nn.dense(%x, %1)                          multiply(%0, reshape(S, newshape=[-1]))

    Otherwise `FoldConstant` would store each weight in four bytes. Only an `nn.dense` gives up a
    scale, which may be one number or one for each row. That rounds differently.
    """

    def run_on(self, function: Function, mod: IRModule) -> Function:
        types: Any = cache(lambda: infer_type(mod))
        rebuilt: dict[Expr, Expr] = {}

        def is_widened(x: Expr) -> bool:
            is_cast = calls(x, ops.cast) and x.attrs.dtype == "float32"
            return is_cast and types()[x.children()[1]].dtype in ("int8", "uint8")

        def narrowed(product: Call, cast: Expr) -> Call:
            args = [rebuilt[product.args[0]], rebuilt[cast.children()[1]]]
            return Call(product.op, args, {**product.attrs, "out_dtype": "float32"})

        def narrow(old: Expr) -> Expr | None:
            if not calls(old, *_PRODUCTS) or old.attrs.out_dtype not in ("", "float32"):
                return None
            if is_widened(weight := old.args[1]):
                return narrowed(old, weight)
            if calls(old, nn.dense) and calls(weight, ops.multiply):
                for cast, scale in weight.args, weight.args[::-1]:
                    if is_widened(cast) and _is_per_row(types()[scale].shape, types()[cast].shape):
                        return narrowed(old, cast) * ops.reshape(rebuilt[scale], [-1])
            return None

        return rewrite(function, lambda old, new: rebuilt.setdefault(old, narrow(old) or new))


def _is_per_row(scale: tuple[int, ...], matrix: tuple[int, ...]) -> bool:
    """Tell whether a scale of this shape is the same all along each row, and stretches nothing."""
    return len(matrix) == 2 and None not in matrix and scale in [(), (1,), (1, 1), (matrix[0], 1)]
