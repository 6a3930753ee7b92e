"""Pooling: the maximum or the average of each position of a window."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from minitvm.arrays import Array, quotient
from minitvm.ir import Pattern, TensorType
from minitvm.ops.reduction import mean
from minitvm.ops.registry import register_op
from minitvm.ops.rules import require_number, require_rank
from minitvm.ops.window import Layout, OutLayout, Pair, Window, patches, relayout, reorder, windows


def pool_windows(attrs: Mapping[str, Any]) -> list[Window]:
    """Return the windows, down and across, of a pooling call."""
    return windows(
        *[attrs[n] for n in ("pool_size", "strides", "dilation", "padding", "ceil_mode")]
    )


def pool(data: Array, down: Window, across: Window, combine: np.ufunc, fill: Any) -> Array:
    """Combine the cells under each window of an NCHW array: down first, and then across."""
    # The first round adds all the padding, since an axis may be empty without it.
    pad_across = Window(1, head=across.head, tail=across.tail)
    for pair in (down, pad_across), (Window(1), replace(across, head=0, tail=0)):
        view = patches(data, *pair, fill)
        # The loop is over the cells of one window. Each is an array of all the window's positions.
        cells = [view[:, :, row, column] for row, column in np.ndindex(view.shape[2:4])]
        data = cells[0].copy()
        for cell in cells[1:]:
            combine(data, cell, out=data)
    return data


def _max_pool_type(
    data: TensorType,
    *,
    pool_size: Pair = (1, 1),
    strides: Pair = (1, 1),
    dilation: Pair = (1, 1),
    padding: tuple[int, ...] = (0, 0),
    layout: Layout = "NCHW",
    out_layout: OutLayout = "",
    ceil_mode: bool = False,
) -> TensorType:
    """Slide a window of `pool_size` over each channel of an image, and take its largest cell."""
    require_rank("data", require_number(data), 4)
    batch, channels, height, width = reorder(data.shape, layout, "NCHW")
    down, across = windows(pool_size, strides, dilation, padding, ceil_mode)
    shape = (batch, channels, down.result_dim(height), across.result_dim(width))
    return TensorType(reorder(shape, "NCHW", out_layout or layout), data.dtype)


def _max_pool(data: Array, *, layout: str, out_layout: str, **attrs: Any) -> Array:
    lowest = -np.inf if data.dtype.kind == "f" else np.iinfo(data.dtype).min
    down, across = pool_windows(attrs)
    result = pool(relayout(data, layout, "NCHW"), down, across, np.maximum, lowest)
    return relayout(result, "NCHW", out_layout or layout)


max_pool2d = register_op(
    "nn.max_pool2d", _max_pool_type, _max_pool, Pattern.ANCHOR, always_printed=("pool_size",)
)


def _avg_pool_type(
    data: TensorType,
    *,
    pool_size: Pair = (1, 1),
    strides: Pair = (1, 1),
    dilation: Pair = (1, 1),
    padding: tuple[int, ...] = (0, 0),
    layout: Layout = "NCHW",
    out_layout: OutLayout = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> TensorType:
    """Slide a window of `pool_size` over each channel of an image, and take its average.

    Padding counts among the cells only with `count_include_pad`.
    """
    return _max_pool_type(
        data,
        pool_size=pool_size,
        strides=strides,
        dilation=dilation,
        padding=padding,
        layout=layout,
        out_layout=out_layout,
        ceil_mode=ceil_mode,
    )


def counted_cells(window: Window, extent: int, count_include_pad: bool) -> Array:
    """Count, for each position along an axis, the cells that its average is taken over.

    The user's padding counts if they ask for that. What `ceil_mode` hangs over never does.
    """
    low, high = (-window.head, extent + window.tail) if count_include_pad else (0, extent)
    starts = np.arange(window.positions(extent)) * window.stride - window.head
    cells = np.arange(window.size) * window.dilation
    return np.searchsorted(cells, high - starts) - np.searchsorted(cells, low - starts)


def _avg_pool(
    data: Array,
    count: Callable[[Window, int, bool], Array] = counted_cells,
    *,
    layout: str,
    out_layout: str,
    count_include_pad: bool,
    **attrs: Any,
) -> Array:
    """Divide each window's sum by its number of cells, which `count` gives for each axis."""
    image = relayout(data, layout, "NCHW")
    down, across = pool_windows(attrs)
    wide = np.promote_types(data.dtype, "float64" if data.dtype.kind == "f" else "uint32")
    sums = pool(image.astype(wide, copy=False), down, across, np.add, 0)
    counts = np.outer(
        count(down, image.shape[2], count_include_pad),
        count(across, image.shape[3], count_include_pad),
    )
    result = quotient(sums, np.maximum(counts, 1).astype(wide)).astype(data.dtype)
    return relayout(result, "NCHW", out_layout or layout)


avg_pool2d = register_op(
    "nn.avg_pool2d", _avg_pool_type, _avg_pool, Pattern.ANCHOR, always_printed=("pool_size",)
)


def _global_avg_pool_type(
    data: TensorType, *, layout: Layout = "NCHW", out_layout: OutLayout = ""
) -> TensorType:
    """Average each channel of an image, down to one cell."""
    require_rank("data", require_number(data), 4)
    batch, channels, _, _ = reorder(data.shape, layout, "NCHW")
    return TensorType(reorder((batch, channels, 1, 1), "NCHW", out_layout or layout), data.dtype)


def _global_avg_pool(data: Array, *, layout: str, out_layout: str) -> Array:
    result = mean.kernel(relayout(data, layout, "NCHW"), axis=(2, 3), keepdims=True, exclude=False)
    return relayout(result, "NCHW", out_layout or layout)


global_avg_pool2d = register_op(
    "nn.global_avg_pool2d", _global_avg_pool_type, _global_avg_pool, Pattern.ANCHOR
)
