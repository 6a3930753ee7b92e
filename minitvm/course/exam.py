"""What the grader and its examiner, which is another process, tell each other through a file."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from minitvm.course.files import write_whole
from minitvm.course.marks import Result
from minitvm.course.submission import Cell, Task


class Attempt(NamedTuple):
    """Where an answer was given: by setting the exercise's name, or else only to its check."""

    cell: int
    statement: int
    exercise: str
    named: bool


Step = Attempt | tuple[int, int]
"""The check of an attempt, or the run of a cell's statement."""


@dataclass
class Exam:
    """A notebook to examine, and all that has been found so far. It outlives a crash."""

    cells: list[Cell]
    edited: set[int]  # The cells that the student wrote or changed.
    tasks: list[Task]
    home: Path  # Where Python finds the course.
    timeout: int

    verdicts: dict[Attempt, tuple[Result, str]] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)  # For a cell, what went wrong in it.
    fatal: dict[Step, str] = field(default_factory=dict)  # How a step ended an earlier examiner.
    step: Step | None = None  # What is running now.
    until: float = 0  # The time by which that must end.
    unfinished: str = "Python ended before grading did"  # Why there is more to do, if there is.

    def save(self, file: Path) -> None:
        """Write it for the other process."""
        write_whole(file, pickle.dumps(self))

    @staticmethod
    def load(file: Path) -> "Exam":
        """Read what `save` wrote."""
        exam: Exam = pickle.loads(file.read_bytes())
        return exam
