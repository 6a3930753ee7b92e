import json
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest

from minitvm.course import grading
from minitvm.course.marks import Mark

TOY_COURSE = """
from minitvm.lessons.checker import Check, require

class Toy(Check):
    def remark(self, candidate):
        return getattr(candidate, "remark", "")

def toy(id, expected):
    return Toy(id, id.split(".")[1], lambda f, _: require(f(5) == expected, "Wrong for 5."))

check_double, check_square = toy("sums.double", 10), toy("sums.square", 25)
check_negate, check_same = toy("sums.negate", -5), toy("other.same", 5)
"""
DOUBLE = ("answer:sums.double", "def double(x): return 2 * x")
SQUARE = ("answer:sums.square", "def square(x): return x * x")
NEGATE = ("answer:sums.negate", "def negate(x): return -x")
ALL_PASSED = [Mark(f"sums.{name}", "passed") for name in ("double", "square", "negate")]


@pytest.fixture
def grade(grade, tmp_path, monkeypatch):
    (tmp_path / "toy_course.py").write_text(TOY_COURSE)
    monkeypatch.delitem(sys.modules, "toy_course", raising=False)
    return partial(grade, course=str(tmp_path / "toy_course.py"))


def test_a_pass_carries_the_remark_of_its_exercise(grade, write_notebook):
    path = write_notebook((DOUBLE[0], f"{DOUBLE[1]}\ndouble.remark = 'Number 5.'"))
    assert grade(path)[0] == Mark("sums.double", "passed", "Number 5.")


def test_saved_outputs_count_for_nothing(grade, write_notebook):
    path = write_notebook(
        ("answer:sums.double", "def double(x): return x"),
        ("check:sums.double", "print('right')"),
        "%reset -f",
        SQUARE,
    )
    notebook = json.loads(path.read_text())
    notebook["cells"][1]["outputs"] = [{"output_type": "stream", "text": "✓ Passed"}]
    path.write_text(json.dumps(notebook))
    note = "Unclear: it was saved with a ✓, but fails in a fresh run."
    assert grade(path) == [
        Mark("sums.double", "failed", f"{note} ✗ Not yet. Wrong for 5."),
        Mark("sums.square", "passed"),
        Mark("sums.negate", "missing", "no cell defines negate"),
    ]


def test_errors_cost_only_their_own_exercise(grade, write_notebook):
    double, square, negate, *notes = grade(
        write_notebook(
            "input()",
            "exit()",
            ("answer:sums.double", "def double(x) return"),
            ("answer:sums.square", "def square(x): return 1 / 0"),
            ("answer:sums.negate", "def negate(x): return -x\nassert False"),
        )
    )
    assert double.result == "failed"
    assert double.detail.startswith("cell 3 raised SyntaxError")
    assert square.result == "failed"
    assert "ZeroDivisionError: division by zero" in square.detail
    assert negate.result == "passed"
    assert [note.detail.split(":")[0] for note in notes] == [
        "cell 1 raised EOFError",
        "cell 2 raised SystemExit",
        "cell 3 raised SyntaxError",
    ]


def test_an_error_that_cannot_be_printed_is_only_a_note(grade, write_notebook):
    odd = "class Odd(BaseException):\n    __str__ = None\nraise Odd"
    *marks, note = grade(write_notebook(odd, DOUBLE, SQUARE, NEGATE))
    assert marks == ALL_PASSED
    assert note.detail.startswith("cell 1 raised Odd")


def test_an_endless_loop_is_stopped_and_its_definitions_kept(grade, write_notebook):
    path = write_notebook(
        ("answer:sums.double", "def double(x): return 2 * x\nwhile True: print('again')"),
        ("answer:sums.square", "def square(x): __import__('time').sleep(999)"),
        "1 / 0",
        NEGATE,
    )
    assert grade(path, timeout=3) == [
        Mark("sums.double", "passed"),
        Mark("sums.square", "failed", "✗ The answer was stopped after 3 s."),
        Mark("sums.negate", "passed"),
        Mark("", "note", "cell 1 was stopped after 3 s"),
        Mark("", "note", "cell 3 raised ZeroDivisionError: division by zero"),
    ]


@pytest.mark.parametrize(
    "loop", ["9 ** 9 ** 9", "while True: toy_course.check_double(double)"], ids=["C", "checks"]
)
def test_a_loop_that_no_signal_reaches_is_left_out(grade, write_notebook, loop):
    marks = grade(write_notebook(DOUBLE, f"import toy_course\n{loop}", SQUARE, NEGATE), timeout=3)
    assert marks == [*ALL_PASSED, Mark("", "note", "cell 2 was stopped after 3 s")]


