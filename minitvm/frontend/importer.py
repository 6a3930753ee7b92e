"""One method for each ONNX operator. Methods and attributes have ONNX's own names.

Those that change a shape are here, and `Importer` inherits the rest.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.activations import Activations
from minitvm.frontend.arithmetic import Arithmetic
from minitvm.frontend.convolutions import Convolutions
from minitvm.frontend.indexing import Unknown
from minitvm.frontend.inputs import fixed
from minitvm.frontend.layers import Layers
from minitvm.frontend.reader import reshape_to
from minitvm.frontend.recurrent import Recurrent
from minitvm.frontend.reductions import Reductions
from minitvm.frontend.resizing import Resizing
from minitvm.frontend.windows import Ints
from minitvm.ir import Expr
from minitvm.ir.types import may_equal
from minitvm.ops import nn
from minitvm.ops.rules import broadcast, normalise_axes, normalise_axis, product, require_rank


class Importer(Activations, Arithmetic, Convolutions, Layers, Recurrent, Reductions, Resizing):
    """Translates ONNX into Relay. Subclass it to add an operator, or to change one:

    class MyImporter(Importer):
        def Softsign(self, x):
            return x / (mt.abs(x) + self.scalar(1, x))

    mod = MyImporter().read(model)
    """

    first_setting: ClassVar[Mapping[str, int]] = {
        "ConstantOfShape": 0,
        **dict.fromkeys(["Expand", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze"], 1),
        **dict.fromkeys(["ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean"], 1),
        **dict.fromkeys(["ReduceMin", "ReduceProd", "ReduceSum"], 1),
    }

    def Reshape(self, data: Expr, target: Expr, *, allowzero: int = 0) -> Expr:
        """A `?` that keeps its place, as in `x.view(x.size(0), -1)`, becomes 0: "as it was"."""
        table = self._table(target)
        if table.dtype == object and table.ndim == 1 and not (allowzero and 0 in table):
            codes = [0 if n == Unknown(data, i) else n for i, n in enumerate(table)]
            target, allowzero = self._from_table(np.array(codes, object)), False
        shape = self._setting(target)
        if min(shape, default=0) < -1:  # To Relay, -2, -3 and -4 would be instructions.
            raise Error(f"expected numbers from -1 up as the shape, found {shape}.")
        return ops.reshape(data, shape, allowzero=bool(allowzero))

    def Flatten(self, data: Expr, *, axis: int) -> Expr:
        """The axis names a gap between axes, so it may equal the rank."""
        shape = self.shape_of(data)
        if abs(axis) > len(shape):
            raise Error(f"axis {axis} is out of range for rank {len(shape)}.")
        if axis == 1:
            return nn.batch_flatten(data)
        return reshape_to(data, (product(shape[:axis]), product(shape[axis:])))

    def Squeeze(self, data: Expr, axes: Ints = None) -> Expr:
        return ops.squeeze(data, axes)

    def Unsqueeze(self, data: Expr, axes: list[int]) -> Expr:
        """The axes are places in the result, so they are read against the result's rank."""
        for axis in sorted(normalise_axes(tuple(axes), self.type_of(data).rank + len(axes))):
            data = ops.expand_dims(data, axis)
        return data

    def Expand(self, data: Expr, shape: list[int]) -> Expr:
        """The two shapes broadcast, so a 1 in `shape` leaves an extent as it is."""
        both = broadcast(self.shape_of(data), tuple(shape))
        if None in both:  # `broadcast_to` cannot be given a `?`, but `where` broadcasts on the way.
            return ops.where(ops.ones(shape, "bool"), data, data)
        return data if both == self.shape_of(data) else ops.broadcast_to(data, both)

    def Transpose(self, data: Expr, *, perm: Ints = None) -> Expr:
        return ops.transpose(data, perm)

    def DepthToSpace(self, data: Expr, *, blocksize: int, mode: str = "DCR") -> Expr:
        """Channels become the cells of a block, in each pixel's place. `mode` says which ones."""
        require_rank("an image", self.type_of(data), 4)
        if blocksize < 1 or mode not in ("DCR", "CRD"):
            raise Error(
                f"expected a blocksize from 1 up and DCR or CRD, found {blocksize}, {mode}."
            )
        batch, *image = self.shape_of(data)
        depth, height, width = fixed(image)
        if mode == "DCR":
            blocks = reshape_to(data, (batch, blocksize**2, depth // blocksize**2, height, width))
            data = reshape_to(ops.transpose(blocks, [0, 2, 1, 3, 4]), (batch, *image))
        return self.interleave(data, [blocksize, blocksize])

    def If(self, condition: Expr, *, then_branch: Any, else_branch: Any) -> list[Expr]:
        """Only for a constant condition. Exporters use it to ask about a shape."""
        return self.read_graph(then_branch if self.number_of(condition) else else_branch)

    def Concat(self, *inputs: Expr, axis: int) -> Expr:
        return ops.concatenate(inputs, axis)

    def Split(
        self, data: Expr, split: Ints = None, *, axis: int, num_outputs: int | None = None
    ) -> list[Expr]:
        """ONNX gives the parts' sizes, and Relay wants the places at which to cut."""
        shape, count = self.shape_of(data), len(self.node.output)
        extent = shape[normalise_axis(axis, len(shape))]
        if num_outputs is not None and (split or num_outputs != count):
            raise Error(f"expected num_outputs to be {count}, and no split beside it.")
        cuts: int | list[int] = count
        if split:
            if len(split) != count or not may_equal(sum(split), extent):
                raise Error(f"expected {count} sizes that add up to {extent}, found {split}.")
            cuts = list(accumulate(split[:-1]))
        elif num_outputs and extent and extent % count:  # The last part is the smaller one.
            cuts = [(extent // count + 1) * i for i in range(1, count)]
        parts = ops.split(data, cuts, axis)
        return [parts[i] for i in range(count)]

    def Softmax(self, data: Expr, *, axis: int) -> Expr:
        return self._along(nn.softmax, data, axis)

    def LogSoftmax(self, data: Expr, *, axis: int) -> Expr:
        double = self.type_of(data).dtype == "float64"
        return self._along(self._fine_log_softmax if double else nn.log_softmax, data, axis)

    def _fine_log_softmax(self, data: Expr, axis: int) -> Expr:
        """A chance of `1 - rest` may round to 1, but ONNX wants its logarithm, which is `-rest`."""
        result = nn.log_softmax(data, axis)
        sure = ops.greater(result, self.scalar(-1e-8, data))
        rest = ops.sum(ops.where(sure, self.scalar(0, data), ops.exp(result)), [axis], True)
        return ops.where(sure, ops.negative(rest), result)

    def _along(self, op: Callable[[Expr, int], Expr], data: Expr, axis: int) -> Expr:
        """Before opset 13, a softmax takes all the axes from `axis` onwards as if they were one."""
        shape = self.shape_of(data)
        if self.opset >= 13 or normalise_axis(axis, len(shape)) == len(shape) - 1:
            return op(data, axis)
        return reshape_to(op(self.Flatten(data, axis=axis), -1), shape)
