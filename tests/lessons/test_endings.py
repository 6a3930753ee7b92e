"""Every lesson ends in a few lines of the compiler, and a question about them."""

import nbformat
import pytest

from minitvm.course.handout import course_folder, lesson_files

ENDING = [("markdown", "## In the source"), ("code", "views.source("), ("code", "read_source()")]


@pytest.mark.parametrize("path", lesson_files(course_folder()), ids=lambda x: x.stem)
def test_a_notebook_shows_some_source_and_then_asks_about_it(path):
    # Each search goes on from where the last one stopped, so the cells must come in this order.
    cells = iter(nbformat.read(path, as_version=4).cells)
    for kind, text in ENDING:
        found = any(cell.cell_type == kind and text in cell.source for cell in cells)
        assert found, f"{path.name} lacks a {kind} cell with `{text}`, or has it too early."
