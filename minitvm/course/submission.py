"""What grading sees in a notebook before it is run: its cells, and which exercises are due."""

import ast
import functools
import re
import warnings
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from minitvm.course.notebooks import Json, cell_id, read_notebook, tags

ROLES = ("answer", "check", "hint", "solution")


class Task(NamedTuple):
    """An exercise of a `lesson`. It is found in `module`, and asks for the name `answer`."""

    id: str
    lesson: str
    answer: str
    module: str


class Cell(NamedTuple):
    """A cell's code, which is empty for prose, and the `exercises` that its tags name.

    Its `outline` is the code, apart from comments and layout.
    It is `original` if its id fits its text, as in every edition of ours until someone edits it.
    It is `ticked` if it was saved with a check's ✓ under it.
    """

    code: str
    outline: str
    exercises: list[str]
    original: bool
    ticked: bool


def read_cells(file: Traversable) -> list[Cell]:
    """Read a notebook's cells."""
    return [_describe(cell) for cell in read_notebook(file)["cells"]]


def _describe(cell: Json) -> Cell:
    code = cell["source"] if cell["cell_type"] == "code" else ""
    parts = [tag.partition(":") for tag in tags(cell)]
    exercises = [id for role, _, id in parts if role in ROLES]
    ticked = "✓ Passed" in str(cell.get("outputs"))
    return Cell(code, _outline(code), exercises, cell.get("id") == cell_id(cell["source"]), ticked)


@functools.cache  # Most cells are the same in every student's copy.
def _outline(code: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.unparse(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code.strip()


def tasks_due(path: Path, cells: list[Cell], tasks: list[Task]) -> list[Task]:
    """List every exercise of the notebook's lessons, those whose cells were deleted too.

    The lessons are those that its tags name or its code uses. Failing both, its name tells.
    """
    tagged = {id for cell in cells for id in cell.exercises}
    code = "\n".join(cell.outline for cell in cells)
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^(?:from|import) .*", code))))
    words = set(re.findall(r"\w+", code))
    used = [x for x in tasks if x.module.rpartition(".")[2] in imported and x.answer in words]
    lessons = {task.lesson for task in tasks if task.id in tagged or task in used}
    lessons = lessons or {task.lesson for task in tasks if task.lesson in path.name}
    return [task for task in tasks if task.lesson in lessons]
