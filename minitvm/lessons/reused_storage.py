"""Lesson 25: the memory plan gave a buffer's bytes to another while a view could still see them."""

from collections.abc import Callable, Mapping
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import debug, views
from minitvm.arrays import Array
from minitvm.ir.traversal import op_name
from minitvm.lessons.checker import Check, Pin, Wrong, agrees_with, compare, require
from minitvm.lessons.checker.exercise import CHECK_STEPS
from minitvm.lessons.questions import ask
from minitvm.native import NativeCompiler, NativeExecutable, NativeKernel, Options, Scheduler
from minitvm.native.plan import Buffer, Planner
from minitvm.vm.bytecode import InvokePacked, Ret, VMFunction, reads
from minitvm.vm.compiler import Passes
from minitvm.vm.machine import Machine

Kernels = Mapping[int, NativeKernel]
Unary = Callable[..., mt.Expr]
Pairs = dict[str, tuple[int, int]]


def operators(kernel: NativeKernel) -> list[str]:
    """List the names of the operators that a kernel runs. A fused one has several."""
    return [name for node in mt.post_order(kernel.group.body) if (name := op_name(node))]


class KnowsOnlyReshape(Planner):
    """The planner before the commit."""

    def may_be_view(self, kernel: NativeKernel) -> bool:
        return operators(kernel) == ["reshape"]


before, after = KnowsOnlyReshape, Planner


def compile(program: mt.Expr, planner: type[Planner], passes: Passes = ()) -> NativeExecutable:
    """Compile for the checked run, with loops that are the same on every machine."""
    options = Options(Scheduler(cpu="x86-64"), checked=True)
    return NativeCompiler(options, planner()).compile(program, passes)


class Step(NamedTuple):
    """One instruction: the name that it writes, those that it reads, and if it makes a view."""

    name: str
    reads: list[str]
    is_view: bool = False


def steps(executable: NativeExecutable) -> list[Step]:
    """List the instructions of a `@main` that has no branches or tuples, up to its `ret`."""
    views_at = {number for number, kernel in executable.sites["main"].items() if kernel.is_view}
    return [
        Step(f"${x.dst}", [f"${source}" for source in reads(x)], number in views_at)
        for number, x in enumerate(executable.functions["main"].code)
        if hasattr(x, "dst")
    ]


predict = ask(
    "We change the program to `v + mt.abs(v)`, and keep the input. The old plan again puts "
    "both buffers at byte 0. What comes out?",
    {
        "The right answer, 2 to 12": "Yes, by luck. `abs` overwrites the bytes of `v` with the "
        "numbers that they held already. A test with only positive inputs would pass.",
        "Zeros again": "No. The zeros came from subtracting two names for the same bytes. What "
        "do those bytes hold after `abs` has written to them, and what is their sum?",
        "An error from the checked run": "No. Every index is in range, and every cell that is "
        "read has been written. The checked run cannot tell that two arrays overlap.",
    },
)


read_source = ask(
    "Two buffers of 64 bytes are alive, at the bytes 0 and 128. Where does a new one of 128 "
    "bytes go?",
    {
        "At byte 0": "No. The first buffer is alive, so the new one moves past it.",
        "At byte 64": "No. It gets there after the first turn of the inner loop. But it would "
        "reach to byte 191, and the second buffer starts at 128.",
        "At byte 192": "Yes. It moves past the first buffer to 64, finds that gap too small, and "
        "moves past the second. The gap stays empty, so this plan takes 320 bytes to hold 256.",
    },
)


_X = mt.var("x", shape=(2, 1, 3))
_NUMBERS = np.arange(6, dtype="float32").reshape(2, 1, 3)
_MIDDLES: dict[str, Unary] = {
    "nn.batch_flatten": mt.nn.batch_flatten,
    "reshape": lambda a: mt.reshape(a, [2, 3]),
    "transpose": mt.transpose,
    "squeeze": mt.squeeze,
    "strided_slice": lambda a: mt.strided_slice(a, [0], [1]),
    "expand_dims": lambda a: mt.expand_dims(a, 0),
}


