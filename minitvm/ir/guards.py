"""What stands guard around `visit` and the analyses, so that a slip ends in a clear error."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from functools import wraps
from types import TracebackType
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
_PLUMBING = {__name__, "minitvm.ir.visitor", "minitvm.ir.stack", "concurrent.futures._base"}


class EndlessRecursion(Error, RecursionError):
    """The stack ran out within a visit, and the program's depth was not the cause."""


class VisitTooDeep(Error):
    """Visits nested past their limit."""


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
            raise VisitTooDeep(_TOO_DEEP)
        functor._depth = depth + 1
        try:
            if depth % 8 == 7 and stack_is_deep():  # Measuring the stack takes time.
                return on_new_stack(visit, functor, expr)
            return visit(functor, expr)
        except BaseException as error:
            is_shown = depth == 0 and isinstance(error, Exception | KeyboardInterrupt)
            # A browser cannot free a long traceback, so there any is cut on its way out.
            if is_shown or (sys.platform == "emscripten" and depth % 64 == 0):
                error.__traceback__ = _shortened(error.__traceback__)
            if depth == 0 and isinstance(error, RecursionError):
                raise EndlessRecursion(_ENDLESS).with_traceback(error.__traceback__) from None
            raise
        finally:
            functor._depth = depth

    return cast(Visit, guarded_visit)


def _shortened(traceback: TracebackType | None) -> TracebackType | None:
    """Drop the plumbing, and keep a line at most twice. IPython needs minutes for thousands."""
    entries = []
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") not in _PLUMBING:
            entries.append(traceback)
        traceback = traceback.tb_next
    times: Counter[object] = Counter()
    for entry in reversed(entries):
        line = entry.tb_frame.f_code, entry.tb_lineno
        times[line] += 1
        if times[line] <= 2:
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
