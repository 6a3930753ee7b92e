"""What a whole run costs on a made-up CPU. Unlike a time, it is the same on every machine.

The CPU has AVX2's 16 registers of 32 bytes, one thread, and one cache of 512 KiB, in which a stage
finds nothing at its start. Each kernel is scheduled again for it, and `cost_model.py` reads
the loops.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from minitvm.errors import Error
from minitvm.ir import Type
from minitvm.ir.types import is_float
from minitvm.loops import Kernel
from minitvm.loops.llvm.cpus import find_cpu
from minitvm.loops.passes.approximations import expand_functions
from minitvm.loops.passes.multiply_add import join_multiply_adds
from minitvm.loops.scalars import INDEX, Apply, Scalar
from minitvm.loops.statements import For, Store
from minitvm.loops.tensors import loads
from minitvm.loops.traversal import post_order
from minitvm.native.cost_model import Cache, count, steps_of, stores
from minitvm.native.kernels import NativeKernel
from minitvm.native.tables import Rows, as_html, as_text

CPU, CACHE = find_cpu("avx2"), Cache(sets=1024, ways=8, stagger=67)

LINE = 8
"""Instructions that take as long as fetching a line into the cache."""

LATENCY = 12
"""Instructions that fit in the four cycles before a sum of floats is ready for its next term."""

_SLOW = dict.fromkeys(["/", "//", "%", "sqrt"], 4)
_FROM_C = dict.fromkeys(["exp", "log", "tanh", "sin", "cos", "power"], 20)
"""Those that no pass has written as arithmetic are calls of the C library, one for each lane."""


class KernelCost(NamedTuple):
    """Instructions of two kinds, those that fit in the time spent waiting, and cache lines."""

    arithmetic: int = 0
    loads_and_stores: int = 0
    waiting: int = 0
    lines: int = 0

    @property
    def total(self) -> int:
        """One number for the four."""
        return self.arithmetic + self.loads_and_stores + self.waiting + LINE * self.lines


def _sum(costs: Iterable[Iterable[int]]) -> KernelCost:
    return KernelCost(*map(sum, zip(*costs, strict=True)))


@dataclass(frozen=True, repr=False)
class Cost:
    """The counts of the `kernels` that ran, by name, over all their calls. The dearest is first."""

    kernels: dict[str, KernelCost]

    @property
    def total(self) -> int:
        """The cost of the run, in instructions. Each line that is fetched counts as several."""
        return _sum(self.kernels.values()).total

    def rows(self) -> Rows:
        """Return the cells of the table."""
        rows = [["Kernel", "Arithmetic", "Loads and stores", "Waiting", "Lines", "Cost", "Share"]]
        for name, cost in [*self.kernels.items(), ("A whole run", _sum(self.kernels.values()))]:
            numbers = [f"{number:,}" for number in (*cost, cost.total)]
            rows.append([name, *numbers, f"{cost.total / (self.total or 1):.1%}"])
        return rows

    def __repr__(self) -> str:
        return as_text(self.rows(), words=1)

    def _repr_html_(self) -> str:
        return as_html(self.rows())


def cost_of(calls: Iterable[tuple[NativeKernel, tuple[Type, ...]]]) -> Cost:
    """Add up some calls of kernels, each with the types of its arguments. A view is free."""
    found: dict[str, list[list[int]]] = defaultdict(list)
    for (kernel, types), times in Counter(calls).items():
        if kernel.fallback:
            raise Error(f"Cannot count {kernel.name}, which stays with NumPy: {kernel.fallback}.")
        if not kernel.is_view:
            scheduler = copy.copy(kernel.options.scheduler)
            scheduler.threads, scheduler.cpu = 1, CPU
            once = _sum(_stage_costs(kernel.loops_for(types, scheduler)))
            found[kernel.name].append([times * number for number in once])
    costs = {name: _sum(each) for name, each in found.items()}
    return Cost(dict(sorted(costs.items(), key=lambda pair: -pair[1].total)))


def _stage_costs(kernel: Kernel) -> Iterator[KernelCost]:
    """Count as lessons 22 and 26 do, but with every operation of a formula, and with waiting."""
    expanded = expand_functions(join_multiply_adds(kernel))
    for stage, spelt_out in zip(kernel.stages, expanded.stages, strict=True):
        arithmetic = sum(
            instructions(node, loops)
            for loops, store in stores(spelt_out.body, [])
            for node in post_order(store.value)
        )
        _, moved, lines = count([stage], CACHE, CPU.lanes(stage.tensor.dtype))
        chain = sum(_rounds(loops, store) for loops, store in stores(stage.body, []))
        yield KernelCost(arithmetic, moved, max(LATENCY * chain - arithmetic - moved, 0), lines)


def _rounds(loops: list[For], store: Store) -> int:
    """Count the additions that must follow one another. A tile's sums all advance in one round."""
    written = store.tensor[store.indices]
    if not is_float(written.dtype) or written not in set(loads(store.value)):
        return 0
    while loops and loops[-1].var in written.variables:
        loops = loops[:-1]
    return prod(loop.var.extent for loop in loops)


def instructions(node: Scalar, loops: list[For]) -> int:
    """Count what one operation takes. LLVM lifts it out of the loops that it does not vary with."""
    if not isinstance(node, Apply) or (node.dtype == INDEX and node.op not in _SLOW):
        return 0  # Sums and multiples of indices go into the addresses.
    loops = [x for x in loops if x.var in node.variables or x.kind in ("range", "parallel")]
    while loops and loops[-1].var not in node.variables:
        loops.pop()
    dtypes = [x.dtype for x in (node, *node.args) if x.dtype != INDEX] or ["int64"]
    lanes = 1 if node.op in _FROM_C else min(map(CPU.lanes, dtypes))
    return (_SLOW | _FROM_C).get(node.op, 1) * prod(steps_of(loop, lanes) for loop in loops)
