"""Rows of text as a table, for a terminal or for a notebook. The first row is the header."""

from collections.abc import Sequence
from html import escape

Rows = Sequence[Sequence[str]]


def as_text(rows: Rows, words: int) -> str:
    """Line the columns up. The first few hold `words`, and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = [
        [f"{x:{'<' if i < words else '>'}{widths[i]}}" for i, x in enumerate(row)] for row in rows
    ]
    return "\n".join("  ".join(row).rstrip() for row in cells)


def as_html(rows: Rows) -> str:
    """Write a plain table, which JupyterLab styles."""
    tags = ["th", *["td"] * (len(rows) - 1)]
    cells = [
        "".join(f"<{t}>{escape(x)}</{t}>" for x in row) for t, row in zip(tags, rows, strict=True)
    ]
    table = f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>"
    return table.replace("_", "_<wbr>")  # So that a long name can take two lines.
