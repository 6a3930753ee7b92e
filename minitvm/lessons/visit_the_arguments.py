"""Lesson 04: an inliner that builds new calls round old arguments (TVM 6798ba80d2)."""

from collections import Counter
from collections.abc import Callable

import minitvm as mt
from minitvm import debug, views
from minitvm.ir.traversal import calls, is_primitive
from minitvm.lessons.checker import Check, Pin, compare, require
from minitvm.lessons.checker.programs import calls_in, require_same_value
from minitvm.lessons.questions import ask
from minitvm.text.dump import dumps
from minitvm.views.states import MarkLike


class Inliner(mt.ExprMutator):
    """The part of the pass that the commit left alone."""

    def __init__(self) -> None:
        self.values: dict[mt.Expr, mt.Expr] = {}

    def visit_let(self, let: mt.Let) -> mt.Expr:
        self.values[let.var] = self.visit(let.value)
        return super().visit_let(let)

    def visit_function(self, function: mt.Function) -> mt.Expr:
        if function.is_primitive:
            return function
        return super().visit_function(function)


class Before(Inliner):
    """The pass as it was."""

    def visit_call(self, call: mt.Call) -> mt.Expr:
        callee = call.op
        while callee in self.values:
            callee = self.values[callee]
        if is_primitive(callee):
            return mt.Call(callee, call.args, call.attrs)
        if isinstance(callee, mt.GlobalVar):
            return mt.Call(callee, call.args, call.attrs)
        return super().visit_call(call)


class After(Inliner):
    """The pass as the commit left it."""

    def visit_call(self, call: mt.Call) -> mt.Expr:
        callee = call.op
        while callee in self.values:
            callee = self.values[callee]
        if is_primitive(callee):
            args = [self.visit(a) for a in call.args]
            return mt.Call(callee, args, call.attrs)
        if isinstance(callee, mt.GlobalVar):
            args = [self.visit(a) for a in call.args]
            return mt.Call(callee, args, call.attrs)
        return super().visit_call(call)


before, after = Before, After


def callees(mod: mt.IRModule) -> views.Panel:
    """Draw the body of `@main`, and say whether each call holds a variable or a function."""
    body = mod["main"].body
    marks: dict[mt.Expr, MarkLike] = {}
    for call in calls_in(body):
        if isinstance(call.op, mt.Var):
            marks[call] = ("marked", f"of the variable %{call.op.name_hint}")
        elif isinstance(call.op, mt.Function):
            marks[call] = ("good", "of the function itself")
    return views.graph(body, marks, types=False)


predict = ask(
    "How many calls of `@double` are there after the old pass?",
    {
        "One": "The pass would have to merge the two calls, and their arguments differ.",
        "Two, as before": "A correct pass would leave two, but this one does not. `%0` has two "
        "users, and they take different paths. Do both end up with the same node?",
        "Three": "Yes. `add` gets a new copy of `%0`, and the second `@double` keeps the old one.",
        "Four": "Both calls are rebuilt, but an old call stays only if something still holds it. "
        "Nothing holds the old second call.",
    },
)


def investigate(mod: mt.IRModule) -> views.View:
    """Step through both passes, starting where the old one first skips an argument."""
    passes = {"Before the commit": before, "After the commit": after}
    view = views.step(passes, mod, hide=["After the commit"])  # Its source solves the exercise.
    if not any("skipped argument" in repr(view.move(**at)) for at in view.positions()):
        view.move(step=0)
    return view


def old_and_new(program: Callable[[int], mt.Expr]) -> views.View:
    """Draw what each pass makes of `program(n)`, and which calls are left from the input."""

    def result(inliner: type[Inliner], expr: mt.Expr) -> views.Panel:
        old, new = calls_in(expr), inliner().visit(expr)
        return views.graph(
            new, {call: "bad" if call in old else "rebuilt" for call in calls_in(new)}, types=False
        )

    def draw(n: int) -> views.Panel:
        expr = program(n)
        graphs = views.graph(expr, types=False), result(before, expr), result(after, expr)
        return views.column(
            views.legend({"rebuilt": "made by the pass", "bad": "left over from the input"}),
            views.row(*graphs, titles=["Input", "Old pass's result", "New pass's result"]),
        )

    return views.explore(draw, n=views.slider("n", range(1, 5), 2))


def _run(mutator: type[mt.ExprMutator], function: mt.Function) -> mt.Function:
    """Run a mutator, and see that the result is at least a valid function."""
    result = mutator().visit(function)
    require(isinstance(result, mt.Function), "The result is no function.", your_result=result)
    assert isinstance(result, mt.Function)
    advice = "Is a variable bound in both an old node and its copy, or no longer bound?"
    valid = mt.well_formed(result) and not mt.free_vars(result)
    require(valid, f"The result is not well formed. {advice}", your_result=result)
    return result


