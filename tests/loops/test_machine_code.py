"""What is handed to LLVM, and what LLVM is left holding."""

import gc
import re
import subprocess
import sys

import numpy as np
import pytest

from minitvm import loops
from minitvm.loops.llvm import loading
from minitvm.loops.llvm.cpus import find_cpu, llvm


@pytest.mark.parametrize("width", [3, 7, 21, 24, 28, 48, 50])
def test_any_width_of_vector_becomes_whole_registers(width, cpu):
    A, B = loops.placeholder((5, 4)), loops.placeholder((4, 100))
    k = loops.reduce_axis(4)
    C = loops.compute(
        (5, 100), lambda i, j: loops.sum(loops.if_then_else(j > i, A[i, k] * B[k, j], 1), k)
    )
    schedule = loops.Schedule(C).split("i", 2).split("j", width)
    schedule = schedule.reorder("j_outer", "k", "i_inner", "j_inner").vectorize("j_inner")
    code = loops.build(loops.lower(schedule.unroll("i_inner"), [A, B]))
    a, b = (np.random.default_rng(0).integers(-9, 9, x.shape).astype("float32") for x in (A, B))
    assert np.array_equal(code(a, b), np.where(np.tri(5, 100, dtype=bool), 4, a @ b))
    widths = {int(lanes) for lanes in re.findall(r"<(\d+) x", code.llvm)}
    assert max(widths) > 1 and all(lanes.bit_count() == 1 for lanes in widths)


def test_llvm_s_objects_are_all_freed_and_the_context_last(monkeypatch):
    def record(kind):
        dispose = kind._dispose
        monkeypatch.setattr(kind, "_dispose", lambda self: (freed.append(kind), dispose(self)))

    gc.collect()
    freed, kinds = [], [llvm().NewPassManager, llvm().ExecutionEngine, llvm().ContextRef]
    for kind in kinds:
        record(kind)
    loaded = loading.Loaded("define void @f() { ret void }", find_cpu("host"))
    loaded.cycle = loaded
    assert loaded.address("f")
    del loaded
    gc.collect()
    assert freed == kinds


def test_a_process_that_holds_machine_code_ends_quietly():
    script = "import minitvm as mt; kept = mt.vm.compile(-mt.var('x', shape=(2,)), target='llvm')"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
