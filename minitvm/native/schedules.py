"""The default schedules: a few rules, which look at a compute's shapes and the CPU's registers."""

from collections.abc import Container
from math import ceil, prod

from minitvm.loops import Schedule, Tensor
from minitvm.loops.cpus import find_cpu
from minitvm.loops.machine_code import check_threads
from minitvm.loops.scalars import Apply, Reduce
from minitvm.loops.traversal import loads, post_order

WORTH_THREADS = 1_000_000
"""Steps below which waking another thread takes longer than it saves."""


class Scheduler:
    """Chooses the loops of each compute."""

    def __init__(self, threads: int = 1, cpu: str | None = None) -> None:
        self.threads, self.cpu = check_threads(threads), find_cpu(cpu)

    def schedule(self, tensor: Tensor, constants: Container[Tensor]) -> Schedule:
        """Tile a matrix product or a convolution, and vectorize anything else."""
        plain = Schedule(tensor)
        return self.threaded(self.tiled(plain, constants) or self.vectorized(self.unrolled(plain)))

    def lanes(self, tensor: Tensor) -> int:
        """Count the elements in a vector."""
        return self.cpu.lanes(tensor.dtype)

    def vectorized(self, schedule: Schedule) -> Schedule:
        """Vectorize the last axis, along which the result's elements are neighbours."""
        for loop in reversed(schedule.loops):
            if not loop.reduces and loop.var.extent > 1:
                name = loop.var.name
                schedule = schedule.split(name, self.lanes(schedule.tensor))
                return _innermost(schedule, f"{name}_inner").vectorize(f"{name}_inner")
        return schedule

    def unrolled(self, schedule: Schedule) -> Schedule:
        """Write out a small reduction, such as a 3 × 3 window, whose loops cost as much as it."""
        reduction, steps = schedule.tensor.reduction, prod(x.var.extent for x in schedule.inner)
        if reduction is not None and 1 < steps <= 9 and len(post_order(reduction)) <= 64:
            for loop in schedule.inner:
                schedule = schedule.unroll(loop.var.name)
        return schedule

    def tiled(self, schedule: Schedule, constants: Container[Tensor]) -> Schedule | None:
        """Schedule a sum of `data * weight`, so that each value loaded is used many times.

        A tile's *columns* lie along an axis that only the weight varies with, and its *rows* along
        one that the weight does not vary with. The loop over the columns goes outside that over the
        rows, so that one column's weights stay in the cache while every row goes by.
        """
        tensor = schedule.tensor
        match tensor.reduction:
            case Reduce("+", args=(Apply("*", args=(data, factor)),)) if len(loads(factor)) == 1:
                [weight] = loads(factor)
            case _:
                return None
        axes = dict(zip(schedule.names, tensor.axes, strict=False))
        weighted = [name for name, axis in axes.items() if axis in weight.variables]
        columns = [x for x in weighted if axes[x] not in data.variables and axes[x].extent > 1]
        rows = [x for x in axes if x not in weighted and axes[x].extent > 1]
        if not columns:
            return None
        column, lanes = columns[-1], self.lanes(tensor)
        height, vectors = self.tile_shape(
            axes[rows[-1]].extent if rows else 1, ceil(axes[column].extent / lanes)
        )
        schedule = schedule.reorder(*weighted, *[name for name in axes if name not in weighted])
        schedule = schedule.split(column, vectors * lanes).split(f"{column}_inner", lanes)
        for row in rows[-1:]:
            schedule = _innermost(schedule.split(row, height), f"{row}_inner").unroll(
                f"{row}_inner"
            )
        vector, lane = f"{column}_inner_outer", f"{column}_inner_inner"
        schedule = _innermost(schedule, vector, lane).unroll(vector).vectorize(lane)
        # Packing takes a pass over the weights. That is free for constants, and else needs reuse.
        return schedule.pack(weight.tensor) if rows or weight.tensor in constants else schedule

    def tile_shape(self, rows: int, vectors: int) -> tuple[int, int]:
        """Choose how many of a result's rows, and how many vectors of its columns, a tile takes.

        A step of the sum loads a number for each row and a vector for each column, and multiplies
        every pair. We want few loads for each multiplication, and a vector costs about two numbers.
        The registers must hold every sum of the tile, the vectors, and one of the numbers.
        """
        shapes = []
        for most_vectors in range(1, 5):
            width = _even_share(vectors, most_vectors)
            shapes.append((_even_share(rows, (self.cpu.registers - width - 1) // width), width))
        return min(
            shapes,
            key=lambda tile: ceil(vectors / tile[1]) * rows + ceil(rows / tile[0]) * 2 * vectors,
        )

    def threaded(self, schedule: Schedule) -> Schedule:
        """Share out the outermost loop that gives every thread about the same work."""
        if self.threads > 1 and prod(x.var.extent for x in schedule.loops) >= WORTH_THREADS:
            for loop in schedule.loops:
                is_fair = loop.var.extent % self.threads == 0 or loop.var.extent > 4 * self.threads
                if is_fair and loop.kind == "range" and loop not in schedule.inner:
                    return schedule.parallel(loop.var.name)
        return schedule


def _innermost(schedule: Schedule, *names: str) -> Schedule:
    return schedule.reorder(*[name for name in schedule.names if name not in names], *names)


def _even_share(count: int, most: int) -> int:
    """Cut a count into the fewest pieces of at most `most`, and make them as equal as can be."""
    return ceil(count / ceil(count / most))
