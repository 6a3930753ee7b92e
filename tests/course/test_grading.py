import json

import pytest

from minitvm.course import grading, kernel
from minitvm.course.marks import Mark

TOY_COURSE = """
from dataclasses import dataclass

@dataclass
class Report:
    passed: bool

    def __str__(self):
        return "right" if self.passed else "wrong for 5"

@dataclass
class Exercise:
    lesson: str
    answer: str
    expected: int

    def __call__(self, candidate):
        return Report(candidate(5) == self.expected)

    def remark(self, candidate):
        return getattr(candidate, "remark", "")

def exercises():
    return {
        "sums.double": Exercise("sums", "double", 10),
        "sums.square": Exercise("sums", "square", 25),
        "sums.negate": Exercise("sums", "negate", -5),
        "other.same": Exercise("other", "same", 5),
    }
"""
DOUBLE = ("answer:sums.double", "def double(x): return 2 * x")
SQUARE = ("answer:sums.square", "def square(x): return x * x")
NEGATE = ("answer:sums.negate", "def negate(x): return -x")
ALL_PASSED = [Mark(f"sums.{name}", "passed") for name in ("double", "square", "negate")]


@pytest.fixture
def grade(tmp_path, monkeypatch):
    (tmp_path / "toy_course.py").write_text(TOY_COURSE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda path, timeout=60: grading.grade(path, timeout, "toy_course")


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
    notebook["cells"][1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "right"}]
    path.write_text(json.dumps(notebook))
    assert grade(path) == [
        Mark("sums.double", "failed", "wrong for 5"),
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
    assert square[1:] == ("failed", "the answer raised ZeroDivisionError: division by zero")
    assert negate.result == "passed"
    assert [note.detail.split(":")[0] for note in notes] == [
        "cell 1 raised StdinNotImplementedError",
        "cell 2 raised SystemExit",
        "cell 3 raised SyntaxError",
    ]


def test_an_endless_loop_is_interrupted_and_its_definitions_kept(grade, write_notebook):
    path = write_notebook(
        ("answer:sums.double", "def double(x): return 2 * x\nwhile True: print('again')"),
        ("answer:sums.square", "def square(x):\n    while True: pass"),
        "1 / 0",
        NEGATE,
    )
    assert grade(path, timeout=3) == [
        Mark("sums.double", "passed"),
        Mark("sums.square", "failed", "the answer was stopped after 3 s"),
        Mark("sums.negate", "passed"),
        Mark("", "note", "cell 1 was stopped after 3 s"),
        Mark("", "note", "cell 3 raised ZeroDivisionError: division by zero"),
    ]


def test_a_loop_that_ignores_interrupts_is_left_out(grade, write_notebook, monkeypatch):
    monkeypatch.setattr(kernel, "INTERRUPT_SECONDS", 2)
    deaf = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"
    marks = grade(write_notebook(DOUBLE, deaf, SQUARE, NEGATE), timeout=3)
    assert marks == [*ALL_PASSED, Mark("", "note", "cell 2 was stopped after 3 s")]


def test_a_new_kernel_replays_the_cells_before_a_crash(grade, write_notebook):
    path = write_notebook(
        "import os\nminus = -1",
        ("answer:sums.double", "def double(x): os._exit(1)"),
        SQUARE,
        "del square",
        "os._exit(1)",
        ("answer:sums.negate", "def negate(x): return minus * x"),
    )
    assert grade(path) == [
        Mark("sums.double", "failed", "the answer killed the kernel"),
        *ALL_PASSED[1:],
        Mark("", "note", "cell 5 killed the kernel"),
    ]


def test_the_whole_notebook_has_a_time_limit(grade, write_notebook, monkeypatch):
    monkeypatch.setattr(grading, "NOTEBOOK_TIME_FACTOR", 1)
    marks = grade(write_notebook(DOUBLE, *["import time; time.sleep(1)"] * 9, SQUARE), timeout=3)
    assert marks[:2] == [
        Mark("sums.double", "passed"),
        Mark("sums.square", "not run", "the notebook ran out of time"),
    ]


def test_the_kernel_is_ours_and_the_students_folder_is_left_alone(
    grade, write_notebook, tmp_path, monkeypatch
):
    spec = tmp_path / "jupyter/kernels/python3/kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["false"], "display_name": "Old", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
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


def test_a_kernel_that_cannot_start_is_reported(grade, write_notebook, monkeypatch):
    monkeypatch.setattr("sys.executable", "/no/such/python")
    double, *_ = grade(write_notebook(DOUBLE))
    assert double.result == "not run"
    assert "/no/such/python" in double.detail
