import inspect
import re

import numpy as np
import pytest

import minitvm as mt
from minitvm import loco
from minitvm.lessons import who_owns_the_shape as lesson
from minitvm.loco.graph import ReLU

PIN, FIX, TRANSFER = (f"who_owns_the_shape.{word}" for word in ("pin", "fix", "transfer"))


def upstreams_tests(converter):
    for shape, with_relu in [((5, 6, 7, 8), False), ((7, 7, 9, 9), True)]:
        source = loco.mir.Graph()
        x = source.input("x", shape)
        source.output("y", source.relu(x) if with_relu else x)
        graph = converter().transform(source)
        assert graph.nodes[-1].index == 0
        assert [output.shape for output in graph.outputs] == [shape]


def test_upstreams_tests_catch_the_two_versions_that_the_notebook_says():
    report = lesson.check_pin(upstreams_tests)
    caught = [row for row in report.rows if "Caught" in row]
    assert not report.passed
    assert len(caught) == 2 and "old converter" in caught[0] and "never links" in caught[1]


def test_weak_pins_fail(variant):
    no_link_test = variant(PIN, "assert [push.index for push in pushes] == [0, 1]", "")
    assert "3 of 4" in lesson.check_pin(no_link_test).headline
    assert "0 of 4" in lesson.check_pin(lambda converter: None).headline


def test_a_pin_must_run_the_converter():
    def by_name(converter):
        assert converter is lesson.after

    assert not lesson.check_pin(by_name).passed


@pytest.mark.parametrize(
    "edits",
    [
        ("output.shape = op.input.shape", ""),
        ("output.shape = op.input.shape", "output.shape = op.input.shape or None"),
        ("output.shape = op.input.shape", "output.shape = self.graph.nodes[0].shape"),
        ("output.shape =", "self.graph.outputs[0].shape ="),
        ("loco.link(output, push)", ""),
        ("loco.link(output, push)", "push.index = 0"),
        ("self.converted[op.input]", "self.graph.nodes[0]"),
        ("self.converted[op.input]", "self.graph.nodes[-1]"),
        ("self.converted[op.input]", "op.input"),
        ("op.input.shape", "list(self.converted)[-1].shape"),
        ("self.converted[op.input]", "self.converted.pop(op.input)"),
        ("link(output, push)", "link(output, self.graph.add(loco.Push(push.input)))"),
        ("self.graph.add(loco.Push(self.converted[op.input]))", "loco.Push(None)"),
        ("loco.Push(self.converted[op.input])", "lesson.OldPush(self.converted[op.input])"),
    ],
)
def test_half_fixes_fail(variant, edits):
    assert not lesson.check(variant(FIX, *edits)).passed


def test_a_fix_that_infers_the_shape_passes(variant):
    inferred = variant(FIX, "op.input.shape", "list(loco.infer_shapes(self.graph)[push])")
    assert lesson.check(inferred).passed


def test_the_starter_is_before(starter):
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))
    assert lesson.check(lesson.after).passed


@pytest.mark.parametrize(
    "edits",
    [
        ("pulls[index]", "pulls[0]"),
        ("pulls[index]", "list(pulls.values())[index]"),
        ("pull.shape = old_shape", "pass"),
        ("        raise\n", "        return\n"),
        ("= shapes[node]", "= shape"),
        ("port.name == name]", "name in port.name][:1]"),
        ("= shapes[node]", "= shapes[node] or graph.outputs[node.index].shape"),
        ("pull.shape = old_shape", "pulls[0].shape = old_shape"),
        (
            "    try:",
            "    if any(n % 2 for n in shape[1:3]):\n        pull.shape = old_shape\n"
            "        raise mt.TypeCheckError('odd')\n    try:",
        ),
        ("graph.outputs[node.index]", "graph.outputs[graph.nodes.index(node) - len(graph.nodes)]"),
    ],
)
def test_wrong_transfers_fail(variant, edits):
    assert not lesson.check_transfer(variant(TRANSFER, *edits)).passed


def test_only_the_new_converter_is_right_and_only_until_a_pass_runs():
    view = lesson.investigate()
    for position in view.positions():
        old, new = repr(view.move(**position)).split("After")
        side = position["size"] // position["window"]
        assert "says `None`" in old and "[bad]" in old
        assert f"output says `(1, {side}, {side}, 3)`" in new
        assert ("[bad]" in new) == position["doubled"]


def test_the_quiz_has_one_right_answer(right_options):
    assert right_options(lesson.predict()) == ["`(1, 4, 4, 3)`"]


