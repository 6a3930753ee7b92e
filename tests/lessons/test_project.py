"""The project's model, its review, and the teaching guide's check. No solution is kept here."""

import csv
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.course.cli import main
from minitvm.frontend import from_onnx
from minitvm.lessons import project as lesson

pytest.importorskip("llvmlite")
ROOT = Path(__file__).parents[2]
X = mt.var("x", shape=(1000,))

SAME = 'def build(path):\n    return mt.vm.compile(from_onnx(path), target="llvm")'
DEARER = SAME + ".with_schedule(slowest, lambda s: s)"
FORGETFUL = SAME.replace("from_onnx(path)", "mod")
WRONG = 'def build(path):\n    return mt.vm.compile(MyImporter().read(path), target="llvm")'


def native(program):
    return mt.vm.compile(program, target="llvm")


def test_the_model_gives_pytorchs_result():
    image = np.random.default_rng(0).standard_normal((1, 3, 128, 128), "float32")
    found = native(from_onnx(lesson.MODEL)).run(image)[..., ::9, ::9]
    np.testing.assert_allclose(found, np.load(ROOT / "tests/data/onnx/segmenter.npy"), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("yours", "words"),
    [
        (lambda: native(-X), "costs 1.000 of what it did. That meets"),
        (lambda: native(-X).with_schedule("fused_negative", lambda s: s), "That misses"),
        (lambda: native(X + X), "Expected at ["),
        (lambda: native(mt.sum(X)), "The result is wrong"),
        (lambda: mt.vm.compile(-X), "not machine code"),
        (lambda: native(mt.register_op("minus", lambda x: x, np.negative)(X)), "has no cost"),
    ],
)
def test_a_review(yours, words, monkeypatch):
    monkeypatch.setattr("minitvm.ops.registry.OPS", {})
    assert words in repr(lesson.review(-X, yours()))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (abs, "✓ It agrees"),
        (lambda x: loops.sqrt(x * x), "✗ It is wrong on"),  # The square overflows.
        (lambda x: loops.where((x > 44) & (x < 45), x + 0.01, abs(x)), "✗ It is wrong on"),
        (None, "has no machine code"),
    ],
)
def test_a_sweep(formula, words, monkeypatch):
    monkeypatch.setattr("minitvm.ops.registry.OPS", {})
    compute = formula and (lambda x: loops.compute(x.shape, lambda i: formula(x[i])))
    op = mt.register_op("size", lambda x: x, np.abs, mt.Pattern.ELEMENTWISE, compute=compute)
    assert words in repr(lesson.sweep(op))


def test_the_marked_line_is_in_a_vectorized_loop_of_two_lanes(cpu):
    *_, kernel = native(from_onnx(lesson.MODEL)).kernels.values()
    shown = lesson.show_loops(kernel).html()
    assert re.search(r"vectorized\(2\):[^:]*▶", re.sub("<[^>]*>", "", shown))


def test_the_question_on_the_source_agrees_with_a_count(right_options):
    ones = np.ones(1000, "float32")
    [[log], [divide]] = [native(y).cost(ones).kernels.values() for y in (mt.log(X), X / X)]
    assert right_options(lesson.read_source()) == [str(log.arithmetic // divide.arithmetic)]


def test_the_guides_check_marks_a_class(tmp_path):
    guide = (ROOT / "docs/teaching.md").read_text("utf-8").partition("\n## The project\n")[2]
    code = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
    (tmp_path / "marking.py").write_text(code.replace("[80, 60,", "[1000, 100,"))
    assert main(["init", "--lessons", "project", str(tmp_path / "notebooks")]) == 0
    for student, build in {
        "ann": SAME,
        "bo": DEARER,
        "cy": WRONG,
        "di": None,
        "ed": FORGETFUL,
    }.items():
        notebook = nbformat.read(tmp_path / "notebooks/project.ipynb", 4)
        [cell] = [cell for cell in notebook.cells if cell.source.startswith("def build")]
        cell.source = build or cell.source
        (folder := tmp_path / "class" / student).mkdir(parents=True)
        nbformat.write(notebook, folder / "project.ipynb")
    options = ["--course", tmp_path / "marking.py", "--totals", tmp_path / "totals.csv"]
    assert main(["grade", *map(str, [tmp_path / "class", *options, "--timeout", 120])]) == 0
    with (tmp_path / "totals.csv").open(encoding="utf-8-sig") as file:
        passed = {row["student"]: row["passed"] for row in csv.DictReader(file)}
    assert passed == {"ann": "2", "bo": "1", "cy": "0", "di": "0", "ed": "0"}
