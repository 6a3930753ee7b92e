"""A launch: any number of stages, run by one call, with no Python between them.

The stages become a table of *tasks*. A parallel stage has a task for each share of its loop.

    task   stage        share    needs
    0      padded       0 of 1   0
    1      convolution  0 of 2   1
    2      convolution  1 of 2   1
    3      pooled       0 of 1   3        It starts when three tasks are done.

Each thread enters `driver.ll` once, and there takes the next task as soon as that may start. So a
barrier waits for work to be done, and never for a thread to arrive. If a helper thread is late,
busy with another run, or lost in a fork, the others do its part.
"""

import ctypes
import os
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import EvaluationError
from minitvm.loops.kernel import address
from minitvm.loops.llvm.cpus import find_cpu
from minitvm.loops.llvm.loading import Loaded
from minitvm.loops.tensors import Tensor

WORTH_WAKING = 2_000_000
"""Steps of parallel loops in a run, below which waking a thread takes longer than it saves."""

BETWEEN_PAUSES = 2**35
"""Steps after which a very long run returns to Python for a moment, so that it can be stopped."""

_FAULT = 2  # Its place among the three numbers with which the driver's `%Run` starts.


class LoadedStage(NamedTuple):
    """A stage as machine code, at the address `entry`, which is good while `code` lives."""

    code: Loaded
    entry: int
    params: list[Tensor]
    faults: list[str]
    threads: int
    steps: int

    @property
    def shares(self) -> int:
        """Its tasks. A long stage has several for each thread, so that a quicker one takes more."""
        is_long = self.threads > 1 and self.steps >= 2 * WORTH_WAKING
        return self.threads * (4 if is_long else 1)


class Place(NamedTuple):
    """Where a tensor lies: in which of a run's arrays, and from which byte."""

    array: int
    byte: int = 0


Call = tuple[LoadedStage, list[Place]]


class Launch:
    """Stages, each with its parameters' places. After a run's own arrays come `constants`."""

    def __init__(self, calls: Sequence[Call], constants: Sequence[Array] = ()) -> None:
        self.constants = constants
        self.addresses = array("q", map(address, constants))
        self.places = [np.array(places, "int64") for _, places in calls]
        self.stages: list[LoadedStage] = []  # That of each task.
        self.pauses: list[int] = []  # How many tasks are done at each. The last is the end.
        rows, steps = list[tuple[int, ...]](), 0
        for (stage, _), places in zip(calls, self.places, strict=True):
            if (steps := steps + stage.steps) > BETWEEN_PAUSES:
                self.pauses, steps = [*self.pauses, len(rows)], stage.steps
            rest = (stage.shares, len(rows), address(places), len(places))
            rows += [(stage.entry, share, *rest) for share in range(stage.shares)]
            self.stages += [stage] * stage.shares
        self.pauses.append(len(rows))
        # When all are taken, threads wait at a last row, which is never ready.
        self.tasks = np.array([*rows, (0, 0, 0, len(rows) + 1, 0, 0)], "int64")
        shared = [stage for stage, _ in calls if stage.threads > 1]
        is_worth_it = sum(stage.steps for stage in shared) >= WORTH_WAKING
        self.helpers = max(stage.threads for stage in shared) - 1 if is_worth_it else 0
        self.drive = partial(_driver()[1], address(self.tasks))

    def run(self, arrays: Sequence[Array], ticks: Array | None = None) -> None:
        """Run on arrays that the caller has checked: nothing here knows their sizes."""
        run = array("q", [0, 0, 0, *map(address, arrays)]) + self.addresses
        try:
            for _ in range(self.helpers):
                with suppress(RuntimeError):  # No thread is to be had, as when Python is closing.
                    _pool(os.getpid(), self.helpers).submit(self._work, run, arrays, ticks)
            self._work(run, arrays, ticks)
        except KeyboardInterrupt:
            run[_FAULT] = -1  # So the helpers skip what is left.
            raise
        if run[_FAULT]:
            task, fault = divmod(run[_FAULT], 2**32)
            raise EvaluationError(self.stages[task].faults[fault - 1])

    def _work(self, run: "array[int]", arrays: Sequence[Array], ticks: Array | None) -> None:
        """Be one thread of a run. Holding `arrays` keeps them alive, and ctypes frees the GIL."""
        for count in self.pauses:
            self.drive(count, run.buffer_info()[0], None if ticks is None else address(ticks))

    def timed_run(self, arrays: Sequence[Array]) -> tuple[float, Array]:
        """Run, and return the seconds taken, and each stage's part of those."""
        ticks = np.zeros((len(self.stages), 2), "int64")
        start = time.perf_counter()
        self.run(arrays, ticks)
        seconds = time.perf_counter() - start
        ends = np.maximum.reduceat(ticks[:, 1], np.unique(self.tasks[:-1, 3]))
        parts = np.diff(ends, prepend=ticks[:1, 0]).clip(1)
        return seconds, seconds * parts / parts.sum()


@cache
def _driver() -> tuple[Loaded, Callable[..., None]]:
    text = Path(__file__).with_name("driver.ll").read_text("utf-8")
    text = text.replace("sched_yield", "SwitchToThread") if os.name == "nt" else text
    code, pointer = Loaded(text, find_cpu("host")), ctypes.c_void_p
    signature = ctypes.CFUNCTYPE(None, pointer, ctypes.c_int64, pointer, pointer)
    return code, signature(code.address("drive"))


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """Keep threads waiting for work. A forked process has none of them, so it gets its own."""
    return ThreadPoolExecutor(helpers)
