"""The project: make an exported PyTorch model faster. It has no solution, and so no exercise."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import minitvm as mt
from minitvm import debug, views
from minitvm.debug.report import Report, error_text, show
from minitvm.debug.values import furthest_apart
from minitvm.lessons.questions import ask
from minitvm.native import NativeExecutable
from minitvm.native.kernels import NativeKernel
from minitvm.views.timing import Measured, beside_counts, best_times

MODEL = Path(__file__).with_name("segmenter.onnx")
"""What the notebook's lines of PyTorch export. `tools/export_onnx.py` runs them."""

SEEDS = 3

read_source = ask(
    "Two operators each take 1,000 float32 elements, eight to a vector. One computes `log(x)`, and "
    "the other `x / y`. How many times as much arithmetic is counted for the first?",
    {
        "5": "No. That compares 20 with 4, but only one of the two works on whole vectors.",
        "8": "No. That allows for the lanes, but one step of each is not worth the same.",
        "40": "Yes. `log` takes 1,000 steps of 20, and the division takes 125 steps of 4.",
    },
)


def show_loops(kernel: NativeKernel) -> views.Panel:
    """Show a kernel's schedule, and its loops round the line that multiplies by a weight."""
    lines = str(kernel.loops).splitlines()
    marks = {i: "current" for i, line in enumerate(lines) if "] * p1" in line}
    shown = views.column(
        views.listing(kernel.schedule), views.listing(kernel.loops, marks, height=16)
    )
    return Measured(shown, f"The schedule and the loops of {kernel.name}, for this machine's CPU")


def review(mod: mt.IRModule, yours: Any, aim: float = 1.0) -> views.Panel | Report:
    """Compare an executable's results with the interpreter's, and its cost with the default's."""
    if not isinstance(yours, NativeExecutable):
        return Report(False, 'This is not machine code. Compile it with `target="llvm"`.')
    for seed in range(SEEDS):
        args = debug.random_inputs(mod, seed)
        expected, actual = mt.evaluate(mod, *args), yours.run(*args)
        if not debug.same_value(expected, actual):
            headline = f"The result is wrong on `debug.random_inputs(mod, seed={seed})`."
            return Report(False, headline, [_difference(expected, actual)])
    rivals = {"As it came": mt.vm.compile(mod, target="llvm", threads=1), "Yours": yours}
    try:
        before, after = [each.cost(*args).total for each in rivals.values()]
    except mt.Error as error:
        return Report(False, "The result is right, but has no cost.", [{"Why": error_text(error)}])
    ratio = ceil(1000 * after / (before or 1)) / 1000  # Up, so that a miss never looks like a hit.
    runs = [partial(each.run, *args) for each in rivals.values()]
    return views.column(
        views.text(
            f"It agrees with the interpreter on {SEEDS} random inputs, and costs {ratio:.3f} of "
            f"what it did. That {'meets' if ratio <= aim else 'misses'} the aim of {aim:.2f}."
        ),
        beside_counts(
            dict(zip(rivals, best_times(*runs, rounds=30, patience=1), strict=True)),
            {"As it came": [before], "Yours": [after]},
            ["Cost"],
        ),
    )


def sweep(op: mt.Op) -> Report:
    """Compare an elementwise operator's machine code with its kernel, on numbers of all sizes."""
    sizes = np.concatenate([np.linspace(0, 100, 5_000), np.geomspace(1e-20, 1e38, 5_000)])
    numbers = np.concatenate([sizes, -sizes], dtype="float32")
    program = op(mt.var("x", shape=numbers.shape))
    exe = mt.vm.compile(program, target="llvm")
    if exe.fallbacks:
        return Report(False, f"`{op.name}` has no machine code to test.", [exe.fallbacks])
    expected, actual = mt.evaluate(program, numbers), exe.run(numbers)
    wrong = np.flatnonzero(~np.isclose(actual, expected, rtol=1e-5, atol=1e-30, equal_nan=True))
    if not wrong.size:
        return Report(
            True, f"It agrees with its kernel to five digits on {numbers.size:,} numbers."
        )
    i = wrong[abs(numbers[wrong]).argmin()]
    row = {"Input": show(numbers[i]), "Expected": show(expected[i]), "Actual": show(actual[i])}
    headline = f"It is wrong on some of {numbers.size:,} numbers. The nearest to 0 is:"
    return Report(False, headline, [row])


@contextmanager
def other_weights(path: Path | str, seed: int) -> Iterator[Path]:
    """Give the path of a temporary copy of a model, in which each layer's weights are shuffled."""
    from onnx import load, numpy_helper, save

    model, rng = load(path), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.ndim > 1 and weights.dtype.kind == "f":
            tensor.CopyFrom(numpy_helper.from_array(rng.permuted(weights), tensor.name))
    with TemporaryDirectory() as folder:
        save(model, copy := Path(folder, "model.onnx"))
        yield copy


def _difference(expected: Any, actual: Any) -> dict[str, str]:
    if not isinstance(expected, np.ndarray) or np.shape(actual) != expected.shape:
        return {"Expected": show(expected), "Actual": show(actual)}
    worst = list(furthest_apart(expected, np.asarray(actual)))
    return {
        f"Expected at {worst}": show(expected[*worst]),
        f"Actual at {worst}": show(actual[*worst]),
    }
