"""Type inference: the shape and dtype of every node, found without running the program.

It runs forward only, from the leaves to the result. So parameters, free variables and the results
of recursive functions need annotations.
"""

from graphlib import CycleError, TopologicalSorter

from minitvm.arrays import Dim
from minitvm.errors import TypeCheckError, plural
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    If,
    IRModule,
    Let,
    Op,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    Var,
    free_vars,
    post_order,
)
from minitvm.ir.analysis import let_values, scope_fault
from minitvm.ir.blame import blame, misplaced
from minitvm.ir.types import compatible, holds_function
from minitvm.ops.apply import call_type, type_of


def infer_type(program: IRModule | Expr) -> dict[Expr, Type]:
    """Map each node but the operators to its type, or raise `TypeCheckError` at the first fault."""
    return TypeInferencer().infer(program)


class TypeInferencer:
    """Gives each node a type, made from the types of its children."""

    def infer(self, program: IRModule | Expr) -> dict[Expr, Type]:
        """Check that the program is well formed, and return the type of each node."""
        self.program = program
        self.mod = program if isinstance(program, IRModule) else IRModule()
        self.types: dict[Expr, Type] = _Types()  # For each node that we have been through.
        for root in self._callees_first() if isinstance(program, IRModule) else [program]:
            if fault := scope_fault(root, closed=program is self.mod):
                var, problem = fault
                message = f"The program is not well formed: %{var.name_hint} {problem}."
                raise blame(TypeCheckError(message), program, var, misplaced(root, var))
            self.values = let_values(root)  # The value of each `let`'s variable.
            for node in post_order(root):
                try:
                    if not isinstance(node, Op):
                        self.types[node] = self.type_of(node)
                    elif node is root:
                        self.known(node)
                except TypeCheckError as error:
                    raise blame(error, program, node) from None
        return self.types

    def _callees_first(self) -> list[Function]:
        """Order the functions so that a result without an annotation is found before it is used."""
        unannotated = {name for name, function in self.mod.items() if function.ret_type is None}
        needs: dict[str, list[str]] = {}
        for name, function in self.mod.items():
            used = [node.name_hint for node in post_order(function) if isinstance(node, GlobalVar)]
            needs[name] = [other for other in used if other in unannotated]
        try:
            return [self.mod[name] for name in TopologicalSorter(needs).static_order()]
        except CycleError as cycle:
            name = cycle.args[1][0]
            error = TypeCheckError(f"@{name} is recursive, so its result needs an annotation.")
            raise blame(error, self.program, self.mod[name]) from None

    def known(self, node: Expr) -> Type:
        """Return the type of a child. Children come first, so all have one but the operators."""
        if isinstance(node, Op):
            raise TypeCheckError(f"Expected a value, found the operator {node.name} with no call.")
        return self.types[node]

    def type_of(self, node: Expr) -> Type:
        """Return the type of one node."""
        match node:
            case Call(Op() as op, args, attrs):
                return call_type(op, [self.known(arg) for arg in args], attrs)
            case Call(callee, args):
                return self.apply(self.known(callee), [self.known(arg) for arg in args])
            case Var():
                return self.variable(node)
            case GlobalVar(name):
                return self.signature(self.mod[name], f"@{name}")
            case Constant(data):
                return type_of(data)
            case Function():
                return self.function(node)
            case Let(var, value, body):
                expect(self.known(var), self.known(value), f"the value of %{var.name_hint}")
                return self.known(body)
            case If(cond, true_branch, false_branch):
                expect(TensorType((), "bool"), self.known(cond), "the condition")
                return self.join(self.known(true_branch), self.known(false_branch))
            case Tuple(fields):
                return TupleType([self.known(field) for field in fields])
            case TupleGetItem(tuple_value, index):
                whole = self.known(tuple_value)
                if not isinstance(whole, TupleType) or index >= len(whole.fields):
                    raise TypeCheckError(f"Expected a tuple with a field {index}, found {whole}.")
                return whole.fields[index]
        raise TypeCheckError(f"Unknown kind of node: {type(node).__name__}.")

    def variable(self, var: Var) -> Type:
        """A variable has the type that it is annotated with, or else that of its `let`'s value."""
        if var.type_annotation is not None:
            return var.type_annotation
        value = self.values.get(var)
        if value is None:
            raise TypeCheckError(f"%{var.name_hint} needs a type annotation.")
        if isinstance(value, Function):
            return self.signature(value, f"%{var.name_hint}")
        return self.known(value)

    def signature(self, function: Function, name: str) -> Type:
        """Return the type of a function whose body we may not have been through yet."""
        if function in self.types:
            return self.types[function]
        if function.ret_type is None:
            raise TypeCheckError(f"{name} is recursive, so its result needs an annotation.")
        return FuncType([self.variable(param) for param in function.params], function.ret_type)

    def function(self, function: Function) -> Type:
        """Check a function's body against its annotation."""
        result = self.known(function.body)
        if function.ret_type is not None:
            expect(function.ret_type, result, "the function's result")
        if function.is_primitive and (free := free_vars(function)):
            raise TypeCheckError(
                f"A primitive function may use only its parameters, found %{free[0].name_hint}."
            )
        params = [self.known(param) for param in function.params]
        if function.is_primitive and any(map(holds_function, [*params, result])):
            raise TypeCheckError("A primitive function takes and returns tensors, not functions.")
        return FuncType(params, function.ret_type or result)

    def apply(self, callee: Type, args: list[Type]) -> Type:
        """Return the type of a call of a function."""
        if not isinstance(callee, FuncType):
            raise TypeCheckError(f"Expected a function to call, found {callee}.")
        if len(args) != len(callee.arg_types):
            expected = plural(len(callee.arg_types), "argument")
            raise TypeCheckError(f"Expected {expected} for {callee}, found {len(args)}.")
        for number, (wanted, found) in enumerate(zip(callee.arg_types, args, strict=True), 1):
            expect(wanted, found, f"argument {number}")
        return callee.ret_type

    def join(self, a: Type, b: Type) -> Type:
        """Return the type of a value that may be either an `a` or a `b`."""
        if compatible(a, b):
            match a, b:
                case TensorType(), TensorType():
                    return TensorType(map(self.join_dim, a.shape, b.shape), a.dtype)
                case TupleType(these), TupleType(those):
                    return TupleType(map(self.join, these, those))
                case FuncType(these, this), FuncType(those, that):
                    return FuncType(map(self.join, these, those), self.join(this, that))
        raise TypeCheckError(f"Expected branches of one type, found {a} and {b}.")

    def join_dim(self, a: Dim, b: Dim) -> Dim:
        """Join two extents that are equal, or of which one is `?`."""
        return a if a == b else None


class _Types(dict[Expr, Type]):
    def __missing__(self, node: Expr) -> Type:
        raise KeyError(
            f"This {type(node).__name__} has no type here. Only the values of the program that "
            "went to infer_type have one, so look up an old node and not a rebuilt one."
        )


class GrowingTypes(dict[Expr, Type]):
    """The types of a program that is still being built. Looking up a new node infers its type.

    Only the new nodes are gone through, so asking after every step stays linear. Scope is not
    checked, and whoever makes a variable with no annotation, or a `GlobalVar`, stores its type.
    """

    def __missing__(self, node: Expr) -> Type:
        inferencer = TypeInferencer()
        inferencer.types, inferencer.mod, inferencer.values = self, IRModule(), {}
        pending = [node]
        while pending:
            last = pending[-1]
            new = [c for c in last.children() if c not in self and not isinstance(c, Op)]
            pending += new
            if not new:
                self[pending.pop()] = inferencer.type_of(last)
        return self[node]


def expect(wanted: Type, found: Type, role: str) -> None:
    """Reject a type that cannot be the one wanted. A `?` passes, to be checked at run time."""
    if wanted is not found and not compatible(wanted, found):
        raise TypeCheckError(f"Expected {wanted} as {role}, found {found}.")
