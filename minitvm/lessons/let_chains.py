"""Lesson 12: a long chain of `let`s overflows the stack (TVM def496d6af)."""

import math
import threading
import traceback
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import minitvm as mt
from minitvm import views
from minitvm.debug import programs
from minitvm.debug.report import show
from minitvm.errors import MAX_VISIT_DEPTH
from minitvm.ir.analysis import scope_fault
from minitvm.lessons.checker import Budget, Check, Pin, Wrong, compare, require
from minitvm.lessons.checker.judging import under_its_bases_name
from minitvm.lessons.questions import ask
from minitvm.views.graphs import heading


class ScopeChecker(mt.ExprVisitor):
    """Checks that each variable is bound once, and used in scope. A subclass adds `visit_let`."""

    def __init__(self) -> None:
        self.ok = True
        self.objections: list[str] = []
        self.ever_bound: set[mt.Expr] = set()
        self.in_scope: set[mt.Expr] = set()

    @classmethod
    def accepts(cls, function: mt.Function) -> bool:
        """Run a new checker, and return its verdict."""
        checker = cls()
        checker.visit(function)
        return checker.ok

    def reject(self, why: str) -> None:
        """Note that the function is ill formed."""
        self.ok = False
        self.objections.append(why)

    def open(self, var: mt.Var) -> None:
        """Start a variable's scope."""
        if var in self.ever_bound:
            self.reject(f"It binds `{show(var)}` a second time.")
        self.ever_bound.add(var)
        self.in_scope.add(var)

    def close(self, var: mt.Var) -> None:
        """End a variable's scope."""
        self.in_scope.discard(var)

    def bind(self, let: mt.Let) -> None:
        """Check a `let`'s value, and open its variable's scope."""
        if isinstance(let.value, mt.Function):  # A function may call itself.
            self.open(let.var)
            self.visit(let.value)
        else:
            self.visit(let.value)
            self.open(let.var)

    def visit(self, expr: mt.Expr) -> None:
        if not isinstance(expr, mt.Var):  # Every use matters, so variables bypass the memo.
            super().visit(expr)
        elif expr not in self.in_scope:
            self.reject(f"It comes to `{show(expr)}` while that is not in scope.")

    def visit_function(self, function: mt.Function) -> None:
        for param in function.params:
            self.open(param)
        self.visit(function.body)
        for param in function.params:
            self.close(param)


class Recursive(ScopeChecker):
    """Goes one visit deeper for each `let`."""

    def visit_let(self, let: mt.Let) -> None:
        self.bind(let)
        self.visit(let.body)
        self.close(let.var)


class Looping(ScopeChecker):
    """Loops down a chain, and does for each `let` what `visit` would have done with the memo."""

    def visit_let(self, let: mt.Let) -> None:
        opened = []
        node: mt.Expr = let
        while isinstance(node, mt.Let) and node not in self.memo_map:
            self.memo_map[node] = None
            self.bind(node)
            opened.append(node.var)
            node = node.body
        self.visit(node)
        for var in opened:
            self.close(var)


class PlainLoop(ScopeChecker):
    """Loops as upstream's fix does, past the memo. A shared `let` can then be bound twice."""

    def visit_let(self, let: mt.Let) -> None:
        opened = []
        node: mt.Expr = let
        while isinstance(node, mt.Let):
            self.bind(node)
            opened.append(node.var)
            node = node.body
        self.visit(node)
        for var in opened:
            self.close(var)


before, after, plain_loop = Recursive, Looping, PlainLoop


predict = ask(
    "Which of these also stops the faulty checker?",
    {
        "A tuple of 5,000 fields, each with a `let` of its own": "No. It has plenty of `let`s, but "
        "the visit to each one returns before the next one starts.",
        "Ten chains of 1,000 `let`s, side by side in a tuple": "No. That makes 10,000 `let`s, but "
        "the checker finishes each chain before the next, so only 1,000 wait at once.",
        "5,000 calls, each on the result of the last, and no `let`": "Yes. The visit to a call "
        "waits for its argument, as a `let` waits for its body.",
        "None of them": "No, one of them does. What else makes one visit wait for another?",
    },
)


