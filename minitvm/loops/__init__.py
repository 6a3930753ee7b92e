"""From a formula for one element to loops, and from loops to machine code.

    >>> from minitvm import loops
    >>> A = loops.placeholder((6,), "float32", name="A")
    >>> B = loops.compute((6,), lambda i: A[i] * 2, name="B")      # What to compute.
    >>> schedule = loops.Schedule(B).split("i", 4)                 # In which order.
    >>> kernel = loops.lower(schedule, [A])
    >>> kernel
    def kernel(A, B):
        for i_outer in range(2):
            for i_inner in range(4):
                if i_outer * 4 + i_inner < 6:
                    B[i_outer * 4 + i_inner] = A[i_outer * 4 + i_inner] * 2.0

`kernel.run(a)` runs that very Python, and `loops.build(kernel)(a)` runs it as machine code.
Nothing here knows of Relay. To read the source, go through `tensors.py`, `schedule.py`,
`lowering.py`, `passes/` and `llvm/`, and turn to `scalars.py` and `bounds.py` when they use them.
"""

from minitvm.loops.formulas import (
    cast,
    cos,
    erf,
    exp,
    if_then_else,
    log,
    max,
    maximum,
    minimum,
    power,
    sin,
    sqrt,
    sum,
    tanh,
    where,
)
from minitvm.loops.kernel import Kernel
from minitvm.loops.llvm import instructions
from minitvm.loops.llvm.machine_code import MachineCode, build
from minitvm.loops.lowering import lower
from minitvm.loops.passes import default_passes
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import Apply, Const, const
from minitvm.loops.schedule import Schedule
from minitvm.loops.statements import For, If, Store
from minitvm.loops.tensors import Load, Tensor, compute, placeholder, reduce_axis

__all__ = [
    "Apply", "Const", "For", "If", "Kernel", "Load", "MachineCode", "Schedule", "Store", "Tensor",
    "build", "cast", "compute", "const", "cos", "default_passes", "erf", "exp", "if_then_else",
    "instructions", "log", "lower", "max", "maximum", "minimum", "placeholder", "power",
    "reduce_axis", "rewrite", "sin", "sqrt", "sum", "tanh", "where",
]  # fmt: skip
