"""Any legal schedule gives the plain one's result, in the checked run and as machine code."""

import json
import re
from contextlib import suppress
from random import Random

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.loops import lowering
from minitvm.loops.scalars import limits

SIZES = [0, 1, 2, 3, 5, 7, 9, 17]


def product(m, n, depth, dtype):
    A, B = loops.placeholder((m, depth), dtype, "A"), loops.placeholder((depth, n), dtype, "B")
    k = loops.reduce_axis(depth)
    C = loops.compute((m, n), lambda i, j: loops.maximum(loops.sum(A[i, k] * B[k, j], k), -3) + j)
    return C, [A, B], lambda a, b: np.maximum(a @ b, -3) + np.arange(n, dtype=dtype)


def padded_window(m, n, size, dtype):
    A, k = loops.placeholder((m, n), dtype, "A"), loops.reduce_axis(size)

    def element(i, j):
        x = 2 * j + k - 1
        return loops.sum(loops.if_then_else((x >= 0) & (x < n), A[i, x], 1), k)

    def expected(a):
        wide = np.pad(a, [(0, 0), (1, n + size)], constant_values=1)
        return sum((wide[:, s : s + 2 * n : 2] for s in range(size)), np.zeros((m, n), dtype))

    return loops.compute((m, n), element), [A], expected


def rotated_transpose(m, n, shift, dtype):
    A = loops.placeholder((n, m), dtype, "A")
    C = loops.compute((m, n), lambda i, j: A[(j - shift) % (n or 1), m - 1 - i])
    return C, [A], lambda a: np.roll(a, shift, 0).T[::-1]


def two_reductions(m, n, depth, dtype):
    A = loops.placeholder((m, depth, n), dtype, "A")
    p, q = loops.reduce_axis(depth, "p"), loops.reduce_axis(n, "q")
    C = loops.compute((m,), lambda i: loops.max(A[i, p, q] - q, [p, q]))
    least = -np.inf if "float" in dtype else np.iinfo(dtype).min
    return C, [A], lambda a: (a - np.arange(n, dtype=dtype)).max((1, 2), initial=least)


def random_schedule(tensor, inputs, pick):
    schedule = loops.Schedule(tensor)
    for _ in range(pick.randint(0, 3)):
        schedule = schedule.split(pick.choice(schedule.names), pick.choice([1, 2, 3, 4, 16]))
    schedule = schedule.reorder(*pick.sample(schedule.names, len(schedule.names)))
    steps = [("vectorize", schedule.names[-1]), ("pack", pick.choice(inputs))]
    steps += [(step, pick.choice(schedule.names)) for step in ("unroll", "parallel")]
    for step, argument in steps:
        with suppress(mt.Error):
            schedule = getattr(schedule, step)(argument) if pick.random() < 0.6 else schedule
    return schedule


@pytest.mark.parametrize("make", [product, padded_window, rotated_transpose, two_reductions])
def test_any_legal_schedule_gives_the_same_result(make, cpu):
    kinds = set()
    for seed in range(25):
        pick = Random(f"{cpu} {seed}")
        dtype = pick.choice(["float32", "float64", "int32", "int8"])
        tensor, inputs, expected = make(*pick.choices(SIZES, k=3), dtype)
        schedule = random_schedule(tensor, inputs, pick)
        kinds |= {loop.kind for loop in schedule.loops}
        kernel = loops.lower(schedule, inputs)
        args = [np.random.default_rng(seed).integers(-4, 5, x.shape).astype(dtype) for x in inputs]
        code = loops.build(kernel, threads=pick.choice([1, 3]))
        some = [each for each in loops.default_passes() if pick.random() < 0.5]
        for run in kernel.run, code, code.loops.run, loops.build(kernel, passes=some[::-1]):
            np.testing.assert_array_equal(run(*args), expected(*args), repr(schedule), strict=True)
    assert kinds == {"range", "unrolled", "vectorized", "parallel"}


