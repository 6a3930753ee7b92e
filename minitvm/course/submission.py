"""Read a student's notebook, and tell which exercises it should answer."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

ROLES = ("answer", "check", "hint", "solution")


class Cell(NamedTuple):
    """All that grading takes from a cell. `code` is empty unless it is a code cell."""

    code: str
    tags: list[str]

    def exercises(self, *roles: str) -> list[str]:
        """Return the ids of the exercises in which this cell has one of these roles."""
        parts = [tag.partition(":") for tag in self.tags]
        return [exercise for role, _, exercise in parts if role in roles]


def read_cells(path: Path) -> list[Cell]:
    """Read a notebook's cells from its file."""
    return parse_cells(path.read_bytes())


def parse_cells(content: bytes) -> list[Cell]:
    """Read only what grading needs, so that a fault elsewhere in the file costs no marks."""
    try:
        return [
            Cell(
                "".join(cell["source"]) if cell["cell_type"] == "code" else "",
                [str(tag) for tag in cell.get("metadata", {}).get("tags") or []],
            )
            for cell in json.loads(content)["cells"]
        ]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not a notebook, since it is not JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise ValueError("not a notebook: it has no list of well-formed cells") from None


def exercises_due(
    path: Path, cells: list[Cell], lesson_of: Mapping[str, str], used: Iterable[str] = ()
) -> list[str]:
    """List every exercise of the notebook's lessons, those whose cells were deleted too.

    The lessons are those that its tags name or its code has `used`. Failing both, its name tells.
    """
    tagged = [id for cell in cells for id in cell.exercises(*ROLES) if id in lesson_of]
    lessons = {*used, *(lesson_of[id] for id in tagged)} or {
        lesson for lesson in lesson_of.values() if lesson in path.name
    }
    return list(dict.fromkeys(tagged + [id for id in lesson_of if lesson_of[id] in lessons]))


def check_position(cells: list[Cell], exercise: str) -> int | None:
    """Return the index of the cell after which the tags would have an answer checked, if any.

    Copying or splitting a cell copies its tags, so the last answer cell counts. Cells that the
    student put between it and its check cell are part of the answer, as they are in JupyterLab.
    """
    answers = [i for i, cell in enumerate(cells) if exercise in cell.exercises("answer")]
    checks = [i for i, cell in enumerate(cells) if exercise in cell.exercises("check")]
    last_answer = max(answers, default=None)
    return next((i for i in checks if i >= (last_answer or 0)), last_answer)
