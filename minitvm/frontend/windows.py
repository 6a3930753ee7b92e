"""ONNX's convolution and pooling windows, put in terms of ours."""

from dataclasses import replace
from typing import Any

from minitvm import ops
from minitvm.arrays import Dim, Shape
from minitvm.errors import Error
from minitvm.frontend.inputs import OpenExtent
from minitvm.ir import Expr, Op
from minitvm.ops.window import Window

Ints = list[int] | None

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def read_windows(
    shape: Shape,
    kernel_shape: Shape | list[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[Window]:
    """Return the window along each spatial axis."""
    count = len(shape) - 2
    if count not in (1, 2, 3):
        raise Error(f"expected 1 to 3 spatial axes, found data of rank {len(shape)}.")
    if None in kernel_shape:
        raise OpenExtent("expected kernel_shape, since the weight's extents are ?.")
    strides, dilations = strides or [1] * count, dilations or [1] * count
    pads = pads or [0] * 2 * count
    if {len(kernel_shape), len(strides), len(dilations), len(pads) / 2} != {count}:
        raise Error(f"expected kernel_shape, strides, dilations and pads for {count} spatial axes.")
    if auto_pad not in AUTO_PADS:
        raise Error(f"unknown auto_pad {auto_pad!r}.")
    if auto_pad != "NOTSET" and any(pads):
        raise Error("expected pads or auto_pad, found both.")
    sizes: Any = kernel_shape
    if min(*sizes, *strides, *dilations) < 1 or min(pads) < 0:
        raise Error("expected kernel_shape, strides and dilations from 1 up, and pads from 0 up.")
    # With auto_pad, ONNX's formulas give the same extents whatever ceil_mode says.
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    axes = zip(sizes, strides, dilations, pads[:count], pads[count:], strict=True)
    found, extents = [Window(*each, rounds_up) for each in axes], shape[2:]
    if auto_pad.startswith("SAME"):
        return [_same(w, extent, auto_pad) for w, extent in zip(found, extents, strict=True)]
    return [_drop_idle(w, extent) for w, extent in zip(found, extents, strict=True)]


def _same(window: Window, extent: Dim, auto_pad: str) -> Window:
    """Pad just enough for one position at every stride."""
    if extent is None and window.stride > 1:
        raise OpenExtent("auto_pad with a stride needs the image's extents, found ?.")
    total = max(0, window.span - ((extent or 0) % window.stride or window.stride))
    head = same_padding(total, auto_pad)
    return replace(window, head=head, tail=total - head)


def same_padding(total: int, auto_pad: str) -> int:
    """Return the front's share of some padding. An odd cell goes to the side that is named."""
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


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


def slide(op: Op, args: list[Expr], windows: list[Window], **attrs: Any) -> Expr:
    """Call a 2-D operator with one window or two. A signal counts as an image with one column."""
    down, across = [*windows, Window(1, ceil_mode=windows[0].ceil_mode)][:2]
    if len(windows) == 1:
        images: list[Expr] = [ops.expand_dims(arg, axis=3) for arg in args]
        return ops.squeeze(slide(op, images, [down, across], **attrs), axis=[3])
    if down.ceil_mode != across.ceil_mode:  # A call has one ceil_mode, so pool each way in turn.
        half = slide(op, args, [down, Window(1, ceil_mode=down.ceil_mode)], **attrs)
        return slide(op, [half], [Window(1, ceil_mode=across.ceil_mode), across], **attrs)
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
