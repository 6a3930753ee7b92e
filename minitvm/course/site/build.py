"""Write the site: run every notebook, make every page, and only then touch the folder."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event

from tqdm import tqdm

from minitvm.course.grading import cores
from minitvm.course.handout import course_folder
from minitvm.course.site.folder import check_folder, update_folder
from minitvm.course.site.pages import FRONT_PAGE, Page, assets, read_course, render
from minitvm.course.site.running import run_notebook


def write_site(target: Path, source: Path | None = None) -> Path:
    """Write the course in `source`, by default our own, to `target`. Return the front page's path.

    Raises `OSError` if a file is missing or in the way, and `ValueError` if a notebook fails.
    """
    pages, files = read_course(source or course_folder()), assets()
    check_folder(target, [FRONT_PAGE, *files, *(page.address for page in pages)])
    _run_all([page for page in pages if page.has_code])
    update_folder(target, files | render(pages))
    return target / FRONT_PAGE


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
