"""Where a run's time goes, kernel by kernel."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from minitvm.native.tables import as_html, as_text
from minitvm.native.trees import leaves
from minitvm.ops.apply import Value
from minitvm.vm.machine import KernelRunner, Site

RUNS = range(3, 31)
"""The fewest and the most runs that are timed. Between those, we stop after a second."""

_HEADER = ("Kernel", "Shapes", "Time", "Share")


Shapes = tuple[tuple[int, ...], ...]
KernelCall = tuple[str, Shapes, Shapes]
"""A kernel's name, and the shapes of its arguments and of its results."""


class KernelTime(NamedTuple):
    """One kernel's `seconds` in a run, over all its `calls`. The shapes are the last call's."""

    name: str
    calls: int
    arg_shapes: Shapes
    result_shapes: Shapes
    seconds: float
    share: float


@dataclass(frozen=True, repr=False)
class Profile:
    """The `kernels` that ran, slowest first. With the VM's own `overhead`, they make a run."""

    kernels: list[KernelTime]
    overhead: float

    @property
    def total(self) -> float:
        """The seconds that a run takes."""
        return self.overhead + sum(kernel.seconds for kernel in self.kernels)

    def rows(self, most_shapes: int = 2) -> list[tuple[str, ...]]:
        """Return the cells of the table. A kernel's first shapes tell the most."""
        times = [(*_describe(kernel, most_shapes), kernel.seconds) for kernel in self.kernels]
        times += [("Between kernels", "", self.overhead), ("A whole run", "", self.total)]
        return [(*words, f"{t * 1000:,.3f} ms", f"{t / self.total:.1%}") for *words, t in times]

    def __repr__(self) -> str:
        return as_text([_HEADER, *self.rows()], words=2)

    def _repr_html_(self) -> str:
        return as_html([_HEADER, *self.rows()])


def _describe(kernel: KernelTime, most: int) -> tuple[str, str]:
    args, results = (
        ["×".join(map(str, x)) or "scalar" for x in shapes[:most]] + ["…"] * (len(shapes) > most)
        for shapes in (kernel.arg_shapes, kernel.result_shapes)
    )
    times = f" ({kernel.calls:,} calls)" if kernel.calls > 1 else ""
    return kernel.name + times, f"{', '.join(args)} → {', '.join(results)}"


def describe(name: str, args: Sequence[Value], result: Value) -> KernelCall:
    """Note the shapes in one call of a kernel."""
    return name, tuple(map(np.shape, leaves(tuple(args)))), tuple(map(np.shape, leaves(result)))


def measure(
    calls: Sequence[KernelCall], run: Callable[[], tuple[float, Sequence[float]]]
) -> Profile:
    """Sum up some runs. Each returns its seconds, and those of each of the `calls`.

    Kernels are timed within whole runs, so that they find the caches as a real run leaves them.
    A first run, which has to touch new memory, is not counted. Of the others we take each kernel's
    median, which one slow spell of the machine does not move.
    """
    spent: list[dict[str, float]] = []  # For each run, the seconds of each kernel.
    overheads = []
    run()
    deadline = time.perf_counter() + 1
    while len(spent) < RUNS[0] or (len(spent) < RUNS[-1] and time.perf_counter() < deadline):
        whole, parts = run()
        spent.append(defaultdict(float))
        for (name, _, _), part in zip(calls, parts, strict=True):
            spent[-1][name] += part
        overheads.append(whole - sum(parts))

    counts, shapes = Counter(name for name, _, _ in calls), {x[0]: x[1:] for x in calls}
    seconds = {kernel: median(each[kernel] for each in spent) for kernel in counts}
    total = median(overheads) + sum(seconds.values())
    kernels = [KernelTime(x, counts[x], *shapes[x], t, t / total) for x, t in seconds.items()]
    return Profile(sorted(kernels, key=lambda kernel: -kernel.seconds), median(overheads))


def measure_machine(
    run: Callable[[KernelRunner], object], run_kernel: KernelRunner, name: Callable[[Site], str]
) -> Profile:
    """Profile a program that needs the VM's loop, by timing each kernel as the VM calls it."""
    calls: list[KernelCall] = []

    def described(site: Site, args: Sequence[Value]) -> Value:
        result = run_kernel(site, args)
        calls.append(describe(name(site), args, result))
        return result

    def timed_run() -> tuple[float, list[float]]:
        def timed(site: Site, args: Sequence[Value]) -> Value:
            start = time.perf_counter()
            result = run_kernel(site, args)
            parts.append(time.perf_counter() - start)
            return result

        parts: list[float] = []
        start = time.perf_counter()
        run(timed)
        return time.perf_counter() - start, parts

    run(described)
    return measure(calls, timed_run)
