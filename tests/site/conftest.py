import nbformat
import pytest

from minitvm.course.site.pages import AFTER_THE_LESSONS


@pytest.fixture
def course(tmp_path):
    """A folder with the pages that follow the lessons. `write_notebook` can add lessons to it."""
    folder = tmp_path / "course"
    folder.mkdir()
    for name in AFTER_THE_LESSONS:
        empty = nbformat.writes(nbformat.v4.new_notebook())
        (folder / name).write_text(empty if name.endswith(".ipynb") else f"# {name}")
    return folder
