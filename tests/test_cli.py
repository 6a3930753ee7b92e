import csv
import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from jupyterlab.labapp import LabApp

from minitvm.course import commands, handout
from minitvm.course.cli import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_course(write_notebook, monkeypatch):
    path = write_notebook("1", ("solution:a.fix", "the solution"), name="source/00_tour.ipynb")
    monkeypatch.setattr(handout, "course_folder", lambda: path.parent)


@pytest.fixture
def launches(small_course, monkeypatch):
    """Record JupyterLab's command lines. The browser test starts the real one."""
    calls = []
    monkeypatch.setattr(LabApp, "launch_instance", calls.append)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    return calls


def read_table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_init_says_what_it_kept(small_course, capsys):
    assert main(["init", "work"]) == 0
    assert capsys.readouterr().out == "Copied 1 file to work.\n"
    assert main(["init", "--no-solutions", "work"]) == 0
    said = capsys.readouterr().out
    assert "Kept 1 file already there: 00_tour.ipynb" in said
    assert "may still hold solutions" in said


def test_init_makes_a_handout(small_course, tmp_path):
    assert main(["init", "--no-solutions", "work"]) == 0
    assert "the solution" not in (tmp_path / "work/00_tour.ipynb").read_text()


def test_init_warns_when_it_adds_solutions_to_a_handout(small_course, write_notebook, capsys):
    main(["init", "--no-solutions", "work"])
    write_notebook("1", name="source/01_b.ipynb")
    main(["init", "work"])
    assert "just added have their solutions" in capsys.readouterr().out


def test_init_refuses_a_file_as_its_folder(small_course, tmp_path, capsys):
    (tmp_path / "work").write_text("mine")
    assert main(["init", "work"]) == 2
    assert "work is a file" in capsys.readouterr().err
    assert (tmp_path / "work").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "folder", "options"),
    [
        ("", "minitvm-course", ""),
        ("--port 9000", "minitvm-course", "--port 9000"),
        ("work --port=9000", "work", "--port=9000"),
        ("--no-browser work", "work", "--no-browser"),
        ("--ServerApp.port 9000 work", "work", "--ServerApp.port 9000"),
        ("firefox --browser firefox", "firefox", "--browser firefox"),
    ],
)
def test_lab_tells_its_folder_from_options(launches, tmp_path, arguments, folder, options):
    if folder != "minitvm-course":
        (tmp_path / folder).mkdir()
    assert main(["lab", *arguments.split()]) == 0
    assert (tmp_path / folder / "00_tour.ipynb").exists()
    tour = "--LabApp.default_url=/lab/tree/00_tour.ipynb"
    assert launches == [[str(tmp_path / folder), tour, *options.split()]]


@pytest.mark.parametrize("choice", ["--no-solutions", "--lessons 1", "--no-solutions --lessons 1"])
@pytest.mark.parametrize("arguments", ["week", "."])
def test_lab_adds_nothing_to_a_handout(launches, write_notebook, tmp_path, choice, arguments):
    write_notebook("1", ("solution:b.fix", "another"), name="source/01_b.ipynb")
    assert main(["init", "week", *choice.split()]) == 0
    shutil.move("source/01_b.ipynb", "source/02_new.ipynb")
    os.chdir("week" if arguments == "." else ".")
    before = sorted(tmp_path.rglob("*"))
    assert main(["lab", arguments]) == 0
    assert sorted(tmp_path.rglob("*")) == before
    first = "01_b" if "1" in choice else "00_tour"
    assert launches == [[str(tmp_path / "week"), f"--LabApp.default_url=/lab/tree/{first}.ipynb"]]


@pytest.mark.parametrize("name", ["handuot", "papers", "papers/a.txt"])
def test_lab_leaves_a_mistyped_folder_alone(launches, tmp_path, capsys, name):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/a.txt").touch()
    before = sorted(tmp_path.rglob("*"))
    assert main(["lab", name]) == 2
    assert f"no notebook in {name}. Check its name" in capsys.readouterr().err
    assert (sorted(tmp_path.rglob("*")), launches) == (before, [])


def test_lab_fills_up_only_a_copy_that_is_stamped_as_whole(launches, write_notebook, tmp_path):
    main(["init", "whole"])
    write_notebook("1", name="old/00_tour.ipynb")
    write_notebook("1", name="source/01_b.ipynb")
    assert (main(["lab", "whole"]), main(["lab", "old"])) == (0, 0)
    assert (tmp_path / "whole/01_b.ipynb").exists()
    assert not (tmp_path / "old/01_b.ipynb").exists()
    assert main(["lab", "."]) == 0
    assert not (tmp_path / "01_b.ipynb").exists()


def test_lab_with_no_folder_stays_in_a_handout(launches, tmp_path):
    assert main(["init", "--no-solutions", "."]) == 0
    assert main(["lab"]) == 0
    assert not (tmp_path / "minitvm-course").exists()
    assert launches[0][0] == str(tmp_path)