def test_no_output_breaks_grading(grade, write_notebook):
    cells = [
        "import io, os, sys, comm, ipywidgets\nfrom IPython.display import *",
        "@ipywidgets.interact(n=3)\ndef show(n): print(n)",
        "out = ipywidgets.Output()\nwith out: print(1); clear_output(wait=True); display(out)",
        "for _ in range(200): print('x' * 10**6); os.write(1, b'\\xff' * 10**6)",
        "print('\\ud800 ✓')",
        "display({'text/plain': 1, 'image/png': None}, raw=True, display_id='a').update(2)",
        "comm.create_comm(target_name='jupyter.widget', data={'state': 1}).send({})",
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1]); plt.show()",
        "sys.stdout.close(); sys.stdout = sys.stderr = 5; os.close(1); os.close(2)",
        (DOUBLE[0], f"%%time\nprint(1)\n{DOUBLE[1]}"),
        (SQUARE[0], f"%%capture\n{SQUARE[1]}"),
        (NEGATE[0], f"import asyncio\nawait asyncio.sleep(0)\n{NEGATE[1]}"),
    ]
    assert grade(write_notebook(*cells)) == ALL_PASSED


@pytest.mark.parametrize(
    "call", ["r = check(mine)", "assert check(mine).passed", "%time check(candidate=mine)"]
)
def test_whatever_is_given_to_a_check_is_an_attempt(grade, write_notebook, call):
    start = "from toy_course import check_double as check\nmine = lambda x: x + x"
    assert grade(write_notebook(start, call, SQUARE, NEGATE)) == ALL_PASSED


def test_an_answer_that_is_bound_again_is_checked_with_its_own_helpers(grade, write_notebook):
    right = "factor = 2\ndef double(x): return x and factor + double(x - 1)"
    double, *_ = grade(write_notebook((DOUBLE[0], right), "factor = 3\ndouble = abs"))
    assert double.result == "passed"
    assert "cell 1 was counted, but the last, in cell 2, is wrong" in double.detail


@pytest.mark.skipif(sys.platform == "win32", reason="It has no process groups.")
def test_nothing_is_left_running(grade, write_notebook, tmp_path):
    start = f"""import pathlib, subprocess, threading, time
threading.Thread(target=time.sleep, args=[999]).start()
pathlib.Path({str(tmp_path / "pid")!r}).write_text(str(subprocess.Popen(["sleep", "99"]).pid))"""
    assert grade(write_notebook(start, DOUBLE, SQUARE, NEGATE)) == ALL_PASSED
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        psutil.wait_procs([child], timeout=5)
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_new_process_replays_the_cells_before_a_crash(grade, write_notebook):
    path = write_notebook(
        "import os\nminus = -1",
        ("answer:sums.double", "def double(x): os._exit(1)"),
        SQUARE,
        "del square",
        "os._exit(1)",
        ("answer:sums.negate", "def negate(x): return minus * x"),
    )
    assert grade(path) == [
        Mark("sums.double", "failed", "✗ The answer crashed Python."),
        *ALL_PASSED[1:],
        Mark("", "note", "cell 5 crashed Python"),
    ]


def test_the_whole_notebook_has_a_time_limit(grade, write_notebook, monkeypatch):
    monkeypatch.setattr(grading, "NOTEBOOK_TIME_FACTOR", 0.5)
    check = "import toy_course\ntoy_course.check_double(double)"
    marks = grade(write_notebook(DOUBLE, check, "import time; time.sleep(999)", SQUARE), timeout=30)
    assert marks[:2] == [
        Mark("sums.double", "passed"),
        Mark("sums.square", "not run", "the notebook ran out of time"),
    ]


def test_the_students_folder_is_left_alone(grade, write_notebook, monkeypatch):
    path = write_notebook("open('work.ipynb', 'w')", DOUBLE, SQUARE, NEGATE, name="ann/work.ipynb")
    monkeypatch.chdir(path.parent)
    before = path.read_bytes()
    assert grade(path) == ALL_PASSED
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_notebook_without_our_exercises_is_not_run(grade, write_notebook, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert grade(write_notebook(touch)) == [Mark("", "note", "no exercises")]
    assert grade(write_notebook(("answer:old.one", touch))) == [
        Mark("", "note", "this course has no exercise old.one")
    ]
    assert not (tmp_path / "ran").exists()


def test_a_python_that_cannot_start_is_reported(grade, write_notebook, monkeypatch):
    monkeypatch.setattr("sys.executable", "/no/such/python")
    double, *_ = grade(write_notebook(DOUBLE))
    assert double.result == "not run"
    assert "/no/such/python" in double.detail
