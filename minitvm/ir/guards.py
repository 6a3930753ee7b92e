"""What stands guard around `visit` and the analyses, so that a slip ends in a clear error."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from minitvm.errors import MAX_VISIT_DEPTH, Error, TypeCheckError
from minitvm.ir.nodes import Expr
from minitvm.ir.stack import on_new_stack, stack_is_deep

Visit = TypeVar("Visit", bound=Callable[..., Any])

_TOO_DEEP = (
    f"The visitor went past its limit of {MAX_VISIT_DEPTH:,} nested visits.\n"
    "Either a method visits its own node again,\n"
    "or the program is that deep and needs a loop over post_order."
)
_ENDLESS = (
    "Python's stack ran out during a visit.\n"
    "Look for a method or a property that calls itself, or that visits its own node again."
)


class EndlessRecursion(Error, RecursionError):
    """The stack ran out within a visit, and the program's depth was not the cause."""


def require_node(value: object, taker: str = "A walk or an analysis") -> None:
    """Refuse what is not a node. The usual slip is to pass a whole module."""
    if not isinstance(value, Expr):
        advice = ' For a module, pass mod["main"].' if isinstance(value, Mapping) else ""
        raise TypeCheckError(f"{taker} takes one node, found {type(value).__name__}.{advice}")


def guarded(visit: Visit) -> Visit:
    """Make `visit` refuse what is not a node, and nest as deep as its limit but no deeper."""

    @wraps(visit)
    def guarded_visit(functor: Any, expr: Expr) -> Any:
        require_node(expr, "visit")
        if expr in functor.memo_map:  # This visit goes no deeper.
            return visit(functor, expr)
        depth = functor._depth
        if depth >= MAX_VISIT_DEPTH:
            raise Error(_TOO_DEEP)
        functor._depth = depth + 1
        try:
            if depth % 8 == 7 and stack_is_deep():  # Measuring the stack takes time.
                return on_new_stack(visit, functor, expr)
            return visit(functor, expr)
        except RecursionError as error:
            if depth > 0:
                raise
            raise EndlessRecursion(_ENDLESS).with_traceback(error.__traceback__) from None
        finally:
            functor._depth = depth

    return cast(Visit, guarded_visit)
