import pytest

from minitvm.loco import Pull, Push, Transformer, mir
from minitvm.loco.graph import AvgPool2D, FeatureDecode, FeatureEncode, ReLU


def kinds(graph):
    return [type(node) for node in graph.nodes]


@pytest.mark.parametrize(
    ("shape", "between"), [((5, 6, 7, 8), []), ((7, 7, 9, 9), [ReLU])], ids=["direct", "relu"]
)
def test_the_two_tests_of_the_commit(shape, between):
    source = mir.Graph()
    x = source.input("x", shape)
    source.output("y", source.relu(x) if between else x)
    graph = Transformer().transform(source)

    assert kinds(graph) == [Pull, *between, Push]
    assert [node.input for node in graph.nodes[1:]] == graph.nodes[:-1]
    pull, push = graph.nodes[0], graph.nodes[-1]
    assert pull.shape == shape
    assert push.indexed and push.index == 0
    assert [output.shape for output in graph.outputs] == [shape]


def test_pooling_becomes_three_nodes():
    source = mir.Graph()
    source.output("y", source.avg_pool(source.input("x", (7, 10, 13, 9)), (2, 3), (4, 5)))
    graph = Transformer().transform(source)

    assert kinds(graph) == [Pull, FeatureEncode, AvgPool2D, FeatureDecode, Push]
    assert [node.input for node in graph.nodes[1:]] == graph.nodes[:-1]
    assert (graph.nodes[2].window, graph.nodes[2].strides) == ((2, 3), (4, 5))
    assert graph.outputs[0].shape == (7, 3, 3, 9)


def test_each_input_and_output_has_its_own_index():
    source = mir.Graph()
    a, b = source.input("a", (2,)), source.input("b", ())
    source.output("first", b)
    source.output("second", a)
    transformer = Transformer()
    transformer.transform(source)
    graph = transformer.transform(source)  # A second run starts afresh.

    assert [node.index for node in graph.nodes] == [0, 1, 0, 1]
    assert [(x.index, x.name) for x in graph.inputs] == [(0, "a"), (1, "b")]
    outputs = [(x.index, x.name, x.dtype, x.shape) for x in graph.outputs]
    assert outputs == [(0, "first", "float32", ()), (1, "second", "float32", (2,))]