def _doubled(middle: Unary) -> mt.Expr:
    """Make the lesson's program, with another operator in the place of `nn.batch_flatten`."""
    v = middle(_X + mt.const(1.0))
    return v - mt.negative(v)


def _watch(executable: NativeExecutable, last: int) -> tuple[dict[int, Array], dict[int, Array]]:
    """Run up to an instruction. Return each name's array, and a copy made when it was new."""
    runner = executable.kernel_runner(executable.new_memory())
    machine = Machine(executable, [_NUMBERS], None, runner)
    arrays, copies = machine.stack[0].registers, dict[int, Array]()
    for _ in range(last + 1):
        machine.step()
        copies = {name: array.copy() for name, array in arrays.items()} | copies
    return arrays, copies


def _draw_timeline(executable: NativeExecutable, now: int) -> views.Panel:
    code, buffers = executable.functions["main"].code, executable.plan.buffers
    needed = _lifetimes_by_running(steps(executable))
    rows = [[str(x).replace("invoke_packed ", "")] + [""] * len(buffers) for x in code]
    marks = {(now, 0): "current"}
    for row, (column, buffer) in product(range(len(code)), enumerate(buffers, 1)):
        if buffer.first <= row <= buffer.last:
            rows[row][column], marks[row, column] = "reserved", "good"
        elif buffer.last < row <= needed[buffer.name][1]:
            rows[row][column], marks[row, column] = "still needed", "bad"
    header = ["Instruction", *[f"{buffer.name} at byte {buffer.offset}" for buffer in buffers]]
    return views.table(rows, marks, header=header, index=range(len(code)))


def _draw_values(executable: NativeExecutable, now: int) -> views.Panel:
    arrays, copies = _watch(executable, now)
    names = [name for name in arrays if name > 1]  # `$0` is the input, and `$1` the constant.
    rows, marks = [], {}
    for row, name in enumerate(names):
        others = [f"${x}" for x in names if x != name and np.shares_memory(arrays[x], arrays[name])]
        rows.append([arrays[name].ravel(), " and ".join(others)])
        if not np.array_equal(arrays[name], copies[name]):
            marks[row, 0] = ("changed", "overwritten")
    header = [f"Elements after instruction {now}", "Same bytes as"]
    return views.table(rows, marks, header=header, index=[f"${name}" for name in names])


def investigate() -> views.View:
    """Step through a run, and see what the plan reserves and what each name can see."""

    def draw(middle: str, planner: type[Planner], now: int) -> views.Panel:
        executable = compile(_doubled(_MIDDLES[middle]), planner)
        return views.column(_draw_timeline(executable, now), _draw_values(executable, now))

    return views.explore(
        draw,
        middle=views.choice("Operator", _MIDDLES.keys()),
        planner=views.choice("Planner", {"Before the commit": before, "After the commit": after}),
        now=views.slider("Instruction", range(1, 5), 2),
    )


def _judge_values(planner: type[Planner], program: mt.Expr, passes: Passes = ()) -> None:
    """Run twice, and only then look at the results, since the second run may spoil the first's."""
    executable = compile(program, planner, passes)
    for name, reason in executable.fallbacks.items():
        raise Wrong(f"`{name}` is left to NumPy, whose memory is not in the plan: {reason}.")
    inputs = [debug.random_inputs(program, seed) for seed in (0, 1)]
    for args, result in zip(inputs, [executable.run(*args) for args in inputs], strict=True):
        compare(mt.evaluate(program, *args), result, "A buffer is overwritten while it is needed.")


def _missing(is_missed: Callable[[InvokePacked, set[int], set[int]], bool]) -> type[Planner]:
    """Make a planner that misses some views. It is told which registers are views, and returned."""

    class HalfFix(Planner):
        def lifetimes(self, function: VMFunction, kernels: Kernels) -> list[Buffer]:
            code: list[Any] = function.code
            viewed = {code[number].dst for number in kernels if kernels[number].is_view}
            returned = {x.src for x in code if isinstance(x, Ret)}
            self.missed = [kernels[n] for n in kernels if is_missed(code[n], viewed, returned)]
            return super().lifetimes(function, kernels)

        def may_be_view(self, kernel: NativeKernel) -> bool:
            return super().may_be_view(kernel) and kernel not in self.missed

    return HalfFix


