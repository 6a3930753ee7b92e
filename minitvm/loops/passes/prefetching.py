"""Asking for memory before it is needed, where a loop streams through an array of narrow numbers.

    total[j] += x[k] * float32(W[k, j])    =>    total[j] += x[k] * float32(prefetch(W[k, j]))

`prefetch` returns its operand. As machine code it also has the CPU fetch the memory a little way
on, which does no harm even past the array's end. A CPU looks some hundred instructions ahead by
itself. That is far enough for float32, but a cache line of int8 takes four times the instructions.
"""

from math import prod

from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.linear import flat_index
from minitvm.loops.passes.rewriting import rewrite, stages_of
from minitvm.loops.scalars import apply, bits
from minitvm.loops.statements import For, walk
from minitvm.loops.tensors import Load, Tensor

LARGE = 2**16
"""Bytes of an array from which it is worth it."""


def prefetch(kernel: Kernel) -> Kernel:
    """Mark the loads that each step of an innermost loop takes up where the last left off."""
    is_needed = any(_is_worth_it(x) for stage in stages_of(kernel) for x in stage.reads)
    return rewrite(kernel, _streaming) if is_needed else kernel


def _is_worth_it(array: Tensor) -> bool:
    return bits(array.dtype) <= 8 and array.size_in_bytes >= LARGE


def _streaming(loop: object, bounds: Bounds) -> For | None:
    if not isinstance(loop, For) or loop.kind != "range":
        return None
    inner = [x for x in walk(loop.body) if isinstance(x, For) and x.var.extent > 1]
    if not inner or any(x.kind not in ("unrolled", "vectorized") for x in inner):
        return None

    def rule(node: object, bounds: Bounds) -> object:
        if not isinstance(node, Load) or not _is_worth_it(node.tensor):
            return None
        strides = flat_index(node.tensor.shape, node.args).terms
        read_in_a_step = prod(var.extent for var in {x.var for x in inner} if var in strides)
        return apply("prefetch", node) if strides.get(loop.var) == read_in_a_step > 1 else None

    return For(loop.var, loop.kind, rewrite(loop.body, rule))
