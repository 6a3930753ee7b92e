import errno
import re
from pathlib import Path

import nbformat
import pytest

from minitvm.course.courses import choose
from minitvm.course.handout import TOUR, copy_course, course_folder, is_handout, is_outdated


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


def test_a_full_disk_leaves_no_part_of_a_notebook(source, tmp_path, monkeypatch):
    write = Path.write_bytes

    def write_half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*01_a\.ipynb"):
        patch.setattr(Path, "write_bytes", write_half)
        copy_course(source, tmp_path / "work")
    assert list((tmp_path / "work").iterdir()) == []


def test_lessons_are_chosen_by_number_range_and_name(tmp_path):
    chosen = choose(course_folder(), "00, 2-3,workbench,any_join")
    written, _ = copy_course(course_folder(), tmp_path, lessons=chosen)
    assert [path.stem for path in written] == [
        *("00_tour", "02_names_and_sharing", "03_write_a_pass", "07_any_join"),
        *("beyond", "glossary", "progress", "workbench"),
    ]


@pytest.mark.parametrize("lessons", ["", "4-2", "0-99", "tuor", "-1"])
def test_a_bad_choice_lists_the_lessons(lessons):
    with pytest.raises(ValueError, match=r"names no lesson.*00_tour"):
        choose(course_folder(), lessons)


@pytest.mark.parametrize("solutions", [True, False])
@pytest.mark.parametrize("tags", [True, False])
def test_a_copy_with_no_stamp_is_known_by_its_cells(tmp_path, solutions, tags):
    original, path = course_folder() / TOUR, tmp_path / TOUR
    copy_course(course_folder(), tmp_path, solutions=solutions, lessons=[original])
    notebook = read(path)
    del notebook.metadata["minitvm"]
    for cell in notebook.cells:
        cell.metadata = cell.metadata if tags else {}
        cell.source += "\n# Mine" * (cell.cell_type == "code")
    nbformat.write(notebook, path)
    assert is_handout([path]) != solutions
    assert not is_outdated(path, original)
    del notebook.cells[0]
    nbformat.write(notebook, path)
    assert is_outdated(path, original)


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
