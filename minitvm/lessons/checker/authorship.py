"""Noticing an answer that passes on our code, and not on the learner's."""

import functools
import inspect
import sys
from itertools import product
from types import FunctionType, MethodType
from typing import Any

from minitvm.budget import is_built_in
from minitvm.debug.report import Row
from minitvm.errors import one_slip_apart, suggest


def _in_minitvm(module: str) -> bool:
    return module.partition(".")[0] == "minitvm"


def is_the_courses(code: object, exercise: object = None) -> bool:
    """Tell whether code is minitvm's, or comes from a teacher's module that holds `exercise`."""
    match code:
        case functools.partial(func=inner) | MethodType(__func__=inner):
            return is_the_courses(inner, exercise)
        case dict() if code:
            return all(is_the_courses(item, exercise) for item in code.values())
        case FunctionType(__globals__={"__name__": str(home)}) | type(__module__=str(home)):
            beside = vars(sys.modules[home]).values() if exercise and home in sys.modules else ()
            return _in_minitvm(home) or (home != "__main__" and any(x is exercise for x in beside))
    return is_built_in(code)


def _added(kind: type, base: type | None) -> dict[str, Any]:
    """Collect what a class adds to its base, apart from `__init__` and its like."""
    if base is None:
        return {}
    between = [each for each in reversed(kind.__mro__) if each not in base.__mro__]
    members = {name: value for each in between for name, value in vars(each).items()}
    return {name: value for name, value in members.items() if not name.startswith(("__", "_abc"))}


def _our_base(candidate: Any) -> type | None:
    bases = candidate.__mro__[1:] if isinstance(candidate, type) else ()
    return next((base for base in bases if _in_minitvm(base.__module__)), None)


def stands_in_for(candidate: Any) -> type | None:
    """Return the class of ours that a learner's class inherits from, if it overrides nothing."""
    ours = _our_base(candidate)
    return None if any(hasattr(ours, name) for name in _added(candidate, ours)) else ours


def misspelling(candidate: Any) -> str | None:
    """Point out a method whose name is one slip from that of a method that the class inherits."""
    ours = _our_base(candidate)
    added = _added(candidate, ours)
    methods = [name for name in added if inspect.isfunction(added[name]) and name[0] != "_"]
    for name, meant in product(methods, dir(ours)):
        if meant not in added and not hasattr(ours, name) and one_slip_apart(name, meant):
            return f"The inherited `{meant}` runs, and not your `{name}`. Did you mean {meant}?"
    return None


def nothing_written(answer: str, candidate: type, ours: type) -> tuple[str, Row]:
    """Say that a subclass leaves the work to us, and name any method that may be misspelt."""
    methods = [name for name in dir(ours) if not name.startswith("_")]
    strays = [
        f" `{ours.__name__}` never calls `{name}`.{suggest(name, methods)}"
        for name in _added(candidate, ours)
        if not hasattr(ours, name)
    ]
    return (
        f"`{answer}` leaves all the work to `{ours.__name__}`, which is our finished version.",
        f"Write the method yourself, as the starter does.{''.join(strays)}",
    )
