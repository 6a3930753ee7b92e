"""The memory plan: where in one block of memory each kernel of `@main` puts what it computes.

    0  $1 = invoke_packed exp($0)           $1  ███████████         at byte 0
    1  $2 = invoke_packed reshape($1)           (a view of $1)
    2  $3 = invoke_packed softmax($2)       $3          ███████     at byte 64
    3  $4 = invoke_packed tanh($3)          $4              ██████  at byte 0 again
    4  $5 = invoke_packed sum($4)               (the result, which is never in the block)
    5  ret $5                                   0   1   2   3   4

A buffer lives from the instruction that writes it to the last one that can *see* it, whether
directly or through a view, a tuple or a closure. Bytecode jumps only forwards, so going down the
instructions once is enough. Two buffers may share bytes if they are never alive together.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from minitvm.loops import Tensor
from minitvm.loops.kernel import padded_size
from minitvm.native.kernels import NativeKernel
from minitvm.vm import bytecode
from minitvm.vm.bytecode import Register, VMFunction


@dataclass(eq=False)
class Buffer:
    """Room for a tensor, from the instruction numbered `first` to `last`, at the byte `offset`."""

    name: str
    tensor: Tensor
    first: int
    last: int
    offset: int = 0

    @property
    def size(self) -> int:
        """Its bytes, rounded up to whole cache lines."""
        return padded_size(self.tensor)


@dataclass(frozen=True, repr=False)
class MemoryPlan:
    """The buffers, in the order in which they are written. It prints as a table."""

    buffers: list[Buffer]

    @property
    def size(self) -> int:
        """The bytes that the plan takes."""
        return max((buffer.offset + buffer.size for buffer in self.buffers), default=0)

    @property
    def unplanned_size(self) -> int:
        """The bytes that the same buffers take if none is reused."""
        return sum(buffer.size for buffer in self.buffers)

    def __repr__(self) -> str:
        rows = [("Buffer", "Alive", "At byte", "Bytes")]
        rows += [
            (b.name, f"{b.first}-{b.last}", f"{b.offset:,}", f"{b.size:,}") for b in self.buffers
        ]
        lines = ["{:<16} {:>9} {:>11} {:>11}".format(*row) for row in rows]
        return "\n".join([*lines, f"{self.size:,} bytes, or {self.unplanned_size:,} with no reuse"])


class Planner:
    """Plans one function. `kernels` has the kernel of each `invoke_packed`, by its number."""

    def plan(self, function: VMFunction, kernels: Mapping[int, NativeKernel]) -> MemoryPlan:
        """Find how long each buffer lives, and then a place for it."""
        buffers = self.lifetimes(function, kernels)
        alive: list[Buffer] = []
        for buffer in buffers:  # Each goes in the first gap that is large enough.
            alive = [other for other in alive if other.last >= buffer.first]
            for other in sorted(alive, key=lambda other: other.offset):
                if other.offset < buffer.offset + buffer.size:
                    buffer.offset = max(buffer.offset, other.offset + other.size)
            alive.append(buffer)
        return MemoryPlan(buffers)

    def lifetimes(self, function: VMFunction, kernels: Mapping[int, NativeKernel]) -> list[Buffer]:
        """List the buffers that can be planned: those of known size which the caller never sees."""
        buffers: list[Buffer] = []
        sees: dict[Register, set[Buffer]] = defaultdict(set)  # What each register's value can see.
        returned: set[Buffer] = set()
        for number, instruction in enumerate(function.code):
            seen = {buffer for source in bytecode.reads(instruction) for buffer in sees[source]}
            for buffer in seen:
                buffer.last = number
            if isinstance(instruction, bytecode.Ret):
                returned |= seen
            elif (dst := getattr(instruction, "dst", None)) is None:
                continue
            elif number not in kernels or self.may_be_view(kernels[number]):
                sees[dst] |= seen  # Both branches of an `if` write one register.
            elif kernels[number].is_static and not kernels[number].is_view:
                loops = kernels[number].loops
                results = [Buffer(f"${dst}", x, number, number) for x in loops.outputs]
                scratch = [Buffer(f"${dst} {x.name}", x, number, number) for x in loops.temporaries]
                buffers += results + scratch
                sees[dst] = set(results)
        return [buffer for buffer in buffers if buffer not in returned]

    def may_be_view(self, kernel: NativeKernel) -> bool:
        """Tell whether a kernel's result may be its argument's memory. Any from NumPy may."""
        return kernel.is_view or kernel.fallback is not None
