"""Boxes and arrows.

Graphviz only places them. It is given the size of each box and none of the text, so it needs no
fonts, and no name can be mistaken for its own syntax.
"""

import json
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from minitvm.errors import plural
from minitvm.views.drawing import Arrow, Box, Drawing, Label, Point, Shape, code_width, svg
from minitvm.views.outputs import Panel
from minitvm.views.states import PURPLE, Look, Mark, MarkLike, read_marks

Key = TypeVar("Key", bound=Hashable)

_MARGIN = 9
_SCROLLS = 640  # The height of `.mt-scroll` in the style sheet.
_HEADING, _DETAIL, _CAPTION = 12.5, 11, 10  # Font sizes.


class Node(NamedTuple):
    """A box. Arrows enter at its `ports`, from left to right, and each port may have a caption."""

    heading: str
    details: tuple[str, ...] = ()
    mark: Mark = Mark()
    ports: tuple[str, ...] = ()
    rounded: bool = False
    group: int | None = None

    @property
    def lines(self) -> list[str]:
        """The small print under the heading."""
        return [*self.details, *self.mark.note.splitlines()]

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        port = max((code_width(caption, _CAPTION) + 6 for caption in self.ports), default=0)
        words = [code_width(self.heading, _HEADING), *(code_width(x, _DETAIL) for x in self.lines)]
        width = max(max(words) + 22, max(port, 10) * len(self.ports), 44)
        return round(width), 26 + 13 * len(self.lines) + 11 * any(self.ports)


class Edge(NamedTuple):
    """An arrow between two nodes, given by their numbers."""

    source: int
    target: int
    port: int | None = None


@dataclass(frozen=True, repr=False)
class Diagram(Panel):
    """Nodes and edges. Nodes of one `group` share a frame."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]

    def _dot(self) -> str:
        lines = ["ranksep=0.3 nodesep=0.22 node [shape=plain] edge [arrowsize=0.6]"]
        for i, node in enumerate(self.nodes):
            (width, height), count = node.size, max(1, len(node.ports))
            cell = f'width="{width // count}" height="{height}" fixedsize="true"'
            cells = "".join(f'<td port="p{k}" {cell}></td>' for k in range(count))
            line = f'n{i} [label=<<table border="0" cellspacing="0"><tr>{cells}</tr></table>>]'
            lines.append(line if node.group is None else f"subgraph cluster{node.group} {{{line}}}")
        for source, target, port in self.edges:
            lines.append(f"n{source} -> n{target}" + ("" if port is None else f":p{port}:n"))
        return "digraph {\n" + "\n".join(lines) + "\n}"

    @cached_property
    def _drawing(self) -> Drawing:
        layout = _lay_out(self._dot())
        _, _, width, height = map(float, layout["bb"].split(","))

        def point(pair: str) -> Point:
            x, y = map(float, pair.split(",")[-2:])
            return x + _MARGIN, height - y + _MARGIN  # Graphviz's y runs upwards.

        frames: list[Shape] = []
        boxes: list[Shape] = []
        for item in layout.get("objects", ()):
            if item["name"].startswith("cluster"):
                (left, bottom), (right, top) = (
                    point(item["bb"].rsplit(",", 2)[0]),
                    point(item["bb"]),
                )
                frames.append(Box(left, top, right - left, bottom - top, Look("", PURPLE), 8, 1, 7))
            else:
                boxes += _box(self.nodes[int(item["name"][1:])], *point(item["pos"]))
        arrows = [_arrow(*map(point, edge["pos"].split())) for edge in layout.get("edges", ())]
        return Drawing(width + 2 * _MARGIN, height + 2 * _MARGIN, [*frames, *arrows, *boxes])

    def drawing(self, width: float) -> Drawing:
        return self._drawing

    def html(self) -> str:
        picture, height = svg(self._drawing, self.summary()), self._drawing.height
        marked = [s for s in self._drawing.shapes if isinstance(s, Box) and s.look.sign]
        if marked and height > _SCROLLS:  # Open at the current node, or else the first marked.
            top = min(max(marked, key=lambda box: box.border).y, height - 260) / height
            picture = f'<div class="mt-target" style="top:{top:.1%}"></div>{picture}'
        return f'<div class="mt-scroll" tabindex="0"><div class="mt-canvas">{picture}</div></div>'

    def summary(self) -> str:
        lines = [f"Graph of {plural(len(self.nodes), 'node')}:"]
        for i, node in enumerate(self.nodes):
            sources = ", ".join(f"#{edge.source}" for edge in self.edges if edge.target == i)
            words = "; ".join([node.heading, *node.details])
            lines.append(f"  #{i} {words}{f' <- {sources}' if sources else ''}{node.mark}")
        return "\n".join(lines)


@lru_cache(maxsize=64)
def _lay_out(dot: str) -> Any:
    import pygraphviz

    return json.loads(pygraphviz.AGraph(string=dot).draw(format="json0", prog="dot"))


def _box(node: Node, x: float, y: float) -> list[Shape]:
    """Draw a node with its centre at (x, y)."""
    (width, height), (state, _), look = node.size, node.mark, node.mark.look
    left, top = x - width / 2, y - height / 2
    border = 2.5 if state == "current" else 1.4 if state else 1
    radius = 13 if node.rounded else 4
    shapes: list[Shape] = [Box(left, top, width, height, look, radius, border, 16 if state else 6)]
    for k, caption in enumerate(node.ports):
        if caption:
            middle = left + width * (k + 0.5) / len(node.ports)
            shapes.append(Label(middle, top + 8, caption, _CAPTION, ink="soft", centred=True))
    first = top + 13 + 11 * any(node.ports)
    shapes.append(Label(x, first, node.heading, _HEADING, centred=True))
    for k, line in enumerate(node.lines):
        ink = "soft" if k < len(node.details) else "text"
        shapes.append(Label(x, first + 14 + 13 * k, line, _DETAIL, ink=ink, centred=True))
    if state:
        shapes.append(Box(left - 8, y - 8, 16, 16, Look("", look.hue), 8, 0, 100))
        shapes.append(Label(left, y, look.sign, 12, ink="white", centred=True))
    return shapes


def _arrow(tip: Point, *controls: Point) -> Arrow:
    """Follow a chain of cubic Bézier curves, and put a head on it."""
    points = []
    for i in range(0, len(controls) - 1, 3):
        xs, ys = zip(*controls[i : i + 4], strict=True)
        for t in (k / 10 for k in range(11)):
            weights = [math.comb(3, n) * t**n * (1 - t) ** (3 - n) for n in range(4)]
            x, y = (sum(w * c for w, c in zip(weights, cs, strict=True)) for cs in (xs, ys))
            points.append((x, y))
    x, y = controls[-1]
    dx, dy = (tip[0] - x) * 0.45, (tip[1] - y) * 0.45
    return Arrow(points, [tip, (x - dy, y + dx), (x + dy, y - dx)])


def diagram(
    nodes: Mapping[Key, str],
    edges: Iterable[tuple[Key, Key]] = (),
    marks: Mapping[Key, MarkLike] | None = None,
) -> Panel:
    """Draw a graph that is not a program. It may have cycles.

    `nodes` maps any key to a label, whose first line is the heading. An edge is a pair of keys.
    """
    read, number = read_marks(marks), {key: i for i, key in enumerate(nodes)}
    boxes = []
    for key, label in nodes.items():
        heading, *details = label.split("\n")
        boxes.append(Node(heading, tuple(details), read.get(key, Mark())))
    return Diagram(tuple(boxes), tuple(Edge(number[a], number[b]) for a, b in edges))