def test_a_newer_edition_is_announced_and_the_advice_works(small_course, write_notebook, capsys):
    main(["init", "work"])
    main(["init", "work"])
    assert "newer edition" not in capsys.readouterr().out
    write_notebook("2", name="source/00_tour.ipynb")
    main(["init", "work"])
    said = " ".join(capsys.readouterr().out.split())
    assert "newer edition of 00_tour.ipynb" in said and "to 00_tour-mine.ipynb" in said
    os.rename("work/00_tour.ipynb", "work/00_tour-mine.ipynb")
    main(["init", "work"])
    assert nbformat.read("work/00_tour.ipynb", as_version=4).cells[0].source == "2"


def test_lab_refuses_two_folders(launches, capsys):
    assert main(["lab", "my", "work"]) == 2
    assert "one folder" in capsys.readouterr().err
    assert launches == []


def test_grade_warns_that_it_runs_code():
    command = [sys.executable, "-m", "minitvm", "grade", "--help"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "runs the students' code with your rights" in " ".join(text.lower().split())


@pytest.mark.parametrize("arguments", ["", "init a --port 1", "grade a --timeout 0", "grade"])
def test_bad_usage(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())


def test_grade_searches_folders_and_outlives_broken_files(write_notebook, tmp_path):
    write_notebook("1", name="class/bo/Work.IPYNB")
    write_notebook("1", name="class/bo/.ipynb_checkpoints/work-checkpoint.ipynb")
    (tmp_path / "class/notes.txt").write_text("not a notebook")
    (tmp_path / "=ann.ipynb").write_text("{")
    paths = ["=ann.ipynb", "gone.ipynb", "class", "class/bo"]
    assert main(["grade", *paths, "--csv", "marks.csv"]) == 1
    assert [(row["notebook"], row["result"]) for row in read_table("marks.csv")] == [
        ("'=ann.ipynb", "unreadable"),
        ("gone.ipynb", "unreadable"),
        (os.path.join("class", "bo", "Work.IPYNB"), "note"),
    ]


def test_grade_refuses_an_empty_folder_and_keeps_the_old_table(tmp_path, capsys):
    (tmp_path / "marks.csv").write_text("last week")
    assert main(["grade", ".", "--csv", "marks.csv"]) == 2
    assert "no notebook in ." in capsys.readouterr().err
    assert (tmp_path / "marks.csv").read_text() == "last week"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clas", "no file or folder clas"),
        ("class clas", "no file or folder clas"),
        ("class --lessons 99", "'99' names no lesson"),
        ("class --course nothing_like_it", "No module named"),
        ("class --totals marks.csv", "different files"),
        ("class --totals nowhere/totals.csv", "cannot write"),
    ],
)
def test_a_slip_leaves_the_old_table(write_notebook, tmp_path, capsys, arguments, message):
    write_notebook("1", name="class/ann/work.ipynb")
    (tmp_path / "marks.csv").write_text("last week")
    assert main(["grade", *arguments.split(), "--csv", "marks.csv"]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "marks.csv").read_text() == "last week"


def test_an_interrupt_leaves_the_old_table(write_notebook, tmp_path, monkeypatch):
    def one_and_then_interrupt(*_):
        yield [commands.marks.Mark("", "note", "the first")]
        raise KeyboardInterrupt

    monkeypatch.setattr(commands, "grade_all", one_and_then_interrupt)
    monkeypatch.setattr("logging.disable", lambda: None)
    paths = [str(write_notebook("1", name=name)) for name in ("a.ipynb", "b.ipynb")]
    (tmp_path / "marks.csv").write_text("last week")
    assert main(["grade", *paths, "--csv", "marks.csv"]) == 130
    assert (tmp_path / "marks.csv").read_text() == "last week"


def test_grade_never_writes_its_table_over_a_notebook(write_notebook):
    first, second = write_notebook("1", name="a.ipynb"), write_notebook("2", name="b.ipynb")
    before = first.read_bytes()
    assert main(["grade", "--csv", str(first), str(second)]) == 2
    assert first.read_bytes() == before


def test_a_real_lesson_is_not_attempted_as_handed_out_and_passes_when_solved(tmp_path):
    assert main(["init", "course"]) == 0
    lesson = "course/04_visit_the_arguments.ipynb"
    notebook = nbformat.read(lesson, as_version=4)
    cells = {tag: cell for cell in notebook.cells for tag in cell.metadata.get("tags", [])}
    ids = [tag.removeprefix("answer:") for tag in cells if tag.startswith("answer:")]
    for id in ids:
        [solution] = re.findall(r"(?s)```python\n(.*?)```", cells[f"solution:{id}"].source)
        cells[f"answer:{id}"].source = solution
    nbformat.write(notebook, tmp_path / "solved.ipynb")

    assert main(["grade", lesson, "solved.ipynb", "--csv", "marks.csv", "--timeout", "120"]) == 0
    assert "visit_the_arguments.fix" in ids
    assert [(row["exercise"], row["result"]) for row in read_table("marks.csv")] == [
        (id, result) for result in ("not attempted", "passed") for id in ids
    ]
