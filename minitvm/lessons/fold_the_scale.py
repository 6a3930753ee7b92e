"""Lesson 19: a scale was folded into the weights through a ReLU, whatever its sign."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.arrays import Array
from minitvm.debug.values import random_inputs, same_value
from minitvm.ir.traversal import op_name
from minitvm.lessons.checker import Check, Pin, require
from minitvm.lessons.checker.programs import calls_in
from minitvm.lessons.questions import ask
from minitvm.transform import FoldScaleAxis


class AlwaysFolds(FoldScaleAxis):
    """The pass before the commit."""

    def can_fold(self, path: list[mt.Op], scale: Array) -> bool:
        return True


class ChecksTheSign(FoldScaleAxis):
    """The pass after the commit."""

    def can_fold(self, path: list[mt.Op], scale: Array) -> bool:
        return mt.nn.relu not in path or bool((scale >= 0).all())


before, after = AlwaysFolds, ChecksTheSign


def _operators(program: mt.IRModule | mt.Expr) -> Counter[str | None]:
    return Counter(map(op_name, calls_in(program)))


def count_calls(versions: dict[str, mt.IRModule]) -> views.Panel:
    """Count the calls that batch norm turns into, in each version of a network."""
    names = ["nn.conv2d", "nn.batch_norm", "multiply", "add"]
    rows = [[counts[name] for name in names] for counts in map(_operators, versions.values())]
    return views.table(rows, header=names, index=versions)


_STEPS = {"relu": mt.nn.relu, "bias": mt.nn.bias_add, "add": mt.add}


def network(steps: Sequence[str], scales: Sequence[float], width: int) -> mt.Expr:
    """Copy a row of pixels into each channel, take the steps, and multiply by the scales."""
    channels = len(scales)
    image = mt.var("image", shape=(1, 1, 1, width))
    value = mt.nn.conv2d(image, mt.const(np.ones((channels, 1, 1, 1), "float32")))
    other_args = {"relu": [], "bias": [mt.const([1.0] * channels)], "add": [mt.const(1.0)]}
    for step in steps:
        value = _STEPS[step](value, *other_args[step])
    return value * mt.const(np.reshape(scales, (channels, 1, 1)), "float32")


def _channels(program: mt.IRModule | mt.Expr, pixels: Sequence[float]) -> Array:
    """Run a `network`, and return a row for each channel. Adding 0 turns -0 into 0."""
    channels: Array = np.asarray(mt.evaluate(program, [[[pixels]]]))[0, :, 0]
    return channels + 0


predict = ask(
    "Take `nn.relu` out of our program, so that the scales (2, −2) come straight after the "
    "convolution, and optimise it with the old pass. What is the second channel for [3, −1]?",
    {
        "`[-6, 2]`": "Yes. The weight becomes −2, and (3 × 1) × −2 is the same as "
        "3 × (1 × −2). So these same scales are sometimes folded correctly.",
        "`[0, 2]`": "No. That 0 was made by `nn.relu`, which is no longer there. Work out 3 × −2.",
        "`[3, -1]`": "No. The `multiply` goes, but the scale is kept: the "
        "second weight changes from 1 to −2.",
    },
)


read_source = ask(
    "Suppose that we did fold a scale of 0 through a ReLU, into a weight of 1. For which pixel "
    "would the result change? Remember that infinity times 0 is NaN.",
    {
        "`-1`": "No. As written, relu(−1) × 0 is 0. Folded, relu(−1 × 0) is 0 too.",
        "`inf`": "No. Infinity times 0 is NaN, and both programs get to that product.",
        "`-inf`": "Yes. As written, the ReLU turns it into 0 before the scale can meet it. Folded, "
        "it is multiplied by 0 first, which gives NaN. An equation that holds for every real "
        "number can still fail for a float.",
        "`nan`": "No. Both programs give NaN.",
    },
)


_PIXELS = range(-3, 4)


def investigate() -> views.View:
    """Choose the steps and the scale, and compare one channel before and after the old fold."""

    def draw(steps: tuple[str, ...], scale: float) -> views.Panel:
        program = network(steps, [scale], len(_PIXELS))
        [written], [folded] = (_channels(x, _PIXELS) for x in (program, before()(program)))
        wrong = np.flatnonzero(written != folded).tolist()

        def paint(axes: Any) -> None:
            axes.plot(_PIXELS, written, label="As written")
            axes.plot(_PIXELS, folded, "--", label="Folded")
            axes.set(xlabel="Pixel", ylabel="Result", ylim=(-9, 9))

        verdict = f"The fold changes {len(wrong) or 'none'} of the {len(_PIXELS)} results."
        return views.column(
            f"As written: `{' → '.join(['conv2d', *steps, f'times {scale:g}'])}`",
            views.text(verdict, "bad" if wrong else "good"),
            views.plot(paint, "The result for each pixel, as in the table below.", size=(560, 240)),
            views.table(
                [written, folded],
                {(1, place): "bad" for place in wrong},
                header=_PIXELS,
                index=["As written", "Folded"],
            ),
        )

    paths = [(), ("bias",), ("relu",), ("relu", "bias")]
    named = {", then ".join(path) or "none": path for path in paths}
    return views.explore(
        draw,
        steps=views.choice("Steps between", named, ("relu",)),
        scale=views.slider("Scale", [-2, -1, -0.5, 0, 0.5, 1, 2], -2),
    )


def _read_case(case: Any) -> tuple[list[str], list[float]]:
    """Check a case that a learner may have written."""
    is_pair = len(case) == 2 and all(isinstance(part, list | tuple | np.ndarray) for part in case)
    require(is_pair, 'A case is a pair of lists, such as `(["relu"], [2, -2])`.')
    steps, scales = map(list, case)
    known = all(step in list(_STEPS) for step in steps)
    require(known and len(steps) <= 8, 'Give at most 8 steps, each `"relu"` or `"bias"`.')
    finite = all(isinstance(scale, Real) and abs(float(scale)) <= 1e9 for scale in scales)
    require(scales and finite, "Give one scale or more, each a number from -1e9 to 1e9.")
    return steps, scales


def _judge(version: type[FoldScaleAxis], case: Any) -> None:
    program = network(*_read_case(case), width=2)
    folded = version()(program)
    expected, actual = _channels(program, [3, -1]), _channels(folded, [3, -1])
    require(
        np.allclose(actual, expected, rtol=1e-5, atol=0),
        "The fold changes the result for the pixels [3, -1]. Each row is a channel.",
        expected=expected,
        actual=actual,
    )
    # Our own pass says which folds are required, so a zero behind a ReLU may go either way.
    missed = _operators(folded)["multiply"] > _operators(FoldScaleAxis()(program))["multiply"]
    require(not missed, "This fold is safe, but `can_fold` did not return `True`.")


def _half_fix(rule: Callable[[list[mt.Op], Array], Any]) -> type[FoldScaleAxis]:
    class HalfFix(FoldScaleAxis):
        def can_fold(self, path: list[mt.Op], scale: Array) -> bool:
            return bool(rule(path, scale))

    return HalfFix


def _as_arguments(case: Any) -> str:
    """Write a case as `can_fold` is given it, with operators in the place of the steps' names."""
    path = [f"mt.{_STEPS[step].name}" for step in case[0]]
    return f"path = [{', '.join(path)}]\nscale = np.array({case[1]})"


