import dataclasses

import pytest

import minitvm as mt
from minitvm import views
from minitvm.vm import bytecode

COUNTDOWN = """
def @down(%n: int32) -> int32 { if (equal(%n, 0)) { 7 } else { @down(subtract(%n, 1)) } }
def @main(%n: int32) { @down(%n) }
"""


def frames(view):
    return [view.move(**position).summary() for position in view.positions()]


def test_each_step_shows_the_instruction_and_the_registers(x):
    executable = mt.vm.compile(mt.negative(x) * x, passes=[])
    first, second, last = frames(views.vm_step(executable, [1.0, 2.0]))
    assert "next instruction is `$1 = invoke_packed negative($0)`" in first
    assert "$0 %x | [1, 2] [marked]" in first
    assert (
        "▶    1  $2 = invoke_packed multiply" in second
        and "$1 | [-1, -2] [added: just set]" in second
    )
    assert "The last step set `$1`." in second and "The last step" not in first
    assert "returns `[-1, -4]`" in last


def test_there_is_a_step_for_each_instruction_of_each_call():
    mod = mt.parse(COUNTDOWN)
    told = frames(views.vm_step(mod, inputs={"n": 2}))
    assert len(told) == len(list(mt.vm.compile(mod).trace(2)))
    assert any("3 calls deep" in frame for frame in told)
    assert not any("[changed" in frame for frame in told)
    assert "$0 %n | 2 [added: just passed in]" in told[1]
    assert "The last step set `$1`." in told[-1]
    assert "returns `7`" in told[-1]


def with_code(x, *code):
    executable = mt.vm.compile(mt.Function([x], x))
    main = dataclasses.replace(executable.functions["main"], code=list(code))
    return dataclasses.replace(executable, functions={"main": main})


def test_an_overwritten_register_shows_what_it_held(x):
    executable = with_code(x, bytecode.LoadConst(0, mt.const([5.0, 6.0]).data), bytecode.Ret(0))
    assert "[5, 6] [changed: was [1, 2]]" in frames(views.vm_step(executable, [1.0, 2.0]))[-1]


def test_a_register_that_is_set_to_what_it_held_is_marked_too(x):
    executable = with_code(x, bytecode.Move(0, 0), bytecode.Ret(0))
    assert "[changed: was [1, 2]]" in frames(views.vm_step(executable, [1.0, 2.0]))[-1]


def test_a_failing_instruction_is_the_last_step(x):
    [only] = frames(views.vm_step(with_code(x, bytecode.Ret(9)), [1.0, 2.0]))
    assert "✗    0  ret $9" in only and "holds nothing" in only


def test_an_endless_program_is_cut_off(x):
    view = views.vm_step(with_code(x, bytecode.Goto(0)), [1.0, 2.0])
    assert len(view.positions()) == 2_000
    assert "Stopped after 2,000 steps" in view.move(step=1_999).summary()


def test_inputs_that_do_not_fit_are_an_error(x):
    with pytest.raises(mt.EvaluationError, match="%x"):
        views.vm_step(mt.exp(x), [1.0, 2.0, 3.0])
