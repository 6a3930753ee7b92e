import re
from pathlib import Path

import nbformat
import pytest

from minitvm.course.handout import TOUR, copy_course, course_folder


def read(path):
    return nbformat.read(path, as_version=4)


@pytest.fixture
def source(write_notebook):
    path = write_notebook(
        ("answer:a.fix", "starter"),
        ("hint:a.fix", "a hint"),
        ("solution:a.fix", "the solution"),
        ("upstream", "their diff"),
        name="source/01_a.ipynb",
    )
    notebook = read(path)
    notebook.cells[0].execution_count = 1
    notebook.cells[0].outputs = [nbformat.v4.new_output("stream", text="saved")]
    nbformat.write(notebook, path)
    write_notebook("old", name="source/.ipynb_checkpoints/01_a-checkpoint.ipynb")
    (path.parent / "data").mkdir()
    (path.parent / "data/model.bin").write_bytes(b"\xff\r\n")
    return path.parent


def test_copies_everything_but_outputs_and_hidden_files(source, tmp_path):
    target = tmp_path / "new/folder"
    assert copy_course(source, target) == ([Path("01_a.ipynb"), Path("data/model.bin")], [])
    assert (target / "data/model.bin").read_bytes() == b"\xff\r\n"
    cells = read(target / "01_a.ipynb").cells
    assert (cells[0].outputs, cells[0].execution_count) == ([], None)
    assert cells[1:] == read(source / "01_a.ipynb").cells[1:]


def test_never_overwrites(source, tmp_path):
    (tmp_path / "01_a.ipynb").write_text("my work")
    assert copy_course(source, tmp_path) == ([Path("data/model.bin")], [Path("01_a.ipynb")])
    assert (tmp_path / "01_a.ipynb").read_text() == "my work"


def test_a_handout_keeps_hints_only(source, tmp_path):
    copy_course(source, tmp_path, solutions=False)
    assert [cell.source for cell in read(tmp_path / "01_a.ipynb").cells] == ["starter", "a hint"]


def test_a_missing_course_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="the course is missing"):
        copy_course(tmp_path / "nowhere", tmp_path)


def test_the_real_handout_gives_nothing_away(tmp_path):
    written, _ = copy_course(course_folder(), tmp_path, solutions=False)
    assert Path(TOUR) in written
    for path in tmp_path.glob("*.ipynb"):
        handout = "\n".join(cell.source for cell in read(path).cells)
        assert not re.search(r"(?im)^#+ .*what upstream did|<summary>\W*solution", handout), path
        for cell in read(course_folder() / path.name).cells:
            if any(tag.startswith("solution:") for tag in cell.metadata.get("tags", [])):
                [solution] = re.findall(r"(?s)```python\n(.*?)\n```", cell.source)
                assert solution not in handout, path


def test_the_page_on_other_compilers_is_handed_out(tmp_path):
    assert Path("beyond.md") in copy_course(course_folder(), tmp_path, solutions=False).written
