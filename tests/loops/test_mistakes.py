"""Whatever a learner writes ends in an `mt.Error` that names the cause, and never in a crash."""

import math
import sys
from functools import reduce

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.loops.llvm import cpus

A, N = loops.placeholder((5,), "float32", "A"), loops.placeholder((5,), "int64", "N")
k = loops.reduce_axis(5)
ARGS = np.arange(5, dtype="float32"), np.array([1, 2, 0, 2**62, -1])


def runners(element, extent=5):
    plain = loops.Schedule(loops.compute((extent,), element))
    schedules = [plain, plain.split("i", 4).vectorize("i_inner").parallel("i_outer")]
    kernels = [loops.lower(schedule, [A, N]) for schedule in schedules]
    return [kernels[0].run, *[loops.build(kernel, threads=2) for kernel in kernels]]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        (lambda i: A[i + 1], r"A\[.*out of range"),
        (lambda i: A[i - 1], r"A\[.*out of range"),
        (lambda i: A[-1], r"A\[-1\] is out of range"),
        (lambda i: A[i * 10**15], "out of range"),
        (lambda i: A[N[i]], "out of range"),
        (lambda i: A[loops.cast(N[i], "uint64")], "out of range"),
        (lambda i: A[loops.cast(A[i] * 1e30, "int32")], "out of range"),
        (lambda i: loops.if_then_else(i > 1, A[i + 1], 0), "out of range"),
        (lambda i: loops.where(i < 4, A[i + 1], 0), "out of range"),
        (lambda i: N[0] / N[i], "division by zero"),
        (lambda i: N[0] // N[i], "division by zero"),
        (lambda i: N[i] % 0, "division by zero"),
        (lambda i: A[4 // i], "division by zero"),
    ],
)
def test_a_fault_while_running(element, message, cpu):
    for run in runners(element):
        with pytest.raises(mt.EvaluationError, match=message):
            run(*ARGS)


def test_an_index_from_data_is_fine_while_it_is_in_range():
    for run in runners(lambda i: A[N[i]] + A[N[i + 3] % 5], extent=2):
        assert run(*ARGS).tolist() == [5, 6]


def test_a_read_that_is_proved_in_range_has_no_check():
    guarded, unguarded = [
        runners(element)[2].llvm
        for element in (lambda i: loops.if_then_else(i < 4, A[i + 1], 0), lambda i: A[i + 1])
    ]
    assert "fault.1" not in guarded and "fault.1" in unguarded


def test_numpy_s_numbers_may_stand_on_either_side():
    two = np.float32(2)
    for run in runners(lambda i: loops.where(two < A[i], two * A[i] ** two, np.float64(1) - A[i])):
        assert run(*ARGS).tolist() == [1, 0, -1, 18, 32]


def nested(depth):
    return lambda i: reduce(lambda x, n: loops.if_then_else(A[i] > n, x, n), range(depth), A[i])


def doubling(i):
    return reduce(lambda x, n: loops.if_then_else(A[i] > n, x + 1, x * 2), range(40), A[0])


@pytest.mark.parametrize(
    ("element", "message"),
    [
        (lambda i, j: A[i], "function of 1 argument"),
        (lambda i: A[i, 0], "Expected 1 number to index A"),
        (lambda i: A[A[i]], "Expected an integer"),
        (lambda i: A[0:2], "Expected a number"),
        (lambda i: A, "one element such as"),
        (lambda i: None, "found None"),
        (lambda i: A[i] + N[i], "Cannot mix float32 and int64"),
        (lambda i: N[i] * 0.5, "0.5 is not a value of the dtype int64"),
        (lambda i: A[i / 2], "write //"),
        (lambda i: loops.exp(N[i]), "does not take the dtype int64"),
        (lambda i: N[i] >> 64, "from 0 to 63"),
        (lambda i: loops.cast(A[i], "float16"), "float16"),
        (lambda i: A[i] if i < 2 else 0, "loops.if_then_else"),
        (lambda i: loops.if_then_else(0 < i < 2, 1, 2), "& and |"),
        (lambda i: loops.if_then_else(A[i], 1, 2), "Expected a comparison"),
        (lambda i: np.tanh(A[i]), r"`A\[i\]` has no value.*loops.exp, log, sqrt, tanh"),
        (lambda i: np.mean([A[i], A[0]]), r"For a mean, write \(a \+ b\) / 2"),
        (lambda i: np.maximum(A[i], 0), "maximum, minimum"),
        (lambda i: np.mean(A), "on an element such as"),
        (lambda i: math.exp(A[i]), "loops.exp"),
        (lambda i: ARGS[0][i], "loops.placeholder"),
        (lambda i: [1, 2, 3, 4, 5][i], "loops.placeholder"),
        (lambda i: A[k], "uses k outside any sum"),
        (lambda i: loops.sum(A[k], k) + k, "uses k outside any sum"),
        (lambda i: loops.sum(A[i], i), "its own axis"),
        (lambda i: loops.sum(A[k], 0), "Expected a reduce_axis"),
        (lambda i: loops.sum(A[k], k) / loops.max(A[k], k), "one sum or max"),
        (lambda i: loops.if_then_else(i < 2, loops.sum(A[k], k), 0), "not on one side"),
        (lambda i: loops.sum(A[i], loops.reduce_axis(10**15)), "past the limit"),
        (lambda i: A[(i * i * 2**61 + 1) // 3], "too large for 64 bits"),
        (lambda i: loops.placeholder((5,), name="Z")[i], "Z is read, but is not among the inputs"),
        (nested(51), "nested past the limit of 50"),
        (nested(2000), "nested past the limit of 50"),
        (doubling, "50,000 operations"),
    ],
)
def test_a_fault_in_the_formula(element, message):
    with pytest.raises(mt.Error, match=message):
        runners(element)


def test_branches_work_up_to_their_limit():
    for run in runners(nested(50)):
        assert run(*ARGS).tolist() == [49] * 5


def test_the_checked_run_names_its_limit_on_nested_loops():
    def kernel(rank):
        return loops.lower(loops.Schedule(loops.compute((1,) * rank, lambda *_: A[4])), [A])

    assert kernel(20).run(ARGS[0]).item() == loops.build(kernel(21))(ARGS[0]).item() == 4
    with pytest.raises(mt.Error, match=r"21 deep.* limit of 20"):
        kernel(21).run(ARGS[0])


KERNEL = loops.lower(loops.Schedule(B := loops.compute((5,), lambda i: A[i], "B")), [A])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Expected 1 input"),
        ([np.zeros(4, "float32")], r"input A: float32\(5\), found float32\(4\)"),
        ([np.zeros(5)], "found .*float64"),
        (["text"], "input A: .*, found 'text'"),
    ],
)
def test_wrong_arguments(args, message):
    for run in KERNEL.run, loops.build(KERNEL):
        with pytest.raises(mt.Error, match=message):
            run(*args)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loops.placeholder((None,)), "every extent"),
        (lambda: loops.placeholder((2,), "float23"), "Did you mean"),
        (lambda: loops.reduce_axis(10**30), "past the limit of 9,223,372,036,854,775,807"),
        (lambda: loops.reduce_axis(-1), "from 0 up"),
        (lambda: loops.compute((2**20, 2**20), lambda i, j: i), "past the limit"),
        (lambda: loops.Schedule(A), "result of loops.compute"),
        (lambda: loops.lower(B, [A]), "Expected a schedule"),
        (lambda: loops.lower(loops.Schedule(B), A), "list of tensors"),
        (lambda: loops.lower(loops.Schedule(B), [A, B]), "leave the result out"),
        (lambda: loops.build(loops.Schedule(B)), "loops.lower"),
        (lambda: loops.build(KERNEL).launch({A: ARGS[0], B: ARGS[0][:2]}), "array with no gaps"),
        (lambda: loops.Schedule(loops.compute((), lambda: A[loops.sum(N[k], k)])).pack(A), "sum"),
        (lambda: loops.build(KERNEL, threads=0), "from 1 to 256"),
        (lambda: loops.build(KERNEL, cpu="z80"), "avx2"),
        (lambda: runners(lambda i: i, 10**8)[0](*ARGS), "checked run has a limit"),
    ],
)
def test_a_wrong_call(call, message):
    with pytest.raises(mt.Error, match=message):
        call()


