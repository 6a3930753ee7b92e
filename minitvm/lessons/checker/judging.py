"""What a judge uses to say that an answer is wrong."""

import io
import pickle
from collections.abc import Callable, Mapping
from itertools import takewhile
from operator import eq
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from minitvm.debug.report import Row, cut, show
from minitvm.debug.values import same_value
from minitvm.errors import Error
from minitvm.ir import Expr, IRModule, structural_equal

Judge = Callable[[Any, Any], object]
"""Takes a candidate and a case, and raises if the candidate gets that case wrong."""

Class = TypeVar("Class", bound=type)

UNFINISHED = "Is a `return` missing, or a `...` still to be filled in?"


class Wrong(Exception):
    """A judge's finding: a sentence, and rows of evidence as in a `Report`."""

    def __init__(self, message: str, *rows: Row) -> None:
        super().__init__(message)
        self.message = message
        self.rows = rows


def require(condition: object, message: str, **evidence: Any) -> None:
    """Fail unless the condition holds. Each keyword labels a value to show: `your_result=...`."""
    if not condition:
        panels = {name.replace("_", " ").capitalize(): show(x) for name, x in evidence.items()}
        raise Wrong(message, panels)


def compare(
    expected: Any, actual: Any, message: str = "The result is wrong.", *, exact: bool = False
) -> None:
    """Fail, with one beside the other, unless two values are the same.

    Programs are compared by structure, and a list may stand for a tuple. Arrays need one shape
    and dtype. Floats may differ by rounding, unless `exact`.
    """
    if not _same(expected, actual, exact):
        panels = {"Expected": show(expected), "Actual": show(actual)}
        if actual is None or actual is ...:
            raise Wrong(message, panels, UNFINISHED)
        if difference := _hidden_difference(expected, actual):
            raise Wrong(message, panels, difference)
        if panels["Expected"] == panels["Actual"]:
            why = "Look for a copy of a node or variable, another class, or a part not shown."
            raise Wrong(message, panels, f"They print alike, but differ. {why}")
        raise Wrong(message, panels)


def _hidden_difference(expected: Any, actual: Any, path: str = "") -> Row | None:
    """Point at the first difference between two values, if they are too long to show it."""
    texts = show(expected), show(actual)
    whole = not any("..." in cut(text) for text in texts)
    if whole and texts[0] != texts[1]:
        return None
    match expected, actual:
        case np.ndarray(), np.ndarray() if expected.shape == actual.shape:
            for index in np.ndindex(expected.shape):
                if not same_value(expected[index], actual[index]):
                    return _side_by_side(f"{path}{list(index)}", expected[index], actual[index])
        case list() | tuple(), list() | tuple():
            for number, pair in enumerate(zip(expected, actual, strict=False)):
                if not _same(*pair, exact=False):
                    place = f"{path}[{number}]"
                    return _hidden_difference(*pair, place) or _side_by_side(place, *pair)
    if texts[0] == texts[1]:
        return None
    same = "".join(a for a, _ in takewhile(lambda pair: eq(*pair), zip(*texts, strict=False)))
    start = max(same.rfind("\n") + 1, len(same) - 60)
    ours, theirs = (text[start : start + 120].partition("\n")[0] for text in texts)
    line = same.count("\n") + 1
    return {f"Expected, in line {line}": ours, f"Actual, in line {line}": theirs}


def _side_by_side(place: str, expected: Any, actual: Any) -> Row:
    return {f"Expected at {place}": show(expected), f"Actual at {place}": show(actual)}


def _same(expected: Any, actual: Any, exact: bool) -> bool:
    match expected, actual:
        case Expr() | IRModule(), _:
            return structural_equal(expected, actual)
        case list() | tuple(), list() | tuple():
            pairs = zip(expected, actual, strict=False)
            return len(expected) == len(actual) and all(_same(a, b, exact) for a, b in pairs)
        case Mapping(), Mapping():
            same_keys = expected.keys() == actual.keys()
            return same_keys and all(_same(expected[key], actual[key], exact) for key in expected)
        case np.ndarray(), _:
            return same_value(expected, actual, exact=exact)
        case float() | np.floating(), int() | float() | np.number():
            return same_value(np.float64(expected), np.float64(actual), exact=exact)
        case _, np.ndarray():
            return _same(expected, actual.tolist(), exact)
    return bool(expected == actual)


def must_raise(kind: type[Exception], function: Callable[..., Any], /, *args: Any) -> Exception:
    """Fail unless `function(*args)` raises an error of this kind, and return the error."""
    try:
        result = function(*args)
    except kind as error:
        return error
    panels = {"Expected": f"raises {kind.__name__}", "Actual": f"returns {show(result)}"}
    raise Wrong("This input should be refused.", panels)


def agrees_with(reference: Callable[..., Any], refusal: type[Exception] = Error) -> Judge:
    """Make a judge of functions, for which a case is a tuple of arguments.

    The candidate must return what `reference` returns, and raise a `refusal` where that does.
    """

    def judge(candidate: Callable[..., Any], args: tuple[Any, ...]) -> None:
        try:
            expected = reference(*fresh(args))
        except refusal as error:
            kind = type(error)
        else:
            return compare(expected, candidate(*args))
        must_raise(kind, candidate, *args)

    judge.__module__ = getattr(reference, "__module__", __name__)  # Its steps are the judge's too.
    return judge


def under_its_bases_name(wrapper: Class) -> Class:
    """Name our subclass of a learner's class after theirs, so that no error mentions ours."""
    [base] = wrapper.__bases__
    wrapper.__name__, wrapper.__qualname__ = base.__name__, base.__qualname__
    wrapper.__module__ = base.__module__
    for name, method in vars(wrapper).items():
        if isinstance(method, FunctionType):
            method.__qualname__ = f"{base.__qualname__}.{name}"
    return wrapper


def fresh(case: Any) -> Any:
    """Copy a case, so that a candidate that changes its input spoils nothing.

    Unlike `deepcopy`, this keeps whatever can be called as it is. That covers nodes, which never
    change and are known by their identity.
    """
    kept: list[Any] = []

    class Copier(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not callable(value):
                return None
            kept.append(value)
            return len(kept) - 1

    class Restorer(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return kept[index]

    buffer = io.BytesIO()
    Copier(buffer).dump(case)
    return Restorer(io.BytesIO(buffer.getvalue())).load()
