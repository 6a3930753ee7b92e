"""One call for a straight-line `@main`, and threads that always come to an end."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug
from minitvm.loops.kernel import address
from minitvm.loops.llvm import launch

x = mt.var("x", shape=(4, 4))
X = np.arange(16, dtype="float32").reshape(4, 4) / 8


def native(program, passes=None, **options):
    return mt.vm.compile(program, passes, target="llvm", **options)


def python_calls(work):
    events = []
    sys.setprofile(lambda _, event, __: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("rows", [4, None])
def test_python_does_no_more_for_many_kernels_than_for_few(rows):
    def layer(y, _):
        return mt.reshape(mt.Tuple([y + mt.const(X[0])])[0], [-1, 4])

    counts = []
    for length in 2, 200:
        executable = native(reduce(layer, range(length), mt.var("y", shape=(rows, 4))), [])
        assert np.array_equal(executable.run(X), X + length * X[0])
        counts.append(python_calls(lambda executable=executable: executable.run(X)))
    assert counts[0] == counts[1]


def test_a_result_may_be_an_input_a_constant_or_a_view_and_belongs_to_the_caller():
    pair = mt.Var("pair", mt.TupleType([mt.TensorType((4, 4)), mt.TensorType((), "int32")]))
    flat = mt.reshape(mt.exp(pair[0]), [16])
    parts = [pair, flat, mt.Tuple([flat, -flat]), mt.reshape(mt.const(X), [2, 8]), mt.Tuple([])]
    program = mt.Function([pair], mt.Tuple(parts))
    executable = native(program, [])
    first = executable.run((X, 3))
    executable.run((-X, np.array(4, "int32")))
    assert debug.same_value(mt.evaluate(program, (X, 3)), first)
    with pytest.raises(mt.EvaluationError, match="expected 1 input, found 2"):
        executable.run(X, np.array(4, "int32"))


def test_inputs_are_checked_and_laid_out_on_a_later_run_too():
    executable = native(x + x)
    askew = np.ndarray((4, 4), "float32", b"?" + X.tobytes(), 1)
    for _ in range(2):
        for given in X, X.T, X[::-1], X.astype(">f4"), askew, X.tolist():
            assert np.array_equal(executable.run(given), np.asarray(given) * 2)
        for wrong in X[:3], X.astype("int32"), "X":
            with pytest.raises(mt.EvaluationError, match="as the input %x"):
                executable.run(wrong)


def test_the_quick_address_is_numpy_s():
    assert all(address(y) == y.ctypes.data for y in (X, X.T[1:], X[::-1], X[:0], X[1, 1, ...]))


def test_shapes_that_come_and_go_share_one_block_and_few_are_remembered():
    y = mt.var("y", shape=(None,))
    executable = native(-mt.abs(y), [])
    for length in [*range(70), 3, 500, 3]:
        assert executable.run(np.ones(length, "float32")).tolist() == [-1] * length
        assert executable.kernels["abs"].loops.outputs[0].shape == (length,)
    assert (len(executable._blocks), len(executable._lines)) == (1, 64)


TABLE, PICKS = mt.var("table", shape=(8,)), mt.var("picks", shape=(512, 1024), dtype="int32")
SHARED = mt.sum(mt.nn.softmax(mt.take(TABLE, PICKS, mode="fast")) * mt.cast(PICKS, "float32"), 1)


def arguments(seed=0):
    picks = np.random.default_rng(seed).integers(8, size=(512, 1024), dtype="int32")
    return np.arange(8, dtype="float32"), picks


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_threads_give_the_very_same_result_also_in_runs_at_once(threads):
    alone, shared = native(SHARED), native(SHARED, threads=threads)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: shared.run(*arguments(seed)), range(9)))
    assert all(np.array_equal(y, alone.run(*arguments(seed))) for seed, y in enumerate(results))
    assert [line.launch.helpers for line in shared._lines.values()] == [threads - 1]


@pytest.mark.parametrize("row", [0, 300, 511])
def test_a_fault_in_one_share_ends_the_run_and_shows_its_place(row):
    executable, (table, picks) = native(SHARED, threads=4), arguments()
    picks[row, 5] = 99
    with pytest.raises(mt.EvaluationError, match=r"(?s)take: .*\^"):
        executable.run(table, picks)
    assert debug.same_value(mt.evaluate(SHARED, *arguments()), executable.run(*arguments()))


def test_a_run_ends_though_no_helper_ever_comes(monkeypatch):
    class Absent:
        def submit(self, *_):
            asked.append(1)

    asked = []
    monkeypatch.setattr(launch, "_pool", lambda *_: Absent())
    found = native(SHARED, threads=3).run(*arguments())
    assert len(asked) == 2 and debug.same_value(mt.evaluate(SHARED, *arguments()), found)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_very_long_run_pauses_so_that_it_can_be_interrupted(threads, monkeypatch):
    def interrupted(count, *rest):
        drive(count, *rest)
        if threading.current_thread() is caller:
            counts.append(count)
            raise KeyboardInterrupt

    monkeypatch.setattr(launch, "BETWEEN_PAUSES", 1)
    executable, counts, caller = native(SHARED, threads=threads), [], threading.current_thread()
    expected, [line] = executable.run(*arguments()), executable._lines.values()
    assert debug.same_value(mt.evaluate(SHARED, *arguments()), expected)
    drive, line.launch.drive = line.launch.drive, interrupted
    with pytest.raises(KeyboardInterrupt):
        executable.run(*arguments(1))
    line.launch.drive = drive
    assert counts[0] < len(line.launch.stages)
    assert np.array_equal(executable.run(*arguments()), expected)


FORKS = """
import itertools, os, signal, sys, threading, time
import numpy as np
import minitvm as mt

class SlowImports:
    def find_spec(self, name, *_):
        if name in ("lark.utils", "minitvm.loops.llvm.launch", "llvmlite.binding.ffi"):
            moments.release()
            time.sleep(0.3)

moments = threading.Semaphore(0)
sys.meta_path.insert(0, SlowImports())

def work(n):
    program = mt.parse(f"fn (%x: Tensor[(1200, 1000), float32]) {{ add(%x, {n}f) }}")
    exe = mt.vm.compile(program, target="llvm", threads=2)
    return (exe.run(np.zeros((1200, 1000), "float32")) == n).all()

threading.Thread(target=lambda: all(map(work, itertools.count())), daemon=True).start()
for n in range(12):  # The first forks come in the middle of an import.
    moments.acquire(timeout=3 if n < 3 else 0.03)
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(0 if work(10**6 + n) else 1)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system does not fork.")
def test_a_child_forked_while_another_thread_compiles_and_runs_can_do_both():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKS]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_the_profile_of_a_launch_lists_every_kernel_and_adds_up():
    flat = mt.reshape(SHARED, [2, 256])
    profile = native(flat, threads=2).profile(*arguments())
    kernels = {kernel.name: kernel for kernel in profile.kernels}
    assert kernels.pop("fused_reshape")[1:5] == (1, ((512,),), ((2, 256),), 0)
    assert len(kernels) == 3 and all(kernel.seconds > 0 for kernel in kernels.values())
    assert sum(
        x.share for x in profile.kernels
    ) + profile.overhead / profile.total == pytest.approx(1)
    assert native(x).profile(X).kernels == []
