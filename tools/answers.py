"""Take answers from the notebooks, and run them where a learner would, with no kernel.

An answer runs after the notebook's earlier code cells, with the earlier exercises solved. Check
cells, cells with magics, and the last expression of a cell are left out, since they only display.
"""

import ast
import importlib
import io
import itertools
import linecache
import re
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import Any

from minitvm.course.courses import lesson_name
from minitvm.course.handout import course_folder, lesson_files
from minitvm.course.notebooks import read_notebook, tags
from minitvm.course.submission import ROLES
from minitvm.lessons import Exercise

NOTEBOOKS = {lesson_name(path): path for path in lesson_files(course_folder())}
serial = itertools.count()


class Notebook:
    """A lesson's cells, each with its `roles`: the id of the exercise that it serves, by role."""

    def __init__(self, lesson: str) -> None:
        self.cells = read_notebook(NOTEBOOKS[lesson])["cells"]
        for cell in self.cells:
            parts = [tag.partition(":") for tag in tags(cell)]
            cell["roles"] = {role: id for role, _, id in parts if role in ROLES}
        self.ids = sorted({id for cell in self.cells for id in cell["roles"].values()})
        self._to_run = iter(self.cells)
        self._names: dict[str, Any] = {"__name__": "__main__"}
        self._names_before: dict[str, dict[str, Any]] = {}

    def cell(self, role: str, id: str) -> dict[str, Any]:
        found = [cell for cell in self.cells if cell["roles"].get(role) == id]
        assert len(found) == 1, f"Expected one cell tagged {role}:{id}, found {len(found)}."
        return found[0]

    def solution(self, id: str) -> str:
        fences = re.findall(r"```python\n(.*?)```", self.cell("solution", id)["source"], re.DOTALL)
        assert len(fences) == 1, f"Expected one python fence in solution:{id}."
        return fences[0]

    def names_before(self, id: str) -> dict[str, Any]:
        """Return the globals that an answer cell starts with. Each cell runs at most once."""
        self.cell("answer", id)
        while id not in self._names_before:
            cell = next(self._to_run)
            if answered := cell["roles"].get("answer"):
                self._names_before[answered] = dict(self._names)
                run(self.solution(answered), self._names)
            elif cell["cell_type"] == "code" and not cell["roles"] and is_python(cell["source"]):
                run(cell["source"], self._names)
        return dict(self._names_before[id])


def is_python(source: str) -> bool:
    try:
        return bool(ast.parse(source))
    except SyntaxError:
        return False


def run(source: str, names: dict[str, Any]) -> None:
    filename = f"<cell {next(serial)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    tree = ast.parse(source)
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        tree.body.pop()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        exec(compile(tree, filename, "exec"), names)


read = cache(Notebook)


def notebook_of(id: str) -> Notebook:
    return read(id.partition(".")[0])


def exercise_of(id: str) -> Exercise:
    module = importlib.import_module(f"minitvm.lessons.{id.partition('.')[0]}")
    found = [x for x in vars(module).values() if isinstance(x, Exercise) and x.id == id]
    assert found, f"{module.__name__} declares no exercise {id}."
    return found[0]


def answer_from(id: str, source: str) -> Any:
    """Run code in the place of an exercise's answer cell, and return the answer that it defines."""
    names, name = notebook_of(id).names_before(id), exercise_of(id).answer
    names.pop(name, None)
    run(textwrap.dedent(source), names)
    assert name in names, f"The code for {id} does not define {name}."
    return names[name]
