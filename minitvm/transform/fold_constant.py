"""Constant folding."""

from functools import cache

from minitvm.errors import EvaluationError, TypeCheckError
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    IRModule,
    Op,
    Tuple,
    TupleGetItem,
    Var,
    rewrite,
)
from minitvm.ir.analysis import let_values
from minitvm.ir.blame import blame
from minitvm.ir.scopes import Layout
from minitvm.ops.apply import TensorLimitError, Value, call_type, call_value, type_of
from minitvm.transform.base import Pass


class FoldConstant(Pass):
    """Computes now what does not depend on the inputs.

        let %two = 2f;
        add(%x, multiply(%two, %two))      =>     add(%x, 4f)

    As in TVM, a call with no arguments, such as `zeros`, stays: it is smaller than its value.
    So does a call that fails, but one past the size limit is refused if every run would reach it.
    """

    def run_on(self, function: Function, mod: IRModule) -> Function:
        values = let_values(function)
        constants: dict[Expr | None, Constant] = {}

        @cache
        def always_run() -> set[object]:
            is_main = function is mod.get("main")
            return set(Layout(function).blocks[function][0].steps if is_main else ())

        def fold(old: Expr, new: Expr) -> Expr:
            match new:
                case Call(Op(), args) if args:
                    try:
                        new = _fold_call(new)
                    except TypeCheckError as error:
                        raise blame(error, mod, old) from None
                    except EvaluationError as error:
                        # The call stays, since it may never run. If it does run, it fails then.
                        if isinstance(error, TensorLimitError) and old in always_run():
                            raise blame(error, mod, old) from None
                case TupleGetItem(Tuple(fields), index) if index < len(fields):
                    new = fields[index]
                case Var(_, annotation) if values.get(old) in constants:
                    constant = constants[values[old]]
                    if annotation in (None, type_of(constant.data)):
                        new = constant
            if isinstance(new, Constant):
                constants[old] = new
            return new

        return rewrite(function, fold)


def _fold_call(call: Call) -> Expr:
    assert isinstance(call.op, Op)
    args = [_value(arg) for arg in call.args]
    if any(arg is None for arg in args):
        return call
    call_type(call.op, [type_of(arg) for arg in args], call.attrs)
    result = call_value(call.op, args, call.attrs)
    return Tuple(map(Constant, result)) if isinstance(result, tuple) else Constant(result)


def _value(node: Expr) -> Value | None:
    """Return the value of a constant or of a tuple of constants, and otherwise None."""
    if isinstance(node, Tuple):
        arrays = [field.data for field in node.fields if isinstance(field, Constant)]
        return tuple(arrays) if len(arrays) == len(node.fields) else None
    return node.data if isinstance(node, Constant) else None
