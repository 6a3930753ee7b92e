"""Which pages the site has, and their HTML."""

import re
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import jinja2
import nbformat
from nbformat.v4 import new_markdown_cell, new_notebook

from minitvm.course.handout import PROGRESS, TOUR
from minitvm.course.notebooks import Json, read_notebook, tags
from minitvm.course.site.bundle import IMPORT_MAP
from minitvm.course.site.capture import MIME_TYPE
from minitvm.course.site.positions import to_json
from minitvm.course.site.prose import Prose, code_html
from minitvm.course.site.slicing import Cell, needed_for, whole
from minitvm.debug.report import Report
from minitvm.lessons.checker.attempt import TOO_DEEP

FRONT_PAGE = "index.html"
HOW_TO_RUN = f"{FRONT_PAGE}#run"
AFTER_THE_LESSONS = ("workbench.ipynb", "project.ipynb", "glossary.md", "beyond.md")


@dataclass(frozen=True)
class Page:
    """A file of the course. A Markdown file is held as a notebook of one cell.

    `handout` is what a learner downloads, and `notebook` the copy that gets outputs.
    """

    name: str
    handout: Json

    @cached_property
    def notebook(self) -> nbformat.NotebookNode:
        """The cells to run and to show."""
        notebook: nbformat.NotebookNode = nbformat.from_dict(self.handout)
        return notebook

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

    @cached_property
    def keys(self) -> list[str | None]:
        """For each cell that a reader can edit, the id in its `answer:` or `editable:` tag."""
        roles = map(_roles, self.notebook.cells)
        return [each.get("answer") or each.get("editable") for each in roles]

    @property
    def exercises(self) -> list[str]:
        """The ids of its exercises."""
        return [roles["answer"] for roles in map(_roles, self.notebook.cells) if "answer" in roles]

    def uses_an_answer(self, index: int) -> bool:
        """Tell whether a cell's output rests on a cell above that a reader can edit."""
        *above, cell = [
            Cell(cell.source, key)
            for cell, key in zip(self.notebook.cells[: index + 1], self.keys, strict=False)
            if cell.cell_type == "code"
        ]
        return any(piece.cell.key for piece in needed_for(whole(cell).needs, above))


def read_course(folder: Path) -> list[Page]:
    """Read the pages, in the order in which they are linked."""
    lessons = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    if not lessons:
        raise FileNotFoundError("the course is missing, or no numbered lesson was chosen")
    others = [folder / name for name in AFTER_THE_LESSONS if (folder / name).exists()]
    return [_read(path) for path in [*lessons, *others]]


def _read(path: Path) -> Page:
    if path.suffix == ".md":
        return Page(path.name, new_notebook(cells=[new_markdown_cell(path.read_text("utf-8"))]))
    return Page(path.name, read_notebook(path))


def assets() -> dict[str, bytes]:
    """Return the style sheets and the scripts, by name."""
    found = {file.name: file for file in files("minitvm.course.site").joinpath("static").iterdir()}
    found["views.css"] = files("minitvm.views").joinpath("style.css")
    return {name: file.read_bytes() for name, file in sorted(found.items())}


def _roles(cell: nbformat.NotebookNode) -> dict[str, str]:
    """Split a cell's tags, so that `answer:tour.build` is `{"answer": "tour.build"}`."""
    return dict(tag.partition(":")[::2] for tag in tags(cell))


def render(
    pages: list[Page], python_bytes: int, repository: str | None, is_whole: bool
) -> dict[str, bytes]:
    """Return the HTML of the front page and of each other, by name.

    `python_bytes` is what a first check downloads. With 0, the pages have no editors.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("minitvm.course.site"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(code=code_html, json=to_json, roles=_roles)
    templates.globals.update(FRONT_PAGE=FRONT_PAGE, HOW_TO_RUN=HOW_TO_RUN, MIME_TYPE=MIME_TYPE)
    templates.globals.update(
        TOUR=TOUR, IMPORT_MAP=IMPORT_MAP, OVERFLOW=Report(False, f"Not yet. {TOO_DEEP}")
    )
    templates.globals.update(python_bytes=python_bytes, repository=repository, is_whole=is_whole)
    addresses = {page.name: page.address for page in pages}
    addresses[PROGRESS] = f"{FRONT_PAGE}#lessons" if python_bytes else HOW_TO_RUN  # It has no page.

    lessons = [page for page in pages if page.name not in AFTER_THE_LESSONS]
    others = pages[len(lessons) :]
    site = {FRONT_PAGE: templates.get_template("front.html").render(lessons=lessons, others=others)}
    for before, page, after in zip([None, *pages], pages, [*pages[1:], None], strict=False):
        site[page.address] = templates.get_template("page.html").render(
            page=page, before=before, after=after, markdown=Prose(addresses).html
        )
    return {name: text.encode() for name, text in site.items()}
