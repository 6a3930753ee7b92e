"""Nothing recurses along a chain, or walks a DAG as a tree. benchmarks/ has the timings."""

import sys

import pytest

import minitvm as mt
from minitvm import transform

PASSES = [getattr(transform, name) for name in transform.__all__]
PASSES = [
    p for p in PASSES if hasattr(p, "run") and p not in (transform.Pass, transform.Sequential)
]
x = mt.var("x", dtype="int32")


def calls(length):
    expr = x
    for _ in range(length):
        expr = expr + x
    return expr


def lets(length):
    variables = [x] + [mt.var("v") for _ in range(length)]
    expr = variables[-1]
    for i in range(length, 0, -1):
        expr = mt.Let(variables[i], variables[i - 1] + x, expr)
    return expr


def shared(times, expr=x):
    """Add `x` so many times, in a way that uses each sum three times over."""
    for _ in range(times):
        expr = expr + expr - expr + x
    return expr


@pytest.fixture(autouse=True)
def recursion_limit_is_left_alone(monkeypatch):
    monkeypatch.setattr(sys, "setrecursionlimit", lambda limit: pytest.fail("limit changed"))


@pytest.mark.parametrize("chain", [calls, lets])
def test_100_000_links_are_printed_parsed_run_and_freed(chain):
    assert mt.evaluate(mt.parse(chain(100_000).astext()), 1) == 100_001


@pytest.mark.parametrize(
    ("expr", "value"),
    [(lambda: calls(3000), 3001), (lambda: lets(3000), 3001), (lambda: shared(200), 201)],
    ids=["calls", "lets", "shared"],
)
def test_every_stage_takes_long_chains_and_heavy_sharing(expr, value):
    mod = mt.IRModule.from_expr(expr())
    assert len(PASSES) == 13
    for each in PASSES:
        assert mt.evaluate(each()(mod), 1) == value
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    assert mt.vm.compile(mod).run(1) == value
    assert len(repr(mod["main"])) == 2003


def test_deeply_nested_calls_parse():
    assert mt.evaluate(mt.parse("negative(" * 5000 + "1" + ")" * 5000)) == 1


def test_an_error_in_a_heavily_shared_program_is_short():
    with pytest.raises(mt.TypeCheckError) as caught:
        mt.infer_type(shared(200) + mt.const(1.0))
    assert len(str(caught.value)) < 300


def test_a_type_that_doubles_is_refused():
    expr = x
    for _ in range(200):
        expr = mt.Tuple([expr, expr])
    with pytest.raises(mt.TypeCheckError, match="past the limit"):
        mt.infer_type(expr)


def test_nesting_works_up_to_its_limit():
    def nested(depth):
        expr = x
        for _ in range(depth):
            expr = mt.If(mt.const(True), expr, x)
        return mt.IRModule.from_expr(expr)

    mod = mt.parse(nested(99).astext())
    assert mt.evaluate(mod, 3) == mt.vm.compile(mod).run(3) == 3
    for use in mt.IRModule.astext, mt.vm.compile, lambda mod: mt.evaluate(mod, 3):
        with pytest.raises(mt.Error, match="nest past the limit of 100"):
            use(nested(5000))
