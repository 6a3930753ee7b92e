import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from minitvm.loops.llvm.cpus import find_cpu


@pytest.fixture
def write_notebook(tmp_path):
    """Save cells as a notebook under `tmp_path`, and return its path.

    A cell is its source, or a pair of a tag and its source. The tag tells if it is Markdown.
    """

    def make_cell(cell):
        if isinstance(cell, str):
            return new_code_cell(cell)
        tag, source = cell
        prose = tag.startswith(("hint", "solution", "upstream"))
        return (new_markdown_cell if prose else new_code_cell)(source, metadata={"tags": [tag]})

    def write(*cells, name="work.ipynb"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(new_notebook(cells=[make_cell(cell) for cell in cells]), path)
        return path

    return write


@pytest.fixture(params=["host", "avx2", "x86-64"])
def cpu(request, monkeypatch):
    """Make machine code for each kind of CPU that this machine can stand in for."""
    if not find_cpu(request.param).runs_here():
        pytest.skip(f"This machine cannot run code for {request.param}.")
    monkeypatch.setenv("MINITVM_CPU", request.param)
    return request.param
