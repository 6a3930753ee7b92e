"""Lesson 11: dead code elimination takes exponential time to count uses (TVM 22412726ce)."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import minitvm as mt
from minitvm import views
from minitvm.debug import programs
from minitvm.debug.report import show
from minitvm.ir.analysis import let_values, scope_fault
from minitvm.ir.traversal import calls
from minitvm.lessons.checker import Check, Pin, Wrong, require
from minitvm.lessons.checker.judging import under_its_bases_name
from minitvm.lessons.checker.programs import require_well_formed
from minitvm.lessons.questions import ask
from minitvm.text.excerpts import MarkingPrinter
from minitvm.transform.dead_code import live_nodes
from minitvm.views.graphs import heading
from minitvm.views.plots import LINE_SIGNS

MAX_VISITS = 300_000
"""Where a count is given up, so that a deep program cannot hang a notebook."""

VISITS_PER_EDGE = 10
"""What the checks allow."""


class CountOnce(mt.ExprVisitor):
    """Counts uses with the memo left on. That is quick, but no count gets past 1."""

    def __init__(self) -> None:
        self.uses: Counter[mt.Expr] = Counter()
        self.values: dict[mt.Expr, mt.Expr] = {}
        self.arrivals: Counter[mt.Expr] = Counter()  # For `CountTwice`.

    def visit_let(self, let: mt.Let) -> None:
        self.values[let.var] = let.value
        self.visit(let.body)

    def visit_var(self, var: mt.Var) -> None:
        self.uses[var] += 1
        if self.uses[var] == 1 and var in self.values:
            self.visit(self.values[var])


class CountEveryPath(CountOnce):
    """Enters a node every time that it arrives there."""

    def visit(self, expr: mt.Expr) -> None:
        self.memo_map.pop(expr, None)
        super().visit(expr)


class CountTwice(CountOnce):
    """Enters a node the first two times only, which is enough to tell one use from many."""

    def visit(self, expr: mt.Expr) -> None:
        self.arrivals[expr] += 1
        if self.arrivals[expr] <= 2:
            self.memo_map.pop(expr, None)
            super().visit(expr)


before, once, after = CountEveryPath, CountOnce, CountTwice


class TooManyVisits(mt.Error):
    """A counter was stopped. `seen` holds its visits to each node until then."""

    seen: Counter[mt.Expr]


def _count(counter: Any, expr: mt.Expr, limit: int = MAX_VISITS) -> tuple[Any, Counter[mt.Expr]]:
    """Return the uses that a counter finds, and its visits to each node but the operators."""
    seen: Counter[mt.Expr] = Counter()
    under_way: Counter[mt.Expr] = Counter()
    total = 0

    @under_its_bases_name
    class Watched(counter):
        def visit(self, node: mt.Expr) -> None:
            nonlocal total
            if not isinstance(node, mt.Op):
                seen[node] += 1
                total += 1
            if total > limit:
                # A recursive function is rightly met within its own visit, but not this often.
                if max(under_way.values(), default=0) > 4:
                    raise RecursionError("A method visits its own node again, without end.")
                error = TooManyVisits(f"Counting uses was stopped after {limit:,} visits.")
                error.seen = seen
                raise error
            under_way[node] += 1
            super().visit(node)
            under_way[node] -= 1

    watched = Watched()
    watched.visit(expr)
    return getattr(watched, "uses", None), seen


def visits(counter: type[mt.ExprVisitor], expr: mt.Expr) -> int:
    """Count a counter's calls of `visit`, leaving out those on operators."""
    return _count(counter, expr)[1].total()


