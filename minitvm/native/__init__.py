"""Running a Relay program as machine code: `mt.vm.compile(mod, target="llvm")`.

The bytecode stays as it is, and only its kernels change. For each, `computes.py` gives every call
a formula, `fusion.py` puts them into one another, `schedules.py` chooses the loops, and
`minitvm.loops` does the rest. `plan.py` then decides where the results go, `constants.py` keeps the
weights, and `rehearsal.py` and `straight_line.py` make one call of it all. `tuning.py` searches
for better loops than the rules choose, and `costs.py` counts what a run takes on a made-up CPU.
"""

from minitvm.native import anchors, reductions  # noqa: F401  (They register their computes.)
from minitvm.native.building import Options
from minitvm.native.compiler import NativeCompiler, default_compiler
from minitvm.native.executable import NativeExecutable
from minitvm.native.kernels import NativeKernel
from minitvm.native.plan import MemoryPlan, Planner
from minitvm.native.schedules import Scheduler

__all__ = [
    "MemoryPlan",
    "NativeCompiler",
    "NativeExecutable",
    "NativeKernel",
    "Options",
    "Planner",
    "Scheduler",
    "default_compiler",
]  # fmt: skip
