"""ONNX's matrix products, and the layers of a neural network."""

from typing import Any

import numpy as np

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.files import dtype_of
from minitvm.frontend.reader import Reader, reshape_to
from minitvm.frontend.windows import Ints, read_windows, slide
from minitvm.ir import Expr, const
from minitvm.ir.types import is_float
from minitvm.ops import layers, nn
from minitvm.ops.rules import broadcast, normalise_axis, product


def _shortest(epsilon: float) -> float:
    """Attributes are float32. Give 1e-05, and not 9.999999747378752e-06."""
    return float(str(np.float32(epsilon)))


class Layers(Reader):
    """The part of `Importer` that multiplies matrices, slides windows and normalises."""

    def Gemm(
        self,
        a: Expr,
        b: Expr,
        c: Expr | None = None,
        *,
        alpha: float,
        beta: float,
        transA: int,
        transB: int,
    ) -> Expr:
        """Compute alpha * A @ B + beta * C. `nn.dense` transposes its second operand by itself."""
        rank = self.type_of(a).rank
        if transA and rank > 1:
            a = ops.transpose(a, [*range(rank - 2), rank - 1, rank - 2])
        result = nn.dense(a, b if transB else ops.transpose(b))
        if alpha != 1:
            result *= self.scalar(alpha, a)
        if c is None or beta == 0:
            return result
        return result + (c if beta == 1 else c * self.scalar(beta, c))

    def MatMul(self, a: Expr, b: Expr) -> Expr:
        """As NumPy's `@`: a vector counts as a matrix for a moment, and leading axes broadcast."""
        left, right = self.shape_of(a), self.shape_of(b)
        if not left or not right:
            raise Error("expected operands of rank 1 or more, found a scalar.")
        if len(right) == 1:
            return ops.squeeze(self.MatMul(a, ops.expand_dims(b, 1)), [-1])
        if len(right) == 2:
            return nn.dense(a, ops.transpose(b))
        if len(left) == 1:
            return ops.squeeze(self.MatMul(ops.expand_dims(a, 0), b), [-2])
        if len(left) == len(right) == 3:
            return layers.batch_matmul(a, b)
        batch = broadcast(left[:-2], right[:-2])
        stacks = []
        for this, other in (a, b), (b, a):
            shape = self.shape_of(this)
            if None not in (*batch, *shape) and shape[:-2] != batch:
                this = ops.broadcast_to(this, (*batch, *shape[-2:]))
            elif shape[:-2] != batch or None in batch:
                # `broadcast_to` cannot be given a `?`, but `where` broadcasts on the way.
                this = ops.where(const(True), this, ops.sum(other, [-2, -1], keepdims=True))
            stacks.append(reshape_to(this, (product(batch), *shape[-2:])))
        return reshape_to(layers.batch_matmul(*stacks), (*batch, left[-2], right[-1]))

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
        down, across = read_windows(shape, size, strides, dilations, pads, auto_pad)
        result = slide(nn.conv2d, [x, w], len(shape), down, across, groups=group)
        return result if b is None else nn.bias_add(result, b)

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
        pair = read_windows(shape, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
        if self.node.op_type == "MaxPool":
            return slide(nn.max_pool2d, [x], len(shape), *pair)
        padded = bool(count_include_pad)
        return slide(nn.avg_pool2d, [x], len(shape), *pair, count_include_pad=padded)

    AveragePool = MaxPool = _pool

    def GlobalAveragePool(self, x: Expr) -> Expr:
        if self.type_of(x).rank == 4:
            return nn.global_avg_pool2d(x)
        return ops.mean(x, [0, 1], keepdims=True, exclude=True)

    def GlobalMaxPool(self, x: Expr) -> Expr:
        return ops.max(x, [0, 1], keepdims=True, exclude=True)

    def BatchNormalization(self, *inputs: Expr, epsilon: float, momentum: float) -> Expr:
        """Only training uses `momentum`, and a node that asks for training is refused."""
        dtypes = [self.type_of(x).dtype for x in inputs]  # From opset 14 they may differ.
        widest = np.result_type(*dtypes).name if all(map(is_float, dtypes)) else dtypes[0]
        wide = [self.cast(x, widest) for x in inputs]
        return self.cast(nn.batch_norm(*wide, epsilon=_shortest(epsilon))[0], dtypes[0])

    def LayerNormalization(
        self,
        x: Expr,
        scale: Expr,
        bias: Expr | None = None,
        *,
        axis: int,
        epsilon: float,
        stash_type: int,
    ) -> list[Expr]:
        """It works on all the axes from `axis` onwards. `nn.layer_norm` serves if that is one."""
        shape, dtype, stash = self.shape_of(x), self.type_of(x).dtype, dtype_of(stash_type)
        axes = list(range(normalise_axis(axis, len(shape)), len(shape)))
        wide = self.cast(x, "float64")  # A rounded mean would lose the digits of data near to it.
        mean = ops.mean(wide, axes, keepdims=True)
        centred = wide - mean
        variance = ops.mean(centred * centred, axes, keepdims=True)
        inverse = self.scalar(1, wide) / ops.sqrt(variance + self.scalar(epsilon, wide))
        beta = scale if bias is None else bias
        result: Expr
        if len(axes) == 1 and self.shape_of(scale) == self.shape_of(beta) == shape[-1:]:
            result = nn.layer_norm(
                x, scale, beta, epsilon=_shortest(epsilon), center=bias is not None
            )
        else:
            result = self.cast(centred * inverse, dtype) * scale
            result = result if bias is None else result + bias
        return [result, self.cast(mean, stash), self.cast(inverse, stash)]

    def Dropout(
        self, data: Expr, ratio: Any = None, training_mode: Expr | None = None, *, seed: int = 0
    ) -> list[Expr]:
        """Outside training nothing is dropped, whatever the `ratio` and the `seed`."""
        if training_mode is not None and self.value_of(training_mode).any():
            raise Error("training_mode is not supported.")
        pair = layers.dropout(data, ratio) if isinstance(ratio, float) else layers.dropout(data)
        return [pair[0], ops.cast(pair[1], "bool") if self.opset >= 10 else pair[1]]
