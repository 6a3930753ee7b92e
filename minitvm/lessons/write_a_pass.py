"""Lesson 03: checks for a visitor, for constant folding, and for fusion in three stages."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import minitvm as mt
from minitvm.debug import programs
from minitvm.ir.traversal import is_primitive, op_name, use_counts
from minitvm.lessons.checker import Check, compare, require
from minitvm.lessons.checker.judging import Judge
from minitvm.lessons.checker.programs import calls_in, require_same_value
from minitvm.lessons.questions import ask


def is_elementwise(node: mt.Expr) -> bool:
    """Tell whether a node calls an elementwise operator that has one argument, such as `exp`."""
    match node:
        case mt.Call(mt.Op(pattern=mt.Pattern.ELEMENTWISE), [_]):
            return True
    return False


predict = ask(
    "Each chain reaches back as far as it can. How often does the fused `fork` compute `exp`?",
    {
        "Once, thanks to the memo": "The memo helps only with nodes that go through `visit`. "
        "`FuseChains` reaches back to `exp` by following `args[0]`, and never visits it.",
        "Once, as primitive functions share their calls": "One kernel cannot use a result from "
        "the middle of another, because that result is never stored.",
        "Twice": "Yes. Both chains reach back to `exp`, and each puts a copy in its kernel.",
    },
)


def _outer_calls(expr: mt.Expr) -> list[mt.Call]:
    """List the calls that are not inside a primitive function."""
    return [n for n in mt.post_order(expr, enter_primitives=False) if isinstance(n, mt.Call)]


def _calls_run(expr: mt.Expr) -> int:
    """Count calls, with those inside a primitive function once for each call of it."""
    return sum(
        _calls_run(call.op.body) if is_primitive(call.op) else 1 for call in _outer_calls(expr)
    )


def _judge_count(candidate: Any, mod: mt.IRModule) -> None:
    visitor = candidate()
    counts = getattr(visitor, "counts", None)
    is_empty = isinstance(counts, Mapping) and not any(counts.values())
    require(is_empty, "Each new visitor needs its own empty dictionary `counts`, from `__init__`.")
    visitor.visit(mod["main"])
    require(all(isinstance(k, str) for k in visitor.counts), "Each key should be `call.op.name`.")
    expected = Counter(filter(None, map(op_name, mt.post_order(mod["main"]))))
    compare(dict(expected), {k: n for k, n in visitor.counts.items() if n}, "`counts` is wrong.")


def _run(candidate: type[mt.ExprMutator], mod: mt.IRModule) -> mt.Function:
    """Return the new `main`, once it is known to mean the same as the old."""
    main = candidate().visit(mod["main"])
    require(isinstance(main, mt.Function), "Visiting a function should give a function.")
    assert isinstance(main, mt.Function)
    rewritten = mt.IRModule({**mod, "main": main})
    require_same_value(mod, lambda *inputs: mt.evaluate(rewritten, *inputs), your_result=main)
    return main


def _judge_fold(candidate: type[mt.ExprMutator], mod: mt.IRModule) -> None:
    main = _run(candidate, mod)
    for call in _outer_calls(main):
        known = isinstance(call.op, mt.Op) and {type(arg) for arg in call.args} == {mt.Constant}
        require(not known, f"A call of `{op_name(call)}` on constants is left.", your_result=main)
    require(
        _calls_run(main) <= _calls_run(mod["main"]), "There are more calls now.", your_result=main
    )
    before, after = (
        sum(not isinstance(call.op, mt.Op) for call in _outer_calls(function))
        for function in (mod["main"], main)
    )
    require(after == before, "Leave calls of functions alone.", your_result=main)


def _fusion_judge(*, chains: bool, may_repeat: bool) -> Judge:
    """Make a judge that wants whole chains or single calls, and may let work be repeated."""

    def judge(candidate: type[mt.ExprMutator], mod: mt.IRModule) -> None:
        old, main = mod["main"], _run(candidate, mod)

        def expect(condition: object, message: str) -> None:
            require(condition, message, your_result=main)

        kernels = [call.op for call in _outer_calls(main) if is_primitive(call.op)]
        for call in _outer_calls(main):
            advice = " Is each kernel's argument visited too?" if kernels else ""
            missed = f"`{op_name(call)}` is not in a primitive function.{advice}"
            expect(not is_elementwise(call), missed)
        for kernel in kernels:
            expect(not mt.free_vars(kernel), "A primitive function may use only its parameters.")
            inside = calls_in(kernel)
            expect(all(map(is_elementwise, inside)), "Only elementwise calls belong in a kernel.")
            expect(chains or len(inside) == 1, "Each call should have a kernel of its own.")
        uses, links = use_counts(old), list(filter(is_elementwise, _outer_calls(old)))
        joins = [uses[call.args[0]] for call in links if is_elementwise(call.args[0])]
        enough = len(links) - (joins.count(1) if chains else 0)
        expect(len(kernels) <= enough, f"There are {len(kernels)} kernels, and {enough} will do.")
        if not (may_repeat and any(count > 1 for count in joins)):
            before, after = _calls_run(old), _calls_run(main)
            expect(after <= before, f"Work is repeated: {before} calls have become {after}.")

    return judge


def _cases(bodies: Mapping[str, str]) -> dict[str, mt.IRModule]:
    def program(body: str) -> mt.IRModule:
        double = "def @double(%y: float32) { add(%y, %y) }" if "@double" in body else ""
        return mt.parse(f"{double} def @main(%x: Tensor[(3), float32]) {{ {body} }}")

    return {name: program(body) for name, body in bodies.items()}


_COUNTING = {
    "one call": "exp(%x)",
    "calls in calls": "add(exp(%x), exp(tanh(%x)))",
    "a shared call": "%0 = exp(%x); add(%0, %0)",
    "a call of a function": "let %f = fn (%y: float32) { exp(%y) }; add(%x, %f(1f))",
    "a function as the callee": "%0 = fn (%y: float32) { exp(%y) }; add(%x, %0(1f))",
    "a call as a function's argument": "%0 = fn (%y: float32) { exp(%y) }; %0(sum(%x))",
    "a call as a variable's argument": "let %f = fn (%y: float32) { %y }; %f(sum(%x))",
    "a call as a global's argument": "@double(sum(%x))",
    "a call as the callee": "%0 = fn (%a: float32) { fn () { exp(%a) } }; %1 = %0(sum(%x)); %1()",
    "a primitive function": "%0 = fn (%y: float32, Primitive=1) { exp(%y) }; %0(sum(%x))",
    "calls that look alike": "(nn.relu(%x), nn.relu(%x), nn.relu(%x))",
    "no arguments, and three": 'where(less(%x, zeros(shape=[3], dtype="float32")), %x, exp(%x))',
    "branches": "if (less(sum(%x), 0f)) { exp(%x) } else { tanh(%x) }",
    "no calls": "%x",
}
_FOLDING = {
    "one call": "add(%x, multiply(2f, 3f))",
    "a fold that allows another": "add(%x, negative(multiply(2f, 3f)))",
    "attributes": "clip(add(%x, clip(5f, a_min=0f, a_max=2f)), a_min=0f, a_max=3f)",
    "integers": 'add(cast(%x, dtype="int32"), add(2, 3))',
    "a call of a function": "let %f = fn (%y: float32) { exp(%y) }; add(%x, %f(add(1f, 1f)))",
    "a function as the callee": "%0 = fn (%y: float32) { add(%y, exp(1f)) }; add(%x, %0(1f))",
    "another dtype": 'add(cast(%x, dtype="float64"), cast(2f, dtype="float64"))',
    "a call of a global": "add(@double(1f), @double(add(1f, 2f)))",
    "a function's argument": "%0 = fn (%y: float32) { exp(%y) }; %0(add(1f, 2f))",
    "a constant on the left": "subtract(subtract(1f, 3f), %x)",
    "three arguments": "(where(True, %x, 1f), where(False, 1f, %x), where(less(1f, 2f), 3f, 4f))",
    "no arguments": 'add(%x, ones(shape=[3], dtype="float32"))',
    "tensors": 'add(%x, nn.relu(full(2f, shape=[2, 3], dtype="float32")))',
    "a tensor of one element": "(%x, expand_dims(2f, axis=0))",
    "only the attributes differ": "(clip(5f, a_min=0f, a_max=2f), clip(5f, a_min=0f, a_max=3f))",
    "a result of zero": "add(%x, subtract(2f, 2f))",
    "a shared call": "%0 = add(%x, exp(1f)); multiply(%0, %0)",
    "branches": "if (less(sum(%x), exp(1f))) { add(%x, exp(2f)) } else { add(%x, exp(3f)) }",
}
_FUSING = {
    "one call": "exp(%x)",
    "a chain of two": "negative(exp(%x))",
    "a chain of three": "tanh(negative(exp(%x)))",
    "a chain broken by add": "negative(abs(add(exp(tanh(%x)), %x)))",
    "attributes": "negative(clip(%x, a_min=0f, a_max=1f))",
    "a change of dtype": 'negative(cast(%x, dtype="int32"))',
    "a shared result": "%0 = exp(tanh(%x)); add(%0, %0)",
    "a fork": "%0 = exp(abs(%x)); add(tanh(%0), negative(%0))",
    "a result that add needs too": "%0 = exp(%x); add(tanh(negative(%0)), %0)",
    "a long chain": "exp(negative(sqrt(tanh(sigmoid(nn.relu(negative(%x)))))))",
    "two sets of attributes": "clip(exp(clip(%x, a_min=-1f, a_max=1f)), a_min=0f, a_max=2f)",
    "one argument, but not elementwise": "exp(sum(tanh(expand_dims(abs(%x), axis=0)), axis=[1]))",
    "a change of shape": 'exp(full(tanh(sum(%x)), shape=[2, 2], dtype="float32"))',
    "no arguments": 'add(%x, exp(ones(shape=[3], dtype="float32")))',
    "calls that look alike": "add(tanh(exp(%x)), negative(exp(%x)))",
    "a shared add": "%0 = add(exp(%x), %x); multiply(tanh(%0), negative(%0))",
    "three uses": "%0 = exp(%x); add(tanh(%0), add(negative(%0), sigmoid(%0)))",
    "a result that a tuple needs too": "%0 = exp(%x); %1 = (tanh(%0), %0); (negative(%1.0), %1)",
    "a result that a let needs too": "%0 = exp(%x); let %v = %0; add(tanh(%0), negative(%v))",
    "branches": "if (less(exp(sum(%x)), 1f)) { tanh(exp(%x)) } else { negative(abs(%x)) }",
}
_PROGRAMS = programs(["constants", "dtypes", "let"])


def _check(
    word: str, answer: str, judge: Judge, bodies: Mapping[str, str], base: Any = mt.ExprMutator
) -> Check:
    cases, kind = _cases(bodies), type[base]
    return Check(f"write_a_pass.{word}", answer, judge, cases, _PROGRAMS, examples=30, kind=kind)


check_count = _check("count", "CountCalls", _judge_count, _COUNTING, mt.ExprVisitor)
check_fold = _check("fold", "Fold", _judge_fold, _FOLDING)
check_wrap = _check("wrap", "Wrap", _fusion_judge(chains=False, may_repeat=False), _FUSING)
check_chain = _check("chain", "FuseChains", _fusion_judge(chains=True, may_repeat=True), _FUSING)
check_shared = _check("shared", "Fuse", _fusion_judge(chains=True, may_repeat=False), _FUSING)


read_source = ask(
    "By mistake, your `visit_call` begins with `self.visit(call)`, where you meant "
    "`super().visit_call(call)`. What happens?",
    {
        "The memo hands the call back unchanged": "The call is not in the memo yet. Compare the "
        "line that runs the method with the line that stores its result.",
        "It gets `None`, since there is no result yet": "`visit` puts nothing in the memo to say "
        "that a node is under way. So what does the first `if` find?",
        "`visit_call` starts again, over and over": "Yes. A node enters the memo only after its "
        "method has returned, so the look-up misses every time. minitvm stops this with an error "
        "when the visits nest too deeply.",
    },
)
