"""Lesson 09: ONNX's Unsqueeze reads negative axes against the wrong rank (TVM 2bfdcbe07a)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.arrays import Array, shape_text
from minitvm.debug import same_value
from minitvm.frontend import Importer
from minitvm.frontend.files import place
from minitvm.lessons.checker import Check, Pin, must_raise, require
from minitvm.lessons.checker.programs import calls_in
from minitvm.lessons.questions import ask
from minitvm.ops.rules import normalise_axes


class Before(Importer):
    """Passes each of ONNX's axes on as it is."""

    def Unsqueeze(self, data: mt.Expr, axes: list[int]) -> mt.Expr:
        for axis in sorted(axes):
            data = mt.expand_dims(data, axis)
        return data


class Upstream(Importer):
    """TVM's fix, which looks for the rank in a variable's annotation."""

    def Unsqueeze(self, data: mt.Expr, axes: list[int]) -> mt.Expr:
        for axis in sorted(axes):
            if axis < 0 and isinstance(data, mt.Var):
                axis += self.type_of(data).rank + len(axes)
            data = mt.expand_dims(data, axis)
        return data


class After(Importer):
    """The compiler's own method, which normalises every axis before the first call."""

    Unsqueeze = Importer.Unsqueeze


before, upstream, after = Before, Upstream, After


class _Chain(NamedTuple):
    """A model that puts an input of this shape through some operators, each with its setting."""

    shape: Sequence[int]
    steps: Sequence[tuple[str, Any]]

    def __str__(self) -> str:
        steps = [op if setting is None else f"{op} at {setting}" for op, setting in self.steps]
        return ",\nthen ".join([f"an input of shape {tuple(self.shape)}", *steps])

    def imported(self, importer: type[Importer]) -> mt.IRModule:
        """Call the methods that reading `model()` would. A browser can do this, and not that."""
        reader, x = importer(), mt.var("x", shape=self.shape)
        reader.begin_model(opset=11)
        result: mt.Expr = x
        for number, (op, setting) in enumerate(self.steps):
            attrs = {"axes": list(setting)} if isinstance(setting, list) else {"axis": setting}
            with place(f"Node {number} ({op})"):
                result = getattr(reader, op)(result, **({} if setting is None else attrs))
                result = result[0] if isinstance(result, list) else result
                reader.type_of(result)
        return mt.IRModule({"main": mt.Function([x], result)})

    def model(self) -> Any:
        """Build the model, as an `onnx.ModelProto`."""
        import onnx

        names, nodes = ["x", *[f"r{i}" for i in range(1, len(self.steps))], "y"], []
        for i, (op, setting) in enumerate(self.steps):
            name = "axes: ints" if isinstance(setting, list) else "axis: int"
            attribute = "" if setting is None else f"<{name} = {setting}>"
            nodes.append(f"{names[i + 1]} = {op} {attribute} ({names[i]})")
        extents = f"[{', '.join(map(str, self.shape))}]" if self.shape else ""
        return onnx.parser.parse_model(
            f'<ir_version: 6, opset_import: ["": 11]> test (float{extents} x) => (float[] y) '
            f"{{ {' '.join(nodes)} }}"
        )


_RELU = ("Relu", None)


class Case(NamedTuple):
    """A model that unsqueezes an input of this shape. With `relu`, a Relu comes first."""

    shape: Sequence[int]
    axes: Sequence[int]
    relu: bool = False

    def model(self) -> Any:
        """Build the model, as an `onnx.ModelProto`."""
        return _chain(*self).model()


def _chain(shape: Sequence[int], axes: Sequence[int], relu: bool = False) -> _Chain:
    unsqueeze = ("Unsqueeze", [int(axis) for axis in axes])
    return _Chain(shape, [_RELU, unsqueeze] if relu else [unsqueeze])


predict = ask(
    "What does the faulty importer make of the shape (2, 3) with the axes `[-4, -3]`?",
    {
        "(1, 1, 2, 3)": "No, although that is what ONNX asks for. The first call is "
        "`expand_dims` with the axis −4. How many axes does its result have?",
        "(1, 2, 1, 3)": "No. Take the calls one at a time. The first has the axis −4, and "
        "a result of rank 3. Where would that axis be?",
        "It raises an error": "Yes. The first `expand_dims` has a result of rank 3, which has "
        "no axis −4. So the same fault also turns a valid model away.",
        "(2, 3, 1, 1)": "No, that would be the axes −2 and −1. Negative axes count back from "
        "the end, so −4 is the fourth from the end.",
    },
)


