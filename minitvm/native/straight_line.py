"""A `@main` with no branches and no calls, as one launch.

A rehearsal tells which stages run, and on which arrays. Here each of those arrays gets its place:
in the plan's block, or else as one of the run's inputs, results or constants.
"""

import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.loops.kernel import allocate, row_by_row
from minitvm.loops.llvm.launch import Launch, Place
from minitvm.native.constants import Constants
from minitvm.native.kernels import NativeKernel
from minitvm.native.plan import MemoryPlan
from minitvm.native.rehearsal import Rehearsal
from minitvm.native.trees import leaves, mapped
from minitvm.ops.apply import Value
from minitvm.vm import bytecode

_JUMPS = (bytecode.GotoUnless, bytecode.Invoke, bytecode.AllocClosure, bytecode.InvokeClosure)


def is_straight_line(main: bytecode.VMFunction, kernels: Mapping[int, NativeKernel]) -> bool:
    """Tell whether a function needs Python for nothing: no jump, no call, and no NumPy."""
    needs_python = any(x.fallback or x.options.checked for x in kernels.values())
    return not needs_python and not any(isinstance(x, _JUMPS) for x in main.code)


class StraightLine:
    """The launch for a rehearsed run. Its arrays: the block, inputs, `results` and constants."""

    def __init__(self, rehearsal: Rehearsal, plan: MemoryPlan, constants: Constants) -> None:
        self.calls, self.settled, self.block_size = rehearsal.calls, rehearsal.settled, plan.size
        places: dict[Hashable, Place] = {}
        places |= {
            (buffer.first, buffer.tensor): Place(0, buffer.offset) for buffer in plan.buffers
        }
        results = [origin for origin in rehearsal.outputs if origin not in places]
        used = [origin for call in rehearsal.stages for origin in call.origins]
        used += map(rehearsal.origin, leaves(rehearsal.result))
        unplanned = [
            x for x in dict.fromkeys([*rehearsal.inputs, *results, *used]) if x not in places
        ]
        places |= {origin: Place(number) for number, origin in enumerate(unplanned, 1)}
        fixed = unplanned[len(rehearsal.inputs) + len(results) :]

        self.launch = Launch(
            [(call.stage, [places[x] for x in call.origins]) for call in rehearsal.stages],
            [constants[x] if isinstance(x, str) else rehearsal.arrays[x] for x in fixed],
        )
        self.owners = [call.owner for call in rehearsal.stages]
        self.results = [tensor for _, tensor in results]
        self.returned = mapped(
            lambda x: [x.shape, np.dtype(x.dtype.name), *places[rehearsal.origin(x)]],
            rehearsal.result,
        )

    def arrays(self, block: Array, args: Sequence[Value]) -> list[Array]:
        """List the arrays for one run."""
        return [block, *map(row_by_row, leaves(tuple(args))), *map(allocate, self.results)]

    def run(self, block: Array, args: Sequence[Value]) -> Value:
        """Run on inputs of the shapes that were rehearsed."""

        def view(returned: list[Any]) -> Array:
            shape, dtype, which, byte = returned
            return np.ndarray(shape, dtype, arrays[which], byte)

        for kernel, version in self.settled:
            kernel.latest = version
        self.launch.run(arrays := self.arrays(block, args))
        arrays += self.launch.constants
        return mapped(view, self.returned)

    def timed_run(self, block: Array, args: Sequence[Value]) -> tuple[float, Sequence[float]]:
        """Run, and return the seconds that it took, with those of each of the `calls`."""
        start = time.perf_counter()
        arrays = self.arrays(block, args)
        before = time.perf_counter() - start
        seconds, stages = self.launch.timed_run(arrays)
        return before + seconds, np.bincount(self.owners, stages, len(self.calls)).tolist()
