"""Write the site: run every notebook, make every page, and only then touch the folder."""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from tqdm import tqdm

from minitvm.course.courses import choose
from minitvm.course.grading import cores
from minitvm.course.handout import copy_course, course_folder
from minitvm.course.site.bundle import bundle, python_bytes
from minitvm.course.site.downloads import fetch
from minitvm.course.site.folder import check_folder, update_folder
from minitvm.course.site.pages import FRONT_PAGE, Page, assets, read_course, render
from minitvm.course.site.running import run_notebook


def write_site(
    folder: Path,
    source: Path | None = None,
    *,
    solutions: bool = True,
    lessons: str | None = None,
    repository: str | None = None,
) -> Path:
    """Write the course in `source`, by default our own, to `folder`. Return the front page's path.

    Raises `OSError` if a file is missing or in the way, and `ValueError` if a notebook fails.
    """
    if repository is not None and not repository.startswith(("https://", "http://")):
        raise ValueError(f"the repository's address must start with https://, found {repository}")
    source = source or course_folder()
    chosen = None if lessons is None else choose(source, lessons)
    with TemporaryDirectory() as handout:
        copy_course(source, Path(handout), solutions=solutions, lessons=chosen)
        pages = read_course(Path(handout))
    files = assets() | (_for_exercises() if any(page.exercises for page in pages) else {})
    check_folder(folder, [FRONT_PAGE, *files, *(page.address for page in pages)])
    _run_all([page for page in pages if page.has_code])
    update_folder(folder, files | render(pages, python_bytes(files), repository, not chosen))
    return folder / FRONT_PAGE


def _for_exercises() -> dict[str, bytes]:
    try:
        downloads = fetch()
    except OSError as error:
        outcome = "the pages will have no editors, since Python for the browser cannot be fetched"
        print(f"minitvm: {outcome}: {error}", file=sys.stderr)
        return {}
    return bundle(downloads)


def _run_all(pages: list[Page]) -> None:
    """Run a kernel on each core. A failure or Ctrl+C stops them all after their current cell."""
    stop = Event()
    with ThreadPoolExecutor(cores()) as pool:
        runs = [pool.submit(run_notebook, page.notebook, page.name, stop) for page in pages]
        try:
            for run in tqdm(as_completed(runs), "Running notebooks", len(runs), unit="notebook"):
                run.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
