"""Noticing an answer that passes on our code, and not on the learner's."""

import functools
import sys
from itertools import product
from types import CodeType, FunctionType, MethodType
from typing import Any

from minitvm.budget import is_built_in
from minitvm.errors import one_slip_apart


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


def _split(candidate: Any) -> tuple[type | None, dict[str, Any]]:
    """Return the class of ours that a learner's class inherits from, and what theirs adds to it."""
    bases = candidate.__mro__[1:] if isinstance(candidate, type) else ()
    ours = next((base for base in bases if _in_minitvm(base.__module__)), None)
    theirs = [each for each in candidate.__mro__ if each not in ours.__mro__] if ours else []
    return ours, {name: value for each in theirs for name, value in vars(each).items()}


def stands_in_for(candidate: Any) -> type | None:
    """Return the class of ours that a learner's class inherits from, if it overrides nothing."""
    ours, added = _split(candidate)
    overrides = any(hasattr(ours, name) for name in added if not name.startswith(("__", "_abc")))
    return None if overrides else ours


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def misspelling(candidate: Any) -> str:
    """Point out a method that nothing calls, and whose name is one slip from an inherited one."""
    ours, added = _split(candidate)
    methods = {name: x.__code__ for name, x in added.items() if isinstance(x, FunctionType)}
    called = set(dir(ours)).union(*map(_names_in, methods.values()))
    for name, meant in product(sorted(methods.keys() - called), dir(ours)):
        if meant not in added and one_slip_apart(name, meant):
            return f"The inherited `{meant}` runs, and not your `{name}`. Did you mean {meant}?"
    return ""


def nothing_written(answer: str, candidate: type, ours: type) -> tuple[str, str]:
    """Say that a subclass leaves the work to us, and name any method that may be misspelt."""
    return (
        f"`{answer}` leaves all the work to `{ours.__name__}`, which is our finished version.",
        misspelling(candidate) or "Write the method yourself, under the name that the starter has.",
    )
