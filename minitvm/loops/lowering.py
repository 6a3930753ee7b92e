"""Lowering: from a compute and its schedule to loops.

Without a reduction, the loops go round one store. With one, the loops inside the outermost
reduction cover a *tile* of the result, and they get a small accumulator:

    for i, j_outer:                         The loops outside the reduction.
        for j_inner:  total[j_inner] = 0                    Clear the tile,
        for k:
            for j_inner:  total[j_inner] += ...             reduce into it,
        for j_inner:  C[i, j] = relu(total[j_inner])        and store it, with whatever follows.

If the tile's loops are unrolled and vectorized, LLVM keeps the accumulator in registers. If the
reduction itself is vectorized, each lane has a cell of its own, and the cells are added up last.

A float32 accumulator rounds at every step, and the larger it grows, the more of each term is lost.
A million times 0.1 would come to 100,958. So a long sum goes block by block: each block starts from
0, and its total is added to a second accumulator, which has 64 bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from minitvm.arrays import check_size
from minitvm.errors import Error
from minitvm.loops.bounds import Bounds
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.passes.simplification import simplify
from minitvm.loops.scalars import Apply, Reduce, Scalar, Var, apply, const, convert, limits, unify
from minitvm.loops.schedule import Loop, Schedule
from minitvm.loops.statements import Allocate, Block, For, If, Stage, Store
from minitvm.loops.tensors import Load, Tensor, loads
from minitvm.loops.traversal import post_order, reductions, substitute

BLOCK = 4_096
"""Terms that a float32 accumulator takes. Each can lose 2**-24 of the sum, and all 0.025%."""


def lower(
    schedule: Schedule, inputs: Sequence[Tensor], *, stages: Iterable[Schedule] = ()
) -> Kernel:
    """Make the loops that compute a schedule's tensor from `inputs`.

    Each other compute that it reads gets an array and loops of its own: those of its schedule if
    that is among `stages`, and otherwise plain ones.
    """
    return Lowering().lower(schedule, inputs, stages=stages)


class Lowering:
    """A lesson changes one rule by overriding `accumulate` or `divide`, or replacing `bounds`."""

    bounds: type[Bounds] = Bounds

    def lower(
        self, schedule: Schedule, inputs: Sequence[Tensor], *, stages: Iterable[Schedule] = ()
    ) -> Kernel:
        """Lower a kernel with one result."""
        schedules = [*stages, schedule]
        if not all(isinstance(each, Schedule) for each in schedules):
            raise Error(f"Expected a schedule, as in loops.Schedule(C), found {schedule!r:.60}.")
        return self.kernel("kernel", inputs, [schedule.tensor], schedules)

    def kernel(
        self, name: str, inputs: Sequence[Tensor], outputs: list[Tensor], given: Iterable[Schedule]
    ) -> Kernel:
        """Lower every compute that the outputs need, each after those that it reads."""
        schedules = {schedule.tensor: schedule for schedule in given}
        tensors = computes(inputs, outputs)
        stages = [s for each in tensors for s in self.stages(schedules.get(each) or Schedule(each))]
        kernel = Kernel(name, tuple(inputs), tuple(outputs), tuple(stages))
        return simplify(rewrite(kernel, self._lower_division), self.bounds)  # Two loop passes.

    def stages(self, schedule: Schedule) -> list[Stage]:
        """Lower one compute, after a stage for each copy that it wants packed."""
        schedule, block = _cut_into_blocks(schedule)
        stages, body = [], schedule.body
        for read in schedule.packed_reads:
            stage, packed_read = self.pack(schedule, read)
            stages.append(stage)
            body = substitute(body, {read: packed_read})
        body = substitute(body, schedule.values)
        place = tuple(schedule.values[axis] for axis in schedule.tensor.axes)
        store = Store(schedule.tensor, place, body)
        inside: Block = [store]
        if (found := reductions(body)) and block:
            inside = self.sum_in_blocks(schedule, block, found[0], store)
        elif found:
            inside = self.reduce(schedule, found[0], store)
        outer = [loop for loop in schedule.loops if loop not in schedule.inner]
        return [*stages, Stage(schedule.tensor, nest(schedule, outer, inside))]

    def reduce(self, schedule: Schedule, reduction: Reduce, store: Store) -> Block:
        """Make the accumulator, and the three statements that use it."""
        op, dtype = reduction.op, reduction.dtype
        total, cell = _array_over(schedule.tile, "total", dtype)
        clear = Store(total, cell.args, const(0 if op == "+" else limits(dtype)[0], dtype))
        update = Store(total, cell.args, apply(op, cell, reduction.args[0]))
        finish = Store(store.tensor, store.indices, substitute(store.value, {reduction: cell}))
        return [Allocate(total), *self.accumulate(schedule, clear, update, finish)]

    def accumulate(self, schedule: Schedule, clear: Store, update: Store, finish: Store) -> Block:
        """Put loops round each. Clearing has its own, since the reduction may take no steps."""
        return [
            *nest(schedule, schedule.tile, [clear]),
            *nest(schedule, schedule.inner, [update]),
            *store_tile(schedule, update, finish),
        ]

    def sum_in_blocks(
        self, schedule: Schedule, block: list[Loop], reduction: Reduce, store: Store
    ) -> Block:
        """Make two accumulators. The loops of a `block` fill one, and the other adds those up."""
        tile = [loop for loop in block if not loop.reduces] + schedule.partial_sums
        total, part = _array_over(tile, "total", "float32")
        grand_total, whole = _array_over(schedule.tile, "grand_total", "float64")
        carry = Store(grand_total, whole.args, whole + convert(part, "float64"))
        one_block = [
            Allocate(total),
            *nest(schedule, tile, [Store(total, part.args, const(0, "float32"))]),
            *nest(schedule, block, [Store(total, part.args, part + reduction.args[0])]),
            *nest(schedule, tile, [carry]),
        ]
        result = substitute(store.value, {reduction: convert(whole, "float32")})
        return [
            Allocate(grand_total),
            *nest(schedule, schedule.tile, [Store(grand_total, whole.args, const(0, "float64"))]),
            *nest(schedule, schedule.inner[: -len(block)], one_block),
            *store_tile(schedule, carry, replace(store, value=result)),
        ]

    def pack(self, schedule: Schedule, read: Load) -> tuple[Stage, Scalar]:
        """Make a copy with an axis for each loop that a read depends on. Return how to read it."""
        value = substitute(read, schedule.values)
        loops = [loop for loop in schedule.loops if loop.var in value.variables]
        packed, cell = _array_over(loops, f"{read.tensor.name}_packed", read.dtype)
        plain = [replace(loop, kind="range") for loop in loops]
        copying = nest(schedule, plain, [Store(packed, cell.args, value)])
        return Stage(packed, copying), cell

    def divide(self, a: Scalar, b: Scalar) -> Scalar:
        """Say how to do a division. We leave it as it is, for LLVM to choose the instructions."""
        return a / b

    def _lower_division(self, node: object, bounds: Bounds) -> Scalar | None:
        match node:
            case Apply("/", args=(a, b)):
                return unify(self.divide(a, b))[0]
        return None


def nest(schedule: Schedule, loops: Sequence[Loop], body: Block) -> Block:
    """Put some of a schedule's loops round a block. A guard goes inside the last that it uses."""
    for loop in reversed(loops):
        for guard in schedule.guards:
            last = [x for x in schedule.loops if x.var in guard.variables][-1]
            # A reduction's guard skips terms. It does not skip the lanes' partial sums.
            if last.var is loop.var and last.reduces == loop.reduces:
                body = [If(guard, body)]
        body = [For(loop.var, loop.kind, body)]
    return body


