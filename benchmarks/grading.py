"""Grade one student who has solved everything, and print the last table of docs/performance.md.

python benchmarks/grading.py
"""

import resource
import runpy
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from timing import Rows, print_tables

answers = runpy.run_path(str(Path(__file__).parents[1] / "tools/answers.py"))


def write_solved(lesson: str, folder: Path) -> int:
    """Save a lesson with its printed solutions in place of the starters, and count them."""
    source, known = answers["NOTEBOOKS"][lesson], answers["read"](lesson)
    notebook = nbformat.read(source, as_version=4)
    for cell, described in zip(notebook.cells, known.cells, strict=True):
        if id := described["roles"].get("answer"):
            cell.source = known.solution(id)
    nbformat.write(notebook, folder / source.name)
    return len(known.ids)


def grading() -> Rows:
    yield ["Notebooks", "Exercises passed", "CPU seconds", "Seconds"]
    everything = list(answers["NOTEBOOKS"])
    for title, lessons in (
        ("00 to 18 and the workbench", [*everything[:19], "workbench"]),
        ("All", everything),
    ):
        with TemporaryDirectory() as folder:
            count = sum(map(partial(write_solved, folder=Path(folder)), lessons))
            command = [sys.executable, "-m", "minitvm", "grade", folder]
            cpu, start = cpu_seconds(), time.perf_counter()
            said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            taken = [f"{x:.0f}" for x in (cpu_seconds() - cpu, time.perf_counter() - start)]
        yield [title, f"{said.count('  passed ')} of {count}", *taken]


def cpu_seconds() -> float:
    """Count the time of every process that has ended under this one, examiners included."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    print_tables({"grading": grading})
