"""A verdict with its evidence, as text and as HTML. The debugging tools and the checks give one."""

import html
import re
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent, wrap
from typing import Any

import numpy as np

from minitvm.arrays import DTYPES
from minitvm.budget import author
from minitvm.ir import Expr, GlobalVar, IRModule, TensorType, Var
from minitvm.ir.types import tuple_text
from minitvm.text.values import format_value

MAX_LINES = 40
MAX_WIDTH = 300

Row = str | Mapping[str, str]
"""A sentence, in which `this` is code, or labelled texts that stand side by side."""

# JupyterLab strips CSS variables from an untrusted notebook, so these colours suit both themes.
_COLOURS = {"✓": "#2e9e4f", "✗": "#e0603a", "⚠": "#d97a00"}
_CARD = "padding: 4px 12px; border-left: 4px solid"
_PANEL = "display: inline-block; vertical-align: top; max-width: 100%; margin: 6px 16px 0 0"
_TEXT = (
    "margin: 0; padding: 6px; border: 1px solid #888888; white-space: pre-wrap; word-break: normal"
)


@dataclass(frozen=True, repr=False)
class Report:
    """Whether all was well, a headline, and the evidence. It shows itself in a notebook."""

    passed: bool
    headline: str
    rows: Sequence[Row] = ()

    @property
    def sign(self) -> str:
        """The sign before the headline."""
        return "✓" if self.passed else "✗"

    def __bool__(self) -> bool:
        raise TypeError("A report is neither true nor false. Ask for its .passed.")

    def __repr__(self) -> str:
        lines = [self._title()]
        for row in self.rows:
            if isinstance(row, str):
                lines.append(row)
            else:
                lines += [f"{label}:\n{indent(cut(text), '    ')}" for label, text in row.items()]
        return _without_addresses("\n".join(lines))

    def _repr_html_(self) -> str:
        parts = [f"<div><b>{_prose(self._title())}</b></div>"]
        for row in self.rows:
            if isinstance(row, str):
                parts.append(f'<div style="margin-top: 6px">{_prose(row)}</div>')
            else:
                parts.append(f"<div>{''.join(map(_panel, row, row.values()))}</div>")
        # The classes keep MathJax from reading "$1 and $2" as a formula.
        style = f"{_CARD} {_COLOURS[self.sign]}"
        opening = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
        return _without_addresses(f"{opening}{''.join(parts)}</div>")

    def _title(self) -> str:
        return f"{self.sign} {self.headline}"


def _prose(sentence: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(sentence))


def _panel(label: str, text: str) -> str:
    body = f'<pre style="{_TEXT}">{html.escape(cut(text))}</pre>'
    return f'<div style="{_PANEL}"><div>{_prose(label)}</div>{body}</div>'


def cut(text: str) -> str:
    """Shorten a text to what a report shows: its first and last lines, and the start of each."""
    lines = text.splitlines()
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 10 : -9] = [f"... {len(lines) - MAX_LINES + 1:,} more lines ..."]
    return "\n".join(x if len(x) <= MAX_WIDTH else f"{x[:MAX_WIDTH]}..." for x in lines)


def _without_addresses(text: str) -> str:
    """Drop the addresses from default reprs, since they change from run to run."""
    return re.sub(r" at 0x[0-9a-fA-F]{6,}", "", text)


def show(value: Any) -> str:
    """Write any value for a reader: a program as Relay text, an array with its type."""
    match value:
        case Var():
            return f"%{value.name_hint}"
        case GlobalVar():
            return f"@{value.name_hint}"
        case Expr() | IRModule():
            return str(value).rstrip()
        case np.ndarray() | np.generic() if value.dtype.name in DTYPES:
            its_type = TensorType(value.shape, value.dtype.name)
            return f"{format_value(np.asarray(value))} as {its_type}"
        case Mapping() if value:
            return "\n".join(_entry(key, item) for key, item in value.items())
        case tuple() if hasattr(value, "_asdict"):
            return show(value._asdict())
        case list() | tuple() | set() | frozenset() if value:
            return _collection(value)
        case str() if "\n" in value.strip():
            return value
    return repr(value)


def _entry(key: Any, value: Any) -> str:
    name, text = key if isinstance(key, str) else show(key), show(value)
    return f"{name} =\n{indent(text, '  ')}" if "\n" in text else f"{name} = {text}"


def _collection(values: Any) -> str:
    items = [show(item) for item in values]
    if any("\n" in item for item in items):
        return "\n\n".join(items)
    if isinstance(values, set | frozenset):
        return f"{{{', '.join(sorted(items))}}}"
    text = tuple_text(items) if isinstance(values, tuple) else f"[{', '.join(items)}]"
    if len(text) > 100 and max(map(len, items)) > 20:  # Long items get a line each.
        return text[0] + ",\n ".join(items) + text[-1]
    return text


def error_text(error: BaseException) -> str:
    """Write an exception as the last line of a traceback does, but without its module."""
    text = "".join(traceback.format_exception_only(error)).rstrip()
    first, *rest = text.removeprefix(f"{type(error).__module__}.").split("\n")
    # The first line is prose, and can be wrapped to fit a notebook. The others may be code.
    return "\n".join([*wrap(first[:1000], 90, break_on_hyphens=False), *rest])


def learners_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """List the learner's lines that were running, outermost first."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if frame.line and author(frame.filename) == "learner"]


def quote(frames: list[traceback.FrameSummary], whose: str = "your code") -> list[Row]:
    """Make a row for each line of code."""
    return [{f"Line {f.lineno} of {whose}, in `{f.name}`": f.line or ""} for f in frames]