read_source = ask(
    "A run of 1,000 calls starts from `%x`. How many of the calls are on `stack` at the moment "
    "when `%x` joins `order`?",
    {
        "None": "No. A node is popped only the second time that it is found on top of `stack`.",
        "One": "No. A call stays on `stack` until all its children have been listed.",
        "All 1,000": "Yes. They wait in a list, and not on Python's call stack.",
    },
)


_X, _A, _B, _C = (mt.var(name, shape=(2,)) for name in "xabc")


def _chain(length: int, last: mt.Expr | None = None) -> mt.Expr:
    """Build `let %v1 = negative(%x); let %v2 = negative(%v1); ...`."""
    names = [_X, *[mt.var(f"v{i + 1}") for i in range(length)]]
    body = last or names[-1]
    for i in range(length, 0, -1):
        body = mt.Let(names[i], -names[i - 1], body)
    return body


_SHAPES: dict[str, Callable[[int], mt.Expr]] = {
    "one chain of lets": _chain,
    "lets side by side": lambda n: mt.Tuple([_chain(1) for _ in range(n)]),
    "calls, with no let": lambda n: reduce(lambda y, _: -y, range(1, n), -_X),
}


def _draw_deepest(checker: Any, function: mt.Function) -> views.Panel:
    """Run a checker, and show the visits under way at the last of its deepest moments."""
    stack: list[mt.Expr] = []
    deepest: list[mt.Expr] = []

    class Watched(checker):
        def visit(self, expr: mt.Expr) -> None:
            stack.append(expr)
            if len(stack) >= len(deepest):
                deepest[:] = stack
            super().visit(expr)
            stack.pop()

    try:
        Watched.accepts(function)
        verdict = views.text(f"Finished. Greatest depth: {len(deepest):,}.", "good")
    except mt.Error:
        verdict = views.text(f"Stopped at the limit of {MAX_VISIT_DEPTH:,}.", "bad")
    lines = [f"{depth:>5,}  {heading(node)}" for depth, node in enumerate(deepest, 1)]
    if len(lines) > 13:
        lines[6:-6] = [f"       … {len(lines) - 12:,} more, all waiting"]
    return views.column(verdict, views.listing("\n".join(lines), height=13))


def investigate() -> views.View:
    """Show the stack of visits under recursion and under a loop."""

    def draw(shape: Callable[[int], mt.Expr], length: int) -> views.Panel:
        function = mt.Function([_X], shape(length))
        panels = [_draw_deepest(checker, function) for checker in (before, after)]
        return views.row(*panels, titles=["Before the commit", "After the commit"])

    return views.explore(
        draw,
        shape=views.choice("Program", _SHAPES),
        length=views.slider("Length", [1, 2, 4, 8, 100, 1000, 2500], 8),
    )


_LONG_STEPS = 30_000_000


def _count_lets(function: mt.Function) -> int:
    return sum(isinstance(node, mt.Let) for node in mt.post_order(function))


def _is_long(function: mt.Function) -> bool:
    return _count_lets(function) >= MAX_VISIT_DEPTH


def _describe(function: mt.Function) -> str:
    return (
        f"A function with {_count_lets(function):,} lets" if _is_long(function) else show(function)
    )


@lru_cache
def _chains_to_a_constant() -> list[mt.Function]:
    lengths = [10, 60, MAX_VISIT_DEPTH + 100]
    return [mt.Function([_X], _chain(length, mt.const(0))) for length in lengths]


def _require_a_loop(visitor: Any) -> None:
    """Measure Python's own stack at the end of a chain, since a direct call gets past `visit`."""
    depths: list[float] = []
    home = threading.current_thread()

    @under_its_bases_name
    class Probe(visitor):
        def visit_constant(self, constant: mt.Constant) -> mt.Expr:
            # Only a deep visit moves to another thread, where the stack starts again.
            moved = threading.current_thread() is not home
            depths.append(math.inf if moved else len(traceback.extract_stack()))
            return constant

    for count, function in enumerate(_chains_to_a_constant(), 1):
        Probe().visit(function)
        require(len(depths) == count, "The expression at the end of a chain must be visited.")
        require(depths[-1] <= depths[0], "The call stack still grows with the length of the chain.")