class _WaitsLonger(KnowsOnlyReshape):
    def lifetimes(self, function: VMFunction, kernels: Kernels) -> list[Buffer]:
        not_returned = {buffer.name for buffer in after().lifetimes(function, kernels)}
        buffers = [x for x in super().lifetimes(function, kernels) if x.name in not_returned]
        for buffer in buffers:
            buffer.last += 1
        return buffers


check_pin = Pin(
    "reused_storage.pin",
    "programs",
    _judge_values,
    after,
    {
        "the version before the commit": before,
        "that version, mended for a view that is returned, and with every lifetime one "
        "instruction longer": _WaitsLonger,
        "one that follows a view, but not a view of a view": _missing(
            lambda x, viewed, _: not viewed.isdisjoint(x.args)
        ),
        "one that follows a view, unless the program returns it": _missing(
            lambda x, _, returned: x.dst in returned
        ),
    },
    kind=list[mt.Expr],
    steps=CHECK_STEPS,
)


def _passes_for(program: mt.Expr) -> Passes:
    return [mt.transform.FuseOps()] if program in _FUSED else []


def _judge(planner: type[Planner], program: mt.Expr) -> None:
    executable = compile(program, planner, _passes_for(program))
    for kernel in executable.kernels.values():
        names, says_view = operators(kernel), planner().may_be_view(kernel)
        if kernel.is_view:
            message = f"You miss the view that `{names}` makes, so its bytes are overwritten."
            require(says_view, message, your_plan=repr(executable.plan))
        else:
            require(not says_view, f"`{names}` makes no view, and calling it one wastes memory.")
    _judge_values(planner, program, _passes_for(program))


def _fused(*steps: Unary) -> mt.Expr:
    """Make a program in which some steps share a kernel, since nothing fuses with a softmax."""
    v: mt.Expr = mt.nn.softmax(_X)
    for step in steps:
        v = step(v)
    return v - mt.nn.softmax(mt.nn.softmax(v))


_VIEWS = [_MIDDLES[name] for name in ("nn.batch_flatten", "expand_dims", "squeeze", "reshape")]
_OTHERS: list[Unary] = [mt.negative, mt.transpose, mt.exp, mt.nn.relu, _MIDDLES["strided_slice"]]
_FUSED = [
    *[_fused(*_VIEWS[:length]) for length in (2, 3, 4)],
    _fused(mt.negative, mt.squeeze),
    _fused(mt.squeeze, mt.negative),
    # One operator that makes no view, at each place among four that do.
    *[_fused(*_VIEWS[:n], other, *_VIEWS[n:]) for n, other in enumerate(_OTHERS)],
]

check = Check(
    "reused_storage.fix",
    "ViewPlanner",
    _judge,
    [*map(_doubled, _MIDDLES.values()), _doubled(mt.exp), _doubled(mt.sum), *_FUSED],
    kind=type[Planner],
    show=lambda program: repr(compile(program, after, _passes_for(program))),
)


def _lifetimes_by_running(steps: list[Step]) -> Pairs:
    """Act the steps out in NumPy. Each stamps what it reads, and the stamps stay in the buffers."""
    arrays: dict[str, Array] = {}
    for number, step in enumerate(steps):
        args = [arrays.setdefault(name, np.zeros(2, int)) for name in step.reads]
        for arg in args:
            arg[1] = number
        arrays[step.name] = args[0].view() if step.is_view else np.array([number, number])
    return {step.name: tuple(arrays[step.name].tolist()) for step in steps if not step.is_view}


def _steps_from(text: str) -> list[Step]:
    """Read a short form, in which `a=xy` is computed from x and y, and `v:a` is a view of a."""
    return [Step(word[0], list(word[2:]), word[1] == ":") for word in text.split()]


