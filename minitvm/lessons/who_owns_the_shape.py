"""Lesson 05: ONE's converter moves an output's shape from the `Push` node to the graph's output.

The commit follows a change of interface, and names no failure. The app that reads the shape is
ours.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import loco, views
from minitvm.arrays import Array, Shape
from minitvm.errors import EvaluationError, TypeCheckError
from minitvm.lessons.checker import Check, Pin, compare, must_raise, require
from minitvm.lessons.questions import ask
from minitvm.loco import Push, link, mir
from minitvm.loco.graph import AvgPool2D, FeatureDecode, FeatureEncode, Node, Port, ReLU
from minitvm.views.states import MarkLike


@dataclass(eq=False, slots=True)
class OldPush(Push):
    """A `Push` that still has its deprecated shape."""

    shape: Shape | None = None


class ShapeOnPush(loco.Transformer):
    """The converter before the commit."""

    def visit_output(self, op: mir.OutputOp) -> None:
        push = self.graph.add(OldPush(self.converted[op.input]))
        push.shape = op.input.shape
        output = self.graph.create_output(op.name, "float32")
        link(output, push)


before, after = ShapeOnPush, loco.Transformer

_KEY = {"marked": "a shape is stored here", "faint": "there is room for a shape, but none is set"}


def run_app(graph: loco.Graph, *inputs: Array) -> dict[str, Array]:
    """Stand for an app on a phone: set memory aside for each result, and then run the network."""
    buffers = {output.name: _reserve(output) for output in graph.outputs}
    for index, result in _compute(graph, inputs).items():
        name = graph.outputs[index].name
        if result.size > buffers[name].size:
            raise EvaluationError(
                f"The network wrote {result.size} numbers, and `{name}` has room for "
                f"{buffers[name].size}."
            )
        buffers[name].flat[: result.size] = result.flat
    return buffers


def _reserve(output: Port) -> Array:
    if output.shape is None:
        raise EvaluationError(
            f"The app cannot tell how much memory to reserve for `{output.name}`."
        )
    return np.zeros([extent or 0 for extent in output.shape], output.dtype)


def _compute(graph: loco.Graph, inputs: tuple[Array, ...]) -> dict[int, Array]:
    """Run the nodes, and return what is pushed to each output's index."""
    values: dict[Node, Any] = {}
    for node in graph.nodes:
        match node:
            case loco.Pull(index=int(index)):
                values[node] = inputs[index]
            case ReLU(source):
                values[node] = np.maximum(values[source], 0)
            case AvgPool2D(source, window, strides):
                image = mt.const(values[source])
                pooled = mt.nn.avg_pool2d(image, pool_size=window, strides=strides, layout="NHWC")
                values[node] = mt.evaluate(pooled)
            case FeatureEncode(source) | FeatureDecode(source) | Push(source):
                values[node] = values[source]
    return {x.index: values[x] for x in graph.nodes if isinstance(x, Push) and x.index is not None}


def picture(graph: loco.Graph) -> views.Panel:
    """Draw a graph's nodes and outputs, and mark each place where a shape is stored."""
    labels: dict[object, str] = {node: type(node).__name__ for node in graph.nodes}
    labels |= {port: f"outputs[{port.index}]\nnot a node" for port in graph.outputs}
    edges: list[tuple[object, object]] = []
    for node in graph.nodes:
        if not isinstance(node, loco.Pull):
            edges.append((node.input, node))
        if isinstance(node, Push) and node.index is not None:
            edges.append((node, graph.outputs[node.index]))
    marks: dict[object, MarkLike] = {
        place: ("faint" if place.shape is None else "marked", f"shape = {place.shape}")
        for place in labels
        if hasattr(place, "shape")
    }
    return views.diagram(labels, edges, marks)


suspect = ask(
    "mir knew the shape of `y`. What has become of it?",
    {
        "The converter never copies it": "It does copy it. Move the slider below, and watch for "
        "`(1, 4, 4, 3)` in the loco graph.",
        "The converter copies it, but the app does not find it": "Yes. Now find out where it goes, "
        "and where the app looks.",
        "loco cannot know a shape until the network runs": "The input's shape and the "
        "window settle it beforehand. Look below to see whether the converter writes it down.",
    },
)


def follow(source: mir.Graph) -> views.View:
    """Run the old converter one mir operation at a time, and draw what it has built."""

    def draw(done: int) -> views.Panel:
        operations = source.operations[:done]
        story = f"The converter has just dealt with mir's `{type(operations[-1]).__name__}`."
        graph = before().transform(mir.Graph(operations))
        return views.column(story, views.legend(_KEY), picture(graph))

    steps = range(1, len(source.operations) + 1)
    return views.explore(draw, done=views.slider("Operations converted", steps))


