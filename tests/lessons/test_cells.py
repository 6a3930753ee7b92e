"""A check knows when an answer, or something that it needs, is not the code on the page."""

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
    cells.keep_line_numbers(shell)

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


HELPER = "def helper(numbers):\n    return sorted(numbers)\n"
USES = "def sort(numbers):\n    return helper(numbers)\n"


@pytest.mark.parametrize("home", ["answer", "another cell"])
@pytest.mark.parametrize(
    ("needed", "answer"),
    [
        (HELPER, USES),
        (HELPER, "sort = helper"),
        (HELPER, "sort = lambda numbers: [x for _ in [0] for x in helper(numbers)]"),
        (HELPER, "def middle(x): return helper(x)\ndef sort(x): return middle(x)"),
        (HELPER, "class Sorter:\n    def sort(self, x): return helper(x)\nsort = Sorter().sort"),
        (HELPER, "table = {}\ntable[0] = helper\ndef sort(x): return table[0](x)"),
        (HELPER, "table = []\nfor _ in [0]: table.append(helper)\nsort = table[0]"),
        ("import heapq as helper\n", "def sort(x): return helper.nsmallest(9, x)"),
        ("helper, other = False, 0\n", "def sort(x, down=helper): return sorted(x, reverse=down)"),
        ("helper = 0\n", "helper += 1\ndef sort(x): return sorted(x) * bool(helper)"),
    ],
)
def test_an_answer_that_needs_a_deleted_name_does_not_pass(run, home, needed, answer):
    run(RIGHT)
    rest = answer if home == "answer" else ""
    run(needed + rest, home)
    assert run(needed + answer if rest else answer).passed
    run(rest or "pass", home)
    assert "uses a `helper` that is left over" in run(answer).headline
    run(needed + rest, home)
    assert run(needed + answer if rest else answer).passed


def test_a_cell_that_only_mentions_the_answer_does_not_define_it(run):
    run(RIGHT)
    assert "does not define it" in run("def other(x): return sort(x)\nprint(sort)").headline


def test_a_value_computed_from_an_edited_constant_must_be_computed_again(run):
    answer = "def sort(x, down=DOWN): return sorted(x, reverse=down)"
    run(RIGHT)
    run("DOWN = False", "settings")
    assert run(answer).passed
    assert run("DOWN  =  False  # Upwards.\nDOWN", "settings").passed
    assert "`DOWN` that is left over" in run("DOWN = True", "settings").headline


def test_a_deleted_helper_may_not_hide_another_of_its_name(run):
    run(RIGHT)
    run("def helper(numbers): return numbers", "above")
    assert run(HELPER + USES).passed
    assert not run(USES).passed


@pytest.mark.parametrize(
    "runs",
    [
        [(HELPER + USES, "answer"), (RIGHT + "def unused(): return helper()", "answer")],
        [(HELPER + USES, "answer"), ("def sort(helper): return sorted(helper)", "answer")],
        [(HELPER + USES, "answer"), (HELPER, "new"), (USES, "answer")],
        [(HELPER, "new"), (USES, "answer"), (HELPER.replace("numbers", "x"), "new")],
        [("import re", "top"), ("import re\nsort = re and sorted", "answer"), ("import re", "x")],
        [("import re", "top"), ("sort = re and sorted", "answer"), ("import re, os", "top")],
        [("x = 0", "top"), ("sort = x or sorted", "answer"), ("x = 1", "y"), ("2", "y")],
        [
            ("import os\nsort = os and sorted", "a"),
            ("%%time\nimport os\nsort = os and sorted", "a"),
        ],
        [("from os import sep", "a"), ("from os import *\nsort = sep and sorted", "a")],
        [(HELPER + USES, "answer"), (f"exec({HELPER!r})\n{USES}", "answer")],
        [("sorted = sorted\n" + RIGHT, "answer"), ("del sorted", "x"), (RIGHT, "answer")],
        [(HELPER, None), (USES, None), ("1 / 0", None)],
    ],
)
def test_a_right_answer_passes_however_it_was_arrived_at(run, runs):
    run(RIGHT)
    *_, report = [run(source, cell) for source, cell in runs]
    assert (report.passed, report.rows) == (True, ())


def test_a_left_over_value_is_still_there(run):
    run(HELPER + USES)
    run(USES)
    assert run("assert helper([2, 1]) == [1, 2]\n" + RIGHT, "new").rows == ()


def test_a_check_in_the_answers_cell_sees_that_a_helper_is_gone(run):
    run(HELPER + USES)
    run(USES + "report = check(sort)")
    assert run("assert not report.passed\n" + RIGHT).rows == ()


@pytest.mark.parametrize("top", ["", "\n\n", " \n\n\n"])
def test_blank_lines_at_the_top_of_a_cell_are_counted(run, top):
    report = run(top + "def sort(numbers):\n    return 1 / 0")
    assert {f"Line {top.count(chr(10)) + 2} of your code, in `sort`": "return 1 / 0"} in report.rows


@pytest.mark.parametrize(
    "source",
    ["if 1:\n    a\n  b", "'''", "(", "", "%%time\nif [", "!true", "return", "a\0"],
)
def test_no_cell_upsets_the_watcher(run, source, capsys):
    run(RIGHT)
    assert run(source, "another cell").passed
    assert "Error in callback" not in "".join(capsys.readouterr())
