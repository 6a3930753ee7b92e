"""What `write_site` does to a folder, and what it says when it cannot go on."""

import pytest

from minitvm.course.site.build import write_site
from minitvm.course.site.folder import MANIFEST


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def lesson(course, write_notebook):
    """Add a lesson. With no code, it needs no kernel."""
    return lambda name, *code: write_notebook(("hint", f"# {name}"), *code, name=f"course/{name}")


def test_a_second_run_updates_the_site_and_keeps_other_files(tmp_path, course, lesson):
    site = tmp_path / "new" / "site"
    first = lesson("01_old.ipynb")
    assert write_site(site, course) == site / "index.html"
    (site / "notes.html").write_text("mine")
    (tmp_path / "outside").write_text("mine")
    with (site / MANIFEST).open("a") as manifest:
        manifest.write("../../outside\n")
    first.unlink()
    lesson("01_new.ipynb")

    write_site(site, course)

    files = contents(site)
    assert "01_old.html" not in files and "01_new.html" in files
    assert b"01_new.html" in files["index.html"]
    assert files["notes.html"] == (tmp_path / "outside").read_bytes() == b"mine"


def test_a_file_in_the_way_is_found_before_anything_runs(tmp_path, course, lesson):
    lesson("01_a.ipynb", "1 / 0")
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FileExistsError, match=r"would overwrite .*index\.html"):
        write_site(tmp_path, course)
    with pytest.raises(NotADirectoryError, match="is a file"):
        write_site(tmp_path / "index.html" / "site", course)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_missing_or_broken_course(tmp_path, course):
    with pytest.raises(FileNotFoundError, match="the course is missing"):
        write_site(tmp_path / "site", course)
    (course / "01_a.ipynb").write_text("{")
    with pytest.raises(ValueError, match=r"01_a\.ipynb is not a notebook"):
        write_site(tmp_path / "site", course)
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "from minitvm import views\n"
            "views.explore(lambda n: f'{1 / n}', n=views.slider('N', [1, 0]))",
            "`from minitvm import views`, raised ZeroDivisionError",
        ),
        ("import os\nos._exit(1)", "`import os`, killed the kernel"),
    ],
)
def test_a_failing_cell_is_named_and_the_old_site_stays(tmp_path, course, lesson, code, message):
    lesson("01_a.ipynb")
    before = contents(write_site(tmp_path / "site", course).parent)
    lesson("02_b.ipynb", code)
    with pytest.raises(ValueError, match=rf"02_b\.ipynb: cell 2, {message}"):
        write_site(tmp_path / "site", course)
    assert contents(tmp_path / "site") == before
