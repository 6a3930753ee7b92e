"""Panels: the pieces that every view is made of.

A panel never changes, and shows itself in three ways: as HTML for a live notebook, as a drawing
for a saved one, and as a summary in plain text that is the same on every machine.
"""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from minitvm.errors import plural
from minitvm.text.values import format_value
from minitvm.views.drawing import Box, Drawing, Label, code_width, prose_width
from minitvm.views.outputs import Panel
from minitvm.views.states import STATES, Mark, MarkLike, read_mark, read_marks

MAX_LINES = 400
"""Lines of a listing that a live view holds."""

MAX_SAVED_LINES = 40
"""Lines of a listing that a saved picture or a summary holds."""

_LINE = 18


def _tinted(tag: str, mark: Mark, inner: str, classes: str = "") -> str:
    """Wrap HTML in an element that shows a mark's colour, sign and note."""
    sign = f'<span class="mt-sign">{mark.look.sign}</span>'
    note = f'<span class="mt-note">  {escape(mark.note)}</span>' if mark.note else ""
    if not mark.state:
        return f'<{tag} class="{classes}">{sign}{inner}{note}</{tag}>'
    looks = f'class="{classes} mt-state" style="--hue:{mark.look.hue}" title="{mark.state}"'
    return f"<{tag} {looks}>{sign}{inner}{note}</{tag}>"


@dataclass(frozen=True, repr=False)
class Text(Panel):
    """Prose. `kind` is "plain", "title" or "small"."""

    words: str
    mark: Mark = Mark()  # noqa: RUF009
    kind: str = "plain"
    lines: int = 1

    def html(self) -> str:
        inner = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(self.words))
        inner = f" {inner}" if self.mark.state else inner
        inner = _tinted("div", self.mark, inner, f"mt-text mt-{self.kind}")
        return (
            f'<div style="min-height:{self.lines * 1.5}em">{inner}</div>'
            if self.lines > 1
            else inner
        )

    def drawing(self, width: float) -> Drawing:
        size, font, ink = _TEXT_KINDS[self.kind]
        pad = 6 if self.mark.state else 0
        words = re.sub(r"`([^`]+)`", r"\1", f"{self.mark.look.sign} {self.words}".strip())
        columns = max(10, int((width - 2 * pad) / (size * 0.58)))
        lines = [
            line for part in words.split("\n") for line in textwrap.wrap(part, columns) or [""]
        ]
        labels = [
            Label(pad, pad + (i + 0.5) * _LINE, line, size, font, ink)
            for i, line in enumerate(lines)
        ]
        width, height = max(map(prose_width, labels)) + 2 * pad, len(lines) * _LINE + 2 * pad
        back = [Box(0, 0, width, height, self.mark.look, 3, 0)] if pad else []
        return Drawing(width, height, [*back, *labels])

    def summary(self) -> str:
        return f"{self.words}{self.mark}"


_TEXT_KINDS = {
    "plain": (13, "sans", "text"),
    "title": (12, "bold", "text"),
    "small": (11, "sans", "soft"),
}


def text(words: str, state: str = "", *, lines: int = 1) -> Panel:
    """Show a sentence, with `code` between backticks. A state makes it a coloured note.

    `lines` keeps room for that many, so that what follows stays put when the words change.
    """
    return Text(words, read_mark((state, "")), lines=lines)


