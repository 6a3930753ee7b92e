"""A check knows when the cell that holds its answer has failed since the answer was made."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from minitvm.lessons.checker import Check, agrees_with, cells

check = Check("demo.fix", "sort", agrees_with(sorted), [([2, 1],)])
RIGHT = "def sort(numbers):\n    return sorted(numbers)\n"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run a cell, and return the verdict on `sort` afterwards."""
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path), user_ns={"check": check})
    monkeypatch.setattr(cells, "_watcher", cells.CellWatcher(shell))

    def run(source, cell="answer"):
        shell.run_cell(source, cell_id=cell)
        return check(shell.user_ns["sort"])

    yield run
    shell.restore_sys_module_state()


@pytest.mark.parametrize(
    ("source", "cell", "error"),
    [
        (RIGHT + "    if", "answer", "SyntaxError"),
        (RIGHT + "    if", "a new cell", "SyntaxError"),
        (RIGHT + "    if", None, "SyntaxError"),
        (RIGHT.replace("def", "deff"), "answer", "SyntaxError"),
        ("import nothing_of_the_kind\n" + RIGHT, "answer", "ModuleNotFoundError"),
        ("sort = make()", "answer", "NameError"),
    ],
)
def test_an_answer_left_over_from_before_a_failure_does_not_pass(run, source, cell, error):
    assert run(RIGHT).passed
    report = run(source, cell)
    assert not report.passed
    assert f"`sort` failed ({error})" in report.headline
    assert not run("pass", "another cell").passed
    assert run(RIGHT, cell).passed


@pytest.mark.parametrize("source", [RIGHT.replace("def sort", "def srot"), "# def sort(numbers):"])
def test_an_answer_that_its_cell_no_longer_defines_does_not_pass(run, source):
    run(RIGHT)
    assert "its cell does not define it" in run(source).headline


def test_a_failure_after_the_definition_is_mentioned_beside_the_verdict(run):
    report = run(RIGHT + "sort(None)")
    assert report.passed
    assert "failed (TypeError)" in report.rows[0]


def test_failures_elsewhere_and_a_second_run_change_nothing(run):
    for source, cell in [("sort = sorted", "answer")] * 2 + [("sort(None)", "x"), ("if", "y")]:
        report = run(source, cell)
        assert (report.passed, report.rows) == (True, ())


def test_the_check_may_stand_in_the_answers_cell(run):
    run("sort = sorted")
    run("sort = sorted\nif")
    assert run("sort = sorted\nassert check(sort).passed").rows == ()
