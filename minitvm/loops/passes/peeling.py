"""Giving the last, ragged tile its own code, so that all the whole tiles need no guard.

This pass only makes the two copies. `simplify` then finds that the first one's guard always holds.

    for j_outer in range(3):                     for j_outer in range(3):
        for j_inner in vectorized(16):               if j_outer < 2:
            if j_outer * 16 + j_inner < 40:   =>         ...the inner loop
                ...                                  if j_outer >= 2:
                                                         ...the inner loop again
"""

from dataclasses import replace

from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import stages_of
from minitvm.loops.statements import Block, For, If, Stage, walk


def peel(kernel: Kernel) -> Kernel:
    """Write the last step of a loop apart, wherever only that step needs a guard."""
    stages = [Stage(stage.tensor, _peeled(stage.body, Bounds())) for stage in stages_of(kernel)]
    return replace(kernel, stages=tuple(stages))


def _peeled(block: Block, bounds: Bounds, times: int = 2) -> Block:
    """Peel at most `times` loops round any one statement, since each doubles its code."""
    result: Block = []
    for statement in block:
        if isinstance(statement, For) and times and _is_ragged(statement, bounds):
            var, body = statement.var, _peeled(statement.body, bounds, times - 1)
            last = var.extent - 1
            statement = replace(statement, body=[If(var < last, body), If(var >= last, body)])
        elif isinstance(statement, For | If):
            statement = replace(statement, body=_peeled(statement.body, bounds, times))
        result.append(statement)
    return result


def _is_ragged(loop: For, bounds: Bounds) -> bool:
    """Tell whether some guard in a loop is needed only in that loop's last step."""
    if loop.kind not in ("range", "parallel") or not any(isinstance(x, For) for x in loop.body):
        return False
    before_last = bounds.assuming(loop.var < loop.var.extent - 1)
    guards = [x.condition for x in walk(loop.body) if isinstance(x, If)]
    return any(loop.var in guard.variables and before_last.decide(guard) for guard in guards)
