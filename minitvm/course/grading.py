"""Grade notebooks: run each one's cells in order, and check its attempts on the way.

Saved outputs are never read. A cell that raises or is interrupted is passed over. If a cell costs
us the kernel, we start again without that cell. At the end, an answer that failed gets a second
try, since it may need an import or a helper from further down.
"""

import json
import math
import tempfile
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from tqdm import tqdm  # type: ignore[import-untyped]

from minitvm.course.attempts import Attempt, Plan, lessons_used
from minitvm.course.collecting import Work, read_work
from minitvm.course.courses import OURS, Course, load_course
from minitvm.course.examiner import judge, load_exercises
from minitvm.course.kernel import (
    STARTUP_SECONDS,
    STOPPED,
    Kernel,
    KernelLostError,
    cores,
    start_kernel,
)
from minitvm.course.marks import Mark
from minitvm.course.submission import exercises_due
from minitvm.course.verdicts import Result, Verdict, mark

__all__ = [
    "MAX_NOTES",
    "NOTEBOOK_TIME_FACTOR",
    "TIMEOUT",
    "grade",
    "grade_all",
    "judge",
    "load_exercises",
]

TIMEOUT = 30
"""Seconds for one cell or one check, unless the teacher says otherwise."""

NOTEBOOK_TIME_FACTOR = 10
"""A whole notebook may take this many times as long as one cell."""

MAX_NOTES = 3
"""Faulty cells to report. One bad import can make all the rest fail."""

# IPython's own `exit` ends the kernel a moment later, when the next cell would get the blame.
# Nobody will see a cell's value, and drawing its picture would take longer than the checks do.
_PRELUDE = """
from sys import exit, exit as quit, path as _path
get_ipython().ast_node_interactivity = "none"
_path.insert(0, {home!r})
from minitvm.course.examiner import load_exercises as _load
[_load(module) for module in {modules!r}]
"""

# The student may have given any name a new meaning, so this uses none that it does not import.
_CHECK = """
from IPython import get_ipython as _shell
from minitvm.course.examiner import judge as _judge
_judge({module!r}, {exercise!r}, _shell().user_ns, {file!r}, {code!r}, {hands_on!r})
"""


def grade(path: Path, timeout: int, course: str = OURS) -> list[Mark]:
    """Mark a notebook against a course's exercises, allowing each cell `timeout` seconds."""
    [marks] = grade_all([read_work(path)], timeout, load_course(course))
    return marks


def grade_all(
    works: list[Work], timeout: int, course: Course, jobs: int = 0, progress: TextIO | None = None
) -> Generator[list[Mark], None, None]:
    """Give the marks of each in turn. Run `jobs` kernels at once, or else one for each core."""
    graders = [_Grader(work, course, timeout) for work in works]
    to_run = [grader for grader in graders if not grader.finished]
    quiet = progress is None or not to_run
    with (
        tqdm(total=len(to_run), unit="notebook", file=progress, leave=False, disable=quiet) as bar,
        ThreadPoolExecutor(jobs or cores()) as pool,
    ):
        try:
            runs = {grader: pool.submit(grader.run) for grader in to_run}
            for run in runs.values():
                run.add_done_callback(lambda _: bar.update())
            for grader in graders:
                if grader in runs:
                    runs[grader].result()
                yield grader.marks()
        finally:
            bar.close()  # Or it would count the abandoned ones as done.
            for grader in to_run:
                grader.abandon()


