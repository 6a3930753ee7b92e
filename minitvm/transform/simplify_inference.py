"""Removal of what only training needs."""

from collections.abc import Mapping
from functools import cache

from minitvm import ops
from minitvm.infer import infer_type
from minitvm.ir import Call, Expr, IRModule, TensorType, TupleGetItem, Type, const, rewrite
from minitvm.ir.traversal import calls
from minitvm.ops.layers import batch_norm, dropout
from minitvm.transform.base import Pass


class SimplifyInference(Pass):
    """Drops `nn.dropout`, and turns `nn.batch_norm` into arithmetic that folds and fuses.

        nn.dropout(%x).0                 =>     %x
        nn.batch_norm(%x, ...).0         =>     add(multiply(%x, %factor), %shift)

    "Inference" here means running a trained network, and not type inference.
    """

    def run(self, mod: IRModule) -> IRModule:
        types = cache(lambda: infer_type(mod))

        def simplify(old: Expr, new: Expr) -> Expr:
            match old, new:
                case TupleGetItem(Call() as was, 0), TupleGetItem(Call() as call):
                    if calls(was, dropout, batch_norm):
                        return _first_result(call, was, types()) or new
            return new

        return IRModule({name: rewrite(function, simplify) for name, function in mod.items()})


def _first_result(call: Call, was: Call, types: Mapping[Expr, Type]) -> Expr | None:
    """Return what computes the call's first result, or None if the call has to stay."""
    if calls(call, dropout):
        return call.args[0]
    data, gamma, beta, mean, variance = call.args
    image, *vectors = [kind for arg in was.args if isinstance(kind := types[arg], TensorType)]
    axis = call.attrs.axis % image.rank
    if None in (image.shape[axis], *[vector.shape[0] for vector in vectors]):
        return None  # Broadcasting would accept numbers of channels that batch_norm refuses.
    factor = const(1, image.dtype) / ops.sqrt(variance + const(call.attrs.epsilon, image.dtype))
    if call.attrs.scale:
        factor = factor * gamma
    shift = -mean * factor
    if call.attrs.center:
        shift = shift + beta
    if trailing := image.rank - 1 - axis:
        factor, shift = [ops.expand_dims(v, axis=1, num_newaxis=trailing) for v in (factor, shift)]
    return data * factor + shift
