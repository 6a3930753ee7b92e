"""Stand-ins for what a dump from real TVM mentions, and gives a type for, but we cannot run."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NoReturn

from minitvm.errors import EvaluationError
from minitvm.ir import Call, Expr, Op, Type
from minitvm.ir.attrs import Attrs


class Placeholder(Op):
    """An operator that takes any arguments and attributes, has one type, and refuses to run.

    A constant whose data is missing is a call of one, named `meta[relay.Constant][0]`, with no
    arguments.
    """

    def __init__(self, name: str, result: Type, reason: str) -> None:
        def refuse() -> NoReturn:
            raise EvaluationError(f"Cannot run {name}, which is only a placeholder: {reason}")

        super().__init__(name, lambda: result, refuse)

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        return Attrs(attrs)


placeholder = cache(Placeholder)
"""Make each placeholder only once, so that two readings of one text have the same operators."""


def is_missing_constant(node: Expr) -> bool:
    """Tell whether a node stands for a constant whose data was left out."""
    op = node.op if isinstance(node, Call) else None
    return isinstance(op, Placeholder) and op.name.startswith("meta[")
