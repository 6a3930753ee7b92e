"""`cost`: one count for a whole run, which does not depend on the machine."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings

import minitvm as mt
from minitvm import debug, networks

X = mt.var("x", shape=(64, 64))
W = mt.const(np.ones((64, 64), "float32"))


def cost(program, *args, **options):
    exe = mt.vm.compile(program, target="llvm", **options)
    return exe.cost(*args or debug.random_inputs(program))


def test_it_is_the_same_for_any_cpu_and_threads(cpu, monkeypatch):
    block = networks.transformer_block(32, 64, 4)
    found = cost(block, threads=2)
    monkeypatch.delenv("MINITVM_CPU")
    assert found.kernels == cost(block, threads=1).kernels


def test_a_simple_kernel_has_the_counts_that_one_can_work_out():
    vectors, lines = 64 * 64 // 8, 64 * 64 * 4 // 64
    found = cost(X * X + X)
    assert [*found.kernels.values()] == [(2 * vectors, 2 * vectors, 0, 2 * lines)]
    assert found.total == 4 * vectors + 8 * 2 * lines
    assert f"{found.total:,}" in repr(found) and f"{found.total:,}" in found._repr_html_()


def test_fusion_pays_and_fewer_kernels_alone_do_not():
    chain = mt.nn.relu(X * X + X)
    assert cost(chain).total < 0.5 * cost(chain, passes=[]).total
    weights = [mt.const(W.data + n) for n in range(3)]
    apart = cost(mt.Tuple([mt.nn.dense(X, w) for w in weights]))
    merged = cost(mt.nn.dense(X, mt.concatenate(weights, 0)))
    assert (len(apart.kernels), len(merged.kernels)) == (3, 1)
    assert merged.total == pytest.approx(apart.total, rel=0.1)


def test_a_schedule_of_ones_own_is_what_is_counted():
    exe, x = mt.vm.compile(mt.nn.dense(X, W), target="llvm"), W.data
    plain = exe.with_schedule("fused_nn_dense", lambda s: s)
    assert plain.cost(x).kernels["fused_nn_dense"].arithmetic == 64**3
    assert plain.cost(x).total > 8 * exe.cost(x).total


def test_a_tile_with_few_sums_waits_for_them():
    exe, name = mt.vm.compile(mt.nn.dense(X, W), target="llvm"), "fused_nn_dense"

    def with_columns(n):
        steps = lambda s: s.split("j", n).reorder("k", "j_inner").vectorize("j_inner").pack("p1")  # noqa: E731
        return exe.with_schedule(name, steps).cost(W.data).kernels[name]

    assert sum(with_columns(8)[:3]) == 12 * 64**3 // 8
    assert with_columns(8).waiting > with_columns(16).waiting > with_columns(64).waiting == 0


def test_many_small_arrays_fit_in_the_cache():
    rows = [mt.const(W.data[0] + n) for n in range(20)]
    [found] = cost(sum(rows, X)).kernels.values()
    assert found.lines == 2 * 64 * 4 + 20 * 4


def test_only_what_runs_is_counted_and_as_often_as_it_runs():
    mod = mt.parse("""
        def @main(%x: Tensor[(?), float32], %n: int32) -> Tensor[(?), float32] {
          if (less(%n, 1)) { %x } else { @main(log(%x), subtract(%n, 1)) }
        }""")
    for size, times in (8, 0), (8, 3), (80, 1):
        kernels = cost(mod, np.ones(size, "float32"), times).kernels
        assert kernels.get("fused_log", [0])[0] == 20 * size * times


def test_a_view_is_free_and_numpy_is_not():
    assert cost(mt.reshape(X, [-1])).total == 0
    with pytest.raises(mt.Error, match=r"Cannot count .* float16"):
        cost(mt.cast(X, "float16"))


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck])
@given(debug.programs())
def test_each_kernel_that_runs_is_counted(mod):
    exe, args = mt.vm.compile(mod, target="llvm"), debug.random_inputs(mod)
    assume(not exe.fallbacks)
    ran = {x.name for x in exe.profile(*args).kernels if not exe.kernels[x.name].is_view}
    assert ran <= exe.cost(*args).kernels.keys()