_right = after().can_fold

check_pin = Pin(
    "fold_the_scale.pin",
    "cases",
    _judge,
    after,
    {
        "the version before the commit": before,
        "one that looks only at the first scale": _half_fix(lambda p, s: _right(p, s[:1])),
        "one that looks only at the mean of the scales": _half_fix(
            lambda p, s: _right(p, s.mean(keepdims=True))
        ),
        "one that looks only at the last step": _half_fix(lambda p, s: _right(p[-1:], s)),
        "one that refuses safe folds, because it looks only at the steps": _half_fix(
            lambda p, s: mt.nn.relu not in p
        ),
        "one that refuses safe folds, because it looks only at the scales": _half_fix(
            lambda p, s: _right([mt.nn.relu], s)
        ),
    },
    kind=list[tuple[Any, ...]],
    show=lambda case: f"steps:  {case[0]}\nscales: {case[1]}",
)

_SHORT_PATHS = [list(path) for n in (1, 0, 2) for path in product(["relu", "bias"], repeat=n)]
_LONG_PATHS = [["bias"] * n + [step] + ["add"] * (7 - n) for n in range(8) for step in _STEPS]
_SCALES = [
    [2, -2], [2, 3], [-2, 3], [-2, -3], [0.5], [-0.5], [1e-30], [-1e-30], [1e9, -1e-9], [1e9],
    [3, 2, 1, -1, 1, 2, 3],
]  # fmt: skip