C, INPUTS, _ = product(512, 512, 512, "float32")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda s: s.split("jj", 2), "no loop 'jj'.*Did you mean j"),
        (lambda s: s.split("j", 0), "from 1 up"),
        (lambda s: s.split("j", 2.5), "from 1 up"),
        (lambda s: s.split("j", 4).split("j", 2), "no loop 'j'.* has been split"),
        (lambda s: s.reorder("i", "i"), "at most once"),
        (lambda s: s.reorder(["i", "j"]), "no loop"),
        (lambda s: s.replay([("tile", "i")]), "Expected a step.*found \\('tile'"),
        (lambda s: s.replay(("split", "i", 2)), "Expected a step.*found 'split'"),
        (lambda s: s.replay([("split", "i")]), "Expected a step"),
        (lambda s: s.replay(None), "Expected a step"),
        (lambda s: s.parallel("k"), "it is a reduction"),
        (lambda s: s.vectorize("j"), "innermost"),
        (lambda s: s.reorder("k", "j").vectorize("j").reorder("j", "k"), "innermost"),
        (lambda s: s.parallel("i").parallel("j"), "Only one loop"),
        (lambda s: s.parallel("i").split("i", 2), "parallel already"),
        (lambda s: s.unroll("k"), "512 steps.*limit of 256"),
        (lambda s: s.split("i", 4).unroll("i_inner").reorder("k", "j").vectorize("j"), "1,024"),
        (lambda s: s.reorder("k", "i", "j"), "tile.*limit of 65,536"),
        (lambda s: s.pack("Z"), "reads only"),
    ],
)
def test_an_illegal_step_is_refused_with_its_reason(steps, message):
    with pytest.raises(mt.Error, match=message):
        steps(loops.Schedule(C))


def test_a_step_leaves_the_old_schedule_alone():
    plain = loops.Schedule(C)
    assert plain.split("j", 16).reorder("k", "j_inner").names == ["i", "j_outer", "k", "j_inner"]
    assert (plain.names, plain.steps) == (["i", "j", "k"], ())


def test_steps_are_plain_data():
    schedule = loops.Schedule(C).split("k", np.int64(8)).vectorize("k_inner").pack(INPUTS[1])
    assert schedule.steps == (("split", "k", 8), ("vectorize", "k_inner"), ("pack", "B"))
    assert repr(schedule) == 'loops.Schedule(result).split("k", 8).vectorize("k_inner").pack("B")'


@pytest.mark.parametrize("make", [product, padded_window, rotated_transpose, two_reductions])
def test_a_schedule_comes_back_from_its_steps_and_from_its_text(make):
    for seed in range(25):
        tensor, inputs, _ = make(5, 7, 3, "float32")
        schedule = random_schedule(tensor, inputs, Random(seed))
        replayed = loops.Schedule(tensor).replay(json.loads(json.dumps(schedule.steps)))
        for again in replayed, eval(repr(schedule), {"loops": loops, "result": tensor}):
            assert again.steps == schedule.steps
            assert repr(loops.lower(again, inputs)) == repr(loops.lower(schedule, inputs))


def test_a_step_tells_tensors_of_one_name_apart_and_keeps_odd_names_as_text():
    a, b = loops.placeholder((4,)), loops.placeholder((4,))
    tensor = loops.compute((4,), lambda i: a[i] + b[i], "x) + (", axes=['"); 1 / 0 #\n'])
    schedule = loops.Schedule(tensor).pack(b).unroll(tensor.axes[0].name)
    assert eval(repr(schedule), {"loops": loops, "x": tensor}).packed == [b]


@pytest.mark.parametrize("lanes", [1, 2, 3, 8, 21, 100])
def test_a_vectorized_reduction_has_a_partial_sum_for_each_lane(lanes, cpu):
    for depth, dtype in (0, "int32"), (1, "int8"), (50, "float32"), (130, "int32"):
        A, k = loops.placeholder((3, depth), dtype, "A"), loops.reduce_axis(depth)
        a = np.random.default_rng(0).integers(-9, 0, A.shape).astype(dtype)
        for combine, expected in [
            (loops.sum, a.sum(1, dtype)),
            (loops.max, a.max(1, initial=limits(dtype)[0])),
        ]:
            tensor = loops.compute((3,), lambda i: combine(A[i, k], k))  # noqa: B023
            kernel = loops.lower(loops.Schedule(tensor).split("k", lanes).vectorize("k_inner"), [A])
            assert f"total = empty(({max(min(lanes, depth), 1)},)" in repr(kernel)
            for run in kernel.run, loops.build(kernel):
                np.testing.assert_array_equal(run(a), expected, strict=True)


def test_a_long_vectorized_sum_keeps_its_small_terms():
    A, k = loops.placeholder((3_000_001,)), loops.reduce_axis(3_000_001)
    total = loops.compute((), lambda: loops.sum(A[k], k))
    kernel = loops.lower(loops.Schedule(total).split("k", 4).vectorize("k_inner"), [A])
    assert loops.build(kernel)(np.full(A.shape, 0.1, "float32")) == pytest.approx(300_000.1, 1e-4)


