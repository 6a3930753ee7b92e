import pytest

import minitvm as mt
from minitvm.ir.changes import changes
from minitvm.ir.traversal import op_name

x = mt.var("x", shape=(2,))


def chain(names):
    node = x
    for name in names.split():
        node = getattr(mt, name)(node)
    return node


def found(before, after):
    result = changes(mt.IRModule.from_expr(before), mt.IRModule.from_expr(after))
    return [" ".join(map(op_name, nodes)) for nodes in result]


TAIL = " tanh exp" * 20


@pytest.mark.parametrize(
    ("before", "after", "removed", "added", "rewired"),
    [
        ("abs log", "abs log", "", "", ""),
        ("abs log", "log", "abs", "", ""),
        ("abs log", "abs sqrt log", "", "sqrt", ""),
        ("abs log", "sqrt log", "abs", "sqrt", ""),
        ("abs log", "log abs", "", "", "abs log"),
        (f"abs log {TAIL} sqrt", f"log abs {TAIL} sigmoid", "sqrt", "sigmoid", "abs log"),
        (f"abs {TAIL} abs", TAIL, "abs abs", "", ""),
    ],
)
def test_what_lies_downstream_is_no_change(before, after, removed, added, rewired):
    assert found(chain(before + TAIL), chain(after + TAIL)) == [removed, added, rewired]


def test_swapped_operands_are_one_change_even_when_both_were_rebuilt():
    before = chain("abs exp") - chain("log exp")
    after = chain("log exp") - chain("abs exp")
    assert found(before, after) == ["", "", "subtract"]


def test_an_attribute_or_a_scalar_counts_by_its_value():
    assert found(mt.sum(x, keepdims=True), mt.sum(x)) == ["sum", "sum", ""]
    assert found(x + mt.const(1.0), x + mt.const(1.0)) == ["", "", ""]
