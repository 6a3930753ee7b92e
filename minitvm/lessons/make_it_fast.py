"""Lesson 26: a matrix product made fast step by step, and a profile of a network."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf, prod
from typing import NamedTuple

import numpy as np

from minitvm import loops, views
from minitvm.errors import plural
from minitvm.lessons import costs
from minitvm.lessons.checker import Check, Report, Wrong, require, try_out
from minitvm.lessons.questions import ask
from minitvm.lessons.schedule_a_loop import Steps, apply_steps, lowered, ready_to_run
from minitvm.loops.llvm.cpus import find_cpu
from minitvm.loops.scalars import Scalar
from minitvm.native import cost_model
from minitvm.native.executable import NativeExecutable
from minitvm.native.schedules import registers_for
from minitvm.views.timing import Measured, beside_counts, best_times

CACHE = cost_model.Cache(sets=1024, ways=8)
LANES = (8, 16, 4)
"""The widths of vector that a check tries. The tables show the counts for the first."""

HEADER = ("Arithmetic", "Loads and stores", "Lines fetched")
SLOW_KERNEL = "fused_nn_conv2d_subtract_multiply_add_nn_relu_5"


def product() -> loops.Tensor:
    """Return the notebook's matrix product."""
    a = loops.placeholder((256, 1024), "float32", name="A")
    b = loops.placeholder((1024, 1024), "float32", name="B")
    k = loops.reduce_axis(1024, name="k")
    return loops.compute((256, 1024), lambda i, j: loops.sum(a[i, k] * b[k, j], axis=k), name="C")


def convolution() -> loops.Tensor:
    """Return what `SLOW_KERNEL` computes. Writing it out saves a check from compiling ResNet-18."""
    padded = loops.placeholder((1, 128, 30, 30), "float32", name="padded")
    weight = loops.placeholder((128, 128, 3, 3), "float32", name="p1")
    mean, scale, shift = (loops.placeholder((128, 1, 1), "float32", f"p{n}") for n in (2, 3, 4))
    kc, ky, kx = map(loops.reduce_axis, (128, 3, 3), ("kc", "ky", "kx"))

    def element(n: Scalar, c: Scalar, y: Scalar, x: Scalar) -> Scalar:
        total = loops.sum(padded[n, kc, y + ky, x + kx] * weight[c, kc, ky, kx], [kc, ky, kx])
        return loops.maximum((total - mean[c, 0, 0]) * scale[c, 0, 0] + shift[c, 0, 0], 0)

    return loops.compute((1, 128, 28, 28), element, name="result")


def counts(schedule: loops.Schedule, lanes: int) -> cost_model.Counts:
    """Count a schedule's cost. The network's constants are packed when compiling, so for free."""
    stages = lowered(schedule).stages
    later = [x for x in stages if not {read.name for read in x.reads} <= {"p1", "p2", "p3", "p4"}]
    return cost_model.count(later, CACHE, lanes)


_NUMPY = """
import timeit, numpy as np
a, b = np.ones((256, 1024), "float32"), np.ones((1024, 1024), "float32")
print(min(timeit.repeat(lambda: a @ b, number=1, repeat=30)))
"""


def numpy_seconds() -> float:
    """Time NumPy on one thread. That takes a new process, as the number is read on import."""
    limits = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"
    one_thread = os.environ | dict.fromkeys(limits, "1")
    return float(subprocess.check_output([sys.executable, "-c", _NUMPY], env=one_thread))


