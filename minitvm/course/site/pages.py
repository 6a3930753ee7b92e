"""Which pages the site has, and their HTML."""

import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import nbformat
from nbformat.v4 import new_markdown_cell, new_notebook

from minitvm.course.handout import PROGRESS
from minitvm.course.notebooks import read_notebook, tags
from minitvm.course.site.capture import MIME_TYPE
from minitvm.course.site.positions import to_json
from minitvm.course.site.prose import Prose, code_html

FRONT_PAGE = "index.html"
HOW_TO_RUN = f"{FRONT_PAGE}#run"
AFTER_THE_LESSONS = ("workbench.ipynb", "glossary.md", "beyond.md")


@dataclass(frozen=True)
class Page:
    """A file of the course. A Markdown file is held as a notebook of one cell."""

    name: str
    notebook: nbformat.NotebookNode

    @property
    def address(self) -> str:
        """The name of its HTML file."""
        return f"{Path(self.name).stem}.html"

    @property
    def title(self) -> str:
        """Its first heading, as HTML."""
        prose = "\n".join(x.source for x in self.notebook.cells if x.cell_type == "markdown")
        heading = re.search(r"^# (.+)", prose, re.MULTILINE)
        return Prose({}).line(heading[1] if heading else self.name)

    @property
    def has_code(self) -> bool:
        """Whether there is anything to run."""
        return any(cell.cell_type == "code" for cell in self.notebook.cells)


def read_course(folder: Path) -> list[Page]:
    """Read the pages, in the order in which they are linked."""
    lessons = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    if not lessons:
        raise FileNotFoundError(f"the course is missing from {folder}")
    return [_read(path) for path in [*lessons, *(folder / name for name in AFTER_THE_LESSONS)]]


def _read(path: Path) -> Page:
    if path.suffix == ".md":
        return Page(path.name, new_notebook(cells=[new_markdown_cell(path.read_text("utf-8"))]))
    return Page(path.name, nbformat.from_dict(read_notebook(path)))


def assets() -> dict[str, str]:
    """Return the style sheets and the script, by name."""
    found = {file.name: file for file in files("minitvm.course.site").joinpath("static").iterdir()}
    found["views.css"] = files("minitvm.views").joinpath("style.css")
    return {name: file.read_text("utf-8") for name, file in sorted(found.items())}


def _roles(cell: nbformat.NotebookNode) -> set[str]:
    """Return a cell's tags without their ids, so that `answer:tour.build` is `answer`."""
    return {tag.partition(":")[0] for tag in tags(cell)}


def render(pages: list[Page]) -> dict[str, str]:
    """Return the HTML of the front page and of each other, by name."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("minitvm.course.site"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(code=code_html, json=to_json, roles=_roles)
    templates.globals.update(FRONT_PAGE=FRONT_PAGE, HOW_TO_RUN=HOW_TO_RUN, MIME_TYPE=MIME_TYPE)
    addresses = {page.name: page.address for page in pages}
    addresses[PROGRESS] = HOW_TO_RUN  # It needs a kernel, so it has no page.

    lessons, others = pages[: -len(AFTER_THE_LESSONS)], pages[-len(AFTER_THE_LESSONS) :]
    site = {FRONT_PAGE: templates.get_template("front.html").render(lessons=lessons, others=others)}
    for before, page, after in zip([None, *pages], pages, [*pages[1:], None], strict=False):
        site[page.address] = templates.get_template("page.html").render(
            page=page, before=before, after=after, markdown=Prose(addresses).html
        )
    return site
