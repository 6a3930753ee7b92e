"""Loop passes: functions from a kernel to a kernel, each in a file of its own.

They take the loops that `lower` makes to those that `llvm/` renders. After any of them the kernel
still prints as Python, and has the checked run. Most are one rule, which `rewriting.py` applies.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from minitvm.errors import Error
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.approximations import expand_functions
from minitvm.loops.passes.bounds_checks import check_bounds
from minitvm.loops.passes.legalization import legalize
from minitvm.loops.passes.multiply_add import join_multiply_adds
from minitvm.loops.passes.peeling import peel
from minitvm.loops.passes.prefetching import prefetch
from minitvm.loops.passes.registers import fill_registers
from minitvm.loops.passes.simplification import simplify
from minitvm.loops.passes.speculation import speculate
from minitvm.loops.passes.verification import verify

LoopPass: TypeAlias = Callable[[Kernel], Kernel]

REQUIRED: list[LoopPass] = [legalize, fill_registers, check_bounds]
"""Without these, machine code could kill the process. So they always run, after all the others."""


def default_passes() -> list[LoopPass]:
    """List the passes that `build` runs. The first six only make the code faster."""
    return [speculate, peel, simplify, join_multiply_adds, prefetch, expand_functions, *REQUIRED]


def in_running_order(passes: Iterable[LoopPass]) -> list[LoopPass]:
    """Put the required passes last, whether or not they were listed."""
    listed = list(passes) if isinstance(passes, Iterable) else None
    if listed is None or not all(map(callable, listed)):
        raise Error(f"Expected a list of functions as the passes, found {passes!r:.60}.")
    return [*[each for each in listed if each not in REQUIRED], *REQUIRED]


def pass_name(loop_pass: LoopPass) -> str:
    """Return what errors and views call a pass."""
    return getattr(loop_pass, "__name__", type(loop_pass).__name__)


def run_pass(loop_pass: LoopPass, kernel: Kernel) -> Kernel:
    """Run one pass. If it is not ours, refuse a result that the later steps could not trust."""
    if loop_pass in default_passes():
        return loop_pass(kernel)
    name = pass_name(loop_pass)
    try:
        result = loop_pass(kernel)
    except Exception as error:
        raise Error(f"The pass {name} raised {type(error).__name__}: {error}") from error
    verify(result, kernel, f"The pass {name} made")
    return result
