"""What a cell's output holds, so that it can be read with a kernel, without one, and untrusted.

A still panel is HTML and no widget. A live view is two outputs: its widget, and under that a
picture of it. While the widget is there, `style.css` hides the picture. When the notebook is
opened again and the widget has gone, the style sheet hides JupyterLab's error instead.

JupyterLab strips style sheets and SVG from a notebook that it does not trust, such as one that was
only partly run. So what needs them is hidden until the style sheet beside it says otherwise.
"""

from __future__ import annotations

import base64
import textwrap
from abc import ABC, abstractmethod
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from minitvm.views.drawing import PAGE_WIDTH, Drawing, png

if TYPE_CHECKING:
    from ipywidgets import Widget

Bundle = tuple[dict[str, Any], dict[str, Any]]
"""An output in several formats, and notes on each. A front end shows the best that it can."""

STYLE = f"<style>{files('minitvm.views').joinpath('style.css').read_text('utf-8')}</style>"
RUN_AGAIN = "This is a saved picture. To bring back its controls, run this cell and those above."
DEAD = "These controls have lost their kernel. Run the cells above, and then this one again."

# A click on a slider's track leaves the keys with JupyterLab, which folds the section away, and
# `Widget.focus` does not reach a slider's handle. A widget's HTML runs no script, only handlers.
_FOCUS_SLIDERS = """<style onload="this.closest('.mt-live').onpointerdown = event => {
    const handle = event.target.closest('.widget-slider')?.querySelector('.noUi-handle');
    if (handle) setTimeout(() => handle.focus());
}"></style>"""


class Panel(ABC):
    """Something to look at. Left at the end of a cell, it displays itself."""

    @abstractmethod
    def html(self) -> str:
        """Return HTML that follows the reader's theme."""

    @abstractmethod
    def drawing(self, width: float) -> Drawing:
        """Lay the panel out for a picture, within `width` if it can be."""

    @abstractmethod
    def summary(self) -> str:
        """Say in plain text what the panel shows."""

    def __repr__(self) -> str:
        return self.summary()

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return still(self)


def page(panel: Panel, step: int | None = None) -> str:
    """Return a panel's HTML for a widget, with its style sheet. `step` is its last slider's."""
    position = "" if step is None else f' data-step="{step}"'
    dead = f'<div class="mt-dead" role="alert">{DEAD}</div>'
    focus = "" if step is None else _FOCUS_SLIDERS
    return f'{STYLE}{focus}{dead}<div class="mt-panel"{position}>{panel.html()}</div>'


def still(panel: Panel) -> Bundle:
    """Offer a panel as HTML in the reader's theme, as a picture, and as a summary."""
    return _bundle(panel, "mt-still", f'<div class="mt-panel">{panel.html()}</div>')


def _bundle(panel: Panel, kind: str, if_trusted: str) -> Bundle:
    picture, width = png(panel.drawing(PAGE_WIDTH))
    encoded, summary = base64.b64encode(picture).decode(), panel.summary()
    alt = textwrap.shorten(summary, 600, placeholder=" …")
    # The two `ignore` classes keep MathJax from reading "$1 and $2" as a formula.
    html = (
        f'<div class="{kind} tex2jax_ignore mathjax_ignore">{STYLE}'
        f'<div class="mt-view" style="display: none">{if_trusted}</div>'
        f'<img src="data:image/png;base64,{encoded}" width="{width}" alt="{escape(alt)}"></div>'
    )
    formats = {"text/html": html, "image/png": encoded, "text/plain": summary}
    return formats, {"image/png": {"width": width, "alt": alt}}


class Live(ABC):
    """Something with controls. Its `widget` has the classes `mt-view` and `mt-live`."""

    widget: Widget

    @abstractmethod
    def saved(self) -> Panel:
        """Return what a reader without a kernel sees."""

    def __repr__(self) -> str:
        return self.saved().summary()

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return _bundle(self.saved(), "mt-saved", f'<div class="mt-reminder">{RUN_AGAIN}</div>')

    def _ipython_display_(self) -> None:
        from IPython.display import display

        formats, notes = self._repr_mimebundle_()
        display(self.widget._repr_mimebundle_() | {"text/plain": RUN_AGAIN}, raw=True)
        display(formats, metadata=notes, raw=True)
