"""Lesson 08: average pooling counts padding that nobody asked for (TVM cc9d2f48c3)."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.arrays import Array
from minitvm.debug.report import show
from minitvm.lessons.checker import Check, Pin, compare, require
from minitvm.lessons.questions import ask
from minitvm.ops.window import Window

Count = Callable[[range, int, int, int, bool], int]


def before(cells: range, extent: int, head: int, tail: int, count_include_pad: bool) -> int:
    """Return what one window's sum is divided by. The input is cells 0 to `extent - 1`."""
    if count_include_pad:
        return len(cells)
    return sum(0 <= cell < extent for cell in cells)


def after(cells: range, extent: int, head: int, tail: int, count_include_pad: bool) -> int:
    """The same, but the cells that `ceil_mode` adds never count."""
    if count_include_pad:
        return sum(cell < extent + tail for cell in cells)
    return sum(0 <= cell < extent for cell in cells)


def _cells_by_position(window: Window, extent: int) -> list[range]:
    """List the cells that a window reads at each of its positions."""
    starts = [i * window.stride - window.head for i in range(window.positions(extent))]
    return [range(start, start + window.span, window.dilation) for start in starts]


def _divisors(count: Count, window: Window, extent: int, flag: bool) -> list[int]:
    return [
        count(c, extent, window.head, window.tail, flag) for c in _cells_by_position(window, extent)
    ]


def avg_pool2d(count: Count) -> mt.Op:
    """Return a copy of `nn.avg_pool2d` whose kernel asks `count` what to divide by."""
    kernel = partial(mt.nn.avg_pool2d.kernel, count=partial(_divisors, count))
    return dataclasses.replace(mt.nn.avg_pool2d, kernel=kernel)


class Row(NamedTuple):
    """One row of numbers, and how to pool it. `head` and `tail` are the user's padding."""

    values: Sequence[float] | Array
    size: int
    stride: int
    head: int = 0
    tail: int = 0
    ceil_mode: bool = False
    count_include_pad: bool = False

    @property
    def window(self) -> Window:
        """The window, as the compiler describes it."""
        return Window(self.size, self.stride, 1, self.head, self.tail, self.ceil_mode)

    @property
    def windows(self) -> list[range]:
        """The cells that the window reads at each of its positions."""
        return _cells_by_position(self.window, len(self.values))

    def run(self, op: mt.Op, dtype: Any = "float32") -> Array:
        """Pool the row with an operator, as an image that is one cell high."""
        image = mt.const(np.asarray(self.values, dtype).reshape(1, 1, 1, -1))
        flags = {name: getattr(self, name) for name in self._fields if name in op.attributes}
        padding = (0, self.head, 0, self.tail)
        call = op(image, (1, self.size), (1, self.stride), padding=padding, **flags)
        return np.ravel(mt.evaluate(call))


predict = ask(
    "Pool `[1, 2, 3, 12]` with a window of 3, a stride of 3, one cell of padding at the end, "
    "and both flags on. The first average is 2. What should the second be?",
    {
        "4": "No, that is 12 ÷ 3, which is what the faulty kernel gives. It counts two zeros, "
        "but the user asked for only one.",
        "6": "Yes, it is 12 ÷ 2. The 12 counts, and so does the user's one cell of padding. "
        "The third cell of the window lies beyond both.",
        "12": "No, that is 12 ÷ 1. This user asked for padding, and asked for it to count.",
        "There is no second average": "No. `ceil_mode` is on, so a second window is allowed "
        "to hang over the edge.",
    },
)


read_source = ask(
    "These lines never name `ceil_mode`. Which variable can change if you turn it on?",
    {
        "`high`": "No. `high` depends on the input and the user's padding alone. Letting "
        "`ceil_mode` move it would bring the fault back.",
        "`starts`": "Yes. `window.positions` may give one more window. The bounds stay where they "
        "were, so the cells that hang over the edge are not counted.",
        "`cells`": "No. `cells` describes one window, and all the windows have the same size.",
    },
)


def _draw(**settings: Any) -> views.Panel:
    row = Row([2, 4, 6, 8, 10], **settings)
    extent, windows = len(row.values), row.windows
    layout = (extent, row.head, row.tail, row.count_include_pad)
    axis = range(-row.head, max(windows[-1].stop, extent + row.tail))
    kinds = ["in" if 0 <= c < extent else "pad" if c < extent + row.tail else "extra" for c in axis]
    value = dict(enumerate(row.values))
    # Asked about a window of one cell, a version says whether it counts that cell.
    states = {(0, 0): "faint", (1, 0): "bad", (1, 1): "good"}
    state = {
        c: states[before(range(c, c + 1), *layout), after(range(c, c + 1), *layout)] for c in axis
    }
    lines: list[list[object]] = [[value.get(c, 0) if c in w else "" for c in axis] for w in windows]
    for count in before, after:
        for line, cells, mean in zip(lines, windows, row.run(avg_pool2d(count)), strict=True):
            total = sum(value.get(c, 0) for c in cells)
            line.append(f"{total} ÷ {max(count(cells, *layout), 1)} = {mean:.3g}")
    marks = {(i, c + row.head): state[c] for i, cells in enumerate(windows) for c in cells}
    if "extra" not in kinds:
        verdict = "No window reaches past the user's padding, so the two versions agree."
    elif "bad" not in marks.values():
        verdict = "The last window reaches an extra cell, but neither version counts it."
    else:
        verdict = "The last window reaches an extra cell, and the faulty version counts it."
    return views.column(
        verdict,
        views.legend({"good": "counted", "faint": "not counted", "bad": "counted by mistake"}),
        views.table(lines, marks, header=[*kinds, "faulty", "right"]),
    )