@dataclass(frozen=True, repr=False)
class Listing(Panel):
    """Lines of code, each with its mark."""

    lines: tuple[tuple[str, Mark], ...]
    height: int | None = None

    def _window(self, most: int) -> list[tuple[str, Mark]]:
        """Return at most `most` lines, round the current one or else the first that is marked."""
        lines, most = list(self.lines), max(3, min(most, self.height or most))
        if len(lines) <= most:
            return lines
        states = [mark.state for _, mark in lines]
        focus = states.index("current" if "current" in states else next(filter(None, states), ""))
        start = max(0, min(focus - most // 2, len(lines) - most))
        shown, below = lines[start : start + most], len(lines) - start - most
        if start:
            shown[0] = ("", Mark(note=f"… {plural(start + 1, 'line')} above"))
        if below:
            shown[-1] = ("", Mark(note=f"… {plural(below + 1, 'line')} below"))
        return shown

    def html(self) -> str:
        lines = "".join(
            _tinted("div", mark, escape(line)) for line, mark in self._window(MAX_LINES)
        )
        room = f' style="min-height:{self.height * _LINE}px"' if self.height else ""
        return f'<div class="mt-listing mt-scroll" tabindex="0"{room}>{lines}</div>'

    def drawing(self, width: float) -> Drawing:
        columns = max(20, int((width - 30) / code_width(" ")))
        rows = [
            (mark, "" if i else mark.look.sign, piece, "text" if line else "soft")
            for line, mark in self._window(MAX_SAVED_LINES)
            for i, piece in enumerate(_fold(f"{line}  {mark.note}", columns))
        ]
        width = 30 + max((code_width(piece) for _, _, piece, _ in rows), default=0)
        page = Drawing(width, len(rows) * _LINE + 10)
        page.shapes.append(Box(0, 0, width, page.height, radius=4, border=0.4, tint=0))
        for i, (mark, sign, piece, ink) in enumerate(rows):
            top = 5 + i * _LINE
            if mark.state:
                page.shapes.append(Box(1, top, width - 2, _LINE, mark.look, border=0))
            page.shapes += [Label(7, top + 9, sign), Label(22, top + 9, piece, ink=ink)]
        return page

    def summary(self) -> str:
        return "\n".join(
            f"{mark.look.sign or ' '} {line}{Mark(note=mark.note)}".rstrip()
            for line, mark in self._window(MAX_SAVED_LINES)
        )


def _fold(line: str, columns: int) -> list[str]:
    return textwrap.wrap(
        line, columns, subsequent_indent="    ", max_lines=6, placeholder=" …"
    ) or [""]


def listing(
    code: object, marks: Mapping[int, MarkLike] | None = None, *, height: int | None = None
) -> Panel:
    """Show text, or `str(code)`, in a fixed-width font. `marks` counts its lines from 0.

    With a `height`, it always takes that many lines, and shows those round the marked one.
    """
    read = read_marks(marks)
    lines = enumerate(str(code).splitlines())
    return Listing(tuple((line, read.get(i, Mark())) for i, line in lines), height)


def value(array: Any) -> Panel:
    """Show an array, or a tuple of them, in the same way on every machine."""
    words = format_value(array)
    return listing(words.replace("], [", "],\n [") if getattr(array, "ndim", 0) == 2 else words)


@dataclass(frozen=True, repr=False)
class Table(Panel):
    """Rows of cells. A heading has no mark."""

    rows: tuple[tuple[tuple[str, Mark | None], ...], ...]

    def html(self) -> str:
        def cell(words: str, mark: Mark | None) -> str:
            return _tinted("th" if mark is None else "td", mark or Mark(), escape(words))

        rows = "".join(f"<tr>{''.join(cell(*each) for each in row)}</tr>" for row in self.rows)
        return f'<div class="mt-scroll"><table class="mt-table">{rows}</table></div>'

    def drawing(self, width: float) -> Drawing:
        widths: dict[int, float] = {}
        for row in self.rows:
            for j, (words, mark) in enumerate(row):
                needed = code_width(f"{words}  {mark.note if mark else ''}".rstrip()) + 32
                widths[j] = max(widths.get(j, 0), needed)
        page = Drawing(sum(widths.values()), 24 * len(self.rows))
        for i, row in enumerate(self.rows):
            for j, (words, mark) in enumerate(row):
                x, y = sum(widths[k] for k in range(j)), 24 * i
                if mark is not None:
                    page.shapes.append(
                        Box(x, y, widths[j], 24, mark.look, 0, 0.4, 14 if mark.state else 0)
                    )
                    page.shapes.append(Label(x + 8, y + 12, mark.look.sign))
                    words = f"{words}  {mark.note}"
                page.shapes.append(Label(x + 22, y + 12, words, ink="text" if mark else "soft"))
        return page

    def summary(self) -> str:
        return "\n".join(
            " | ".join(f"{words}{mark or ''}" for words, mark in row) for row in self.rows
        )


def table(
    rows: Iterable[Iterable[object]],
    marks: Mapping[tuple[int, int], MarkLike] | None = None,
    *,
    header: Iterable[object] = (),
    index: Iterable[object] = (),
) -> Panel:
    """Show rows of cells, or a 2-D array. `marks` maps (row, column) to a mark.

    `header` names the columns and `index` the rows.
    """
    read, names = read_marks(marks), list(index)
    cells: list[list[tuple[str, Mark | None]]] = [
        [(_cell_text(cell), read.get((i, j), Mark())) for j, cell in enumerate(row)]
        for i, row in enumerate(rows)
    ]
    if names:
        cells = [[(_cell_text(name), None), *row] for name, row in zip(names, cells, strict=True)]
    if headings := list(header):
        cells.insert(0, [(_cell_text(name), None) for name in [""] * bool(names) + headings])
    return Table(tuple(map(tuple, cells)))


def _cell_text(cell: object) -> str:
    numeric = isinstance(cell, np.ndarray | np.number | float)
    return (
        " ".join(format_value(np.asarray(cell)).split())
        if numeric
        else str(cell).replace("\n", " ")
    )


@dataclass(frozen=True, repr=False)
class Legend(Panel):
    """What the signs mean."""

    meanings: tuple[Mark, ...]

    def html(self) -> str:
        items = "".join(
            f'<span><span class="mt-sign mt-state" style="--hue:{mark.look.hue}">'
            f"{mark.look.sign}</span>{escape(mark.note)}</span>"
            for mark in self.meanings
        )
        return f'<div class="mt-legend mt-small">{items}</div>'

    def drawing(self, width: float) -> Drawing:
        return Text(self.summary(), kind="small").drawing(width)

    def summary(self) -> str:
        return "    ".join(f"{STATES[state].sign} {note}" for state, note in self.meanings)


def legend(meanings: Mapping[str, str]) -> Panel:
    """Say what each state means here: `legend({"good": "counted", "faint": "padding"})`."""
    return Legend(tuple(read_mark(pair) for pair in meanings.items()))


@dataclass(frozen=True, repr=False)
class Column(Panel):
    """Panels one above another."""

    panels: tuple[Panel, ...]

    def html(self) -> str:
        return f'<div class="mt-column">{"".join(panel.html() for panel in self.panels)}</div>'

    def drawing(self, width: float) -> Drawing:
        page, y = Drawing(0, 0), 0.0
        for panel in self.panels:
            part = panel.drawing(width)
            page.parts.append((0, y, part))
            page.width, page.height = max(page.width, part.width), y + part.height
            y = page.height + 8
        return page

    def summary(self) -> str:
        return "\n".join(filter(None, (panel.summary() for panel in self.panels)))


@dataclass(frozen=True, repr=False)
class Row(Column):
    """Panels side by side, each with its share of the width."""

    shares: tuple[float, ...]

    def html(self) -> str:
        cells = zip(self.shares, self.panels, strict=True)
        inner = "".join(f'<div style="flex:{share:g} 1 0">{p.html()}</div>' for share, p in cells)
        return f'<div class="mt-row">{inner}</div>'

    def drawing(self, width: float) -> Drawing:
        page, x = Drawing(0, 0), 0.0
        for share, panel in zip(self.shares, self.panels, strict=True):
            room = (width + 20) * share / sum(self.shares) - 20
            part = panel.drawing(room)
            page.parts.append((x, 0, part))
            page.width, page.height = x + part.width, max(page.height, part.height)
            x += max(room, part.width) + 20
        return page


def as_panel(thing: Panel | str) -> Panel:
    """Return a panel as it is, and a string as a sentence."""
    if not isinstance(thing, Panel | str):
        raise TypeError(f"Expected a panel or a string, found {type(thing).__name__}.")
    return Text(thing) if isinstance(thing, str) else thing


def column(*panels: Panel | str, title: str = "") -> Panel:
    """Put panels one above another, under a title if there is one."""
    heading = [Text(title, kind="title")] if title else []
    return Column((*heading, *map(as_panel, panels)))


def row(*panels: Panel | str, titles: Sequence[str] = (), widths: Sequence[float] = ()) -> Panel:
    """Put panels side by side. They share the width equally, or in the ratio of `widths`."""
    if {len(titles), len(widths)} - {0, len(panels)}:
        raise ValueError(f"A row of {plural(len(panels), 'panel')} needs as many titles or widths.")
    titled = zip(panels, titles or [""] * len(panels), strict=True)
    columns = tuple(column(panel, title=title) for panel, title in titled)
    return Row(columns, tuple(widths or [1] * len(panels)))
