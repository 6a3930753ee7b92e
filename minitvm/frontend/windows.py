"""ONNX's convolution and pooling windows, put in terms of ours."""

from dataclasses import replace
from typing import Any

from minitvm import ops
from minitvm.arrays import Dim, Shape
from minitvm.errors import Error
from minitvm.frontend.inputs import OpenExtent
from minitvm.ir import Expr, Op
from minitvm.ops.window import Window, windows

Ints = list[int] | None


def read_windows(
    shape: Shape,
    kernel_shape: Shape | list[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[Window]:
    """Return the windows down and across. A 1-D signal counts as an image with one column."""
    count = len(shape) - 2
    if count not in (1, 2):
        raise Error(f"expected 1 or 2 spatial axes, found data of rank {len(shape)}.")
    if None in kernel_shape:
        raise OpenExtent("expected kernel_shape, since the weight's extents are ?.")
    strides, dilations = strides or [1] * count, dilations or [1] * count
    pads = pads or [0] * 2 * count
    if {len(kernel_shape), len(strides), len(dilations), len(pads) / 2} != {count}:
        raise Error(f"expected kernel_shape, strides, dilations and pads for {count} spatial axes.")
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Error(f"unknown auto_pad {auto_pad!r}.")
    if auto_pad != "NOTSET" and any(pads):
        raise Error("expected pads or auto_pad, found both.")
    pairs: list[Any] = [(*each, 1)[:2] for each in (kernel_shape, strides, dilations)]
    size, steps, gaps = pairs
    sides = tuple(pads) if count == 2 else (pads[0], 0, pads[1], 0)
    # With auto_pad, ONNX's formulas give the same extents whatever ceil_mode says.
    found = windows(size, steps, gaps, sides, bool(ceil_mode) and auto_pad == "NOTSET")
    extents = (*shape[2:], 1)[:2]
    if auto_pad.startswith("SAME"):
        return [_same(w, extent, auto_pad) for w, extent in zip(found, extents, strict=True)]
    return [_drop_idle(w, extent) for w, extent in zip(found, extents, strict=True)]


def _same(window: Window, extent: Dim, auto_pad: str) -> Window:
    """Pad just enough for one position at every stride. An odd cell goes to the side named."""
    if extent is None and window.stride > 1:
        raise OpenExtent("auto_pad with a stride needs the image's extents, found ?.")
    total = max(0, window.span - ((extent or 0) % window.stride or window.stride))
    head = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return replace(window, head=head, tail=total - head)


def _drop_idle(window: Window, extent: Dim) -> Window:
    """Under ceil_mode, ONNX leaves out a window that starts beyond the input. Relay keeps it."""
    if not window.ceil_mode or window.tail + window.stride <= window.span:
        return window
    if extent is None:
        raise OpenExtent("ceil_mode with this stride and pads needs the image's extents, found ?.")
    last = (window.head + extent - 1) // window.stride
    if window.positions(extent) <= last + 1:
        return window
    reach = last * window.stride + window.span
    return replace(window, ceil_mode=False, tail=max(0, reach - window.head - extent))


def slide(op: Op, args: list[Expr], rank: int, down: Window, across: Window, **attrs: Any) -> Expr:
    """Call a 2-D operator with these windows. Signals of rank 3 gain a last axis meanwhile."""
    if rank == 3:
        images: list[Expr] = [ops.expand_dims(arg, axis=3) for arg in args]
        return ops.squeeze(slide(op, images, 4, down, across, **attrs), axis=[3])
    if down.ceil_mode != across.ceil_mode:  # A call has one ceil_mode, so pool each way in turn.
        half = slide(op, args, 4, down, Window(1, ceil_mode=down.ceil_mode), **attrs)
        return slide(op, [half], 4, Window(1, ceil_mode=across.ceil_mode), across, **attrs)
    if op is ops.nn.conv2d:
        attrs["kernel_size"] = (down.size, across.size)
    else:
        attrs |= {"pool_size": (down.size, across.size), "ceil_mode": down.ceil_mode}
    padding = (down.head, across.head, down.tail, across.tail)
    return op(
        *args,
        strides=(down.stride, across.stride),
        dilation=(down.dilation, across.dilation),
        padding=padding if any(padding) else (0, 0),
        **attrs,
    )
