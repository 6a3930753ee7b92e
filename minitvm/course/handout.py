"""Copy the course to a working folder, without ever overwriting a file.

A copied notebook carries a stamp in its metadata, `{"edition": ..., "handout": ...}`, which stays
with it through zip files and downloads as a file beside it would not.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from minitvm.course.files import write_whole
from minitvm.course.links import mend_links
from minitvm.course.notebooks import Json, read_notebook, tags

TOUR = "00_tour.ipynb"
PROGRESS = "progress.ipynb"


class Copy(NamedTuple):
    """The files that were written, and those that were there already."""

    written: list[Path]
    kept: list[Path]


def course_folder() -> Path:
    """Return the notebooks that the wheel carries, or else the checkout's."""
    package = Path(__file__).resolve().parent.parent
    packaged = package / "notebooks"
    return packaged if packaged.is_dir() else package.parent / "notebooks"


def visible_files(folder: Path) -> list[Path]:
    """List the files under a folder, but for hidden ones, such as Jupyter's checkpoints."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return [x for x in files if not any(part[0] == "." for part in x.relative_to(folder).parts)]


def lesson_files(folder: Path) -> list[Path]:
    """List a course's notebooks, but for the one that shows progress."""
    return [path for path in sorted(folder.glob("*.ipynb")) if path.name != PROGRESS]


def copy_course(
    source: Path,
    target: Path,
    *,
    solutions: bool = True,
    lessons: Collection[Path] | None = None,
    extras: Iterable[Path] = (),
) -> Copy:
    """Copy each file that `target` lacks, and of the lessons only those chosen, if any are."""
    if not visible_files(source):
        raise FileNotFoundError(f"the course is missing from {source}")
    if target.is_file():
        raise NotADirectoryError(f"{target} is a file, not a folder")
    chosen = [path for path in lesson_files(source) if lessons is None or path in lessons]
    left_out = set(lesson_files(source)) - set(chosen)
    files = {x.relative_to(source): x for x in visible_files(source) if x not in left_out}
    files |= {Path(path.name): path for path in extras}
    kept = [name for name in files if os.path.lexists(target / name)]
    written = [name for name in files if name not in kept]

    def exists(page: Path, url: str) -> bool:
        file, _, heading = url.partition("#")
        name = Path(os.path.normpath(page.parent / file)) if file else page
        if name not in files:
            return (target / name).exists() or any(name in x.parents for x in files)
        return solutions or not heading or heading not in _secret_headings(files[name])

    for name in written:
        following = next((path.stem for path in chosen if path > files[name]), None)
        mend = partial(mend_links, exists=partial(exists, name), following=following)
        content = files[name].read_bytes()
        if name.suffix == ".ipynb":
            content = _fresh(files[name], solutions, bool(left_out) or not solutions, mend)
        elif name.suffix == ".md":
            text = mend(content.decode(errors="surrogateescape"))
            content = text.encode(errors="surrogateescape")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(target / name, content)
    return Copy(written, kept)


def stamp(path: Path) -> Json:
    """Return a notebook's stamp, if any. A damaged one must not keep the others from opening."""
    try:
        return dict(read_notebook(path)["metadata"]["minitvm"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def is_handout(notebooks: Iterable[Path]) -> bool:
    """Tell whether any of these notebooks was handed out without the rest, or without solutions."""
    return any(stamp(path).get("handout") for path in notebooks)


def is_outdated(kept: Path, original: Path) -> bool:
    """Tell whether a notebook is anything but a copy of `original` as it now stands."""
    exists = kept.exists() and not kept.samefile(original)
    return exists and stamp(kept).get("edition") != _edition(read_notebook(original))


def _fresh(path: Path, solutions: bool, handout: bool, mend: Callable[[str], str]) -> bytes:
    """Return a notebook as it was before anyone ran it."""
    notebook = read_notebook(path)
    notebook["metadata"]["minitvm"] = {"edition": _edition(notebook), "handout": handout}
    notebook["cells"] = [cell for cell in notebook["cells"] if solutions or not _gives_away(cell)]
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        elif cell["cell_type"] == "markdown":
            cell["source"] = mend(cell["source"])
    return f"{json.dumps(notebook, indent=1, ensure_ascii=False)}\n".encode()


def _edition(notebook: Json) -> str:
    sources = json.dumps([cell["source"] for cell in notebook["cells"]])
    return hashlib.sha256(sources.encode()).hexdigest()[:12]


def _gives_away(cell: Json) -> bool:
    return any(tag == "upstream" or tag.startswith("solution:") for tag in tags(cell))


def _secret_headings(path: Path) -> list[str]:
    """List the headings that go with the solutions, as a link names them."""
    cells = read_notebook(path)["cells"] if path.suffix == ".ipynb" else []
    secrets = "\n".join(cell["source"] for cell in cells if _gives_away(cell))
    return [title.replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", secrets)]
