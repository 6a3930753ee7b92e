"""A course, ours or a teacher's: a module of exercises, and a folder of notebooks beside it."""

import functools
import hashlib
import importlib
import json
import re
import sys
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, Self

from minitvm.course.examiner import load_exercises
from minitvm.course.statements import Statement, statements
from minitvm.course.submission import Cell, read_cells

OURS = "minitvm.lessons"

# Starters that we have handed out and since changed. In a saved notebook they are still untouched.
_FORMER_STARTERS = '''
def call_hash(call):
    return hash((call.op.name, call.args))

def describe(dtype):
    """Return a dtype's family and its width in bits."""
    if dtype == "bool":
        return UINT, 1
    return "iuf".index(dtype[0]), 8 * np.dtype(dtype).itemsize
'''


class Task(NamedTuple):
    """An exercise, as it appears in a notebook: `module` has it under each name in `checks`.

    `given` holds the statements of its lesson as handed out. Any other is the student's own.
    Those `for_show` only show something, and so need not be run.
    """

    id: str
    lesson: str
    answer: str
    module: str
    checks: Collection[str]
    given: Collection[str]
    for_show: Collection[str]


@dataclass(frozen=True)
class Course:
    """The exercises by id, and those `chosen` for marking. Python finds the module from `home`."""

    home: Path
    notebooks: Path
    tasks: dict[str, Task]
    chosen: list[Task]

    def only(self, lessons: str) -> Self:
        """Choose the exercises of some lessons, given as for `choose`."""
        names = {name for path in choose(self.notebooks, lessons) for name in _lessons_in(path)}
        return replace(self, chosen=[task for task in self.chosen if task.lesson in names])


def course_folder() -> Path:
    """Return the notebooks that the wheel carries, or else the checkout's."""
    package = Path(__file__).resolve().parent.parent
    packaged = package / "notebooks"
    return packaged if packaged.is_dir() else package.parent / "notebooks"


def lesson_name(notebook: Path) -> str:
    """Return `any_join` for `07_any_join.ipynb`."""
    return re.sub(r"^\d+_", "", notebook.stem)


def cell_ids(sources: Iterable[str]) -> Iterator[str]:
    """Give our cells ids that depend on their text alone, so that editing one changes no other."""
    seen: Counter[str] = Counter()
    for source in sources:
        seen[source] += 1
        yield hashlib.sha256(f"{seen[source]} {source}".encode()).hexdigest()[:8]


def choose(folder: Path, lessons: str) -> list[Path]:
    """Pick notebooks by a list of numbers, ranges and names, such as `0,2-4,workbench`."""
    notebooks = sorted(folder.glob("*.ipynb"))
    names = {name: path for path in notebooks for name in (lesson_name(path), path.stem, path.name)}
    numbers = {int(n[1]): path for path in notebooks if (n := re.match(r"(\d+)_", path.name))}
    chosen: set[Path] = set()
    for word in re.split(r"[, ]+", lessons.strip(", ")):
        span = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", word)
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, -1)
        if word in names:
            chosen.add(names[word])
        elif first <= last and first in numbers and last in numbers:
            chosen.update(path for number, path in numbers.items() if first <= number <= last)
        else:
            known = ", ".join(path.stem for path in notebooks) or f"none in {folder}"
            raise ValueError(f"{word!r} names no lesson or range of lessons. There are: {known}")
    return sorted(chosen)


def import_course(course: str) -> ModuleType:
    """Import a module, given its file or its name. A name is also sought in the current folder."""
    file = Path(course).resolve() if course.endswith(".py") else None
    if file and not file.is_file():
        raise ValueError(f"there is no file {course}")
    home = str(file.parent if file else Path.cwd())
    sys.path.insert(0 if file else len(sys.path), home)
    try:
        module = importlib.import_module(file.stem if file else course)
    except Exception as error:
        frames = [x for x in traceback.extract_tb(error.__traceback__) if home in x.filename]
        place = f" in line {frames[0].lineno} of {frames[0].filename}" if frames else ""
        raise ValueError(f"importing {course} raised {error!r}{place}") from None
    finally:
        sys.path.remove(home)
    if module.__file__ is None:
        raise ValueError(f"{course} is a folder. Name the Python file that has the exercises")
    if file and Path(module.__file__).resolve() != file:
        raise ValueError(f"rename {course}, since Python has another module called {file.stem}")
    return module


def notebooks_of(module: ModuleType) -> Path:
    """Return the folder that has a course's notebooks."""
    return course_folder() if module.__name__ == OURS else file_of(module).with_name("notebooks")


def file_of(module: ModuleType) -> Path:
    """Return the file that a course's module came from."""
    return Path(str(module.__file__)).resolve()


def load_course(course: str = OURS) -> Course:
    """Describe the course of a module, given as for `import_course`."""
    module = import_course(course)
    exercises = load_exercises(module.__name__)
    if not exercises:
        raise ValueError(f"{course} declares no exercises")
    paths = sorted(notebooks_of(module).glob("*.ipynb"))
    notebooks = {lesson: path for path in paths for lesson in _lessons_in(path)}
    tasks = []
    for id, exercise in exercises.items():
        # A kernel need import only the lesson that it checks.
        source = sys.modules[f"{OURS}.{exercise.lesson}"] if course == OURS else module
        checks = [name for name, value in vars(source).items() if value is exercise]
        cells = _code_of(notebooks.get(exercise.lesson), ours=course == OURS)
        given = {statement.code for cell in cells for statement in cell}
        # In our lessons, a cell's last statement is never run for its effect. A teacher's may be.
        endings = [cell[-1] for cell in cells if cell and course == OURS]
        for_show = {x.code for x in endings if not x.defines and not x.changes}
        tasks.append(
            Task(id, exercise.lesson, exercise.answer, source.__name__, checks, given, for_show)
        )
    # As a learner meets them. An exercise with no tag goes where its lesson's notebook starts.
    met = [name for path in paths for name in (lesson_name(path), *_tagged_in(path))]
    order = {name: index for index, name in enumerate(met)}
    tasks.sort(key=lambda task: order.get(task.id, order.get(task.lesson, len(met))))
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    home = file_of(module).parents[depth]
    return Course(home, notebooks_of(module), {task.id: task for task in tasks}, tasks)


def _lessons_in(notebook: Path) -> list[str]:
    """A notebook holds the lesson that it is named after, and any that its tags name."""
    return [lesson_name(notebook), *(id.partition(".")[0] for id in _tagged_in(notebook))]


def _tagged_in(notebook: Path) -> list[str]:
    return [id for cell in _cells(notebook) for id in cell.exercises("answer")]


def _code_of(notebook: Path | None, ours: bool) -> list[list[Statement]]:
    cells = [cell.code for cell in _cells(notebook)] if notebook else []
    if notebook and ours:
        # In a checkout, someone may have saved answers over the starters.
        cells = [code for code, same in zip(cells, _unedited(notebook), strict=True) if same]
    return [statements(code) for code in [*cells, _FORMER_STARTERS]]


@functools.cache
def _unedited(notebook: Path) -> list[bool]:
    """Tell for each cell of our notebook whether its id still fits its text."""
    cells = json.loads(notebook.read_bytes())["cells"]
    ids = cell_ids("".join(cell["source"]) for cell in cells)
    return [cell.get("id") == id for cell, id in zip(cells, ids, strict=True)]


@functools.cache
def _cells(notebook: Path) -> list[Cell]:
    try:
        return read_cells(notebook)
    except ValueError as error:
        raise ValueError(f"{notebook} is {error}") from None
