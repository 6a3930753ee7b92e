"""Real times, taken on the reader's machine. They are shown, and kept out of the summary."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from minitvm.errors import plural
from minitvm.views.drawing import Drawing
from minitvm.views.outputs import Panel
from minitvm.views.panels import listing, table

if TYPE_CHECKING:
    from minitvm.native.profiling import Profile
    from minitvm.native.tuning import Trials

Work = Callable[[], object]

_LONGEST_BAR = 30


@dataclass(frozen=True, repr=False)
class Measured(Panel):
    """A panel that depends on the machine. Its summary says only what it is `about`."""

    shown: Panel
    about: str

    def html(self) -> str:
        return f'<div class="mt-measured">{self.shown.html()}</div>'

    def drawing(self, width: float) -> Drawing:
        return self.shown.drawing(width)

    def summary(self) -> str:
        return self.about


def best_times(*rivals: Work, rounds: int = 10, patience: float = inf) -> list[float]:
    """Return each rival's best time in seconds. No new round starts after `patience` seconds.

    They take turns, so that a slow spell of the machine falls on all. Each runs twice in a row, so
    that its second run finds its data in the cache.
    """
    times, deadline = [inf] * len(rivals), time.perf_counter() + patience
    for _ in range(rounds):
        for place, rival in enumerate(rivals):
            for _ in range(2):
                start = time.perf_counter()
                rival()
                times[place] = min(times[place], time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return times


def ms(seconds: float) -> str:
    """Write a time, with two or three digits that mean something."""
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f} ms"


def bars(seconds: Mapping[str, float]) -> Panel:
    """Show times that were already taken, each with a bar."""
    longest = max(seconds.values(), default=0) or 1
    rows = [
        [ms(each), "█" * round(_LONGEST_BAR * each / longest) or "▏"] for each in seconds.values()
    ]
    shown = table(rows, header=["Best time", "Shorter is faster"], index=seconds)
    return Measured(shown, f"Times on this machine, for: {'; '.join(seconds)}")


def beside_counts(
    seconds: Mapping[str, float], counts: Mapping[str, Sequence[int]], header: Sequence[str]
) -> Panel:
    """Show times, with the counts of those rivals that have any. The summary keeps the counts."""
    cells = {
        name: [f"{n:,}" for n in counts.get(name, ())] or [""] * len(header) for name in seconds
    }
    fastest = min(seconds.values()) or 1
    rows = [[*cells[name], ms(each), f"{each / fastest:,.1f}×"] for name, each in seconds.items()]
    shown = table(rows, header=[*header, "Best time", "Against fastest"], index=seconds)
    counted = table(cells.values(), header=header, index=seconds)
    return Measured(shown, f"Times on this machine, beside these counts:\n{counted.summary()}")


def timings(rivals: "Mapping[str, Work] | Profile | Trials", patience: float = 0.5) -> Panel:
    """Time some functions of no arguments, for about `patience` seconds, and show the times.

    Or show the times in an executable's `profile`, or in its `trials`.
    """
    if isinstance(rivals, Mapping):
        return bars(dict(zip(rivals, best_times(*rivals.values(), patience=patience), strict=True)))
    if isinstance(rivals, list):
        return Measured(listing(rivals), "Times on this machine, for the trials of a search")
    about = f"Times on this machine, for {plural(len(rivals.kernels), 'kernel')}"
    rows = rivals.rows(most_shapes=1)  # With one cell for both numbers, it just fits the page.
    cells = [
        (
            name if len(name) <= 50 else f"{name[:33]}…{name[-16:]}",
            shapes,
            f"{t.rjust(len(rows[-1][2]))} {share:>6}",
        )
        for name, shapes, t, share in rows
    ]
    return Measured(table(cells, header=["Kernel", "Shapes", "Time and share"]), about)
