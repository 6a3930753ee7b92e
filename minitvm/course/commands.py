"""What `minitvm init`, `lab` and `grade` do and say. A mistake in their use is a `ValueError`."""

import os
import sys
import sysconfig
import textwrap
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from tqdm import tqdm

from minitvm.course import courses, handout, marks
from minitvm.course.collecting import collect, is_notebook
from minitvm.course.files import write_whole
from minitvm.course.grading import grade_all
from minitvm.course.totals import Marked, Totals
from minitvm.errors import plural

DEFAULT_FOLDER = "minitvm-course"


def init(
    folder: Path, solutions: bool = True, lessons: str | None = None, course: str = courses.OURS
) -> None:
    """Copy a course, and say what was kept."""
    module = None if course == courses.OURS else courses.import_course(course)
    source = courses.notebooks_of(module) if module else handout.course_folder()
    chosen = None if lessons is None else courses.choose(source, lessons)
    extras = []
    if module and (module.__package__ or hasattr(module, "__path__")):
        _say(f"{module.__name__} is a package, or part of one. Students must install it.")
    elif module:  # The notebooks import it.
        extras.append(courses.file_of(module))
    written, kept = handout.copy_course(
        source, folder, solutions=solutions, lessons=chosen, extras=extras
    )
    print(f"Copied {plural(len(written), 'file')} to {folder}.", flush=True)
    if kept:
        _say(f"Kept {plural(len(kept), 'file')} already there: {', '.join(map(str, kept))}")
        _say("For a fresh copy of one, rename it and run this again.")
        if not solutions:
            _say("Kept files may still hold solutions. Make a handout in an empty folder.")
        elif written and handout.is_handout(folder / name for name in kept):
            _say("This folder was a handout, and the notebooks just added have their solutions.")
        _announce_editions(folder, source, "run this again")


def lab(arguments: list[str]) -> None:
    """Start JupyterLab in the course's folder, after filling it if it is for the whole course."""
    # A kernel named python3 may belong to another Python. Ours must win, activated or not.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])

    from jupyterlab.labapp import LabApp
    from traitlets.config.loader import KVArgParseConfigLoader

    # Only JupyterLab's own tables can tell DIR from the value of an option.
    loader = KVArgParseConfigLoader(arguments, aliases=LabApp.aliases, flags=LabApp.flags)
    loader.load_config()
    name, *others = loader.extra_args or [_default_folder()]
    if others:
        raise ValueError(f"lab takes one folder, but got {name} and {others[0]}")
    folder, options = Path(name), list(arguments)
    if loader.extra_args:
        options.remove(name)
    # Unpacking a zip file often puts the handout one folder further down.
    notebooks = handout.lesson_files(folder) or sorted(folder.glob("[!.]*/*.ipynb"))
    if _is_for_the_whole_course(folder) and not handout.is_handout(notebooks):
        init(folder)
        first = handout.TOUR
    elif notebooks:
        _say(f"Nothing is added to {folder.resolve()}, which is taken for a handout.")
        _announce_editions(folder, handout.course_folder(), "ask your teacher for the new one")
        first = notebooks[0].relative_to(folder).as_posix()
    else:
        raise ValueError(
            f"there is no notebook in {folder}. Check its name, "
            f"or copy the whole course there with `minitvm init {folder}`"
        )
    page = f"--LabApp.default_url=/lab/tree/{quote(first)}"
    LabApp.launch_instance([str(folder.resolve()), page, *options])


def _is_for_the_whole_course(folder: Path) -> bool:
    """Take no other folder for that, or a mistyped name would bring a student the solutions."""
    empty = folder.is_dir() and not any(folder.iterdir())
    stamped = any(map(handout.stamp, handout.lesson_files(folder)))
    return empty or stamped or folder == Path(DEFAULT_FOLDER)


def _default_folder() -> str:
    """Stay in a handout. The whole course beside it would give its solutions away."""
    here = not Path(DEFAULT_FOLDER).exists() and handout.is_handout(handout.lesson_files(Path()))
    return "." if here else DEFAULT_FOLDER


def _announce_editions(folder: Path, source: Path, then: str) -> None:
    names = [
        x.name for x in handout.lesson_files(source) if handout.is_outdated(folder / x.name, x)
    ]
    if names:
        _say(f"There is a newer edition of {', '.join(names)}")
        _say(
            f"Yours still works. To get the new edition and keep your work, rename yours, say to "
            f"{Path(names[0]).stem}-mine.ipynb, and {then}. Answers count in either copy."
        )


def _say(text: str) -> None:
    print(textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False), flush=True)


def grade(
    paths: list[Path],
    csv: Path | None,
    totals: Path | None,
    timeout: int,
    jobs: int,
    lessons: str | None,
    course: str,
) -> int:
    """Print the marks as they come, and write the tables once all are in. Return the status."""
    _refuse_mistakes(paths, [table for table in (csv, totals) if table])
    loaded = courses.load_course(course, lessons)
    names = {task.lesson for task in loaded.tasks}
    pieces = collect(paths, names | set(map(courses.lesson_name, loaded.notebooks.glob("*.ipynb"))))
    works = [work for _, work in pieces]
    if all(work.problem and work.problem.result == "missing" for work in works):
        raise ValueError(f"there is no notebook in {', '.join(map(str, paths))}")

    students: dict[str, Marked] = {}
    rows = [list(marks.CSV_HEADER)]
    with closing(grade_all(works, timeout, loaded, jobs, sys.stderr)) as graded:
        for (student, work), results in zip(pieces, graded, strict=True):
            tqdm.write(marks.summary(work.path, results))
            rows += marks.csv_rows(work.path, results)
            students.setdefault(student, []).append((work.path, results))

    handed_in = {exercise for _, exercise, *_ in rows}
    table = Totals(students, [task for task in loaded.chosen if lessons or task.id in handed_in])
    if len(works) > 1:
        print(f"\n{table.summary()}")
    if csv:
        write_whole(csv, marks.csv_bytes(rows))
    if totals:
        write_whole(totals, marks.csv_bytes(table.csv_rows()))
    return int(any(result == "unreadable" for _, _, result, *_ in rows))


def _refuse_mistakes(paths: list[Path], tables: list[Path]) -> None:
    """Stop before any time is spent, and before any old table is replaced."""
    absent = [path for path in paths if not path.exists()]
    for path in absent:
        if not is_notebook(path) or absent == paths:  # One lost notebook among many gets a row.
            raise ValueError(f"there is no file or folder {path}")
    for table in tables:
        if is_notebook(table) or table.suffix.lower() in (".py", ".zip"):
            raise ValueError(f"a table would overwrite {table}")
        if table.is_dir() or not os.access(table if table.exists() else table.parent, os.W_OK):
            raise ValueError(f"cannot write a table to {table}")
    if len({table.resolve() for table in tables}) < len(tables):
        raise ValueError("--csv and --totals need different files")