def _judge_with_more_steps(
    judge: Callable[[Any, mt.Function], None], visitor: Any, function: mt.Function
) -> None:
    """Judge a case. On a long chain, leave room for an answer that takes quadratic time."""
    if _is_long(function):
        Budget(_LONG_STEPS).run(_require_a_loop, visitor)
        Budget(_LONG_STEPS).run(judge, visitor, function)
    else:
        judge(visitor, function)


@lru_cache(maxsize=16)  # A pin puts the same long program to every version.
def _fault(function: mt.Function) -> str | None:
    fault = scope_fault(function, closed=True)
    return f"`{show(fault[0])}` {fault[1]}" if fault else None


def _judge(checker: type[ScopeChecker], function: mt.Function) -> None:
    fault = _fault(function)
    if checker.accepts(function):
        require(not fault, f"The checker accepts this, but {fault}.")
    elif not fault:
        rerun = checker()
        rerun.visit(function)
        raise Wrong("The checker rejects a well-formed program.", *rerun.objections[:1])


_SHARED, _F = mt.Let(_B, -_X, _B), mt.var("f")
_TWO_LETS, _NEEDS_A = mt.Let(_C, -_X, _SHARED), mt.Let(_B, -_A, _B)
_THREE_LETS = mt.Let(_A, -_X, mt.Let(_C, -_A, _SHARED))
_CASES = {
    name: mt.Function([_X], body)
    for name, body in {
        "a short chain": _chain(3),
        "a fault in the last body": mt.Let(_A, _X, mt.Let(_B, _A, _C)),
        "a fault in a value": mt.Let(_A, _X, mt.Let(_B, _C, _B)),
        "a fault in the first value": mt.Let(_A, _C, mt.Let(_B, _X, _B)),
        "a value that uses its own variable": mt.Let(_A, _X, mt.Let(_B, -_B, _B)),
        "a value that uses a later variable": mt.Let(_A, -_B, _SHARED),
        "a function that calls itself": mt.Let(_A, _X, mt.Let(_F, mt.Function([], _F()), _F())),
        "a variable bound twice": mt.Let(_A, _X, mt.Let(_A, _X, _A)),
        "a variable bound in two chains": mt.Tuple(
            [_THREE_LETS, mt.Let(_F, _X, mt.Let(_C, _X, _X))]
        ),
        "two variables of one name": mt.Let(_A, _X, mt.Let(mt.var("a"), _X, _A)),
        "the first variable escapes": mt.Tuple([_THREE_LETS, _A]),
        "the middle variable escapes": mt.Tuple([_THREE_LETS, _C]),
        "the last variable escapes": mt.Tuple([_THREE_LETS, _B]),
        "a chain with an unused variable": mt.Let(_A, _X, mt.Let(_B, _X, _A)),
        "a chain inside a value": mt.Let(_A, _X, mt.Let(_C, _SHARED, _A + _C)),
        "a variable escapes from a value": mt.Let(_A, _SHARED, _B),
        "outer variables, after a chain": mt.Let(_A, _X, mt.Tuple([_TWO_LETS, _A, _X])),
        "a shared let, met first in a chain": mt.Tuple([_THREE_LETS, _SHARED]),
        "a shared let, met last in a chain": mt.Tuple([_SHARED, _THREE_LETS]),
        "a shared let, met first in the middle": mt.Tuple([mt.Let(_A, _X, _TWO_LETS), _TWO_LETS]),
        "a shared let, as a value and a body": mt.Let(_A, _SHARED, _SHARED),
        "a shared let, met too early": mt.Let(_A, _NEEDS_A, _NEEDS_A),
        "an escape past a shared let": mt.Tuple([_SHARED, _THREE_LETS, _A]),
        "a long chain": _chain(MAX_VISIT_DEPTH + 100),
    }.items()
}
_PROGRAMS = programs(["let", "tuples", "if", "closures", "recursion"]).map(lambda mod: mod["main"])

