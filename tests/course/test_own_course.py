"""Work the teaching guide's example through, with the code and the commands that it prints."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from minitvm.course.courses import load_course

GUIDE = (Path(__file__).parents[2] / "docs/teaching.md").read_text(encoding="utf-8")
SECTION = GUIDE.partition("## Your own exercises")[2].partition("\n## ")[0]
MODULE, IMPORT, STARTER, CHECK = re.findall(r"(?s)```python\n(.*?)```", SECTION)
INIT, GRADE = re.findall(r"(?m)^\.venv/bin/(.*)", SECTION)


def test_the_guides_example(tmp_path, write_notebook):
    def run(command):
        subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)

    write_notebook(IMPORT, STARTER, CHECK, name="exam/notebooks/shapes.ipynb")
    (tmp_path / "exam/midterm.py").write_text(MODULE)
    run(INIT)
    for student in "ann", "bo", "cy":
        shutil.copytree(tmp_path / "exam-handout", tmp_path / "class" / student)
    right = "def transposed(shape, axes): return tuple(shape[axis] for axis in axes)"
    write_notebook(IMPORT, right, CHECK, name="class/ann/shapes.ipynb")
    write_notebook(IMPORT, STARTER.replace("n shape", "n shape[::-1]"), name="class/bo/my.ipynb")
    (tmp_path / "class/bo/midterm.py").write_text(MODULE.replace("compare(e", "print(e"))
    run(GRADE)

    marks = (tmp_path / "exam.csv").read_text("utf-8-sig")
    results = re.findall(r'"shapes.transpose","(.*?)"', marks)
    assert results == ["passed", "failed", "not attempted", "not attempted"]
    totals = (tmp_path / "exam-totals.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[:2] for row in totals[1:]] == [
        ['"ann"', '"1"'],
        ['"bo"', '"0"'],
        ['"cy"', '"0"'],
    ]


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("broken_exam", "\n1 / 0", r"ZeroDivisionError.* in line 2 of .*broken_exam\.py"),
        ("empty_exam", "", "declares no exercises"),
        ("json", "", "Python has another module called json"),
    ],
)
def test_a_faulty_module_is_explained(tmp_path, name, code, message):
    (tmp_path / f"{name}.py").write_text(code)
    with pytest.raises(ValueError, match=message):
        load_course(str(tmp_path / f"{name}.py"))
