"""Draw a view's positions beforehand: all of them, or as many of the best as the budget allows."""

import heapq
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from minitvm.views import View
from minitvm.views.panels import as_panel

MAX_POSITIONS = 1_000
MAX_BYTES = 1_000_000
"""The budget of one view. Its first position is kept whatever its size."""

# One picture of a view is much like the next, so they are cut before these tags and share pieces.
_CUT = re.compile(r"(?=<(?:div|tr|svg|rect|polyline|g)\b)")


class Setting(NamedTuple):
    """Where one control stands: at option `number`, of the `choices` that it has there."""

    number: int
    choices: int
    name: str
    value: Any


@dataclass
class Drawn:
    """The positions that were drawn, as `site.js` reads them.

    `tree` has a level for each control, since its options may depend on the controls before it. A
    level maps an option's number to its name and the next level. After the last control comes the
    number of a picture. `pictures` and `pieces` number each distinct one in order of arrival.

        tree      {0: ["False", 0], 1: ["True", 1]}      one checkbox
        pictures  {(0, 1): 0, (0, 2): 1}                 each is a list of pieces
        pieces    {"<div>Padded?</div>": 0, "<div>No</div>": 1, "<div>Yes</div>": 2}
    """

    tree: Any = field(default_factory=dict)
    pictures: dict[tuple[int, ...], int] = field(default_factory=dict)
    pieces: dict[str, int] = field(default_factory=dict)
    count: int = 0
    size: int = 0
    complete: bool = True

    def add(self, position: list[Setting], html: str) -> bool:
        """Keep a position if there is room for it, and return whether there was."""
        cut = _CUT.split(html)
        unseen = [piece for piece in dict.fromkeys(cut) if piece not in self.pieces]
        pieces = self.pieces | {piece: i for i, piece in enumerate(unseen, len(self.pieces))}
        picture = tuple(pieces[piece] for piece in cut)
        # The path is counted in full, though the tree may have part of it already.
        path = [{setting.number: [setting.name, self.count]} for setting in position]
        size = len(to_json([unseen, () if picture in self.pictures else picture, path]).encode())
        if self.count == MAX_POSITIONS or (self.count and self.size + size > MAX_BYTES):
            return False
        self.pieces, self.count, self.size = pieces, self.count + 1, self.size + size
        number = self.pictures.setdefault(picture, len(self.pictures))
        self.tree = _grow(self.tree, position, number)
        return True


def _grow(level: Any, position: list[Setting], picture: int) -> Any:
    """Add the path to a picture to a level of the tree, and return the level."""
    if not position:
        return picture
    first, *rest = position
    option = level.setdefault(first.number, [first.name, {}])
    option[1] = _grow(option[1], rest, picture)
    return level


def to_json(data: object) -> str:
    """Write JSON that can stand in a script tag: it can neither close that nor open a comment."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return re.sub(r"<(?=/script|!--)", r"\\u003c", text, flags=re.IGNORECASE)


def spread(count: int) -> list[int]:
    """Order the numbers below `count` so that the first few cover the range evenly.

    >>> spread(9)
    [0, 8, 4, 2, 6, 1, 3, 5, 7]
    """
    order, gaps = [0, count - 1], [(0, count - 1)]
    for low, high in gaps:
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return list(dict.fromkeys(order))


def _position(view: View, ranks: tuple[int, ...]) -> list[Setting]:
    """Set each control to its option of a rank: the start is 0, and the next most wanted is 1."""
    settings: dict[str, Setting] = {}
    for (key, control), start, rank in zip(view.controls.items(), view.indices, ranks, strict=True):
        names, values = control.offered({key: each.value for key, each in settings.items()})
        order = spread(len(names)) if control.kind == "slider" else range(len(names))
        number = list(dict.fromkeys([min(start, len(names) - 1), *order]))[rank]
        settings[key] = Setting(number, len(names), names[number], values[number])
    return list(settings.values())


def best_first(view: View) -> Iterator[list[Setting]]:
    """Yield every position once, without listing them first, since there may be billions.

    The start comes first. Then come the positions with one control moved, then those with two,
    and so on. Among those, a slider's ends come before its middle, and a list's top comes first.
    """
    queue = [(0, 1, (0,) * len(view.controls))]
    while queue:
        *_, ranks = heapq.heappop(queue)
        yield (position := _position(view, ranks))
        # Controls are moved from left to right, so that there is just one way to each position.
        last_moved = max((i for i, rank in enumerate(ranks) if rank), default=0)
        for i in range(last_moved, len(ranks)):
            if ranks[i] + 1 < position[i].choices:
                following = (*ranks[:i], ranks[i] + 1, *ranks[i + 1 :])
                moved = sum(map(bool, following))
                heapq.heappush(queue, (moved, prod(rank + 1 for rank in following), following))


def draw_positions(view: View) -> Drawn:
    """Draw positions until they or the budget run out. The view stays where it stands."""
    drawn = Drawn()
    for position in best_first(view):
        values = {key: each.value for key, each in zip(view.controls, position, strict=True)}
        if not drawn.add(position, as_panel(view.draw(**values)).html()):
            drawn.complete = False
            break
    return drawn
