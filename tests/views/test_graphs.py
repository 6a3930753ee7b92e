import numpy as np
import pytest

import minitvm as mt
from minitvm import networks, views
from minitvm.views.drawing import PAGE_WIDTH, Arrow, Box, Label


def shapes(panel, kind):
    return [shape for shape in panel.drawing(800).shapes if isinstance(shape, kind)]


def test_a_shared_node_is_drawn_once_with_its_type(x):
    shared = mt.exp(x)
    assert views.graph(shared + shared, {shared: ("marked", "shared")}).summary().splitlines() == [
        "Graph of 3 nodes:",
        "  #0 %x; (2) float32",
        "  #1 exp; (2) float32 <- #0 [marked: shared]",
        "  #2 add; (2) float32 <- #1, #1",
    ]


def test_arguments_enter_in_order_from_the_left(x):
    y = mt.var("y", shape=(2,))
    picture = views.graph(mt.Tuple([x, y, x - y, y - x]))
    at = {label.text: label.x for label in shapes(picture, Label)}
    for subtraction in [label for label in shapes(picture, Label) if label.text == "subtract"]:
        arrows = [
            a
            for a in shapes(picture, Arrow)
            if abs(a.head[0][0] - subtraction.x) < 40 and 0 < subtraction.y - a.head[0][1] < 20
        ]
        at.setdefault("first", []).append(min(arrows, key=lambda a: a.head[0][0]).points[0][0])
    nearest = [min(("%x", "%y"), key=lambda name: abs(at[name] - start)) for start in at["first"]]
    assert nearest == ["%x", "%y"]


def test_a_primitive_function_has_a_frame_round_its_own_nodes(x):
    p = mt.var("p", shape=(2,))
    picture = views.graph(mt.Function([p], mt.exp(p), attrs={"Primitive": 1})(x), types=False)
    frame = shapes(picture, Box)[0]
    inside = {
        label.text
        for label in shapes(picture, Label)
        if 0 < label.x - frame.x < frame.width and 0 < label.y - frame.y < frame.height
    }
    assert inside == {"%p", "exp", "primitive fn(%p)"}


def test_faulty_programs_are_drawn_without_types(x):
    v = mt.var("v")
    for program in x + mt.var("y", shape=(3,)), mt.Let(v, x, v) + mt.Let(v, x, v):
        summary = views.graph(program).summary()
        assert "add" in summary and "float32" not in summary


def test_a_module_shows_each_function_by_name(x):
    p = mt.var("p", shape=(2,))
    mod = mt.IRModule.from_expr(mt.GlobalVar("double")(x), {"double": mt.Function([p], p + p)})
    summary = views.graph(mod).summary()
    assert all(words in summary for words in ["def @double(%p)", "def @main(%x)", "@double; (2)"])


def test_a_large_program_is_drawn_round_its_marks(x):
    chain = [x]
    for _ in range(3_000):
        chain.append(chain[-1] + chain[-1])
    summary = views.graph(chain[-1], {chain[1]: "bad"}, limit=5).summary()
    assert "%x" in summary and "[bad]" in summary
    assert "Of 3,001 nodes, these are not drawn: 2,996 calls." in summary
    assert "`views.graph(program, limit=3001)`" in summary


def test_only_small_constants_show_their_values():
    summary = views.graph(mt.const(np.zeros((99, 99), "float32")) + mt.const(2.5)).summary()
    assert "constant; (99, 99) float32" in summary and "2.5" in summary


def test_a_state_does_not_move_the_boxes(x):
    program = mt.exp(x) + x
    assert shapes(views.graph(program), Arrow) == shapes(views.graph(program, {x: "bad"}), Arrow)


def test_only_programs_are_drawn():
    with pytest.raises(mt.Error, match="found str"):
        views.graph("add(%x, %y)")


def test_a_network_is_drawn_without_its_weights_and_fits_the_page():
    picture = views.graph(networks.small_convnet())
    assert " constant;" not in picture.summary() and " constants" in picture.summary()
    assert picture.drawing(PAGE_WIDTH).width < PAGE_WIDTH
