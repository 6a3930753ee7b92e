"""A learner's pass. A faulty one gives a wrong value or an error, and never ends the process."""

from contextlib import nullcontext
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.loops.scalars import Scalar, Var, convert
from minitvm.loops.statements import KINDS, Allocate, Stage

NUMBERS = np.arange(8, dtype="float32")


def with_rule(rule):
    return lambda kernel: loops.rewrite(kernel, lambda node, bounds: rule(node))


def on_stores(change):
    return with_rule(lambda node: change(node) if isinstance(node, loops.Store) else None)


def on_loops(change):
    return with_rule(lambda node: change(node) if isinstance(node, loops.For) else None)


def test_a_pass_changes_what_is_rendered(elementwise):
    def doubling(node):
        match node:
            case loops.Apply("*", args=(a, loops.Const(2))):
                return a + a

    kernel = elementwise(lambda A, i: A[i] * 2)
    code = loops.build(kernel, passes=[with_rule(doubling), *loops.default_passes()])
    assert "B[i] = t + t" in repr(code.loops) and "fmul" not in code.llvm
    assert code(NUMBERS).tolist() == code.loops.run(NUMBERS).tolist() == (NUMBERS * 2).tolist()


@pytest.mark.parametrize("others", [[], loops.default_passes()])
def test_bounds_are_checked_after_any_pass(others, elementwise):
    drop_guards = with_rule(lambda node: node.body if isinstance(node, loops.If) else None)
    far = on_stores(lambda store: replace(store, indices=(store.indices[0] + 10**9,)))
    for mistake in drop_guards, far:
        kernel = elementwise(lambda A, i: 1.0, ("split", "i", 3), ("vectorize", "i_inner"))
        with pytest.raises(mt.EvaluationError, match=r"B\[.*out of range"):
            loops.build(kernel, passes=[*others, mistake])(NUMBERS)


STRANGER, HUGE = loops.placeholder((8,), name="Z"), loops.placeholder((10**7,))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda kernel: None, "<lambda> made ill-formed loops. Expected a kernel, found None"),
        (lambda kernel: kernel.body, "<lambda> raised AttributeError"),
        (lambda kernel: replace(kernel, stages=()), "An output has no stage"),
        (lambda kernel: replace(kernel, stages=None), "ill-formed"),
        (lambda kernel: replace(kernel, inputs=()), "cannot change the inputs"),
        (lambda kernel: replace(kernel, stages=kernel.stages * 2), "has no array yet"),
        (lambda k: replace(k, stages=(Stage(k.inputs[0], []), *k.stages)), "has no array yet"),
        (with_rule(lambda node: 0 if isinstance(node, loops.Load) else None), "loops.const"),
        (on_stores(lambda store: store.value), "Expected a list"),
        (on_stores(lambda store: [None]), "Expected For.*found None"),
        (on_stores(lambda store: replace(store, value=1.0)), "loops.const, found 1.0"),
        (on_stores(lambda store: replace(store, value=loops.const(1))), "cannot hold index"),
        (on_stores(lambda store: replace(store, value=STRANGER[0])), "Z is read"),
        (on_stores(lambda store: replace(store, tensor=store.value.tensor)), "cannot write to A"),
        (on_stores(lambda store: replace(store, indices=())), "Expected 1 number"),
        (on_stores(lambda store: replace(store, indices=(0,))), "loops.const, found 0"),
        (on_stores(lambda store: replace(store, indices=3)), "ill-formed"),
        (on_stores(lambda store: replace(store, indices=(loops.const(0),))), "Each lane"),
        (on_stores(lambda store: loops.If(store.tensor[0] > 0, [store])), "its stage writes"),
        (on_stores(lambda store: [Allocate(HUGE), store]), "local arrays are past the limit"),
        (on_stores(lambda s: replace(s, value=loops.sum(s.value, Var("k", 2)))), "not for loops"),
        (
            on_stores(lambda s: replace(s, value=loops.Apply("+", dtype="float32", args=()))),
            "no operation `\\+` of 0 operands",
        ),
        (on_loops(lambda loop: loop.body), "i is used outside its loop"),
        (on_loops(lambda loop: replace(loop, body=[loop])), "i has two loops"),
        (on_loops(lambda loop: replace(loop, kind="unroll")), "kinds .*'unrolled'"),
        (on_loops(lambda loop: loops.For(Var("n", 2), "vectorized", [loop])), "inside a vector"),
        (on_loops(lambda loop: loops.For(Var("n", 2**60), "range", [loop])), "past the limit"),
        (on_loops(lambda loop: loops.For(Var("n", 10**6), "unrolled", [loop])), "past the limit"),
        (on_stores(lambda store: loops.const(1, np.float32)), "Unknown dtype"),
        (
            lambda k: loops.rewrite(k, lambda node, bounds: bounds.of(STRANGER[0])),
            "Only an integer",
        ),
        ("peel", "Expected a list of functions"),
    ],
)
def test_a_mistake_is_named(mistake, message, elementwise):
    with pytest.raises(mt.Error, match=message):
        loops.build(elementwise(lambda A, i: A[i], ("vectorize", "i")), passes=[mistake])


