"""ONNX's recurrent layers. The loop over time is written out, so each step has its own calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader
from minitvm.ir import Expr, const
from minitvm.ops import nn

Cell = Callable[..., list[Expr]]
"""One step. It gets the input's share of the gates, a function for the state's, and the states."""

_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _parts(gates: Expr, count: int) -> list[Expr]:
    parts = ops.split(gates, count, -1)
    return [parts[i] for i in range(count)]


def _row(data: Expr, index: int) -> Expr:
    return ops.take(data, const(index), axis=0)


def _stack(rows: list[Expr], axis: int) -> Expr:
    return ops.concatenate([ops.expand_dims(row, axis) for row in rows], axis)


class Recurrent(Reader):
    """The part of `Importer` that carries a state along a sequence."""

    def RNN(
        self, *inputs: Any, direction: str, hidden_size: int = 0, activations: Any
    ) -> list[Expr]:
        curves = {"Tanh": ops.tanh, "Relu": nn.relu}
        if len(set(activations)) != 1 or activations[0] not in curves:
            raise Error(f"expected Tanh or Relu as the activations, found {activations}.")
        curve = curves[activations[0]]
        return self._unroll(lambda x, project, h: [curve(x + project(h))], 1, direction, *inputs)

    def GRU(
        self, *inputs: Any, direction: str, hidden_size: int = 0, linear_before_reset: int
    ) -> list[Expr]:
        def cell(x: Expr, project: Callable[[Expr], Expr], h: Expr) -> list[Expr]:
            (x_keep, x_reset, x_new), (h_keep, h_reset, h_new) = _parts(x, 3), _parts(project(h), 3)
            keep, reset = ops.sigmoid(x_keep + h_keep), ops.sigmoid(x_reset + h_reset)
            past = reset * h_new if linear_before_reset else _parts(project(reset * h), 3)[2]
            return [(self.scalar(1, h) - keep) * ops.tanh(x_new + past) + keep * h]

        return self._unroll(cell, 1, direction, *inputs)

    def LSTM(self, *inputs: Any, direction: str, hidden_size: int = 0) -> list[Expr]:
        def cell(x: Expr, project: Callable[[Expr], Expr], h: Expr, memory: Expr) -> list[Expr]:
            write, read, keep, new = _parts(x + project(h), 4)
            memory = ops.sigmoid(keep) * memory + ops.sigmoid(write) * ops.tanh(new)
            return [ops.sigmoid(read) * ops.tanh(memory), memory]

        return self._unroll(cell, 2, direction, *inputs)

    def _unroll(self, cell: Cell, count: int, direction: str, *inputs: Any) -> list[Expr]:
        """Return the output of every step, and the last value of each of the `count` states."""
        given: list[Any] = [*inputs, *[None] * 8]
        x, w, r, bias, lengths, *starts, peepholes = given[: 6 + count]
        if lengths is not None or peepholes is not None:
            raise Error("the inputs sequence_lens and P are not supported.")
        if direction not in _BACKWARDS or any(self.type_of(y).rank != 3 for y in (x, w, r)):
            raise Error(f"expected X, W and R of rank 3, and one of {[*_BACKWARDS]} as direction.")
        steps, batch, _ = fixed(self.shape_of(x))
        dtype, (sides, gates, size) = self.type_of(x).dtype, fixed(self.shape_of(r))
        biases = _parts(const(np.zeros((sides, 2 * gates), dtype)) if bias is None else bias, 2)
        starts = [ops.zeros((sides, batch, size), dtype) if y is None else y for y in starts]
        ends = []
        for side, is_backwards in enumerate(_BACKWARDS[direction]):
            shares = nn.dense(x, _row(w, side)) + _row(biases[0], side)  # All steps' at once.
            project = _layer(_row(r, side), _row(biases[1], side))
            states, outputs = [_row(start, side) for start in starts], {}
            for step in sorted(range(steps), reverse=is_backwards):
                states = cell(_row(shares, step), project, *states)
                outputs[step] = states[0]
            ends.append([_stack([outputs[step] for step in range(steps)], 0), *states])
        every_step, *last = zip(*ends, strict=True)
        return [_stack([*every_step], 1), *[_stack([*state], 0) for state in last]]


def _layer(weight: Expr, bias: Expr) -> Callable[[Expr], Expr]:
    return lambda x: nn.dense(x, weight) + bias
