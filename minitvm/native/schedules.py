"""The default schedules: a few rules, which look at a formula's shapes and at the CPU's registers."""

from collections.abc import Container
from math import ceil, prod

import numpy as np

from minitvm.loops import Schedule, Tensor
from minitvm.loops.cpus import find_cpu
from minitvm.loops.machine_code import check_threads
from minitvm.loops.scalars import Apply, Reduce
from minitvm.loops.traversal import loads

WORTH_THREADS = 200_000
"""Steps below which waking another thread takes longer than it saves."""


class Scheduler:
    """Chooses the loops of each compute."""

    def __init__(self, threads: int = 1, cpu: str | None = None) -> None:
        self.threads, self.cpu = check_threads(threads), find_cpu(cpu)

    def schedule(self, tensor: Tensor, constants: Container[Tensor]) -> Schedule:
        """Tile a matrix product or a convolution, and vectorize anything else."""
        plain = Schedule(tensor)
        schedule = self.tiled(plain, constants) or self.vectorized(plain)
        if self.threads > 1 and prod(x.var.extent for x in plain.loops) >= WORTH_THREADS:
            outer = [x for x in schedule.loops if x.kind == "range" and x not in schedule.inner]
            for loop in outer:  # Take the outermost loop that gives each thread about the same.
                if loop.var.extent % self.threads == 0 or loop.var.extent >= 4 * self.threads:
                    return schedule.parallel(loop.var.name)
        return schedule

    def lanes(self, tensor: Tensor) -> int:
        """Count the elements in a vector. Narrow ones are counted as 32 bits wide."""
        return self.cpu.vector_bytes // max(np.dtype(tensor.dtype).itemsize, 4)

    def vectorized(self, schedule: Schedule) -> Schedule:
        """Vectorize the last axis, along which the result's elements are neighbours."""
        for loop in reversed(schedule.loops):
            if not loop.reduces and loop.var.extent > 1:
                name, lane = loop.var.name, f"{loop.var.name}_inner"
                schedule = schedule.split(name, self.lanes(schedule.tensor))
                others = [other for other in schedule.names if other != lane]
                return schedule.reorder(*others, lane).vectorize(lane)
        return schedule

    def tiled(self, schedule: Schedule, constants: Container[Tensor]) -> Schedule | None:
        """Schedule a sum of `data * weight` so that each value loaded is used many times.

        A tile has *columns* along an axis that the weight varies with, and *rows* along one that
        it does not. Each step of the sum loads a few vectors of weights and one number for each
        row, and makes rows × vectors multiplications of them. The tile is as large as the
        registers allow. The columns' loop is outermost, so their weights stay in the cache.
        """
        tensor = schedule.tensor
        match tensor.reduction:
            case Reduce("+", args=(Apply("*", args=(data, factor)),)) if len(loads(factor)) == 1:
                [weight] = loads(factor)
            case _:
                return None
        axes = [axis for axis in tensor.axes if axis.extent > 1]
        columns = [x for x in axes if x in weight.variables and x not in data.variables]
        rows = [x for x in axes if x not in weight.variables]
        if not columns:
            return None
        column, lanes = columns[-1], self.lanes(tensor)
        import os
        V = int(os.environ.get("V", self.cpu.registers // 8))
        vectors = min(V, ceil(column.extent / lanes))
        most_rows = int(os.environ.get("R", (self.cpu.registers - vectors - 1) // vectors))
        c = schedule.values[column].name
        schedule = schedule.split(c, vectors * lanes).split(f"{c}_inner", lanes)
        tile = [f"{c}_inner_outer", f"{c}_inner_inner"]
        if rows:
            r, extent = schedule.values[rows[-1]].name, rows[-1].extent
            schedule = schedule.split(r, ceil(extent / ceil(extent / most_rows)))
            tile.insert(0, f"{r}_inner")
        others = [name for name in schedule.names if name not in tile]
        shared = [schedule.values[x].name for x in tensor.axes if x in weight.variables and x is not column]
        first = [*shared, f"{c}_outer"]
        schedule = schedule.reorder(*first, *[x for x in others if x not in first], *tile)
        for name in tile[:-1]:
            schedule = schedule.unroll(name)
        schedule = schedule.vectorize(tile[-1])
        is_worth_packing = weight.tensor in constants or bool(rows)
        return schedule.pack(weight.tensor) if is_worth_packing else schedule
