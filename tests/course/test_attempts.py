"""Real lessons, as a class hands them in. A notebook costs a process, so each has many faults."""

import answers
import nbformat
import pytest
from nbformat.v4 import new_code_cell

from minitvm.course import courses
from minitvm.course.marks import Mark
from minitvm.course.notebooks import cell_id
from minitvm.course.progress import progress
from minitvm.course.submission import read_cells, tasks_due


class Copy:
    """A student's copy of a lesson. An exercise goes by the last word of its id."""

    def __init__(self, lesson):
        self.lesson, self.name = lesson, answers.NOTEBOOKS[lesson].name
        self.notebook = nbformat.read(answers.NOTEBOOKS[lesson], as_version=4)

    def cell(self, role, word):
        tag = f"{role}:{self.lesson}.{word}"
        return next(cell for cell in self.notebook.cells if tag in cell.metadata.get("tags", []))

    def solution(self, word):
        return answers.read(self.lesson).solution(f"{self.lesson}.{word}")

    def add(self, *sources):
        self.notebook.cells += map(new_code_cell, sources)

    def save(self, path):
        nbformat.write(self.notebook, path)
        return path


@pytest.fixture
def marks_of(grade):
    return lambda work, path: {x.exercise.rpartition(".")[2]: x for x in grade(work.save(path))}


def test_right_answers_count_wherever_they_are(marks_of, tmp_path):
    work = Copy("write_a_pass")
    work.notebook.cells.insert(0, new_code_cell("globals = open = __import__ = 1"))
    count, wrap, chain = [work.cell("answer", word) for word in ("count", "wrap", "chain")]
    work.add(work.solution("shared"))
    count.source = f"{work.solution('count')}\n{count.source}"
    check = work.cell("check", "fold")
    check.source = f"{work.solution('fold')}\n{check.source}"
    work.add(wrap.source)
    wrap.source = work.solution("wrap")
    chain.source = f"math.pi\n{work.solution('chain')}"
    work.add("import math")
    for cell in work.notebook.cells:
        cell.metadata = {}

    marks = marks_of(work, tmp_path / "Untitled.ipynb")
    assert "is not defined" in marks.pop("").detail
    count = marks.pop("count")
    assert count.result == "passed" and "Unclear" in count.detail
    assert [mark[1:] for mark in marks.values()] == [("passed", "")] * 4


def test_unclear_wrong_and_untouched_answers(marks_of, tmp_path):
    work = Copy("names_and_sharing")
    name = answers.exercise_of("names_and_sharing.share").answer
    work.cell("answer", "share").source = work.solution("share")
    work.add(f"{name} = None")
    work.cell("answer", "scope").source += "\nprint('I tried')"
    work.cell("answer", "closure").source += "\n\n# I will do this later."
    marks = marks_of(work, tmp_path / work.name)
    assert marks["share"].result == "passed"
    assert f"the last, in cell {len(work.notebook.cells)}, is wrong" in marks["share"].detail
    assert marks["scope"].result == "failed"
    assert marks["closure"] == Mark("names_and_sharing.closure", "not attempted")


def test_answers_saved_over_the_checkouts_notebooks_are_marked(marks_of, tmp_path, monkeypatch):
    monkeypatch.setattr(courses, "course_folder", lambda: tmp_path)
    work = Copy("names_and_sharing")
    work.cell("answer", "share").source = work.solution("share")
    work.cell("answer", "scope").source += "\nprint('I tried')"
    work.add(work.solution("fresh"))
    results = [mark.result for mark in marks_of(work, tmp_path / work.name).values()]
    assert results == ["passed", "failed", "not attempted", "passed"]


@pytest.mark.parametrize(
    "code",
    [
        "{name} = lesson.after",
        "lesson.check(lesson.after)",
    ],
)
def test_our_own_code_earns_no_mark(marks_of, tmp_path, code):
    work = Copy("visit_the_arguments")
    name = answers.exercise_of("visit_the_arguments.fix").answer
    work.add(code.format(name=name))
    mark = marks_of(work, tmp_path / work.name)["fix"]
    assert mark.result == "failed"
    assert "earns no mark" in mark.detail


