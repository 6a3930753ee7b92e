"""Counting what loops cost, on a made-up CPU, so that a schedule gets one verdict everywhere.

`count` reads the loops without running them, so it takes any size, but is an estimate. It takes
each store with its loops as if it were alone, and counts a step that a guard would skip.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import takewhile
from math import ceil, gcd, prod
from typing import NamedTuple

import numpy as np

from minitvm.arrays import Array
from minitvm.loops.linear import Linear, flat_index, linear_form
from minitvm.loops.scalars import Apply, Const, Var
from minitvm.loops.schedule import Loop
from minitvm.loops.statements import Block, For, If, Stage, Store
from minitvm.loops.tensors import Load, loads
from minitvm.native.schedules import registers_for

REGISTERS = 16
PAGE_BYTES = 4096


class Cache(NamedTuple):
    """Line number n can be kept only in the set `n % sets`, which has room for `ways` lines."""

    sets: int
    ways: int
    line_bytes: int = 64
    stagger: int = 0
    """How many sets apart one array and the next begin."""


class Counts(NamedTuple):
    """Instructions of two kinds, and cache lines. A store's whole formula counts as one."""

    arithmetic: int
    loads_and_stores: int
    lines: int


def count(
    stages: Iterable[Stage], cache: Cache, lanes: int = 1, unwritten: Container[str] = ()
) -> Counts:
    """Estimate the cost of a kernel's stages, on a CPU whose vectors hold `lanes` elements.

    An array whose name is in `unwritten` has one page of memory behind all of its own.
    """
    total = np.zeros(3)
    for stage in stages:
        for loops, store in stores(stage.body, []):
            written = store.tensor[store.indices]
            assert isinstance(written, Load)
            elements = dict.fromkeys([written, *loads(store.value)])
            places = [Place.of(each, each.tensor.name in unwritten) for each in elements]
            updates = written in set(loads(store.value))
            total += *_instructions(loops, places, updates, lanes), _lines(loops, places, cache)
    return Counts(*map(round, total))


def stores(block: Block, around: list[For]) -> Iterator[tuple[list[For], Store]]:
    """Yield each store that runs, with the loops of several steps round it, outermost first."""
    for statement in block:
        match statement:
            case For(var, _, body) if var.extent:
                yield from stores(body, [*around, statement] if var.extent > 1 else around)
            case If(_, body):
                yield from stores(body, around)
            case Store():
                yield around, statement


