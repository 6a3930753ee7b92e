"""A module: the functions of a program, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from minitvm.errors import Error, TypeCheckError, suggest
from minitvm.ir.analysis import binds, free_vars
from minitvm.ir.conveniences import HOOKS
from minitvm.ir.nodes import Expr, Function, GlobalVar
from minitvm.ir.traversal import post_order


class MissingFunction(TypeCheckError, KeyError):
    """The module has no function of that name."""

    __str__ = Error.__str__


class IRModule(Mapping[str, Function]):
    """A read-only mapping from name to function. Running it runs `main`."""

    def __init__(self, functions: Mapping[Any, Function] | None = None) -> None:
        self._functions = {_name(key): value for key, value in (functions or {}).items()}
        for name, function in self._functions.items():
            if not isinstance(function, Function):
                raise TypeCheckError(
                    f"Expected a Function as @{name}, found {type(function).__name__}."
                )

    @staticmethod
    def from_expr(expr: Expr, functions: Mapping[Any, Function] | None = None) -> IRModule:
        """Make `expr` the `main` of a module. Its free variables become the parameters."""
        if not isinstance(expr, Expr):
            raise TypeCheckError(f"Expected a module or a node, found {type(expr).__name__}.")
        if free := free_vars(expr):
            # One that has escaped from its scope is a fault, which inference will name.
            bound = {var for node in post_order(expr) for var in binds(node)}
            free = [var for var in free if var not in bound]
        main = expr if isinstance(expr, Function) and not free else Function(free, expr)
        return IRModule({**(functions or {}), "main": main})

    def __getitem__(self, key: str | GlobalVar) -> Function:
        name = _name(key)
        if name not in self._functions:
            others = (f"@{other}" for other in self)
            raise MissingFunction(f"The module has no @{name}.{suggest(f'@{name}', others)}")
        return self._functions[name]

    def __contains__(self, key: Any) -> bool:
        return _name(key) in self._functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def astext(self) -> str:
        """Return the module as Relay text that `parse` and TVM read back."""
        return str(HOOKS["astext"](self))

    def __repr__(self) -> str:
        return str(HOOKS["pretty"](self))


def _name(key: str | GlobalVar) -> str:
    return key.name_hint if isinstance(key, GlobalVar) else key


def as_module(program: IRModule | Expr) -> IRModule:
    """Return a module as it is, and an expression as the `main` of a new one."""
    return program if isinstance(program, IRModule) else IRModule.from_expr(program)