read_source = ask(
    "An input of shape (2, 3) is given the axes `[0, -5, 7]`. What does the error say?",
    {
        "That axis 7 is out of range": "Yes. Every axis is normalised before any two are compared. "
        "It has to be that way round, since 0 and −5 do not look alike until then.",
        "That an axis is named twice": "No. The axes 0 and −5 do name one place, but look at "
        "what must finish before the `if` is reached.",
        "That `expand_dims` has no axis −5": "No. `sorted` needs the whole list first, so no "
        "`expand_dims` is made until every axis has been checked.",
    },
)


def _draw_import(importer: type[Importer], case: Case, wanted: tuple[int, ...]) -> views.Panel:
    """Import a model, and show where each `expand_dims` puts its 1."""
    try:
        mod = importer().read(case.model())
    except mt.Error as error:
        return views.text(error.message, "bad")
    types: Any = mt.infer_type(mod)
    calls = calls_in(mod)
    shapes, axes = [types[call].shape for call in calls], [call.attrs.axis for call in calls]
    marks = {(i, axis % len(shapes[i])): "added" for i, axis in enumerate(axes)}
    index = [f"axis {axis} of rank {len(shapes[i])}" for i, axis in enumerate(axes)]
    state = "good" if shapes[-1] == wanted else "bad"
    verdict = views.text(f"The result is {shape_text(shapes[-1])}.", state)
    return views.column(verdict, views.table(shapes, marks, index=index))


def _draw(first: int, second: int, third: int | None) -> views.Panel:
    case = Case((2, 3), [first, second] if third is None else [first, second, third])
    rank = len(case.shape) + len(case.axes)
    try:
        wanted = np.expand_dims(np.empty(case.shape), tuple(case.axes)).shape
    except ValueError:
        return views.text(f"This model is invalid. It needs different places within rank {rank}.")
    names = [range(rank), range(-rank, 0)]
    marks = {(int(axis < 0), axis % rank): "marked" for axis in case.axes}
    imports = [_draw_import(importer, case, wanted) for importer in (before, after)]
    return views.column(
        f"For ONNX, each axis is a place in the finished result, which has rank {rank}.",
        views.table([*names, wanted], marks, index=["from the front", "from the end", "extent"]),
        views.row(*imports, titles=["Faulty", "Mended"]),
        views.legend({"marked": "the axes asked for", "added": "the 1 that this call inserts"}),
    )


def investigate() -> views.View:
    """Show the rank that each axis is read against, by ONNX and by both importers."""
    return views.explore(
        _draw,
        first=views.slider("First axis", range(-4, 4), -2),
        second=views.slider("Second axis", range(-4, 4), -1),
        third=views.choice("Third axis", {"none": None} | {str(a): a for a in range(-5, 5)}),
    )


_NUMPY: dict[str, Callable[[Array, Any], Array]] = {
    "Relu": lambda x, _: np.maximum(x, 0),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Flatten": lambda x, axis: x.reshape(math.prod(x.shape[:axis]), -1),
}


def _judge(importer: type[Importer], chain: _Chain) -> None:
    size = math.prod(chain.shape)
    require(size <= 10_000, "Keep the input to 10,000 elements or fewer.")
    x = expected = np.arange(-1, size - 1, dtype="float32").reshape(chain.shape)
    try:
        for op, setting in chain.steps:
            expected = np.asarray(_NUMPY[op](expected, setting))
    except ValueError:
        must_raise(mt.Error, chain.imported, importer)
        return
    mod = chain.imported(importer)
    actual = mt.evaluate(mod, x)
    evidence = {"expected": expected.shape, "actual": actual.shape, "your_program": mod}
    require(actual.shape == expected.shape, "The result has the wrong shape.", **evidence)
    evidence |= {"expected": expected, "actual": actual}
    require(same_value(expected, actual), "The result has the wrong values.", **evidence)


def _judge_pin(importer: type[Importer], case: Case) -> None:
    for name, numbers in ("shape", np.array(case.shape)), ("axes", np.array(case.axes)):
        whole = numbers.ndim == 1 and (numbers.dtype.kind == "i" or numbers.size == 0)
        require(whole, f"`{name}` should list whole numbers, such as `[2]` or `[2, 3]`.")
    _judge(importer, _chain(*case))


_shapes = st.lists(st.integers(1, 4), max_size=3).map(tuple)

