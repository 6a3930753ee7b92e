"""Conversion to A-normal form."""

from collections.abc import Callable, Mapping
from functools import cache

from minitvm.infer import infer_type
from minitvm.ir import Expr, Function, GlobalVar, If, IRModule, Let, Op, Type, Var
from minitvm.ir.scopes import Bind, Block, Layout
from minitvm.ir.traversal import is_primitive
from minitvm.transform.base import Pass


class ToANormalForm(Pass):
    """Binds every value with a `let`, so that order and sharing are both written out.

                                  let %t0 = exp(%x);
        %0 = exp(%x);      =>     let %t1 = add(%t0, %t0);
        add(%0, %0)               %t1

    Afterwards each argument is a variable. A primitive function is bound, but not entered.
    """

    def run_on(self, function: Function, mod: IRModule) -> Function:
        return _Converter(function, cache(lambda: infer_type(mod))).function(function)


class _Converter:
    """Follows a function's layout, and writes a `let` for each step."""

    def __init__(self, function: Function, types: Callable[[], Mapping[Expr, Type]]) -> None:
        self.types = types
        self.layout = Layout(function, enter_primitives=False)
        self.names: dict[Expr, Expr] = {}  # The variable that now holds each old node's value.
        self.count = 0
        # A value that has a `let` of its own keeps that variable. A function must, to call itself.
        self.unshared = self.layout.scopes.unshared_let_values()
        self.let_variables: dict[Expr, Var] = {
            let.value: let.var
            for let in self.layout.scopes.opened
            if isinstance(let, Let)
            and not isinstance(let.value, Var | GlobalVar | Let)
            and (isinstance(let.value, Function) or let.value in self.unshared)
        }

    def name(self, node: Expr) -> Expr:
        return self.names.get(node, node)

    def function(self, function: Function) -> Function:
        body = self.chain(self.layout.blocks[function][0])
        return function.with_children([*function.params, body])

    def chain(self, block: Block) -> Expr:
        """Turn a block into a chain of `let`s."""
        bindings: list[tuple[Var, Expr]] = []
        result = self.bind(block, bindings)
        for var, value in reversed(bindings):
            result = Let(var, value, result)
        return result

    def bind(self, block: Block, bindings: list[tuple[Var, Expr]]) -> Expr:
        """Add a binding for each step of a block, and return the variable of its result."""
        for step in block.steps:
            if isinstance(step, Bind):
                if self.let_variables.get(step.let.value) is not step.let.var:
                    bindings.append((step.let.var, self.name(step.let.value)))
            elif isinstance(step, Let):  # A `let` used as a value joins the chain around it.
                self.names[step] = self.bind(self.layout.blocks[step][0], bindings)
            elif not isinstance(step, Var | GlobalVar | Op):
                value = self.rebuild(step)
                self.names[step] = var = self.let_variables.get(step) or self.fresh()
                bindings.append((var, value))
                if self.retypes(var, step):  # Its other users must not see that annotation.
                    self.names[step] = plain = self.fresh(self.types()[step])
                    bindings.append((plain, var))
        return self.name(block.result)

    def rebuild(self, node: Expr) -> Expr:
        """Return the node with variables in place of its children, or chains for its blocks."""
        if isinstance(node, Function):
            return node if is_primitive(node) else self.function(node)
        if isinstance(node, If):
            return If(self.name(node.cond), *[self.chain(b) for b in self.layout.blocks[node]])
        return node.with_children([self.name(child) for child in node.children()])

    def retypes(self, var: Var, value: Expr) -> bool:
        """Tell whether a variable's annotation gives a shared value another type."""
        if var.type_annotation is None or value in self.unshared:
            return False
        return var.type_annotation != self.types()[value]

    def fresh(self, annotation: Type | None = None) -> Var:
        self.count += 1
        return Var(f"t{self.count - 1}", annotation)