class Place(NamedTuple):
    """An element such as `B[k, j]`. `strides` says how many bytes it moves with each loop.

    With an `uneven` loop, such as that of `B[k, j // 2]`, this is only true on average.
    """

    strides: dict[Var, int]
    uneven: set[Var]
    size: int
    is_one_page: bool

    @classmethod
    def of(cls, element: Load, is_one_page: bool = False) -> "Place":
        offset = flat_index(element.tensor.shape, element.args)
        size = np.dtype(element.dtype).itemsize
        strides = {var: round(abs(n) * size) for var, n in _slopes(offset).items()}
        uneven = {
            var for term in offset.terms if not isinstance(term, Var) for var in term.variables
        }
        return cls(strides, uneven, size, is_one_page)

    def has_neighbours(self, var: Var) -> bool:
        """Tell whether a loop goes from one element to the very next."""
        return self.strides[var] == self.size and var not in self.uneven

    def instructions(self, written_out: Sequence[For], lanes: int) -> int:
        """Count the loads for one pass through unrolled and vectorized loops.

        Steps that want the same element share a load. Only neighbours can be loaded as a vector.
        """
        return prod(
            steps_of(loop, lanes if self.has_neighbours(loop.var) else 1)
            for loop in written_out
            if loop.var in self.strides
        )

    def starts(self, loops: Sequence[For], line_bytes: int) -> range:
        """List the places within a line at which some loops can leave the element."""
        return range(0, line_bytes, gcd(line_bytes, *[self.strides.get(x.var, 0) for x in loops]))

    def lines(self, loops: Sequence[For], start: int, line_bytes: int) -> Array:
        """List the numbers of the lines that some loops touch, from the byte `start` on."""
        moves = [(self.strides.get(loop.var, 0), loop.var.extent) for loop in loops]
        # Taking the moves by whole lines last keeps the arrays small.
        offsets = _reach(np.array([start]), [(by, n) for by, n in moves if by % line_bytes])
        whole = [(by // line_bytes, n) for by, n in moves if by and by % line_bytes == 0]
        lines = _reach(_distinct(offsets // line_bytes), whole)
        return _distinct(lines % (PAGE_BYTES // line_bytes)) if self.is_one_page else lines


def _slopes(index: Linear) -> dict[Var, float]:
    """Estimate how far an index moves with each step of each loop."""
    slopes: dict[Var, float] = defaultdict(float)
    for term, multiple in index.terms.items():
        own: dict[Var, float] = dict.fromkeys(term.variables, 1)  # Also for an index from a table.
        match term:
            case Apply("//", args=(inner, Const(by))) if by > 0:
                own = {var: n / by for var, n in _slopes(linear_form(inner, {})).items()}
            case Apply("%", args=(inner, Const(by))):
                own = _slopes(linear_form(inner, {}))  # A loop that wraps round gets nowhere.
                own = {var: n * (abs(n) * (var.extent - 1) < by) for var, n in own.items()}
        for var, slope in own.items():
            slopes[var] += multiple * slope
    return slopes


def _reach(starts: Array, moves: Iterable[tuple[int, int]]) -> Array:
    for stride, steps in moves:
        starts = _distinct(np.add.outer(np.arange(steps) * stride, starts).ravel())
    return starts


def _distinct(numbers: Array) -> Array:
    return np.flatnonzero(np.bincount(numbers))


def steps_of(loop: For | Loop, lanes: int) -> int:
    """Count a loop's steps. A vectorized one takes a step for each register that it fills."""
    return ceil(loop.var.extent / lanes) if loop.kind == "vectorized" else loop.var.extent


def _instructions(
    loops: list[For], places: list[Place], updates: bool, lanes: int
) -> tuple[int, int]:
    """Count arithmetic, and loads and stores. The first place is written, and read if `updates`.

    A value that stays the same all through the innermost real loops is loaded before them and
    stored after them, if there are registers enough. If not, the sums go to memory at every step.
    """
    written_out = [*takewhile(lambda loop: loop.kind in ("unrolled", "vectorized"), loops[::-1])]
    real = loops[: len(loops) - len(written_out)]
    arithmetic = prod(steps_of(loop, lanes) for loop in loops)
    widths = [place.instructions(written_out, lanes) for place in places]
    stays = [bool(real) and real[-1].var not in place.strides for place in places]
    tile = [steps_of(loop, lanes) for loop in written_out[::-1] if loop.var in places[0].strides]
    fits = registers_for(tile) + sum(np.compress(stays[1:], widths[1:])) <= REGISTERS
    moved = []
    for place, width in zip(places, widths, strict=True):
        outside = list(real)
        while fits and outside and outside[-1].var not in place.strides:
            outside.pop()
        moved.append(width * prod(loop.var.extent for loop in outside))
    sums = moved[0] if fits else max(moved[0], arithmetic)
    return arithmetic, sums * (1 + updates) + sum(moved[1:])


def _lines(loops: list[For], places: list[Place], cache: Cache) -> float:
    """Count the lines fetched, working from the innermost loop outwards.

    If what one step of a loop touches fits in the cache, the next step finds it there, so the loop
    fetches each of its lines once. If not, every step starts afresh. It may also fit in part.
    """
    fetched, kept = 0.0, 1.0
    for depth in range(len(loops), -1, -1):
        touched, fitting = np.mean(_footprints(loops[:depth], loops[depth:], places, cache), axis=0)
        steps = loops[depth].var.extent if depth < len(loops) else 1
        fetched = kept * touched + (1 - kept) * steps * fetched
        kept = fitting / touched
    return fetched


def _footprints(
    outer: list[For], inner: list[For], places: list[Place], cache: Cache
) -> list[tuple[int, int]]:
    """Count the lines that the inner loops touch, and how many of those fit in the cache.

    There is a pair for each start within a line: 12 floats may lie in one line, or across two.
    """
    choices = [
        [
            number * cache.stagger + place.lines(inner, start, cache.line_bytes)
            for start in place.starts(outer, cache.line_bytes)
        ]
        for number, place in enumerate(places)
    ]
    found = []
    for n in range(max(map(len, choices))):
        lines = np.concatenate([each[n % len(each)] for each in choices])
        crowds = np.bincount(lines % cache.sets)
        found.append((len(lines), crowds[crowds <= cache.ways].sum()))
    return found
