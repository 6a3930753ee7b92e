"""Shapes on a page, and two ways to paint them: as SVG in the reader's theme, and as a PNG.

Lengths are in CSS pixels. The PNG uses the fonts that come with matplotlib, and so needs none of
the system's.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.metadata import distribution
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from minitvm.views.states import GREY, PLAIN, Look

if TYPE_CHECKING:
    from PIL import Image, ImageFont

Point: TypeAlias = tuple[float, float]

PAGE_WIDTH = 840
"""The width of a cell's output in JupyterLab, in a window of 1280 pixels."""

OVERSAMPLING = 3
"""A PNG is painted this much larger and then halved, which smooths its lines."""

_FONTS = {"mono": "DejaVuSansMono", "sans": "DejaVuSans", "bold": "DejaVuSans-Bold"}
_INKS = {"text": "#1f2328", "soft": "#5c636b", "white": "#ffffff"}


class Box(NamedTuple):
    """A rectangle, with `tint` per cent of its hue in its fill."""

    x: float
    y: float
    width: float
    height: float
    look: Look = PLAIN
    radius: float = 0
    border: float = 1
    tint: int = 14


class Label(NamedTuple):
    """A line of text. `y` is its middle, and `x` its start or its centre."""

    x: float
    y: float
    text: str
    size: float = 12
    font: str = "mono"
    ink: str = "text"
    centred: bool = False


class Arrow(NamedTuple):
    """A line through `points`, which ends in a triangle."""

    points: Sequence[Point]
    head: Sequence[Point]


Shape: TypeAlias = "Box | Label | Arrow | Image.Image"


@dataclass
class Drawing:
    """Shapes, and other drawings placed at an offset."""

    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    parts: list[tuple[float, float, Drawing]] = field(default_factory=list)

    def flatten(self, x: float, y: float) -> Iterator[tuple[float, float, Shape]]:
        """Yield every shape with its offset from the corner of the page."""
        yield from ((x, y, shape) for shape in self.shapes)
        for dx, dy, part in self.parts:
            yield from part.flatten(x + dx, y + dy)


@cache
def _font(name: str, size: float) -> ImageFont.FreeTypeFont:
    from PIL import ImageFont

    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")
    return ImageFont.truetype(f"{path}/{_FONTS[name]}.ttf", size * OVERSAMPLING)


def prose_width(label: Label) -> float:
    """Measure a label as the PNG will paint it."""
    return _font(label.font, label.size).getlength(label.text) / OVERSAMPLING


def code_width(text: str, size: float = 12) -> float:
    """Measure text in a fixed-width font. The common ones are all about this wide."""
    return len(text) * size * 0.605


def svg(drawing: Drawing, description: str) -> str:
    """Write a drawing's own shapes as SVG. It has no ids, so any number can share a page."""
    width, height = round(drawing.width), round(drawing.height)
    return (
        f'<svg class="mt-drawing" role="img" aria-label="{escape(description)}" '
        f'viewBox="0 0 {width} {height}" style="max-width:{width}px;min-width:{width * 0.8:.0f}px">'
        f"{''.join(map(_svg_shape, drawing.shapes))}</svg>"
    )


def _svg_shape(shape: Shape) -> str:
    match shape:
        case Box(x, y, width, height, look, radius, border, tint):
            dashes = ' stroke-dasharray="5 3"' if look.dashed else ""
            return (
                f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
                f'rx="{radius}" stroke-width="{border}"{dashes} '
                f'style="--hue:{look.hue or GREY};--tint:{tint}%"/>'
            )
        case Label(x, y, text, size, _, ink, centred):
            return (
                f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" class="mt-ink-{ink}" '
                f'text-anchor="{"middle" if centred else "start"}">{escape(text)}</text>'
            )
        case Arrow():
            line, head = (" ".join(f"{x:.1f},{y:.1f}" for x, y in part) for part in shape)
            return f'<polyline points="{line}"/><polygon points="{head}"/>'
    raise TypeError(f"SVG cannot hold {type(shape).__name__}.")


def png(drawing: Drawing) -> tuple[bytes, int]:
    """Paint a drawing on white. Return the file, and the width at which to show it."""
    from PIL import Image

    margin = 8
    width, height = round(drawing.width) + 2 * margin, round(drawing.height) + 2 * margin
    image = Image.new("RGB", (width * OVERSAMPLING, height * OVERSAMPLING), "white")
    for x, y, shape in drawing.flatten(margin, margin):
        _paint(image, x, y, shape)
    file = io.BytesIO()
    image.reduce(2).quantize(64, Image.Quantize.MEDIANCUT).save(file, "PNG")
    return file.getvalue(), width


def _paint(image: Image.Image, dx: float, dy: float, shape: Shape) -> None:
    from PIL import Image, ImageColor, ImageDraw

    def at(x: float, y: float) -> tuple[int, int]:
        return round((x + dx) * OVERSAMPLING), round((y + dy) * OVERSAMPLING)

    pen = ImageDraw.Draw(image)
    match shape:
        case Box(x, y, width, height, look, radius, border, tint):
            hue = ImageColor.getrgb(look.hue or GREY)
            fill = tuple(255 - (255 - part) * tint // 100 for part in hue)
            corners = [at(x, y), at(x + width, y + height)]
            edge = round(border * OVERSAMPLING)
            pen.rounded_rectangle(corners, radius * OVERSAMPLING, fill, hue, edge)
        case Label(x, y, text, size, font, ink, centred):
            pen.text(at(x, y), text, _INKS[ink], _font(font, size), "mm" if centred else "lm")
        case Arrow(points, head):
            pen.line([at(*point) for point in points], GREY, OVERSAMPLING + 1, joint="curve")
            pen.polygon([at(*point) for point in head], GREY)
        case Image.Image():
            image.paste(shape, at(0, 0))
