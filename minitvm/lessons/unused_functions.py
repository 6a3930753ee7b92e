"""Lesson 10: a pass that looks for globals only where it expects them (TVM 8037fc82f2)."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.lessons.checker import Check, Pin, compare, require
from minitvm.lessons.questions import ask
from minitvm.transform import RemoveUnusedFunctions


class Tracer(mt.ExprVisitor):
    """Collects the names of the live functions. A subclass decides when to call `mark`."""

    def __init__(self, mod: mt.IRModule) -> None:
        self.mod = mod
        self.live: list[str] = []

    def mark(self, name: str) -> None:
        """Note that a function is live, and look inside it."""
        if name not in self.live:
            self.live.append(name)
            self.visit(self.mod[name])


class OldTracer(Tracer):
    """The walk as it was."""

    def visit_call(self, call: mt.Call) -> None:
        for part in (call.op, *call.args):
            if isinstance(part, mt.GlobalVar):
                self.mark(part.name_hint)
            else:
                self.visit(part)


class NewTracer(Tracer):
    """The walk as the commit left it."""

    def visit_global_var(self, var: mt.GlobalVar) -> None:
        self.mark(var.name_hint)


def _pass_with(tracer: type[Tracer]) -> type[RemoveUnusedFunctions]:
    class RemoveUnused(RemoveUnusedFunctions):
        def reachable(self, mod: mt.IRModule) -> set[str]:
            walk = tracer(mod)
            walk.mark("main")
            return set(walk.live)

    return RemoveUnused


before, after = _pass_with(OldTracer), _pass_with(NewTracer)


predict = ask(
    "With which body for `@main` does `@double` survive?",
    {
        "`(if (%c) { @double } else { @double })(%x)`": "No. The callee here is the whole `if`. "
        "`@double` is only a branch of it, so the pass does not notice it.",
        "`let %h = @double; add(%h(%x), @double(%x))`": "Yes. The pass misses the `@double` in the "
        "`let` again, but it finds the one that is called directly, and that is enough to keep the "
        "function.",
        "`@call_first((@double, %x))`": "No. The argument here is the whole tuple. `@double` is "
        "only a field of it, so the pass does not notice it.",
    },
)


read_source = ask(
    "`@main` calls `@ghost`, which is not in the module. What does `reachable` do?",
    {
        "It raises a `KeyError`": "No. `mod[name]` is read only if `name in mod`.",
        "It returns only `main`": "No. The name is added to `live` on the line before the one "
        "that asks whether the module has it.",
        "It returns `main` and `ghost`": "Yes. The name goes into `live`, but there is no function "
        "to put in `pending`. Reporting the missing function is left to inference.",
    },
)


def _arrows(mod: mt.IRModule) -> list[tuple[str, str]]:
    """List the arrows of the call graph."""
    nodes = [(name, node) for name in mod for node in mt.post_order(mod[name])]
    return sorted({(name, g.name_hint) for name, g in nodes if isinstance(g, mt.GlobalVar)})


def _draw_walk(tracer: type[Tracer], mod: mt.IRModule, step: int) -> views.Panel:
    """Draw the call graph as it stands when a tracer has found `step` functions after `@main`."""
    walk = tracer(mod)
    walk.mark("main")
    marks: dict[str, str | tuple[str, str]] = dict.fromkeys(walk.live[:step], "visited")
    if step < len(walk.live):
        marks[walk.live[step]] = "current"
        sentence = f"The walk marks `@{walk.live[step]}` as live, and looks inside it."
    else:
        lost = RemoveUnusedFunctions().reachable(mod) - marks.keys()
        marks |= {name: "bad" if name in lost else "faint" for name in mod if name not in marks}
        names = ", ".join(f"`@{name}`" for name in mod if name in lost)
        sentence = (
            f"The walk never reached {names}." if lost else "The walk found every live function."
        )
    nodes = {name: f"@{name}" for name in mod}
    return views.column(sentence, views.diagram(nodes, _arrows(mod), marks))


def investigate(programs: Mapping[str, mt.IRModule]) -> views.View:
    """Step through the old and the new walk over each program's call graph."""
    last = max(len(RemoveUnusedFunctions().reachable(mod)) for mod in programs.values())
    meanings = {"current": "just found", "visited": "live", "faint": "deleted, rightly"}

    def draw(place: str, step: int) -> views.Panel:
        walks = [_draw_walk(tracer, programs[place], step) for tracer in (OldTracer, NewTracer)]
        return views.column(
            views.row(*walks, titles=["Before the commit", "After the commit"]),
            views.legend({**meanings, "bad": "deleted, but needed"}),
            views.column(views.listing(programs[place]["main"]), title="@main"),
        )

    return views.explore(
        draw,
        place=views.choice("The global is", list(programs)),
        step=views.slider("Step", range(last + 1), last),
    )


