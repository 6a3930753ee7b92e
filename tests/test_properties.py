"""What the compiler must do for every well-typed program, tried on seeded random ones."""

from random import Random

import pytest

import minitvm as mt
from minitvm import transform
from minitvm.debug import FEATURES, bisect, random_inputs, random_program, same_value

PASSES = [
    transform.DeadCodeElimination,
    transform.EliminateCommonSubexpr,
    transform.FoldConstant,
    transform.FuseOps,
    transform.InlinePrimitives,
    transform.LambdaLift,
    transform.RemoveUnusedFunctions,
    transform.SimplifyExpr,
    transform.SimplifyInference,
    transform.SimplifyInferenceSafely,
    transform.ToANormalForm,
]
# A few features at a time meet each other more often than all of them at once do.
MIXES = [
    FEATURES,
    ["let", "if", "closures", "tuples"],
    ["let", "primitives", "globals", "recursion", "closures"],
    ["annotations", "unknown", "closures", "primitives", "globals", "recursion"],
    ["hazards", "constants", "duplicates", "unknown", "if"],
    ["unknown", "constants", "duplicates", "chains", "layers", "shapes", "dtypes"],
]


@pytest.fixture(scope="module")
def mods():
    return [random_program(seed, MIXES[seed % len(MIXES)]) for seed in range(150)]


@pytest.mark.parametrize("a_pass", PASSES)
def test_a_pass_keeps_type_value_and_well_formedness_and_spares_its_input(a_pass, mods):
    changed = 0
    for mod in mods:
        text = mod.astext()
        finding = bisect(mod, a_pass)
        assert finding.passed, finding
        changed += not mt.structural_equal(mod, a_pass()(mod))
        assert mod.astext() == text
    assert changed >= 5, "The programs give this pass too little to do."


@pytest.mark.parametrize("a_pass", PASSES)
def test_a_pass_keeps_the_very_type_with_every_question_mark(a_pass, mods):
    for mod in mods:
        after = a_pass()(mod)
        assert mt.infer_type(after)[after["main"]] == mt.infer_type(mod)[mod["main"]], mod


def test_the_passes_work_in_any_order(mods):
    for seed, mod in enumerate(mods[:50]):
        finding = bisect(mod, Random(seed).sample(PASSES, len(PASSES)))
        assert finding.passed, finding


@pytest.mark.parametrize("passes", [None, []], ids=["default passes", "no passes"])
def test_the_executors_agree(passes, mods):
    for seed, mod in enumerate(mods):
        args = random_inputs(mod, seed)
        assert same_value(mt.evaluate(mod, *args), mt.vm.compile(mod, passes).run(*args)), mod


@pytest.mark.parametrize("passes", [[], [transform.FuseOps(), transform.LambdaLift()]])
def test_parsing_what_was_printed_gives_an_equal_program(passes, mods):
    for mod in map(transform.Sequential(passes), mods):
        assert mt.structural_equal(mt.parse(mod.astext()), mod), mod