def race(*steps: Steps) -> views.Panel | Report:
    """Count and time the plain product, then each of a learner's schedules, and then NumPy's."""
    tensor, lanes = product(), find_cpu().lanes("float32")
    rivals: dict[str, Steps] = {"Plain loops": lambda s, _: s}
    rivals |= {f"Step {number}": each for number, each in enumerate(steps, 1)}

    def prepare(each: Steps) -> tuple[cost_model.Counts, loops.Kernel]:
        counted = counts(apply_steps(each, tensor, LANES[0]), LANES[0])
        return counted, lowered(apply_steps(each, tensor, lanes))

    ready = try_out(lambda: {name: prepare(each) for name, each in rivals.items()})
    if isinstance(ready, Report):
        return ready
    # Steps that are still to be taken have the plain loops, which are slow. Those share one time.
    distinct = {repr(kernel): kernel for _, kernel in ready.values()}
    times = {text: best_times(ready_to_run(x), patience=0.1)[0] for text, x in distinct.items()}
    seconds = {name: times[repr(kernel)] for name, (_, kernel) in ready.items()}
    counted = {name: each for name, (each, _) in ready.items()}
    note = views.text(f"The counts are for a CPU with 8 lanes. Yours, which we timed, has {lanes}.")
    table = beside_counts(seconds | {"NumPy": numpy_seconds()}, counted, HEADER)
    return views.column(table, Measured(note, ""))


def tile_shapes() -> views.View:
    """Show what one step of `k` loads and computes, for each shape of tile."""

    def draw(rows: int, vectors: int) -> views.Panel:
        sums, loads = rows * vectors, rows + vectors
        wanted = registers_for([rows, vectors])
        if wanted <= cost_model.REGISTERS:
            verdict = views.text(f"Loads for each multiply-add: {loads / sums:.2f}.", "marked")
        else:
            verdict = views.text("The sums do not fit, so they must go to memory and back.", "bad")
        grid = views.table(
            [["total += a * b"] * vectors] * rows,
            header=[f"b: vector {n} of B[k]" for n in range(vectors)],
            index=[f"a: A[{n}, k]" for n in range(rows)],
        )
        words = f"{loads} loads feed {plural(sums, 'multiply-add')}. "
        words += f"The tile needs {wanted} registers, and there are {cost_model.REGISTERS}."
        return views.column(words, verdict, grid)

    rows, vectors = views.slider("Rows", range(1, 9), 2), views.slider("Vectors", range(1, 5), 1)
    return views.explore(draw, rows=rows, vectors=vectors)


def inner_loop(assembly: str) -> views.Panel:
    """Show the stretch of instructions, from a label to a jump, with the most multiply-adds."""
    stretches = re.findall(r"^\S+:\n(?:\t.*\n)*?\tj.*", assembly, re.MULTILINE)
    busiest = max(stretches, key=lambda text: text.count("fmadd"))
    return Measured(views.listing(busiest.expandtabs(4)), "The x86-64 instructions of one loop")


def spoil(network: NativeExecutable) -> NativeExecutable:
    """Return ResNet-18 with plain loops in one of its kernels."""
    return network.with_schedule(SLOW_KERNEL, lambda plain: plain)


def profile(network: NativeExecutable, image: np.ndarray) -> views.Panel:
    """Show `network.profile(image)` in a way that a saved notebook can keep."""
    return views.timings(network.profile(image))


def mend(network: NativeExecutable, steps: Steps, image: np.ndarray) -> views.Panel | Report:
    """Run ResNet-18 with a learner's schedule in one kernel, and with the compiler's own."""
    tensor, lanes = convolution(), find_cpu().lanes("float32")
    schedules = try_out(lambda: [apply_steps(steps, tensor, n) for n in (LANES[0], lanes)])
    if isinstance(schedules, Report):
        return schedules
    yours = network.with_schedule(SLOW_KERNEL, lambda plain: steps(plain, lanes))
    agree = np.allclose(yours.run(image), network.run(image), rtol=1e-3, atol=1e-7)
    seconds = best_times(partial(yours.run, image), partial(network.run, image), patience=0.3)
    times = dict(zip(["With yours", "With the compiler's"], seconds, strict=True))
    table = beside_counts(times, {"With yours": counts(schedules[0], LANES[0])}, HEADER)
    verdict = f"The two networks {'agree' if agree else 'do not agree'} on the result."
    note = "The counts are for your kernel and 8 lanes. The times are for the whole network."
    return views.column(table, note, verdict if agree else views.text(verdict, "bad"))


