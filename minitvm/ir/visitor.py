"""The visitor and the mutator: the classes to subclass when you write a pass.

`visit(node)` calls the method for that kind of node, which calls `visit` on the children. The
result is remembered in `memo_map`, so that a shared node is handled only once.
"""

from typing import Any, Generic, Self, TypeVar

from minitvm.ir.guards import guarded
from minitvm.ir.module import IRModule, as_module
from minitvm.ir.nodes import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Op,
    Tuple,
    TupleGetItem,
    Var,
)

Result = TypeVar("Result")

METHODS: dict[type, str] = {
    Var: "visit_var",
    GlobalVar: "visit_global_var",
    Constant: "visit_constant",
    Op: "visit_op",
    Call: "visit_call",
    Function: "visit_function",
    Let: "visit_let",
    If: "visit_if",
    Tuple: "visit_tuple",
    TupleGetItem: "visit_tuple_getitem",
}


class ExprFunctor(Generic[Result]):
    """What the visitor and the mutator have in common: `visit`."""

    memo_map: dict[Expr, Result]
    _depth: int  # The visits under way, which `guarded` counts.

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        # Setting up here means that a subclass's `__init__` need not call ours.
        self = super().__new__(cls)
        self.memo_map, self._depth = {}, 0
        return self

    def __init__(self) -> None:
        """Take no arguments."""

    @guarded
    def visit(self, expr: Expr) -> Result:
        """Run the method for this kind of node, unless the node has been visited already."""
        if expr in self.memo_map:  # Look up,
            return self.memo_map[expr]
        method = getattr(self, METHODS[Op if isinstance(expr, Op) else type(expr)])
        result: Result = method(expr)  # dispatch,
        self.memo_map[expr] = result  # and store.
        return result


class ExprVisitor(ExprFunctor[None]):
    """Looks at every node once. Override the methods for the nodes that interest you."""

    def visit_var(self, var: Var) -> None:
        pass

    def visit_global_var(self, var: GlobalVar) -> None:
        pass

    def visit_constant(self, constant: Constant) -> None:
        pass

    def visit_op(self, op: Op) -> None:
        pass

    def visit_call(self, call: Call) -> None:
        self.visit(call.op)
        for arg in call.args:
            self.visit(arg)

    def visit_function(self, function: Function) -> None:
        for param in function.params:
            self.visit(param)
        self.visit(function.body)

    def visit_let(self, let: Let) -> None:
        self.visit(let.var)
        self.visit(let.value)
        self.visit(let.body)

    def visit_if(self, branch: If) -> None:
        self.visit(branch.cond)
        self.visit(branch.true_branch)
        self.visit(branch.false_branch)

    def visit_tuple(self, group: Tuple) -> None:
        for field in group.fields:
            self.visit(field)

    def visit_tuple_getitem(self, item: TupleGetItem) -> None:
        self.visit(item.tuple_value)


class ExprMutator(ExprFunctor[Expr]):
    """Builds a new program: each method returns the node that takes its argument's place.

    The inherited methods visit the children, and build a new node only if one of them changed.
    """

    def __call__(self, mod: IRModule | Expr) -> IRModule:
        """Run as a pass: visit each of a module's functions afresh, and return the new module."""
        functions: dict[str, Any] = {}
        for name, function in as_module(mod).items():
            self.memo_map = {}
            functions[name] = self.visit(function)
        return IRModule(functions)

    def visit_var(self, var: Var) -> Expr:
        return var

    def visit_global_var(self, var: GlobalVar) -> Expr:
        return var

    def visit_constant(self, constant: Constant) -> Expr:
        return constant

    def visit_op(self, op: Op) -> Expr:
        return op

    def visit_call(self, call: Call) -> Expr:
        op = self.visit(call.op)
        args = [self.visit(arg) for arg in call.args]
        if op is call.op and tuple(args) == call.args:
            return call
        return Call(op, args, call.attrs)

    def visit_function(self, function: Function) -> Expr:
        params = [self.visit(param) for param in function.params]
        return _rebuilt(function, *params, self.visit(function.body))

    def visit_let(self, let: Let) -> Expr:
        var = self.visit(let.var)
        value = self.visit(let.value)
        body = self.visit(let.body)
        return _rebuilt(let, value, var, body)  # Among a `let`'s children, the value comes first.

    def visit_if(self, branch: If) -> Expr:
        return _rebuilt(branch, *[self.visit(child) for child in branch.children()])

    def visit_tuple(self, group: Tuple) -> Expr:
        return _rebuilt(group, *[self.visit(field) for field in group.fields])

    def visit_tuple_getitem(self, item: TupleGetItem) -> Expr:
        return _rebuilt(item, self.visit(item.tuple_value))


def _rebuilt(node: Expr, *children: Expr) -> Expr:
    """Return the node itself if it holds these very children, and otherwise a copy that does."""
    return node if children == node.children() else node.with_children(children)