class _MoveValues(mt.ExprMutator):
    """Removes each `let` that has at most one use. It trusts the counts completely."""

    def __init__(self, uses: Mapping[mt.Expr, int]) -> None:
        self.uses = uses
        self.waiting: dict[mt.Expr, mt.Expr] = {}

    def visit(self, expr: mt.Expr) -> mt.Expr:
        return self.visit(self.waiting.pop(expr)) if expr in self.waiting else super().visit(expr)

    def visit_let(self, let: mt.Let) -> mt.Expr:
        if self.uses.get(let.var, 0) > 1:
            return super().visit_let(let)
        self.waiting[let.var] = let.value  # It goes to its one use, or nowhere if there is none.
        return self.visit(let.body)


class RemoveLets(mt.transform.Pass):
    """Drops each `let` that `counter` finds unused, and inlines each that it finds used once."""

    def __init__(self, counter: type[mt.ExprVisitor]) -> None:
        self.counter = counter

    def run_on(self, function: mt.Function, mod: mt.IRModule) -> Any:
        return _MoveValues(_count(self.counter, function)[0]).visit(function)


predict = ask(
    "Take `let %a = exp(%x); add(%a, %a)`. A counter adds 1 in `visit_var`, and leaves "
    "the memo on. What does it count for `%a`?",
    {
        "1": "Yes. Both arguments are the same node, so the memo turns the second visit away.",
        "2": "No, although it should. Are the two arguments two nodes, or the same one?",
        "3": "No. Binding `%a` is not a use of it, and the memo can only lower a count.",
    },
)


read_source = ask(
    "On `stack(3)`, how many times is `%a` taken off `pending`?",
    {
        "1": "No. `%a` is entered once, but nothing is tested until a node comes off the list.",
        "2": "Yes, once for each edge. The `add` that uses `%a` is entered only once.",
        "8": "No, that is the number of paths. A node that is in `live` adds nothing to the list.",
    },
)


_X, _A, _B = (mt.var(name, shape=(2,)) for name in "xab")
_Counters = Mapping[str, type[CountOnce]]
_COUNTERS: _Counters = {"every time": before, "once": once, "twice": after}


def _with_a(body: mt.Expr) -> mt.Function:
    return mt.Function([_X], mt.Let(_A, mt.exp(_X), body))


def _stack(depth: int, layer: Callable[[Any], mt.Expr] = lambda y: y + y) -> mt.Function:
    """Build `let %a = exp(%x)`, and `depth` layers on top of `%a`."""
    y: mt.Expr = _A
    for _ in range(depth):
        y = layer(y)
    return _with_a(y)


def _draw(counters: _Counters, counter: type[CountOnce], depth: int) -> views.Panel:
    function = _stack(depth)
    layers = [n for n in mt.post_order(function)[::-1] if n is _A or calls(n, mt.add)]
    names = [*[f"add {depth - i}" for i in range(depth)], "%a"]
    runs = {name: _count(each, function)[1] for name, each in counters.items()}
    columns = {name: [seen[node] for node in layers] for name, seen in runs.items()}
    chosen = list(counters.values()).index(counter)
    labels = [f"{name} (chosen)" if i == chosen else name for i, name in enumerate(columns)]

    def paint(axes: Any) -> None:
        for i, numbers in enumerate(columns.values()):
            axes.plot(numbers, label=labels[i], linewidth=3 if i == chosen else 1, markersize=7)
        axes.set_xticks(range(len(names)), names, rotation=45 if depth > 6 else 0)
        axes.set_yscale("log", base=2)
        axes.set(xlabel="Node", ylabel="Visits", yticks=[2**n for n in range(depth + 1)])

    table = views.table(
        [[f"{number:,}" for number in row] for row in zip(*columns.values(), strict=True)],
        {(i, chosen): "marked" for i in range(len(names))},
        header=[f"{sign} {label}" for sign, label in zip(LINE_SIGNS, labels, strict=False)],
        index=names,
    )
    uses, seen = _count(counter, function)
    fault = scope_fault(RemoveLets(counter)(function)["main"], closed=True)
    outcome = "removes a `let` that is needed" if fault else "rightly keeps its `let`"
    words = f"{seen.total():,} visits in all. `%a` counts as {uses[_A]:,}, so the pass {outcome}."
    return views.column(
        views.text(words, "bad" if fault else "marked"),
        views.row(
            table,
            views.plot(paint, "Visits to each node, for each counter.", size=(440, 290)),
            titles=["Visits to each node, from the result down", "The same numbers"],
        ),
    )


