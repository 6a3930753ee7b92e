"""Show a learner which exercises pass, and what comes next."""

import html
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from minitvm.course.collecting import is_notebook, read_work
from minitvm.course.courses import lesson_name, load_course
from minitvm.course.grading import TIMEOUT, grade_all
from minitvm.course.marks import Mark
from minitvm.errors import plural

# From the best result to the worst. Of several copies of a notebook, the best counts.
_SIGNS = {"passed": "✓", "failed": "✗", "not run": "?"}
_SIGNS |= dict.fromkeys(["practice", "not attempted", "missing"], "○")
_KEY = "✓ passed, ✗ not yet, ○ no answer that counts, ? not checked"


class Lesson(NamedTuple):
    """The notebook to go on in, and the best mark for each of the lesson's exercises."""

    path: Path
    marks: list[Mark]

    @property
    def to_do(self) -> list[Mark]:
        """The exercises that have not passed."""
        return [mark for mark in self.marks if mark.result != "passed"]

    @property
    def begun(self) -> bool:
        """Whether the learner has tried any exercise."""
        return any(mark.result not in ("not attempted", "missing") for mark in self.marks)


@dataclass(frozen=True, repr=False)
class Progress:
    """The lessons in a folder, and `notes` on what could not be checked. It shows itself."""

    lessons: list[Lesson]
    notes: list[str]

    @property
    def next(self) -> Lesson | None:
        """The first lesson left to finish from the furthest one begun, or else from the start."""
        furthest = max((i for i, lesson in enumerate(self.lessons) if lesson.begun), default=0)
        return next((x for x in self.lessons[furthest:] + self.lessons if x.to_do), None)

    def __repr__(self) -> str:
        step = f" Next: {self.next.path.stem}, {_word(self.next.to_do[0])}." if self.next else ""
        rows = [f"{x.path.stem}: {', '.join(map(_signed, x.marks))}" for x in self.lessons]
        return "\n".join([self._score() + step, *self.notes, *rows])

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{self._score()}</b>"]
        if self.next:
            exercise = html.escape(_word(self.next.to_do[0]))
            parts.append(f" Next: the exercise <code>{exercise}</code> in {_link(self.next.path)}.")
        parts += ["</p>", *(f"<p>{html.escape(note)}</p>" for note in self.notes), "<table>"]
        parts.append(_row("th", "Notebook", "Passed", f"Exercises ({_KEY})"))
        for lesson in self.lessons:
            score = f"{len(lesson.marks) - len(lesson.to_do)} of {len(lesson.marks)}"
            signs = " &emsp; ".join(html.escape(_signed(mark)) for mark in lesson.marks)
            parts.append(_row("td", _link(lesson.path), score, signs))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</table></div>'

    def _score(self) -> str:
        results = [mark.result for lesson in self.lessons for mark in lesson.marks]
        if not results:
            return "No notebook in this folder has an exercise of the course."
        return f"You have passed {results.count('passed')} of {plural(len(results), 'exercise')}."


def progress() -> Progress:
    """Check the notebooks of the current folder as they were last saved."""
    loaded = load_course()
    paths = [path for path in sorted(Path().glob("[!.]*")) if is_notebook(path)]
    graded = grade_all([read_work(path) for path in paths], TIMEOUT, loaded, progress=sys.stdout)
    found: dict[str, list[tuple[Mark, Path]]] = defaultdict(list)
    notes = []
    for path, marks in zip(paths, graded, strict=True):
        for mark in marks:
            found[mark.exercise].append((mark, path))
            if mark.result in ("unreadable", "not run"):
                notes.append(f"{path}: {mark.detail}")
            elif mark.is_right and mark.detail:
                notes.append(f"{path}, {_word(mark)}: {mark.detail}")
    lessons: dict[str, Lesson] = {}
    for task in loaded.chosen:
        if copies := found[task.id]:
            mark, path = min(copies, key=lambda copy: _rank(task.lesson, *copy))
            lessons.setdefault(task.lesson, Lesson(path, [])).marks.append(mark)
    return Progress(list(lessons.values()), list(dict.fromkeys(notes)))


def _rank(lesson: str, mark: Mark, path: Path) -> tuple[int, bool]:
    return list(_SIGNS).index(mark.result), lesson_name(path) != lesson


def _word(mark: Mark) -> str:
    return mark.exercise.rpartition(".")[2]


def _signed(mark: Mark) -> str:
    return f"{_SIGNS[mark.result]} {_word(mark)}"


def _link(path: Path) -> str:
    return f'<a href="{quote(path.name)}">{html.escape(path.stem)}</a>'


def _row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{x}</{tag}>' for x in cells) + "</tr>"