class _Grader:
    """What is known of one notebook so far, which outlives its kernels."""

    def __init__(self, work: Work, course: Course, timeout: int) -> None:
        self.work, self.course, self.timeout = work, course, timeout
        lesson_of = {id: task.lesson for id, task in course.tasks.items()}
        used = lessons_used(work.cells, list(course.tasks.values()))
        self.due = exercises_due(work.path, work.cells, lesson_of, used)
        self.plan = Plan(
            work.cells, [task for id in self.due for task in course.chosen if task.id == id]
        )
        self.attempts = [attempt for each in self.plan.attempts.values() for attempt in each]
        self.verdicts: dict[Attempt, Verdict] = {}
        self.settled: set[Attempt] = set()  # These get no second try.
        self.faults: dict[int, str] = {}  # For a step, what went wrong in it.
        self.skipped: set[int] = set()  # Steps that cost us a kernel.
        self.finished = self.plan.untouched or not self.attempts
        self.reason = "the notebook ran out of time"
        self.deadline = math.inf
        self.kernel: Kernel | None = None

    def marks(self) -> list[Mark]:
        """Return a mark for each exercise, and then notes on the notebook."""
        if self.work.problem:
            return [self.work.problem]
        for attempt in set(self.attempts) - self.verdicts.keys():
            self.record(attempt, "not run", self.reason)
        marks = [
            mark(self.course.tasks[id], [self.verdicts[attempt] for attempt in attempts])
            for id, attempts in self.plan.attempts.items()
        ]
        tagged = [id for cell in self.work.cells for id in cell.exercises("answer")]
        notes = [fault for _, fault in sorted(self.faults.items())][:MAX_NOTES]
        if unknown := [id for id in tagged if id not in self.due]:
            notes.append(f"this course has no exercise {', '.join(unknown)}")
        if not marks and not notes:
            notes = ["not among the chosen lessons" if self.due else "no exercises"]
        return marks + [Mark("", "note", note) for note in notes]

    def run(self) -> None:
        """Start one kernel after another, until all is checked or the time is up."""
        modules = sorted({task.module for task in self.plan.tasks.values()})
        prelude = _PRELUDE.format(home=str(self.course.home), modules=modules)
        self.deadline = time.monotonic() + self.timeout * NOTEBOOK_TIME_FACTOR
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            while self.goes_on():
                started = time.monotonic()
                try:
                    with start_kernel(Path(folder)) as self.kernel:
                        if fault := self.kernel.run(prelude, STARTUP_SECONDS):
                            raise RuntimeError(f"loading the checks {fault}")
                        self.deadline += time.monotonic() - started  # That time was ours.
                        with suppress(KernelLostError):
                            self.first_tries(self.kernel)
                            self.second_tries(self.kernel)
                except Exception as error:  # Whatever it is, the other notebooks must be graded.
                    self.reason = f"grading broke off with {type(error).__name__}: {error}"
                    break

    def abandon(self) -> None:
        """Make `run` end soon, from another thread."""
        self.finished = True
        if self.kernel:
            self.kernel.kill()

    def goes_on(self) -> bool:
        return not self.finished and time.monotonic() < self.deadline

    def seconds(self) -> int:
        """Return how long the next step may take."""
        return max(1, min(self.timeout, math.ceil(self.deadline - time.monotonic())))

    def first_tries(self, kernel: Kernel) -> None:
        """Work from the top, for as long as a later cell could change a mark."""
        for index in range(len(self.plan.steps)):
            if len(self.verdicts) == len(self.attempts) and not self.doubtful():
                return
            self.run_step(kernel, index)
            for attempt in self.attempts:
                if attempt.due == index and attempt not in self.verdicts:
                    self.check(kernel, attempt)
                if attempt.due == index and attempt.hides is not None:
                    self.run_step(kernel, attempt.hides)

    def second_tries(self, kernel: Kernel) -> None:
        """Do what a student would after Run All: go back to an answer, and check it again."""
        for attempt in self.doubtful():
            if attempt.step in self.faults or self.plan.goes_stale(attempt):
                self.run_step(kernel, attempt.step)
            self.check(kernel, attempt)
        self.finished = True

    def doubtful(self) -> list[Attempt]:
        """List the student's attempts that have had one try, with no right one at or after them."""
        found = []
        for attempts in self.plan.attempts.values():
            since = takewhile(
                lambda x: self.verdicts[x].result != "passed",
                [x for x in reversed(attempts) if x in self.verdicts],
            )
            found += [x for x in since if not x.untouched and x not in self.settled]
        return sorted(found, key=lambda attempt: attempt.step)

    def run_step(self, kernel: Kernel, index: int) -> None:
        if index in self.skipped or not self.goes_on() or not (code := self.plan.code(index)):
            return
        cell = f"cell {self.plan.steps[index].cell + 1}"
        try:
            if fault := kernel.run(code, self.seconds()):
                self.faults[index] = f"{cell} {fault}"
        except KernelLostError as error:
            self.faults[index] = f"{cell} {error}"
            self.skipped.add(index)
            raise

    def check(self, kernel: Kernel, attempt: Attempt) -> None:
        if not self.goes_on():
            return
        if attempt in self.verdicts:
            self.settled.add(attempt)
        # The verdict comes in a file, which no flood of output can hold up.
        file = kernel.folder / f"verdict-{uuid4()}.json"
        module = self.course.tasks[attempt.exercise].module
        call = _CHECK.format(module=module, file=str(file), **attempt._asdict())
        try:
            fault = kernel.run(call, self.seconds())
        except KernelLostError as error:
            self.settled.add(attempt)
            self.record(attempt, "failed", f"the answer {error}")
            raise
        if file.exists():
            self.record(attempt, *json.loads(file.read_bytes()))
        else:
            self.record(attempt, "failed", f"the answer {fault}")
        if fault and fault.startswith(STOPPED):
            self.settled.add(attempt)

    def record(self, attempt: Attempt, result: Result, detail: str) -> None:
        if result == "missing" and attempt in self.verdicts:
            return  # A later cell has deleted the name, so the first try says more.
        if result in ("failed", "missing") and attempt.step in self.faults:
            result, detail = "failed", f"{self.faults[attempt.step]}; {detail}"
        cell = self.plan.steps[attempt.step].cell + 1
        self.verdicts[attempt] = Verdict(attempt, cell, result, detail)
