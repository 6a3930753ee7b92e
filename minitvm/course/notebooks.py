"""Read a notebook: a student's, a teacher's or one of ours."""

import hashlib
import json
from importlib.resources.abc import Traversable
from typing import Any

from minitvm.course.files import read_bounded

Json = dict[str, Any]


def read_notebook(file: Traversable) -> Json:
    """Return a notebook in which each cell has a `cell_type`, `metadata` and one `source` string.

    Unlike nbformat, this asks for nothing else, so that a fault elsewhere costs no marks.
    """
    content = read_bounded(file)
    try:
        notebook: Json = json.loads(content)
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
            cell["cell_type"] = str(cell["cell_type"])
            cell["metadata"] = dict(cell.get("metadata") or {})
        notebook["metadata"] = dict(notebook.get("metadata") or {})
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file.name} is not a notebook: {error}") from None
    except (KeyError, TypeError):
        raise ValueError(f"{file.name} is not a notebook: its cells are malformed") from None
    return notebook


def tags(cell: Json) -> list[str]:
    """List a cell's tags, such as `answer:any_join.fix`."""
    found = cell["metadata"].get("tags")
    return [str(tag) for tag in found] if isinstance(found, list) else []


def cell_id(source: str, repeat: int = 1) -> str:
    """Return the id that every edition of our notebooks gives to a cell with this text."""
    return hashlib.sha256(f"{repeat} {source}".encode(errors="replace")).hexdigest()[:8]
