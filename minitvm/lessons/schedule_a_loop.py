"""Lesson 22, a primer: the order of a loop nest's visits, and the cache lines that it fetches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from minitvm import loops, views
from minitvm.arrays import Array
from minitvm.errors import Error
from minitvm.lessons import costs
from minitvm.lessons.checker import Check, Report, Wrong, compare, require, try_out
from minitvm.lessons.questions import ask
from minitvm.loops.checked import Access
from minitvm.loops.kernel import allocate
from minitvm.loops.tensors import loads
from minitvm.native import cost_model
from minitvm.views.drawing import Box, Drawing, Label, svg
from minitvm.views.states import STATES
from minitvm.views.timing import beside_counts, best_times

Steps = Callable[..., loops.Schedule]
"""Takes a plain schedule, and returns a better one."""

CACHE = cost_model.Cache(sets=1, ways=512)
TOY_CACHE = cost_model.Cache(sets=1, ways=8, line_bytes=16)
MOST_LINES = 600_000

_SIDE, _PER_LINE, _CELL = 8, TOY_CACHE.line_bytes // 4, 40
_FARTHEST = 9


def square(side: int, transposed: bool) -> loops.Tensor:
    """Return the compute that transposes a square array, or else the one that doubles it."""
    a = loops.placeholder((side, side), "float32", name="A")
    return loops.compute(a.shape, lambda i, j: a[j, i] if transposed else a[i, j] * 2, name="B")


def lowered(schedule: loops.Schedule) -> loops.Kernel:
    """Lower a schedule, with whatever it reads as the inputs."""
    return loops.lower(schedule, [*dict.fromkeys(load.tensor for load in loads(schedule.body))])


def apply_steps(steps: Steps, tensor: loops.Tensor, *args: int) -> loops.Schedule:
    """Call a learner's function on a tensor's plain schedule, and check what comes back."""
    schedule = steps(loops.Schedule(tensor), *args)
    message = "Return the schedule that you were given, after your steps. Each makes a new one."
    fits = isinstance(schedule, loops.Schedule) and schedule.tensor is tensor
    require(fits, message, your_result=schedule)
    return schedule


def ready_to_run(kernel: loops.Kernel) -> Callable[[], object]:
    """Compile a kernel, and give it inputs that start on a cache line, as the counts assume."""
    arrays = [allocate(tensor) for tensor in kernel.inputs]
    for array in arrays:
        array.fill(1)
    return partial(loops.build(kernel), *arrays)


def race(tensor: loops.Tensor, rivals: Mapping[str, Steps]) -> views.Panel | Report:
    """Count the lines that each schedule fetches, and time it as machine code."""
    kernels = try_out(lambda: [lowered(apply_steps(each, tensor)) for each in rivals.values()])
    if isinstance(kernels, Report):
        return kernels
    seconds = best_times(*map(ready_to_run, kernels), patience=0.3)
    lines = [[cost_model.count(kernel.stages, CACHE).lines] for kernel in kernels]
    return beside_counts(
        dict(zip(rivals, seconds, strict=True)),
        dict(zip(rivals, lines, strict=True)),
        ["Lines fetched"],
    )


@dataclass(frozen=True, repr=False)
class _Grid(views.Panel):
    """A toy array. Its `cells` hold step numbers, and a frame goes round each cache line."""

    cells: Mapping[tuple[int, ...], str]
    cached: Sequence[int] = ()

    def drawing(self, width: float) -> Drawing:
        page = Drawing(_SIDE * _CELL + 8, _SIDE * 28)
        for row, column in np.ndindex(_SIDE, _SIDE):
            x, y = 1 + column * _CELL + column // _PER_LINE * 6, 1 + row * 28
            if column % _PER_LINE == 0:
                held = (row * _SIDE + column) // _PER_LINE in self.cached
                look, border, tint = ("good", 2.5, 16) if held else ("faint", 1, 0)
                page.shapes.append(Box(x, y, _PER_LINE * _CELL, 24, STATES[look], 4, border, tint))
            words = self.cells.get((row, column), "·")
            if words.startswith("◆"):
                page.shapes.append(Box(x + 3, y + 3, _CELL - 6, 18, STATES["marked"], 3, 0, 35))
            page.shapes.append(Label(x + _CELL / 2, y + 12, words, centred=True))
        return page

    def html(self) -> str:
        return svg(self.drawing(0), self.summary())

    def summary(self) -> str:
        rows = [[self.cells.get((i, j), "·") for j in range(_SIDE)] for i in range(_SIDE)]
        held = [f"Lines in the cache: {sorted(self.cached)}"] if self.cached else []
        return "\n".join([*["".join(f"{words:>4}" for words in row) for row in rows], *held])


def _log(schedule: loops.Schedule) -> list[Access]:
    log: list[Access] = []
    lowered(schedule).run(np.zeros((_SIDE, _SIDE), "float32"), log=log)
    return log


def _picture(log: list[Access], with_cache: bool = False) -> views.Panel:
    """Draw the accesses so far. Each step makes two: it reads `A`, and then writes `B`."""
    fetched = costs.fetches(log, TOY_CACHE)
    latest = dict.fromkeys((x.name, x.offset // TOY_CACHE.line_bytes) for x in reversed(log))
    held = [*latest][: TOY_CACHE.ways] if with_cache else []
    grids, titles = [], []
    for first, name in enumerate("AB"):
        visits = enumerate(zip(log[first::2], fetched[first::2], strict=True), 1)
        cells = {access.indices: "◆" * missed + str(step) for step, (access, missed) in visits}
        grids.append(_Grid(cells, [line for array, line in held if array == name]))
        titles.append(f"{name}, lines fetched: {sum(fetched[first::2])}")
    key = {"marked": "this step had to fetch the line"}
    return views.column(views.row(*grids, titles=titles), views.legend(key))


def walk() -> views.View:
    """Step through `B = A * 2` on a toy, by rows or by columns, and show what the cache holds."""
    plain = loops.Schedule(square(_SIDE, transposed=False))
    logs = {"By rows": _log(plain), "By columns": _log(plain.reorder("j", "i"))}

    def draw(order: str, step: int) -> views.Panel:
        log = logs[order][: 2 * step]
        how = "has to be fetched" if costs.fetches(log, TOY_CACHE)[-2] else "is in the cache"
        sentence = f"Step {step} reads `A{list(log[-2].indices)}`, whose line {how}."
        return views.column(sentence, _picture(log, with_cache=True))

    steps = views.slider("Step", range(1, _SIDE**2 + 1), 6, play=True)
    return views.explore(draw, order=views.choice("Order", logs.keys()), step=steps)


def tiles() -> views.View:
    """Show the order in which a toy transpose visits its elements, for each size of block."""

    def draw(height: int, width: int) -> views.Panel:
        schedule = loops.Schedule(square(_SIDE, transposed=True))
        schedule = schedule.split("i", height).split("j", width).reorder("j_outer", "i_inner")
        log = _log(schedule)
        total = f"Lines fetched in all: {sum(costs.fetches(log, TOY_CACHE))}."
        return views.column(total, _picture(log))

    sizes = range(1, _SIDE + 1)
    return views.explore(
        draw,
        height=views.slider("Block height", sizes, 2),
        width=views.slider("Block width", sizes, 2),
    )


predict = ask(
    "How will the two compare as machine code?",
    {
        "They take about the same time": "They do the same arithmetic, so that is a fair guess. "
        "But arithmetic is not all that a CPU waits for. Run the next cell.",
        "Going by rows is several times faster": "Yes, on any usual CPU. Run the next cell to see "
        "by how much on yours.",
        "Going by columns is several times faster": "That would be so in Fortran, which stores an "
        "array column by column. NumPy and minitvm store it row by row. Run the next cell.",
    },
)


read_source = ask(
    "`reorder` has nothing like your `may_reorder`. Why is it safe without?",
    {
        "A later pass mends a wrong order": "A pass sees only the loops that we give "
        "it. It cannot know that we meant anything else.",
        "A compute cannot read the tensor that it defines": "Yes. `B` does not exist yet while its "
        "formula is being written, so no element of `B` can wait for another. Only the steps of a "
        "sum share an element, and their order changes nothing but the rounding.",
        "The checked run would catch a wrong order": "It catches a read of a cell that nobody "
        "wrote. In our example every cell had a value, only the wrong one. Besides, machine code "
        "is made without a checked run.",
    },
)


def _judge_fetches(candidate: Any, case: tuple[list[int], int]) -> None:
    addresses, room = case
    log = [Access("read", "memory", (), address) for address in addresses]
    fetched = costs.fetches(log, cost_model.Cache(1, room))
    story = ", ".join(f"{a // 64}{'◆' * f}" for a, f in zip(addresses, fetched, strict=True))
    told = f" The lines used are {story}, where ◆ marks a fetch." if 0 < len(log) <= 30 else ""
    compare(sum(fetched), candidate(addresses, room), f"The count is wrong.{told}")


def _judge_tile(candidate: Steps, _: None) -> None:
    schedule = apply_steps(candidate, square(2000, transposed=True))
    kernel = lowered(schedule)
    lines = cost_model.count(kernel.stages, CACHE).lines
    message = f"It fetches about {lines + -lines % 1000:,} lines, and the limit is {MOST_LINES:,}. "
    axes = [name[0] for name in schedule.names]
    if axes in (sorted(axes), sorted(axes, reverse=True)):
        message += "These loops finish a whole row or column before they start the next."
    else:
        message += "Do the innermost loops use whole lines, and few enough to stay in the cache?"
    require(lines <= MOST_LINES, message, your_loops=kernel)


def in_place(offset: Sequence[int], order: Sequence[int]) -> Array:
    """Run `X[p] = X[p + offset] + 1` on zeros, for each p whose `p + offset` is in the array.

    `order` lists the axes from the outermost loop to the innermost.
    """
    if max(map(abs, offset)) > _FARTHEST:
        raise Error(f"The offset {offset} is too large to run. Work it out from the numbers alone.")
    x = np.zeros([2 * abs(distance) + 1 for distance in offset], "int32")
    for counters in product(*[range(x.shape[axis]) for axis in order]):
        here = tuple(counters[list(order).index(axis)] for axis in range(x.ndim))
        there = tuple(p + distance for p, distance in zip(here, offset, strict=True))
        if all(0 <= p < extent for p, extent in zip(there, x.shape, strict=True)):
            x[here] = x[there] + 1
    return x


def _judge_legal(candidate: Any, case: tuple[tuple[int, ...], tuple[int, ...]]) -> None:
    (offset, order), said = case, candidate(*case)
    require(isinstance(said, bool | np.bool_), "Return `True` or `False`.", your_result=said)
    near = tuple(max(-3, min(distance, 3)) for distance in offset)  # It has the same answer.
    old, new = (in_place(near, each).squeeze() for each in (sorted(order), order))
    if said != np.array_equal(old, new):
        truth = "changes the result" if said else "gives the same result"
        results = {"In the first order": str(old), "In the new order": str(new)}
        raise Wrong(
            f"You return `{said}`, but the new order {truth}.", results if near == offset else {}
        )


def _show_reorder(case: tuple[tuple[int, ...], tuple[int, ...]]) -> str:
    offset, order = case
    names = "ijklmnopqrst"[: len(order)]
    moved = [f"{x} {'-+'[d > 0]} {abs(d)}" if d else x for x, d in zip(names, offset, strict=True)]
    return (
        f"may_reorder({offset}, {order})\nX[{', '.join(names)}] = X[{', '.join(moved)}] + 1, "
        f"with the loops in the order {', '.join(names[axis] for axis in order)}"
    )


def _swap(rank: int, a: int, b: int, along_b: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Swap two of many loops, for a neighbour that differs only along those two."""
    offset = tuple({a: -1, b: along_b}.get(axis, 0) for axis in range(rank))
    return offset, tuple({a: b, b: a}.get(axis, axis) for axis in range(rank))


