"""What a formula can use beside Python's operators."""

from collections.abc import Callable, Sequence

from minitvm.errors import TypeCheckError
from minitvm.loops.scalars import (
    INDEX,
    Apply,
    Reduce,
    Require,
    Scalar,
    ScalarLike,
    Var,
    apply,
    convert,
    shared,
    unify,
)
from minitvm.loops.tensors import check_dtype


def sum(term: ScalarLike, axis: Var | Sequence[Var]) -> Scalar:
    """Add up `term` for every value of a `reduce_axis`, or of several. A sum of nothing is 0."""
    return _reduce("+", term, axis)


def max(term: ScalarLike, axis: Var | Sequence[Var]) -> Scalar:
    """Take the largest `term` along a `reduce_axis`. Of nothing, it is the dtype's least value."""
    return _reduce("maximum", term, axis)


def _reduce(op: str, term: ScalarLike, axis: Var | Sequence[Var]) -> Scalar:
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    if not all(isinstance(each, Var) for each in axes) or len(set(axes)) < len(axes):
        advice = " For the larger of two values, write loops.maximum." * (op == "maximum")
        raise TypeCheckError(
            f"Expected a reduce_axis, or a list of different ones, found {axis}.{advice}"
        )
    [value] = unify(term)
    value = convert(value, "int64") if value.dtype == INDEX else value
    dtype = apply(op, value, value).dtype
    return shared(Reduce(op, axes, dtype=dtype, args=(value,))) if axes else value


def if_then_else(condition: Scalar | bool, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Compute one side only, so the other may be a read that would be out of range."""
    return choose("if_then_else", condition, then, otherwise)


def where(condition: Scalar | bool, then: ScalarLike, otherwise: ScalarLike) -> Scalar:
    """Compute both sides, and keep one. That needs no branch."""
    return choose("where", condition, then, otherwise)


def choose(op: str, condition: Scalar | bool, *sides: ScalarLike) -> Scalar:
    """Make a "where" or an "if_then_else"."""
    values = unify(*sides)
    return shared(Apply(op, dtype=values[0].dtype, args=(_condition(op, condition), *values)))


def require(condition: Scalar, value: Scalar, message: str) -> Scalar:
    """Give a value where a condition holds. Where it does not, the kernel stops with an error."""
    args = (_condition("require", condition), value)
    return shared(Require(str(message), dtype=value.dtype, args=args))


def unchecked(node: Scalar) -> Scalar:
    """Take a value out of the `require` round it, if it has one."""
    return node.args[1] if isinstance(node, Require) else node


def _condition(op: str, condition: Scalar | bool) -> Scalar:
    [test] = unify(condition)
    if test.dtype != "bool":
        raise TypeCheckError(f"Expected a comparison as the condition of {op}, found {test}.")
    return test


def cast(value: ScalarLike, dtype: str) -> Scalar:
    """Convert a value to another dtype. A float becomes an integer by dropping its fraction."""
    return convert(unify(value)[0], check_dtype(dtype))


def maximum(a: ScalarLike, b: ScalarLike) -> Scalar:
    """The larger of two values, or NaN if either is."""
    return apply("maximum", a, b)


def minimum(a: ScalarLike, b: ScalarLike) -> Scalar:
    """The smaller of two values, or NaN if either is."""
    return apply("minimum", a, b)


def power(base: ScalarLike, exponent: ScalarLike) -> Scalar:
    """One float to the power of another."""
    return apply("power", base, exponent)


def _function_of_a_float(op: str) -> Callable[[ScalarLike], Scalar]:
    return lambda x: apply(op, x)


exp, log, sqrt, tanh, erf = map(_function_of_a_float, ["exp", "log", "sqrt", "tanh", "erf"])
sin, cos = map(_function_of_a_float, ["sin", "cos"])