def _random_steps(names: list[str], choices: list[tuple[list[int], bool]]) -> tuple[list[Step]]:
    """Make steps that read earlier names. The first two names are inputs."""
    made = []
    for number, (picks, is_view) in enumerate(choices, 2):
        sources = [names[pick % number] for pick in picks]
        made.append(Step(names[number], sources[:1] if is_view else sources, is_view))
    return (made,)


_NAMES = [f"${number}" for number in range(40)]
_STEP = st.tuples(st.lists(st.integers(0, 39), min_size=1, max_size=5), st.booleans())
_SHORT_FORMS = [
    *["a=x b=a", "a=x v:a b=v", "a=x v:a w:v b=w", "v:x a=v", "a=x v:a b=v c=a", "a= b=x"],
    *["a=x v:a w:a b=w c=v", "a=x b=x v:a w:b c=vw", "a=x u:a v:u w:v b=x c=w", ""],
    *["a=x b=x v:a", "v:y w:v a=wx b=aa", "a=x v:a b=v w:b c=x d=cwx", "x=b a:x c=bbbbba"],
]

check_lifetimes = Check(
    "reused_storage.lifetimes",
    "lifetimes",
    agrees_with(_lifetimes_by_running),
    [
        *[(_steps_from(text),) for text in _SHORT_FORMS],
        _random_steps(_NAMES, [([n], 1 < n < 38) for n in range(1, 39)]),  # A long chain of views.
        _random_steps(_NAMES, [([n, 1], False) for n in range(1, 39)]),  # `$1` is not `$10`.
    ],
    st.builds(_random_steps, st.permutations(_NAMES[:20]), st.lists(_STEP, max_size=18)),
    show=lambda case: "\n".join(f"{n}  {step}" for n, step in enumerate(case[0])) or "[]",
)


def _judge_clashes(clashes: Callable[[Pairs, Pairs], Any], case: tuple[Pairs, Pairs]) -> None:
    """Two buffers clash if there is some byte that both hold at some instruction."""
    lives, places = case
    held = {
        name: set(product(range(first, last + 1), range(offset, offset + size)))
        for name, (first, last) in lives.items()
        for offset, size in [places[name]]
    }
    expected = [(a, b) for a, b in combinations(sorted(held), 2) if held[a] & held[b]]
    found = clashes(lives, places)
    if not isinstance(found, list | set) or sorted(tuple(sorted(x)) for x in found) != expected:
        compare(expected, found)


def _plan_of(buffers: list[tuple[tuple[int, int], tuple[int, int]]]) -> tuple[Pairs, Pairs]:
    """Name some buffers, each given by its lifetime and its place. Some names are longer."""
    named = dict(zip(_NAMES[9:], buffers, strict=False))
    return {x: named[x][0] for x in named}, {x: named[x][1] for x in reversed(named)}


_SPANS = [(2, 4), (0, 2), (4, 6), (0, 1), (5, 6), (3, 3), (0, 6)]
_PLACE = st.tuples(st.integers(0, 30), st.integers(1, 20))

check_transfer = Check(
    "reused_storage.transfer",
    "clashes",
    _judge_clashes,
    [
        *[
            _plan_of([((2, 4), (16, 24)), (life, (8 * low, 8 * (high - low + 1)))])
            for (low, high), life in product(_SPANS, repeat=2)
        ],
        *[_plan_of([((0, 1), (4, 1)), ((1, 2), (offset, 1))]) for offset in (3, 4, 5)],
        _plan_of([((0, 5), (0, 8)), ((1, 2), (8, 8)), ((3, 4), (0, 16)), ((4, 5), (4, 4))]),
        _plan_of([]),
        _plan_of([((0, 1), (0, 8))] * 3),
        _plan_of([((100 + n, 101 + n), (4096 * (n % 3 == 0), 64)) for n in range(30)]),
    ],
    st.lists(st.tuples(st.sampled_from(_SPANS), _PLACE), max_size=8).map(_plan_of),
    show=lambda case: f"lives={case[0]}\nplaces={case[1]}",
)
