"""Copy the course to a working folder, without ever overwriting a file.

A copied notebook carries a stamp in its metadata, `{"edition": ..., "handout": ...}`, which stays
with it through zip files and downloads as a file beside it would not.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import nbformat

from minitvm.course.courses import course_folder
from minitvm.course.files import write_whole

__all__ = [
    "PROGRESS", "TOUR", "Copy", "copy_course", "course_folder", "is_handout", "is_outdated",
    "lesson_files", "visible_files",
]  # fmt: skip

TOUR = "00_tour.ipynb"
PROGRESS = "progress.ipynb"


class Copy(NamedTuple):
    """The files that were written, and those that were there already."""

    written: list[Path]
    kept: list[Path]


def visible_files(folder: Path) -> list[Path]:
    """List the files under a folder, but for hidden ones, such as Jupyter's checkpoints."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def lesson_files(folder: Path) -> list[Path]:
    """List a course's notebooks, but for the one that shows progress."""
    return [path for path in sorted(folder.glob("*.ipynb")) if path.name != PROGRESS]


def copy_course(
    source: Path, target: Path, *, solutions: bool = True, lessons: Collection[Path] | None = None
) -> Copy:
    """Copy each file that `target` lacks, and of the lessons only those chosen, if any are.

    Notebooks lose their outputs on the way.
    """
    files = visible_files(source)
    if not files:
        raise FileNotFoundError(f"the course is missing from {source}")
    if target.is_file():
        raise NotADirectoryError(f"{target} is a file, not a folder")
    left_out = set() if lessons is None else set(lesson_files(source)) - set(lessons)
    handout = bool(left_out) or not solutions
    copy = Copy([], [])
    for path in files:
        name = path.relative_to(source)
        if path in left_out:
            continue
        if os.path.lexists(target / name):
            copy.kept.append(name)
            continue
        content = _fresh(path, solutions, handout) if path.suffix == ".ipynb" else path.read_bytes()
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(target / name, content)
        copy.written.append(name)
    return copy


def is_handout(notebooks: Iterable[Path]) -> bool:
    """Tell whether any of these notebooks was handed out without the rest, or without solutions.

    One with no stamp is known by having lost the solutions that its original has.
    """
    for path in notebooks:
        if not (notebook := _read(path)):
            continue
        if stamp := _stamp(notebook):
            if stamp.get("handout"):
                return True
        elif not _has_solutions(notebook):
            original = _read(course_folder() / path.name)
            if _has_tag(notebook, "answer:") or (original and _has_solutions(original)):
                return True
    return False


def is_outdated(kept: Path, original: Path) -> bool:
    """Tell whether a notebook was copied from another edition than `original`.

    One with no stamp is known by lacking some of today's prose.
    """
    theirs, ours = _read(kept), _read(original)
    if not theirs or not ours:
        return False
    if stamp := _stamp(theirs):
        return bool(stamp.get("edition") != _edition(ours))
    # A cell keeps its id when it is edited, and its text when an editor drops the ids.
    known = {part for cell in theirs.cells for part in (cell.get("id"), cell.source) if part}
    prose = [cell for cell in ours.cells if cell.cell_type == "markdown" and not _gives_away(cell)]
    return any(cell.get("id") not in known and cell.source not in known for cell in prose)


def _fresh(path: Path, solutions: bool, handout: bool) -> bytes:
    """Return a notebook as it was before anyone ran it."""
    if not (notebook := _read(path)):
        raise OSError(f"{path} cannot be read as a notebook")
    notebook.metadata["minitvm"] = {"edition": _edition(notebook), "handout": handout}
    if not solutions:
        notebook.cells = [cell for cell in notebook.cells if not _gives_away(cell)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return f"{nbformat.writes(notebook)}\n".encode()


def _read(path: Path) -> Any:
    """Return a notebook, or None. A damaged one must not keep the others from opening."""
    try:
        return nbformat.convert(nbformat.reader.reads(path.read_bytes()), 4)
    except Exception:
        return None


def _stamp(notebook: Any) -> dict[str, object]:
    stamp = notebook.metadata.get("minitvm")
    return stamp if isinstance(stamp, dict) else {}


def _edition(notebook: Any) -> str:
    sources = json.dumps([cell.source for cell in notebook.cells])
    return hashlib.sha256(sources.encode()).hexdigest()[:12]


def _has_tag(notebook: Any, prefix: str) -> bool:
    return any(tag.startswith(prefix) for cell in notebook.cells for tag in _tags(cell))


def _has_solutions(notebook: Any) -> bool:
    """Some editors drop the tags, so the text of the fold counts too."""
    folded = any("<summary>Solution" in cell.source for cell in notebook.cells)
    return folded or _has_tag(notebook, "solution:")


def _gives_away(cell: Any) -> bool:
    return any(tag == "upstream" or tag.startswith("solution:") for tag in _tags(cell))


def _tags(cell: Any) -> list[str]:
    return [str(tag) for tag in cell.metadata.get("tags") or []]
