"""Two versions of a program, a text or some Python, with the changes marked."""

import difflib
import inspect
import re
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from minitvm.errors import plural
from minitvm.ir import Expr, IRModule, structural_equal
from minitvm.views.outputs import Panel
from minitvm.views.panels import Listing, Text, column
from minitvm.views.sources import source_text
from minitvm.views.states import Mark

_NUMBERED = re.compile(r"%\d+\b|(?<=meta\[relay\.Constant\])\[\d+\]")
_MAX_PAIRS = 25_000_000
_SAME, _REMOVED, _ADDED = Mark(), Mark("removed"), Mark("added")


def _lines(version: object) -> list[str]:
    if isinstance(version, str | Expr | IRModule):
        return str(version).splitlines()
    if inspect.isclass(version) or inspect.isroutine(version):
        return source_text(version).splitlines()
    raise TypeError(
        f"diff compares programs, strings, classes or functions, found {type(version).__name__}."
    )


def _common(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the positions of as many lines as the two texts have in common, in order.

    `difflib` takes the longest block first, which pairs the wrong layers of a network.
    """
    numbers: dict[str, int] = {}
    a, b = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    if len(a) * len(b) > _MAX_PAIRS:  # Too many for the table, so settle for blocks.
        for i, j, size in difflib.SequenceMatcher(None, a, b).get_matching_blocks():
            yield from zip(range(i, i + size), range(j, j + size), strict=True)
        return
    # best[i, j] is the number of lines that a[i:] and b[j:] have in common.
    best, codes = np.zeros((len(a) + 1, len(b) + 1), np.int16), np.array(b)
    for i in reversed(range(len(a))):
        row = np.where(codes == a[i], best[i + 1, 1:] + 1, best[i + 1, :-1])
        best[i, :-1] = np.maximum.accumulate(row[::-1])[::-1]
    i = j = 0
    while best[i, j]:
        if a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
        elif best[i + 1, j] == best[i, j]:
            i += 1
        else:
            j += 1


def _align(old: list[str], new: list[str], renumbered: bool) -> Iterator[tuple[str, Mark]]:
    """Merge two texts. If `renumbered`, a consistent change of `%1` to `%2` counts for nothing."""
    keys = [[_NUMBERED.sub("%", x) if renumbered else x for x in lines] for lines in (old, new)]
    forth: dict[str, str] = {}
    back: dict[str, str] = {}

    def agree(a: str, b: str) -> bool:
        pairs = list(zip(_NUMBERED.findall(a), _NUMBERED.findall(b), strict=False))
        if pairs and a.lstrip().startswith(f"{pairs[0][0]} = "):  # The line defines this number.
            forth[pairs[0][0]], back[pairs[0][1]] = pairs[0][1], pairs[0][0]
        return all(forth.setdefault(x, y) == y and back.setdefault(y, x) == x for x, y in pairs)

    same = [(i, j) for i, j in _common(*keys) if not renumbered or agree(old[i], new[j])]
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *same, (len(old), len(new))]):
        yield from ((line, _REMOVED) for line in old[i + 1 : next_i])
        yield from ((line, _ADDED) for line in new[j + 1 : next_j])
        yield from ((line, _SAME) for line in new[next_j : next_j + 1])


def _fold(lines: list[tuple[str, Mark]], context: int) -> Iterator[tuple[str, Mark]]:
    """Leave out the middle of each long stretch in which nothing changed."""
    for mark, group in groupby(lines, key=lambda line: line[1]):
        run = list(group)
        if mark == _SAME and len(run) > 2 * context + 4:
            gap = Mark(note=f"… {plural(len(run) - 2 * context, 'unchanged line')}")
            run = [*run[:context], ("", gap), *run[len(run) - context :]]
        yield from run


def diff(a: object, b: object, *, context: int = 4) -> Panel:
    """Show what changed from `a` to `b`: two programs, strings, classes or functions.

    In programs, a line that differs only in the numbering of `%0`, `%1`, ... is not a change, and
    is shown as `b` has it. `context` unchanged lines are kept on each side of a change.
    """
    old, new = _lines(a), _lines(b)
    programs, hidden = False, False
    if isinstance(a, Expr | IRModule) and isinstance(b, Expr | IRModule):
        programs, hidden = True, old == new and a is not b and not structural_equal(a, b)
    lines = list(_align(old, new, programs))
    removed, added = (sum(mark == kind for _, mark in lines) for kind in (_REMOVED, _ADDED))
    verdict = f"{plural(removed, 'line')} removed (−), {added:,} added (+)."
    if hidden:
        verdict = "The text is the same, but a constant's values or a variable's identity differ."
    elif not removed and not added:
        verdict = "No change." if old == new else "Only the numbering differs."
    return column(Listing(tuple(_fold(lines, context))), Text(verdict, kind="small"))
