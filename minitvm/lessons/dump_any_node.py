"""Lesson 01: a debugging aid that took a handle, but not the node inside it (TVM 15b1751c06).

TVM's `Dump` writes to standard error. The versions here return the text.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar
from weakref import WeakSet

import minitvm as mt
from minitvm import views
from minitvm.errors import plural
from minitvm.lessons.checker import Check, Pin, compare, must_raise, require
from minitvm.lessons.questions import ask
from minitvm.text.dump import PRINTERS, PrinterTable, dumps

Bare = mt.Expr | mt.Type | None


class Handle:
    """A model of TVM's `ObjectRef`. It holds a node or nothing, and counts as one use of it."""

    _alive: ClassVar[WeakSet["Handle"]] = WeakSet()

    def __init__(self, node: Bare = None) -> None:
        if not isinstance(node, Bare):
            raise TypeError(f"A Handle holds a node or None, found {type(node).__name__}.")
        self.node = node
        self._alive.add(self)

    @property
    def use_count(self) -> int:
        """How many handles hold this node."""
        return 0 if self.node is None else sum(other.node is self.node for other in self._alive)

    def cast(self, kind: type) -> Bare:
        """Return the bare node if it is of this kind, and otherwise None."""
        return self.node if isinstance(self.node, kind) else None

    def __repr__(self) -> str:
        return f"Handle({self.node!r})"


def before(thing: object) -> str:
    """`Dump` as it was."""
    if not isinstance(thing, Handle):
        raise TypeError(f"dump cannot take a {type(thing).__name__}.")
    return dumps(thing.node)


def after(thing: object) -> str:
    """`Dump` as the commit left it."""
    if isinstance(thing, Bare):
        return after(Handle(thing))
    if not isinstance(thing, Handle):
        raise TypeError(f"dump cannot take a {type(thing).__name__}.")
    return dumps(thing.node)


def pause_in_pass(program: Handle) -> dict[str, Any]:
    """Run the first half of `merge_subtractions`, and return its variables as a debugger would."""
    match program.cast(mt.Call):
        case mt.Call(
            mt.subtract, [mt.Call(mt.subtract, [data, mt.Constant()]), mt.Constant()]
        ) as outer:
            # The slip that we planted: `first` should come from the inner call.
            return {"data": data, "first": outer.args[1], "second": outer.args[1]}
    raise mt.Error("This pass takes only a program of the form (x - constant) - constant.")


def merge_subtractions(program: Handle) -> Handle:
    """Rewrite `(data - first) - second` as `data - (first + second)`. The pass is our invention."""
    held = pause_in_pass(program)
    return Handle(held["data"] - mt.const(held["first"].data + held["second"].data))


diagnose = ask(
    "What is wrong with the pass?",
    {
        "It subtracts the constants, where it should add them": "In that case `first` would be "
        "`dark`, which is [30, 60]. Look at its dump again.",
        "It picks up the same constant twice": "Yes. `first` should be `dark`, and it is `mean`. "
        "The addition is right, but it is given the wrong node. Only a look inside the pass could "
        "tell you that.",
        "It loses the variable": "`data` is `Var(pixels, ...)`, as it should be.",
    },
)


predict = ask(
    "How often does `Var(x` appear in the dump of `z`?",
    {
        "Once": "There is only one `x`. But a dump has no way to say 'the same node as before'.",
        "Twice": "That would need a label for `y`, like `%0` in the text. A dump has no labels.",
        "Four times": "Yes. `y` is written out for each of its two uses, and holds `x` twice.",
    },
)


def _trace(node: object, kinds: Iterable[type], steps: float = inf) -> tuple[str, list[object]]:
    """Dump a node with some of the table's entries, and list the nodes that they were run on.

    Once `steps` entries have run, each remaining node is left as a gap.
    """
    printed: list[object] = []

    def entry(part: object) -> Iterable[object]:
        if len(printed) >= steps:
            return [f"<{type(part).__name__}>"]
        printed.append(part)
        return PRINTERS[type(part)](part)

    return dumps(node, dict.fromkeys(kinds, entry)), printed


def investigate(node: mt.Expr) -> views.View:
    """Step through a node's dump, with a box to take each entry out of the table."""
    parts = _trace(node, PRINTERS)[1]
    samples = {type(part).__name__: part for part in parts}

    def draw(step: int, **ticked: bool) -> views.Panel:
        text, printed = _trace(node, [type(samples[name]) for name in ticked if ticked[name]], step)
        runs = Counter(type(part).__name__ for part in printed)
        rows = [
            [name, _trace(sample, PRINTERS, 1)[0] if ticked[name] else "no entry", runs[name]]
            for name, sample in samples.items()
        ]
        marks = {(i, 1): "removed" for i, name in enumerate(samples) if not ticked[name]}
        table = views.table(rows, marks, header=["Class", "What its entry may write", "Runs"])
        title = f"The dump, after {plural(len(printed), 'run')} of an entry"
        return views.column(table, views.column(f"`{text}`", title=title))

    slider = views.slider("Step", range(len(parts) + 1), min(5, len(parts)))
    return views.explore(draw, step=slider, **{x: views.checkbox(x, True) for x in samples})