def investigate(counters: _Counters = _COUNTERS) -> views.View:
    """Show where the visits go, for each of some counters."""
    return views.explore(
        partial(_draw, counters),
        counter=views.choice("Enter a node", counters),
        depth=views.slider("Depth", range(2, 11, 2), 6),
    )


def _name_and_lines(node: mt.Expr, program: mt.Expr) -> tuple[str, str]:
    """Return a node's name in the printed program, and the lines that show it, however long."""
    text = MarkingPrinter(program, node).text
    name = heading(node)
    if isinstance(node, mt.Var) and (spelt := re.search("\x01(%\\w+)", text)):
        name = spelt[1]  # The printer tells variables of one name apart.
    lines = [line for line in text.splitlines() if "\x01" in line]
    return name, "\n".join(re.sub("[\x01\x02]", "", line).strip() for line in lines)


def _judge(counter: type[mt.ExprVisitor], function: mt.Function) -> None:
    require_well_formed(function)
    limit = VISITS_PER_EDGE * sum(len(node.children()) for node in mt.post_order(function))
    try:
        uses, _ = _count(counter, function, limit)
    except TooManyVisits as error:
        [(busiest, times)] = error.seen.most_common(1)
        raise Wrong(
            f"Too slow: this program allows {limit:,} visits, and that was not enough.",
            f"By then, {times:,} of them had gone to one node, `{heading(busiest)}`.",
        ) from None
    require(isinstance(uses, Mapping), "`self.uses` must map each variable to its count.")
    # A use inside a shared node is one edge but several paths. Either count is safe.
    paths, _ = _count(after, function)
    live = live_nodes(function)
    edges = Counter(c for n in live for c in ([n.body] if isinstance(n, mt.Let) else n.children()))
    for var in let_values(function):
        found, least, most = uses.get(var, 0), min(edges[var], 2), paths[var]
        if not least <= min(found, 2) <= most:
            name, lines = _name_and_lines(var, function)
            due = f"{least} or more" if most == 2 else str(most)
            evidence = {"Expected": due, f"The lines with `{name}`": lines}
            if found > most:
                raise Wrong(f"Your count for `{name}`, {found}, is too high.", evidence)
            broken = {"What the pass then makes": show(_MoveValues(uses).visit(function))}
            raise Wrong(f"Your count for `{name}`, {found}, is too low.", evidence, broken)


_TRUE, _TWIN, _C, _F = mt.const(True), mt.var("a", shape=(2,)), mt.var("c"), mt.var("f")
_PLUS = mt.Function([_B, _C], _B + _C)
_LAYERS: dict[str, Callable[[Any], mt.Expr]] = {
    "residual layers": lambda y: y + mt.nn.relu(y),
    "layers of tuples": lambda y: mt.Tuple([y, y]),
    "layers of branches": lambda y: mt.If(_TRUE, y, y),
    "layers of calls to a function": lambda y: mt.Call(_PLUS, [y, y]),
}
_PROGRAMS = programs(["let", "tuples", "if", "closures", "recursion"]).map(lambda mod: mod["main"])

