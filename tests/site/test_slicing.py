"""Which of the statements above a cell a browser runs."""

import pytest

from minitvm.course.site.slicing import Cell, needed_for, whole


@pytest.mark.parametrize(
    ("above", "code", "expected"),
    [
        (["a = 1\nb = 2\nc = a"], "c", ["a = 1", "c = a"]),
        (["a = 1", "a = a + 1"], "a", ["a = 1", "a = a + 1"]),
        (["a = []\na.append(1)\nshow(a)"], "a", ["a = []", "a.append(1)"]),
        (["import m\nm.draw()\nb = 2"], "m", ["import m"]),
        (["f = lambda: a", "a = 1"], "f()", ["f = lambda: a", "a = 1"]),
        (["a = 1"], "a = 2\nprint(a)", []),
        (["a = 1"], "if b: a = 2\nprint(a)", ["a = 1"]),
        (["a = 1"], "def f(): return a", ["a = 1"]),
        (["a = 1", "%%time\na = 2"], "a", ["a = 1"]),
        (["a = 1\nwith expect_error(E): a()\npass"], "a", ["a = 1"]),
    ],
)
def test_a_cell_gets_what_it_needs_and_no_more(above, code, expected):
    pieces = needed_for(whole(Cell(code)).needs, [Cell(each) for each in above])
    assert [piece.cell.code for piece in pieces] == expected


@pytest.mark.parametrize("code", ["def f(): pass\nprint(1)", "def f():\n    return ("])
def test_an_answer_is_run_whole_even_if_it_is_broken(code):
    answer = Cell(code, "lesson.first")
    assert [piece.cell for piece in needed_for({"f"}, [answer])] == [answer]
