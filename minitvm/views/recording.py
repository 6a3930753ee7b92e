"""Watching a visitor or a mutator at work, on a copy of it, and stopping one that never ends."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from minitvm.budget import Budget, OutOfSteps
from minitvm.ir import Expr, post_order
from minitvm.ir.visitor import METHODS, ExprFunctor

MAX_STEPS = 2_000
"""Steps that a stepper records."""

MAX_PYTHON_LINES = 2_000_000
"""Lines of Python that a pass may run while it is being watched."""


class CutOff(BaseException):
    """Too many visits. This is no `Exception`, so that the watched code does not catch it."""


def inherited(method: Any) -> bool:
    """Tell whether a method is one of the base classes' own."""
    return bool(getattr(method, "__module__", None) == ExprFunctor.__module__)


@dataclass(eq=False)
class Visit:
    """One call of `visit`. Its method last ran `line`, and `asked` to visit those nodes."""

    node: Expr
    method: Any
    seen_before: bool
    dispatched: bool = False
    line: int | None = None
    result: object = None
    asked: set[Expr] = field(default_factory=set)


class Event(NamedTuple):
    """A visit's "start" or "end", or the "failure" that ended them all."""

    kind: str
    visit: Visit


class Recording:
    """The visits that a functor makes on a program, and its `result` or its `error`."""

    def __init__(self, functor: Any, expr: Expr) -> None:
        kind = functor if isinstance(functor, type) else type(functor)
        if not issubclass(kind, ExprFunctor):
            raise TypeError(f"step takes an ExprMutator or an ExprVisitor, found {kind.__name__}.")
        self.name: str = kind.__name__
        self.events: list[Event] = []
        self.result: object = None
        self.error: BaseException | None = None
        self._stack: list[Visit] = []
        self._failed: dict[BaseException, Visit] = {}
        try:
            budget = Budget(MAX_PYTHON_LINES, self._note_line)
            self.result = budget.run(lambda: self._watched(functor, expr).visit(expr))
        except (Exception, CutOff, OutOfSteps) as error:
            self.error = error
            where = self._failed.get(error, Visit(expr, kind.__init__, seen_before=False))
            self.events.append(Event("failure", where))

    def _watched(self, functor: Any, expr: Expr) -> Any:
        """Return a fresh functor whose methods report to us."""
        if isinstance(functor, type):
            fresh = functor()
        else:  # The copy must refer to the program's own nodes, and must have visited none.
            keep: dict[int, Any] = {id(node): node for node in post_order(expr)}
            fresh = copy.deepcopy(functor, keep | {id(functor.memo_map): {}})
        # Plain functions, since recursion through a `partial` would use up the C stack.
        visit = fresh.visit
        fresh.visit = lambda node, *args, **named: self._visit(fresh, visit, node, args, named)
        for name in METHODS.values():
            if hasattr(fresh, name):
                setattr(fresh, name, self._dispatcher(getattr(fresh, name)))
        return fresh

    def _dispatcher(self, method: Any) -> Callable[..., Any]:
        def dispatch(*args: Any, **named: Any) -> Any:
            if self._stack and not self._stack[-1].dispatched:
                visit = self._stack[-1]
                visit.dispatched = True
                # A `visit` of the learner's own is more worth seeing than a method of ours.
                if inherited(visit.method) or not inherited(method):
                    visit.method, visit.line = method, None
            return method(*args, **named)

        return dispatch

    def _visit(self, functor: Any, method: Any, node: Any, args: Any, named: Any) -> Any:
        if not isinstance(node, Expr):
            return method(node, *args, **named)
        if len(self.events) >= MAX_STEPS:
            raise CutOff(f"Stopped after {MAX_STEPS:,} starts and ends of visits.")
        visit = Visit(node, method, node in functor.memo_map)
        self.events.append(Event("start", visit))
        if self._stack:
            self._stack[-1].asked.add(node)
        self._stack.append(visit)
        try:
            visit.result = method(node, *args, **named)
        except (Exception, CutOff, OutOfSteps) as error:
            self._failed.setdefault(error, visit)
            raise
        finally:
            self._stack.pop()
        self.events.append(Event("end", visit))
        return visit.result

    def _note_line(self, frame: FrameType) -> None:
        if self._stack and frame.f_code is getattr(self._stack[-1].method, "__code__", None):
            self._stack[-1].line = frame.f_lineno