predict = ask(
    "The new converter has stored `(1, 4, 4, 3)` on the graph's output. Then a pass changes "
    "the `Pull` from one image to two, and nothing else. What is `graph.outputs[0].shape`?",
    {
        "`(2, 4, 4, 3)`": "Inference would find that shape, but nothing copies it to the output.",
        "`None`": "Nothing clears the old shape, since a `Pull` knows nothing of the outputs.",
        "`(1, 4, 4, 3)`": "Yes. The shape has a new home, but it is still a copy, written once.",
    },
)


def _reading(converter: type[loco.Transformer], source: mir.Graph, batch: int) -> views.Panel:
    """Convert a chain, set its number of images, and show what a reader of its output finds."""
    graph = converter().transform(source)
    [pull] = [node for node in graph.nodes if isinstance(node, loco.Pull)]
    pull.shape = (batch, *pull.shape[1:])
    found, truth = graph.outputs[0].shape, loco.infer_shapes(graph)[graph.nodes[-1]]
    try:
        run_app(graph, np.ones([extent or 0 for extent in pull.shape], "float32"))
        outcome = "The app works."
    except EvaluationError as error:
        outcome = str(error)
    words = f"The output says `{found}`.\nInference says `{truth}`.\n{outcome}"
    return views.column(views.text(words, "good" if found == truth else "bad"), picture(graph))


def investigate() -> views.View:
    """Convert one pooling network both ways."""

    def draw(size: int, window: int, doubled: bool) -> views.Panel:
        source, square = mir.Graph(), (window, window)
        source.output("y", source.avg_pool(source.input("x", (1, size, size, 3)), square, square))
        sides = [_reading(converter, source, 2 if doubled else 1) for converter in (before, after)]
        return views.column(views.row(*sides, titles=["Before", "After"]), views.legend(_KEY))

    return views.explore(
        draw,
        size=views.slider("Height and width", [4, 8, 12, 16], 8),
        window=views.slider("Window", [1, 2, 4], 2),  # Each divides every size, as loco demands.
        doubled=views.checkbox("Then a pass doubles the batch"),
    )


class _ShapeOfInput(loco.Transformer):
    def visit_output(self, op: mir.OutputOp) -> None:
        super().visit_output(op)
        self.graph.outputs[-1].shape = next(iter(self.converted)).shape


class _FirstOutputOnly(loco.Transformer):
    def visit_output(self, op: mir.OutputOp) -> None:
        super().visit_output(op)
        for output in self.graph.outputs[1:]:
            output.shape = None


class _Unlinked(loco.Transformer):
    def visit_output(self, op: mir.OutputOp) -> None:
        self.graph.add(Push(self.converted[op.input]))
        self.graph.create_output(op.name, "float32").shape = op.input.shape


check_pin = Pin(
    "who_owns_the_shape.pin",
    "test_outputs",
    # A new subclass each time, so that a test cannot tell the versions by their names.
    lambda converter, test: test(type("Converter", (converter,), {})),
    after,
    {
        "the old converter": before,
        "one that never links a `Push` to its output": _Unlinked,
        "one that reports the shape of the network's input": _ShapeOfInput,
        "one that forgets every output but the first": _FirstOutputOnly,
    },
)

Shapes = dict[str, tuple[int, ...]]


def _results(source: mir.Graph, inputs: Shapes) -> list[tuple[str, mir.Producer]]:
    """Add the inputs to a graph, and list tensors made from them, each with its formula."""
    results: list[tuple[str, mir.Producer]] = []
    for name, shape in inputs.items():
        data = source.input(name, shape)
        results += [(f"relu({name})", source.relu(data)), (name, data), (name, data)]
        if len(shape) == 4:
            square, tall = (source.avg_pool(data, window, window) for window in [(2, 2), (2, 1)])
            results.append((f"relu(pool_2x1({name}))", source.relu(tall)))
            results.append((f"pool_2x2({name})", square))
    return results


def _network(inputs: Shapes) -> mir.Graph:
    """Make the outputs last, so that the newest node is seldom the one that goes out."""
    source = mir.Graph()
    for number, (_, tensor) in enumerate(_results(source, inputs)):
        source.output(f"y{number}", tensor)
    return source


def _outputs(graph: loco.Graph) -> dict[str, object]:
    return {f"outputs[{x.index}]": (x.name, x.dtype, x.shape) for x in graph.outputs}


def _wiring(graph: loco.Graph) -> dict[str, list[str]]:
    """Say which nodes are pushed to each output. A `Push` with no link has the index None."""
    pushes = [node for node in graph.nodes if isinstance(node, Push)]
    others: list[object] = [node for node in graph.nodes if not isinstance(node, Push)]
    names = {node: f"{type(node).__name__} (node {i})" for i, node in enumerate(others)}
    wiring: dict[str, list[str]] = {}
    for push in pushes:
        source = names.get(push.input, f"a stray {type(push.input).__name__}")
        wiring.setdefault(f"Push with index {push.index} reads", []).append(source)
    return wiring