check = Check(
    "unsqueeze_axes.fix",
    "MyImporter",
    _judge,
    [
        _chain((2, 3), [-2, -1]),
        _chain((2, 3), [0, -1]),
        _chain((2, 3), [2, 0]),
        _chain((2, 3), [-4, -3]),
        _chain((2, 3), [-2, -1], relu=True),
        _chain((), [-1, 0]),
        _chain((2, 3), [2]),
        _chain((1, 3), [-2]),
        _chain((2, 3), [2, -1, -5]),
        _chain((2, 3, 4, 5), [-2, 4, -8, 2]),
        _Chain((2, 3), [("Unsqueeze", [0]), ("Unsqueeze", [-2, -1])]),
        # The rest are invalid.
        *[_chain((2, 3), axes) for axes in ([3], [-4], [0, 4], [-5, 0], [7])],
        *[_chain((2, 3), axes) for axes in ([1, -3], [0, 0], [-1, -1], [1, 3, -4])],
    ],
    st.builds(_chain, _shapes, st.lists(st.integers(-4, 3), min_size=1, max_size=3), st.booleans()),
    kind=type[Importer],
    show=str,
)


def _half_fix(order: Callable[[list[int], int], list[int]]) -> type[Importer]:
    """Make an importer that inserts the axes that `order(axes, the result's rank)` lists."""

    class HalfFix(Importer):
        def Unsqueeze(self, data: mt.Expr, axes: list[int]) -> mt.Expr:
            for axis in order(axes, self.type_of(data).rank + len(axes)):
                data = mt.expand_dims(data, axis)
            return data

    return HalfFix


class _InputsOnly(Before):
    def Unsqueeze(self, data: mt.Expr, axes: list[int]) -> mt.Expr:
        version = Importer if isinstance(data, mt.Var) else Before
        return version.Unsqueeze(self, data, axes)


check_pin = Pin(
    "unsqueeze_axes.pin",
    "cases",
    _judge_pin,
    after,
    {
        "the importer before the commit": before,
        "one that assumes that the axes come in order": _half_fix(
            lambda a, n: normalise_axes(tuple(a), n)
        ),
        "one that goes wrong when the signs are mixed": _half_fix(
            lambda a, n: normalise_axes(tuple(sorted(a)), n)
        ),
        "one that is right only if no other operator comes first": _InputsOnly,
        "one that accepts some invalid models": _half_fix(
            lambda a, n: sorted(axis % n for axis in a)
        ),
    },
    kind=list[Case],
)


def _judge_transfer(importer: type[Importer], chain: _Chain) -> None:
    mod = chain.imported(importer)
    squeezes = [call for call in calls_in(mod) if call.op is mt.squeeze]
    single = all(len(call.attrs.axis or ()) == 1 for call in squeezes)
    require(single, "Each `squeeze` must name exactly one axis.", your_program=mod)
    _judge(importer, chain)


@st.composite
def _transfer_cases(draw: st.DrawFn) -> _Chain:
    shape = draw(_shapes)
    if draw(st.booleans()):
        return _Chain(shape, [_RELU, ("Flatten", draw(st.integers(-len(shape), len(shape))))])
    shape = tuple(draw(st.permutations([*shape, 1, 1])))
    ones = st.sampled_from([i for i, extent in enumerate(shape) if extent == 1])
    places = draw(st.lists(ones, min_size=1, unique=True))
    axes = [place - len(shape) * draw(st.booleans()) for place in places]
    return _Chain(shape, [_RELU, ("Squeeze", axes)])


check_transfer = Check(
    "unsqueeze_axes.transfer",
    "SmallImporter",
    _judge_transfer,
    [
        _Chain((1, 2, 1, 3), [_RELU, ("Squeeze", [0, 2])]),
        _Chain((2, 1, 3, 1), [_RELU, ("Squeeze", [-1, -3])]),
        *[_Chain((1, 2, 1), [("Squeeze", axes)]) for axes in ([0, -1], [-3, 2], [2, 0], [0], [-1])],
        _Chain((1, 1), [("Squeeze", [0, 1])]),
        _Chain((1, 2, 1, 3, 1, 4, 1), [("Squeeze", [2, -1, 0])]),
        _Chain((2, 3), [_RELU, ("Flatten", 0)]),
        *[_Chain((2, 3, 4, 5), [("Flatten", axis)]) for axis in range(-4, 5)],
        _Chain((), [("Flatten", 0)]),
        _Chain((1, 2, 1, 3), [("Squeeze", [0]), ("Squeeze", [-2]), ("Flatten", 1)]),
    ],
    _transfer_cases(),
    kind=type[Importer],
    show=str,
)
