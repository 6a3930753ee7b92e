"""Types: what is known about a value before the program runs. They are compared by value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from minitvm.arrays import Dim, Shape, as_dtype, as_shape, shape_text
from minitvm.errors import MAX_TYPE_NESTING, MAX_TYPE_PARTS, TypeCheckError


class Type:
    """The base of the three kinds of type. `str` gives Relay's spelling."""

    nesting = 0
    parts = 1

    def __repr__(self) -> str:
        return str(self)

    def _check_size(self, members: tuple[Type, ...]) -> None:
        """Refuse a type so large that comparing or printing it would not end in good time."""
        object.__setattr__(self, "nesting", 1 + max((t.nesting for t in members), default=0))
        object.__setattr__(self, "parts", 1 + sum(t.parts for t in members))
        if self.nesting > MAX_TYPE_NESTING or self.parts > MAX_TYPE_PARTS:
            raise TypeCheckError(
                f"This type is past the limit of {MAX_TYPE_NESTING} levels of nesting "
                f"and {MAX_TYPE_PARTS:,} parts."
            )


@dataclass(frozen=True, init=False, repr=False)
class TensorType(Type):
    """An array's shape and element type. A scalar has the shape `()`."""

    shape: Shape
    dtype: str

    def __init__(self, shape: Iterable[Dim], dtype: str = "float32") -> None:
        object.__setattr__(self, "shape", as_shape(shape))
        object.__setattr__(self, "dtype", as_dtype(dtype))

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __str__(self) -> str:
        return f"Tensor[{shape_text(self.shape)}, {self.dtype}]" if self.shape else self.dtype


@dataclass(frozen=True, init=False, repr=False)
class TupleType(Type):
    """The types of a tuple's fields."""

    fields: tuple[Type, ...]

    def __init__(self, fields: Iterable[Type]) -> None:
        object.__setattr__(self, "fields", tuple(fields))
        self._check_size(self.fields)

    def __str__(self) -> str:
        return tuple_text([str(field) for field in self.fields])


@dataclass(frozen=True, init=False, repr=False)
class FuncType(Type):
    """The types that a function takes, and the one that it returns."""

    arg_types: tuple[Type, ...]
    ret_type: Type

    def __init__(self, arg_types: Iterable[Type], ret_type: Type) -> None:
        object.__setattr__(self, "arg_types", tuple(arg_types))
        object.__setattr__(self, "ret_type", ret_type)
        self._check_size((*self.arg_types, ret_type))

    def __str__(self) -> str:
        return f"fn ({', '.join(map(str, self.arg_types))}) -> {self.ret_type}"


def tuple_text(fields: list[str]) -> str:
    """Spell a tuple. As in Python, a tuple of one needs a comma."""
    return f"({fields[0]},)" if len(fields) == 1 else f"({', '.join(fields)})"


def may_equal(a: Dim, b: Dim) -> bool:
    """Tell whether two extents can turn out to be the same."""
    return a is None or b is None or a == b


def compatible(a: Type, b: Type) -> bool:
    """Tell whether one value could have both types: whether they differ only where one has `?`."""
    match a, b:
        case TensorType(), TensorType():
            alike = a.dtype == b.dtype and a.rank == b.rank
            return alike and all(map(may_equal, a.shape, b.shape))
        case TupleType(these), TupleType(those):
            return len(these) == len(those) and all(map(compatible, these, those))
        case FuncType(these, this), FuncType(those, that):
            return compatible(TupleType([*these, this]), TupleType([*those, that]))
    return False


def holds_function(of: Type) -> bool:
    """Tell whether a type is that of a function, or of a tuple with one somewhere inside."""
    return (
        any(map(holds_function, of.fields))
        if isinstance(of, TupleType)
        else isinstance(of, FuncType)
    )


def is_float(dtype: str) -> bool:
    """Tell whether a dtype is one of the three floats."""
    return np.dtype(dtype).kind == "f"


def is_integer(dtype: str) -> bool:
    """Tell whether a dtype is a signed or an unsigned integer."""
    return np.dtype(dtype).kind in "iu"


def is_static(of: Type) -> bool:
    """Tell whether a type is free of `?`."""
    match of:
        case TupleType(fields):
            return all(map(is_static, fields))
        case FuncType(arg_types, ret_type):
            return all(map(is_static, (*arg_types, ret_type)))
    return isinstance(of, TensorType) and None not in of.shape