HUNT_8 = """
diagnosis = lesson.Hunt(8).blame("softmax")
small = debug.reduce(hunt.network, lambda x: not lesson.Hunt(8).test(x).passed, progress=False)
evidence = diagnosis.shown_by(small)

def softmax(data, *, axis):
    powers = np.exp(data - np.max(data, axis, keepdims=True, initial=-np.inf))
    return powers / np.sum(powers, axis, keepdims=True)

repair = evidence.mended_by(softmax)
"""


def test_the_practice_number_earns_no_mark_and_another_does(marks_of, tmp_path):
    work = Copy("bug_hunt")
    for word in "stage", "program", "fix":
        work.cell("answer", word).source = work.solution(word)
    marks = marks_of(work, tmp_path / work.name)
    assert [mark.result for mark in marks.values()] == ["practice"] * 3
    work.add("import numpy as np", HUNT_8)
    marks = marks_of(work, tmp_path / work.name)
    assert [mark.result for mark in marks.values()] == ["passed"] * 3
    assert "Number 8 is solved" in marks["fix"].detail


def test_an_answer_sees_a_number_that_was_changed_further_down(marks_of, tmp_path):
    work = Copy("bug_hunt")
    work.cell("answer", "stage").source = "diagnosis = hunt.blame('softmax')"
    work.add("hunt = lesson.Hunt(8)")
    mark = marks_of(work, tmp_path / work.name)["stage"]
    assert mark[1:] == ("passed", "That is the faulty stage of number 8.")


def test_a_hunt_keeps_its_marks_when_the_number_is_changed(marks_of, tmp_path):
    work = Copy("bug_hunt")  # It still says `hunt = lesson.Hunt(1)`.
    text = "def @main(%x: Tensor[(2, 2), float32]) { nn.softmax(multiply(%x, 900f)) }"
    work.cell("answer", "stage").source = "diagnosis = hunt.blame('softmax')"
    work.cell("answer", "program").source = f"evidence = diagnosis.shown_by({text!r})"
    work.cell("answer", "fix").source = "import numpy as np" + HUNT_8.split("(small)")[1]
    marks = marks_of(work, tmp_path / work.name).values()
    assert [(x.result, "number 8" in x.detail.lower()) for x in marks] == [("passed", True)] * 3


def test_a_starter_of_another_edition_is_known_by_its_id(marks_of, tmp_path):
    work = Copy("tour")
    cell = work.cell("answer", "build")
    cell.source = work.solution("build")
    assert marks_of(work, tmp_path / work.name)["build"].result == "passed"
    cell.id = cell_id(cell.source)
    assert marks_of(work, tmp_path / work.name)["build"].result == "not attempted"


def test_each_notebook_is_known_by_its_code_alone(tmp_path):
    tasks = courses.load_course().tasks
    for lesson, path in answers.NOTEBOOKS.items():
        cells = read_cells(path)
        assert all(cell.original for cell in cells if cell.code), f"Refresh {path.name}."
        due = tasks_due(tmp_path, [cell._replace(exercises=[]) for cell in cells], tasks)
        assert due == [task for task in tasks if task.lesson == lesson]


def test_progress_tells_what_has_passed_and_what_is_next(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tour, lesson = Copy("tour"), Copy("dump_any_node")
    tour.save(tmp_path / tour.name)
    lesson.save(tmp_path / lesson.name)
    assert "passed 0 of 4 exercises. Next: 00_tour, build." in repr(progress())

    tour.cell("answer", "build").source = tour.solution("build")
    tour.save(tmp_path / "<i>mine.ipynb")
    (tmp_path / "cut.ipynb").write_text("{")
    found = progress()
    assert "passed 1 of 4 exercises. Next: 01_dump_any_node, pin." in repr(found)
    assert "cut.ipynb is not a notebook" in repr(found)
    assert '<a href="%3Ci%3Emine.ipynb">&lt;i&gt;mine</a>' in found._repr_html_()
