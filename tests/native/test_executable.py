"""Fusion, fallbacks, `?`, the memory plan, and what a learner can get at."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from itertools import combinations

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, networks
from minitvm.loops.lowering import Lowering
from minitvm.native import NativeCompiler, Options, Planner, Scheduler

x = mt.var("x", shape=(4, 4))
X = np.arange(16, dtype="float32").reshape(4, 4) / 8


def native(program, passes=None):
    return mt.vm.compile(program, passes, target="llvm")


def same_as_interpreter(executable, program, *args):
    return debug.same_value(mt.evaluate(program, *args), executable.run(*args))


@pytest.mark.parametrize(
    "program",
    [
        mt.sum(mt.exp(x) * mt.tanh(x), axis=0),
        mt.concatenate([mt.transpose(-x), mt.reshape(mt.abs(x), [4, 4])]),
        mt.exp(product := mt.nn.dense(x, mt.const(X))) + mt.tanh(product),
        reduce(lambda y, _: mt.tanh(y + y), range(120), x),
    ],
)
def test_a_group_is_one_kernel_with_no_array_inside(program):
    executable = native(program)
    [kernel] = executable.kernels.values()
    assert len(kernel.loops.stages) == 1 and executable.plan.size == 0
    assert same_as_interpreter(executable, program, X)


def test_a_formula_that_would_explode_gets_arrays():
    def shuffled(y, step):
        return y + mt.reshape(mt.transpose(mt.reshape(y, [2, 8] if step % 2 else [8, 2])), [4, 4])

    program = reduce(shuffled, range(14), x)
    executable = native(program)
    assert same_as_interpreter(executable, program, X) and executable.fallbacks == {}


def test_a_group_written_by_hand_may_hold_anything():
    p = mt.var("p", shape=(4, 4))
    product = mt.nn.dense(mt.exp(p), p)
    body = mt.Tuple([mt.nn.dense(product, p) + product, mt.transpose(product), p, mt.const(X)])
    program = mt.Function([p], body, attrs={"Primitive": 1})(x)
    executable = native(program)
    assert same_as_interpreter(executable, program, X) and executable.fallbacks == {}


def test_what_stays_with_numpy_says_why():
    altered = replace(mt.exp, kernel=np.expm1)
    p, v = mt.var("p", shape=(4, 4)), mt.var("v")
    with_let = mt.Function([p], mt.Let(v, -p, v), attrs={"Primitive": 1})
    program = mt.Tuple([altered(x), mt.cast(x, "float16"), with_let(x), mt.tanh(x)])
    executable = native(program, [mt.transform.FuseOps])
    assert same_as_interpreter(executable, program, X)
    reasons = executable.fallbacks
    assert list(reasons) == ["fused_exp", "fused_cast", "fused_negative"]
    assert ["no compute" in reasons["fused_exp"], "float16" in reasons["fused_cast"]] == [1, 1]
    with pytest.raises(mt.Error, match=r"has no loops: .*Let"):
        executable.kernels["fused_negative"].llvm  # noqa: B018


def test_a_tensor_past_the_limit_is_refused_as_in_the_interpreter():
    executable = native(mt.sum(mt.zeros((2**20, 2**20), "float32") + mt.sum(x)))
    with pytest.raises(mt.EvaluationError, match="past the limit"):
        executable.run(X)


def test_a_question_mark_is_compiled_for_each_shape_once():
    y, z = mt.var("y", shape=(None, 3)), mt.var("z", shape=(None, 3))
    executable = native(program := mt.sum(y + z, axis=0))
    [kernel] = executable.kernels.values()
    with pytest.raises(mt.Error, match="until it has run"):
        kernel.loops  # noqa: B018
    seen = []
    for rows in 2, 0, 2:
        assert same_as_interpreter(executable, program, X[:rows, :3], X[:1, :3])
        seen.append(kernel.loops)
    assert seen[0] is seen[2] is not seen[1]
    with pytest.raises(mt.EvaluationError, match=r"(?s)cannot broadcast.*\^"):
        executable.run(X[:2, :3], X[:3, :3])


def test_a_kernel_shows_itself_and_takes_a_schedule():
    executable = native(program := mt.nn.relu(mt.nn.dense(x, mt.const(X))))
    [(name, kernel)] = executable.kernels.items()
    assert "p1_packed" in repr(kernel.loops) and ("pack", "p1") in kernel.schedule.steps
    assert "@llvm.fmuladd" in kernel.llvm and "ret" in kernel.assembly
    mine = executable.with_schedule(name, lambda s: s.reorder("k", "j").pack("p1"))
    assert mine.kernels[name].schedule.names == ["i", "k", "j"]
    assert executable.kernels[name] is kernel and same_as_interpreter(mine, program, X)
    for arguments, message in [
        (("fused", lambda s: s), "no kernel 'fused'"),
        ((name, lambda s: None), "schedule back"),
        ((name, "k"), "function of a schedule"),
        ((name, lambda s: s.parallel("k")), "reduction"),
    ]:
        with pytest.raises(mt.Error, match=message):
            executable.with_schedule(*arguments)


def test_a_learner_goes_on_from_the_compilers_own_schedule():
    executable = native(program := mt.nn.relu(mt.nn.dense(x, mt.const(X))))
    [(name, kernel)] = executable.kernels.items()
    wanted = kernel.schedule.parallel("i_outer")
    for given in wanted, wanted.steps, lambda s: s.replay(wanted.steps):
        mine = executable.with_schedule(name, given)
        assert mine.kernels[name].schedule.steps == wanted.steps
        assert same_as_interpreter(mine, program, X)


def test_every_stage_can_have_another_schedule():
    executable = native(program := mt.nn.softmax(x))
    [(name, kernel)] = executable.kernels.items()
    assert list(kernel.schedules) == ["largest", "weights", "weights_sum", "result"]
    for stage in kernel.schedules:
        executable = executable.with_schedule(name, [("unroll", "i0")], stage=stage)
    assert repr(executable.kernels[name].loops).count("for i0 in unrolled(4)") == 4
    assert same_as_interpreter(executable, program, X)
    again = executable.with_schedule(name, kernel.schedules["weights"]).kernels[name]
    assert [s.steps[0][0] for s in again.schedules.values()] == [
        "unroll",
        "split",
        "unroll",
        "unroll",
    ]
    with pytest.raises(mt.Error, match=r"stages \['largest', .*found 'total'"):
        executable.with_schedule(name, [], stage="total")


def test_stages_go_by_the_names_in_the_printed_loops():
    p = mt.var("p", shape=(4, 4))
    group = mt.Function([p], mt.sum(mt.nn.dense(p, p), axis=1), attrs={"Primitive": 1})
    [kernel] = native(group(x), []).kernels.values()
    assert {name: s.tensor.shape for name, s in kernel.schedules.items()} == {
        "result_2": (4, 4),
        "result": (4,),
    }
    assert "result_2 = empty((4, 4)" in repr(kernel.loops)


@pytest.mark.parametrize("reduce", [mt.nn.softmax, mt.sum, mt.max, lambda y: mt.mean(y, axis=1)])
def test_a_reduction_along_the_last_axis_is_vectorized(reduce):
    [kernel] = native(reduce(mt.var("y", shape=(3, 40)))).kernels.values()
    reductions = [s for s in kernel.schedules.values() if s.tensor.reduce_axes]
    assert reductions and all(s.steps[-1] == ("vectorize", "k1_inner") for s in reductions)


@pytest.mark.parametrize("options", [{"target": "cuda"}, {"threads": 2}])
def test_an_unknown_target(options):
    with pytest.raises(mt.Error, match='target="llvm"'):
        mt.vm.compile(x, **options)


def soft(y):
    return mt.nn.softmax(y * y)


c = mt.var("c", dtype="bool")
SEEN_LATER = {
    "a view": lambda y: mt.reshape(y, [4, 4]),
    "a view of a view": lambda y: mt.nn.batch_flatten(mt.expand_dims(y, axis=1)),
    "a view that NumPy makes": lambda y: replace(mt.transpose)(y),
    "a tuple": lambda y: mt.Tuple([mt.Tuple([y]), x])[0][0],
    "a branch": lambda y: mt.If(mt.less(mt.sum(x), mt.const(99.0)), y, x),
    "a call": lambda y: mt.Function([p := mt.var("p", shape=(4, 4))], p)(y),
    "a closure": lambda y: mt.Function([], y)(),
}


@pytest.mark.parametrize("way", SEEN_LATER)
def test_a_buffer_lives_while_anything_can_see_it(way):
    seen = SEEN_LATER[way](soft(x))
    for program in seen - soft(soft(soft(seen))), mt.Tuple([seen, soft(soft(soft(x)))]):
        executable = native(program, [])
        first = executable.run(X)
        executable.run(-X * 3)
        assert debug.same_value(mt.evaluate(program, X), first)
        assert executable.plan.size < executable.plan.unplanned_size


def test_a_planner_that_misses_views_gives_wrong_numbers():
    class Blind(Planner):
        def may_be_view(self, kernel):
            return False

    view = mt.reshape(mt.exp(x), [16])
    program = view - (-view)
    executable = NativeCompiler(Options(checked=True), Blind()).compile(program, [])
    assert not executable.run(X).any()


def test_recursion_through_main_keeps_the_outer_call_s_buffers():
    mod = mt.parse("""def @main(%x: Tensor[(3), float32], %n: int32) -> Tensor[(3), float32] {
      %0 = nn.softmax(%x);
      if (equal(%n, 0)) { %x } else { add(@main(multiply(%0, 9f), subtract(%n, 1)), %0) }
    }""")
    assert same_as_interpreter(native(mod), mod, [1, 2, 3], 3)


def test_runs_in_several_threads_do_not_disturb_each_other():
    y = mt.var("y", shape=(200, 200))
    executable = native(program := soft(soft(soft(y))))
    inputs = [debug.random_inputs(program, seed)[0] for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(executable.run, inputs))
    assert all(
        debug.same_value(mt.evaluate(program, a), b) for a, b in zip(inputs, results, strict=True)
    )


def test_a_trace_keeps_every_value():
    program = soft(soft(soft(soft(x))))
    ours, theirs = (
        [*exe.trace(X)][-1].registers for exe in (native(program), mt.vm.compile(program))
    )
    assert debug.same_value(tuple(theirs.values()), tuple(ours.values()))


def test_resnet_18():
    executable = native(mod := networks.resnet18())
    assert same_as_interpreter(executable, mod, *debug.random_inputs(mod))
    assert executable.fallbacks == {} and executable.plan.size <= 10_700_000 / 2
    for a, b in combinations(executable.plan.buffers, 2):
        apart = a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
        assert apart or a.last < b.first
    assert repr(executable.plan).splitlines()[1].split() == ["$5", "4-5", "0", "3,211,264"]


def test_a_network_is_emitted_for_aarch64():
    options = Options(Scheduler(cpu="aarch64"), checked=False)
    executable = NativeCompiler(options).compile(mt.nn.dense(x, mt.exp(x)))
    assert "fmla" in executable.kernels["fused_nn_dense"].assembly


@pytest.mark.parametrize("cpu", ["x86-64", "aarch64"])
def test_a_checked_kernel_is_read_as_code_for_its_recipe_s_cpu(cpu):
    checked, real = (
        NativeCompiler(Options(Scheduler(cpu=cpu), checked=checked)).compile(x * x)
        for checked in (True, False)
    )
    assert checked.kernels["fused_multiply"].assembly == real.kernels["fused_multiply"].assembly


def test_fuzz_finds_and_reduces_a_fault_in_the_back_end():
    class Backwards(Lowering):
        def divide(self, a, b):
            return b / a if a.dtype == "float32" else a / b

    compiler = NativeCompiler(Options(lowering=Backwards()))
    finding = debug.fuzz([mt.transform.FuseOps], target=compiler)
    assert (finding.culprit, finding.symptom) == ("llvm", "value")
    assert sum(isinstance(node, mt.Call) for node in mt.post_order(finding.program["main"])) <= 2


@pytest.mark.parametrize("checked", [False, True])
def test_a_fault_in_compiling_is_not_hidden_by_numpy(checked):
    class Faulty(Lowering):
        def divide(self, a, b):
            raise mt.Error("Not written yet.")

    with pytest.raises(mt.Error, match="Not written yet"):
        NativeCompiler(Options(lowering=Faulty(), checked=checked)).compile(x / x)


def test_a_group_past_a_limit_stays_with_numpy_unless_its_loops_were_asked_for():
    program = mt.nn.dense(big := mt.var("big", shape=(2**13, 2**13)), big)
    assert "past the limit" in native(program).fallbacks["fused_nn_dense"]
    with pytest.raises(mt.Error, match="past the limit"):
        NativeCompiler(Options(checked=True)).compile(program)


def test_shapes_that_a_question_mark_let_through_fail_only_if_their_call_runs():
    p, q = mt.var("p", shape=(None,)), mt.var("q", shape=(None,))
    add = mt.Function([p, q], p + q, attrs={"Primitive": 1})
    two, three = mt.const(X[0, :2]), mt.const(X[0, :3])
    executable = native(mt.If(c, add(two, three), add(two, two)), [])
    assert executable.run(False).tolist() == [0, 0.25]
    with pytest.raises(mt.EvaluationError, match="cannot broadcast"):
        executable.run(True)


@pytest.mark.parametrize("rows", [64, None])
def test_a_tile_s_sums_stay_in_registers_where_there_are_only_sixteen(rows):
    compiler = NativeCompiler(Options(Scheduler(cpu="avx2"), checked=True))
    weights = mt.const(np.ones((48, 20), "float32"))
    executable = compiler.compile(mt.nn.dense(mt.var("y", shape=(rows, 20)), weights))
    executable.run(np.ones((64, 20), "float32"))
    blocks = executable.kernels["fused_nn_dense"].assembly.split(".LBB")
    sums = [block for block in blocks if "vfmadd" in block]
    assert sums and not any("(%rsp)" in block for block in sums)
