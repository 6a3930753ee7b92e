"""Lesson 16, a primer: A-normal form, lambda lifting, and bytecode for a register machine."""

from functools import partial
from typing import Any

import minitvm as mt
from minitvm import debug, transform, views, vm
from minitvm.debug.report import show
from minitvm.lessons import visit_the_arguments
from minitvm.lessons.checker import Check, Wrong, require
from minitvm.lessons.checker.programs import calls_in, require_same_value
from minitvm.lessons.questions import ask
from minitvm.vm.bytecode import Instruction, InvokePacked, Ret


def follow(mod: mt.IRModule) -> views.View:
    """Show one value at a time in a graph of operator calls, in its `let`s and in its bytecode."""
    values = [n for n in mt.post_order(mod["main"]) if isinstance(n, mt.Call | mt.Constant)]
    executable = vm.compile(mod, [transform.ToANormalForm])
    code = executable.functions["main"].code
    lets = [line.strip() for line in str(executable.mod).splitlines()[1:-1]]

    def draw(value: int) -> views.Panel:
        texts = views.column(
            views.column(views.listing("\n".join(lets), {value: "current"}), title="A-normal form"),
            views.column(views.listing(executable, {value + 1: "current"}), title="Bytecode"),
        )
        picture = views.column(views.graph(mod, {values[value]: "current"}), title="Graph")
        sentence = f"The marked node becomes `%t{value}`, and then `{code[value]}`."
        return views.column(sentence, views.row(picture, texts))

    names = {f"%t{index}": index for index in range(len(values))}
    return views.explore(draw, value=views.slider("Value", names, len(names) // 2))


def doubled_calls() -> views.View:
    """Compile lesson 04's program with each of that lesson's inliners as the first one."""
    p = mt.var("p", shape=(2,))

    def bytecode(program: mt.IRModule, inliner: type[mt.ExprMutator]) -> views.Panel:
        passes: list[Any] = vm.default_passes()
        first = [each.name for each in passes].index("InlinePrimitives")
        passes[first : first + 1] = [inliner, transform.DeadCodeElimination]
        lines = str(vm.compile(program, passes).functions["main"]).splitlines()
        calls = [number for number, line in enumerate(lines) if "@double" in line]
        listing = views.listing("\n".join(lines), dict.fromkeys(calls, "marked"))
        return views.column(f"Calls of `@double`: {len(calls)}", listing)

    def draw(depth: int) -> views.Panel:
        double = mt.GlobalVar("double")
        inner: mt.Expr = double(mt.var("x", shape=(2,)))
        for _ in range(depth - 1):
            inner = inner + double(inner)
        program = mt.IRModule.from_expr(inner, {double: mt.Function([p], p + p)})
        inliners = visit_the_arguments.before, visit_the_arguments.after
        listings = [bytecode(program, inliner) for inliner in inliners]
        return views.row(*listings, titles=("With the faulty inliner", "With the mended one"))

    return views.explore(draw, depth=views.slider("Calls in the source", range(1, 7), 2))


predict = ask(
    "Bytecode is one straight list. How do you think an `if` fits into it?",
    {
        "Both branches run, and a last instruction picks one result": "That is how `np.where` "
        "works. But an `if` must run only one branch, or a function that calls itself in the "
        "other would never stop.",
        "Each branch becomes a function of its own": "A compiler could do that, but the list "
        "would still need some way to call one function and not the other.",
        "Both branches are in the list, and the machine skips one": "Yes. An instruction can "
        "change which instruction comes next.",
    },
)


read_source = ask(
    "Instruction 2 of `magnitude` is `unless $2 goto 6`. Suppose that `$2` is false. What is "
    "`frame.pc` at the moment when `execute` is called for that instruction?",
    {
        "2": "It was 2 when `step` fetched the instruction. But one more line runs before "
        "`execute` does.",
        "3": "Yes. `step` adds 1 first. So most instructions can leave `frame.pc` alone, and a "
        "jump only has to overwrite it.",
        "6": "It becomes 6 only inside `execute`, once `$2` has been read and found false.",
    },
)


def _judge_anf(answer: mt.IRModule, _: None) -> None:
    x = mt.var("x", shape=(2,))
    shared = mt.tanh(x)
    require_same_value(
        mt.IRModule.from_expr(mt.exp(shared) * (shared - x)), partial(mt.evaluate, answer)
    )
    body = answer["main"].body
    while isinstance(body, mt.Let):
        parts = body.value.args if isinstance(body.value, mt.Call) else [body.value]
        flat = all(isinstance(part, mt.Var | mt.Constant) for part in parts)
        require(flat, "Each argument must be a variable.", this_value=body.value)
        body = body.body
    message = (
        "The result must be a variable that a `let` binds. Give the last call a `let` too. "
        "(Without the word `let`, `%r = ...` is only a label for the call.)"
    )
    require(isinstance(body, mt.Var), message)
    count = len(calls_in(answer))
    require(count <= 4, f"The original makes four calls. Yours makes {count}.")


def _judge_lift(answer: mt.IRModule, _: None) -> None:
    x, k, b = (mt.var(name, shape=(2,)) for name in "xkb")
    original = mt.IRModule.from_expr(mt.Function([x, k, b], (x * k + b) * k + b))
    require_same_value(original, partial(mt.evaluate, answer))
    inner = [
        n for f in answer.values() for n in mt.post_order(f.body) if isinstance(n, mt.Function)
    ]
    require(not inner, "There is still a function inside another.")
    # Two operators can do the work of four only in a function that runs twice.
    operators = [call for call in calls_in(answer) if isinstance(call.op, mt.Op)]
    message = "Keep the function, as a global, and call it twice. Write its two operators once."
    together = any(set(operators) <= set(mt.post_order(f)) for f in answer.values())
    require(len(operators) <= 2 and together, message)


def _check_fields(instruction: Instruction) -> None:
    """Name the slips that would otherwise end in an obscure error of the machine's."""
    for field, value in vars(instruction).items():
        name = f"The `{field}` of `{type(instruction).__name__}`"
        if field == "call":
            require(isinstance(value, mt.Call), f"{name} is the whole `mt.Call`.", yours=value)
        elif field == "value":
            require(not isinstance(value, mt.Expr), f"{name} is an array: the node's `.data`.")
        else:
            listed = field != "args" or isinstance(value, tuple | list)
            require(listed, f"{name} is a tuple of registers.", yours=value)
            parts = value if isinstance(value, tuple | list) else [value]
            nodes = any(isinstance(part, mt.Expr) for part in parts)
            require(not nodes, f"{name} takes registers, which are `int`s.", yours=value)


def _judge_compile(candidate: Any, mod: mt.IRModule) -> None:
    main = mod["main"]
    code = candidate(main)
    listed = isinstance(code, list) and all(isinstance(each, Instruction) for each in code)
    require(listed, "Return a list of instructions.", your_result=code)
    for instruction in code:
        _check_fields(instruction)
    function = vm.VMFunction("main", main.params, code, main)
    require(code and isinstance(code[-1], Ret), "End with `Ret`.", your_bytecode=function)
    try:
        require_same_value(mod, vm.Executable({"main": function}, mod).run, your_bytecode=function)
    except mt.Error as error:
        panels = {"Your bytecode": show(function), "Error": str(error).partition("\n")[0]}
        raise Wrong("The VM cannot run your bytecode.", panels) from error
    once = sum(isinstance(each, InvokePacked) for each in code) <= len(calls_in(mod))
    require(once, "Some call is computed more than once.", your_bytecode=function)


_LET_CHAINS = [
    "let %a = exp(%x); %a",
    "let %a = subtract(%y, %x); let %b = multiply(%a, %a); let %c = add(%b, %a); %c",
    "let %a = 2f; let %b = divide(%x, %a); %b",
    "let %a = %y; let %b = exp(%a); let %c = subtract(%b, %a); %c",
    "let %a = exp(%x); let %b = tanh(%a); %a",
    "let %a = exp(%x); let %b = %a; let %a = tanh(%y); let %c = add(%a, %b); %c",
    "%y",
    "let %a = exp(%x); let %b = %a; let %c = %b; let %d = tanh(%a); let %e = add(%c, %d); %e",
    "let %a = less(%x, %y); let %b = where(%a, %y, %x); let %c = subtract(%b, %y); %c",
    "let %a = clip(%x, a_min=6f, a_max=7f); let %b = clip(%x, a_min=8f, a_max=9f); %b",
    'let %a = ones(shape=[2], dtype="float32"); let %b = add(%a, %x); %b',
    "let %a = 2f; let %b = 2; let %c = 3; let %d = multiply(%b, %c); %d",
]


def _namesakes() -> mt.IRModule:
    """Make a program with three parameters, and two variables that share a name."""
    x, y, z, first, second, result = (mt.var(name, shape=(2,)) for name in "xyzaar")
    last = mt.Let(result, first - second, result)
    body = mt.Let(first, mt.const([1.0, 2.0]), mt.Let(second, z * x, last))
    return mt.IRModule.from_expr(mt.Function([x, y, z], body))


_PROGRAMS = [mt.parse(f"def @main(%x: float32, %y: float32) {{ {body} }}") for body in _LET_CHAINS]
_PROGRAMS.append(mt.parse("def @main() { let %a = 2f; let %b = exp(%a); %b }"))
_CASES = {f"program {number}": mod for number, mod in enumerate(_PROGRAMS, 1)}
_CASES["two of its variables have the `name_hint` a"] = _namesakes()

check_anf = Check("from_graph_to_bytecode.anf", "flat", _judge_anf, kind=mt.IRModule)
check_lift = Check("from_graph_to_bytecode.lift", "lifted", _judge_lift, kind=mt.IRModule)
check_compile = Check(
    "from_graph_to_bytecode.compile",
    "compile_lets",
    _judge_compile,
    _CASES,
    debug.programs(["inputs"]).map(transform.ToANormalForm()),
    examples=15,
)
