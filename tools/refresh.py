"""Run notebooks again and save their outputs, in a form that is the same on every run.

A notebook that raises an error or writes to stderr is reported and left as it was. A saved picture
is kept while its summary stays the same, so that a small edit makes a small diff.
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
from minitvm.course.site.running import notebook_client

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
KEPT_CELL_METADATA = ("tags", "jupyter", "editable", "deletable")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class NoisyCellError(Exception):
    """A cell left red output."""


def refresh(path: Path, redraw: bool = False) -> bool:
    """Run one notebook, save it, and return whether the file changed."""
    notebook = nbformat.from_dict(read_notebook(path))
    saved = [[] if redraw else pictures(cell) for cell in notebook.cells]
    notebook_client(notebook, path.parent).execute()

    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.nbformat_minor = 5
    seen: Counter[str] = Counter()
    for cell, old_pictures in zip(notebook.cells, saved, strict=True):
        seen[cell.source] += 1
        cell.id = cell_id(cell.source, seen[cell.source])
        cell.metadata = {k: v for k, v in cell.metadata.items() if k in KEPT_CELL_METADATA}
        clean_outputs(cell)
        for new, old in zip(pictures(cell), old_pictures, strict=False):
            if new.data.get("text/plain") == "".join(old.data.get("text/plain", "")):
                new.data["image/png"], new.metadata = old.data["image/png"], old.metadata

    text = (nbformat.writes(notebook) + "\n").encode()
    changed = text != path.read_bytes()
    if changed:
        path.write_bytes(text)
    return changed


def pictures(cell: NotebookNode) -> list[NotebookNode]:
    """List the outputs of a cell that have a picture."""
    return [output for output in cell.get("outputs", []) if "image/png" in output.get("data", {})]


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
    parser.add_argument("--redraw", action="store_true", help="draw every picture again")
    args, status = parser.parse_args(argv), 0
    for path in args.notebooks or sorted(course_folder().glob("*.ipynb")):
        try:
            changed = refresh(path, args.redraw)
            print(f"{path.name}: {'refreshed' if changed else 'unchanged'}", flush=True)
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
