"""A notebook's marks, and how they are written for the terminal and for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from minitvm.errors import plural

CSV_HEADER = ("notebook", "exercise", "result", "detail", "marks")
MAX_DETAIL = 500
MAX_PRINTED_DETAIL = 100

Result = Literal[
    "passed", "practice", "failed", "not attempted", "missing", "not run", "unreadable", "note"
]


class Mark(NamedTuple):
    """The result of one exercise. A remark on the whole notebook has no exercise."""

    exercise: str
    result: Result
    detail: str = ""

    @property
    def is_right(self) -> bool:
        """Whether the answer passed its check. One that is only practice still earns nothing."""
        return self.result in ("passed", "practice")


def summary(path: Path, marks: list[Mark]) -> str:
    """Return a heading with the score, and a line for each mark."""
    results = [mark.result for mark in marks if mark.exercise]
    heading = one_line(str(path))
    if results:
        heading += f": {results.count('passed')} of {plural(len(results), 'exercise')} passed"
    width = max(len(mark.exercise) for mark in marks)
    longest = max(7, *(len(mark.result) for mark in marks))
    lines = [
        f"  {result:<{longest}}  {exercise:<{width}}  {one_line(detail, MAX_PRINTED_DETAIL)}"
        for exercise, result, detail in marks
    ]
    return "\n".join([heading, *map(str.rstrip, lines)])


def csv_rows(path: Path, marks: list[Mark]) -> list[list[str]]:
    """Return a row for each mark, under `CSV_HEADER`."""
    rows = []
    for mark in marks:
        result, earned = "passed" if mark.is_right else mark.result, int(mark.result == "passed")
        detail = csv_text(mark.detail, MAX_DETAIL)
        rows.append([csv_text(str(path)), mark.exercise, result, detail, str(earned)])
    return rows


def one_line(text: str, limit: int | None = None) -> str:
    """Replace line breaks and control characters, which could forge a line or steer a terminal."""
    if limit is not None:
        text = " ".join(text.split())
        text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "".join(character if character.isprintable() else " " for character in text)


def csv_text(text: str, limit: int | None = None) -> str:
    """Make a field of one line, with an apostrophe before what a spreadsheet would run."""
    field = one_line(text, limit)
    return f"'{field}" if field.lstrip().startswith(("=", "+", "-", "@")) else field


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """Write a table. With a byte-order mark, Excel reads names in any script."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode("utf-8-sig")
