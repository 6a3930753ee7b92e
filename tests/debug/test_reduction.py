import pytest

import minitvm as mt
from minitvm.debug import bisect, random_program, reduce
from minitvm.ir import traversal
from minitvm.networks import resnet18


def has(op):
    return lambda mod: any(traversal.calls(n, op) for f in mod.values() for n in mt.post_order(f))


def test_resnet_comes_down_to_the_calls_at_fault(calls, capsys):
    class DropReluAfterAdd(mt.ExprMutator):
        def visit_call(self, call):
            call = super().visit_call(call)
            dropped = call.op is mt.nn.relu and traversal.calls(call.args[0], mt.add)
            return call.args[0] if dropped else call

    small = reduce(resnet18(), lambda mod: not bisect(mod, DropReluAfterAdd).passed)
    assert calls(small) == 2
    assert not bisect(small, DropReluAfterAdd).passed
    assert capsys.readouterr() == ("", "")


def test_a_call_is_found_wherever_it_is_nested_and_every_try_is_well_typed(calls):
    def still_fails(mod):
        tried.append(mod)
        return has(mt.multiply)(mod)

    tried = []
    for mod in filter(has(mt.multiply), map(random_program, range(40))):
        small = reduce(mod, still_fails)
        assert (list(small), calls(small)) == (["main"], 1), small
    assert len(tried) > 50
    assert all(map(mt.infer_type, tried))


def test_a_test_with_fixed_inputs_keeps_the_parameters(calls):
    x = mt.var("x", shape=())

    def is_negative(mod):
        return mt.evaluate(mod, inputs={"x": 1.0}) < 0 and has(mt.negative)(mod)

    small = reduce(mt.tanh(-mt.exp(mt.abs(x))), is_negative)
    assert mt.structural_equal(small, mt.IRModule.from_expr(-x))


def test_a_program_that_does_not_fail_is_refused():
    with pytest.raises(mt.Error, match="nothing to reduce"):
        reduce(random_program(0), lambda mod: False)
