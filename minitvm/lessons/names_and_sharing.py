"""Lesson 02: sharing, `let`, scope, functions as values, and well-formedness."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import minitvm as mt
from minitvm import views
from minitvm.errors import plural
from minitvm.lessons.checker import Check, compare, require
from minitvm.lessons.checker.programs import calls_in, require_well_formed
from minitvm.lessons.questions import ask


def _unshared(expr: mt.Expr) -> mt.Expr:
    """Copy an expression so that every use of a call has a copy of its own."""
    return expr.with_children([_unshared(child) for child in expr.children()])


def tree_and_dag() -> views.View:
    """Show `y = y + y`, repeated, with and without sharing."""

    def draw(rounds: int) -> views.Panel:
        y: mt.Expr = mt.var("x", shape=())
        for _ in range(rounds):
            y = y + y
        forms = [y, _unshared(y)]
        shared, copied = (plural(len(calls_in(form)), "call") for form in forms)
        return views.column(
            f"Both compute {2**rounds} times `x`: one with {shared}, and the other with {copied}.",
            views.row(
                *[views.graph(form, types=False) for form in forms],
                titles=["Shared", "Copied: the calls form a tree"],
                widths=[1, 3],
            ),
        )

    return views.explore(draw, rounds=views.slider("Rounds of y = y + y", range(1, 5), 3))


def parts(expr: mt.Expr) -> views.View:
    """Go through the parts of an expression, from the inside out, and mark what is free in each."""
    nodes = [node for node in mt.post_order(expr) if node.children()] or [expr]

    def draw(number: int) -> views.Panel:
        part = nodes[number - 1]
        free = mt.free_vars(part)
        names = " and ".join(f"`%{var.name_hint}`" for var in free) or "nothing"
        listings = [
            views.listing(expr),
            views.listing(part, dict.fromkeys(range(len(free)), "marked")),
        ]
        return views.column(
            f"Free in this part: {names}.",
            views.row(*listings, titles=["The whole program", "This part"]),
        )

    numbers = range(1, len(nodes) + 1)
    return views.explore(draw, number=views.slider("Part", numbers, len(nodes) // 2 + 1))


predict = ask(
    "What does `puzzle` give when `%x` is 5?",
    {
        "105": "You would get 105 in Python, where `k = 100` overwrites the old `k`. But a "
        "`let` overwrites nothing. It makes a second variable, and `%f` still uses the first.",
        "6": "Yes. `%f` uses the first `%k`, which is 1. The second `let` makes another "
        "variable, which happens to have the same name.",
        "An error": "The program is valid. Each `let` makes a variable of its own, and two "
        "variables are allowed to have the same name.",
    },
)


def _require_value(expr: mt.Expr, x: float, expected: ArrayLike) -> None:
    require_well_formed(expr)
    inputs = mt.IRModule.from_expr(expr)["main"].params
    require(len(inputs) == 1, "There should be just one free variable.", program=expr)
    message = f"The result is wrong when `%{inputs[0].name_hint}` is {x}."
    compare(np.asarray(expected, "float32"), mt.evaluate(expr, x), message)


def _operators_run(expr: mt.Expr, x: float) -> list[mt.Op]:
    """Run a program, and list the operators as they run. One in a function may run many times."""
    made = []

    class Watch(mt.ExprMutator):
        def visit_op(self, op: mt.Op) -> mt.Expr:
            def kernel(*args: Any, **attrs: Any) -> Any:
                made.append(op)
                return op.kernel(*args, **attrs)

            return replace(op, kernel=kernel)

    mt.evaluate(Watch().visit(expr), x)
    return made


def _judge_share(candidate: mt.Expr, x: float) -> None:
    _require_value(candidate, x, x**16)
    calls = _operators_run(candidate, x)
    require(set(calls) == {mt.multiply}, "Use no operator but `multiply`.", program=candidate)
    require(len(calls) <= 4, f"The value is right, but it takes {len(calls)} calls, and 4 will do.")


def _judge_scope(candidate: mt.Expr, x: float) -> None:
    _require_value(candidate, x, np.exp(2 * x) + np.exp(x))
    runs = _operators_run(candidate, x).count(mt.exp)
    require(runs == 1, f"Call `exp` just once. It runs {runs} times.", program=candidate)
    lets = [node for node in mt.post_order(candidate) if isinstance(node, mt.Let)]
    used = any(let.var in mt.free_vars(let.body) for let in lets)
    require(used, "Keep a `let`, and use its variable.", program=candidate)


def _judge_closure(candidate: str, case: dict[str, float]) -> None:
    mod = mt.parse(candidate)
    require("scaler" in mod, "The text should define `@scaler`.")
    returned = mt.infer_type(mod)[mod["scaler"].body]
    is_function = isinstance(returned, mt.FuncType)
    require(is_function, f"`@scaler` should return a function, but returns `{returned}`.")
    scaled = mt.GlobalVar("scaler")(mt.const(case["k"]))(mt.const(case["y"]))
    actual = mt.evaluate(mt.IRModule.from_expr(scaled, mod))
    compare(np.array(case["k"] * case["y"], "float32"), actual, "`@scaler(k)(y)` is not k times y.")


Builder = Callable[[mt.Expr], mt.Expr]
_V = mt.var("v")

_USES: dict[str, tuple[Callable[[Builder, mt.Expr], mt.Expr], ArrayLike]] = {
    "square(x)": (lambda square, x: square(x), 9),
    "square(square(x))": (lambda square, x: square(square(x)), 81),
    "square(x) + square(x)": (lambda square, x: square(x) + square(x), 18),
    "square(x + x) - square(-x)": (lambda square, x: square(x + x) - square(-x), 27),
    "square(x * mt.const([1.0, 2.0]))": (lambda f, x: f(x * mt.const([1.0, 2.0])), [9, 36]),
    "mt.Let(v, x + x, square(v))": (lambda square, x: mt.Let(_V, x + x, square(_V)), 36),
    "x + square(x) + ... + square(x), with 6 squares": (
        lambda square, x: sum((square(x) for _ in range(6)), x),
        57,
    ),
}
"""Ways to use `square`, each with its value when x is 3."""


def _judge_fresh(candidate: Builder, use: str) -> None:
    build, expected = _USES[use]
    x = mt.var("x", shape=())
    require(isinstance(candidate(x), mt.Let), "`square` should return a `let`.")
    _require_value(build(candidate, x), 3.0, expected)


check_share = Check("names_and_sharing.share", "power", _judge_share, [2.0, -1.5], kind=mt.Expr)
check_scope = Check("names_and_sharing.scope", "total", _judge_scope, [1.0, -0.5], kind=mt.Expr)
check_closure = Check(
    "names_and_sharing.closure",
    "scaler",
    _judge_closure,
    [{"k": 3.0, "y": 5.0}, {"k": -0.5, "y": 8.0}, {"k": 7.0, "y": -0.25}, {"k": 0.0, "y": 2.0}],
    kind=str,
)
check_fresh = Check("names_and_sharing.fresh", "square", _judge_fresh, list(_USES), show=str)


read_source = ask(
    "Where does `nested` compute `e`?",
    {
        "Outside all three `let`s": "That would work, but the last line moves a node outwards only "
        "as far as it must. Is there a smaller scope that encloses both uses?",
        "In the body of `let %a`, outside the other two": "Yes. That is the innermost scope that "
        "encloses both uses. Run `print(nested)` in a new cell, and you will find `exp` just after "
        "`let %a`.",
        "In the body of `let %b`": "The body of `let %c` could not reach it there. Look at what "
        "the last line does when the child has a home already.",
        "In the bodies of both `let %b` and `let %c`": "`home` is a dictionary, so it holds just "
        "one scope for each node.",
    },
)
