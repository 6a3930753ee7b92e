import pytest

import minitvm as mt
from minitvm.debug import FEATURES, bisect, fuzz, random_program
from minitvm.debug.variation import variation


def test_a_faulty_pass_gets_a_reduced_counterexample(swap_subtract, calls):
    finding = fuzz(swap_subtract)
    assert (finding.culprit, finding.symptom, calls(finding.program)) == (
        "SwapSubtract",
        "value",
        1,
    )
    assert not bisect(finding.program, swap_subtract).passed
    assert str(finding) == str(fuzz(swap_subtract))


def test_a_fault_that_needs_sharing_is_found(calls):
    class Forgetful(mt.ExprMutator):
        def visit(self, expr):
            self.memo_map.clear()
            return super().visit(expr)

        def visit_let(self, let):
            return mt.Let(let.var, self.visit(let.value), self.visit(let.body))

    finding = fuzz(Forgetful, features=["let"])
    assert finding.symptom == "ill formed"
    assert calls(finding.program) <= 1


def test_a_right_pass_gets_none():
    finding = fuzz(mt.transform.FoldConstant, count=10)
    assert (finding.passed, finding.program) == (True, None)
    headline, covered = str(finding).splitlines()
    assert headline == "✓ No fault found on 10 random programs."
    assert covered.startswith("`FoldConstant` was tested on the ")


class DropLogOfSqrtOfAbs(mt.ExprMutator):
    """Wrong, on a pattern that seldom arises by chance."""

    def visit_call(self, call):
        match call := super().visit_call(call):
            case mt.Call(mt.log, [mt.Call(mt.sqrt, [mt.Call(mt.abs) as inner])]):
                return mt.log(inner)
        return call


def test_a_pattern_that_never_arose_earns_no_tick():
    finding = fuzz(DropLogOfSqrtOfAbs, count=10)
    assert (finding.passed, finding.conclusive) == (True, False)
    assert str(finding).startswith("⚠ Nothing was tested") and "start=" in str(finding)


def test_pieces_of_a_program_show_a_fault_that_the_whole_hides(calls):
    x = mt.var("x", shape=(3,))
    hidden = mt.log(mt.sqrt(mt.abs(x))) * mt.const(0.0)
    assert bisect(hidden, DropLogOfSqrtOfAbs).passed
    finding = fuzz(DropLogOfSqrtOfAbs, start=hidden)
    assert (finding.symptom, calls(finding.program)) == ("value", 3)


@pytest.mark.parametrize("seed", range(40))
def test_a_variation_is_well_typed(seed):
    mod = variation(random_program(seed), seed, FEATURES)
    assert mod["main"] in mt.infer_type(mod)
