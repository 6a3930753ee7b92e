"""The computes of products and of windows. One may take several stages, each with its own array."""

from collections.abc import Callable
from functools import partial
from typing import Any

from minitvm import loops
from minitvm.ir.types import is_float
from minitvm.loops import Tensor, cast, compute, reduce_axis
from minitvm.loops.scalars import Scalar, ScalarLike, limits
from minitvm.native.computes import (
    Extents,
    broadcast_read,
    changed,
    padded_read,
    register,
    to_64_bits,
)
from minitvm.ops import layers, nn
from minitvm.ops.pooling import pool_windows
from minitvm.ops.window import Window, reorder, windows


def _dot(a: Scalar, b: Scalar, axes: Any, out_dtype: str) -> Scalar:
    return loops.sum(cast(a, out_dtype or a.dtype) * cast(b, out_dtype or a.dtype), axes)


def _dense(shape: Extents, data: Tensor, weight: Tensor, *, out_dtype: str, **_: Any) -> Tensor:
    k = reduce_axis(data.shape[-1])

    def element(*at: Scalar) -> Scalar:
        return _dot(data[changed(at, -1, k)], weight[at[-1], k], k, out_dtype)

    return compute(shape, element, axes=[*"b" * (len(shape) - 2), "i", "j"][-len(shape) :])


def _batch_matmul(
    shape: Extents, x: Tensor, y: Tensor, *, out_dtype: str, transpose_a: bool, transpose_b: bool
) -> Tensor:
    k = reduce_axis(x.shape[1 if transpose_a else 2])

    def element(b: Scalar, i: Scalar, j: Scalar) -> Scalar:
        left = broadcast_read(x, (b, k, i) if transpose_a else (b, i, k))
        return _dot(left, broadcast_read(y, (b, j, k) if transpose_b else (b, k, j)), k, out_dtype)

    return compute(shape, element)


def _image(
    shape: Extents, layout: str, element: Callable[..., ScalarLike], name: str = "result"
) -> Tensor:
    """Compute an image in any layout, from a formula that takes its indices as NCHW."""
    axes = [{"N": "n", "C": "c", "H": "y", "W": "x"}[letter] for letter in layout]
    return compute(shape, lambda *at: element(*reorder(at, layout, "NCHW")), name, axes=axes)


def _cell(window: Window, position: Scalar, step: Scalar) -> Scalar:
    """Return where a window reads, counted from the start of the padding."""
    return position * window.stride + step * window.dilation


def _padded(data: Tensor, layout: str, down: Window, across: Window) -> Tensor:
    """Pad in a stage of its own, so that the loop which does the real work has no test in it."""
    batch, channels, height, width = reorder(data.shape, layout, "NCHW")
    (top, bottom), (left, right) = down.padding(height), across.padding(width)
    shape = reorder((batch, channels, top + height + bottom, left + width + right), "NCHW", layout)

    def element(n: Scalar, c: Scalar, y: Scalar, x: Scalar) -> Scalar:
        return padded_read(data, reorder((n, c, y - top, x - left), "NCHW", layout), 0)

    return data if shape == data.shape else _image(shape, layout, element, "padded")


def _conv2d(shape: Extents, data: Tensor, weight: Tensor, *, groups: int, **attrs: Any) -> Tensor:
    layout, weight_layout = attrs["data_layout"], attrs["kernel_layout"]
    out_layout = attrs["out_layout"] or layout
    filters, per_filter, rows, columns = reorder(weight.shape, weight_layout, "OIHW")
    outputs, inputs = shape[out_layout.index("C")], data.shape[layout.index("C")] // groups
    down, across = windows((rows, columns), attrs["strides"], attrs["dilation"], attrs["padding"])
    image = _padded(data, layout, down, across)
    kc, ky, kx = reduce_axis(inputs, "kc"), reduce_axis(rows, "ky"), reduce_axis(columns, "kx")

    def element(n: Scalar, c: Scalar, y: Scalar, x: Scalar) -> Scalar:
        channel = kc if groups == 1 else c // (outputs // groups) * inputs + kc
        at = (n, channel, _cell(down, y, ky), _cell(across, x, kx))
        # A depthwise weight may be (input channels, outputs from each, rows, columns).
        which = (c, kc) if filters == outputs else (c // per_filter, c % per_filter)
        factor = weight[reorder((*which, ky, kx), "OIHW", weight_layout)]
        return _dot(image[reorder(at, "NCHW", layout)], factor, [kc, ky, kx], attrs["out_dtype"])

    return _image(shape, out_layout, element)


def _pool(
    combine: Callable[..., Scalar], shape: Extents, data: Tensor, *, layout: str, **attrs: Any
) -> Tensor:
    down, across = pool_windows(attrs)
    ky, kx = reduce_axis(down.size, "ky"), reduce_axis(across.size, "kx")

    def element(n: Scalar, c: Scalar, y: Scalar, x: Scalar) -> Scalar:
        at = (n, c, _cell(down, y, ky) - down.head, _cell(across, x, kx) - across.head)
        return combine(partial(padded_read, data, reorder(at, "NCHW", layout)), [ky, kx], y, x)

    return _image(shape, attrs["out_layout"] or layout, element)


def _max_pool(shape: Extents, data: Tensor, **attrs: Any) -> Tensor:
    lowest = limits(data.dtype)[0]
    return _pool(lambda read, axes, *_: loops.max(read(lowest), axes), shape, data, **attrs)


def _avg_pool(shape: Extents, data: Tensor, *, count_include_pad: bool, **attrs: Any) -> Tensor:
    def cells(window: Window, extent: int, position: Scalar) -> Scalar:
        """Count the steps of a window that fall between two edges."""
        low, high = (-window.head, extent + window.tail) if count_include_pad else (0, extent)

        def before(edge: int) -> Scalar:
            distance = edge + window.head - position * window.stride
            steps = (distance + window.dilation - 1) // window.dilation
            return loops.minimum(loops.maximum(steps, 0), window.size)

        return before(high) - before(low)

    def average(read: Callable[[int], Scalar], axes: Any, y: Scalar, x: Scalar) -> Scalar:
        down, across = pool_windows(attrs)
        _, _, height, width = reorder(data.shape, attrs["layout"], "NCHW")
        count = loops.maximum(cells(down, height, y) * cells(across, width, x), 1)
        return cast(loops.sum(to_64_bits(read(0)), axes) / count, data.dtype)

    return _pool(average, shape, data, **attrs)


def _global_avg_pool(shape: Extents, data: Tensor, *, layout: str, out_layout: str) -> Tensor:
    ky, kx = [reduce_axis(data.shape[layout.index(x)], k) for x, k in [("H", "ky"), ("W", "kx")]]
    count = ky.extent * kx.extent

    def element(n: Scalar, c: Scalar, *_: Scalar) -> Scalar:
        total = loops.sum(to_64_bits(data[reorder((n, c, ky, kx), "NCHW", layout)]), [ky, kx])
        return cast(total / (count if is_float(data.dtype) else count or 1), data.dtype)

    return _image(shape, out_layout or layout, element)


register(
    {
        nn.dense: _dense,
        layers.batch_matmul: _batch_matmul,
        nn.conv2d: _conv2d,
        nn.max_pool2d: _max_pool,
        nn.avg_pool2d: _avg_pool,
        nn.global_avg_pool2d: _global_avg_pool,
    }
)
