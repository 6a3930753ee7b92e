"""The state of a random program while it grows: what is in scope, and the choices still to make.

A program is grown from a recipe, which is a list of steps of a few bytes each. Every choice reads
one byte, and 0 is the simplest. Any recipe gives a valid program, so Hypothesis can shrink one by
dropping steps and lowering bytes.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count, cycle
from typing import TypeVar

from numpy.random import default_rng

from minitvm.arrays import Dim
from minitvm.debug.values import UNKNOWN_EXTENT, random_value
from minitvm.errors import TypeCheckError
from minitvm.infer import GrowingTypes, infer_type
from minitvm.ir import (
    Constant,
    Expr,
    Function,
    FuncType,
    IRModule,
    Let,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
)
from minitvm.ir.scopes import Scopes
from minitvm.ir.types import is_static

T = TypeVar("T")
Move = Callable[["Builder"], None]
"""One way to grow the program. It may give up by raising `TypeCheckError`."""

MAX_DEPTH = 3


class Builder:
    """Grows a program forwards: each move makes new values from those in `scope`."""

    def __init__(self, recipe: Sequence[bytes], moves: Sequence[Move]) -> None:
        self.steps = deque(recipe)
        self.moves = moves
        self.inputs = [Var("x", TensorType((2, 3)))]
        self.scope: list[Expr] = [*self.inputs]
        self.lets: list[tuple[Var, Expr]] = []
        self.functions: dict[str, Function] = {}
        self.depth = 0
        self._bytes = cycle(b"\0")
        self._serial = count()
        self.types = GrowingTypes()

    def adopt(self, mod: IRModule) -> None:
        """Start from a module: from its functions, and from the tensors that `main` computes."""
        main = mod["main"]
        self.types.update(infer_type(mod))
        self.functions = {name: function for name, function in mod.items() if name != "main"}
        self.inputs += main.params
        computed = Scopes(main).opened[main][0].nodes
        self.scope += [node for node in computed if isinstance(self.types.get(node), TensorType)]

    def pick(self, options: Sequence[T]) -> T:
        """Choose one option."""
        if not options:
            raise TypeCheckError("There is nothing to choose from.")
        return options[next(self._bytes) % len(options)]

    def recent(self, kind: type[Type] = Type) -> Expr:
        """Choose a value in scope. Favouring the latest keeps most of the program in use."""
        values = [value for value in reversed(self.scope) if isinstance(self.type(value), kind)]
        return self.pick(values[:1] * len(values) + values)

    def tensor(self) -> tuple[Expr, TensorType]:
        """Choose a tensor in scope."""
        value = self.recent(TensorType)
        its_type = self.type(value)
        assert isinstance(its_type, TensorType)
        return value, its_type

    def like(self, wanted: Type) -> Expr:
        """Choose a value that has this type when the program runs, or else make one."""
        wanted = at_run_time(wanted)
        values = [value for value in self.scope if at_run_time(self.type(value)) == wanted]
        return self.pick(values[::-1]) if values else self.constant(wanted)

    def constant(self, wanted: Type) -> Expr:
        """Make a value that depends on nothing."""
        match wanted:
            case TupleType(fields):
                return Tuple(map(self.constant, fields))
            case FuncType(arg_types, ret_type):
                return Function([self.var("p", arg) for arg in arg_types], self.constant(ret_type))
        return Constant(random_value(wanted, default_rng(self.pick(range(4)))))

    def name(self, prefix: str) -> str:
        """Make a name that is not yet in use."""
        return next(name for n in self._serial if (name := f"{prefix}{n}") not in self.functions)

    def var(self, prefix: str, of: Type, *, annotated: bool = True) -> Var:
        """Make a variable."""
        var = Var(self.name(prefix), of if annotated else None)
        self.types[var] = of
        return var

    def type(self, node: Expr) -> Type:
        """Return the type of a node."""
        return self.types[node]

    def add(self, value: Expr) -> None:
        """Bring a value into scope, if it is well typed."""
        self.type(value)
        self.scope.append(value)

    def bind(self, var: Var, value: Expr) -> None:
        """Open a `let`, which lasts to the end of the block."""
        self.lets.append((var, value))
        self.add(var)

    def block(
        self, scope: Sequence[Expr], steps: int, moves: Sequence[Move], result: Callable[[], Expr]
    ) -> Expr:
        """Take some steps in a scope of their own, and return the `result` inside their `let`s."""
        if self.depth > MAX_DEPTH:
            raise TypeCheckError("The blocks nest too deep.")
        outer = self.scope, self.lets, self.moves, self._bytes
        self.scope, self.lets, self.moves = list(scope), [], moves
        self.depth += 1
        try:
            while steps and self.steps:
                steps -= 1
                self._bytes = cycle(self.steps.popleft())
                with suppress(TypeCheckError):
                    self.pick(moves)(self)
            body = result()
            for var, value in reversed(self.lets):
                body = Let(var, value, body)
            return body
        finally:
            self.depth -= 1
            self.scope, self.lets, self.moves, self._bytes = outer


def map_dims(of: Type, change: Callable[[Dim], Dim]) -> Type:
    """Change each extent within a type."""
    match of:
        case TupleType(fields):
            return TupleType([map_dims(field, change) for field in fields])
        case FuncType(args, result):
            return FuncType([map_dims(arg, change) for arg in args], map_dims(result, change))
    assert isinstance(of, TensorType)
    return TensorType(map(change, of.shape), of.dtype)


def at_run_time(of: Type) -> Type:
    """Replace each `?` with the extent that it has on random inputs."""
    return of if is_static(of) else map_dims(of, lambda dim: UNKNOWN_EXTENT if dim is None else dim)
