"""Two-dimensional convolution, computed as one matrix product for each group of channels."""

from typing import Any, Literal

from minitvm.arrays import Array, check_size
from minitvm.errors import TypeCheckError
from minitvm.ir import Pattern, TensorType
from minitvm.ops.layers import OutDType, matmul, product_dtype
from minitvm.ops.registry import register_op
from minitvm.ops.rules import require_rank, require_shape
from minitvm.ops.window import Layout, OutLayout, Pair, patches, relayout, reorder, windows


def _conv2d_type(
    data: TensorType,
    weight: TensorType,
    *,
    strides: Pair = (1, 1),
    padding: tuple[int, ...] = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Pair | None = None,
    data_layout: Layout = "NCHW",
    kernel_layout: Literal["OIHW", "HWIO", "HWOI", "OHWI"] = "OIHW",
    out_layout: OutLayout = "",
    out_dtype: OutDType = "",
) -> TensorType:
    """Slide each filter of `weight` over an image, and sum the products under it at each place.

    By default `data` is (batch, channels, height, width), and `weight` is (filters, channels, rows,
    columns). `padding` is one number for all sides, two for rows and columns, or four for top,
    left, bottom and right. With `groups`, a filter sees only its own group of the channels.
    """
    require_rank("data", data, 4)
    require_rank("a weight", weight, 4)
    batch, inputs, height, width = reorder(data.shape, data_layout, "NCHW")
    filters, _, *size = reorder(weight.shape, kernel_layout, "OIHW")
    outputs = filters if channels is None else channels
    rows, columns = kernel_size or size
    if rows is None or columns is None:
        raise TypeCheckError(f"expected kernel_size, since the weight is {weight}.")
    if groups < 1 or (inputs or 0) % groups or (outputs or 0) % groups:
        raise TypeCheckError(
            f"expected groups that divide the {inputs} input and {outputs} output channels, "
            f"found {groups}."
        )
    expected = (outputs, None if inputs is None else inputs // groups, rows, columns)
    if channels and 1 < groups == inputs == filters:
        # A depthwise weight may also be (input channels, outputs from each, rows, columns).
        expected = (groups, channels // groups, rows, columns)
    require_shape("a weight", weight, reorder(expected, "OIHW", kernel_layout))
    down, across = windows((rows, columns), strides, dilation, padding)
    shape = (batch, outputs, down.result_dim(height), across.result_dim(width))
    dtype = product_dtype(data, weight, out_dtype)
    return TensorType(reorder(shape, "NCHW", out_layout or data_layout), dtype)


def _conv2d(data: Array, weight: Array, *, groups: int, data_layout: str, **attrs: Any) -> Array:
    weight = relayout(weight, attrs["kernel_layout"], "OIHW")
    filters, _, rows, columns = weight.shape
    outputs = attrs["channels"] or filters
    down, across = windows((rows, columns), attrs["strides"], attrs["dilation"], attrs["padding"])
    view = patches(relayout(data, data_layout, "NCHW"), down, across)
    batch, inputs, _, _, height, width = view.shape
    check_size(view.shape, view.dtype)
    # Copy each patch into a column, and each filter into a row. This is known as im2col.
    cells = inputs // groups * rows * columns
    result = matmul(
        weight.reshape(groups, outputs // groups, cells),
        view.reshape(batch, groups, cells, height * width),
        attrs["out_dtype"],
    )
    result = result.reshape(batch, outputs, height, width)
    return relayout(result, "NCHW", attrs["out_layout"] or data_layout)


conv2d = register_op("nn.conv2d", _conv2d_type, _conv2d, Pattern.ANCHOR)
