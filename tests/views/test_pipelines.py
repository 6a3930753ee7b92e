import pytest

import minitvm as mt
from minitvm import budget, loops, networks, views
from minitvm.transform import EliminateCommonSubexpr, FoldConstant, FuseOps, Sequential


@pytest.fixture
def program(x):
    return mt.tanh(mt.exp(x) * mt.exp(x)) + mt.negative(mt.const(2.0))


def marked(summary, state):
    return [line.split()[1].rstrip(";") for line in summary.splitlines() if f"[{state}]" in line]


def test_only_the_nodes_that_a_pass_replaced_are_marked(program):
    view = views.pipeline(program, Sequential([FoldConstant(), EliminateCommonSubexpr()]))
    folded, merged = view.panel.summary(), view.move(stage=1).summary()
    assert (marked(folded, "removed"), marked(folded, "added")) == (["2", "negative"], ["-2"])
    assert (marked(merged, "removed"), marked(merged, "added")) == (["exp"], [])
    assert "Nodes 8 → 7, calls 5 → 4" in merged


def test_switching_a_pass_off_changes_what_the_later_ones_get(program):
    view = views.pipeline(program, [FoldConstant, FuseOps])
    assert "negative" not in view.move(stage=1).summary()
    assert "negative" in view.move(run_0=False).summary()
    assert "switched off" in view.move(stage=0).summary()
    assert len({view.move(**position).summary() for position in view.positions()}) == 6


class Raises(mt.ExprMutator):
    def visit_call(self, call):
        raise KeyError("lost")


def spins(mod):
    while True:
        pass


@pytest.mark.parametrize(
    ("faulty", "words"), [(Raises, "`Raises` raised KeyError"), (spins, "never end")]
)
def test_a_faulty_pass_is_shown_and_can_be_switched_off(faulty, words, program, monkeypatch):
    monkeypatch.setattr(budget, "PASS_STEPS", 10_000)
    view = views.pipeline(program, [faulty, FuseOps])
    assert words in view.panel.summary()
    assert words in view.move(stage=1).summary()
    assert "`FuseOps`" in view.move(run_0=False).summary()


def test_a_pass_that_breaks_the_types_is_reported(program):
    class ToInt(mt.ExprMutator):
        def visit_constant(self, constant):
            return mt.const(2)

    assert "ill typed" in views.pipeline(program, [ToInt()]).panel.summary()


def test_a_network_is_drawn_in_part_and_each_pass_runs_once():
    runs = []

    def counted(mod):
        runs.append(mod)
        return mod

    passes = [counted, *mt.vm.default_passes()]
    view = views.pipeline(networks.resnet18(), passes)
    for stage in [*range(len(passes)), 0]:
        summary = view.move(stage=stage).summary()
        assert "are not drawn: " in summary and len(summary) < 12_000
    assert len(runs) == 1


@pytest.mark.parametrize("layer", [0, 7, 19])
def test_the_picture_is_of_the_layer_that_changed(layer, x):
    layers = [x]
    for i in range(20):
        layers.append(mt.nn.relu(layers[-1] * mt.var(f"w{i}", shape=(2,))))

    class DropOne(mt.ExprMutator):
        def visit_call(self, call):
            return call.args[0] if call is layers[layer + 1] else super().visit_call(call)

    summary = views.pipeline(layers[-1], [DropOne]).panel.summary()
    before = summary[summary.index("Before") : summary.index("After")]
    assert marked(before, "removed") == ["nn.relu"] and f"%w{layer};" in before


def test_a_pass_that_only_rewires_is_not_said_to_change_nothing(x):
    class Swap(mt.ExprMutator):
        def visit_call(self, call):
            call = super().visit_call(call)
            return mt.subtract(*call.args[::-1]) if call.op is mt.subtract else call

    class Rebuild(mt.ExprMutator):
        def visit_call(self, call):
            return mt.Call(call.op, [self.visit(arg) for arg in call.args], call.attrs)

    program = mt.tanh(mt.exp(mt.exp(x) - x) - mt.exp(x))
    swapped = views.pipeline(program, [Swap]).panel.summary()
    assert marked(swapped, "changed") == ["subtract"] * 4
    assert "0 removed, 0 added, 2 rewired." in swapped
    assert "0 removed, 0 added." in views.pipeline(program, [Rebuild]).panel.summary()


def test_a_swap_in_a_network_counts_two_nodes_and_not_all_downstream():
    class PoolFirst(mt.ExprMutator):
        def visit_call(self, call):
            call = super().visit_call(call)
            if call.op is mt.nn.max_pool2d:
                return mt.nn.relu(mt.Call(call.op, call.args[0].args, call.attrs))
            return call

    summary = views.pipeline(networks.resnet18(), [PoolFirst]).panel.summary()
    assert "0 removed, 0 added, 2 rewired." in summary
    assert sorted(marked(summary, "changed")) == ["nn.max_pool2d"] * 2 + ["nn.relu"] * 2


def ragged_kernel():
    A = loops.placeholder((10,), name="A")
    B = loops.compute((10,), lambda i: loops.exp(A[i]), "B")
    return loops.lower(loops.Schedule(B).split("i", 4).vectorize("i_inner"), [A])


def test_a_kernel_goes_through_the_loop_passes():
    passes = loops.default_passes()
    view, at = views.pipeline(ragged_kernel(), passes), [x.__name__ for x in passes].index
    assert "`peel`. Write the last step" in str(view.move(stage=at("peel")))
    assert "lines removed" in str(view.move(stage=at("simplify")))
    assert "No change" in str(view.move(**{f"run_{at('peel')}": False}))
    assert "`peel` is switched off" in str(view.move(stage=at("peel")))
    assert "multiply_add" in str(view.move(stage=at("expand_functions")))


def test_the_required_loop_passes_come_last_and_have_no_switch():
    def endless(kernel):
        while True:
            pass

    view = views.pipeline(ragged_kernel(), [loops.default_passes()[-1], lambda _: None, endless])
    assert {name for position in view.positions() for name in position} == {
        "stage",
        "run_0",
        "run_1",
    }
    assert "Expected a kernel" in str(view.move(stage=0, run_0=True))
    assert "never end?" in str(view.move(stage=1, run_0=False, run_1=True))
    assert "`check_bounds`" in str(view.move(stage=4, run_1=False))