def store_tile(schedule: Schedule, total: Store, finish: Store) -> Block:
    """Put loops round the store of a tile, whose accumulator `total` writes.

    They are the tile's own loops, unless its vectors do not lie along the result's last axis. Then
    storing one would scatter its lanes far and wide. It is quicker to finish in the accumulator
    whatever is the same all along that axis, such as a bias, and then to store the elements one by
    one, in the order in which they lie.
    """
    for lanes in schedule.partial_sums:
        return nest(schedule, schedule.tile[:-1], _across_lanes(lanes.var, total, finish))
    axes = [schedule.values[axis].variables for axis in schedule.tensor.axes]
    in_order = [x for axis in axes for x in schedule.tile if x.var in axis]
    if not any(loop.kind == "vectorized" for loop in in_order[:-1]):
        return nest(schedule, schedule.tile, [finish])
    cell = total.tensor.at(total.indices)
    early, rest = _take_apart(finish.value, cell, in_order[-1].var)
    plain = [loop if loop.kind == "parallel" else replace(loop, kind="range") for loop in in_order]
    storing = nest(schedule, plain, [replace(finish, value=rest)])
    if early is cell:
        return storing
    return [*nest(schedule, schedule.tile, [replace(total, value=early)]), *storing]


def _across_lanes(lane: Var, total: Store, finish: Store) -> Block:
    """Fold the upper half of the partial sums into the lower, until one is left. Store that."""
    assert isinstance(total.value, Apply)
    cell, left, block = total.tensor.at(total.indices), lane.extent, Block()
    while left > 1:
        half = 2 ** ((left - 1).bit_length() - 1)
        var = Var(lane.name, left - half)
        lower, upper = (substitute(cell, {lane: place}) for place in (var, var + half))
        fold = Store(total.tensor, lower.args, apply(total.value.op, lower, upper))
        block.append(For(var, "vectorized", [fold]))
        left = half
    return [*block, replace(finish, value=substitute(finish.value, {lane: const(0)}))]


