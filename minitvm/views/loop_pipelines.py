"""A kernel on its way through the loop passes."""

import inspect
from functools import partial
from typing import Any

from minitvm.budget import PASS_STEPS, Budget
from minitvm.errors import Error
from minitvm.loops import Kernel
from minitvm.loops.passes import (
    REQUIRED,
    LoopPass,
    default_passes,
    in_running_order,
    pass_name,
)
from minitvm.loops.passes.verification import verify
from minitvm.views.controls import View
from minitvm.views.diffs import diff
from minitvm.views.outputs import Panel
from minitvm.views.panels import column, listing, text
from minitvm.views.switches import Step, step_through


def loop_pipeline(kernel: Kernel, passes: Any) -> View:
    """Show what each pass does to the loops, in the order in which `loops.build` runs them."""
    if not isinstance(kernel, Kernel):
        raise Error(f"Expected a program, or a kernel from loops.lower, found {kernel!r:.60}.")
    passes = in_running_order(passes)
    purposes = {pass_name(x): (inspect.getdoc(x) or "").partition("\n")[0] for x in passes}

    def compare(name: str, before: Kernel, after: Kernel) -> Panel:
        heading = text(f"`{name}`. {purposes[name]}", lines=2)
        return column(heading, diff(repr(before), repr(after), context=12))

    steps = [Step(pass_name(x), partial(_run, x), x not in REQUIRED) for x in passes]
    return step_through(kernel, steps, compare, listing)


def _run(loop_pass: LoopPass, kernel: Kernel) -> Kernel:
    if loop_pass in default_passes():
        return loop_pass(kernel)
    result = Budget(PASS_STEPS).run(loop_pass, kernel)  # A learner's may never end.
    verify(result, kernel, "It made")
    return result
