"""ONNX's matrix products, and the layers of a neural network."""

import re
from math import prod
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.files import dtype_of
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader, reshape_to
from minitvm.ir import Expr, const
from minitvm.ir.types import is_float
from minitvm.ops import layers, nn
from minitvm.ops.rules import broadcast, normalise_axis, product


def _shortest(epsilon: float) -> float:
    """Attributes are float32. Give 1e-05, and not 9.999999747378752e-06."""
    return float(str(np.float32(epsilon)))


class Layers(Reader):
    """The part of `Importer` that multiplies matrices and normalises."""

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

    def Einsum(self, a: Expr, b: Expr | None = None, *others: Expr, equation: str) -> Expr:
        """Gather the axes into a batch, rows, columns and a sum, and it is a matrix product."""
        found = re.fullmatch(r"(\w*),?(\w*)->(\w*)", equation.replace(" ", ""))
        if others or not found or any(len(set(term)) < len(term) for term in found.groups()):
            raise Error(f"expected one operand or two, a ->, and no ... or diagonal: {equation}")
        (left, right, out), b = found.groups(), self.scalar(1, a) if b is None else b
        letters, shape = left + right, fixed(self.shape_of(a) + self.shape_of(b))
        extents = dict(zip(letters, shape, strict=False))
        is_right = len(left) == self.type_of(a).rank and shape == tuple(map(extents.get, letters))
        if not is_right or not set(out) <= set(letters):
            raise Error(f"{equation} does not fit {self.type_of(a)} and {self.type_of(b)}.")
        batch, inner = ([x for x in left if x in right and (x in out) == y] for y in (True, False))
        rows, columns = ([x for x in out if x not in term] for term in (right, left))

        def stack(data: Expr, term: str, *groups: list[str]) -> Expr:
            order = [term.index(x) for group in groups for x in group]
            if unused := [i for i in range(len(term)) if i not in order]:
                data = ops.sum(data, unused, keepdims=True)
            sizes = tuple(prod(extents[x] for x in group) for group in groups)
            return reshape_to(ops.transpose(data, order + unused), sizes)

        result = self.MatMul(
            stack(a, left, batch, rows, inner), stack(b, right, batch, inner, columns)
        )
        axes = batch + rows + columns
        result = reshape_to(result, tuple(extents[x] for x in axes))
        return ops.transpose(result, [axes.index(x) for x in out])

    def BatchNormalization(self, *inputs: Expr, epsilon: float, momentum: float) -> Expr:
        """Only training uses `momentum`, and a node that asks for training is refused."""
        if self.type_of(inputs[0]).rank == 1:  # A batch of numbers has one channel.
            column = ops.expand_dims(inputs[0], 1)
            result = self.BatchNormalization(
                column, *inputs[1:], epsilon=epsilon, momentum=momentum
            )
            return ops.squeeze(result, [1])
        dtypes = [self.type_of(x).dtype for x in inputs]  # From opset 14 they may differ.
        widest = np.result_type(*dtypes).name if all(map(is_float, dtypes)) else dtypes[0]
        wide = [self.cast(x, widest) for x in inputs]
        return self.cast(nn.batch_norm(*wide, epsilon=_shortest(epsilon))[0], dtypes[0])

    def InstanceNormalization(self, x: Expr, scale: Expr, bias: Expr, *, epsilon: float) -> Expr:
        """This is a layer norm of each channel's elements. Exporters make a group norm from it."""
        shape = self.shape_of(x)
        if len(shape) < 3:
            raise Error(f"expected rank 3 or more, found {self.type_of(x)}.")
        [size] = fixed([product(shape[2:])])
        rows = reshape_to(x, (*shape[:2], size))
        unused = const(np.ones(size, self.type_of(x).dtype))
        attrs: Any = {"epsilon": _shortest(epsilon), "center": False, "scale": False}
        rows = nn.layer_norm(rows, unused, unused, **attrs)
        return reshape_to(rows * ops.expand_dims(scale, 1) + ops.expand_dims(bias, 1), shape)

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
