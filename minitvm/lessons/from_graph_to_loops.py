"""Lesson 20, a primer: a graph becomes loops, and fusion saves trips to memory."""

from collections.abc import Callable, Container, Iterable
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

import minitvm as mt
from minitvm import loops, views
from minitvm.arrays import Array
from minitvm.errors import plural
from minitvm.lessons.checker import Check, compare, require
from minitvm.lessons.questions import ask
from minitvm.loops.checked import Access
from minitvm.loops.llvm.cpus import Cpu
from minitvm.loops.scalars import Apply
from minitvm.loops.traversal import post_order
from minitvm.native import NativeCompiler, Options, Scheduler


class PlainLoops(Scheduler):
    """Leaves every compute its plain loops, for reading and for the checked run."""

    def __init__(self) -> None:
        self.threads, self.cpu = 1, Cpu("", "", "")  # To look one up would need llvmlite.

    def schedule(self, tensor: loops.Tensor, constants: Container[loops.Tensor]) -> loops.Schedule:
        return loops.Schedule(tensor)


def _passes(fused: bool) -> list[mt.transform.Pass]:
    return [mt.transform.FuseOps()] if fused else []


def kernels(program: mt.Expr, fused: bool) -> list[loops.Kernel]:
    """Compile a program, and return each kernel's loops before any is rearranged for speed."""
    exe = NativeCompiler(Options(PlainLoops(), checked=True)).compile(program, _passes(fused))
    return [kernel.loops for kernel in exe.kernels.values() if not kernel.is_view]


def show_loops(program: mt.Expr, fused: bool) -> views.Panel:
    """Show the plain loops of a program, with or without fusion."""
    return views.listing("\n".join(map(str, kernels(program, fused))))


def accesses(found: Iterable[loops.Kernel]) -> list[Access]:
    """Give each kernel a checked run, and list every read and write."""
    log: list[Access] = []
    for kernel in found:
        kernel.run(*[np.ones(x.shape, x.dtype) for x in kernel.inputs], log=log)
    return log


def costly_calls(kernel: loops.Kernel) -> int:
    """Count how often a run computes `tanh`, or something from which it could be made."""
    total = 0
    for tensor in (stage.tensor for stage in kernel.stages):
        assert tensor.body is not None
        used = [node.op for node in post_order(tensor.body) if isinstance(node, Apply)]
        steps = prod(axis.extent for axis in (*tensor.axes, *tensor.reduce_axes))
        total += steps * sum(op in ("tanh", "exp", "power") for op in used)
    return total


SIZE = 4_000_000


def chain(length: int, size: int) -> mt.Expr:
    """Build the first calls of the lesson's opening program, on vectors of a size."""
    x, y = mt.var("x", shape=(size,)), mt.var("y", shape=(size,))
    steps: list[Callable[[mt.Expr], mt.Expr]] = [mt.abs, mt.sqrt, lambda v: v * y, mt.nn.relu]
    value: mt.Expr = x - y
    for step in steps[: length - 1]:
        value = step(value)
    return value


