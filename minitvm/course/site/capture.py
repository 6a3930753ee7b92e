"""Inside the kernel: make panels, views and quizzes display themselves as data for the templates.

No widget is shown and no PNG is painted.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from minitvm.course.site.positions import draw_positions
from minitvm.views import Panel, View, text
from minitvm.views.quizzes import Quiz

MIME_TYPE = "application/vnd.minitvm.site+json"


def _panel(panel: Panel) -> dict[str, Any]:
    html = panel.html()
    return {"kind": "panel", "html": html, "measured": _measured(html)}


def _view(view: View) -> dict[str, Any]:
    drawn = draw_positions(view)
    return {
        "kind": "view",
        "controls": [
            {"kind": control.kind, "label": control.label, "play": control.play}
            for control in view.controls.values()
        ],
        "html": view.panel.html(),
        "settings": view.settings(),
        "measured": any(map(_measured, drawn.pieces)),
        "sample": None if drawn.complete else drawn.count,
        "positions": {
            "start": view.indices,
            "tree": drawn.tree,
            "pictures": list(drawn.pictures),
            "pieces": list(drawn.pieces),
        },
    }


def _quiz(quiz: Quiz) -> dict[str, Any]:
    return {
        "kind": "quiz",
        "question": text(quiz.question).html(),
        "options": [
            {"label": text(option).html(), "reply": quiz.reply(option).html()}
            for option in quiz.options
        ],
    }


def _measured(html: str) -> bool:
    return '<div class="mt-measured">' in html


def _show(describe: Callable[[Any], dict[str, Any]], thing: object) -> None:
    display({MIME_TYPE: describe(thing)}, raw=True)


def install(shell: InteractiveShell) -> None:
    """Take over how the shell displays the three kinds of thing."""
    formatter = shell.display_formatter.ipython_display_formatter  # type: ignore[union-attr]
    for kind, describe in (Panel, _panel), (View, _view), (Quiz, _quiz):
        formatter.for_type(kind, partial(_show, describe))
