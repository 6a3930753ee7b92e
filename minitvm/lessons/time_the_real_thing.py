"""Lesson 30: a tuner timed schedules on arrays that were never written, and chose a slow one."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from math import ceil
from random import Random
from statistics import geometric_mean
from typing import Any

import numpy as np
from hypothesis import strategies as st

from minitvm import loops, views
from minitvm.arrays import Array
from minitvm.lessons.checker import Check, Pin, Report, require, try_out
from minitvm.lessons.questions import ask
from minitvm.lessons.schedule_a_loop import lowered
from minitvm.loops.kernel import allocate
from minitvm.loops.llvm.cpus import find_cpu
from minitvm.native import cost_model
from minitvm.views.timing import Measured, best_times, ms

PAGE, LINE = cost_model.PAGE_BYTES // 4, 16
"""The floats in a page of memory, and in a cache line."""

SIZES = [8 * 4096, 1024 * 4096]
"""The floats in the tuner's inputs. An eighth of the weights stands for all, to spare memory."""

FETCH = 20
"""Fetching a line costs as much as so many instructions."""


class Floats:
    """An array on a made-up computer. It keeps no numbers, only which pages have been written."""

    def __init__(self, size: int) -> None:
        self.size, self.written = size, np.zeros(-(-size // PAGE), bool)

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<{self.size:,} floats>"

    def __setitem__(self, index: Any, value: Any) -> None:
        places = range(self.size)[slice(None) if index is ... else index]
        places = places if isinstance(places, range) else range(places, places + 1)
        # Steps of up to a page leave no page out, so there is no need to take them all.
        some = [*places[:: max(PAGE // abs(places.step), 1)], *places[-1:]]
        self.written[np.array(some, "int64") // PAGE] = True

    def fill(self, value: float) -> None:
        self[:] = value

    def copy(self) -> "Floats":
        new = Floats(self.size)
        new[:] = self
        return new


empty = zeros = Floats
Maker = Callable[[list[int]], list[Floats]]


def before(sizes: list[int]) -> list[Floats]:
    return [empty(size) for size in sizes]


def after(sizes: list[int]) -> list[Floats]:
    arrays = [empty(size) for size in sizes]
    return [array.copy() for array in arrays]


def lines(arrays: Iterable[Floats]) -> int:
    """Count the different cache lines of real memory that lie behind some arrays."""
    arrays = list(arrays)
    require(all(isinstance(x, Floats) for x in arrays), "Give `lines` a list of arrays.")
    own = of_zeros = 0
    for array in set(arrays):
        in_page = -(-np.minimum(array.size - np.arange(0, array.size, PAGE), PAGE) // LINE)
        own += in_page[array.written].sum()
        of_zeros = in_page[~array.written].max(initial=of_zeros)
    return int(own + of_zeros)


def _schedules(lanes: int) -> dict[str, loops.Schedule]:
    """Make the four candidates, for a layer of 34 million weights and 8 tokens."""
    x, w = (loops.placeholder((n, 4096), "float32", name) for n, name in [(8, "X"), (8192, "W")])
    k = loops.reduce_axis(4096, name="k")
    y = loops.compute((8, 8192), lambda i, j: loops.sum(x[i, k] * w[j, k], axis=k), name="Y")

    def tiled(rows: int, columns: int, *outer: str) -> loops.Schedule:
        s = loops.Schedule(y).split("i", rows).split("j", columns).split("k", lanes)
        s = s.reorder(*outer, "k_outer", "i_inner", "j_inner", "k_inner")
        return s.unroll("i_inner").unroll("j_inner").vectorize("k_inner")

    return {
        **{f"{n} × 4 tiles, tokens outermost": tiled(n, 4, "i_outer", "j_outer") for n in (1, 2)},
        **{f"{n} × 1 tiles, weights outermost": tiled(n, 1, "j_outer", "i_outer") for n in (1, 2)},
    }


@cache
def _costs(*unwritten: str) -> list[int]:
    kernels = map(lowered, _schedules(8).values())
    counts = [cost_model.count(x.stages, cost_model.Cache(1024, 8), 8, unwritten) for x in kernels]
    return [x.arithmetic + x.loads_and_stores + FETCH * x.lines for x in counts]


def tune(make_arrays: Maker) -> views.Panel | Report:
    """Measure each candidate on the arrays that a function makes, and choose the cheapest."""
    arrays = try_out(lambda: _made(make_arrays, SIZES))
    if isinstance(arrays, Report):
        return arrays
    unwritten = [name for name, x in zip("XW", arrays, strict=True) if x.written.mean() < 0.5]
    measured, real = _costs(*unwritten), _costs()
    chosen, best = np.argmin(measured), np.argmin(real)
    rows = [
        [f"{cost / 1e6:.0f} million" for cost in pair] for pair in zip(measured, real, strict=True)
    ]
    marks = {(int(chosen), 0): ("marked", "chosen"), (int(best), 1): ("marked", "the cheapest")}
    loss = f"The tuner's choice really costs {real[chosen] / real[best]:.1f} times the cheapest."
    return views.column(
        views.table(rows, marks, header=["Cost in the tuner", "Real cost"], index=_schedules(8)),
        views.text(*(("The tuner chose well.", "good") if chosen == best else (loss, "bad"))),
    )


def race() -> views.Panel:
    """Time the candidates as machine code, on arrays that were never written and on filled ones."""
    schedules = _schedules(find_cpu().lanes("float32"))
    kernels = [loops.build(lowered(schedule)) for schedule in schedules.values()]
    fresh, filled = ([allocate(x) for x in kernels[0].loops.inputs] for _ in range(2))
    for array in filled:
        array.fill(1)
    runs = [partial(kernel, *arrays) for kernel in kernels for arrays in (fresh, filled)]
    times = np.reshape(best_times(*runs, patience=1), (-1, 2))
    marks = {(int(row), n): ("marked", "fastest") for n, row in enumerate(times.argmin(axis=0))}
    rows, header = [map(ms, pair) for pair in times], ["Never written", "Filled"]
    table = views.table(rows, marks, header=header, index=schedules)
    return Measured(table, "Times on this machine, on arrays never written and on filled ones")


def investigate() -> views.View:
    """Write to the start of an array, and see which memory is behind each of its pages."""

    def draw(maker: str, count: int) -> views.Panel:
        array = Floats(5 * PAGE)
        array[:count] = 1
        rows = [["a page of its own" if x else "the one page of zeros"] for x in array.written]
        marks = {(n, 0): "good" if x else "marked" for n, x in enumerate(array.written)}
        index = [f"a[{n * PAGE}:{(n + 1) * PAGE}]" for n in range(5)]
        return views.column(
            views.listing(f"a = lesson.{maker}({array.size})\na[:{count}] = 1"),
            views.table(rows, marks, header=["The memory behind it"], index=index),
            f"Reading all of `a` fetches {lines([array])} different cache lines.",
        )

    return views.explore(
        draw,
        maker=views.choice("Made by", ["empty", "zeros"]),
        count=views.slider("Elements written", [0, 1, 1024, 1025, 3072, 4096, 4097, 5120]),
    )


predict = ask(
    "On Linux, we make 128 MiB with `np.zeros` and 128 MiB with `np.ones`. Then we time `max()` "
    "on each, several times over. Which is faster?",
    {
        "They take the same time": "It would seem so, since they carry out the very same "
        "instructions. But run the next cell.",
        "The zeros": "Yes, by a factor of two or more on our machine. Run the next cell for yours.",
        "The ones": "No, and not because either number is easier to compare. Run the next cell.",
    },
)

read_source = ask(
    "`HEATS` is `[(3, 1.1), (15, 0.97), (45, 0.97)]`. A candidate has just taken 0.95 of the best "
    "time, over 15 rounds. Why race it again?",
    {
        "To warm the caches": "No. Each timed run has a run before it, in every race.",
        "To see that its result is right": "No. That was settled before the first race.",
        "It may have been lucky": "Yes. Try enough schedules that are no better, and one of them "
        "will look better. A fresh race owes nothing to the luck that picked it out.",
    },
)


def _writing(index: slice, count: int | None = None) -> Maker:
    """Return a maker that writes a part of each array, or of the first `count` arrays."""

    def make(sizes: list[int]) -> list[Floats]:
        arrays = before(sizes)
        for array in arrays[:count]:
            array[index] = 1
        return arrays

    return make


check_pin = Pin(
    "time_the_real_thing.pin",
    "honest",
    lambda version, test: test(version),
    after,
    {
        "the version before the commit": before,
        "one that mends only the first array": _writing(slice(None), 1),
        "one that mends only the first 10,000 elements of each": _writing(slice(10_000)),
        "one that hands out the same array for two inputs of one size": lambda sizes: [
            *map(cache(lambda size: empty(size).copy()), sizes)
        ],
    },
)


def _made(make_arrays: Maker, sizes: list[int]) -> list[Floats]:
    arrays = make_arrays(list(sizes))
    fits = isinstance(arrays, list | tuple) and all(isinstance(x, Floats) for x in arrays)
    require(fits, "Return a list of the made-up computer's arrays.", your_result=arrays)
    require([*map(len, arrays)] == sizes, "Make an array of each size.", your_result=arrays)
    return arrays


def _judge(make_arrays: Maker, sizes: list[int]) -> None:
    arrays = _made(make_arrays, sizes)
    require(len(set(arrays)) == len(arrays), "Two inputs are one array, and so share their lines.")
    for number, array in enumerate(arrays):
        start = PAGE * array.written.argmin()
        message = f"In array {number}, the page from element {start} on is still the page of zeros."
        require(array.written.all(), message)


check = Check(
    "time_the_real_thing.fix",
    "make_arrays",
    _judge,
    [[1024], [4096], [1025], [2048, 3000], [2048, 2048], [1, 50_000, 7, 7], [], SIZES],
    st.lists(st.integers(1, 9_000), max_size=4),
    show="sizes = {}".format,
)

KNOBS = {
    "rows": [1, 2, 4, 8, 16],
    "vectors": [1, 2, 4, 8],
    "lanes": [1, 2, 4, 8, 16],
    "unroll": [1, 2, 4, 8],
    "depth": [4, 16, 64, 256, 1024],
    "columns": [16, 64, 256, 1024],
}
TRIALS, PROBLEMS, GOAL = 60, 100, 1.25


@cache
def _landscape(problem: int) -> Array:
    """Work out the cost of every choice, for a product and a CPU that `problem` makes up.

    Tiles of `rows` × `vectors` finish one block of `depth` × `columns` weights at a time.
    """
    sizes = [1, 3, 8, 50, 400], [10, 60, 250, 1000, 3000], [4, 60, 250, 1000]
    cpus = [16, 32], [4, 8, 16], [2**n for n in range(14, 20)]
    m, n, k, registers, widest, cache_bytes = map(Random(problem).choice, [*sizes, *cpus])
    knobs = np.meshgrid(*[np.array(x, float) for x in KNOBS.values()], indexing="ij")
    rows, vectors, lanes, unroll, depth, columns = knobs
    row_tiles, blocks, layers = np.ceil(m / rows), np.ceil(n / columns), np.ceil(k / depth)
    width = vectors * np.ceil(lanes / widest)  # A vector that is too long takes several registers.
    sums = rows * width
    spilled = 2 * sums * (sums + width + 1 > registers)
    step = sums + rows + width + spilled + 4 / unroll  # The last is the loop's own counting.
    tiles = row_tiles * blocks * np.ceil(columns / (lanes * vectors)) * layers
    instructions = tiles * (np.ceil(depth / unroll) * unroll * step + 2 * sums)
    weights = k * n * np.where(4 * depth * columns <= cache_bytes, 1, row_tiles)
    return np.asarray(instructions + FETCH * (m * k * blocks + m * n * layers + weights) / LINE)


def cost_of(problem: int, choice: Any) -> int:
    """Look up what a choice, which has a value for each knob, costs in one of the problems."""
    is_whole = isinstance(choice, dict) and choice.keys() == KNOBS.keys()
    require(is_whole, "A choice is a dict, with the name of each knob as a key.", yours=choice)
    for knob, values in KNOBS.items():
        require(choice[knob] in values, f"`{knob}` has to be one of {values}.", yours=choice)
    return int(_landscape(problem)[tuple(KNOBS[x].index(choice[x]) for x in KNOBS)])


def score(search: Callable[..., Any]) -> float:
    """Run a search on each problem. Return how its choices' costs compare with the least."""

    def ratio(problem: int) -> float:
        tried = []

        def cost(choice: Any) -> int:
            tried.append(cost_of(problem, choice))
            require(len(tried) <= TRIALS, f"You call `cost` more than {TRIALS} times.")
            return tried[-1]

        knobs = {knob: list(values) for knob, values in KNOBS.items()}
        found = cost_of(problem, search(knobs, cost, TRIALS, Random(-1 - problem)))
        require(found <= min(tried, default=found), "You return a worse choice than one you tried.")
        return found / int(_landscape(problem).min())

    return ceil(100 * geometric_mean(map(ratio, range(PROBLEMS)))) / 100


def _judge_search(search: Callable[..., Any], _: None) -> None:
    found = score(search)
    message = f"Your choices cost {found} times the least, and the goal is {GOAL}. "
    require(found <= GOAL, message + "A search has to look widely, and to use what it has found.")


check_transfer = Check("time_the_real_thing.transfer", "search", _judge_search)
