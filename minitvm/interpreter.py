"""The interpreter: runs a program as it stands. It is the reference for what a program means."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from minitvm.errors import MAX_CALL_DEPTH, EvaluationError
from minitvm.infer import infer_type
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    IRModule,
    Let,
    Op,
    Tuple,
    TupleGetItem,
)
from minitvm.ir.blame import blame
from minitvm.ir.module import as_module
from minitvm.ir.scopes import Bind, Block, Layout
from minitvm.ops.apply import Value, call_value
from minitvm.runtime import ENDLESS, check_value, take_inputs


def evaluate(mod: IRModule | Expr, /, *args: Any, inputs: Mapping[str, Any] | None = None) -> Value:
    """Type-check a program and run its `main`. Return an array, or a tuple of them.

    Give the inputs by position, or by name in `inputs`. An expression's inputs are its free
    variables, in the order of `free_vars`.
    """
    mod = as_module(mod)
    infer_type(mod)
    return Interpreter(mod).call(mod["main"], take_inputs(mod["main"].params, args, inputs))


class Frame(dict[Expr, Value]):
    """The values computed in one call of a function. Others come from where it was made."""

    def __init__(self, layout: Layout, outer: Frame | None) -> None:
        self.layout = layout
        self.outer = outer

    def __missing__(self, node: Expr) -> Value:
        assert self.outer is not None, "A well-formed program computes a value before its use."
        return self.outer[node]


@dataclass(frozen=True, eq=False)
class Closure:
    """A function as a value: its code, and the frame in which it was made."""

    function: Function
    frame: Frame

    def __repr__(self) -> str:
        return "<function>"


Running = Generator[tuple[Closure, list[Value]], Value, Value]
"""A call under way. It yields each call that it makes, and is sent that call's result."""


class Interpreter:
    """Runs the functions of a well-typed module."""

    def __init__(self, mod: IRModule) -> None:
        self.mod = mod
        self._closures: dict[Function, Closure] = {}

    def call(self, function: Function, args: Sequence[Value]) -> Value:
        """Run a function that has no free variables.

        Calls are stacked in a list of ours, so Python's own stack does not limit a recursion.
        """
        stack = [self._run(self._closure(function), args)]
        result = None
        while stack:
            try:
                callee, args = stack[-1].send(result)
            except StopIteration as finished:
                stack.pop()
                result = finished.value
            else:
                if len(stack) >= MAX_CALL_DEPTH:
                    stack[-1].throw(EvaluationError(ENDLESS))
                stack.append(self._run(callee, args))
                result = None
        return result

    def _closure(self, function: Function) -> Closure:
        if function not in self._closures:
            self._closures[function] = Closure(function, Frame(Layout(function), None))
        return self._closures[function]

    def _run(self, closure: Closure, args: Sequence[Value]) -> Running:
        function, layout = closure.function, closure.frame.layout
        frame = Frame(layout, closure.frame)
        try:
            for param, arg in zip(function.params, args, strict=True):
                check_value(arg, param.type_annotation, f"%{param.name_hint}")
                frame[param] = arg
            result = yield from self.run_block(layout.blocks[function][0], frame)
            check_value(result, function.ret_type, "the function's result")
        except EvaluationError as error:
            raise blame(error, self.mod, function) from error.__cause__
        return result

    def run_block(self, block: Block, frame: Frame) -> Running:
        """Take a block's steps in order, and return the value of its result."""
        for step in block.steps:
            try:
                match step:
                    case Call(Op() as op, args, attrs):
                        frame[step] = call_value(op, [frame[arg] for arg in args], attrs)
                    case Call(callee, args):
                        frame[step] = yield frame[callee], [frame[arg] for arg in args]
                    case Bind(Let(var, value)):
                        check_value(frame[value], var.type_annotation, f"%{var.name_hint}")
                        frame[var] = frame[value]
                    case Constant(data):
                        frame[step] = data
                    case GlobalVar(name):
                        frame[step] = self._closure(self.mod[name])
                    case Function():
                        frame[step] = Closure(step, frame)
                    case Tuple(fields):
                        frame[step] = tuple([frame[field] for field in fields])
                    case TupleGetItem(tuple_value, index):
                        frame[step] = frame[tuple_value][index]
                    case If() | Let():
                        taken = 1 if isinstance(step, If) and not frame[step.cond] else 0
                        inner = frame.layout.blocks[step][taken]
                        frame[step] = yield from self.run_block(inner, frame)
            except EvaluationError as error:
                node = step.let if isinstance(step, Bind) else step
                raise blame(error, self.mod, node) from error.__cause__
        return frame[block.result]
