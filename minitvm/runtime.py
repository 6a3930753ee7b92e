"""What the two executors share: taking the user's inputs, and checking values against types."""

from collections.abc import Mapping, Sequence
from typing import Any

from minitvm.arrays import as_array
from minitvm.errors import MAX_CALL_DEPTH, EvaluationError, plural, suggest
from minitvm.ir import TensorType, TupleType, Type, Var
from minitvm.ir.types import compatible
from minitvm.ops.apply import Value, type_of

ENDLESS = (
    f"Calls nest past the limit of {MAX_CALL_DEPTH:,}. Expected the recursion to reach a branch "
    "that ends it."
)


def take_inputs(
    params: Sequence[Var], args: Sequence[Any], inputs: Mapping[str, Any] | None
) -> list[Value]:
    """Match arguments, given by position and then by name, with the parameters of `main`."""
    names = [param.name_hint for param in params]
    listing = ", ".join([f"%{name}" for name in names[:8]] + ["..."] * (len(names) > 8))
    if len(args) > len(params):
        expected = plural(len(params), "input")
        raise EvaluationError(f"@main({listing}): expected {expected}, found {len(args)}.")
    named = dict(inputs or {})
    unknown = named.keys() - set(names[len(args) :])
    for name in sorted(unknown, key=str):
        if name in names:
            raise EvaluationError(f"The input %{name} is given both by position and by name.")
        raise EvaluationError(f"@main({listing}) has no input {name!r}.{suggest(str(name), names)}")
    values = list(args)
    for param in params[len(args) :]:
        if param.name_hint not in named:
            raise EvaluationError(
                f"@main({listing}): expected a value for %{param.name_hint}: "
                f"{param.type_annotation}, found none."
            )
        values.append(named.pop(param.name_hint))
    return [
        convert_input(value, param.type_annotation, f"the input %{param.name_hint}")
        for param, value in zip(params, values, strict=True)
    ]


def take_param(param: Var, values: Mapping[str, Any]) -> Value:
    """Fetch the value of a parameter that was fixed when compiling."""
    name = param.name_hint
    return convert_input(values[name], param.type_annotation, f"params[{name!r}]")


def convert_input(value: Any, wanted: Type | None, role: str) -> Value:
    """Make an input a value. Python's numbers take the dtype wanted, and an array keeps its own."""
    if isinstance(wanted, TupleType):
        if not isinstance(value, tuple | list) or len(value) != len(wanted.fields):
            raise EvaluationError(f"Expected {wanted} as {role}, found {value!r:.60}.")
        return tuple(
            [convert_input(*pair, role) for pair in zip(value, wanted.fields, strict=True)]
        )
    array = as_array(value, wanted.dtype) if isinstance(wanted, TensorType) else None
    if array is None:
        raise EvaluationError(f"Expected {wanted} as {role}, found {value!r:.60}.")
    check_value(array, wanted, role)
    return array


def check_value(value: Value, wanted: Type | None, role: str) -> None:
    """Check a value against an annotation. Inference leaves this to us wherever there is a `?`."""
    if isinstance(wanted, TupleType):
        for field, field_type in zip(value, wanted.fields, strict=True):
            check_value(field, field_type, role)
    elif isinstance(wanted, TensorType) and not compatible(wanted, type_of(value)):
        raise EvaluationError(f"Expected {wanted} as {role}, found {type_of(value)}.")