def _judge(dump: Callable[[object], str], thing: object) -> None:
    if not isinstance(thing, Handle | Bare):
        must_raise(TypeError, dump, thing)
        return
    witness = Handle(thing.node if isinstance(thing, Handle) else thing)
    uses = witness.use_count
    compare(dumps(witness.node), dump(thing), "The text is wrong.")
    require(witness.use_count <= uses, "A handle is left behind, so the node is never freed.")


_X, _Y = mt.var("x"), mt.var("y")

check = Check(
    "dump_any_node.fix",
    "dump",
    _judge,
    {
        "a handle": Handle(mt.exp(_X)),
        "an empty handle": Handle(),
        "a handle of a type": Handle(mt.TensorType((), "int32")),
        "a bare call": mt.exp(_X),
        "a bare variable": mt.var("x", shape=(2,)),
        "a bare operator": mt.add,
        "a bare function": mt.Function([_X], _X + _X),
        "a bare constant": mt.const(0),
        "a bare global": mt.GlobalVar("g"),
        "a bare let": mt.Let(_Y, _X, _Y),
        "a bare if": mt.If(_X, _Y, _Y),
        "a bare tuple": mt.Tuple([]),
        "a bare field of a tuple": _X[0],
        "a bare type": mt.TensorType((2, 3), "float32"),
        "a bare type of a tuple": mt.TupleType([]),
        "a bare type of a function": mt.FuncType([], mt.TupleType([])),
        "None, from a failed cast": None,
        "a string": "x",
        "the number zero": 0,
        "a list of nodes": [_X],
        "a class of node": mt.Call,
        "some other object": object(),
    },
    show=repr,
)


def _only(kind: Any) -> Callable[[object], str]:
    """Make a half-fix that accepts some bare things, but not all."""
    return lambda thing: after(thing) if isinstance(thing, kind) else before(thing)


check_pin = Pin(
    "dump_any_node.pin",
    "things",
    _judge,
    after,
    {
        "the version before the commit": before,
        "a fix for calls, but no other part of a program": _only(mt.Call | mt.Type | None),
        "a fix that forgets what a failed cast returns": _only(mt.Expr | mt.Type),
        "a fix that forgets that types are nodes": _only(mt.Expr | None),
        "a fix that breaks what used to work": lambda thing: before(Handle(thing)),
    },
    kind=list[object],
    show=repr,
)


@dataclass(frozen=True, eq=False)
class Clamp(mt.Expr):
    """A made-up node, only for printing: a value held between two bounds, which may be None."""

    value: mt.Expr
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Record(mt.Expr):
    """A made-up node, only for printing: several values, each with a name."""

    fields: Mapping[str, mt.Expr]


def _judge_transfer(printers: PrinterTable, case: tuple[mt.Expr, str]) -> None:
    node, expected = case
    compare(expected, dumps(node, {**PRINTERS, **printers}), "The text is wrong.")


check_transfer = Check(
    "dump_any_node.transfer",
    "printers",
    _judge_transfer,
    [
        (Clamp(_X, 1, 6), "ClampNode(Var(x), low=1, high=6)"),
        (Clamp(_X), "ClampNode(Var(x))"),
        (Clamp(_Y, high=2.5), "ClampNode(Var(y), high=2.5)"),
        (Clamp(_X, low=0), "ClampNode(Var(x), low=0)"),
        (Clamp(_X, -1, 0), "ClampNode(Var(x), low=-1, high=0)"),
        (Clamp(_X, 2, 2), "ClampNode(Var(x), low=2, high=2)"),
        (Clamp(_X, -7.654321, -0.1234567), "ClampNode(Var(x), low=-7.654321, high=-0.1234567)"),
        (Record({"a": _X}), "RecordNode(a=Var(x))"),
        (Record({}), "RecordNode()"),
        (Record({"b": _X, "a": _Y, "c": _X}), "RecordNode(b=Var(x), a=Var(y), c=Var(x))"),
        (Record({"a": Clamp(_X)}), "RecordNode(a=ClampNode(Var(x)))"),
        (Clamp(Clamp(_X, low=1), high=6), "ClampNode(ClampNode(Var(x), low=1), high=6)"),
        (Record({"Top": Record({"b": _X})}), "RecordNode(Top=RecordNode(b=Var(x)))"),
        (Record({"a": Clamp(_X)[0]}), "RecordNode(a=TupleGetItemNode(ClampNode(Var(x)), 0))"),
        (Clamp(mt.Tuple([Record({})])), "ClampNode(Tuple([RecordNode()]))"),
    ],
    kind=Mapping,
    show=lambda case: repr(case[0]),
)


read_source = ask(
    "Your table has an entry for `Clamp`. Someone writes `class Tight(Clamp)`, and adds no "
    "entry. How does a `Tight` come out?",
    {
        "Like a `Clamp`": "A method would be inherited. But look at how the first `if` asks.",
        "As `Tight(0x...)`": "Yes. `type(piece) in table` asks for the very class, so a subclass "
        "falls through to the `else`, and needs an entry of its own.",
        "It raises a `KeyError`": "The table is read only after the `in` has found the class.",
    },
)
