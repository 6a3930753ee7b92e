import pytest

from minitvm.loco import Graph, Pull, Push, link


def test_link_copies_the_index_and_no_shape():
    graph = Graph()
    push, output = Push(Pull((2, 3))), graph.create_output("y", "float32")
    assert not push.indexed
    link(output, push)
    assert (push.indexed, push.index, output.shape) == (True, 0, None)


def test_a_push_cannot_be_given_a_shape():
    with pytest.raises(AttributeError):
        Push(Pull((2,))).shape = (2,)
