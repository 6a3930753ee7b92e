"""Grade notebooks, each in a process of its own, which `examiner.py` describes.

If a statement or a check crashes that process or takes too long, we start again without it.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import TextIO

from tqdm import tqdm

from minitvm.course.collecting import Work
from minitvm.course.courses import Course
from minitvm.course.exam import Exam
from minitvm.course.marks import Mark
from minitvm.course.submission import tasks_due
from minitvm.course.verdicts import fault, mark

TIMEOUT = 30
"""Seconds for one statement or one check, unless the teacher says otherwise."""

NOTEBOOK_TIME_FACTOR = 10
"""A whole notebook may take this many times as long."""

MAX_NOTES = 3
"""Faulty cells to report. One bad import can make all the rest fail."""

# A check is stricter in a notebook, and looks for one when first imported. So the shell is first.
_EXAMINE = """
from minitvm.course.shell import start
shell = start()
from minitvm.course.examiner import examine
examine(shell)
"""


def cores() -> int:
    """Count the cores that this process may use, and so the notebooks to run at once."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def grade_all(
    works: list[Work], timeout: int, course: Course, jobs: int = 0, progress: TextIO | None = None
) -> Generator[list[Mark], None, None]:
    """Give the marks of each in turn. Run `jobs` notebooks at once, or else one for each core."""
    exams = [_prepare(work, course, timeout) for work in works]
    stop = Event()
    quiet = progress is None or not any(exam.unfinished for exam in exams)
    with ThreadPoolExecutor(jobs or cores()) as pool:
        try:
            runs = pool.map(lambda exam: _carry_out(exam, stop), exams)
            bar = tqdm(works, unit="notebook", file=progress, leave=False, disable=quiet)
            for work, exam in zip(bar, runs, strict=True):
                yield [work.problem] if work.problem else _marks(work, exam, course)
        finally:
            stop.set()


def _prepare(work: Work, course: Course, timeout: int) -> Exam:
    due = [task for task in tasks_due(work.path, work.cells, course.tasks) if task in course.chosen]
    edited = {
        index
        for index, cell in enumerate(work.cells)
        if cell.outline and not cell.original and cell.outline not in course.given
    }
    exam = Exam(work.cells, edited, due, course.home, timeout)
    if not edited or not due:
        exam.unfinished = ""  # There is nothing to run.
    return exam


def _carry_out(exam: Exam, stop: Event) -> Exam:
    """Start one examiner after another, until all is checked or the time is up."""
    deadline = time.time() + exam.timeout * NOTEBOOK_TIME_FACTOR
    while exam.unfinished and not stop.is_set():
        exam.step, exam.until = None, deadline
        try:
            exam = _run_examiner(exam, stop)
        except OSError as error:
            exam.unfinished = f"grading broke off with {error}"
        if exam.unfinished and time.time() >= deadline:
            return replace(exam, unfinished="the notebook ran out of time")
        if exam.step is None:  # No step is to blame, so another examiner would end the same way.
            break
        late = time.time() >= exam.until
        exam.fatal[exam.step] = f"was stopped after {exam.timeout} s" if late else "crashed Python"
    return exam


def _run_examiner(exam: Exam, stop: Event) -> Exam:
    """Start an examiner in an empty folder, and return what it had found when it ended."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        file, folder = Path(scratch, "exam"), Path(scratch, "work")
        folder.mkdir()
        exam.save(file)
        process = subprocess.Popen(
            [sys.executable, "-c", _EXAMINE, file],
            cwd=folder,
            # There is a process for each core, so NumPy's threads would get in each other's way.
            env=os.environ | {"OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while process.poll() is None and time.time() < exam.until and not stop.is_set():
            stop.wait(0.02)
        if sys.platform != "win32":  # Whatever the student's code has started must end too.
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        return Exam.load(file)


def _marks(work: Work, exam: Exam, course: Course) -> list[Mark]:
    """Return a mark for each exercise, and then notes on the notebook."""
    notes = [fault(exam, cell) for cell in sorted(exam.faults)[:MAX_NOTES]]
    tagged = {id for cell in exam.cells for id in cell.exercises}
    if unknown := sorted(tagged - {task.id for task in course.tasks}):
        notes.append(f"this course has no exercise {', '.join(unknown)}")
    if not exam.tasks and not notes:
        due = tasks_due(work.path, work.cells, course.tasks)
        notes = ["not among the chosen lessons" if due else "no exercises"]
    return [mark(task, exam) for task in exam.tasks] + [Mark("", "note", note) for note in notes]
