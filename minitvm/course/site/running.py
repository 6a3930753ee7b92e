"""Run a notebook for the site, and say which cell is to blame if it fails."""

import logging
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

CELL_SECONDS = 600
PRELUDE = "__import__('minitvm.course.site.capture').course.site.capture.install(get_ipython())"


def notebook_client(notebook: NotebookNode, folder: Path, **options: Any) -> NotebookClient:
    """Return a client that runs in `folder` with this Python, whatever kernels are installed."""
    client = NotebookClient(
        notebook,
        kernel_name=NATIVE_KERNEL_NAME,
        startup_timeout=180,
        timeout=CELL_SECONDS,
        coalesce_streams=True,
        store_widget_state=False,
        record_timing=False,
        extra_arguments=["--log-level=ERROR"],
        resources={"metadata": {"path": folder}},
        **options,
    )
    client.create_kernel_manager().kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
    return client


def run_notebook(notebook: NotebookNode, name: str, stop: Event) -> None:
    """Give each cell fresh outputs, from a kernel in an empty folder, until `stop` is set."""
    cells = [new_code_cell(PRELUDE), *notebook.cells]
    running = new_notebook()
    running.cells = cells
    silent = logging.Logger("silent", logging.CRITICAL)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        client = notebook_client(
            running, Path(folder), allow_errors=True, shutdown_kernel="immediate", log=silent
        )
        with client.setup_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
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