def _calls_of_variables(found: list[mt.Call]) -> int:
    return sum(isinstance(call.op, mt.Var) for call in found)


def _diagnose(expected: list[mt.Call], actual: list[mt.Call]) -> str:
    """Say what is likely to be wrong with a result that has these calls."""
    if len(actual) > len(expected):
        return "Some work is done twice."
    missed = _calls_of_variables(actual) - _calls_of_variables(expected)
    if missed:
        return "A call is not inlined." if missed > 0 else "Too much is inlined."
    return "The result is wrong."


def _judge(candidate: type[mt.ExprMutator], mod: mt.IRModule) -> None:
    mt.infer_type(mod)  # A learner's own program may be faulty.
    for function in mod.values():
        expected, actual = after().visit(function), _run(candidate, function)
        compare(expected, actual, _diagnose(calls_in(expected), calls_in(actual)))


def _program(body: str) -> mt.IRModule:
    """Parse the body of `@main`, and add the definitions that it uses."""
    if "%f" in body:
        body = f"let %f = fn (%p: float32, Primitive=1) {{ exp(%p) }}; {body}"
    double = "def @double(%p: float32) { add(%p, %p) }" if "@double" in body else ""
    plus = "def @plus(%a: float32, %b: float32) { add(%a, %b) }" if "@plus" in body else ""
    return mt.parse(f"{double} {plus} def @main(%x: float32) {{ {body} }}")


_CASES = {
    "one call": "%f(%x)",
    "a primitive's argument": "%f(%f(%x))",
    "a global's argument": "@double(%f(%x))",
    "a global's two arguments": "@plus(%f(%x), %f(%x))",
    "a primitive's two arguments": """
        let %g = fn (%a: float32, %b: float32, Primitive=1) { add(%a, %b) };
        %g(%f(%x), %f(%x))""",
    "three arguments": """
        let %g = fn (%a: float32, %b: float32, %c: float32, Primitive=1) { add(%a, add(%b, %c)) };
        %g(%f(%x), %f(1f), %f(2f))""",
    "no arguments": "let %g = fn (Primitive=1) { 1f }; %g()",
    "a primitive as the callee": "%0 = fn (%q: float32, Primitive=1) { exp(%q) }; %0(%f(%x))",
    "a primitive's call has attributes": "%f(%x, tag=1)",
    "a global's call has attributes": "@double(%x, tag=1)",
    "an operator's call has attributes": "expand_dims(%f(%x), axis=0, num_newaxis=2)",
    "a chain of variables": "let %g = %f; let %h = %g; %h(%x)",
    "a variable for a global": "let %g = @double; %g(%x)",
    "a long chain": "let %a = @double; let %b = %a; let %c = %b; let %d = %c; let %e = %d; %e(%x)",
    "two variables with one name": "let %g = %f; add((let %g = @double; %g(%x)), %g(%x))",
    "a shared call of a global": "%0 = @double(%x); add(%0, @double(%0))",
    "a shared call of a primitive": "%0 = %f(%x); @plus(%0, %f(%0))",
    "a shared let": "%0 = (let %v = %f(%x); multiply(%v, %v)); add(%0, @double(%0))",
    "a function that is not primitive": "let %g = fn (%q: float32) { %f(%q) }; %g(%f(%x))",
    "a function as the callee": "%0 = fn (%q: float32) { %f(%q) }; %0(%f(%x))",
    "arguments that are not calls": "%0 = (%f(%x),); @plus(%0.0, if (True) { %f(%x) } else { %x })",
    "a variable for such a function": "let %g = fn () { %x }; let %h = %g; %h()",
    "a primitive as an argument": """
        let %g = fn (%h: fn (float32) -> float32) { %h(%x) };
        %g(%f)""",
    "a primitive that is not called": "(%f, %x)",
    "the inside of a primitive": """
        let %g = fn (%q: float32, Primitive=1) {
          let %h = fn (%r: float32, Primitive=1) { exp(%r) };
          %h(%q)
        };
        %g(%x)""",
}

check = Check(
    "visit_the_arguments.fix",
    "Inliner",
    _judge,
    {name: _program(body) for name, body in _CASES.items()},
    debug.programs(["primitives", "globals", "closures", "let", "if", "tuples"]),
    examples=30,
    kind=type[mt.ExprMutator],
)


def _half_fix(neglects: Callable[[mt.Expr, int], bool]) -> type[Inliner]:
    """Make an inliner that keeps an old argument wherever `neglects(callee, position)`."""

    class HalfFix(After):
        def visit_call(self, call: mt.Call) -> mt.Expr:
            callee, *args = super().visit_call(call).children()
            if is_primitive(callee) or isinstance(callee, mt.GlobalVar):
                args = [call.args[i] if neglects(callee, i) else a for i, a in enumerate(args)]
                return mt.Call(callee, args, call.attrs)
            return super().visit_call(call)

    return HalfFix


