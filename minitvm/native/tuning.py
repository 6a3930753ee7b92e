"""A search for a faster schedule, which times each candidate on this machine."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import Error, LimitError
from minitvm.loops import Schedule, Tensor
from minitvm.loops.kernel import allocate
from minitvm.native.kernels import NativeKernel
from minitvm.native.tables import as_text
from minitvm.native.tilings import Tiling
from minitvm.progress import progress_bar

HEATS = [(3, 1.1), (15, 0.97), (45, 0.97)]
"""Rounds to time, and the share of the best time that a candidate may take in them. It has to pass
each heat afresh, since among many candidates some will look fast by chance."""

LARGEST_CACHE = 2**26
"""Bytes which, once read, have pushed all others out of most CPUs' caches."""

BEST = "best so far"


class Trial(NamedTuple):
    """A schedule that was tried. `ratio` is its time over that of the one that we began with."""

    schedule: Schedule
    ratio: float
    verdict: str = ""


class Trials(list[Trial]):
    """What a search tried for one `stage`, in order. It prints as a table."""

    def __init__(self, stage: str = "") -> None:
        self.stage = stage

    @property
    def winner(self) -> Trial:
        """The last trial that was the best so far."""
        return [trial for trial in self if trial is self[0] or trial.verdict == BEST][-1]

    def __repr__(self) -> str:
        rows = [("Trial", "Time", "Loops", "Written out", "Packed", f"Stage: {self.stage}")]
        for number, trial in enumerate(self):
            verdict = "the winner" if trial is self.winner else trial.verdict
            rows.append((str(number), f"{trial.ratio:.2f}", *outline(trial.schedule), verdict))
        return as_text(rows, words=len(rows[0]))


def outline(schedule: Schedule) -> tuple[str, str, str]:
    """Sum up the real loops, those of the tile, and what is packed. A loop is `axis:steps`."""
    real, tile = list[str](), list[str]()
    for loop in schedule.loops:
        if loop.var.extent > 1:
            words = f"{re.sub('_outer|_inner', '', loop.var.name)}:{loop.var.extent}"
            (tile if loop.kind in ("unrolled", "vectorized") else real).append(words)
    return " ".join(real), " ".join(tile), " ".join(tensor.name for tensor in schedule.packed)


def filled(tensor: Tensor, seed: int) -> Array:
    """Make an array with every page written. Its numbers suit a divisor, a root or an index."""
    array, lowest = allocate(tensor), 0 if tensor.dtype == "bool" else 1
    array[...] = np.random.default_rng(seed).integers(lowest, 4, tensor.shape, "int8")
    return array


class Candidate:
    """A kernel that has run once, with the arrays on which it can be timed."""

    def __init__(self, kernel: NativeKernel, inputs: dict[int, Array]) -> None:
        compiled, constants, loops = kernel.version
        self.kernel, self.code = kernel, compiled.code
        self.inputs = {compiled.params[place]: array for place, array in inputs.items()}
        self.arrays = (
            self.inputs | constants | {x.tensor: filled(x.tensor, 0) for x in loops.stages}
        )
        self.results = [self.arrays[tensor] for tensor in loops.outputs]
        self.code.launch(self.arrays)

    def seconds(self, other_weights: Array) -> float:
        """Time a run, with the caches as a run of the whole program would leave them."""
        self.code.launch(self.arrays)
        for array in other_weights, *self.inputs.values():
            array.max(initial=0)
        start = time.perf_counter()
        self.code.launch(self.arrays)
        return time.perf_counter() - start

    def agrees_with(self, other: "Candidate") -> bool:
        """Compare the results. Floats may differ by the rounding of a sum in another order."""
        return all(
            np.allclose(a, b, 1e-4, 1e-5 * abs(b[np.isfinite(b)]).max(initial=0), equal_nan=True)
            if a.dtype.kind == "f"
            else np.array_equal(a, b)
            for a, b in zip(self.results, other.results, strict=True)
        )


class Search:
    """Looks near the `best` schedule so far for a better one, for one stage of a kernel.

    `other_bytes` is the size of the weights that the rest of the program reads.
    """

    def __init__(self, kernel: NativeKernel, stage: str, other_bytes: int) -> None:
        self.group, self.stage = kernel.version.compiled, stage
        unknown = [(n, x) for n, x in enumerate(self.group.params) if x not in self.group.known]
        self.inputs = {place: filled(tensor, place + 1) for place, tensor in unknown}
        self.other_weights = np.ones(min(other_bytes, LARGEST_CACHE), "uint8")
        try:
            self.first = self.best = Candidate(kernel, self.inputs)
        except Error as error:
            raise Error(f"Cannot time {kernel.name} on inputs from 1 to 3. {error}") from None
        self.trials = Trials(stage)
        self.trials.append(Trial(kernel.schedules[stage], 1, "at the start"))

    def run(self, trials: int) -> None:
        """Try so many schedules, or fewer if we run out of them or are interrupted."""
        with suppress(KeyboardInterrupt), progress_bar("Tuning", trials) as bar:
            for schedule in islice(filter(self.is_new, self.proposals()), trials):
                self.trials.append(self.judge(schedule))
                bar.update()

    def is_new(self, schedule: Schedule) -> bool:
        """Steps that differ only in where a loop of one step stands make the same code."""
        return all(outline(schedule) != outline(trial.schedule) for trial in self.trials)

    def proposals(self) -> Iterator[Schedule]:
        """Yield schedules, first the default. Most differ from the best so far in one choice."""
        scheduler, tensor = self.group.options.scheduler, self.group.schedules[self.stage].tensor
        plain, lanes, random = Schedule(tensor), scheduler.lanes(tensor), Random(0)
        yield (default := scheduler.schedule(tensor, self.group.known))
        seen, repeats = [Tiling.of(default)] if plain.loops else [], 0
        while repeats < 1_000 and any(loop.var.extent > 1 for loop in plain.loops):
            best = Tiling.of(self.best.kernel.schedules[self.stage])
            start = best if random.random() < 0.8 else random.choice(seen)
            tiling = start.neighbour(plain, lanes, scheduler.cpu.registers, random)
            repeats = repeats + 1 if tiling in seen else 0
            if not repeats:
                seen.append(tiling)
                with suppress(Error):  # `Schedule` refuses what is illegal, or past a limit.
                    yield scheduler.threaded(tiling.apply(plain, lanes))

    def judge(self, schedule: Schedule) -> Trial:
        """Compile a schedule, check its result, and race it. If it wins, it becomes the best."""
        try:
            kernel = self.first.kernel.with_schedule(schedule.steps, self.stage, self.group.types)
        except LimitError:
            return Trial(schedule, np.nan, "too large")
        new = Candidate(kernel, self.inputs)
        if not new.agrees_with(self.first):
            return Trial(schedule, np.nan, "other result")
        for rounds, most in HEATS:
            to_first, to_best = self.race(new, rounds)
            if max(to_first, to_best) > most:
                return Trial(schedule, to_first, "lost to the best" * (to_first < min(most, 1)))
        self.best = new
        return Trial(schedule, to_first, BEST)

    def race(self, new: Candidate, rounds: int) -> list[float]:
        """Compare times with the first and the best. By turns, a slow spell falls on all three."""
        ratios: list[Array] = []
        deadline = time.perf_counter() + 1
        while len(ratios) < 3 or (len(ratios) < rounds and time.perf_counter() < deadline):
            times = {x: x.seconds(self.other_weights) for x in {self.first, self.best, new}}
            ratios.append(times[new] / np.array([times[self.first], times[self.best]]))
        return list(map(float, np.median(ratios, axis=0)))