def test_the_printed_diff_is_true(notebooks):
    [cell] = [
        c["source"] for c in notebooks["who_owns_the_shape"].cells if "```diff" in c["source"]
    ]
    for version, signs in (lesson.before, " -"), (lesson.after, " +"):
        source = re.sub(r' *""".*\n', "", inspect.getsource(version.visit_output))
        assert re.findall(f"(?m)^[{signs}](    .*)", cell) == source.splitlines()


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "def visit_outputs(self, op): raise NotImplementedError",
    ],
)
def test_a_converter_that_leaves_the_work_to_ours_fails(answer, body):
    idle = answer(FIX, f"class Converter(loco.Transformer):\n    {body}")
    assert "leaves all the work" in lesson.check(idle).headline


def test_a_fix_may_put_each_push_straight_after_its_input(variant):
    move = "nodes = self.graph.nodes; nodes.insert(nodes.index(push.input) + 1, nodes.pop())"
    assert lesson.check(variant(FIX, "loco.link", f"{move}; loco.link")).passed


def test_a_resize_may_try_the_shape_on_a_copy(answer):
    source = """
    import copy

    def resize(graph, name, shape):
        trial = copy.deepcopy(graph)
        for node in trial.nodes:
            if isinstance(node, loco.Pull) and trial.inputs[node.index].name == name:
                node.shape = shape
        for node, found in loco.infer_shapes(trial).items():
            if isinstance(node, loco.Push):
                trial.outputs[node.index].shape = found
        graph.nodes, graph.outputs = trial.nodes, trial.outputs
    """
    assert lesson.check_transfer(answer(TRANSFER, source)).passed


def pooling():
    source = loco.mir.Graph()
    source.output("y", source.avg_pool(source.input("x", (1, 8, 8, 3)), (2, 2), (2, 2)))
    return source


def test_the_app_gets_each_result_from_the_new_converter():
    source = loco.mir.Graph()
    x, z = source.input("x", (1, 4, 6, 2)), source.input("z", ())
    source.output("scalar", z)
    source.output("pooled", source.avg_pool(source.relu(x), (2, 1), (2, 1)))
    image = np.random.default_rng(0).normal(size=(1, 4, 6, 2)).astype("float32")
    results = lesson.run_app(lesson.after().transform(source), image, np.array(-3, "float32"))
    expected = np.maximum(image, 0).reshape(1, 2, 2, 6, 2).mean(axis=2)
    np.testing.assert_allclose(results["pooled"], expected, rtol=1e-6)
    assert results["scalar"].tolist() == -3


def test_the_old_converter_copies_the_shape_to_where_the_app_does_not_look(right_options):
    graph = lesson.before().transform(pooling())
    assert graph.nodes[-1].shape == (1, 4, 4, 3)
    with pytest.raises(mt.EvaluationError, match="how much memory to reserve for `y`"):
        lesson.run_app(graph, np.ones((1, 8, 8, 3), "float32"))
    [right] = right_options(lesson.suspect())
    assert right == "The converter copies it, but the app does not find it"


def test_the_outputs_shape_turns_up_only_in_the_last_step_and_on_the_push():
    view = lesson.follow(pooling())
    steps = [repr(view.move(**at)) for at in view.positions()]
    assert ["(1, 4, 4, 3)" in step for step in steps] == [False, False, True]
    assert re.search(r"OldPush.*shape = \(1, 4, 4, 3\)", steps[-1])
    assert re.search(r"outputs\[0\].*shape = None", steps[-1])


def test_inference_leaves_a_stale_shape_which_overflows_the_apps_memory():
    graph = lesson.after().transform(pooling())
    graph.nodes[0].shape = (2, 8, 8, 3)
    assert loco.infer_shapes(graph)[graph.nodes[-1]] == (2, 4, 4, 3)
    assert graph.outputs[0].shape == (1, 4, 4, 3)
    with pytest.raises(mt.EvaluationError, match="wrote 96 numbers, and `y` has room for 48"):
        lesson.run_app(graph, np.ones((2, 8, 8, 3), "float32"))


def test_inference_refuses_a_node_added_after_its_user_as_the_last_quiz_says(right_options):
    graph = lesson.after().transform(pooling())
    push = graph.nodes[-1]
    push.input = graph.add(ReLU(push.input))
    with pytest.raises(mt.TypeCheckError, match="Push: its input is not an earlier node"):
        loco.infer_shapes(graph)
    assert right_options(lesson.read_source()) == ["It raises an error at the `Push`"]
