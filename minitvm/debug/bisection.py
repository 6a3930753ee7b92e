"""Finding the first pass that breaks a program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from minitvm.budget import OutOfSteps, run_within_budget
from minitvm.debug.coverage import Coverage, RecordingInterpreter, coverage
from minitvm.debug.report import MAX_LINES, Report, Row, error_text, learners_frames, quote, show
from minitvm.debug.values import furthest_apart, random_inputs, same_value
from minitvm.errors import Error, EvaluationError, plural
from minitvm.infer import TypeInferencer, infer_type
from minitvm.ir import Expr, IRModule, Type, post_order
from minitvm.ir.analysis import scope_fault
from minitvm.ir.module import as_module
from minitvm.ir.traversal import op_name
from minitvm.ir.types import compatible
from minitvm.runtime import take_inputs
from minitvm.text.values import format_value
from minitvm.transform.base import flatten
from minitvm.vm import Executable
from minitvm.vm.compiler import Compiler, compiler_for

TRIALS = 3
"""Sets of random inputs, so that an `if` is likely to go both ways."""

Symptom = Literal["raises", "ill formed", "type", "value"]
Inputs = Mapping[str, Any] | Sequence[Any] | None
Trials = list[tuple[list[Any], Any]]
"""Arguments for `main`, each with the right result."""

Fault = tuple[Symptom, str, list[Row]]
Target: TypeAlias = str | Compiler | None


@dataclass(frozen=True, repr=False)
class Finding(Report):
    """What `bisect` or `fuzz` found. If `passed`, it found no fault.

    `culprit` names the faulty pass, and `symptom` says what it did to `program`, its input. With
    no fault those three are None, and `conclusive` tells whether a wrong value could have shown.
    """

    culprit: str | None = None
    symptom: Symptom | None = None
    program: IRModule | None = None
    conclusive: bool = True
    coverage: tuple[Coverage, ...] = ()

    @property
    def sign(self) -> str:
        return super().sign if self.conclusive else "⚠"


def bisect(
    mod: IRModule | Expr, passes: Any, inputs: Inputs = None, *, target: Target = None
) -> Finding:
    """Name the first pass that raises, or leaves a program ill formed or of another type or value.

    `passes` is a pass, or a list of them. The program runs in the interpreter on `inputs`, a
    list of arrays or a mapping from names, or else on seeded random ones. The passes are tried in
    order and not by halving, since a later pass can hide what an earlier one did. If no fault
    shows, the report says what each pass changed, and how much of that ran.

    With `target="llvm"`, making machine code of what the passes leave counts as one more pass.
    """
    mod = as_module(mod)
    steps = flatten(passes)
    signature = infer_type(mod)[mod["main"]]
    stages, reached = [mod], set[Expr]()
    trials, doubt = _trials(RecordingInterpreter(mod, reached), inputs)
    for number, step in enumerate(steps, 1):
        place = f" (pass {number} of {len(steps)})" if len(steps) > 1 else ""
        try:
            after = run_within_budget(step, mod)
        except (Exception, OutOfSteps) as error:
            # Where a pass ran out of steps or of stack is chance.
            frames = (
                [] if isinstance(error, OutOfSteps | RecursionError) else learners_frames(error)
            )
            crash: Fault = "raises", "raises", [*quote(frames[-1:]), {"Error": error_text(error)}]
            return _accuse(step.name, place, mod, {"Program": show(mod)}, crash)
        if fault := _fault(after, signature, trials, reached):
            return _accuse(step.name, place, mod, _before_and_after(mod, after), fault)
        stages.append(mod := after)
    covered = [coverage(s.name, stages[i], stages[i + 1], reached) for i, s in enumerate(steps)]
    if target is not None:
        executable, compiled = _machine_code(mod, target, reached)
        if fault := _wrong_value(mod, trials, lambda args: executable.run(*args)):
            return _accuse("llvm", "", mod, {"Program": show(mod)}, fault)
        covered.append(compiled)
    return _all_clear(covered, doubt)


def _accuse(name: str, place: str, mod: IRModule, shown: Row, fault: Fault) -> Finding:
    """Report a fault of the pass that was given `mod`."""
    symptom, verb, evidence = fault
    return Finding(False, f"`{name}`{place} {verb}.", [shown, *evidence], name, symptom, mod)


def _machine_code(mod: IRModule, target: Target, reached: set[Expr]) -> tuple[Executable, Coverage]:
    """Compile a module. Also find the calls that machine code can do, and those that ran."""
    # Most lessons use `bisect` with no target, and need not wait for the back end to load.
    from minitvm.native.fusion import obstacle

    compiler = target if isinstance(target, Compiler) else compiler_for(target)
    nodes = [node for function in mod.values() for node in post_order(function)]
    types = infer_type(mod)
    calls = [node for node in nodes if op_name(node) and not obstacle(node, types)]
    return compiler.compile(mod, []), Coverage("llvm", calls, [x for x in calls if x in reached])


def _all_clear(covered: list[Coverage], doubt: list[Row]) -> Finding:
    """Report that no fault showed, and warn if none could have."""
    count = "1 pass" if len(covered) == 1 else f"{len(covered)} passes"
    conclusive = not doubt and any(each.ran for each in covered)
    if conclusive:
        verdict = ": the program stays well formed, and keeps its type and value."
    elif any(each.changed for each in covered):
        verdict = ", but a wrong value might not have shown. Form and type are kept."
    else:
        verdict = ", but nothing was tested: the program did not change."
    rows = [*doubt, *map(str, covered)]
    headline = f"No fault found in {count}{verdict}"
    return Finding(True, headline, rows, conclusive=conclusive, coverage=tuple(covered))


def _trials(recorder: RecordingInterpreter, inputs: Inputs) -> tuple[Trials, list[Row]]:
    """Run the program as it was. Also give the reason, if there is one, to doubt these trials."""
    mod = recorder.mod
    trials: Trials = []
    if inputs is not None:
        args = _arguments(mod, inputs)
        trials.append((args, recorder.run(args)))
    # Beside the user's inputs, random ones only serve to show that the result can vary.
    runner = recorder if inputs is None else RecordingInterpreter(mod, set())
    try:
        samples = [random_inputs(mod, seed) for seed in range(TRIALS)]
        random = [(args, runner.run(args)) for args in samples]
    except EvaluationError as error:
        why = "The program does not run on random inputs, so its value was not compared"
        return trials, [] if trials else [{why: error_text(error)}]
    trials = trials or random
    first = trials[0][1]
    if not same_value(first, first):  # A function equals nothing, not even itself.
        return [], ["The result holds a function, so its value was not compared."]
    if mod["main"].params and all(same_value(first, other) for _, other in random):
        tried = plural(TRIALS + (inputs is not None), "set")
        return trials, [
            {f"The result was the same on {tried} of inputs": show(first)},
            "Try other weights or inputs, or end the program at an earlier node.",
        ]
    if all(_all_nan(result) for _, result in trials):
        return trials, ["The result was all NaN, which hides what led to it. Try other inputs."]
    return trials, []


def _arguments(mod: IRModule, inputs: Inputs) -> list[Any]:
    if isinstance(inputs, list | tuple):
        return take_inputs(mod["main"].params, inputs, None)
    if isinstance(inputs, Mapping):
        return take_inputs(mod["main"].params, (), inputs)
    raise Error(f"Expected a list or a dict as inputs, found {type(inputs).__name__}.")


def _all_nan(result: Any) -> bool:
    return all(map(_all_nan, result)) if isinstance(result, tuple) else bool(np.isnan(result).all())


def _fault(mod: IRModule, signature: Type, trials: Trials, reached: set[Expr]) -> Fault | None:
    """Return the symptom, the words for it and the evidence, if a pass's result is wrong."""
    try:
        found = infer_type(mod)[mod["main"]]
    except Error as error:
        if any(scope_fault(function, closed=True) for function in mod.values()):
            return "ill formed", "makes the program ill formed", [{"Error": error_text(error)}]
        return "type", "makes the program ill typed", [{"Error": error_text(error)}]
    # A `?` may become known, which joining the two types undoes.
    if not compatible(signature, found) or TypeInferencer().join(signature, found) != signature:
        return "type", "changes the type", [{"Expected": str(signature), "Actual": str(found)}]
    return _wrong_value(mod, trials, lambda args: RecordingInterpreter(mod, reached).run(args))


