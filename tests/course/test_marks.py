from pathlib import Path

import pytest

from minitvm.course.marks import Mark, csv_rows, summary


def test_summary_scores_exercises_and_not_notes():
    marks = [Mark("a.fix", "passed"), Mark("a.pin", "failed", "no\n  good"), Mark("", "note", "hm")]
    assert summary(Path("ann.ipynb"), marks).splitlines() == [
        "ann.ipynb: 1 of 2 exercises passed",
        "  passed   a.fix",
        "  failed   a.pin  no good",
        "  note            hm",
    ]


def test_students_text_cannot_steer_the_terminal():
    text = summary(Path("a\nb\udcff"), [Mark("a.fix", "failed", "\x1b[2J\r" + "x" * 1000)])
    heading, line = text.split("\n")
    assert heading.isprintable()
    assert line.isprintable()
    assert len(line) < 130


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\0=1"])
def test_formulas_stay_text(text):
    [[name, _, _, detail, _]] = csv_rows(Path(text), [Mark("a.fix", "failed", text)])
    assert name.startswith("'")
    assert detail.startswith("'")


def test_plain_text_is_unchanged():
    marks = [Mark("a.fix", "failed", 'got "1, 2"')]
    assert csv_rows(Path("Zoë  李.ipynb"), marks) == [["Zoë  李.ipynb", *marks[0], "0"]]


def test_practice_passes_but_earns_nothing():
    rows = csv_rows(Path("ann.ipynb"), [Mark("a.fix", "passed"), Mark("a.pin", "practice")])
    assert [(result, earned) for _, _, result, _, earned in rows] == [
        ("passed", "1"),
        ("passed", "0"),
    ]
