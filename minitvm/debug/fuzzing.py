"""Trying a pass on random programs."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from minitvm.debug.bisection import Finding, Target, bisect
from minitvm.debug.coverage import Coverage, operator_names
from minitvm.debug.generator import FEATURES, random_program
from minitvm.debug.reduction import reduce
from minitvm.debug.variation import variation
from minitvm.errors import plural
from minitvm.ir import Expr, IRModule
from minitvm.ir.module import as_module


def fuzz(
    a_pass: Any,
    *,
    count: int = 200,
    seed: int = 0,
    features: Collection[str] = FEATURES,
    start: IRModule | Expr | None = None,
    target: Target = None,
) -> Finding:
    """Try a pass, or a list of them, on `count` seeded random programs, as `bisect` does.

    The first program that goes wrong is reduced, and is the result's `program`. A pattern that
    needs several particular calls seldom arises by chance. So `start` may be a program that holds
    it: that one is tried first, and the others are grown from pieces of it. With `target="llvm"`,
    the result of the passes is also run as machine code.
    """
    try_on = partial(bisect, passes=a_pass, target=target)
    conclusive_runs: list[tuple[Coverage, ...]] = []
    for number in range(1, count + 1):
        source = f"random program {number}"
        if start is None:
            mod = random_program(seed * count + number, features)
        elif number == 1:
            source, mod = "your program", as_module(start)
        else:
            mod = variation(as_module(start), seed * count + number, features)
        first = try_on(mod)
        if not first.passed:
            smallest = try_on(_reduced(mod, try_on, first))
            return replace(smallest, rows=[f"Found on {source}, and then reduced.", *smallest.rows])
        if first.conclusive:
            conclusive_runs.append(first.coverage)
    programs = plural(count, "random program")
    if not conclusive_runs:
        why = "None was changed in a way that could show in its value."
        advice = (
            "Give `start=` a program that holds the pattern which the pass rewrites. "
            "If that changes nothing either, look for a misspelt method."
        )
        return Finding(True, f"Nothing was tested by {programs}.", [why, advice], conclusive=False)
    rows = [_tally(runs) for runs in zip(*conclusive_runs, strict=True)]
    return Finding(True, f"No fault found on {programs}.", rows)


def _tally(runs: tuple[Coverage, ...]) -> str:
    """Say on how many programs one pass was tested, and on what."""
    tested = [run for run in runs if run.ran]
    if not tested:
        return f"`{runs[0].name}` changed nothing that ran, so it was not tested."
    nodes = [node for run in tested for node in run.ran]
    operators = operator_names(nodes)
    return f"`{runs[0].name}` was tested on the {len(tested):,} that it changed, at: {operators}."


def _reduced(mod: IRModule, try_on: Callable[[IRModule], Finding], first: Finding) -> IRModule:
    """Reduce a program without sliding from one fault to another."""
    return reduce(mod, lambda m: try_on(m).headline == first.headline, progress=False)