_TRACES = [
    ([0], 1),
    ([0, 4, 60, 64], 1),
    ([0, 64, 0], 1),
    ([0, 64, 0], 2),
    ([0, 64, 128, 0], 2),
    ([0, 64, 0, 128, 0], 2),
    ([0, 64, 0, 128, 64], 2),
    ([0, 64, 64, 64, 0], 2),
    ([60, 64, 127, 128, 191], 4),
    ([63, 0, 6400, 6463], 1),
    ([], 2),
    ([0, 2**32, 2**60, 2**60 - 1, 2**60 + 63, 0], 4),
    ([0, *[64] * 100, 0], 2),
    *[([*range(0, 64 * (room + 1), 64), 64, 0], room) for room in (20, 600)],
]
_REORDERS = [
    *[(offset, (1, 0)) for offset in [(-1, 0), (-1, 1), (1, -1), (0, 0), (-1, -1), (0, 1), (1, 1)]],
    *[(offset, (0, 1)) for offset in [(-1, 1), (1, -1), (0, -1)]],
    *[(offset, (1, 0)) for offset in [(-1, -2), (2, 1), (-2, 1), (3, -2)]],
    *product(product((0, -1, 1), repeat=3), permutations(range(3))),
    *product([(0, 0, -1, 1), (0, 1, -1, 2), (1, 1, 1, -1)], permutations(range(4))),
    *[(offset, (1, 0)) for offset in [(1, -5000), (-5000, -1), (1, -(10**18))]],
    *[((distance,), (0,)) for distance in (-1, 0, 1)],
    *[_swap(rank, *pair, 1) for rank in (5, 12) for pair in combinations(range(rank), 2)],
    *[_swap(5, *pair, -1) for pair in combinations(range(5), 2)],
]

check_fetches = Check(
    "schedule_a_loop.fetches",
    "count_fetches",
    _judge_fetches,
    _TRACES,
    st.tuples(st.lists(st.integers(0, 400), max_size=30), st.integers(1, 5)),
    show=lambda case: f"room = {case[1]}\naddresses = {case[0]}",
)
check_tile = Check("schedule_a_loop.tile", "tiled", _judge_tile)
check_legal = Check(
    "schedule_a_loop.legal", "may_reorder", _judge_legal, _REORDERS, show=_show_reorder
)
