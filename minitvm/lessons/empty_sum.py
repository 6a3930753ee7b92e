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
from minitvm.ir import Op
from minitvm.lessons.checker import Budget, Check, Pin, Wrong, compare, require
from minitvm.lessons.checker.exercise import CHECK_STEPS
from minitvm.lessons.from_graph_to_loops import PlainLoops
from minitvm.loops.lowering import Lowering, nest
from minitvm.loops.scalars import const, limits
from minitvm.loops.schedule import Schedule
from minitvm.loops.statements import Block, If, Statement, Store, walk
from minitvm.native import NativeCompiler, NativeExecutable, Recipe
from minitvm.views.quizzes import Quiz
from minitvm.views.states import MarkLike

__all__ = [
    "Patch", "after", "before", "check", "check_pin", "check_transfer", "compile", "investigate",
    "predict", "read_source",
]  # fmt: skip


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
        if self.covers(call.op):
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
        litter = replace(clear, value=const(self.leftover, clear.tensor.dtype))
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
    return NativeCompiler(Recipe(PlainLoops(), lowering, checked=True)).compile(mod)


def predict() -> Quiz:
    """Ask what becomes of a product of two empty matrices."""
    options = {
        "An empty matrix": "No. The inputs are empty, but a product has a row for each row of the "
        "first matrix, and a column for each column of the second.",
        "A (2, 3) matrix of zeros": "No, although that is the right answer, and NumPy gives it. "
        "How does a matrix product compute each of its elements?",
        "A (2, 3) matrix of sevens": "Yes. Each of the six elements is a sum of products, and "
        "there are no products to add. So each goes wrong just as the row sums did.",
    }
    question = (
        "The old compiler multiplies a (2, 0) matrix by a (0, 3) matrix, in memory that still "
        "holds sevens. What comes out?"
    )
    return views.quiz(question, options, answer="A (2, 3) matrix of sevens")


def read_source() -> Quiz:
    """Ask what an empty sum gives when more arithmetic is fused with it."""
    options = {
        "0": "No. That is what the accumulator holds, but `finish` stores more than the "
        "accumulator. Look at what `substitute` leaves in place.",
        "5": "Yes. `finish` stores the whole formula, with the accumulator in the place of the "
        "sum. So it would be wrong to fill this kernel's result with zeros.",
        "10": "No. The 5 is not part of `clear` or of `update`, so it is never doubled.",
        "Nothing is stored": "No. Only `update` belongs to the steps of the reduction.",
    }
    question = (
        "Fusion has made the formula `loops.sum(x[i, k], axis=k) * 2 + 5`, and `k` has the extent "
        "0. What does `finish` store?"
    )
    return views.quiz(question, options, answer="5")


def _rows(x: Any, reduce: Any = loops.sum) -> tuple[Schedule, list[loops.Tensor]]:
    """Make the compute that reduces each row of an array, along all its other axes."""
    data = loops.placeholder(x.shape, x.dtype.name, "x")
    axes = [loops.reduce_axis(extent, "kl"[n]) for n, extent in enumerate(x.shape[1:])]
    return Schedule(loops.compute(x.shape[:1], lambda i: reduce(data[i, *axes], axes))), [data]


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
        plain, inputs = _rows(x)
        schedule = plain.reorder(*order)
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


def _outline(version: type[Lowering], shape: tuple[int, ...], order: str) -> list[type]:
    """List the kinds of statement in the loops that sum each row of an array."""
    schedule, inputs = _rows(np.ones(shape, "int32"))
    [stage] = version().lower(schedule.reorder(*order), inputs).stages
    return [type(each) for each in walk(stage.body)]


def _judge_loops(version: type[Lowering], case: tuple[str, tuple[int, ...], str]) -> None:
    op, shape, order = case
    x = np.arange(-np.prod(shape), 0, dtype="int32").reshape(shape)
    schedule, inputs = _rows(x, getattr(loops, op))
    kernel = version().lower(schedule.reorder(*order), inputs)
    flat = all(isinstance(each, Statement) for each in walk(kernel.stages[0].body))
    require(flat, "Expected a flat list of statements. Is a `*` missing before `nest`?")
    start = 0 if op == "sum" else limits("int32")[0]
    expected = getattr(np, op)(x, tuple(range(1, x.ndim)), initial=start).tolist()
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
    if shape == (3, 0):
        same = _outline(version, shape, order) == _outline(version, (3, 2), order)
        why = "You treat the extent 0 as a special case, which would miss a `?` that is 0 later."
        require(same, why, your_loops=text)


_SHAPES = [(3, 2), (3, 0), (3, 1), (1, 0), (0, 2), (2, 3, 2), (2, 0, 2), (2, 2, 0)]

check = Check(
    "empty_sum.fix",
    "Mended",
    _judge_loops,
    [
        (op, shape, order)
        for op, shape, order in product(["sum", "max"], _SHAPES, ["ik", "ki", "ikl", "kil", "kli"])
        if len(order) == len(shape)
    ],
    kind=type[Lowering],
    show=lambda case: "the {} of each row of x, of shape {}, with the loops {}".format(
        *case[:2], ", ".join(case[2])
    ),
)

_COMBINE = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _judge_start(start_value: Any, case: tuple[str, str]) -> None:
    op, dtype = case
    start, (low, high) = start_value(op, dtype), limits(dtype)
    is_number = np.ndim(start) == 0 and np.asarray(start).dtype.kind in "biuf"
    require(is_number, "Expected one number.", your_value=start)
    start = np.asarray(start).item()
    fits = low <= start <= high and (dtype.startswith("float") or start == int(start))
    require(fits, f"An accumulator of {dtype} cannot hold this value.", your_value=start)
    for x in np.array([1, 0, low, high], dtype):
        result = _COMBINE[op](np.array(start, dtype), x)
        evidence = {"your_value": start, "element": x.item(), f"{op}_of_the_two": result.item()}
        require(result == x, "Your value changes the result.", **evidence)


_DTYPES = ["int8", "float32", "uint8", "bool", "int16", "int32", "int64", "uint64", "float64"]

check_transfer = Check(
    "empty_sum.transfer",
    "start_value",
    _judge_start,
    [(op, dtype) for dtype in _DTYPES for op in _COMBINE],
    show=lambda case: f"op={case[0]!r}, dtype={case[1]!r}",
)