def _wrong_value(mod: IRModule, trials: Trials, run: Callable[[list[Any]], Any]) -> Fault | None:
    for args, expected in trials:
        try:
            actual = run(args)
        except Error as error:
            return "value", "stops the program from running", [{"Error": error_text(error)}]
        if not same_value(expected, actual):
            given = {
                f"%{p.name_hint}": arg for p, arg in zip(mod["main"].params, args, strict=True)
            }
            rows: list[Row] = [{"Inputs": show(given)}] if given else []
            return "value", "changes the value", [*rows, *_difference(expected, actual)]
    return None


def _difference(expected: Any, actual: Any) -> list[Row]:
    """Show two results, and where they differ most, which a long array's text may leave out."""
    if isinstance(expected, tuple):
        index = [*map(same_value, expected, actual)].index(False)
        return [f"In field {index} of the tuple:", *_difference(expected[index], actual[index])]
    rows: list[Row] = [{"Expected": show(expected), "Actual": show(actual)}]
    if expected.size > 1 and expected.shape == actual.shape:
        at = furthest_apart(expected, actual)
        here, there = format_value(np.asarray(expected[at])), format_value(np.asarray(actual[at]))
        rows.append(f"They differ most at {list(at)}: expected {here}, found {there}.")
    return rows


def _before_and_after(before: IRModule, after: IRModule) -> Row:
    """Show a program before and after. A long one is shown from where the two first differ."""
    texts = [show(mod).splitlines() for mod in (before, after)]
    if max(map(len, texts)) <= MAX_LINES:
        return {"Before": show(before), "After": show(after)}
    same = [old == new for old, new in zip(*texts, strict=False)] + [False]
    start = max(same.index(False) - 2, 0)
    return {
        f"{label}, from line {start + 1} of {len(lines):,}": "\n".join(lines[start : start + 10])
        for label, lines in zip(("Before", "After"), texts, strict=True)
    }
