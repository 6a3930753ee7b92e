"""Build the sdist, build the wheel from that, and use the wheel away from the checkout."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from minitvm.course.handout import TOUR, visible_files

ROOT = Path(__file__).resolve().parent.parent


def build(project, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=project, check=True)
    [file] = folder.iterdir()
    return file


def names(folder):
    files = [path.relative_to(folder) for path in visible_files(folder)]
    return {path for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaging")
    with tarfile.open(build(ROOT, "sdist", folder / "sdist")) as sdist:
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
        sdist.extractall(folder / "source")
    [source] = (folder / "source").iterdir()
    with zipfile.ZipFile(build(source, "wheel", folder / "wheel")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_package_the_course_and_the_licence(site):
    course = {"notebooks" / name for name in names(ROOT / "notebooks")}
    assert names(site / "minitvm") == names(ROOT / "minitvm") | course
    [info] = site.glob("*.dist-info")
    assert "Apache License" in (info / "licenses/LICENSE").read_text()
    assert "minitvm = minitvm.course.cli:main" in (info / "entry_points.txt").read_text()


def test_an_installed_wheel_hands_out_its_own_notebooks(site, tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    folder = python("-c", "from minitvm.course import handout; print(handout.course_folder())")
    assert Path(folder.strip()) == site / "minitvm/notebooks"
    python("-m", "minitvm", "init", "work")
    assert Path(TOUR) in names(tmp_path / "work")
    assert names(tmp_path / "work") == names(ROOT / "notebooks")