@pytest.mark.parametrize(
    "name",
    [
        "",
        "for",
        "range",
        "total",
        "t",
        "exp",
        "float32",
        "a b",
        "9",
        "é",
        "x" * 5000,
        "thread",
        '"); __import__("os").abort() #',
        "a\n  unreachable\n%b",
        "__builtins__",
        "None",
        "abs",
        "llvm",
        "llvm.sqrt",
        "fault",
        "stage",
    ],
)
def test_any_name_stays_a_name(name):
    X, Y = (loops.placeholder((3,), name=name) for _ in range(2))
    r = loops.reduce_axis(3, name)
    inner = loops.compute((3,), lambda i: abs(X[i]) * abs(X[i]), name, axes=[name])
    outer = loops.compute((2,), lambda i: loops.sum(inner[r] * Y[r], r) + i, name, axes=[name])
    kernel = loops.lower(loops.Schedule(outer).split(name, 2), [X, Y])
    for run in kernel.run, loops.build(kernel):
        assert run([1, 2, 3], [1, 1, 2]).tolist() == [23, 24]


def test_a_loop_may_have_the_name_of_a_label():
    for name in "fault", "then", "after":
        far = loops.compute((5,), lambda i: sum(A[N[i] + n] for n in range(9)), axes=[name])
        with pytest.raises(mt.EvaluationError, match="out of range"):
            loops.build(loops.lower(loops.Schedule(far), [A, N]))(*ARGS)


def test_without_llvmlite_only_machine_code_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    monkeypatch.setattr(cpus, "llvm", cpus.llvm.__wrapped__)
    monkeypatch.setattr(cpus, "_host", cpus._host.__wrapped__)
    assert KERNEL.run(ARGS[0]).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(mt.Error, match="needs llvmlite"):
        loops.build(KERNEL)
