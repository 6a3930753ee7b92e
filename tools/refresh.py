"""Run notebooks again and save their outputs, in a form that is the same on every run.

A notebook that raises an error or writes to stderr is reported and left as it was.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import nbformat
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from minitvm.course.handout import course_folder
from minitvm.course.notebooks import cell_id, read_notebook
from minitvm.site.running import notebook_client

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
KEPT_CELL_METADATA = ("tags", "jupyter", "editable", "deletable")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class NoisyCellError(Exception):
    """A cell left red output."""


def refresh(path: Path) -> bool:
    """Run one notebook, save it, and return whether the file changed."""
    notebook = nbformat.from_dict(read_notebook(path))
    notebook_client(notebook, path.parent).execute()

    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.nbformat_minor = 5
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        seen[cell.source] += 1
        cell.id = cell_id(cell.source, seen[cell.source])
        cell.metadata = {k: v for k, v in cell.metadata.items() if k in KEPT_CELL_METADATA}
        clean_outputs(cell)

    text = (nbformat.writes(notebook) + "\n").encode()
    changed = text != path.read_bytes()
    if changed:
        path.write_bytes(text)
    return changed


def clean_outputs(cell: NotebookNode) -> None:
    """Refuse red output. Of a view, keep the picture and the summary, which any reader can show."""
    for output in cell.get("outputs", []):
        if output.output_type == "error" or output.get("name") == "stderr":
            text = output.get("text") or f"{output.ename}: {output.evalue}"
            raise NoisyCellError(f"this cell:\n{cell.source}\nwrote:\n{text}")
        formats = output.get("data", {})
        formats.pop(WIDGET_VIEW, None)
        if "image/png" in formats:
            formats.pop("text/html", None)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: the whole course")
    status = 0
    for path in parser.parse_args(argv).notebooks or sorted(course_folder().glob("*.ipynb")):
        try:
            print(f"{path.name}: {'refreshed' if refresh(path) else 'unchanged'}", flush=True)
        except (
            CellExecutionError,
            CellTimeoutError,
            DeadKernelError,
            NoisyCellError,
            OSError,
            ValueError,
        ) as error:
            print(f"{path.name}: FAILED, not saved: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
