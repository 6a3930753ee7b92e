"""Run a notebook from the top, and check what it defines. This is a process of its own.

After each statement we look at the names that the exercises ask for, and each new value is an
attempt. So is anything else that the notebook gives to a check. The notebook's own calls of the
checks give most verdicts, which are therefore those that the student saw. We check the rest last.
"""

import faulthandler
import importlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import TracebackException
from typing import Any
from unittest.mock import patch

from minitvm.course.exam import Attempt, Exam, Step
from minitvm.course.marks import MAX_DETAIL, Result
from minitvm.course.shell import Shell
from minitvm.debug.report import Report
from minitvm.lessons import Exercise, Practice, exercises_of

_call_exercise = Exercise.__call__


def examine(shell: Shell) -> None:
    """Carry out the exam whose file the command line names."""
    file = Path(sys.argv.pop())
    exam = Exam.load(file)
    try:
        Examiner(exam, file, shell).run()
        exam.unfinished = ""
    except Exception as error:
        exam.unfinished = f"grading broke off with {_describe(error)}"
    exam.save(file)
    os._exit(0)  # The student may have left a thread running.


def _describe(error: BaseException) -> str:
    """Name an error and give its message, even if its `__str__` is faulty."""
    message = TracebackException.from_exception(error, limit=0)
    return f"{type(error).__name__}: {message}"[:MAX_DETAIL]


class Examiner:
    """Fills in an exam, and saves it before and after each step that might be its last."""

    def __init__(self, exam: Exam, file: Path, shell: Shell) -> None:
        self.exam, self.file, self.shell = exam, file, shell
        self.names: dict[str, Any] = shell.user_ns
        self.place = (0, 0)  # The cell and the statement that are running.
        self.latest: dict[str, Attempt] = {}  # For an exercise, the attempt that has its name.
        self.snapshots: dict[Attempt, dict[str, Any]] = {}  # The names when an attempt was made.
        sys.path.insert(0, str(exam.home))
        self.exercises = {
            task.id: exercises_of(importlib.import_module(task.module))[task.id]
            for task in exam.tasks
        }

    def run(self) -> None:
        """Run every cell, and then leave no attempt unchecked."""
        with patch.object(Exercise, "__call__", lambda x, candidate: self.check(x, candidate)):
            for cell in range(len(self.exam.cells)):
                self.run_cell(cell)
            # As a student would, go back to what failed. It may need something from further down.
            solved = {attempt.exercise for attempt in self.having("passed", "practice")}
            wrong = {x.cell for x in self.having("failed") if x.exercise not in solved}
            for cell in sorted(self.exam.edited & {*wrong, *self.exam.faults}):
                self.run_cell(cell)
            for attempt in list(self.snapshots):
                self.settle(attempt)

    def having(self, *results: Result) -> list[Attempt]:
        """List the attempts with one of these results."""
        return [x for x, (result, _) in self.exam.verdicts.items() if result in results]

    def run_cell(self, index: int) -> None:
        """Run a cell as far as its first error."""
        cell, self.place = self.exam.cells[index], (index, 0)
        try:
            for number, statement in enumerate(self.shell.start_cell(cell.code, cell.original)):
                self.place = index, number
                if self.place in self.exam.fatal:
                    self.exam.faults[index] = self.exam.fatal[self.place]
                    return
                with self.timed(self.place):
                    self.shell.run(statement)
                self.note_attempts()
        except BaseException as error:
            self.exam.faults[index] = f"raised {_describe(error)}"
            self.note_attempts()

    def note_attempts(self) -> None:
        """See which answers have been given a new value."""
        index, edited = self.place[0], self.exam.edited
        # Lessons share names. Where several are in one notebook, tags say whose a cell is.
        owners = {id.partition(".")[0] for id in self.exam.cells[index].exercises}
        for id, exercise in self.exercises.items():
            name, last = exercise.answer, self.latest.get(id)
            if name not in self.names or self.holds(last) or owners - {exercise.lesson}:
                continue
            if last and last.cell in edited and index not in edited:
                self.names[name] = self.snapshots[last][name]  # A starter would hide the answer.
            else:
                self.latest[id] = attempt = Attempt(*self.place, id, named=True)
                self.snapshots[attempt] = dict(self.names)
                self.exam.verdicts.setdefault(attempt, ("not run", ""))

    def holds(self, attempt: Attempt | None) -> bool:
        """Tell whether the exercise's name still has the value that this attempt gave it."""
        if attempt is None:
            return False
        name = self.exercises[attempt.exercise].answer
        return self.names.get(name, self) is self.snapshots[attempt][name]

    def check(self, exercise: Exercise, candidate: Any) -> Report:
        """Stand in for the notebook's call of a check."""
        if exercise is not self.exercises.get(exercise.id):
            return _call_exercise(exercise, candidate)
        attempt = self.latest.get(exercise.id)
        if attempt is None or self.snapshots[attempt][exercise.answer] is not candidate:
            attempt = Attempt(*self.place, exercise.id, named=False)
        return self.judge(attempt, candidate)

    def settle(self, attempt: Attempt) -> None:
        """Check an attempt among the names of its own time, and else among those of the end."""
        self.place = attempt.cell, attempt.statement
        candidate = self.snapshots[attempt][self.exercises[attempt.exercise].answer]
        if attempt in self.having("not run") and attempt.cell in self.exam.edited:
            with patch.dict(self.names, self.snapshots[attempt]):
                self.judge(attempt, candidate)
        if attempt in self.having("not run", "failed") and self.holds(attempt):
            self.judge(attempt, candidate)

    def judge(self, attempt: Attempt, candidate: Any) -> Report:
        """Check an attempt, and record the verdict unless it has passed before."""
        exercise = self.exercises[attempt.exercise]
        if attempt in self.exam.fatal:
            report = Report(False, f"The answer {self.exam.fatal[attempt]}.")
        else:
            try:
                with self.timed(attempt):
                    report = _call_exercise(exercise, candidate)
            except BaseException as error:
                report = Report(False, f"The check raised {_describe(error)}")
        if report.passed:
            result: Result = "practice" if isinstance(report, Practice) else "passed"
            self.exam.verdicts[attempt] = result, exercise.remark(candidate)
        elif attempt not in self.having("passed"):
            self.exam.verdicts[attempt] = "failed", str(report)
        return report

    @contextmanager
    def timed(self, step: Step) -> Iterator[None]:
        """End this process if a step takes too long. The grader will start another, without it."""
        outer = self.exam.step, self.exam.until
        self.announce(step, time.time() + self.exam.timeout)
        try:
            yield
        finally:
            self.announce(*outer)

    def announce(self, step: Step | None, until: float) -> None:
        """Say what is running, and set a watchdog that even a long call into C cannot hold up."""
        self.exam.step, self.exam.until = step, until
        self.exam.save(self.file)
        faulthandler.dump_traceback_later(max(until - time.time(), 1e-6), exit=True, file=2)
