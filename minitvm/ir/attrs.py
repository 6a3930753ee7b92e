"""Attributes: the settings of a call, such as `axis=1`, which are fixed before the program runs.

An operator declares each of its attributes as a keyword-only parameter of its shape rule. The
parameter's default is the attribute's default, and its annotation says which values it takes.
"""

from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter, Signature, signature
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from minitvm.errors import MAX_TYPE_NESTING, TypeCheckError, suggest_for_typo


class Attrs(Mapping[str, Any]):
    """A read-only mapping. `attrs["axis"]` and `attrs.axis` are the same thing."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = {name: freeze(value) for name, value in values.items()}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            raise AttributeError(f"No attribute {name!r}. The attributes are {[*self._values]}.")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def freeze(value: object, depth: int = 0) -> Any:
    """Turn lists into tuples, and NumPy's numbers and dtypes into Python's numbers and strings."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if depth == MAX_TYPE_NESTING:
            raise TypeCheckError(f"An attribute's lists nest past the limit of {depth}.")
        return tuple([freeze(item, depth + 1) for item in value])
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeCheckError(
        f"An attribute is a number, a string, None or a list of them, found {type(value).__name__}."
    )


NO_ATTRS = Attrs({})


def python_signature(rule: Callable[..., object]) -> Signature:
    """Describe how an operator is called from Python, where attributes may go by position too."""
    shown: list[Parameter] = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for each in signature(rule).parameters.values():
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            if shown and shown[-1].default is not each.empty and each.default is each.empty:
                kind = Parameter.KEYWORD_ONLY  # Python has no other way to write this order.
            shown.append(Parameter(each.name, kind, default=each.default))
    return Signature(shown)


def complete(op_name: str, declared: Mapping[str, Parameter], given: Mapping[str, Any]) -> Attrs:
    """Check a call's attributes against its operator's, and fill in the defaults."""
    for name in given:
        if name not in declared:
            choices = f"It has {', '.join(declared) or 'none'}."
            raise TypeCheckError(
                f"{op_name} has no attribute {name}.{suggest_for_typo(name, declared)} {choices}"
            )
    values = {}
    for name, parameter in declared.items():
        if name not in given and parameter.default is Parameter.empty:
            raise TypeCheckError(f"{op_name} needs the attribute {name}.")
        value = freeze(given.get(name, parameter.default))
        try:
            values[name] = _convert(value, parameter.annotation)
        except (ValueError, OverflowError):
            raise TypeCheckError(
                f"{op_name}: expected {_describe(parameter.annotation)} for {name}, "
                f"found {value!r:.80}."
            ) from None
    return Attrs(values)


_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "a string",
    NoneType: "None",
}


def _convert(value: Any, kind: Any) -> Any:
    """Return `value` in the one form that the annotation `kind` names, or raise ValueError."""
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for member in members:
            try:
                return _convert(value, member)
            except ValueError:
                continue
    elif origin is tuple:
        any_length = members[-1] is ...
        if not isinstance(value, tuple):  # `axis=1` means [1], and `strides=2` means [2, 2].
            value = (value,) * (1 if any_length else len(members))
        if any_length or len(value) == len(members):
            return tuple([_convert(item, members[0]) for item in value])
    elif origin is Literal:
        if value in members:
            return value
    elif kind not in _NAMES or type(value) is kind:
        return value
    elif type(value) is int and (kind is float or (kind is bool and value in (0, 1))):
        return kind(value)
    raise ValueError


def _describe(kind: Any) -> str:
    origin, members = get_origin(kind), get_args(kind)
    if origin is tuple:
        count = "" if members[-1] is ... else f"{len(members)} "
        return f"a list of {count}{'whole numbers' if members[0] is int else 'values'}"
    if origin is Literal:
        return f"one of {', '.join(map(repr, members))}"
    return " or ".join(map(_describe, members)) if members else _NAMES[kind]
