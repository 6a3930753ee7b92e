"""What `write_site` does to a folder, and what it says when it cannot go on."""

import zipfile
from importlib.metadata import version

import pytest

from minitvm.course.cli import main
from minitvm.course.site import build
from minitvm.course.site import downloads as downloads_module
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


@pytest.fixture
def unrun(monkeypatch):
    monkeypatch.setattr(build, "run_notebook", lambda *args: None)


def test_a_handout_has_only_its_lessons_and_no_solutions(tmp_path, unrun, downloads):
    assert main(["site", str(tmp_path), "--lessons", "4", "--no-solutions"]) == 0
    files = contents(tmp_path)
    assert [name for name in files if name[0].isdigit()] == ["04_visit_the_arguments.html"]
    for secret in b"solution:", b"Solution", b"What upstream did":
        assert secret not in files["04_visit_the_arguments.html"]
    with zipfile.ZipFile(tmp_path / "libraries.zip") as archive:
        assert not [name for name in archive.namelist() if name.endswith(".ipynb")]


@pytest.mark.parametrize("setting", [("npm_config_offline", "true"), ("PATH", "")])
def test_with_no_network_the_pages_have_no_editors(tmp_path, unrun, monkeypatch, capsys, setting):
    monkeypatch.setattr(downloads_module, "user_cache_path", lambda *args, **kwargs: tmp_path)
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
    monkeypatch.setenv(*setting)
    write_site(tmp_path / "site", lessons="0", repository='https://example.org/"a')
    assert "will have no editors" in capsys.readouterr().err
    assert not list(tmp_path.glob("browser-*"))
    page = (tmp_path / "site" / "00_tour.html").read_text("utf-8")
    assert "exercises.js" not in page and "To solve it, " in page
    assert 'href="https://example.org/&#34;a"' in page


def test_a_repository_is_a_web_address(tmp_path):
    with pytest.raises(ValueError, match="must start with https://"):
        write_site(tmp_path, repository="javascript:alert(1)")


def test_the_browser_draws_the_same_random_cases():
    assert downloads_module.WHEELS["hypothesis"] == version("hypothesis")
