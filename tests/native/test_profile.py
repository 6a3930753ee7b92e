"""The profile, on a clock that only the kernels and the machine's steps move."""

import pytest

import minitvm as mt
from minitvm.native import NativeKernel, profiling
from minitvm.vm.machine import Machine

PROGRAM = mt.parse("""
def @twice(%p: Tensor[(?), float32]) { add(%p, %p) }
def @main(%x: Tensor[(3), float32], %c: bool) {
  if (%c) { max(%x) } else { sum(@twice(@twice(negative(%x)))) }
}""")
SECONDS = {"add": 0.002, "negative": 0.001, "sum": 0.003, "max": 1}


@pytest.fixture
def profile(monkeypatch):
    now, runs = [0.0], []
    run, finish = NativeKernel.run, Machine.finish

    def timed_run(kernel, *args):
        is_slow_spell = len(runs) in (1, 4) and kernel.name == "negative"
        now[0] += SECONDS[kernel.name] + 0.1 * is_slow_spell
        return run(kernel, *args)

    def timed_finish(machine):
        runs.append(machine)
        now[0] += 0.002
        return finish(machine)

    monkeypatch.setattr(NativeKernel, "run", timed_run)
    monkeypatch.setattr(Machine, "finish", timed_finish)
    monkeypatch.setattr(profiling.time, "perf_counter", lambda: now[0])
    return mt.vm.compile(PROGRAM, [], target="llvm").profile([1, 2, 3], inputs={"c": False})


def test_the_times_add_up_to_a_run_and_a_slow_spell_does_not_count(profile):
    assert [(x.name, x.calls) for x in profile.kernels] == [("add", 2), ("sum", 1), ("negative", 1)]
    assert [x.seconds for x in profile.kernels] == pytest.approx([0.004, 0.003, 0.001])
    assert [x.share for x in profile.kernels] == pytest.approx([0.4, 0.3, 0.1])
    assert (profile.overhead, profile.total) == pytest.approx((0.002, 0.01))


def test_it_is_a_table_in_a_script_and_in_a_notebook(profile):
    assert [" ".join(line.split()) for line in str(profile).splitlines()] == [
        "Kernel Shapes Time Share",
        "add (2 calls) 3, 3 → 3 4.000 ms 40.0%",
        "sum 3 → scalar 3.000 ms 30.0%",
        "negative 3 → 3 1.000 ms 10.0%",
        "Between kernels 2.000 ms 20.0%",
        "A whole run 10.000 ms 100.0%",
    ]
    assert "<tr><td>sum</td><td>3 → scalar</td><td>3.000 ms</td>" in profile._repr_html_()


def test_wrong_inputs_get_the_error_of_a_run():
    with pytest.raises(mt.EvaluationError, match="expected a value for %c"):
        mt.vm.compile(PROGRAM, target="llvm").profile([1, 2, 3])