check = Check(
    "fold_the_scale.fix",
    "Fold",
    _judge,
    [
        *product(_SHORT_PATHS, _SCALES),
        *product([["add"], ["bias", "relu", "bias"], *_LONG_PATHS], [[2, -2]]),
        *product([["relu"], ["relu"] * 8], [[0, -1], [2] * 99, [2] * 70 + [-2] + [2] * 70]),
    ],
    st.tuples(
        st.lists(st.sampled_from(list(_STEPS)), max_size=8),
        st.lists(st.sampled_from([1, -1, 0.25, 100]), min_size=1, max_size=6),
    ),
    examples=20,
    kind=type[FoldScaleAxis],
    show=_as_arguments,
)

_MULTIPLYING = {"multiply", "divide", "power", "nn.dense", "nn.batch_matmul", "nn.conv2d"}


def _judge_transfer(move_scale: Callable[..., Any], case: tuple[mt.Call, float]) -> None:
    call, s = case
    [given] = mt.free_vars(call)
    scaled = mt.Var("scaled", given.type_annotation)
    result = move_scale(call, scaled, s)
    require(isinstance(result, mt.Expr), "Return a node.", returned=result)
    mod, used = mt.IRModule.from_expr(result), _operators(result)
    is_of_scaled = mt.free_vars(result) == [scaled]
    require(is_of_scaled, "The result must use `scaled`, and not `x`.", your_result=result)
    require(not _MULTIPLYING & set(used), "Do not multiply or divide tensors.", your_result=result)
    require(used.total() <= 3, "The result has more than three calls.", your_result=result)
    [like] = random_inputs(call)
    numbers = np.resize([-4, 1, 8, -1, -0.5, -7, 0], like.shape)
    for x in (np.array(numbers * times, like.dtype) for times in (1, -100)):
        expected = np.asarray(np.asarray(mt.evaluate(call, x)) * s + 0)
        actual = np.asarray(mt.evaluate(mod, x * s))
        is_right = same_value(expected / s, actual / s)  # A tiny `s` would hide any difference.
        evidence = {"your_result": result, "run_on": {"x": x}}
        message = "This is not the call's value times `s`."
        require(is_right, message, **evidence, expected=expected, actual=actual)


_X, _CUBE = mt.var("x", shape=(2, 3)), mt.var("x", shape=(2, 3, 2), dtype="float64")
_BOUNDS = [(-2, 3), (1, 6), (-6, -1), (0.25, 2.75), (2, 2), (0, inf), (-inf, 1), (-500, 500)]
_CALLS = [
    mt.clip(_X, 0.0, 6.0),
    mt.abs(_X),
    mt.max(_X, axis=1),
    *[mt.clip(_X, float(low), float(high)) for low, high in _BOUNDS],
    mt.max(_X, axis=0, keepdims=True),
    mt.max(_X, axis=-1, exclude=True),
    mt.max(_CUBE, axis=[0, 2]),
    *[op(x) for op in (mt.max, mt.abs) for x in (_X, _CUBE, mt.var("x", shape=()))],
    mt.clip(_CUBE, 0.1, 6.0),
]

check_transfer = Check(
    "fold_the_scale.transfer",
    "move_scale",
    _judge_transfer,
    [(call, s * sign) for s in (2.0, 0.5, 1.0, 1e-9, 1e9) for sign in (1, -1) for call in _CALLS],
    show=lambda case: f"{case[0]}\ns = {case[1]}",
)