def investigate() -> views.View:
    """Show each window of a row, and the cells that each version counts."""
    return views.explore(
        _draw,
        size=views.slider("Window", range(2, 5), 4),
        stride=views.slider("Stride", range(1, 4), 2),
        head=views.slider("Head padding", range(2), 1),
        tail=views.slider("Tail padding", range(3), 1),
        ceil_mode=views.checkbox("ceil_mode", True),
        count_include_pad=views.checkbox("count_include_pad", True),
    )


def _judge(count: Count, row: Row) -> None:
    expected = row.run(mt.nn.avg_pool2d)
    # Outside the kernel, an error in `count` is reported at its own line.
    divisors = _divisors(count, row.window, len(row.values), row.count_include_pad)
    numbers = all(isinstance(divisor, Real) for divisor in divisors)
    require(numbers, "Return one number for each window.", your_divisors=divisors)
    actual = row.run(avg_pool2d(count))
    right = np.allclose(actual, expected, equal_nan=True)
    evidence = {"windows": row.windows, "your_divisors": divisors}
    require(right, "An average is wrong.", expected=expected, actual=actual, **evidence)


def _rows(values: st.SearchStrategy[Any]) -> st.SearchStrategy[Row]:
    size, padding, flag = st.integers(1, 4), st.integers(0, 2), st.booleans()
    return st.builds(
        Row, st.lists(values, min_size=4, max_size=7), size, size, padding, padding, flag, flag
    )


check = Check(
    "pool_padding.fix",
    "count_cells",
    _judge,
    [
        Row([2, 4, 6], 2, 2, 0, 0, True, True),
        Row([2, 4, 6], 2, 2, 1, 0, False, True),
        Row([2, 4, 6], 2, 2, 0, 1, False, True),
        Row([2, 4, 6], 2, 1, 1, 1, False, False),
        Row([3, 6, 9, 12], 3, 3, 0, 1, True, True),
        *[
            row._replace(ceil_mode=True, count_include_pad=flag)
            for row in [
                Row([3, 6, 9, 12], 3, 3),  # Two extra cells.
                Row([3, 6, 9], 3, 2, 2, 1),  # More padding at the head than at the tail.
                Row([6], 3, 1, 1, 1),  # One window hangs over both ends,
                Row([6, 12], 5, 3, 3, 1),  # and here it reaches an extra cell too.
                Row([6, 12], 6, 2, 3, 2),
                Row(list(range(1, 12)), 7, 5, 3, 4),
            ]
            for flag in (True, False)
        ],
    ],
    _rows(st.integers(1, 9)),
)

check_pin = Pin(
    "pool_padding.pin",
    "rows",
    _judge,
    after,
    {
        "the version before the commit": before,
        "one that never counts padding": lambda c, n, head, tail, flag: after(
            c, n, head, tail, False
        ),
        "one that always counts padding": lambda c, n, head, tail, flag: after(
            c, n, head, tail, True
        ),
        "one that assumes as much padding at the tail as at the head": (
            lambda c, n, head, tail, flag: after(c, n, head, head, flag)
        ),
        "one that is right only when the user asks for no padding": (
            lambda c, n, head, tail, flag: (before if head or tail else after)(c, n, 0, 0, flag)
        ),
    },
    kind=list[Row],
)


def _judge_max_pool(max_pool: Callable[..., Array], args: tuple[Array, int, int, int, int]) -> None:
    expected = Row(*args, ceil_mode=True).run(mt.nn.max_pool2d, args[0].dtype)
    actual = max_pool(*args)
    require(isinstance(actual, np.ndarray), "Return a NumPy array.", you_return=actual)
    compare(expected, actual, exact=True)


def _meets_input(row: Row) -> bool:
    """Tell whether every window of `ceil_mode` holds at least one cell of the input."""
    windows = row._replace(ceil_mode=True).windows
    return all(cells.stop > 0 and cells.start < len(row.values) for cells in windows)


def _extremes(dtype: str) -> Array:
    """Make a row that loses a value if it is padded with a guess, or held in another dtype."""
    if dtype.startswith("float"):
        return np.array([np.finfo(dtype).min, np.finfo(dtype).max, -0.1, -0.3], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max - 1, 1, 0], dtype)


_DTYPES = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint64"]

check_transfer = Check(
    "pool_padding.transfer",
    "max_pool",
    _judge_max_pool,
    [
        (np.array([1, 3, 2], "float32"), 2, 2, 0, 0),
        (np.array([-1, -3, -2], "float32"), 2, 2, 0, 0),
        (np.array([-1, -3, -2], "float32"), 2, 1, 1, 1),
        (np.array([-3, -1, -2], "float32"), 1, 2, 0, 0),
        (np.array([-4], "float32"), 3, 1, 1, 1),
        (np.array([-5, -1, -2, -6], "float32"), 3, 1, 2, 2),
        (np.array([-1, -2, -3, -4, -5, -6, -7], "float32"), 6, 4, 3, 1),
        (np.array([-128, -5, -128], "int8"), 2, 1, 1, 1),
        (np.array([7, 1, 2], "uint8"), 3, 2, 1, 1),
        (np.array([2**53 + 1, 0], "int64"), 2, 2, 0, 0),  # No float holds this number.
        *[(_extremes(dtype), 2, 2, 1, 0) for dtype in _DTYPES],
    ],
    _rows(st.integers(-9, 9))
    .filter(_meets_input)
    .map(lambda row: (np.array(row.values, "int32"), row.size, row.stride, row.head, row.tail)),
    show=lambda case: show(dict(zip(Row._fields, case, strict=False))),
)
