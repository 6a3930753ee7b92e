"""A compiler with one hidden fault, and the answer that a learner builds up about it."""

import copy
import inspect
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import minitvm as mt
from minitvm import debug, views
from minitvm.debug.report import Report, error_text, show
from minitvm.ir.module import as_module
from minitvm.ir.traversal import calls
from minitvm.lessons.bug_hunt import stages
from minitvm.lessons.bug_hunt.faults import FAULTS

NETWORK_TEXT = Path(__file__).with_name("network.relay").read_text(encoding="utf-8")
PASSES = ["InlineCalls", "SkipArguments", "DropRelus", "DropReductions", "MergeCalls"]
KERNELS = {mt.nn.bias_add: "bias_add", mt.nn.softmax: "softmax"}
STAGES = ["ReadText", *PASSES, *KERNELS.values(), "AssignRegisters"]

TRIALS = 6
"""Sets of random inputs on which a program is tried."""

_source = cache(inspect.getsource)


@dataclass(frozen=True)
class Answer:
    """What a learner has found so far. Each step keeps the earlier ones, and so their number."""

    number: int
    stage: str
    program: Any = None
    fix: Any = None

    def shown_by(self, program: mt.IRModule | mt.Expr | str) -> Self:
        """Add a program that shows the fault."""
        return replace(self, program=program)

    def mended_by(self, fix: Any) -> Self:
        """Add the class or function that takes the stage's place."""
        return replace(self, fix=fix)


class Hunt:
    """The compiler with the fault of this number. `stages` maps each name to its code."""

    network = mt.parse(NETWORK_TEXT)

    def __init__(self, number: int) -> None:
        if number not in FAULTS:
            raise ValueError(f"Choose a number from 1 to {len(FAULTS)}, not {number!r}.")
        self.number = number
        # Every stage is made from the very text that the learner reads, whether faulty or not.
        self.stages = {name: _define(name, self.source(name)) for name in STAGES}

    def __repr__(self) -> str:
        return f"Hunt({self.number}): {', '.join(self.stages)}"

    def source(self, stage: str) -> str:
        """Return a stage's source, with the imports that it needs to run in a cell."""
        if stage not in STAGES:
            raise ValueError(f"There is no stage {stage!r}. There are: {', '.join(STAGES)}.")
        text, fault = _source(getattr(stages, stage)), FAULTS[self.number]
        if stage == fault.stage:
            text = text.replace(fault.right, fault.wrong)
        words = set(re.findall(r"\w+", text))
        imports = re.findall(r"^((?:from \S+ )?import (.+))", _source(stages), re.M)
        needed = [line for line, names in imports if words & set(re.split(", | as ", names))]
        return "\n".join([*needed, "", "", text])

    def browse(self) -> views.View:
        """Show the source of any stage."""
        return views.explore(
            lambda stage: views.listing(self.source(stage)), stage=views.choice("Stage", STAGES)
        )

    @property
    def passes(self) -> list[mt.transform.Pass]:
        """The passes, in order."""
        return [mt.transform.as_pass(self.stages[name]) for name in PASSES]

    def read(self, program: mt.IRModule | mt.Expr | str) -> mt.IRModule:
        """Print a program, parse it with this compiler's parser, and give it its own kernels."""
        mod = _parser(self.stages["ReadText"]).parse(to_module(program).astext())
        own: dict[mt.Expr, mt.Op] = {
            op: replace(op, kernel=self.stages[stage]) for op, stage in KERNELS.items()
        }

        def plug_in(old: mt.Expr, new: mt.Expr) -> mt.Expr:
            return mt.Call(own[new.op], new.args, new.attrs) if calls(new, *KERNELS) else new

        return mt.IRModule({name: mt.rewrite(function, plug_in) for name, function in mod.items()})

    def compile(self, program: mt.IRModule | mt.Expr | str) -> mt.vm.Executable:
        """Take a program through every stage."""
        compiler: mt.vm.Compiler = self.stages["AssignRegisters"]()
        return compiler.compile(self.read(program), self.passes)

    def test(self, program: mt.IRModule | mt.Expr | str) -> Report:
        """Compare the compiled program with the built-in interpreter, on seeded random inputs."""
        right = trials(to_module(program))  # A program that is itself wrong raises here.
        try:
            return self.compare(program, right)
        except Exception as error:
            return Report(False, "This compiler fails on it.", [{"Error": error_text(error)}])

    def compare(self, program: Any, right: list[tuple[list[Any], Any]]) -> Report:
        """Compile a program, and run it on each set of inputs beside its right result."""
        executable = self.compile(program)
        for seed, (args, expected) in enumerate(right):
            if not debug.same_value(expected, actual := executable.run(*args)):
                headline = f"The result is wrong on `debug.random_inputs(program, seed={seed})`."
                return Report(False, headline, [_difference(expected, actual)])
        return Report(True, f"The result is right on {len(right)} sets of inputs.")

    def replacing(self, stage: str, code: Any) -> Self:
        """Return a copy of this compiler, with a class or function in one stage's place."""
        other = copy.copy(self)
        other.stages = self.stages | {stage: code}
        return other

    def blame(self, stage: str) -> Answer:
        """Start an answer by naming a stage."""
        return Answer(self.number, stage)


def to_module(program: mt.IRModule | mt.Expr | str) -> mt.IRModule:
    """Take a module, an expression or Relay text."""
    return mt.parse(program) if isinstance(program, str) else as_module(program)


def trials(mod: mt.IRModule) -> list[tuple[list[Any], Any]]:
    """List random inputs, each with the built-in interpreter's result."""
    samples = [debug.random_inputs(mod, seed) for seed in range(TRIALS)]
    results = [mt.evaluate(mod, *args) for args in samples]
    if not debug.same_value(results[0], results[0]):
        raise mt.Error("Expected a program that returns tensors. Functions cannot be compared.")
    return list(zip(samples, results, strict=True))


def _difference(expected: Any, actual: Any, where: str = "") -> dict[str, str]:
    """Show two results. Of two tuples, show only the first field in which they differ."""
    if isinstance(expected, tuple) and isinstance(actual, tuple):
        for index, (right, found) in enumerate(zip(expected, actual, strict=False)):
            if not debug.same_value(right, found):
                return _difference(right, found, f"{where}, field {index}")
    return {f"Expected{where}": show(expected), f"Actual{where}": show(actual)}


@cache
def _define(name: str, source: str) -> Any:
    names: dict[str, Any] = {"__name__": stages.__name__}
    exec(compile(source, f"{stages.__file__}:{name}", "exec"), names)
    return names[name]


@cache
def _parser(parser_class: type) -> Any:
    """Make each parser once, since building its tables is slow."""
    return parser_class()