predict = ask(
    "We compile these loops to machine code. How long do they take beside `a @ b`?",
    {
        "About the same, since both are machine code": "Both are, and both make the same "
        "multiplications. But lesson 22 showed what a mere swap of two loops can do.",
        "About three times as long": "That would be bad enough, but it is far worse.",
        "Tens or hundreds of times as long": "Yes. Run the next cell to see your machine's figure.",
    },
)


read_source = ask(
    "A CPU has 16 registers. How many rows may a tile have, if its `width` is 2 vectors?",
    {
        "4": "That fits, and leaves registers idle. Try one more row, and then another.",
        "6": "Yes. Twelve registers hold sums, two hold the vectors of `B`, and "
        "one holds a number from `A`.",
        "8": "Sixteen sums would take every register, and leave none to load `A` and `B` into.",
    },
)


class Limits(NamedTuple):
    """The most that a schedule may cost. The first two are for each full vector of products."""

    arithmetic: float
    loads_and_stores: float
    lines: int
    may_pack: bool = False


def _judge(make: Callable[[], loops.Tensor], limits: Limits, steps: Steps, lanes: int) -> None:
    tensor = make()
    schedule = apply_steps(steps, tensor, lanes)
    last = schedule.loops[-1]
    require(limits.may_pack or not schedule.packed, "Change only the loops. `pack` is for step 4.")
    fewest = prod(axis.extent for axis in (*tensor.axes, *tensor.reduce_axes)) / lanes
    scaled = limits.arithmetic * fewest, limits.loads_and_stores * fewest, limits.lines
    most = [round(limit, -5) for limit in scaled]
    found = counts(schedule, lanes)
    over = [name for name, n, limit in zip(HEADER, found, most, strict=True) if n > limit]
    if over:
        kernel = lowered(schedule)
        message = f"It is over the limit for {', and for '.join(over).lower()}."
        if "Loads and stores" in over and (apart := costs.gathered(kernel.stages[-1])):
            message += f" The lanes of `{last.var.name}` are not neighbours in `{apart[0]}`."
        elif over == ["Loads and stores"] and limits.loads_and_stores < 2:
            message += _about_the_sums(schedule, lanes)
        raise Wrong(message, _side_by_side(found, most), {"Your loops": str(kernel)})


def _about_the_sums(schedule: loops.Schedule, lanes: int) -> str:
    """Say why a tile makes too many loads and stores."""
    tile = [loop for loop in schedule.tile if loop.var.extent > 1]
    for loop in tile:
        if loop.kind == "range":
            return f" `{loop.var.name}` is a loop inside the sum, so `total` stays in memory."
    steps = [cost_model.steps_of(loop, lanes) for loop in tile]
    if (wanted := registers_for(steps)) > cost_model.REGISTERS:
        return f" The tile needs {wanted} registers, and there are {cost_model.REGISTERS}."
    return f" Each load feeds too few multiply-adds, with {plural(prod(steps), 'sum')} in the tile."


def _side_by_side(found: Sequence[int], most: Sequence[float]) -> Mapping[str, str]:
    return {
        name: f"{n:,}" + (f"\nLimit: {limit:,.0f}" if limit < inf else "")
        for name, n, limit in zip(HEADER, found, most, strict=True)
    }


def _check(word: str, answer: str, make: Callable[[], loops.Tensor], limits: Limits) -> Check:
    judge = partial(_judge, make, limits)
    return Check(f"make_it_fast.{word}", answer, judge, LANES, show="lanes = {}".format)


check_order = _check("order", "in_order", product, Limits(inf, inf, 20_000_000))
check_vectors = _check("vectors", "with_vectors", product, Limits(1.25, 3.5, 20_000_000))
check_registers = _check("registers", "in_registers", product, Limits(1.25, 0.9, 20_000_000))
check_pack = _check("pack", "packed", product, Limits(1.25, 1.0, 2_500_000, may_pack=True))
check_convolution = _check(
    "convolution", "convolve", convolution, Limits(1.4, 1.3, 10_000_000, may_pack=True)
)
