"""Moving a multiplication into the weights of the layer before it."""

from collections import Counter
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.arrays import Array
from minitvm.infer import GrowingTypes, infer_type
from minitvm.ir import Call, Constant, Expr, Function, IRModule, Op, rewrite
from minitvm.ir.traversal import calls, use_counts
from minitvm.ops import nn
from minitvm.ops.window import relayout
from minitvm.transform.base import Pass

MAX_PATH = 8
"""Calls that a scale may move past. Each fold rebuilds them, so this keeps the pass linear."""


class FoldScaleAxis(Pass):
    """Folds a constant with one number for each channel into the weights of a layer before it.

        multiply(nn.conv2d(%x, W), S)      =>     nn.conv2d(%x, W * S)

    The layer is an `nn.conv2d` or an `nn.dense`. On its way there, the scale can pass `nn.relu`
    and the addition of a constant, which it multiplies too. Run `FoldConstant` first, since weights
    and scales must be constants. The new arithmetic rounds differently.
    """

    def run(self, mod: IRModule) -> IRModule:
        self.types: dict[Expr, Any] = GrowingTypes(infer_type(mod))
        return super().run(mod)

    def run_on(self, function: Function, mod: IRModule) -> Function:
        uses = use_counts(function)

        def rule(old: Expr, new: Expr) -> Expr:
            if calls(new, ops.multiply):
                new = self.fold(new, uses) or new
            uses[new] = uses[old]
            return new

        return rewrite(function, rule)

    def can_fold(self, path: list[Op], scale: Array) -> bool:
        """Tell whether a finite scale may move past these operators, listed as they run."""
        if nn.relu in path:
            return bool((scale > 0).all())
        return True

    def fold(self, product: Call, uses: Counter[Expr]) -> Expr | None:
        """Return what gives a product's value with no `multiply`, or None if that has to stay."""
        value, constant = _constant_last(product)
        if not isinstance(constant, Constant) or not (chain := _chain_to(value, uses)):
            return None
        layer, *path = chain
        scale = self.per_channel(constant.data, layer)
        if scale is None or not self.can_fold([_operator(call) for call in path], scale):
            return None
        try:
            result = _scaled_layer(layer, scale)
            for call in path:
                result = self.scaled_step(call, result, scale, _channel_axis(layer))
        except FloatingPointError:
            return None
        return result

    def per_channel(self, constant: Array, layer: Call) -> Array | None:
        """Return a constant as one number for each of a layer's channels, if it is fit to fold."""
        result, weight = self.types[layer], self.types[layer.args[1]]
        # Integers wrap round, and float16 would lose too many of a weight's digits.
        if weight.dtype not in ("float32", "float64") or weight.dtype != result.dtype:
            return None
        axis = _channel_axis(layer)
        channels = result.shape[axis]
        widest = (1,) * (result.rank + axis) + (channels,) + (1,) * (-1 - axis)
        pairs = zip(reversed(constant.shape), reversed(widest), strict=False)
        if constant.ndim > result.rank or any(has not in (1, may) for has, may in pairs):
            return None
        # A sum of finite terms times infinity is infinite, but a sum of infinities may be NaN.
        if 0 in weight.shape or not np.isfinite(constant).all():
            return None
        return np.broadcast_to(constant, widest).reshape(channels)

    def scaled_step(self, call: Call, data: Expr, scale: Array, axis: int) -> Call:
        """Make a call of the path again, on `data` that has been scaled along an axis."""
        if calls(call, nn.relu):
            return nn.relu(data)
        bias: Any = _constant_last(call)[1]
        if calls(call, ops.add):
            return ops.add(data, Constant(_times(bias.data, _along(scale, axis))))
        rank = self.types[call].rank
        bias_axis = call.attrs.axis % rank - rank
        if bias_axis == axis:
            return Call(nn.bias_add, [data, Constant(_times(bias.data, scale))], call.attrs)
        return ops.add(data, Constant(_times(_along(bias.data, bias_axis), _along(scale, axis))))


def _chain_to(value: Expr, uses: Counter[Expr]) -> list[Call]:
    """List the calls from a layer to a value, if nothing else needs any of them unscaled."""
    chain: list[Call] = []
    while uses[value] <= 1 and len(chain) <= MAX_PATH:
        if calls(value, nn.conv2d, nn.dense) and isinstance(value.args[1], Constant):
            return [value, *chain]
        if calls(value, nn.relu):
            chain, value = [value, *chain], value.args[0]
        elif calls(value, ops.add, nn.bias_add) and isinstance(_constant_last(value)[1], Constant):
            chain, value = [value, *chain], _constant_last(value)[0]
        else:
            break
    return []


def _constant_last(call: Call) -> tuple[Expr, Expr]:
    """Return a call's two arguments, swapped if they can be and the first is a constant."""
    a, b = call.args
    return (b, a) if isinstance(a, Constant) and calls(call, ops.add, ops.multiply) else (a, b)


def _operator(call: Call) -> Op:
    assert isinstance(call.op, Op)
    return call.op


def _channel_axis(layer: Call) -> int:
    """Find the channels in a layer's result, counting from the end as broadcasting does."""
    if calls(layer, nn.dense):
        return -1
    return str(layer.attrs.out_layout or layer.attrs.data_layout).index("C") - 4


def _along(vector: Array, axis: int) -> Array:
    return vector.reshape((len(vector),) + (1,) * (-1 - axis))


@np.errstate(all="ignore")  # In a browser, NumPy cannot raise these errors itself.
def _times(values: Array, scale: Array) -> Array:
    """Multiply, unless a new weight or bias would be too large or too small for its dtype."""
    product: Array = values * scale
    too_small = (abs(product) < np.finfo(product.dtype).tiny) & (values != 0) & (scale != 0)
    if too_small.any() or not np.isfinite(product).all():
        raise FloatingPointError
    return product


def _scaled_layer(layer: Call, scale: Array) -> Call:
    """Multiply the weights of each channel by its scale."""
    data, weight = layer.args
    assert isinstance(weight, Constant)
    if calls(layer, nn.dense):
        return Call(layer.op, [data, Constant(_times(weight.data, scale[:, None]))], layer.attrs)
    layout = layer.attrs.kernel_layout
    filters = relayout(weight.data, layout, "OIHW")
    # A depthwise weight may spread its filters over its first two axes.
    scaled = _times(filters, scale.reshape(len(filters), -1, 1, 1))
    return Call(layer.op, [data, Constant(relayout(scaled, "OIHW", layout))], layer.attrs)
