"""The layers that rescale a tensor by its own statistics, or by stored ones."""

from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.ir import Pattern, TensorType, TupleType
from minitvm.ops.layers import along_axis
from minitvm.ops.precision import wide_sum, widened
from minitvm.ops.registry import register_op
from minitvm.ops.rules import normalise_axis, require_float, require_shape, same_dtype


def _softmax_type(data: TensorType, *, axis: int = -1) -> TensorType:
    """Turn the scores along an axis into chances: `exp(x) / sum(exp(x))`."""
    normalise_axis(axis, data.rank)
    return require_float(data)


def _shifted(data: Array, axis: int) -> Array:
    """Take the maximum away. That changes no chance, but keeps `exp` from overflowing."""
    return np.asarray(widened(data) - data.max(axis, keepdims=True, initial=-np.inf))


def _softmax(data: Array, *, axis: int) -> Array:
    weights = np.exp(_shifted(data, axis))
    return np.asarray(weights / wide_sum(weights, axis, True).astype(weights.dtype), data.dtype)


def _log_softmax(data: Array, *, axis: int) -> Array:
    scores = _shifted(data, axis)
    return np.asarray(scores - np.log(wide_sum(np.exp(scores), axis, True)), data.dtype)


softmax = register_op("nn.softmax", _softmax_type, _softmax, Pattern.ANCHOR)
log_softmax = register_op(
    "nn.log_softmax",
    _softmax_type,
    _log_softmax,
    Pattern.ANCHOR,
    doc="The logarithm of `nn.softmax`, which stays exact where a chance would round to 0.",
)


def _per_channel(data: TensorType, axis: int, **vectors: TensorType) -> TensorType:
    """Check that each vector has an element for each place along an axis, and return its type."""
    channels = data.shape[normalise_axis(axis, data.rank)]
    for role, vector in vectors.items():
        require_shape(role, vector, (channels,))
    return TensorType((channels,), same_dtype(require_float(data), *vectors.values()))


def _normalise(
    data: Array, mean: Array, variance: Array, gamma: Array, beta: Array, **attrs: Any
) -> Array:
    gamma, beta = [along_axis(vector, attrs["axis"], data.ndim) for vector in (gamma, beta)]
    result = np.asarray(widened(data) - mean)
    result *= (gamma if attrs["scale"] else 1) / np.sqrt(widened(variance) + attrs["epsilon"])
    result += beta if attrs["center"] else 0
    return result.astype(data.dtype, copy=False)


def _batch_norm_type(
    data: TensorType,
    gamma: TensorType,
    beta: TensorType,
    moving_mean: TensorType,
    moving_var: TensorType,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> TupleType:
    """Normalise each channel: `(data - moving_mean) / sqrt(moving_var + epsilon) * gamma + beta`.

    The result is a tuple of that, the mean and the variance. Take `[0]` of it.
    """
    vectors = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    per_channel = _per_channel(data, axis, **vectors)
    return TupleType([data, per_channel, per_channel])


def _batch_norm(
    data: Array, gamma: Array, beta: Array, *statistics: Array, **attrs: Any
) -> tuple[Array, ...]:
    mean, variance = [along_axis(vector, attrs["axis"], data.ndim) for vector in statistics]
    return _normalise(data, mean, variance, gamma, beta, **attrs), *statistics


batch_norm = register_op("nn.batch_norm", _batch_norm_type, _batch_norm, Pattern.ANCHOR)


def _layer_norm_type(
    data: TensorType,
    gamma: TensorType,
    beta: TensorType,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> TensorType:
    """Normalise along an axis: `(data - mean) / sqrt(variance + epsilon) * gamma + beta`."""
    _per_channel(data, axis, gamma=gamma, beta=beta)
    return data


def _layer_norm(data: Array, gamma: Array, beta: Array, **attrs: Any) -> Array:
    axis, count = attrs["axis"], data.shape[attrs["axis"]]
    mean = wide_sum(data, axis, True) / count
    variance = wide_sum((data - mean) ** 2, axis, True) / count
    return _normalise(data, mean, variance, gamma, beta, **attrs)


# TVM gives it no pattern, because `SimplifyInference` turns it into arithmetic before fusion.
layer_norm = register_op("nn.layer_norm", _layer_norm_type, _layer_norm, Pattern.OPAQUE)
