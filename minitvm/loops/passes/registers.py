"""Giving each vectorized loop a width that fills whole registers: a power of two.

LLVM makes slow code of any other width, and on Arm it aborts the process for some.

    for j in vectorized(21):             for j in vectorized(16):
        B[j] = A[j]               =>         B[j] = A[j]
                                         for j in vectorized(8):
                                             if j < 5:
                                                 B[j + 16] = A[j + 16]
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite, stages_of
from minitvm.loops.scalars import Var
from minitvm.loops.statements import WIDEST_VECTOR, Allocate, For, If, Store, walk
from minitvm.loops.tensors import Load


def fill_registers(kernel: Kernel) -> Kernel:
    """Cut vectorized loops into whole vectors, and give accumulators' rows room for those."""
    statements = [x for stage in stages_of(kernel) for x in walk(stage.body)]
    extents = {x.var.extent for x in statements if isinstance(x, For) and x.kind == "vectorized"}
    local = [x.tensor for x in statements if isinstance(x, Allocate) and x.tensor.shape]
    # Vectors that overlapped in an accumulator would keep it out of the registers.
    padded = {
        x: replace(x, shape=(*x.shape[:-1], _lanes_for(x.shape[-1])))
        for x in local
        if x.shape[-1] in extents
    }

    def rule(node: Any, bounds: Bounds) -> Any:
        match node:
            case For(var, "vectorized", body) if var.extent <= 1:
                return For(var, "range", body)
            case For(kind="vectorized"):
                return list(_whole_vectors(node))
            case Load(tensor) if tensor in padded:
                return padded[tensor].at(node.args)
            case Store(tensor) | Allocate(tensor) if tensor in padded:
                return replace(node, tensor=padded[tensor])
        return None

    return rewrite(kernel, rule)


def _lanes_for(steps: int) -> int:
    """Round up to 8, unless the smallest registers, of 4 lanes, need no more or take it all."""
    return steps if steps % 4 == 0 else min(steps + -steps % 8, 2 ** (steps - 1).bit_length())


def _whole_vectors(loop: For) -> Iterator[For]:
    start, steps = 0, loop.var.extent
    while start < steps:
        width = min(2 ** ((_lanes_for(steps) - start).bit_length() - 1), WIDEST_VECTOR)
        yield loop if width == steps else _vector(loop, start, width)
        start += width


def _vector(loop: For, start: int, width: int) -> For:
    lane, left = Var(loop.var.name, width), loop.var.extent - start
    moved = {loop.var: lane + start if start else lane}
    body = rewrite(loop.body, lambda node, _: moved.get(node))
    return For(lane, "vectorized", body if width <= left else [If(lane < left, body)])