def test_the_tile_is_cleared_reduced_and_stored():
    tensor, inputs, _ = product(2, 6, 3, "float32")
    schedule = loops.Schedule(tensor).split("j", 4).reorder("k", "j_inner").vectorize("j_inner")
    lines = [line.strip() for line in repr(loops.lower(schedule.pack("B"), inputs)).splitlines()]
    assert "B_packed[j_outer, k, j_inner] = B[k, j_outer * 4 + j_inner]" in lines
    assert 'total = empty((4,), "float32", name="total")' in lines
    assert "total[j_inner] = total[j_inner] + A[i, k] * B_packed[j_outer, k, j_inner]" in lines
    assert lines.count("if j_outer * 4 + j_inner < 6:") == 4


def test_the_log_has_each_access_in_order():
    A = loops.placeholder((2, 2), name="A")
    B, log = loops.compute((2, 2), lambda i, j: A[j, i], "B"), []
    loops.lower(loops.Schedule(B), [A]).run([[1, 2], [3, 4]], log=log)
    assert log[2:4] == [("read", "A", (1, 0), 8), ("write", "B", (0, 1), 4)]


@pytest.mark.parametrize(
    ("name", "multiply"), [("avx2", r"vfmadd\d+ps.*ymm"), ("x86-64", "mulps"), ("aarch64", "fmla")]
)
def test_vector_code_is_emitted_for_other_cpus(name, multiply):
    schedule = loops.Schedule(C).split("j", 8).reorder("k", "j_inner").vectorize("j_inner")
    code = loops.build(loops.lower(schedule, INPUTS), cpu=name)
    assert "<8 x float>" in code.llvm
    assert re.search(multiply, code.assembly)
    if not code.cpu.runs_here():
        with pytest.raises(mt.Error, match="another CPU"):
            code(*[np.zeros((512, 512), "float32")] * 2)


@pytest.mark.parametrize("seed", range(25))
def test_a_sum_in_blocks_takes_each_term_once_under_any_schedule(seed, monkeypatch):
    pick = Random(seed)
    monkeypatch.setattr(lowering, "BLOCK", pick.choice([7, 8, 15]))
    X, W = loops.placeholder((3, 7, 3), name="X"), loops.placeholder((7, 3, 5), name="W")
    p, q = loops.reduce_axis(7, "p"), loops.reduce_axis(3, "q")
    Y = loops.compute((3, 5), lambda i, j: loops.sum(X[i, p, q] * W[p, q, j], [p, q]) + 1)
    schedule = loops.Schedule(Y)
    for _ in range(pick.randint(0, 3)):
        schedule = schedule.split(pick.choice(schedule.names), pick.randint(2, 4))
    schedule = schedule.reorder(*pick.sample(schedule.names, len(schedule.names)))
    last = schedule.loops[-1]
    schedule = (schedule.unroll if last.reduces else schedule.vectorize)(last.var.name)
    kernel = loops.lower(schedule.pack(W) if seed % 2 else schedule, [X, W])
    x, w = (np.random.default_rng(seed).integers(-9, 9, t.shape).astype("float32") for t in (X, W))
    assert "grand_total" in repr(kernel)
    for run in kernel.run, loops.build(kernel):
        assert np.array_equal(run(x, w), np.tensordot(x, w) + 1)


ENDINGS = {
    "the same along a row": (lambda t, own, any: loops.maximum(t * own, 3), True),
    "and then not": (lambda t, own, any: t * own + any, True),
    "in another dtype": (lambda t, own, any: loops.where(t > own, any, 0), False),
    "with the sum used again": (lambda t, own, any: t * own + any * t, False),
    "in one branch": (lambda t, own, any: t + loops.if_then_else(any > 0, t * own, 0), False),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_tile_whose_vectors_cross_the_rows_finishes_early_what_it_can(name):
    X, k = loops.placeholder((7, 5), name="X"), loops.reduce_axis(5)
    ending, is_early = ENDINGS[name]
    Y = loops.compute(
        (7, 5), lambda i, j: ending(loops.sum(X[i, k] * X[j, k], k), X[i, 0], X[i, j])
    )
    plain = loops.Schedule(Y)
    tiled = plain.split("i", 4).split("j", 2).reorder("j_outer", "k", "j_inner", "i_inner")
    kernel = loops.lower(tiled.unroll("j_inner").vectorize("i_inner"), [X])
    x = np.random.default_rng(0).integers(-5, 5, X.shape).astype("float32")
    assert repr(kernel).count("i_inner] = ") == 2 + is_early
    for run in kernel.run, loops.build(kernel):
        assert np.array_equal(run(x), loops.lower(plain, [X]).run(x))
