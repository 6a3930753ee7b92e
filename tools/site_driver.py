"""Build and serve a site, and put answers to its worker in Chromium."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from unittest.mock import patch

from answers import notebook_of
from playwright.sync_api import Page

from minitvm.course.site import build


def write_unrun_site(folder: Path) -> Path:
    """Build the site in seconds. Its exercises work, and its other cells have no outputs."""
    with patch.object(build, "run_notebook"):
        return build.write_site(folder).parent


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    """Serve a folder under a sub-path, as GitHub Pages does, and yield its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder.parent)) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{folder.name}/"
        finally:
            server.shutdown()


def check_in_worker(page: Page, id: str, source: str) -> dict[str, Any]:
    """Check an answer as a lesson's page would, with the earlier exercises solved."""
    notebook, cells = notebook_of(id), []
    for cell in notebook.cells[: notebook.cells.index(notebook.cell("answer", id))]:
        if key := cell["roles"].get("answer"):
            cells.append({"code": notebook.solution(key), "key": key})
        elif cell["cell_type"] == "code":
            cells.append({"code": cell["source"]})
    cells.append({"code": textwrap.dedent(source), "key": id})
    return page.evaluate("async cells => (await import('./python.js')).run(cells, () => {})", cells)