def _judge(converter: type[loco.Transformer], inputs: Shapes) -> None:
    expected, graph = (each().transform(_network(inputs)) for each in (after, converter))
    compare(_outputs(expected), _outputs(graph), "An output's name, dtype or shape is wrong.")
    compare(_wiring(expected), _wiring(graph), "A `Push` is missing, extra or wrongly linked.")
    kept = [node for node in graph.nodes if isinstance(node, OldPush)]
    require(not kept, "An `OldPush` is still in use, so the deprecated class cannot be deleted.")


def _describe(inputs: Shapes) -> str:
    lines = [f"input {name} of shape {shape}" for name, shape in inputs.items()]
    for number, (formula, _) in enumerate(_results(mir.Graph(), inputs)):
        lines.append(f"output y{number} = {formula}")
    return "\n".join(lines)


_even = st.sampled_from([2, 4, 6, 8])
_images = st.tuples(st.integers(1, 3), _even, _even, st.integers(1, 3))
_shapes = _images | st.lists(st.integers(1, 5), max_size=3).map(tuple)

check = Check(
    "who_owns_the_shape.fix",
    "Converter",
    _judge,
    [{"x": (2, 3)}, {"x": ()}, {"x": (1, 4, 6, 3)}, {"x": (5,), "z": (7, 8, 2, 9)}],
    st.dictionaries(st.sampled_from("xzw"), _shapes, min_size=1),
    kind=type[loco.Transformer],
    show=_describe,
)


def _stored(graph: loco.Graph) -> dict[str, object]:
    pulls = [node for node in graph.nodes if isinstance(node, loco.Pull)]
    inputs = {f"Pull {pull.index}": pull.shape for pull in pulls}
    return {**inputs, **{f"output {output.name}": output.shape for output in graph.outputs}}


def _judge_resize(resize: Any, case: tuple[Shapes, str, tuple[int, ...]]) -> None:
    """A resized graph must match one that was converted with the new shape from the start."""
    inputs, name, shape = case
    graph = after().transform(_network(inputs))
    # Nothing says that the `Pull` and `Push` nodes stand in the order of their indices.
    pulls = [node for node in graph.nodes if isinstance(node, loco.Pull)]
    pushes = [node for node in graph.nodes if isinstance(node, Push)]
    middle = [node for node in graph.nodes if not isinstance(node, loco.Pull | Push)]
    graph.nodes = [*reversed(pulls), *middle, *reversed(pushes)]
    is_pooled = len(inputs[name]) == 4
    if is_pooled and (len(shape) != 4 or any(extent % 2 for extent in shape[1:3])):
        must_raise(TypeCheckError, resize, graph, name, shape)
        message = "The shape was refused, so the graph must be as it was."
    else:
        resize(graph, name, shape)
        inputs, message = inputs | {name: shape}, "A stored shape is not what it should be."
    compare(_stored(after().transform(_network(inputs))), _stored(graph), message)


check_transfer = Check(
    "who_owns_the_shape.transfer",
    "resize",
    _judge_resize,
    [
        ({"x": (1, 4, 4, 3)}, "x", (2, 4, 4, 3)),
        ({"x": (1, 4, 4, 3)}, "x", (1, 8, 6, 3)),
        ({"x": (5,), "z": (1, 4, 4, 3)}, "z", (1, 2, 2, 1)),
        ({"x": (1, 4, 4, 3)}, "x", (1, 5, 4, 3)),
        ({"x": (1, 4, 4, 3)}, "x", (4, 4, 2)),
        ({"x": (2, 3)}, "x", (3, 5, 7)),
        ({"x": (2, 3)}, "x", ()),
        ({"z": (), "x2": (2,), "x": (2,), "x3": (2,)}, "x", (3,)),
        ({"z": (2,), "x": (1, 4, 4, 3)}, "x", (1, 4, 3, 3)),
    ],
    st.tuples(
        st.fixed_dictionaries({"x": _images, "z": _images}),
        st.sampled_from("xz"),
        st.tuples(*[st.integers(2, 6)] * 4),
    ),
    show=lambda case: f"{_describe(case[0])}\nresize(graph, {case[1]!r}, {case[2]})",
)


read_source = ask(
    "A pass adds a `ReLU` at the very end of `graph.nodes`, and makes the `Push` read from it. "
    "What does `infer_shapes` do now?",
    {
        "It gives the `Push` the shape of the `ReLU`": "The loop comes to the `Push` first. Is "
        "the `ReLU` in `shapes` by then?",
        "It gives the `Push` the shape stored on its output": "No line here reads `graph.outputs`. "
        "The only stored shapes that inference uses are those of the `Pull` nodes.",
        "It raises an error at the `Push`": "Yes. The loop goes through the list once, in order, "
        "and the `ReLU` has no shape yet. So the order of the nodes is one more thing that a pass "
        "must keep right.",
    },
)