check = Check(
    "use_counts.fix",
    "CountUses",
    _judge,
    {
        "one use": _stack(1, mt.tanh),
        "two uses": _stack(1),
        "no use": _with_a(_X),
        "three uses": _with_a(_A + _A + _A),
        "a use in a dead let": _with_a(mt.Let(_B, -_A, _A)),
        "a chain of dead lets": _with_a(mt.Let(_B, -_A, mt.Let(_C, _B + _B, _X))),
        "a use in a let that is used once": _with_a(mt.Let(_B, -_A, _A + _B)),
        "a use in a let that is used twice": _with_a(mt.Let(_B, -_A, _B + _B)),
        "a let in a let's value": _with_a(mt.Let(_B, mt.Let(_C, -_A, _C), _B + _B)),
        "two variables of one name": _with_a(mt.Let(_TWIN, _A + _A, -_TWIN)),
        "a use in each branch": _with_a(mt.If(_TRUE, _A, _A)),
        "a use in a condition": _with_a(mt.If(mt.less(mt.sum(_A), mt.const(0.0)), _X, _X)),
        "a use in a field that is not taken": _with_a(mt.TupleGetItem(mt.Tuple([_A, _X]), 1)),
        "a function that is called twice": _with_a(mt.Let(_F, mt.Function([], _A), _F() + _F())),
        "a function that calls itself": _with_a(mt.Let(_F, mt.Function([], _A + _F()), _F())),
        "a dead function that calls itself": _with_a(mt.Let(_F, mt.Function([], _A + _F()), _X)),
        "8 layers": _stack(8),
        # These are deep enough to stop a walk of every path that does not go through `visit`.
        **{f"30 {name}": _stack(30, layer) for name, layer in _LAYERS.items()},
        "uses on both sides of 30 layers": mt.Function(
            [_X], mt.Let(_B, -_X, _B + _stack(30).body + _B)
        ),
    },
    _PROGRAMS,
    examples=30,
    kind=type[mt.ExprVisitor],
)


class _SkipsRepeats(CountEveryPath):
    def visit_call(self, call: mt.Call) -> None:
        self.visit(call.op)
        for index, arg in enumerate(call.args):
            if isinstance(arg, mt.Var) or arg not in call.args[:index]:
                self.visit(arg)


class _EntersDeadLets(CountTwice):
    def visit_let(self, let: mt.Let) -> None:
        self.visit(let.value)
        self.visit(let.body)


check_pin = Pin(
    "use_counts.pin",
    "programs",
    _judge,
    after,
    {
        "the counter before the commit": before,
        "one that leaves the memo on": once,
        "one that saves work only where a call repeats an argument": _SkipsRepeats,
        "one that counts uses in the value of a dead let": _EntersDeadLets,
    },
    kind=list[mt.Function],
)


def _judge_copies(copies: Callable[[mt.Expr], Any], expr: mt.Expr) -> None:
    found = copies(expr)
    require(isinstance(found, Mapping), "Return a mapping from node to number.", you_return=found)
    order = mt.post_order(expr)
    missing = [heading(node) for node in order if node not in found]
    require(not missing, "Each node needs a key, operators included.", missing=missing)
    extra = found.keys() - set(order)
    require(not extra, "The keys must be the program's own nodes.", other_keys=extra)
    due = Counter([expr])
    for node in reversed(order):  # From the top, so a node's users have all been counted.
        if found[node] != due[node]:
            name, lines = _name_and_lines(node, expr)
            evidence = {"The node": lines, "Expected": str(due[node]), "Actual": show(found[node])}
            raise Wrong(f"A node `{name}` has the wrong number of copies.", evidence)
        for child in node.children():
            due[child] += due[node]


_NEGATED = -_X

check_transfer = Check(
    "use_counts.transfer",
    "copies",
    _judge_copies,
    {
        "1 layer": _X + _X,
        "a single node": _X,
        "two nodes that look alike": -_X + -_X,
        "a short path and a long one": mt.Tuple([_NEGATED, mt.exp(mt.tanh(_NEGATED)), _NEGATED]),
        **{f"3 {name}": _stack(3, layer) for name, layer in _LAYERS.items()},
        "60 layers": _stack(60),
        "40 layers of uneven paths": _stack(40, lambda y: mt.Tuple([y, mt.Tuple([y]), y])),
    },
    _PROGRAMS,
    examples=30,
)