class _Forgetful(After):
    def visit(self, expr: mt.Expr) -> mt.Expr:
        self.memo_map.clear()
        return super().visit(expr)


check_pin = Pin(
    "visit_the_arguments.pin",
    "programs",
    _judge,
    after,
    {
        "the pass before the commit": before,
        "a fix for calls of primitives only": _half_fix(lambda f, _: not is_primitive(f)),
        "a fix for calls of globals only": _half_fix(lambda f, _: is_primitive(f)),
        "a fix that stops after the first argument": _half_fix(lambda _, i: i > 0),
        "a fix that forgets which nodes it has seen": _Forgetful,
    },
    kind=list[mt.IRModule],
)


def _without_signs(function: mt.Function) -> str:
    """Write out what neither rule may change. A dump leaves sharing out of it."""

    def drop_sign(_: mt.Expr, node: mt.Expr) -> mt.Expr:
        match node:
            case mt.Call(mt.negative, [value]):
                return value
            case mt.Call(mt.subtract, args):
                return mt.add(*args)
        return node

    return dumps(mt.rewrite(function, drop_sign))


def _operators(function: mt.Function) -> Counter[mt.Op | None]:
    """Count the calls of each operator. Calls of functions are counted under None."""
    return Counter(call.op if isinstance(call.op, mt.Op) else None for call in calls_in(function))


def _judge_transfer(candidate: type[mt.ExprMutator], mod: mt.IRModule) -> None:
    result = _run(candidate, mod["main"])
    old, new = _operators(mod["main"]), _operators(result)
    require(not new[mt.subtract], "A `subtract` is left.", your_result=result)
    negated = [call.args[0] for call in calls_in(result) if call.op is mt.negative]
    twice = any(calls(node, mt.negative) for node in negated)
    require(not twice, "A `negative` of a `negative` is left.", your_result=result)
    require_same_value(mod, lambda *inputs: mt.evaluate(result, *inputs), your_result=result)
    allowed = old + Counter({mt.add: old[mt.subtract], mt.negative: old[mt.subtract]})
    strangers = new.keys() - allowed.keys()
    require(not strangers, "There is an operator that neither rule makes.", your_result=result)
    require(new <= allowed, "Some work is done twice.", your_result=result)
    same = _without_signs(result) == _without_signs(mod["main"])
    require(same, "The value is right, but the two rules do not give this.", your_result=result)


_TRANSFER_CASES = [
    "subtract(%x, exp(%x))",
    "negative(negative(%x))",
    "negative(negative(negative(%x)))",
    "subtract(subtract(%x, exp(%x)), subtract(%x, tanh(%x)))",
    "exp(negative(negative(subtract(%x, exp(%x)))))",
    "subtract(%x, negative(%x))",
    "subtract(%x, negative(negative(%x)))",
    "expand_dims(subtract(%x, exp(%x)), axis=0, num_newaxis=2)",
    "%0 = subtract(%x, exp(%x)); multiply(%0, subtract(%0, negative(%0)))",
    "%0 = (let %v = subtract(%x, exp(%x)); exp(%v)); add(%0, negative(negative(%0)))",
    "let %g = fn (%q: float32) { subtract(%q, %x) }; %g(subtract(%x, exp(%x)))",
    "%0 = fn (%q: float32) { subtract(%q, %x) }; %0(exp(%x))",
    "negative(negative(negative(negative(%x))))",
    "negative(subtract(negative(%x), exp(%x)))",
    "negative(exp(negative(%x)))",
    "subtract(%x, %x)",
    "(subtract(%x, 2f), subtract(0f, %x), subtract(%x, 0f), subtract(5, 3))",
    "%0 = negative(%x); (negative(%0), subtract(%x, %0), %0)",
]

check_transfer = Check(
    "visit_the_arguments.transfer",
    "NoSubtract",
    _judge_transfer,
    [_program(body) for body in _TRANSFER_CASES],
    debug.programs(["let", "if", "tuples"]),
    examples=30,
    kind=type[mt.ExprMutator],
)


read_source = ask(
    "You write a `rule` that builds a new call in place of each call of a global, as the "
    "inliner does. Which arguments must you give that call, to keep shared nodes shared?",
    {
        "`old.args`": "Those are the arguments of the old program. Putting them in a new call is "
        "this lesson's bug all over again, and `shared` ends up with three calls.",
        "`new.args`": "Yes. `new` holds what `done` has recorded for each child, so every user of "
        "a shared node gets the same replacement.",
        "Either will do": "They are the same only if no child was replaced. Look at what the "
        "`elif` does when one was.",
    },
)
