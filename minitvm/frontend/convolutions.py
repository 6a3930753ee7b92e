"""ONNX's convolutions and pools, on signals, images and volumes. Ours take only images."""

from math import ceil, prod

import numpy as np

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader, reshape_to
from minitvm.frontend.windows import AUTO_PADS, Ints, read_windows, same_padding, slide
from minitvm.ir import Expr, const
from minitvm.ops import nn
from minitvm.ops.rules import product
from minitvm.ops.window import Window


class Convolutions(Reader):
    """The part of `Importer` that slides windows."""

    def Conv(
        self,
        x: Expr,
        w: Expr,
        b: Expr | None = None,
        *,
        group: int,
        auto_pad: str,
        kernel_shape: Ints = None,
        strides: Ints = None,
        dilations: Ints = None,
        pads: Ints = None,
    ) -> Expr:
        shape, size = self.shape_of(x), kernel_shape or self.shape_of(w)[2:]
        windows = read_windows(shape, size, strides, dilations, pads, auto_pad)
        result = self._convolve(x, w, windows, group)
        return result if b is None else nn.bias_add(result, b)

    def _convolve(self, x: Expr, w: Expr, windows: list[Window], group: int) -> Expr:
        """In a volume, each depth of the result is an image, whose window's slices are channels."""
        if len(windows) < 3:
            return slide(nn.conv2d, [x, w], windows, groups=group)
        deep, *flat = windows
        batch, *rest = self.shape_of(x)
        (channels, depth, *image), (filters, _, _, *size) = fixed(rest), fixed(self.shape_of(w))
        count = deep.positions(depth)
        widths = [(0, 0), (0, 0), (deep.head, deep.tail), (0, 0), (0, 0)]
        places = np.arange(count)[:, None] * deep.stride + np.arange(deep.size) * deep.dilation
        slices = ops.take(nn.pad(x, widths, self.scalar(0, x)), const(places), axis=2)
        images = ops.transpose(slices, [0, 2, 1, 3, 4, 5])
        images = ops.reshape(images, [-1, channels * deep.size, *image])
        result = self._convolve(images, ops.reshape(w, [filters, -1, *size]), flat, group)
        result = reshape_to(result, (batch, count, *self.shape_of(result)[1:]))
        return ops.transpose(result, [0, 2, 1, 3, 4])

    def ConvTranspose(
        self,
        x: Expr,
        w: Expr,
        b: Expr | None = None,
        *,
        group: int,
        auto_pad: str,
        kernel_shape: Ints = None,
        strides: Ints = None,
        dilations: Ints = None,
        pads: Ints = None,
        output_padding: Ints = None,
        output_shape: Ints = None,
    ) -> Expr:
        """Each element stamps the filter on the result, `stride` further on than its neighbour.

        So of the filter, a cell of the result meets only every `stride`-th weight. Each such set
        of weights is an ordinary filter, and we interleave their results.
        """
        shape, size = self.shape_of(x), fixed(self.shape_of(w))[2:]
        windows = read_windows(shape, [*size], strides, dilations, pads, "NOTSET")
        extras, count = output_padding or [0] * len(size), len(size)
        if len(extras) != count or len(output_shape or extras) != count:
            raise Error(f"expected output_padding and output_shape for {count} spatial axes.")
        if auto_pad not in AUTO_PADS or group < 1:
            raise Error(f"expected one of {AUTO_PADS} as auto_pad, and a group of 1 or more.")
        taps = [ceil(each.span / each.stride) for each in windows]
        whole = [Window(n, head=n - 1, tail=n - 1) for n in taps]
        result = self._convolve(x, self._filters_by_phase(w, windows, group), whole, group)
        result = self.interleave(result, [each.stride for each in windows])
        widths = [(0, 0), (0, 0)]
        for i, (window, extent) in enumerate(zip(windows, fixed(shape[2:]), strict=True)):
            stamped = (extent - 1) * window.stride + window.span + extras[i]
            head, kept = window.head, stamped - window.head - window.tail
            if output_shape or auto_pad.startswith("SAME"):
                kept = output_shape[i] if output_shape else extent * window.stride
                head = same_padding(max(stamped - kept, 0), auto_pad)
            widths.append((-head, head + kept - (extent + taps[i] - 1) * window.stride))
        if any(map(any, widths)):  # A negative width cuts cells off.
            result = nn.pad(result, widths, self.scalar(0, x))
        return result if b is None else nn.bias_add(result, b)

    def _filters_by_phase(self, w: Expr, windows: list[Window], group: int) -> Expr:
        """Make a filter for each channel of the result and each phase: a cell modulo the stride."""
        inputs, outputs, *_ = fixed(self.shape_of(w))
        count = len(windows)
        w = nn.pad(w, [(0, 0)] * 2 + [(0, 1)] * count, self.scalar(0, w))  # A zero to fill gaps.
        for axis, window in reversed([*enumerate(windows, 2)]):
            spread = np.full(ceil(window.span / window.stride) * window.stride, window.size)
            spread[: window.span : window.dilation] = range(window.size)
            # This axis becomes two: the tap, counted backwards, and the phase.
            w = ops.take(w, const(spread.reshape(-1, window.stride)[::-1]), axis=axis)
        pairs = fixed(self.shape_of(w))[2:]
        w = ops.reshape(w, [group, inputs // group, outputs, *pairs])
        taps, phases = range(3, 3 + 2 * count, 2), range(4, 4 + 2 * count, 2)
        w = ops.transpose(w, [0, 2, *phases, 1, *taps])
        return ops.reshape(w, [-1, inputs // group, *pairs[::2]])

    def interleave(self, data: Expr, block: list[int]) -> Expr:
        """Deal each run of channels out over a block of cells, which takes one cell's place."""
        batch, *rest = self.shape_of(data)
        (depth, *extents), count = fixed(rest), len(block)
        data = reshape_to(data, (batch, depth // prod(block), *block, *extents))
        order = [axis for i in range(2, 2 + count) for axis in (i + count, i)]
        grown = [n * cells for n, cells in zip(extents, block, strict=True)]
        return reshape_to(
            ops.transpose(data, [0, 1, *order]), (batch, depth // prod(block), *grown)
        )

    def _pool(
        self,
        x: Expr,
        *,
        kernel_shape: list[int],
        auto_pad: str,
        strides: Ints = None,
        dilations: Ints = None,
        pads: Ints = None,
        ceil_mode: int = 0,
        count_include_pad: int = 0,
    ) -> Expr:
        shape = self.shape_of(x)
        windows = read_windows(shape, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
        is_max = self.node.op_type == "MaxPool"
        op = nn.max_pool2d if is_max else nn.avg_pool2d
        attrs = {} if is_max else {"count_include_pad": bool(count_include_pad)}
        if len(windows) < 3:
            return slide(op, [x], windows, **attrs)
        if count_include_pad and ceil_mode and max(dilations or [1]) > 1:
            raise Error("a dilated volume with ceil_mode and count_include_pad is not supported.")
        # Pool each slice of a volume, and then across the slices.
        x = slide(op, [ops.reshape(x, [0, -3, 0, 0])], windows[1:], **attrs)
        image = self.shape_of(x)[2:]
        x = reshape_to(x, (*shape[:3], product(image)))
        x = slide(op, [x], [windows[0], Window(1, ceil_mode=windows[0].ceil_mode)], **attrs)
        return reshape_to(x, (*self.shape_of(x)[:3], *image))

    AveragePool = MaxPool = _pool

    def GlobalAveragePool(self, x: Expr) -> Expr:
        if self.type_of(x).rank == 4:
            return nn.global_avg_pool2d(x)
        return ops.mean(x, [0, 1], keepdims=True, exclude=True)

    def GlobalMaxPool(self, x: Expr) -> Expr:
        return ops.max(x, [0, 1], keepdims=True, exclude=True)
