"""Add up a class's marks: a row for each student, and a column for each lesson."""

from collections import Counter
from pathlib import Path

from minitvm.course.marks import Mark, csv_text, one_line
from minitvm.course.submission import Task
from minitvm.course.verdicts import UNCLEAR

Marked = list[tuple[Path, list[Mark]]]
"""One student's notebooks, each with its marks."""


def passed(notebooks: Marked) -> set[str]:
    """Return the exercises that pass in any copy."""
    return {mark.exercise for _, marks in notebooks for mark in marks if mark.result == "passed"}


class Totals:
    """Everyone is marked out of the same exercises: the `tasks` that are due from the class."""

    def __init__(self, students: dict[str, Marked], tasks: list[Task]) -> None:
        self.students = students
        self.tasks = tasks
        self.sizes = Counter(task.lesson for task in tasks)

    def csv_rows(self) -> list[list[object]]:
        """Return the header, and then a row for each student."""
        lessons = [csv_text(f"{lesson} (of {size})") for lesson, size in self.sizes.items()]
        rows: list[list[object]] = [["student", "passed", "out of", *lessons, "notes"]]
        for student, notebooks in self.students.items():
            right = passed(notebooks)
            scores = Counter(task.lesson for task in self.tasks if task.id in right)
            counts = [len(right), len(self.tasks), *(scores[lesson] for lesson in self.sizes)]
            rows.append([csv_text(student), *counts, csv_text(" | ".join(self.notes(notebooks)))])
        return rows

    def summary(self) -> str:
        """Return the totals for the terminal."""
        width = max(len(one_line(student)) for student in self.students)
        lines = ["Totals, with a student for each folder, zip file or name of a loose notebook"]
        for student, notebooks in self.students.items():
            score = f"{len(passed(notebooks)):>3} of {len(self.tasks)}"
            lines.append(f"  {one_line(student):<{width}}  {score}")
            lines += [f"      {one_line(note, 200)}" for note in self.notes(notebooks)]
        return "\n".join(lines)

    def notes(self, notebooks: Marked) -> list[str]:
        """List what a teacher should see before trusting a student's total."""
        notes = [
            f"{mark.exercise or path.name}: {mark.detail}"
            for path, marks in notebooks
            for mark in _worth_a_look(marks)
        ]
        absent = []
        for lesson in self.sizes:
            ids = {task.id for task in self.tasks if task.lesson == lesson}
            copies = [str(path) for path, marks in notebooks if ids & {x.exercise for x in marks}]
            if not copies:
                absent.append(lesson)
            elif len(copies) > 1:  # They may be different people's.
                notes.append(f"{lesson}: the best counts, of {', '.join(copies)}")
        if absent:
            notes.append(f"nothing to mark for {', '.join(absent)}")
        return list(dict.fromkeys(notes))


def _worth_a_look(marks: list[Mark]) -> list[Mark]:
    """Pick what went unchecked or is unclear, the last remark, and an error that may cost marks."""
    found = [
        mark
        for mark in marks
        if mark.result in ("unreadable", "not run", "missing") or UNCLEAR in mark.detail
    ]
    found += [mark for mark in marks if mark.is_right and mark.detail][-1:]
    if any(mark.result == "failed" for mark in marks):
        found += [mark for mark in marks if mark.result == "note"][:1]
    return found
