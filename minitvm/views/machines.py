"""Stepping through the VM's instructions."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from minitvm import vm
from minitvm.arrays import shape_text
from minitvm.errors import Error, plural
from minitvm.ir import Expr, IRModule
from minitvm.text.values import format_value
from minitvm.views.controls import View, explore, failure, step_slider
from minitvm.views.graphs import clip
from minitvm.views.outputs import Panel
from minitvm.views.panels import Text, column, legend, listing, row, table, text
from minitvm.views.recording import MAX_STEPS
from minitvm.vm.bytecode import reads

_LINES, _REGISTERS = 16, 11
_LEGEND = legend(
    {"current": "runs next", "marked": "read next", "added": "just set", "changed": "overwritten"}
)


def _brief(value: Any) -> str:
    """Show a value in a few words. Of a large array, only the shape is given."""
    if isinstance(value, tuple):
        return clip(f"({', '.join(map(_brief, value[:4]))}{', …' * (len(value) > 4)})")
    if isinstance(value, np.ndarray) and value.size > 8:
        return f"{shape_text(value.shape)} {value.dtype}"
    return clip(format_value(value))


def _just_set(steps: list[vm.Step], index: int) -> dict[int, tuple[str, str]]:
    """Mark the registers that the last step set: an instruction's result, or a call's arguments."""
    now = steps[index]
    # After a return, the step that set a register is the call, some way back.
    last = next((step for step in reversed(steps[:index]) if step.depth <= now.depth), None)
    if last is None or last.depth < now.depth:
        return dict.fromkeys(now.registers if last else (), ("added", "just passed in"))
    number = getattr(last.function.code[last.pc], "dst", None)
    if number in last.registers:
        return {number: ("changed", f"was {_brief(last.registers[number])}")}
    return {} if number is None else {number: ("added", "just set")}


def _registers(now: vm.Step, just_set: Mapping[int, tuple[str, str]]) -> Panel:
    """Tabulate the registers of the innermost call."""
    read = [number for number in reads(now.function.code[now.pc]) if number in now.registers]
    states = {**just_set, **{n: ("marked", "") for n in read if n not in just_set}}
    shown = sorted(list(dict.fromkeys([*states, *reversed(now.registers)]))[:_REGISTERS])
    params = {i: clip(f"%{name}", 12) for i, name in enumerate(now.function.params)}
    cells = table(
        [[_brief(now.registers[number])] for number in shown],
        {(i, 0): states[number] for i, number in enumerate(shown) if number in states},
        index=[f"${number} {params.get(number, '')}".strip() for number in shown],
    )
    hidden = len(now.registers) - len(shown)
    note = f"Not shown: {plural(hidden, 'older register')}. Each shows at the steps that use it."
    return column(cells, Text(note, kind="small")) if hidden else cells


def _ending(last: vm.Step, count: int, error: Error | None) -> Panel:
    """Say how the run ended."""
    if error:
        return failure(error, "This instruction fails. ")
    if count > MAX_STEPS:
        return text(f"Stopped after {MAX_STEPS:,} steps. The program has not finished.", "bad")
    [result] = reads(last.function.code[last.pc])
    return text(f"`@main` returns `{_brief(last.registers[result])}`. That is the end.", "good")


def vm_step(
    program: vm.Executable | IRModule | Expr, /, *args: Any, inputs: Mapping[str, Any] | None = None
) -> View:
    """Step through a run on the VM: the bytecode, the next instruction and the registers.

    A module is compiled with the default passes. A run is cut off after 2,000 steps, and an
    instruction that fails is shown as the last step.
    """
    executable = program if isinstance(program, vm.Executable) else vm.compile(program)
    steps: list[vm.Step] = []
    error = None
    try:
        for each in islice(executable.trace(*args, inputs=inputs), MAX_STEPS + 1):
            steps.append(each)
    except Error as raised:
        if not steps:  # The inputs do not fit, so there is no run to show.
            raise
        error = raised
    ending, count = _ending(steps[-1], len(steps), error), min(len(steps), MAX_STEPS)
    code = {name: repr(function) for name, function in executable.functions.items()}
    height = min(_LINES, max(len(lines.splitlines()) for lines in code.values()))

    def draw(step: int) -> Panel:
        function, pc, _, depth = steps[step]
        last = step == count - 1
        within = f", {plural(depth, 'call')} deep" if depth else ""
        sentence = f"In `@{function.name}`{within}, the next instruction is `{function.code[pc]}`."
        if just_set := _just_set(steps, step):
            sentence += f" The last step set {', '.join(f'`${number}`' for number in just_set)}."
        state = "bad" if last and error else "current"
        bytecode = listing(code[function.name], {pc + 1: state}, height=height)
        registers = _registers(steps[step], just_set)
        both = row(bytecode, registers, titles=("Bytecode", "Registers"), widths=(4, 3))
        return column(text(sentence, lines=2), both, _LEGEND, *[ending] * last)

    return explore(draw, step=step_slider(count))
