"""A course, ours or a teacher's: a module of exercises, and a folder of notebooks beside it."""

import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from minitvm import lessons
from minitvm.course.handout import course_folder
from minitvm.course.submission import Task, read_cells

OURS = "minitvm.lessons"


class Course(NamedTuple):
    """The `tasks` are all the exercises, and those `chosen` are to be marked.

    Python finds the module from `home`. `given` has the outline of each cell that is handed out.
    """

    home: Path
    notebooks: Path
    given: set[str]
    tasks: list[Task]
    chosen: list[Task]


def lesson_name(notebook: Path) -> str:
    """Return `any_join` for `07_any_join.ipynb`."""
    return re.sub(r"^\d+_", "", notebook.stem)


def choose(folder: Path, choice: str) -> list[Path]:
    """Pick notebooks by a list of numbers, ranges and names, such as `0,2-4,workbench`."""
    notebooks = sorted(folder.glob("*.ipynb"))
    names = {name: path for path in notebooks for name in (lesson_name(path), path.stem, path.name)}
    numbers = {int(n[1]): path for path in notebooks if (n := re.match(r"(\d+)_", path.name))}
    chosen: set[Path] = set()
    for word in re.split(r"[, ]+", choice.strip(", ")):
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


def load_course(course: str = OURS, choice: str | None = None) -> Course:
    """Describe a course. The arguments are as for `import_course` and `choose`."""
    module = import_course(course)
    folder, ours = notebooks_of(module), module.__name__ == OURS
    # Grading need import only the lesson that it checks.
    tasks = [
        Task(id, x.lesson, x.answer, f"{OURS}.{x.lesson}" if ours else module.__name__)
        for id, x in lessons.exercises_of(module).items()
    ]
    if not tasks:
        raise ValueError(f"{course} declares no exercises")
    cells = {path: read_cells(path) for path in sorted(folder.glob("*.ipynb"))}
    # In a checkout, someone may have saved answers over our starters.
    given = {x.outline for each in cells.values() for x in each if x.original or not ours}

    # A notebook holds the lesson that it is named after, and any exercise that its tags name.
    holds = {
        path: [lesson_name(path), *(id for cell in cells[path] for id in cell.exercises)]
        for path in cells
    }
    met = [name for names in holds.values() for name in names]
    order = {name: index for index, name in enumerate(met)}
    tasks.sort(key=lambda task: order.get(task.id, order.get(task.lesson, len(met))))
    chosen = tasks
    if choice is not None:
        wanted = {name.partition(".")[0] for path in choose(folder, choice) for name in holds[path]}
        chosen = [task for task in tasks if task.lesson in wanted]
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    return Course(file_of(module).parents[depth], folder, given, tasks, chosen)