_PLACES = {
    "a callee": "@g(%x)",
    "an argument": "(fn (%h: fn (float32) -> float32) { %h(%x) })(@g)",
    "a let's value": "(let %h = @g; %h(%x))",
    "a let's body": "(let %v = 1f; @g)(%x)",
    "a first branch": "(if (True) { @g } else { fn (%p: float32) { %p } })(%x)",
    "a second branch": "(if (False) { fn (%p: float32) { %p } } else { @g })(%x)",
    "a tuple's field": "(1f, @g).1(%x)",
    "a function's result": "(fn () { @g })()(%x)",
    "the callee in an operator's argument": "exp(@g(%x))",
    "the callee in a condition": "(if (less(@g(%x), 0f)) { 1f } else { 2f })",
    "an unused let's value": "(let %h = @g; %x)",
    "an unused field": "(@g, %x).1",
}


def _module(graph: Mapping[str, Iterable[str]], place: str = "a callee") -> mt.IRModule:
    """Write a module in which each function mentions its list of others, in that place."""
    text = ""
    for name, others in graph.items():
        body = "%x"
        for other in others:
            body = _PLACES[place].replace("@g", f"@{other}").replace("%x", body)
        text += f"def @{name}(%x: float32) -> float32 {{ {body} }}\n"
    return mt.parse(text)


_GRAPHS: dict[str, dict[str, Iterable[str]]] = {
    "a chain": {"main": "a", "a": "b", "b": ""},
    "a dead function": {"main": "", "a": ""},
    "two dead functions": {"main": "", "a": "b", "b": ""},
    "two ways to one function": {"main": "ab", "a": "c", "b": "c", "c": ""},
    "a function that calls itself": {"main": "a", "a": "a"},
    "a loop through main": {"main": "a", "a": ["main"]},
    "a dead loop": {"main": "", "a": "b", "b": "a"},
    "a loop with a way in and a way out": {"main": "a", "a": "b", "b": "c", "c": "ad", "d": ""},
    "a dead function that mentions a live one": {"main": "a", "a": "", "b": ["a", "main"]},
    "a live name that holds dead ones": {"main": ["f2"], "f": "", "f2": ["f_f2"], "f_f2": ""},
    "dead names that hold a live one": {"main": "f", "f": "", "f2": "f", "ff": "", "main2": ""},
    "a name that starts its callee's": {"main": "f", "f": ["f2"], "f2": ""},
    "a dead function named like a variable": {"main": "", "x": ""},
    "a way between two loops": {"main": "a", "a": "ab", "b": "c", "c": "c"},
    "two ways round one loop": {"main": "a", "a": "bc", "b": "d", "c": "d", "d": "a"},
    "a chain written backwards": {"d": "", "c": "d", "b": "c", "a": "b", "main": "a"},
    "a long loop": {"main": "a", **dict(zip("abcdefgh", "bcdefgha", strict=True))},
}
_CASES = {
    **{f"the global is {place}": _module({"main": "a", "a": ""}, place) for place in _PLACES},
    **{name: _module(graph) for name, graph in _GRAPHS.items()},
    **{f"a loop through {place}": _module({"main": "a", "a": "a"}, place) for place in _PLACES},
}
_CASES["a dead function named like an operator"] = _module(
    {"main": "a", "a": "", "exp": "a"}, "the callee in an operator's argument"
)
_NAMES = ["f", "main", "g", "f2", "x"]
_CALLEES = st.lists(st.sampled_from(_NAMES), max_size=2)
_MODULES = st.builds(
    _module, st.fixed_dictionaries(dict.fromkeys(_NAMES, _CALLEES)), st.sampled_from(list(_PLACES))
)


