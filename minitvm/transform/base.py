"""What a pass is: a function from module to module that leaves its input as it was."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

from minitvm.errors import Error
from minitvm.ir import Expr, ExprMutator, Function, IRModule
from minitvm.ir.module import as_module


class Pass:
    """Override `run_on` to rewrite each function, or `run` to rewrite the whole module."""

    @property
    def name(self) -> str:
        """What views and reports call this pass."""
        return type(self).__name__

    def __call__(self, mod: IRModule | Expr) -> IRModule:
        return self.run(as_module(mod))

    def __repr__(self) -> str:
        return f"{self.name}()"

    def run(self, mod: IRModule) -> IRModule:
        """Return the new module."""
        return IRModule({name: self.run_on(function, mod) for name, function in mod.items()})

    def run_on(self, function: Function, mod: IRModule) -> Function:
        """Return the new version of one of the module's functions."""
        raise NotImplementedError(f"{self.name} needs a method run_on or run.")


PassLike: TypeAlias = (
    Pass | type[Pass] | ExprMutator | type[ExprMutator] | Callable[[IRModule], IRModule]
)


def as_pass(given: PassLike) -> Pass:
    """Make a pass of a `Pass` or `ExprMutator`, class or instance, or of a function on modules."""
    if isinstance(given, type) and issubclass(given, Pass):
        return given()
    if isinstance(given, Pass):
        return given
    if not callable(given):
        raise Error(f"Expected a pass, a mutator or a function, found {given!r:.60}.")
    return _Adapted(given)


class _Adapted(Pass):
    def __init__(self, given: Any) -> None:
        self.given = given

    @property
    def name(self) -> str:
        return getattr(self.given, "__name__", type(self.given).__name__)

    def run(self, mod: IRModule) -> IRModule:
        if isinstance(self.given, type | ExprMutator):
            return super().run(mod)
        result = self.given(mod)
        if not isinstance(result, IRModule):
            raise Error(f"Expected a module from {self.name}, found {type(result).__name__}.")
        return result

    def run_on(self, function: Function, mod: IRModule) -> Any:
        # Each function gets a mutator with an empty memo.
        mutator = self.given() if isinstance(self.given, type) else copy.copy(self.given)
        if not isinstance(mutator, ExprMutator):
            raise Error(f"Expected a Pass or an ExprMutator, but {self.name} is neither.")
        mutator.memo_map = {}
        return mutator.visit(function)


class Sequential(Pass):
    """Runs passes one after another."""

    def __init__(self, passes: Iterable[PassLike]) -> None:
        self.passes = [as_pass(each) for each in passes]

    def __repr__(self) -> str:
        return f"Sequential({self.passes})"

    def run(self, mod: IRModule) -> IRModule:
        for each in self.passes:
            mod = each(mod)
        return mod


def flatten(passes: PassLike | Iterable[Any]) -> list[Pass]:
    """List the single passes in a pass, a `Sequential`, or any nesting of lists of them."""
    members = passes.passes if isinstance(passes, Sequential) else passes
    if isinstance(members, Iterable) and not isinstance(members, str | IRModule | Expr):
        return [single for member in members for single in flatten(member)]
    return [as_pass(cast(PassLike, members))]
