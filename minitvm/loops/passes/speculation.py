"""Speculation: doing work that may not be needed, because that is quicker than skipping it.

    for j in vectorized(16):             for j in vectorized(16):
        if j < n:                  =>        total[j] = total[j] + (A[k, j] if j < n else 0)
            total[j] += A[k, j]

To leave some lanes of an accumulator as they were costs an instruction and a register at every
step. If nothing ever reads those lanes, they may as well be computed. Only loads need the guard.
"""

from collections.abc import Iterator

from minitvm.loops import traversal
from minitvm.loops.bounds import Bounds
from minitvm.loops.formulas import if_then_else
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite, stages_of
from minitvm.loops.scalars import Apply, Const, Require, Scalar, Var, const, kind
from minitvm.loops.statements import Allocate, Block, For, If, Store, walk
from minitvm.loops.tensors import Load, Tensor, loads


def speculate(kernel: Kernel) -> Kernel:
    """Take the guard off each vector store to an accumulator whose other lanes are never read."""
    needless = {
        x: _needless_guards(x, rest) for s in stages_of(kernel) for x, rest in _locals(s.body)
    }

    def rule(node: object, bounds: Bounds) -> For | None:
        match node:
            case For(var, "vectorized", [If(guard, [Store(tensor, indices, value)])]):
                if guard in needless.get(tensor, set()) and not _may_fail(value):
                    value = _with_guarded_loads(value, guard, tensor)
                    return For(var, "vectorized", [Store(tensor, indices, value)])
        return None

    return rewrite(kernel, rule) if any(needless.values()) else kernel


def _locals(block: Block) -> Iterator[tuple[Tensor, Block]]:
    """Yield each local array, with the statements that can see it."""
    for place, statement in enumerate(block):
        if isinstance(statement, Allocate):
            yield statement.tensor, block[place + 1 :]
        elif isinstance(statement, For | If):
            yield from _locals(statement.body)


def _needless_guards(array: Tensor, block: Block) -> set[Scalar]:
    """Find the guards that stand round every use of an array, and depend only on the cell.

    A cell for which such a guard fails is never read.
    """
    uses = [(at, guards) for at, guards in _accesses(block, set()) if at.tensor is array]
    if len({at for at, _ in uses}) != 1:
        return set()
    cell = uses[0][0]
    if [x.extent if isinstance(x, Var) else None for x in cell.args] != list(array.shape):
        return set()
    changing = {x.var for x in walk(block) if isinstance(x, For)} - cell.variables
    everywhere = set.intersection(*[guards for _, guards in uses])
    return {guard for guard in everywhere if not guard.variables & changing}


def _accesses(block: Block, guards: set[Scalar]) -> Iterator[tuple[Load, set[Scalar]]]:
    for statement in block:
        match statement:
            case For(_, _, body):
                yield from _accesses(body, guards)
            case If(condition, body):
                yield from _accesses(body, guards | {condition})
            case Store(tensor, indices, value):
                yield from ((at, guards) for at in loads(tensor.at(indices)) + loads(value))


def _may_fail(formula: Scalar) -> bool:
    for node in traversal.post_order(formula):
        match node:
            case Apply("/" | "//" | "%", args=(_, by)) if kind(by.dtype) != "f":
                if not (isinstance(by, Const) and by.value):
                    return True
            case Require():
                return True
    return False


def _with_guarded_loads(formula: Scalar, guard: Scalar, accumulator: Tensor) -> Scalar:
    def guarded(_: Scalar, node: Scalar) -> Scalar:
        is_array = isinstance(node, Load) and node.tensor is not accumulator
        is_at_risk = is_array and node.variables & guard.variables
        return if_then_else(guard, node, const(0, node.dtype)) if is_at_risk else node

    return traversal.rewrite(formula, guarded)
