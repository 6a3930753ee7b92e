"""What must hold for every exercise in every notebook."""

import dataclasses
import re

import pytest
from answers import exercise_of, run

from minitvm.lessons import exercises
from minitvm.lessons.checker import Check


def test_the_notebooks_and_the_package_have_the_same_exercises(notebooks):
    tagged = {(lesson, id) for lesson, notebook in notebooks.items() for id in notebook.ids}
    assert tagged == {(exercise.lesson, id) for id, exercise in exercises().items()}


def test_the_cells_are_laid_out_as_agreed(exercise, notebooks):
    notebook = notebooks[exercise.lesson]
    cells = [notebook.cell(role, exercise.id) for role in ("answer", "check", "hint", "solution")]
    answer, check, hint, solution = cells
    assert re.fullmatch(r"\w+\.\w+", exercise.id)
    assert [cell["cell_type"] for cell in cells] == ["code", "code", "markdown", "markdown"]
    code = [cell for cell in notebook.cells if cell["cell_type"] == "code"]
    assert code[code.index(answer) + 1] is check
    assert notebook.cells.index(hint) < notebook.cells.index(solution)
    assert "<details>" in hint["source"]
    assert solution["source"].count("<details>") == 1


def test_the_check_cell_calls_this_check_on_the_answer(exercise, notebooks):
    notebook = notebooks[exercise.lesson]
    last_line = notebook.cell("check", exercise.id)["source"].strip().splitlines()[-1]
    call = re.fullmatch(rf"([\w.]+)\({exercise.answer}\)", last_line)
    assert call, last_line
    assert eval(call[1], notebook.names_before(exercise.id)) is exercise


def test_the_starter_fails_on_a_fixed_case(exercise, starter):
    if isinstance(exercise, Check):
        exercise = dataclasses.replace(exercise, strategy=None)
    report = exercise(starter(exercise.id))
    assert not report.passed, report


def test_the_solution_passes(exercise, solution):
    report = exercise(solution(exercise.id))
    assert report.passed, report


VISITORS = [
    "use_counts.fix",
    "let_chains.fix",
    "let_chains.transfer",
    "visit_the_arguments.fix",
    "cast_chain.transfer",
]


def with_method(starter, id, body):
    """Give the starter a `visit_call` with this body, on line 3."""
    source = f"class Mine(Base):\n    def visit_call(self, call):\n        {body}"
    names = {"Base": starter(id), "__name__": "__main__"}
    run(source, names)
    return names["Mine"]


@pytest.mark.parametrize("id", VISITORS)
def test_a_visit_to_its_own_node_is_reported_with_its_line(starter, id):
    report = str(exercise_of(id)(with_method(starter, id, "return self.visit(call)")))
    assert "Line 3 of your code, in `visit_call`:\n    return self.visit(call)" in report
    assert "Too slow" not in report


@pytest.mark.parametrize("id", VISITORS)
def test_an_error_names_the_learners_class(starter, id):
    report = str(exercise_of(id)(with_method(starter, id, "return self.missing")))
    assert "'Mine' object has no attribute 'missing'" in report