@pytest.mark.parametrize(
    ("names", "message"),
    [("ij", "Only one loop"), ("k", "outside its stage's parallel loop"), ("i", ""), ("j", "")],
)
def test_threads_get_only_loops_that_they_can_share(names, message, product):
    share = on_loops(
        lambda loop: replace(loop, kind="parallel") if loop.var.name in names else None
    )
    a, b = np.ones((3, 5), "float32"), np.ones((5, 10), "float32")
    with pytest.raises(mt.Error, match=message) if message else nullcontext():
        code = loops.build(product(("reorder", "k", "j")), passes=[share], threads=2)
        np.testing.assert_array_equal(code(a, b), a @ b)


def test_a_loop_can_be_written_out_by_hand(elementwise, after):
    def step(loop, n):
        return loops.rewrite(loop.body, lambda x, _: loops.const(n) if x is loop.var else None)

    write_out = on_loops(lambda loop: [x for n in range(loop.var.extent) for x in step(loop, n)])
    assert after(elementwise(lambda A, i: A[i], size=2), write_out) == [
        "B[0] = A[0]",
        "B[1] = A[1]",
    ]


@pytest.mark.parametrize("loop_pass", loops.default_passes())
def test_a_loop_pass_is_not_for_a_graph(loop_pass):
    with pytest.raises(mt.Error, match="A loop pass is for"):
        mt.vm.compile(-mt.var("x", shape=(2,)), [loop_pass], target="llvm")


def test_a_kernel_that_was_changed_by_hand_is_verified_too(elementwise):
    kernel = on_loops(lambda loop: loop.body)(elementwise(lambda A, i: A[i]))
    with pytest.raises(mt.Error, match="This kernel has ill-formed loops"):
        loops.build(kernel)


def mutation(pick):
    seen = []

    def rule(node):
        if isinstance(node, Scalar):
            seen.append(node)
            other = pick.choice([x for x in seen if x.dtype == node.dtype])
            if pick.random() > 0.04 or node.dtype == "bool":
                return None
            strange = convert(pick.choice(seen), node.dtype)
            return pick.choice([other, node + 1, node - 70, node * 1000, -node, strange])
        if pick.random() > 0.1:
            return None
        if isinstance(node, loops.For):
            return replace(node, kind=pick.choice(KINDS))
        return pick.choice([[], [node, node], getattr(node, "body", node)])

    return with_rule(rule)


def test_random_mistakes_never_end_the_process(product):
    steps = [("split", "j", 4), ("split", "i", 2)]
    steps += [("reorder", "j_outer", "k", "i_inner", "j_inner"), ("vectorize", "j_inner")]
    outcomes = set()
    for seed in range(150):
        pick = Random(seed)
        divide = pick.choice([lambda a, b: a * b, lambda a, b: a // b])
        kernel = product(*steps, *[("pack", "B")][: seed % 2], dtype="int32", term=divide)
        args = [np.random.default_rng(0).integers(1, 9, x.shape, "int32") for x in kernel.inputs]
        try:
            code = loops.build(kernel, passes=[mutation(pick), *loops.default_passes()], threads=2)
            code(*args)
            outcomes.add("ran")
        except mt.Error as error:
            outcomes.add(type(error))
    assert outcomes >= {"ran", mt.Error, mt.EvaluationError}
