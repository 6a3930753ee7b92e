"""Collect what a class handed in, and tell whose each piece is.

Each folder or zip file inside the one named is a student's. Whatever cannot be graded still
becomes a `Work`, with a `problem`, so that nobody vanishes from the marks.
"""

import io
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from minitvm.course.files import read_bounded
from minitvm.course.marks import Mark
from minitvm.course.submission import Cell, read_cells

MAX_ZIP_DEPTH = 3

_NOTEBOOK = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)  # Browsers add the last two.
_OTHER_ARCHIVE = re.compile(r"\.(7z|rar|tar|tgz|tar\.\w+)$", re.IGNORECASE)
_NOBODYS = re.compile(r"\.(csv|db|ini|md|txt)$", re.IGNORECASE)  # Such as marks and notes.
_COPY = re.compile(r"\(\d+\)|-Copy\d+|- Copy")


class Work(NamedTuple):
    """A notebook's cells, or else the reason that there are none. `path` may lead into a zip."""

    path: Path
    cells: list[Cell]
    problem: Mark | None = None


def is_notebook(path: Traversable) -> bool:
    """Go by the name."""
    return bool(_NOTEBOOK.search(path.name))


def read_work(path: Path, file: Traversable | None = None) -> Work:
    """Read a notebook, from `file` if that is given."""
    try:
        return Work(path, read_cells(file or path))
    except Exception as error:  # A damaged zip file can raise errors of many kinds.
        return _unreadable(path, error)


def collect(paths: list[Path], lessons: Collection[str]) -> list[tuple[str, Work]]:
    """List all the work under some paths, each piece with the name of its student."""
    found: dict[str, tuple[str, Work]] = {}
    for root in paths:
        if root.is_dir() or _is_zip(root):
            home = root.with_suffix("") if _is_zip(root) else root
            pieces = list(_search_class(root, lessons))
        else:
            home, pieces = root.parent, [(_owner(root, lessons), read_work(root))]
        for student, work in pieces:
            # Under several paths, two folders of one name may belong to different people.
            name = str(home / student) if len(paths) > 1 else student
            name = name or os.path.basename(os.path.abspath(home))
            found.setdefault(os.path.abspath(work.path), (name, work))
    return list(found.values())


def _search_class(root: Path, lessons: Collection[str]) -> Iterator[tuple[str, Work]]:
    """Give each student in a folder or a zip file at least one piece of work."""
    try:
        path, entries = root, _entries(root)
        if _is_zip(root) and len(entries) == 1 and entries[0].is_dir():  # A zipped folder.
            path, entries = root / entries[0].name, _entries(entries[0])
    except Exception as error:
        yield "", _unreadable(root, error)
        return
    pieces = []
    for entry in entries:
        works = list(_search(path / entry.name, entry, [root]))
        if not works and not _NOBODYS.search(entry.name):
            works = [_no_notebook(path / entry.name)]
        pieces += [(_owner(entry, lessons), work) for work in works]
    yield from pieces or [("", _no_notebook(root))]


def _owner(entry: Traversable, lessons: Collection[str]) -> str:
    """Name the student. A loose file may be named after its student, its lesson, or both."""
    if entry.is_dir():
        return entry.name
    stems = [kind.sub("", entry.name) for kind in (_NOTEBOOK, _OTHER_ARCHIVE)]
    name = min(*stems, Path(entry.name).stem, key=len)
    for lesson in lessons:
        name = re.sub(rf"(?<![^\W_])(\d\d_)?{re.escape(lesson)}(?![^\W_])", "", name)
    return _COPY.sub("", name).strip(" _-.")


def _search(path: Path, item: Traversable, above: list[Traversable]) -> Iterator[Work]:
    """Find the notebooks in or under an item. `above` holds the folders that led here."""
    try:
        if isinstance(item, Path):
            if not item.exists():
                raise OSError("it is a link that leads nowhere")
            if any(isinstance(folder, Path) and item.samefile(folder) for folder in above):
                raise OSError("it is a link to a folder above it")
        if item.is_dir() or _is_zip(item):
            if sum(map(_is_zip, [*above, item])) > MAX_ZIP_DEPTH:
                raise ValueError(f"zip files are nested more than {MAX_ZIP_DEPTH} deep")
            for entry in _entries(item):
                yield from _search(path / entry.name, entry, [*above, item])
        elif is_notebook(item):
            yield read_work(path, item)
        elif _OTHER_ARCHIVE.search(item.name):
            raise ValueError("only zip archives are opened: unpack this one, and grade again")
    except Exception as error:
        yield _unreadable(path, error)


def _entries(item: Traversable) -> list[Traversable]:
    """List a folder or a zip file, without what Jupyter, Python and macOS leave behind."""
    if _is_zip(item):
        item = zipfile.Path(item if isinstance(item, Path) else io.BytesIO(read_bounded(item)))
    entries = [entry for entry in item.iterdir() if not entry.name.startswith((".", "__"))]
    return sorted(entries, key=lambda entry: entry.name)


def _is_zip(item: Traversable) -> bool:
    return item.name.lower().endswith(".zip") and not item.is_dir()


def _no_notebook(path: Path) -> Work:
    return Work(path, [], Mark("", "missing", "there is no notebook here"))


def _unreadable(path: Path, error: Exception) -> Work:
    return Work(path, [], Mark("", "unreadable", str(error)))
