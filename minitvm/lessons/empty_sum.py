"""Lesson 21: a sum was cleared at its loop's first step, so a sum of nothing was never cleared."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from types import FrameType
from typing import Any

import numpy as np

import minitvm as mt
from minitvm import loops, views
from minitvm.arrays import DTYPES
from minitvm.ir import Op
from minitvm.lessons.checker import Budget, Check, Pin, Wrong, compare, require
from minitvm.lessons.checker.exercise import CHECK_STEPS
from minitvm.lessons.from_graph_to_loops import PlainLoops
from minitvm.lessons.questions import ask
from minitvm.loops.lowering import Lowering, nest
from minitvm.loops.scalars import const, limits
from minitvm.loops.schedule import Schedule
from minitvm.loops.statements import Block, If, Store, walk
from minitvm.native import NativeCompiler, NativeExecutable, Options
from minitvm.views.states import MarkLike


class ClearsAtTheFirstStep(Lowering):
    """Lowering as TVM does it, both before the commit and after."""

    def accumulate(self, schedule: Schedule, clear: Store, update: Store, finish: Store) -> Block:
        first_step = sum((loop.var for loop in schedule.loops if loop.reduces), const(0)) == 0
        return [
            *nest(schedule, schedule.inner, [If(first_step, [clear]), update]),
            *nest(schedule, schedule.tile, [finish]),
        ]


before, after = ClearsAtTheFirstStep, Lowering
"""`after` mends the cause, which the commit did not. The commit is `before` with `Patch`."""


def _left_to_numpy(call: mt.Expr) -> mt.Call:
    """Keep a call away from the loops. The back end has none for a copy of an operator."""
    assert isinstance(call, mt.Call) and isinstance(call.op, Op)
    return mt.Call(replace(call.op), call.args, call.attrs)


class Patch(mt.ExprMutator):
    """Our model of the commit: a sum of nothing gets no loops."""

    def __init__(self, mod: mt.IRModule) -> None:
        super().__init__()
        self.types = mt.infer_type(mod)

    def covers(self, op: mt.Expr) -> bool:
        return op in (mt.sum, mt.nn.dense, mt.nn.batch_matmul)

    def visit_call(self, call: mt.Call) -> mt.Expr:
        new = super().visit_call(call)
        if self.covers(call.op) and call.args:
            data = self.types[call.args[0]]
            if isinstance(data, mt.TensorType) and 0 in data.shape:
                return _left_to_numpy(new)  # NumPy fills the result with zeros.
        return new


class _WiderPatch(Patch):
    def covers(self, op: mt.Expr) -> bool:
        return isinstance(op, Op)


@dataclass
class _OnUsedMemory(Lowering):
    """Stands in for whatever used the memory last, by leaving a number in each accumulator."""

    lowering: Lowering
    leftover: int

    def accumulate(self, schedule: Schedule, clear: Store, update: Store, finish: Store) -> Block:
        try:
            litter = replace(clear, value=const(self.leftover, clear.tensor.dtype))
        except mt.TypeCheckError as error:
            raise Wrong(f"The accumulator cannot hold this leftover: {error.message}") from None
        as_usual = self.lowering.accumulate(schedule, clear, update, finish)
        return [*nest(schedule, schedule.tile, [litter]), *as_usual]


def compile(
    mod: mt.IRModule,
    version: type[Lowering],
    *,
    patch: type[Patch] | None = None,
    leftover: int | None = None,
) -> NativeExecutable:
    """Compile to plain loops, for the checked run. `leftover` is what new accumulators hold."""
    if patch:
        patched: dict[Any, Any] = {name: patch(mod).visit(each) for name, each in mod.items()}
        mod = mt.IRModule(patched)
    lowering = version() if leftover is None else _OnUsedMemory(version(), leftover)
    return NativeCompiler(Options(PlainLoops(), lowering, checked=True)).compile(mod)


predict = ask(
    "The old compiler multiplies a (2, 0) matrix by a (0, 3) matrix, in memory that still "
    "holds sevens. What comes out?",
    {
        "An empty matrix": "No. The inputs are empty, but a product has a row for each row of the "
        "first matrix, and a column for each column of the second.",
        "A (2, 3) matrix of zeros": "No, although that is the right answer, and NumPy gives it. "
        "How does a matrix product compute each of its elements?",
        "A (2, 3) matrix of sevens": "Yes. Each of the six elements is a sum of products, and "
        "there are no products to add. So each goes wrong just as the row sums did.",
    },
)


read_source = ask(
    "Fusion has made the formula `loops.sum(x[i, k], axis=k) * 2 + 5`, and `k` has the extent "
    "0. What does `finish` store?",
    {
        "0": "No. That is what the accumulator holds, but `finish` stores more than the "
        "accumulator. Look at what `substitute` leaves in place.",
        "5": "Yes. `finish` stores the whole formula, with the accumulator in the place of the "
        "sum. So it would be wrong to fill this kernel's result with zeros.",
        "10": "No. The 5 is not part of `clear` or of `update`, so it is never doubled.",
        "Nothing is stored": "No. Only `update` belongs to the steps of the reduction.",
    },
)


def _rows(x: Any, order: str, formula: Any = loops.sum) -> tuple[Schedule, list[loops.Tensor]]:
    """Reduce an array with its loops in some order. The axes i and j stay, and k, l and m go."""
    data, kept = loops.placeholder(x.shape, x.dtype.name, "x"), sorted(set(order) & set("ij"))
    axes = list(map(loops.reduce_axis, x.shape[len(kept) :], "klm"))
    shape = x.shape[: len(kept)]
    result = loops.compute(shape, lambda *at: formula(data[*at, *axes], axes), axes=kept)
    return Schedule(result).reorder(*order), [data]


def _counted_run(kernel: loops.Kernel, x: Any) -> views.Panel:
    """Do the checked run, and show how often it comes to each line that stores something."""
    visits: list[int] = []

    def watch(frame: FrameType) -> None:
        if frame.f_code.co_filename == "<string>" and frame.f_code.co_name == kernel.name:
            visits.append(frame.f_lineno - 1)

    try:
        Budget(watch=watch).run(kernel.run, x)
        verdict, stopped = views.text("The checked run finds nothing wrong.", "good"), False
    except mt.EvaluationError as error:
        verdict, stopped = views.text(f"The checked run stops: {error.message}", "bad"), True
    counts, marks = Counter(visits), dict[int, MarkLike]()
    for number, line in enumerate(repr(kernel).splitlines()):
        if "] = " in line:
            marks[number] = f"runs {counts[number]} times" if counts[number] else ("faint", "never")
    if stopped:
        marks[visits[-1]] = ("bad", "stops here")
    return views.column(views.listing(kernel, marks, height=9), verdict)


def investigate() -> views.View:
    """Shrink the rows of a table to nothing, and see which lines of the old loops still run."""

    def draw(columns: int, leftover: int, order: str) -> views.Panel:
        x = np.arange(1, 3 * columns + 1, dtype="int32").reshape(3, columns)
        schedule, inputs = _rows(x, order)
        found = _OnUsedMemory(before(), leftover).lower(schedule, inputs).run(x)
        rows = [[row.tolist(), row.sum(), total] for row, total in zip(x, found, strict=True)]
        marks = {(i, 2): "good" if row[1] == row[2] else "bad" for i, row in enumerate(rows)}
        table = views.table(rows, marks, header=["Row of x", "Its sum", "The old loops give"])
        return views.column(_counted_run(before().lower(schedule, inputs), x), table)

    return views.explore(
        draw,
        columns=views.slider("Extent of k", range(5), 3),
        leftover=views.slider("Left in memory", [-1, 0, 7, 99], 7),
        order=views.choice("Order", {"Row by row": "ik", "Column by column": "ki"}),
    )


_MAX_ELEMENTS = 100


def _judge_compiler(compiler: Any, case: tuple[Any, ...]) -> None:
    text, *inputs = case or (None,)
    require(isinstance(text, str | mt.IRModule), "Put a program's text first, and then its inputs.")
    small = sum(map(np.size, inputs)) <= _MAX_ELEMENTS
    require(small, f"Keep the inputs to {_MAX_ELEMENTS} elements, since the checked run is slow.")
    mod = mt.parse(text) if isinstance(text, str) else text
    compare(mt.evaluate(mod, *inputs), compiler(mod).run(*inputs))


check_pin = Pin(
    "empty_sum.pin",
    "runs",
    _judge_compiler,
    partial(compile, version=after),
    {
        "the version before the commit": partial(compile, version=before),
        "upstream's patch": partial(compile, version=before, patch=Patch),
        "the same patch, for every operator": partial(compile, version=before, patch=_WiderPatch),
    },
    kind=list[tuple[Any, ...]],
    steps=CHECK_STEPS,
    show=lambda case: "\n".join(
        [str(case[0]).strip(), *[f"shape {np.shape(x)}" for x in case[1:]]]
    ),
)


_FORMULAS: dict[str, tuple[Any, Any]] = {
    "sum": (loops.sum, np.sum),
    "max": (loops.max, lambda x, axes: x.max(axes, initial=limits(x.dtype.name)[0])),
    "sum, plus 5,": (lambda *args: loops.sum(*args) + 5, lambda *args: np.sum(*args) + 5),
}
"""What a case may compute: as a formula, and in NumPy."""


def _outline(version: type[Lowering], x: Any, order: str) -> list[type]:
    """List the kinds of statement that sum each row of an array, before they are simplified."""
    schedule, _ = _rows(x, order)
    assert schedule.tensor.reduction is not None
    store = Store(schedule.tensor, schedule.tensor.axes, schedule.body)
    return list(map(type, walk(version().reduce(schedule, schedule.tensor.reduction, store))))


def _judge_loops(version: type[Lowering], case: tuple[str, str, tuple[int, ...], str]) -> None:
    op, dtype, shape, order = case
    formula, in_numpy = _FORMULAS[op]
    x = np.arange(-np.prod(shape), 0, dtype=dtype).reshape(shape)
    schedule, inputs = _rows(x, order, formula)
    kernel = version().lower(schedule, inputs)
    expected = in_numpy(x, tuple(range(len(schedule.tensor.shape), x.ndim))).tolist()
    text = repr(kernel)
    try:
        actual = kernel.run(x).tolist()
    except mt.EvaluationError as error:
        raise Wrong(f"The checked run stops: {error.message}", {"Your loops": text}) from None
    except NameError as error:
        why = "A statement uses a loop's variable, but stands outside that loop."
        raise Wrong(why, {"Your loops": text, "Error": str(error)}) from None
    evidence = {"your_loops": kernel, "x": x.tolist(), "expected": expected, "actual": actual}
    require(actual == expected, "The result is wrong.", **evidence)
    long = np.broadcast_to(np.zeros((), dtype), [40] * x.ndim)
    same = _outline(version, x, order) == _outline(version, long, order)
    why = "You treat some extents as a special case, but a `?` has no value until the loops run."
    require(same, why, your_loops=text)


_SHAPES = [
    (3, 2), (3, 0), (3, 1), (1, 0), (0, 2), (2, 9), (0,), (3,), (2, 3, 2), (2, 0, 2), (2, 2, 0),
    (2, 2, 2, 0), (2, 3, 1, 2),
]  # fmt: skip
_ORDERS = ["ik", "ki", "k", "ikl", "kil", "kli", "ijk", "ikj", "kij", "iklm", "kilj"]

check = Check(
    "empty_sum.fix",
    "Mended",
    _judge_loops,
    [
        (op, dtype, shape, order)
        for dtype, op, shape, order in product(["int32", "float32"], _FORMULAS, _SHAPES, _ORDERS)
        if len(order) == len(shape)
    ],
    kind=type[Lowering],
    show=lambda case: "the {} of each row of x, {} of shape {}, with the loops {}".format(
        *case[:3], ", ".join(case[3])
    ),
)

_COMBINE = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _judge_start(start_value: Any, case: tuple[str, str]) -> None:
    op, dtype = case
    start, (low, high) = start_value(op, dtype), limits(dtype)
    is_number = np.ndim(start) == 0 and np.asarray(start).dtype.kind in "biuf"
    require(is_number, "Expected one number.", your_value=start)
    start = np.asarray(start).item()
    fits = low <= start <= high and np.array(start, dtype).item() == start
    require(fits, f"An accumulator of {dtype} cannot hold this value.", your_value=start)
    for x in np.array([1, 0, low, high], dtype):
        result = _COMBINE[op](np.array(start, dtype), x)
        evidence = {"your_value": start, "element": x.item(), f"{op}_of_the_two": result.item()}
        require(result == x, "Your value changes the result.", **evidence)


check_transfer = Check(
    "empty_sum.transfer",
    "start_value",
    _judge_start,
    [(op, dtype) for dtype in dict.fromkeys(["int8", "float32", *DTYPES]) for op in _COMBINE],
    show=lambda case: f"op={case[0]!r}, dtype={case[1]!r}",
)
