"""Nested tuples of tensors, arrays or types, such as a kernel's arguments and results may be."""

from collections.abc import Callable
from typing import Any, TypeAlias

from minitvm.ir import TensorType, TupleType, Type

Tensors: TypeAlias = Any
"""A tensor, or a tuple of them."""


def type_of(value: Tensors) -> Type:
    """Return the Relay type of a tensor, or of a tuple."""
    if isinstance(value, tuple):
        return TupleType(map(type_of, value))
    return TensorType(value.shape, value.dtype)


def leaves(tree: Any) -> list[Any]:
    """List the tensors, arrays or tensor types in nested tuples."""
    parts = tree.fields if isinstance(tree, TupleType) else tree
    return [x for part in parts for x in leaves(part)] if isinstance(parts, tuple) else [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to each tensor in nested tuples."""
    return tuple(mapped(function, x) for x in tree) if isinstance(tree, tuple) else function(tree)
