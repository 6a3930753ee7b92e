"""The two things done with an operator: find a call's type, and compute its value."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from minitvm.arrays import check_size
from minitvm.errors import Error, EvaluationError, LimitError, TypeCheckError, plural
from minitvm.ir import Op, TensorType, TupleType, Type
from minitvm.ops.placeholder import Placeholder

Value: TypeAlias = Any
"""What a running program computes: an array, a closure, or a tuple of values."""


class TensorLimitError(EvaluationError):
    """An operator would make a tensor that is past the size limit."""


def type_of(value: Value) -> Type:
    """Return the type of an array, or of a tuple of them."""
    if isinstance(value, tuple):
        return TupleType([type_of(field) for field in value])
    return _tensor_type(value.shape, value.dtype)


@lru_cache(1024)  # Every call asks several times, and NumPy is slow to name a dtype.
def _tensor_type(shape: tuple[int, ...], dtype: np.dtype[Any]) -> TensorType:
    return TensorType(shape, dtype.name)


def call_type(op: Op, args: Sequence[Type], attrs: Mapping[str, Any]) -> Type:
    """Check the number and kinds of the arguments, then apply the operator's shape rule."""
    if isinstance(op, Placeholder):
        return op.rule()
    if len(args) != len(op.inputs):
        raise TypeCheckError(
            f"{op.name}: expected {plural(len(op.inputs), 'argument')} "
            f"({', '.join(op.inputs)}), found {len(args)}."
        )
    for arg, parameter in zip(args, op.inputs.values(), strict=True):
        kind = TupleType if parameter.annotation is TupleType else TensorType
        if not isinstance(arg, kind):
            expected = "a tuple" if kind is TupleType else "a tensor"
            raise TypeCheckError(
                f"{op.name}: expected {expected} as {parameter.name}, found {arg}."
            )
    try:
        result = op.rule(*args, **attrs)
    except TypeCheckError as error:
        raise TypeCheckError(f"{op.name}: {error.message}") from None
    if not isinstance(result, Type):
        raise TypeCheckError(f"{op.name}: expected a type from its shape rule, found {result!r}.")
    return result


def call_value(op: Op, args: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
    """Run an operator's kernel.

    The shape rule runs again first, on the real shapes. That is how `?` is checked, and it means
    that a kernel may trust its arguments.
    """
    if isinstance(op, Placeholder):
        return op.kernel()
    try:
        expected = call_type(op, [type_of(arg) for arg in args], attrs)
    except TypeCheckError as error:
        raise EvaluationError(error.message) from None
    try:
        for part in expected.fields if isinstance(expected, TupleType) else [expected]:
            if isinstance(part, TensorType):
                check_size(part.shape, part.dtype)
        with np.errstate(all="ignore"):  # Overflow and NaN are results, as in compiled code.
            result = op.kernel(*args, **attrs)
        several = isinstance(result, tuple | list)
        result = tuple(map(np.asarray, result)) if several else np.asarray(result)
        found = type_of(result)
    except LimitError as error:
        raise TensorLimitError(f"{op.name}: {error.message}") from None
    except Error as error:
        raise EvaluationError(f"{op.name}: {error.message}") from None
    except Exception as error:
        raise EvaluationError(f"{op.name}: its kernel raised {error!r}.") from error
    if found != expected:
        raise EvaluationError(
            f"{op.name}: its shape rule promised {expected}, but its kernel returned {found}."
        )
    return result
