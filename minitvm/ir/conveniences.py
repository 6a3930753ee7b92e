"""What makes nodes pleasant to use from Python. No pass depends on any of it.

`x + y` builds a call, and `print(x)` writes Relay text. The operators and the printer are made of
nodes themselves, so these methods import them only when they are called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from minitvm.errors import TypeCheckError

if TYPE_CHECKING:
    from minitvm.ir.nodes import Call, Expr, Op

set_field = object.__setattr__
"""A frozen dataclass refuses assignment even in its own constructor. This goes round that."""


def require(kind: type, role: str, values: Iterable[Any]) -> None:
    """Refuse to build a node from parts of the wrong class."""
    for value in values:
        if not isinstance(value, kind):
            numeric = isinstance(value, int | float | np.ndarray | np.generic)
            wants_node = kind.__base__ is Conveniences
            advice = " Wrap a number or an array in const(...)." if numeric and wants_node else ""
            raise TypeCheckError(
                f"Expected {kind.__name__} as {role}, found {type(value).__name__}.{advice}"
            )


def _arithmetic(name: str, *, swap: bool = False) -> Callable[..., Call]:
    """Make a method such as `__add__`, which calls the operator of that name."""

    def method(*operands: Expr) -> Call:
        from minitvm import ops

        op: Op = getattr(ops, name)
        return op(*(operands[::-1] if swap else operands))

    return method


class Conveniences:
    """The methods of `Expr` for arithmetic and for text."""

    __slots__ = ()

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swap=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", swap=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", swap=True)
    __neg__ = _arithmetic("negative")
    __array_ufunc__ = None  # NumPy leaves `array + expr` to us.
    __iter__ = None  # Or else Python would iterate by asking for [0], [1], ... without end.

    def astext(self) -> str:
        """Return the expression as Relay text that `parse` reads back."""
        from minitvm.text.printer import astext

        return astext(cast("Expr", self))

    def __str__(self) -> str:
        from minitvm.text.printer import pretty

        return pretty(cast("Expr", self))

    def __repr__(self) -> str:
        from minitvm.text.dump import dumps

        return dumps(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show as Relay text in a notebook."""
        printer.text(str(self))
