"""Run a notebook for the site, and say which cell is to blame if it fails."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

from minitvm.course.kernel import quiet_client

CELL_SECONDS = 600
PRELUDE = "__import__('minitvm.site.capture').site.capture.install(get_ipython())"


def run_notebook(notebook: NotebookNode, name: str, stop: Event) -> None:
    """Give each cell fresh outputs, from a kernel in an empty folder, until `stop` is set."""
    cells = [new_code_cell(PRELUDE), *notebook.cells]
    running = new_notebook()
    running.cells = cells
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        quiet_client(running, Path(folder), timeout=CELL_SECONDS, coalesce_streams=True) as client,
    ):
        for number, cell in enumerate(cells):
            if stop.is_set():
                return
            if fault := _run_cell(client, cell, number):
                first_line = cell.source.strip().partition("\n")[0]
                raise ValueError(f"{name}: cell {number}, `{first_line}`, {fault}")


def _run_cell(client: NotebookClient, cell: NotebookNode, number: int) -> str | None:
    """Run a cell, and say what went wrong, if anything."""
    try:
        client.execute_cell(cell, number)
    except DeadKernelError:
        return "killed the kernel"
    except CellTimeoutError:
        return f"was stopped after {CELL_SECONDS} s"
    # A view that cannot be drawn leaves an error among the outputs, though its cell succeeds.
    errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
    return f"raised {errors[0].ename}: {errors[0].evalue}" if errors else None
