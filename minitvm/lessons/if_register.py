"""Lesson 17: an `if` leaves its result in a register that belongs to another value (TVM #5040)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import cycle, product
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import debug, views, vm
from minitvm.debug.report import show
from minitvm.ir.scopes import Block
from minitvm.lessons.checker import Budget, Check, Pin, Wrong, compare, require
from minitvm.lessons.checker.exercise import CHECK_STEPS
from minitvm.lessons.questions import ask
from minitvm.text.values import format_value
from minitvm.vm import bytecode
from minitvm.vm.bytecode import Goto, GotoUnless, Instruction, LoadConst, Move, Ret


class before(vm.Compiler):
    """The false branch moves its value to wherever the true branch would have left its own."""

    def compile_if(self, cond: int, true_block: Block, false_block: Block) -> int:
        to_false = self.emit(GotoUnless(cond, -1))
        result = self.compile_block(true_block)
        to_end = self.emit(Goto(-1))
        self.code[to_false] = GotoUnless(cond, len(self.code))
        self.emit(Move(result, self.compile_block(false_block)))
        self.code[to_end] = Goto(len(self.code))
        return result


after = vm.Compiler
"""The built-in compiler has the fix."""


def _with_result_in(choose: Callable[[vm.Compiler, int, int, int], int]) -> type[vm.Compiler]:
    """Make a compiler whose `if` leaves its value in `choose(compiler, cond, true, false)`."""

    class HalfFixed(vm.Compiler):
        def compile_if(self, cond: int, true_block: Block, false_block: Block) -> int:
            right = super().compile_if(cond, true_block, false_block)
            moves = {
                i: x for i, x in enumerate(self.code) if isinstance(x, Move) and x.dst == right
            }
            result = choose(self, cond, *[move.src for move in moves.values()])
            for pc, move in moves.items():
                self.code[pc] = Move(result, move.src)
            return result

    return HalfFixed


_FAULTY = {
    "the original": before,
    "one that borrows the false branch's register instead": _with_result_in(
        lambda _, cond, true, false: false
    ),
    "one that borrows any register but a parameter's": _with_result_in(
        lambda self, cond, true, false: self.new_register() if true < len(self.params) else true
    ),
    "one that borrows the condition's register": _with_result_in(lambda _, cond, true, false: cond),
    "one that keeps a single spare register for every `if`": _with_result_in(lambda *_: 1_000_000),
}


predict = ask(
    "We keep `%c` false. Which change to the program makes the VM give the right result?",
    {
        "Make the false branch `negative(%b)`": "The right result is then −9, and the VM gives "
        "−20. So it does not matter what the false branch computes.",
        "Make the true branch `negative(%a)`": "Yes, although that branch does not even run! So "
        "the fault must lie in how the `if` is compiled, and not in what a branch computes.",
        "Swap the operands: `add(%a, %r)`": "The VM still gives 20. Both operands are read after "
        "the `if` has finished, so their order makes no difference.",
    },
)


def investigate(programs: dict[str, mt.IRModule], *args: Any) -> views.View:
    """Step through a program that takes a condition and then `args`, with either compiler."""

    @cache
    def stepper(program: str, mended: bool, cond: bool) -> views.View:
        executable = (after if mended else before)().compile(programs[program])
        return views.vm_step(executable, cond, *args)

    def steps(program: str, mended: bool, cond: bool) -> range:
        return range(len(stepper(program, mended, cond).positions()))

    def draw(program: str, mended: bool, cond: bool, step: int) -> views.Panel:
        right = format_value(mt.evaluate(programs[program], cond, *args))
        machine = stepper(program, mended, cond).move(step=step)
        return views.column(machine, f"The interpreter gives `{right}`.")

    return views.explore(
        draw,
        program=views.choice("Program", list(programs)),
        mended=views.checkbox("Mended compiler"),
        cond=views.checkbox("%c is true"),
        step=views.slider("Step", steps, 2),
    )


read_source = ask(
    "The parameter `%x` has the type `Tensor[(?), float32]`, and is in `$0`. What do these "
    "lines do for `let %y: Tensor[(3), float32] = %x`?",
    {
        "They emit nothing, and `%y` is in `$0`": "That is what happens when the two types are "
        "the same. Here one has a `?` and the other a 3, so the last line runs.",
        "They emit a check, and `%y` is in `$0`": "Yes. The types differ, so the machine must "
        "check that the `?` is really 3. A check only reads its register, so `%x` and `%y` can "
        "safely be aliases.",
        "They emit a check, and `%y` is in a new register": "There is a check, but nothing here "
        "calls `new_register`. The variable is given the register of its value.",
    },
)


def _judge(compiler: type[vm.Compiler], case: tuple[Any, ...], passes: Any = None) -> None:
    require(case and isinstance(case[0], mt.IRModule), "A case is a module, then its inputs.")
    program, *args = case
    expected, executable = mt.evaluate(program, *args), compiler().compile(program, passes)
    for function in executable.functions.values():
        targets = [each.target for each in function.code if isinstance(each, Goto | GotoUnless)]
        lands = all(target in range(len(function.code)) for target in targets)
        require(lands, "A jump leads to no instruction.", bytecode=executable)
    try:
        actual = executable.run(*args)
    except mt.EvaluationError as error:
        panels = {"Bytecode": show(executable), "Error": str(error).partition("\n")[0]}
        advice = "Follow the jumps. The chosen branch must run, and the other must not."
        raise Wrong("The VM fails, where the interpreter does not.", panels, advice) from error
    evidence = {"bytecode": executable, "interpreter": expected, "machine": actual}
    require(debug.same_value(expected, actual), "The VM and the interpreter disagree.", **evidence)


def _judge_fix(compiler: type[vm.Compiler], case: tuple[Any, ...]) -> None:
    _judge(compiler, case)
    _judge(compiler, case, passes=[])  # The passes tidy some awkward branches away.


def _show(case: tuple[Any, ...]) -> str:
    return f"{show(case[0])}\non {show(case[1:])}"


_PROGRAMS = [
    mt.parse(f"def @main(%c: bool, %a: int32, %b: int32) {{ {body} }}")
    for body in [
        "let %r = if (%c) { %a } else { %b }; add(%r, %a)",
        "let %r = if (%c) { %a } else { %b }; add(%r, %b)",
        "let %n = negative(%a); let %r = if (%c) { %n } else { %b }; add(%r, %n)",
        "let %r = if (%c) { %a } else { %b }; let %s = if (%c) { %b } else { %a }; (%r, %s, %c)",
        "let %r = if (%c) { let %n = negative(%b); %a } else { %b }; add(%r, %a)",
        "let %r = if (less(%a, %b)) { if (%c) { %a } else { 5 } } else { %b }; (%r, %a, %b)",
        'if (%c) { %a } else { divide(%a, cast(equal(%c, False), dtype="int32")) }',
        'if (%c) { divide(%a, cast(%c, dtype="int32")) } else { %b }',
        "let %r = if (%c) { %a } else { let %n = negative(%a); %b }; add(%r, %b)",
        "let %r = if (%c) { 5 } else { if (less(%a, %b)) { %a } else { %b } }; (%r, %a, %b)",
        "let %r = if (%c) { less(%a, %b) } else { %c }; (if (%r) { %a } else { %a }, %r, %c)",
        "let %t = (%a, %b); let %r = if (%c) { %t } else { (%b, %a) }; (%r, %t)",
    ]
]
_CALLS = """
def @total(%n: int32) -> int32 { if (less(0, %n)) { add(%n, @total(subtract(%n, 1))) } else { %n } }
def @minus(%n: int32) -> int32 { negative(%n) }
def @main(%c: bool, %a: int32, %b: int32) { let %f = if (%c) { @total } else { @minus }; %f(%a) }
"""
_PROGRAMS.append(mt.parse(_CALLS))

check_pin = Pin(
    "if_register.pin", "cases", _judge, after, _FAULTY, kind=list[tuple[Any, ...]], show=_show
)
check = Check(
    "if_register.fix",
    "IfCompiler",
    _judge_fix,
    [(mod, cond, *ab) for ab in [(1, 10), (3, 2)] for mod in _PROGRAMS for cond in (False, True)],
    debug.programs(["inputs", "let", "if"]).map(lambda mod: (mod, *debug.random_inputs(mod))),
    examples=20,
    kind=type[vm.Compiler],
    show=_show,
)


def _overwrites_seen(function: vm.VMFunction) -> list[int]:
    """Watch the real machine. Each jump tests a parameter of its own, so every path can be run."""
    # What is written makes no difference, so a load can stand for any instruction that writes.
    code: list[Instruction] = [
        LoadConst(x.dst, np.array(0)) if hasattr(x, "dst") else x for x in function.code
    ]
    mod = mt.IRModule({"main": function.source})
    executable = vm.Executable({"main": replace(function, code=code)}, mod)
    seen = set()
    for flags in product([False, True], repeat=4):
        args = [flag for flag, _ in zip(cycle(flags), function.params)]
        for _, pc, registers, _ in executable.trace(*args):
            if getattr(code[pc], "dst", None) in registers:
                seen.add(pc)
    return sorted(seen)


# This allows n⁴ steps for n instructions. A walk along every path takes far more.
_STEPS_FOR_MANY_PATHS = 20_000_000


def _judge_verifier(candidate: Any, function: vm.VMFunction) -> None:
    expected = _overwrites_seen(function)
    steps = _STEPS_FOR_MANY_PATHS if len(function.code) > 50 else CHECK_STEPS
    found = Budget(steps).run(candidate, function)
    found = sorted(found) if isinstance(found, list | tuple | set) else found
    compare(expected, found, "These are not the instructions that overwrite a register.")


def _bytecode(code: list[Instruction], flags: int = 4) -> vm.VMFunction:
    """Make a function of bools from code that lacks only its `ret`."""
    params = tuple(mt.var(f"c{i}", shape=(), dtype="bool") for i in range(flags))
    return vm.VMFunction("main", params, [*code, Ret(0)], mt.Function(params, params[0]))


def _random_code(numbers: list[tuple[int, int]]) -> vm.VMFunction:
    """Make loads and forward jumps, of which at most four test a condition."""
    code: list[Instruction] = []
    conds = [3, 2, 1, 0]
    for pc, (choice, n) in enumerate(numbers):
        target = min(pc + 1 + n, len(numbers))
        jump = GotoUnless(conds.pop(), target) if choice == 1 and conds else Goto(target)
        code.append(jump if choice in (1, 2) else LoadConst(4 + n, np.array(pc)))
    return _bytecode(code)


def _many_paths() -> vm.VMFunction:
    """Make 30 branches. The two faults need opposite ways to be taken at the first two."""
    code: list[Instruction] = [GotoUnless(0, 2), Goto(3), Move(30, 0)]
    for cond in range(1, 30):
        code += [GotoUnless(cond, len(code) + 2), Move(30 + cond, 0)]
    return _bytecode([*code, Move(30, 0), Move(31, 0)], 30)


_LOAD = LoadConst(40, np.array(7))
_FLAG = mt.var("flag", shape=(), dtype="bool")
_OTHER_INSTRUCTIONS: list[Instruction] = [
    bytecode.Check(0, _FLAG),
    bytecode.AllocTuple(1, (0, 0)),
    bytecode.GetField(2, 1, 0),
    bytecode.InvokePacked(3, mt.equal(_FLAG, _FLAG), (0, 2)),
    bytecode.Invoke(4, "f", (3,)),
    bytecode.AllocClosure(5, "f"),
    bytecode.InvokeClosure(6, 5, (4,)),
]
check_transfer = Check(
    "if_register.transfer",
    "overwrites",
    _judge_verifier,
    [
        _bytecode([_LOAD, _LOAD], 1),
        _bytecode([GotoUnless(0, 2), Goto(3), Move(1, 2)], 3),
        _bytecode([GotoUnless(0, 3), _LOAD, Goto(4), _LOAD], 1),
        _bytecode([GotoUnless(0, 2), _LOAD, _LOAD], 1),
        _bytecode([GotoUnless(0, 3), _LOAD, Goto(4), replace(_LOAD, dst=41), _LOAD], 1),
        _bytecode([_LOAD, Goto(3), _LOAD], 1),
        _bytecode([GotoUnless(0, 3), _LOAD, Ret(40), _LOAD], 1),
        _bytecode([Move(0, 1), Move(1, 1), Move(2, 0)], 2),
        _bytecode([_LOAD, _LOAD, _LOAD], 1),
        _bytecode([Goto(3), _LOAD, Goto(3), _LOAD], 1),
        _bytecode([Ret(0), _LOAD, _LOAD], 1),
        _bytecode([_LOAD, GotoUnless(0, 3), Ret(0), _LOAD], 1),
        _bytecode([GotoUnless(0, 3), GotoUnless(1, 3), _LOAD, GotoUnless(2, 4), _LOAD], 3),
        _bytecode([GotoUnless(0, 5), GotoUnless(1, 4), _LOAD, Goto(5), Move(2, 0), _LOAD], 2),
        _bytecode(_OTHER_INSTRUCTIONS * 2, 1),
        _many_paths(),
    ],
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), max_size=12).map(_random_code),
    examples=40,
)
