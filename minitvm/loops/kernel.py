"""A kernel: lowered loops, with the tensors that go in and come out."""

from collections.abc import Sequence
from ctypes import c_size_t
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitvm.arrays import Array, as_array, shape_text
from minitvm.errors import (
    MAX_CHECKED_NESTING,
    MAX_CHECKED_STEPS,
    EvaluationError,
    LimitError,
    plural,
)
from minitvm.loops.checked import Access, run_checked
from minitvm.loops.names import Names
from minitvm.loops.printer import kernel_text
from minitvm.loops.statements import Block, For, If, Stage
from minitvm.loops.tensors import Tensor

ALIGNMENT = 64
"""Bytes in a cache line, and in the widest vector. A load that straddles two lines costs two."""


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """Stages that run one after another. It prints as a Python function."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    stages: tuple[Stage, ...]

    def __repr__(self) -> str:
        return kernel_text(self.name, self.inputs, self.outputs, self.stages)

    @property
    def temporaries(self) -> list[Tensor]:
        """The tensors that one stage leaves for another."""
        return [stage.tensor for stage in self.stages if stage.tensor not in self.outputs]

    def run(self, *args: Any, log: list[Access] | None = None) -> Any:
        """Run the printed Python, checking every access. Each is added to `log`, if it is given."""
        arrays = self.take_inputs(args) | {tensor: allocate(tensor) for tensor in self.outputs}
        self.launch(arrays, log)
        return self.result(arrays)

    def launch(self, arrays: dict[Tensor, Array], log: list[Access] | None = None) -> None:
        """Do the checked run on arrays that are ready, one for each input and output."""
        if (steps := sum(count_steps(stage.body) for stage in self.stages)) > MAX_CHECKED_STEPS:
            raise LimitError(
                f"These loops take {steps:,} steps, and the checked run has a limit of "
                f"{MAX_CHECKED_STEPS:,}. Use smaller shapes, or loops.build."
            )
        if (depth := max((_depth(x.body) for x in self.stages), default=0)) > MAX_CHECKED_NESTING:
            raise LimitError(
                f"These loops are nested {depth} deep, and the checked run has a limit of "
                f"{MAX_CHECKED_NESTING}. Use fewer axes and splits, or loops.build."
            )
        names = Names()
        inputs = {names[tensor]: arrays[tensor] for tensor in self.inputs}
        run_checked(repr(self), inputs, {names[x]: arrays[x] for x in self.outputs}, log)

    def take_inputs(self, args: Sequence[Any]) -> dict[Tensor, Array]:
        """Check the arguments against the inputs, and lay each out as loops expect it."""
        if len(args) != len(self.inputs):
            expected = plural(len(self.inputs), "input")
            raise EvaluationError(f"Expected {expected} {list(self.inputs)}, found {len(args)}.")
        return {x: _take_input(x, arg) for x, arg in zip(self.inputs, args, strict=True)}

    def result(self, arrays: dict[Tensor, Array]) -> Any:
        """Pick out the output, or a tuple if there are several."""
        results = tuple(arrays[tensor] for tensor in self.outputs)
        return results[0] if len(results) == 1 else results


def _take_input(tensor: Tensor, value: Any) -> Array:
    array = as_array(value, tensor.dtype)
    if array is None or (array.shape, array.dtype.name) != (tensor.shape, tensor.dtype):
        found = f"{value!r:.60}" if array is None else array.dtype.name + shape_text(array.shape)
        raise EvaluationError(f"Expected the input {tensor}, found {found}.")
    return row_by_row(array)


def count_steps(block: Block) -> int:
    """Count the statements that are carried out, if every guard holds."""
    total = 0
    for statement in block:
        match statement:
            case For(var, _, body):
                total += 1 + var.extent * count_steps(body)
            case If(_, body):
                total += count_steps(body)
            case _:
                total += 1
    return total


def _depth(block: Block) -> int:
    nested = [x for x in block if isinstance(x, For | If)]
    return max((_depth(x.body) + isinstance(x, For) for x in nested), default=0)


def row_by_row(array: Array) -> Array:
    """Return an array with no gaps between its elements. One that is strided or so is copied."""
    flags = array.flags
    is_ready = flags.c_contiguous and flags.aligned and array.dtype.isnative
    return array if is_ready else array.astype(array.dtype.name, order="C")


def padded_size(tensor: Tensor) -> int:
    """Return a tensor's bytes, rounded up to whole cache lines."""
    return -(-tensor.size_in_bytes // ALIGNMENT) * ALIGNMENT


def address(array: Array) -> int:
    """Return `array.ctypes.data`, five times as fast. A run asks for each input and result.

    NumPy's C interface promises that an array keeps it straight after what any object has.
    """
    return c_size_t.from_address(id(array) + object.__basicsize__).value


def allocate(tensor: Tensor) -> Array:
    """Set memory aside for a tensor, starting on a cache line."""
    memory = np.empty(tensor.size_in_bytes + ALIGNMENT, np.uint8)
    return np.ndarray(tensor.shape, tensor.dtype, memory, -address(memory) % ALIGNMENT)
