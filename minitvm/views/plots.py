"""A matplotlib plot as a panel."""

from __future__ import annotations

import io
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from minitvm.views.drawing import OVERSAMPLING, Drawing
from minitvm.views.outputs import Panel
from minitvm.views.states import BLUE, GREEN, GREY, ORANGE, PURPLE, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DPI = 96
_INK = "#1f2328"  # A live plot has the theme's colour wherever this one stands.
_HUES, _MARKERS = [BLUE, ORANGE, GREEN, RED, PURPLE], ["o", "s", "^", "D", "v"]
_BEFORE_ID = re.compile(r' id="|href="#|url\(#')

LINE_SIGNS = "●■▲◆▼"
"""The markers of a plot's lines, in order, for a table that stands beside it."""

_STYLE: dict[str, Any] = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "grid.color": GREY,
    "grid.alpha": 0.2,
    "font.size": 9.5,
    "lines.markersize": 4.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.prop_cycle": f"cycler(color={_HUES}, marker={_MARKERS})",
}


@dataclass(frozen=True, repr=False)
class Plot(Panel):
    """A finished figure, and what it shows."""

    figure: Figure
    description: str

    def _save(self, **options: Any) -> io.BytesIO:
        from matplotlib import style

        file = io.BytesIO()
        with style.context(["default", _STYLE]):
            self.figure.savefig(file, **options)
        file.seek(0)
        return file

    def html(self) -> str:
        file = self._save(format="svg", transparent=True).read().decode()
        # A style sheet in an SVG applies to the whole page, and the page's SVGs share their ids.
        picture = re.sub(r"(?s)<(style|metadata)\b.*?</\1>", "", file[file.index("<svg") :])
        prefix = f"mt{uuid.uuid4().hex[:8]}"

        def adapt(tag: re.Match[str]) -> str:
            return _BEFORE_ID.sub(rf"\g<0>{prefix}", tag[0]).replace(_INK, "currentColor")

        picture = re.sub("<[^>]*>", adapt, picture)  # Only tags, so that a label stays as it is.
        label = escape(self.description)
        return f'<div class="mt-plot" role="img" aria-label="{label}">{picture}</div>'

    def drawing(self, width: float) -> Drawing:
        from PIL import Image

        shrink = min(1, width / (self.figure.get_figwidth() * _DPI))
        image = Image.open(self._save(format="png", dpi=_DPI * OVERSAMPLING * shrink))
        return Drawing(image.width / OVERSAMPLING, image.height / OVERSAMPLING, [image])

    def summary(self) -> str:
        lines = [f"Plot: {self.description}"]
        for axes in self.figure.axes:
            series: list[tuple[Any, Any]] = [
                (line.get_label(), line.get_ydata(orig=False)) for line in axes.lines
            ]
            series += [
                (bars.get_label(), getattr(bars, "datavalues", ())) for bars in axes.containers
            ]
            for label, values in series:
                numbers = ", ".join(f"{y:.4g}" for y in values[:12]) + ", …" * (len(values) > 12)
                lines.append(f"  {'values' if label.startswith('_') else label}: {numbers}")
        return "\n".join(lines)


def plot(
    paint: Callable[[Axes], object], description: str, *, size: tuple[int, int] = (560, 300)
) -> Panel:
    """Show what `paint(axes)` draws. `description` says what that is, for those who cannot see it.

    Each line gets a marker of its own, and labelled lines get a legend. `size` is in pixels.
    """
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.ticker import AutoLocator

    with style.context(["default", _STYLE]):
        figure = Figure((size[0] / _DPI, size[1] / _DPI), layout="constrained")
        axes = figure.add_subplot()
        paint(axes)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() in ("log", "symlog"):  # Their own tick labels are TeX.
                axis.set_major_formatter("{x:,.10g}")
                axis.set_minor_formatter("")
        if isinstance(ticks := axes.xaxis.get_major_locator(), AutoLocator):
            ticks.set_params(integer=True, min_n_ticks=3)  # Most of our plots count something.
        if axes.get_legend() is None and axes.get_legend_handles_labels()[0]:
            axes.legend()
    return Plot(figure, description)