def _take_apart(value: Scalar, cell: Scalar, var: Var) -> tuple[Scalar, Scalar]:
    """Split `value` into its first steps from `cell`, which do not need `var`, and the rest.

    The rest reads the result of those steps from `cell`. With no such steps, that is `cell` itself.
    """
    early = hole = Tensor("hole", (), cell.dtype)[()]  # Unlike `cell`, it has no `var` in it.
    formula, steps = substitute(value, {cell: hole}), {hole}
    for node in post_order(formula, enter_branches=False):
        if not steps.isdisjoint(node.args) and var not in node.variables:
            steps.add(node)
            early = node if node.dtype == cell.dtype else early
    rest = substitute(formula, {early: cell})
    if hole in set(post_order(rest)):  # The rest needs the plain sum too.
        return cell, value
    return substitute(early, {hole: cell}), rest


def _cut_into_blocks(schedule: Schedule) -> tuple[Schedule, list[Loop]]:
    """Find the innermost loops of a long float32 sum that add `BLOCK` terms at most.

    A loop may have to be split for that. Any other compute has no blocks, and gets no loops.
    """
    reduction, room = schedule.tensor.reduction, BLOCK
    if reduction is None or (reduction.op, reduction.dtype) != ("+", "float32"):
        return schedule, []
    for place, loop in reversed([*enumerate(schedule.loops)]):
        extent = (loop.var.extent or 1) if loop.reduces and loop.kind != "vectorized" else 1
        if extent > room:
            if loop.kind == "range" and room > 1:  # Blocks that divide the loop need no guard.
                sizes = [size for size in range(room, room // 4, -1) if extent % size == 0]
                schedule = schedule.split(loop.var.name, max(sizes, default=room))
            return schedule, schedule.loops[place + 1 :]
        room //= extent
    return schedule, []


def _array_over(loops: Sequence[Loop], name: str, dtype: str) -> tuple[Tensor, Scalar]:
    """Make an array with a cell for each step of some loops. Return it, and the current cell."""
    variables = tuple(loop.var for loop in loops if loop.var.extent != 1)
    array = Tensor(name, tuple(var.extent for var in variables) or (1,), dtype)
    check_size(array.shape, dtype)
    return array, array[variables or 0]


def computes(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    """List the computes on the way from inputs to outputs, each after those that it reads."""
    if not isinstance(inputs, Sequence) or not all(isinstance(x, Tensor) for x in inputs):
        raise Error(f"Expected a list of tensors as the inputs, found {inputs!r:.60}.")
    if len({*inputs, *outputs}) < len(inputs) + len(outputs):
        raise Error(f"List each input once, and leave the result out. Found {list(inputs)}.")
    reads: dict[Tensor, list[Tensor]] = {}
    pending = list(outputs)
    for tensor in pending:  # The list grows as we go.
        if tensor.body is None:
            raise Error(f"The placeholder {tensor.name} is read, but is not among the inputs.")
        if tensor not in reads:
            reads[tensor] = [x.tensor for x in loads(tensor.body) if x.tensor not in inputs]
            pending += reads[tensor]
    return list(TopologicalSorter(reads).static_order())
