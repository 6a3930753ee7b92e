"""Noticing a subclass that passes only because it inherits our finished code."""

import dis
import re
from typing import Any

from minitvm.debug.report import Row
from minitvm.errors import suggest


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "minitvm"


def _added(kind: type, base: type) -> dict[str, Any]:
    """Collect what a class adds to its base, apart from `__init__` and its like."""
    between = [each for each in reversed(kind.__mro__) if each not in base.__mro__]
    members = {name: value for each in between for name, value in vars(each).items()}
    return {name: value for name, value in members.items() if not name.startswith(("__", "_abc"))}


def _only_hands_on(name: str, method: Any, ours: type) -> bool:
    """Tell whether a method does nothing but call our method of that name, and perhaps print."""
    if not hasattr(method, "__code__"):
        return False
    ways_to_ours = {"super", "mt", *ours.__module__.split("."), ours.__name__}
    names = set(method.__code__.co_names) - ways_to_ours - {"print"}
    steps = " ".join(step.opname for step in dis.get_instructions(method))
    return names == {name} and not re.search("JUMP|BINARY|COMPARE|BUILD|STORE", steps)


def stands_in_for(candidate: Any) -> type | None:
    """Return the class of ours that does all of a learner's subclass's work, if there is one."""
    if not isinstance(candidate, type) or _is_ours(candidate):
        return None
    ours = next(filter(_is_ours, candidate.__mro__), None)
    if ours is None:
        return None
    for name, member in _added(candidate, ours).items():
        if hasattr(ours, name) and not _only_hands_on(name, member, ours):
            return None
    return ours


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
