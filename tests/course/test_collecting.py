"""Nobody vanishes: whatever is handed in is graded, or gets a row that says why not."""

import shutil
import zipfile
from pathlib import Path

import pytest

from minitvm.course import collecting, files
from minitvm.course.collecting import collect
from minitvm.course.marks import Mark
from minitvm.course.submission import Task
from minitvm.course.totals import Totals


def outcomes(*paths):
    pieces = collect(list(paths), ["any_join"])
    return [(name, work.problem.result if work.problem else "read") for name, work in pieces]


@pytest.fixture
def folder(tmp_path, write_notebook):
    write_notebook("1", name="class/ann/week/07_any_join.ipynb")
    return tmp_path / "class"


def test_every_kind_of_hand_in(folder, tmp_path, write_notebook):
    work = write_notebook("1", name="elsewhere/work.ipynb")
    with zipfile.ZipFile(folder / "bo.zip", "w") as archive:
        archive.write(work, "inner/work.ipynb")
        archive.writestr("__MACOSX/inner/._work.ipynb", "junk")
    (folder / "cy").mkdir()
    (folder / "di").symlink_to(work.parent)
    (folder / "ed").symlink_to(tmp_path / "gone")
    (folder / "flo.zip").write_bytes(b"cut off")
    (folder / "gus.tar.gz").touch()
    (folder / "hal.pdf").touch()
    (folder / "ida").symlink_to(folder)
    shutil.copy(work, folder / "j.k._07_any_join (1).ipynb.json")
    (folder / "marks.csv").touch()
    assert dict(outcomes(folder)) == {
        **dict.fromkeys(["ann", "bo", "di", "j.k"], "read"),
        **dict.fromkeys(["cy", "hal"], "missing"),
        **dict.fromkeys(["ed", "flo", "gus", "ida"], "unreadable"),
    }


@pytest.mark.parametrize("inside", ["class", "."])
def test_a_zipped_class(folder, tmp_path, write_notebook, inside):
    write_notebook("1", name="class/bo/work.ipynb")
    root = tmp_path if inside == "class" else folder
    archive = shutil.make_archive(tmp_path / "download", "zip", root, inside)
    assert outcomes(Path(archive)) == [("ann", "read"), ("bo", "read")]


def test_limits(folder, tmp_path, monkeypatch):
    inner = folder / "ann/week/07_any_join.ipynb"
    for depth in range(1, collecting.MAX_ZIP_DEPTH + 2):
        with zipfile.ZipFile(folder / f"{depth}.zip", "w") as archive:
            archive.write(inner, inner.name)
        inner = folder / f"{depth}.zip"
    assert [result for _, result in outcomes(folder)] == [*["read"] * 3, "unreadable", "read"]
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    assert outcomes(folder)[-1] == ("ann", "unreadable")


def test_totals_count_an_exercise_once_and_name_what_is_absent():
    tasks = [Task(id, id[0], "", "") for id in ("a.one", "a.two", "b.one")]
    first = [Mark("a.one", "passed"), Mark("a.two", "failed", "wrong"), Mark("", "note", "raised")]
    second = [Mark("a.one", "passed"), Mark("a.two", "passed", "Unclear")]
    students = {
        "ann": [(Path("a.ipynb"), first), (Path("copy.ipynb"), second)],
        "=bo": [(Path("bo.zip"), [Mark("", "unreadable", "cut off")])],
    }
    notes = ["a.ipynb: raised", "a.two: Unclear", "a: the best counts, of a.ipynb, copy.ipynb"]
    notes.append("nothing to mark for b")
    assert Totals(students, tasks).csv_rows() == [
        ["student", "passed", "out of", "a (of 2)", "b (of 1)", "notes"],
        ["ann", 2, 3, 2, 0, " | ".join(notes)],
        ["'=bo", 0, 3, 0, 0, "bo.zip: cut off | nothing to mark for a, b"],
    ]
