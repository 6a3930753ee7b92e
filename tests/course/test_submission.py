import json
from pathlib import Path

import pytest

from minitvm.course.submission import Task, read_cells, tasks_due

TASKS = [Task(id, id.split(".")[0], "f", "toy") for id in ("sums.a", "sums.b", "other.a")]


def read(path):
    return [(cell.code, cell.exercises) for cell in read_cells(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_what_windows_saves(write_notebook, encoding):
    path = write_notebook(("answer:sums.a", "é = 1\né"), ("hint:sums.a", "Think."))
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert read(path) == [("é = 1\né", ["sums.a"]), ("", ["sums.a"])]


def test_needs_no_metadata_ids_or_outputs(tmp_path):
    path = tmp_path / "bare.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": "1"}]}))
    assert read(path) == [("1", [])]


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>", b"\xff\x00\xfe", b'{"cells": [', b"[]", b"{}", b'{"cells": [1]}'],
)
def test_refuses_what_is_not_a_notebook(tmp_path, content):
    path = tmp_path / "bad.ipynb"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.ipynb is not a notebook"):
        read_cells(path)


@pytest.mark.parametrize(
    ("name", "tags", "due"),
    [
        ("ann.ipynb", ["answer:sums.b", "check:sums.b"], ["sums.a", "sums.b"]),
        ("01_other.ipynb", ["hint:sums.a"], ["sums.a", "sums.b"]),
        ("ann_01_other (2).ipynb", [], ["other.a"]),
        ("all.ipynb", ["answer:other.a", "answer:sums.a"], ["sums.a", "sums.b", "other.a"]),
        ("00_tour.ipynb", ["upstream"], []),
    ],
)
def test_exercises_due(write_notebook, name, tags, due):
    cells = read_cells(write_notebook(*[(tag, "") for tag in tags]))
    assert [task.id for task in tasks_due(Path(name), cells, TASKS)] == due
