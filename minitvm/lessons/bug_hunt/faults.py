"""The answers to the hunt. Reading this file spoils it.

A fault is one small edit to the source of one stage, so that stage keeps its name and its length.
"""

from typing import NamedTuple

import minitvm as mt


class Fault(NamedTuple):
    """In `stage`, the text `wrong` stands for `right`. It is a variation on `lesson`'s bug."""

    stage: str
    right: str
    wrong: str
    lesson: str


FAULTS = {
    1: Fault("bias_add", "+= data.ndim", "+= bias.ndim", "09"),
    2: Fault("DropRelus", "mt.minimum: all", "mt.minimum: any", "14"),
    3: Fault("AssignRegisters", "value in self.spare", "value not in params", "17"),
    4: Fault("InlineCalls", "memo_map =", "memo_map |=", "11"),
    5: Fault("ReadText", "removesuffix", "rstrip", "15"),
    6: Fault("MergeCalls", "len(a) == len(b)", "len(a) <= len(b)", "13"),
    7: Fault("DropReductions", "shape[axis] for", "shape[axis] or 1 for", "07"),
    8: Fault("softmax", "np.max(data, axis,", "np.max(data,", "08"),
    9: Fault(
        "SkipArguments",
        "node for node in nodes if isinstance(node, mt.Var)",
        'arg for node in nodes for arg in getattr(node, "args", ())',
        "10",
    ),
}

_CUBE = "Tensor[(2, 2, 2), float32]"


def _program(body: str, functions: str = "") -> mt.IRModule:
    """Make a module whose `main` takes those of a few standard inputs that it uses."""
    inputs = {
        "x": _CUBE,
        "y": _CUBE,
        "v": "Tensor[(2), float32]",
        "u": "Tensor[(1, ?, ?), float32]",
        "w": "Tensor[(1, 2, 3, 2), float64]",
        "e": "Tensor[(0, 2), float32]",
    }
    params = ", ".join(f"%{name}: {text}" for name, text in inputs.items() if f"%{name}" in body)
    return mt.parse(f"{functions} def @main({params}) {{ {body} }}")


_SUBTRACT = f"def @f(%a: {_CUBE}, %b: {_CUBE}) {{ subtract(exp(%a), %b) }}"

NEIGHBOURS = [
    _program("(nn.bias_add(%x, %v, axis=-2), nn.bias_add(%x, %v, axis=-3), nn.bias_add(%x, %v))"),
    _program("(nn.relu(minimum(%x, exp(%y))), nn.relu(minimum(exp(%x), %y)))"),
    _program("(nn.relu(maximum(%x, %y)), nn.relu(minimum(%x, %y)))"),
    _program("let %a = exp(%x); let %b = %a; let %c = %b; add(tanh(%c), %a)"),
    _program("%0 = exp(%x); let %a = %0; let %b = %y; (tanh(%a), %0, tanh(%b), %y)"),
    _program("(@f(%x, %y), @f(%x, %x), @f(%y, @f(%y, %x)))", _SUBTRACT),
    _program("(0.61f16, 1.46f64, 164i64, 61i16, -inff, 1e-06f64, 0.32f, 32)"),
    _program("(sum(%x, axis=[0]), sum(%x, axis=[0, 1]), max(%x, axis=[2, 1]), max(%x, axis=[2]))"),
    _program("(sum(%x, axis=[0]), sum(%x, axis=[1]), sum(%x), sum(%x, keepdims=True))"),
    _program("(transpose(%x, axes=[0, 2, 1]), transpose(%x, axes=[1, 0, 2]))"),
    _program("(sum(%u, axis=[-1], keepdims=True), max(%u, axis=[0, 1], keepdims=True))"),
    _program("%0 = multiply(%x, 900f); (nn.softmax(%0, axis=0), nn.softmax(%0))"),
    _program("@f(%x, %y)", f"def @f(%a: {_CUBE}, %b: {_CUBE}) {{ let %c = %b; (%a, %c) }}"),
    _program("@f(True)", "def @f(%c: bool) { if (%c) { 1 } else { 2 } }"),
    _program("(nn.bias_add(%x, %v, axis=0), nn.bias_add(%x, %v, axis=2))"),
    _program("(nn.bias_add(%v, %v, axis=-1), nn.bias_add(%e, %v, axis=-1))"),
    _program('nn.bias_add(%w, cast(%v, dtype="float64"), axis=-3)'),
    _program("(nn.relu(%x), nn.relu(subtract(exp(%x), exp(%y))), nn.relu(tanh(%x)))"),
    _program("let %a = exp(%x); let %b = tanh(%a); let %c = negative(%b); (%a, %b, %c)"),
    _program("@f(@g)", "def @g() { 1 } def @f(%h: fn () -> int32) { let %r = %h(); %r }"),
    _program("(@f(1), @f(2))", "def @f(%a: int32) { let %b = negative(%a); (%a, %b) }"),
    _program("(9007199254740993i64, -7, 100f, 1e+20f, 6f16, 4f64, inff, True, False)"),
    _program("(sum(%x, axis=[0, 1]), sum(%x, axis=[0, 2]), sum(%x, axis=[1, 2]))"),
    _program("(sum(%x), sum(%x, axis=[-1]), sum(%x, axis=[-2]), sum(%x, axis=[-2], exclude=True))"),
    _program("(split(%x, indices_or_sections=[1]), split(%x, indices_or_sections=1))"),
    _program("(sum(%e, axis=[0], keepdims=True), sum(%x, axis=[0], keepdims=True))"),
    _program("(sum(%w, axis=[0]), sum(%w, keepdims=True), mean(%w, axis=[0, 1], keepdims=True))"),
    _program("(sum(%w, axis=[0], keepdims=True, exclude=True), sum(%w, axis=[2], keepdims=True))"),
    _program("(nn.softmax(multiply(%w, 900f64), axis=1), nn.softmax(%w, axis=-2))"),
    _program("@f(1, 2)", "def @f(%a: int32, %b: int32) { let %c = %a; %b }"),
    _program("@f(1, 2)", "def @f(%a: int32, %b: int32) { if (False) { %a } else { %b } }"),
    _program("@f(3)", "def @f(%a: int32) { let %g = fn () { %a }; %g() }"),
    _program("@f((1, 2), (3,))", "def @f(%a: (int32, int32), %b: (int32,)) { %a.1 }"),
    _program("@f(%u)", "def @f(%a: Tensor[(1, ?, ?), float32]) { (1,) }"),
]
"""Relatives of each fault, which a fix that mends only the network's case gets wrong."""

EASY_WORK = _program(
    """%0 = nn.relu(sigmoid(@f(%x, %y)));
    %1 = sum(sum(%0, axis=[0], keepdims=True), axis=[0], keepdims=True);
    @g(add(max(%1, axis=[1]), max(%1, axis=[1])), tanh(exp(%y)))""",
    f"{_SUBTRACT} def @g(%a: Tensor[(1, 2), float32], %b: {_CUBE}) {{ (exp(%a),) }}",
)
"""A program with a plain job for each stage that optimises. A fix must not give that job up."""
