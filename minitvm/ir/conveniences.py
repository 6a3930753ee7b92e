"""What makes nodes pleasant to use from Python. No pass depends on any of it.

`x + y` builds a call, and `print(x)` writes Relay text. The operators and the printer are made of
nodes themselves, so we cannot import them here. They arrive in `HOOKS`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minitvm.errors import TypeCheckError

HOOKS: dict[str, Callable[..., Any]] = {}
"""The arithmetic operators and the printers, by name. `minitvm/__init__.py` puts them here."""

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


class Conveniences:
    """The methods of `Expr` for text, and for getting on with NumPy."""

    __slots__ = ()

    __array_ufunc__ = None  # NumPy leaves `array + expr` to us.
    __iter__ = None  # Or else Python would iterate by asking for [0], [1], ... without end.

    def astext(self) -> str:
        """Return the expression as Relay text that `parse` reads back."""
        return str(HOOKS["astext"](self))

    def __str__(self) -> str:
        return str(HOOKS["pretty"](self))

    def __repr__(self) -> str:
        return str(HOOKS["dumps"](self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show as Relay text in a notebook."""
        printer.text(str(self))