def _noise(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def investigate() -> views.View:
    """Lengthen a chain of calls, and see its loops, bytes and time with fusion off and on."""
    names, inputs = {False: "Fusion off", True: "Fusion on"}, _noise(2, SIZE)

    @cache
    def times(length: int) -> views.Panel:
        exes = [mt.vm.compile(chain(length, SIZE), _passes(x), target="llvm") for x in names]
        runs = [partial(exe.run, *inputs) for exe in exes]
        return views.timings(dict(zip(names.values(), runs, strict=True)), patience=0.15)

    def counts(length: int, fused: bool) -> list[object]:
        found = kernels(chain(length, 1), fused)
        actions = [access.action for access in accesses(found)]
        megabytes = len(actions) * inputs.itemsize * SIZE // 10**6
        return [len(found), actions.count("read"), actions.count("write"), f"{megabytes} MB"]

    def draw(length: int, fused: bool) -> views.Panel:
        table = views.table(
            [counts(length, each) for each in names],
            {(int(fused), 0): "current"},
            header=["Kernels", "Reads per element", "Writes per element", "Bytes moved"],
            index=names.values(),
        )
        listing = views.column(show_loops(chain(length, SIZE), fused), title=names[fused])
        return views.column(table, times(length), listing)

    return views.explore(
        draw,
        length=views.slider("Calls", range(1, 6), 3),
        fused=views.checkbox("Show the fused loops", True),
    )


predict = ask(
    "Which kernels does `FuseOps` make of `nn.relu(nn.dense(tanh(x), w))`?",
    {
        "One, with all three calls": "No. That would store nothing in between, but it has another "
        "price. How often does the matrix product read each element of `tanh(x)`?",
        "Two: `tanh` with `nn.dense`, and then `nn.relu`": "No. `nn.relu` reads each sum just "
        "once, so nothing speaks against fusing that pair. Is the same true of the other pair?",
        "Two: `tanh`, and then `nn.dense` with `nn.relu`": "Yes. Both are elementwise, and yet "
        "only the one that comes after the product is fused with it. Let us see why.",
        "Three": "No. Each sum can go through `nn.relu` just before it is stored.",
    },
)


def tanh_then_product(outputs: int, fused: bool) -> loops.Kernel:
    """Lower `tanh(x) @ w.T` by hand, with the `tanh` inside the product's loops or before them."""
    x, w = loops.placeholder((50, 200), name="x"), loops.placeholder((outputs, 200), name="w")
    stored = loops.compute(x.shape, lambda i, k: loops.tanh(x[i, k]), name="stored")
    k = loops.reduce_axis(200)

    def element(i: Any, j: Any) -> Any:
        return loops.sum((loops.tanh(x[i, k]) if fused else stored[i, k]) * w[j, k], axis=k)

    return loops.lower(loops.Schedule(loops.compute((50, outputs), element)), [x, w])


def investigate_repeats() -> views.View:
    """Force a fusion that FuseOps refuses, and see what it costs as the layer grows."""
    names = {False: "Stored first", True: "Fused"}

    @cache
    def times(outputs: int) -> views.Panel:
        both = [tanh_then_product(outputs, fused) for fused in names]
        runs = [partial(loops.build(k), *[_noise(*x.shape) for x in k.inputs]) for k in both]
        return views.timings(dict(zip(names.values(), runs, strict=True)), patience=0.1)

    def draw(outputs: int, fused: bool) -> views.Panel:
        both = [tanh_then_product(outputs, each) for each in names]
        table = views.table(
            [[len(kernel.stages), f"{costly_calls(kernel):,}"] for kernel in both],
            {(int(fused), 0): "current"},
            header=["Loop nests", "Calls of tanh"],
            index=names.values(),
        )
        lines = str(both[fused]).splitlines()
        marks = {number: "marked" for number, line in enumerate(lines) if "tanh" in line}
        listing = views.column(views.listing(both[fused], marks, height=12), title=names[fused])
        return views.column(table, times(outputs), listing)

    return views.explore(
        draw,
        outputs=views.slider("Rows of w", [1, 4, 16, 64], 16),
        fused=views.checkbox("Show the fused loops", True),
    )


def investigate_stops() -> views.View:
    """Go through some small programs, and see where FuseOps cuts each."""
    x, w, v = mt.var("x", shape=(2, 3)), mt.var("w", shape=(4, 3)), mt.var("v", shape=(3,))
    t = mt.tanh(x)
    programs = {
        "relu(dense(tanh(x), w))": (
            mt.nn.relu(mt.nn.dense(t, w)),
            "The product reads each `tanh` once for each of the four rows of `w`, so it is stored. "
            "The ReLU reads each sum once, so it is applied just before the sum is written.",
        ),
        "x - max(abs(x))": (
            x - mt.max(mt.abs(x)),
            "The maximum reads each `abs` once, so those two are fused. But all six subtractions "
            "read the maximum, so it is stored. It has no axes, and so its index is `()`.",
        ),
        "(t, abs(t)), where t = tanh(x)": (
            mt.Tuple([t, mt.abs(t)]),
            "The program returns `t` too, so it has to be stored. Fusing it into `abs` as well "
            "would compute it a second time.",
        ),
        "t + abs(t), where t = tanh(x)": (
            t + mt.abs(t),
            "Here too `t` has two users, but both end up in one kernel and want the same element. "
            "So it is computed once, and kept in a local variable.",
        ),
        "tanh(v) + x": (
            mt.tanh(v) + x,
            "`tanh(v)` is added to both rows of `x`, so each `tanh` is computed twice. `FuseOps` "
            "goes by the kind of each operator and counts nothing, so it can repeat work.",
        ),
    }

    def draw(name: str) -> views.Panel:
        program, reason = programs[name]
        found = plural(len(kernels(program, fused=True)), "kernel")
        return views.column(views.text(f"{found}. {reason}", lines=2), show_loops(program, True))

    return views.explore(draw, name=views.choice("Program", list(programs)))


read_source = ask(
    "`B` is `Inlined`, and its element `i` is `A[i] * A[i + 1]`. What is `B[j + 1]`?",
    {
        "`B[j + 1]`": "No. That is what an ordinary tensor gives: a read of its array. This "
        "method starts from `self.body`.",
        "`A[i] * A[i + 1]`": "No. That is `self.body` as it stands. What does `substitute` do?",
        "`A[j + 1] * A[i + 1]`": "No. `substitute` replaces `i` wherever it appears.",
        "`A[j + 1] * A[j + 1 + 1]`": "Yes. Every `i` becomes `j + 1`. The result does not mention "
        "`B`, so `B` needs neither an array nor loops.",
    },
)


def _run(answer: Callable[..., Any], expected: Array, **inputs: Array) -> loops.Kernel:
    """Lower the compute that an answer makes, and require that its checked run is right."""
    tensors = [loops.placeholder(x.shape, x.dtype.name, name) for name, x in inputs.items()]
    result = answer(*tensors)
    is_compute = isinstance(result, loops.Tensor) and result.body is not None
    require(is_compute, "Return what `loops.compute` gives you.", returned=result)
    shapes = {"expected": expected.shape, "actual": result.shape}
    require(result.shape == expected.shape, "The result has the wrong shape.", **shapes)
    kernel = loops.lower(loops.Schedule(result), tensors)
    compare(expected, kernel.run(*inputs.values()))
    return kernel


def _arrays(shapes: list[tuple[int, ...]]) -> list[Array]:
    """Fill each shape with small whole numbers, and then with fractions of every size."""
    random = np.random.RandomState(0)  # Unlike `default_rng`, it is the same on every install.
    whole = [random.randint(-9, 10, shape).astype("float32") for shape in shapes]
    mixed = [x * 2.0 ** random.randint(-3, 9, x.shape) for x in whole]
    return whole + [x.astype(dtype) for x in mixed for dtype in ("float32", "float64")]


def _judge_shrink(shrink: Callable[..., Any], case: dict[str, Array]) -> None:
    rows, columns = (extent // 2 for extent in case["image"].shape)
    blocks = case["image"][: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2)
    _run(shrink, blocks.mean(axis=(1, 3)), **case)


def _judge_prepare(prepare: Callable[..., Any], case: dict[str, Array]) -> None:
    expected = np.rot90(np.maximum(case["image"] - case["dark"], 0)) * 2
    kernel = _run(prepare, expected, **case)
    nests = len(kernel.stages)
    require(nests == 1, f"The result is right, but it takes {nests} loop nests.", loops=str(kernel))


def _judge_smooth(smooth: Callable[..., Any], case: dict[str, Array]) -> None:
    squashed = np.tanh(case["signal"] / 8)
    kernel = _run(smooth, (squashed[:-2] + squashed[1:-1] + squashed[2:]) / 3, **case)
    calls, nests = costly_calls(kernel), len(kernel.stages)
    repeats = f"it computes `tanh` {calls} times for {squashed.size} elements"
    require(calls <= squashed.size, f"The result is right, but {repeats}.", loops=str(kernel))
    too_many = f"The result is right, but it can be done with fewer than {nests} loop nests."
    require(nests <= 2, too_many, loops=str(kernel))


_IMAGES = _arrays([(2, 4), (2, 2), (4, 2), (3, 5), (7, 6), (1, 1), (1, 4), (3, 35), (35, 2)])

check_compute = Check(
    "from_graph_to_loops.compute",
    "shrink",
    _judge_shrink,
    [{"image": image} for image in _IMAGES],
)

check_fuse = Check(
    "from_graph_to_loops.fuse",
    "prepare",
    _judge_prepare,
    [{"image": image, "dark": image[0, ::-1] - 1} for image in _IMAGES],
)

check_store = Check(
    "from_graph_to_loops.store",
    "smooth",
    _judge_smooth,
    [{"signal": signal} for signal in _arrays([(5,), (3,), (4,), (70,)])],
)