check = Check(
    "let_chains.fix",
    "CheckLets",
    partial(_judge_with_more_steps, _judge),
    _CASES,
    _PROGRAMS,
    30,
    kind=type[ScopeChecker],
    show=_describe,
)


class _LeavesScopesOpen(Looping):
    def close(self, var: mt.Var) -> None:
        pass


class _SkipsValues(Looping):
    def bind(self, let: mt.Let) -> None:
        self.open(let.var)


check_pin = Pin(
    "let_chains.pin",
    "programs",
    partial(_judge_with_more_steps, _judge),
    after,
    {
        "the checker before the commit": before,
        "one that never ends a scope": _LeavesScopesOpen,
        "one that does not check the value of a let": _SkipsValues,
        "one that mistakes a shared let for two separate ones": plain_loop,
    },
    kind=list[mt.Function],
    steps=1_000_000,
    show=_describe,
)


def _require_change(
    mutator: Any, function: mt.Function, does: str, change: Callable[[mt.Expr], mt.Expr]
) -> None:
    """Let a subclass change each variable and call, and compare with what `mt.rewrite` makes."""

    @under_its_bases_name
    class Changer(mutator):
        def visit_var(self, var: mt.Var) -> mt.Expr:
            return change(var)

        def visit_call(self, call: mt.Call) -> mt.Expr:
            return change(super().visit_call(call))

    result = Changer().visit(function)
    expected = mt.rewrite(function, lambda old, new: change(new))
    compare(expected, result, f"A subclass that {does} gets the wrong program.")
    unchanged, kept = set(mt.post_order(expected)), set(mt.post_order(result))
    for node in mt.post_order(function):
        if (node in kept) != (node in unchanged):
            fate = "kept, though it should change" if node in kept else "rebuilt for no reason"
            raise Wrong(f"Under a subclass that {does}, the node `{heading(node)}` is {fate}.")


def _rename(var: mt.Var) -> Callable[[mt.Expr], mt.Expr]:
    renamed = mt.Var("renamed", var.type_annotation)
    return lambda node: renamed if node is var else node


_CHANGES_TO_CALLS: dict[str, Callable[[mt.Expr], mt.Expr]] = {
    "copies each call": lambda n: n.with_children(n.children()) if isinstance(n, mt.Call) else n,
    "negates each call": lambda n: -n if isinstance(n, mt.Call) else n,
}


def _finishing_order(mutator: mt.ExprMutator, function: mt.Function) -> list[mt.Expr]:
    """List the nodes, other than `let`s, in the order in which a mutator finishes them."""
    mutator.visit(function)
    return [node for node in mutator.memo_map if not isinstance(node, mt.Let)]


def _judge_mutator(mutator: type[mt.ExprMutator], function: mt.Function) -> None:
    # Renaming one variable touches only a `let`'s variable, only its value, or only its body.
    variables = [node for node in mt.post_order(function) if isinstance(node, mt.Var)]
    for var in variables[: 1 if _is_long(function) else 6]:
        _require_change(mutator, function, f"only renames `{show(var)}`", _rename(var))
    if not _is_long(function):
        for does, change in _CHANGES_TO_CALLS.items():
            _require_change(mutator, function, does, change)
        ours, theirs = (_finishing_order(each(), function) for each in (mt.ExprMutator, mutator))
        message = "The nodes are visited in another order, which a subclass may depend on."
        expected, actual = (", ".join(map(heading, order)) for order in (ours, theirs))
        require(ours == theirs, message, expected=expected, actual=actual)
    require(mutator().visit(function) is function, "Nothing changed, so return the same node.")


check_transfer = Check(
    "let_chains.transfer",
    "LoopingMutator",
    partial(_judge_with_more_steps, _judge_mutator),
    {name: case for name, case in _CASES.items() if not _fault(case)},
    _PROGRAMS,
    30,
    kind=type[mt.ExprMutator],
    show=_describe,
)
