"""Run code that may raise, loop for ever or crash, in a Jupyter kernel of this Python."""

import logging
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

STARTUP_SECONDS = 180
INTERRUPT_SECONDS = 5
STOPPED = "was stopped"


class KernelLostError(Exception):
    """The kernel can run nothing more. The message says what the last code did to it."""


def cores() -> int:
    """Count the cores that this process may use, and so the kernels to run at once."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def notebook_client(notebook: NotebookNode, folder: Path, **options: Any) -> NotebookClient:
    """Return a client that runs in `folder` with this Python, whatever kernels are installed."""
    client = NotebookClient(
        notebook,
        kernel_name=NATIVE_KERNEL_NAME,
        startup_timeout=STARTUP_SECONDS,
        store_widget_state=False,
        record_timing=False,
        extra_arguments=["--log-level=ERROR"],
        resources={"metadata": {"path": folder}},
        **options,
    )
    client.create_kernel_manager().kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
    return client


class Kernel:
    """A running kernel, as `start_kernel` gives it."""

    def __init__(self, client: NotebookClient) -> None:
        self._client = client
        self._process = client.km.provisioner.process  # type: ignore[union-attr]
        self.folder = Path(client.resources["metadata"]["path"])

    def kill(self) -> None:
        """End the kernel, if it still runs. This is safe from another thread."""
        self._process.kill()

    def run(self, code: str, seconds: int) -> str | None:
        """Run code, and say what went wrong, if anything. Raise if the kernel is lost."""
        reply: dict[str, str] = {}
        stopped = f"{STOPPED} after {seconds} s"
        client = self._client
        client.nb.cells = [new_code_cell(code)]
        client.reset_execution_trackers()
        client.timeout = seconds
        client.on_cell_error = lambda execute_reply, **_: reply.update(execute_reply["content"])
        try:
            client.execute_cell(client.nb.cells[0], 0)
        except DeadKernelError:
            raise KernelLostError("killed the kernel") from None
        except CellTimeoutError:  # It has ignored the interrupt.
            raise KernelLostError(stopped) from None
        if not reply:
            return None
        return stopped if "timed_out" in reply else f"raised {reply['ename']}: {reply['evalue']}"


@contextmanager
def quiet_client(
    notebook: NotebookNode, folder: Path, env: Mapping[str, str] = os.environ, **options: Any
) -> Iterator[NotebookClient]:
    """Start a kernel that writes nothing to the terminal, and kill it afterwards."""
    client = notebook_client(
        notebook,
        folder,
        allow_errors=True,
        shutdown_kernel="immediate",
        log=logging.Logger("silent", logging.CRITICAL),
        **options,
    )
    with client.setup_kernel(env=dict(env), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield client


@contextmanager
def start_kernel(folder: Path) -> Iterator[Kernel]:
    """Start a quiet kernel for code that may have to be interrupted."""
    with quiet_client(
        new_notebook(),
        folder,
        # There is a kernel for each core, so NumPy's threads would only get in each other's way.
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        # An interrupt keeps what has been defined. The kernel then has a moment to fall idle.
        interrupt_on_timeout=True,
        error_on_timeout={"timed_out": True},
        iopub_timeout=INTERRUPT_SECONDS,
        raise_on_iopub_timeout=True,
    ) as client:
        yield Kernel(client)