def _judge(candidate: type[RemoveUnusedFunctions], mod: mt.IRModule) -> None:
    mt.infer_type(mod)  # A learner's own program may be faulty.
    expected, actual = RemoveUnusedFunctions()(mod), candidate()(mod)
    evidence = {"should_keep": sorted(expected), "keeps": sorted(actual)}
    require(expected.keys() <= actual.keys(), "A live function is deleted.", **evidence)
    require(actual.keys() <= expected.keys(), "A dead function is kept.", **evidence)
    compare(expected, actual, "A function has changed.")


def _judge_with_reuse(candidate: type[RemoveUnusedFunctions], mod: mt.IRModule) -> None:
    _judge(candidate, mod)
    a_pass, second = candidate(), _module(dict.fromkeys(mod, ""))
    a_pass(mod)
    used, new = sorted(a_pass(second)), sorted(candidate()(second))
    message = "The pass remembers this module when it goes on to a second."
    require(used == new, message, second_module=second, it_keeps=used, a_new_pass_keeps=new)


check = Check(
    "unused_functions.fix",
    "RemoveUnused",
    _judge_with_reuse,
    _CASES,
    _MODULES,
    examples=30,
    kind=type[RemoveUnusedFunctions],
)


class _PatchedForLet(OldTracer):
    places: ClassVar[tuple[type, ...]] = (mt.Let,)

    def visit(self, expr: mt.Expr) -> None:
        for child in expr.children() if isinstance(expr, self.places) else ():
            if isinstance(child, mt.GlobalVar):
                self.mark(child.name_hint)
        super().visit(expr)


class _PatchedThrice(_PatchedForLet):
    places = (mt.Let, mt.If, mt.Tuple)


class _Unguarded(NewTracer):
    def mark(self, name: str) -> None:
        self.live.append(name)
        self.visit(self.mod[name])


class _AnyMention(RemoveUnusedFunctions):
    def reachable(self, mod: mt.IRModule) -> set[str]:
        return {"main", *[used for _, used in _arrows(mod)]}


check_pin = Pin(
    "unused_functions.pin",
    "modules",
    _judge,
    after,
    {
        "the pass before the commit": before,
        "a patch that also looks in each let": _pass_with(_PatchedForLet),
        "a patch that also looks in each let, if and tuple": _pass_with(_PatchedThrice),
        "a walk that forgets where it has been": _pass_with(_Unguarded),
        "a pass that keeps whatever is mentioned anywhere": _AnyMention,
    },
    kind=list[mt.IRModule],
)


def _judge_transfer(candidate: Callable[[mt.IRModule], set[str]], mod: mt.IRModule) -> None:
    # The k-th power of a graph's matrix has an entry on its diagonal for each loop of k arrows.
    arrows = _arrows(mod)
    matrix = np.array([[(user, used) in arrows for used in mod] for user in mod])
    powers = [np.linalg.matrix_power(matrix, k + 1) for k in range(len(mod))]
    expected = {name for i, name in enumerate(mod) if any(power[i, i] for power in powers)}
    actual = candidate(mod)
    compare(expected, set(actual) if isinstance(actual, list | tuple) else actual)


check_transfer = Check(
    "unused_functions.transfer", "recursive", _judge_transfer, _CASES, _MODULES, examples=30
)
