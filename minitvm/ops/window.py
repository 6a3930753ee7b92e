"""What convolution and pooling share: layouts, and a window that slides along an axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from minitvm.arrays import Array, Dim, check_size
from minitvm.errors import TypeCheckError

Item = TypeVar("Item")
Pair = tuple[int, int]
Layout = Literal["NCHW", "NHWC"]
"""The order of an image's axes: batch (N), channels (C), height (H) and width (W)."""

OutLayout = Literal[Layout, ""]
"""The layout of a result. "" means that of the input."""


def reorder(shape: Sequence[Item], source: str, target: str) -> tuple[Item, ...]:
    """Take a shape, or an element's indices, from one layout to another."""
    return tuple(shape[source.index(letter)] for letter in target)


def relayout(data: Array, source: str, target: str) -> Array:
    """Take an array from one layout to another."""
    return data.transpose([source.index(letter) for letter in target])


@dataclass(frozen=True)
class Window:
    """How a window moves along one axis, which has `head` and `tail` cells of padding.

    It reads `size` cells, `dilation` apart, and then moves on by `stride`. With `ceil_mode` it
    also takes a last position at which it hangs over the end of the padding.
    """

    size: int
    stride: int = 1
    dilation: int = 1
    head: int = 0
    tail: int = 0
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        """The distance covered from the first cell read to the last."""
        return (self.size - 1) * self.dilation + 1

    def positions(self, extent: int) -> int:
        """Count the window's positions on an axis: the extent of the result."""
        room = self.head + extent + self.tail - self.span
        if room < 0:
            raise TypeCheckError(
                f"the window is larger than the input. It spans {self.span}, and the input's "
                f"extent is {extent}, with {self.head + self.tail} of padding."
            )
        return (room + (self.stride - 1 if self.ceil_mode else 0)) // self.stride + 1

    def result_dim(self, extent: Dim) -> Dim:
        """Count the positions on an axis whose extent may be `?`."""
        return None if extent is None else self.positions(extent)

    def padding(self, extent: int) -> Pair:
        """Return the cells to add before and after an axis so that every position fits."""
        reach = (self.positions(extent) - 1) * self.stride + self.span
        return self.head, max(0, reach - self.head - extent)


def windows(
    size: Pair, strides: Pair, dilation: Pair, padding: tuple[int, ...], ceil_mode: bool = False
) -> list[Window]:
    """Check a call's attributes, and return its windows down and across."""
    for name, pair in {"window size": size, "strides": strides, "dilation": dilation}.items():
        if min(pair) < 1:
            raise TypeCheckError(f"expected {name} of at least 1, found {list(pair)}.")
    if len(padding) not in (1, 2, 4) or min(padding) < 0:
        raise TypeCheckError(
            f"expected 1, 2 or 4 numbers from 0 up as padding, found {list(padding)}."
        )
    sides = padding * (4 // len(padding))  # Top, left, bottom, right.
    return [
        Window(size[i], strides[i], dilation[i], sides[i], sides[i + 2], ceil_mode) for i in (0, 1)
    ]


def patches(data: Array, down: Window, across: Window, fill: Any = 0) -> Array:
    """View an NCHW array as (N, C, window row, window column, result row, result column)."""
    batch, channels, height, width = data.shape
    (top, bottom), (left, right) = down.padding(height), across.padding(width)
    if top or bottom or left or right:
        shape = (batch, channels, top + height + bottom, left + width + right)
        check_size(shape, data.dtype)
        padded = np.full(shape, fill, data.dtype)
        padded[:, :, top : top + height, left : left + width] = data
        data = padded
    view = np.lib.stride_tricks.sliding_window_view(data, (down.span, across.span), axis=(2, 3))
    view = view[:, :, :: down.stride, :: across.stride, :: down.dilation, :: across.dilation]
    return view.transpose(0, 1, 4, 5, 2, 3)
