"""Removal of what only training needs."""

from collections.abc import Callable, Mapping
from functools import cache

from minitvm import ops
from minitvm.infer import infer_type
from minitvm.ir import Call, Expr, IRModule, TensorType, TupleGetItem, Type, const, rewrite
from minitvm.ir.attrs import Attrs
from minitvm.ir.traversal import calls
from minitvm.ops.layers import dropout
from minitvm.ops.normalising import batch_norm, layer_norm
from minitvm.transform.base import Pass


class SimplifyInference(Pass):
    """Drops `nn.dropout`, and turns the two norms into arithmetic that folds and fuses.

        nn.dropout(%x).0                 =>     %x
        nn.batch_norm(%x, ...).0         =>     add(multiply(%x, %factor), %shift)

    That is TVM's arithmetic, and not the operators' own. It loses digits where the data lies near
    a large mean. "Inference" here means running a trained network, and not type inference.
    """

    def run(self, mod: IRModule) -> IRModule:
        types = cache(lambda: infer_type(mod))

        def simplify(old: Expr, new: Expr) -> Expr:
            match old, new:
                case TupleGetItem(was, 0), TupleGetItem(Call() as call) if calls(was, dropout):
                    return call.args[0]
                case TupleGetItem(was, 0), TupleGetItem(Call() as call) if calls(was, batch_norm):
                    return self.as_arithmetic(call, was, types()) or new
                case Call(), Call() if calls(old, layer_norm):
                    return self.as_arithmetic(new, old, types()) or new
            return new

        return IRModule({name: rewrite(function, simplify) for name, function in mod.items()})

    def formula(self, call: Call, dtype: str) -> Callable[..., Expr] | None:
        """Choose the arithmetic for a norm, or None to keep the call."""
        if calls(call, layer_norm):
            return _layer_norm
        return _centred_batch_norm if dtype == "float16" else _batch_norm

    def as_arithmetic(self, call: Call, was: Call, types: Mapping[Expr, Type]) -> Expr | None:
        """Return what computes a norm's first result, or None if the call has to stay."""
        data, *vectors = [kind for arg in was.args if isinstance(kind := types[arg], TensorType)]
        axis, formula = call.attrs.axis % data.rank, self.formula(call, data.dtype)
        # At a `?`, broadcasting would accept numbers of channels that a norm refuses.
        if formula is None or None in (data.shape[axis], *[x.shape[0] for x in vectors]):
            return None
        trailing = data.rank - 1 - axis
        if data.dtype != "float16":
            return formula(call.attrs, data.dtype, trailing, *call.args)
        wide = [ops.cast(arg, "float32") for arg in call.args]  # A float16 may overflow on the way.
        return ops.cast(formula(call.attrs, "float32", trailing, *wide), "float16")


class SimplifyInferenceSafely(SimplifyInference):
    """As `SimplifyInference`, but it loses no digits. `vm.compile` runs this one.

        nn.batch_norm(%x, ...).0     =>     add(multiply(subtract(%x, %mean), %factor), %beta)

    Those are the operator's own steps. `nn.layer_norm` stays, since it needs its mean in 64 bits.
    """

    def formula(self, call: Call, dtype: str) -> Callable[..., Expr] | None:
        return _centred_batch_norm if calls(call, batch_norm) else None


def _along_axis(vector: Expr, trailing: int) -> Expr:
    return ops.expand_dims(vector, axis=1, num_newaxis=trailing) if trailing else vector


def _factor(attrs: Attrs, dtype: str, gamma: Expr, variance: Expr) -> Expr:
    factor = const(1, dtype) / ops.sqrt(variance + const(attrs.epsilon, dtype))
    return factor * gamma if attrs.scale else factor


def _centred_batch_norm(attrs: Attrs, dtype: str, trailing: int, *args: Expr) -> Expr:
    """Take the mean away first. That is one step more, but a large mean cannot swallow beta."""
    data, gamma, beta, mean, variance = args
    factor = _factor(attrs, dtype, gamma, variance)
    result = (data - _along_axis(mean, trailing)) * _along_axis(factor, trailing)
    return result + _along_axis(beta, trailing) if attrs.center else result


def _batch_norm(attrs: Attrs, dtype: str, trailing: int, *args: Expr) -> Expr:
    data, gamma, beta, mean, variance = args
    factor = _factor(attrs, dtype, gamma, variance)
    shift = -mean * factor
    if attrs.center:
        shift = shift + beta
    return data * _along_axis(factor, trailing) + _along_axis(shift, trailing)


def _layer_norm(attrs: Attrs, dtype: str, trailing: int, *args: Expr) -> Expr:
    data, gamma, beta = args
    centred = data - ops.mean(data, attrs.axis, keepdims=True)
    variance = ops.mean(centred * centred, attrs.axis, keepdims=True)
    result = centred / ops.sqrt(variance + const(attrs.epsilon, dtype))
    if attrs.scale:
        result = result * _along_axis(gamma, trailing)
    return result + _along_axis(beta, trailing) if attrs.center else result
