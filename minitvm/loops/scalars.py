"""Scalar expressions: formulas for one number, such as `A[i, k] * B[k, j]`.

Python's operators build them. As in `ir/nodes.py` a node never changes, but here equal nodes are
made only once: `A[i] + 1 is A[i] + 1`. So a value that is used twice is one node, and is computed
once. Compare nodes with `is`, because `==` builds a comparison.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from minitvm.arrays import as_dtype
from minitvm.errors import Error, TypeCheckError, plural

INDEX = "index"
"""The dtype of a loop's variable. Like a Python int, it takes on the dtype of what it meets."""

ScalarLike: TypeAlias = "Scalar | float"
Method: TypeAlias = "Callable[[Scalar, ScalarLike], Scalar]"


def _forward(op: str) -> Method:
    return lambda self, other: apply(op, self, other)


def _backward(op: str) -> Method:
    return lambda self, other: apply(op, other, self)


def refuse_numpy(formula: object, *_: object, **__: object) -> NoReturn:
    """Answer NumPy, `math` or a list, when it asks a formula or a tensor for its value."""
    raise Error(
        f"`{formula}` has no value until the loops run, so NumPy and Python cannot use it. Write "
        "loops.exp, log, sqrt, tanh, erf, maximum, minimum, where or cast, on an element such as "
        "A[i]. For a mean, write (a + b) / 2, or loops.sum(A[k], axis=k) / n. To read an array or "
        "a list, make it an input with loops.placeholder."
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scalar:
    """The base of every node. `args` are its children, and `variables` all the `Var`s below it.

    `tensors.py` adds the node `Load`, and `printer.py` gives nodes their `repr`.
    """

    dtype: str
    args: tuple[Scalar, ...] = ()
    variables: frozenset[Var] = field(init=False)

    def __post_init__(self) -> None:
        found = [{self}] if isinstance(self, Var) else [arg.variables for arg in self.args]
        object.__setattr__(self, "variables", frozenset().union(*found))

    @property
    def label(self) -> object:
        """What tells this node from another of its class, dtype and children."""
        return id(self)

    __add__, __radd__ = _forward("+"), _backward("+")
    __sub__, __rsub__ = _forward("-"), _backward("-")
    __mul__, __rmul__ = _forward("*"), _backward("*")
    __truediv__, __rtruediv__ = _forward("/"), _backward("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _backward("//")
    __mod__, __rmod__ = _forward("%"), _backward("%")
    __pow__, __rpow__ = _forward("power"), _backward("power")
    __and__, __or__, __rshift__ = _forward("&"), _forward("|"), _forward(">>")
    __lt__, __le__, __gt__, __ge__ = _forward("<"), _forward("<="), _forward(">"), _forward(">=")
    __eq__, __ne__ = _forward("=="), _forward("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __array_priority__ = 1  # This makes NumPy leave `np.float32(2) * x` to us.
    __array__ = __float__ = __index__ = refuse_numpy

    def __neg__(self) -> Scalar:
        return self * -1 if kind(self.dtype) == "f" else 0 - self  # A float's 0 - 0 is not -0.

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __bool__(self) -> NoReturn:
        raise Error(
            f"`{self}` has no value until the loops run, so Python cannot decide on it. Write "
            "loops.if_then_else for `if`, & and | for `and` and `or`, and loops.maximum for `max`."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Var(Scalar):
    """A loop's variable, which counts from 0 to `extent - 1`. Each one made is a new one."""

    name: str
    extent: int
    dtype: str = field(default=INDEX, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Const(Scalar):
    """A number."""

    value: Any

    @property
    def label(self) -> object:
        return repr(self.value)  # As text, -0.0 differs from 0.0, and NaN is like NaN.


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Scalar):
    """One of the `OPERATIONS`, or a "cast", "where" or "if_then_else", of `args`."""

    op: str

    @property
    def label(self) -> object:
        return self.op


@dataclass(frozen=True, eq=False, repr=False)
class Require(Scalar):
    """`args[1]`, if the condition `args[0]` holds. If not, the kernel stops with the `message`."""

    message: str

    @property
    def label(self) -> object:
        return self.message


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Scalar):
    """`args[0]` at every value of the `axes`, combined by "+" or by "maximum"."""

    op: str
    axes: tuple[Var, ...]

    @property
    def label(self) -> object:
        return self.op, *map(id, self.axes)


_made: WeakValueDictionary[tuple[object, ...], Scalar] = WeakValueDictionary()


def shared(node: Scalar) -> Scalar:
    """Return the equal of a node, if one has been made before, and otherwise the node itself."""
    return _made.setdefault((type(node), node.dtype, node.label, *map(id, node.args)), node)


COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPERATIONS = {
    **dict.fromkeys(["*", "maximum", "minimum", *COMPARISONS], (2, "biuf")),
    **dict.fromkeys(["+", "-", "/"], (2, "iuf")),  # On integers, "/" rounds towards zero,
    **dict.fromkeys(["//", "%", ">>"], (2, "iu")),  # and these round down, as Python's do.
    **dict.fromkeys(["&", "|"], (2, "biu")),
    **dict.fromkeys(["exp", "log", "sqrt", "tanh", "erf", "sin", "cos"], (1, "f")),
    "abs": (1, "iuf"),
    "power": (2, "f"),
    # Only passes bring in the rest.
    "multiply_add": (3, "f"),  # `a * b + c`, which may be rounded once and not twice.
    "prefetch": (1, "biuf"),  # Its operand, with a hint to the CPU.
    "copysign": (2, "f"),
    "from_bits": (1, "i"),  # The float that has the bits of an int32 or an int64.
}
"""Each operation's number of operands, and their kinds of dtype: bool, int, unsigned or float."""


@cache
def kind(dtype: str) -> str:
    """Return NumPy's letter for a kind of dtype."""
    return "i" if dtype == INDEX else np.dtype(dtype).kind


@cache
def bits(dtype: str) -> int:
    """Return the width of a value in a register."""
    return {"bool": 1, INDEX: 64}.get(dtype) or np.dtype(dtype).itemsize * 8


@cache
def limits(dtype: str) -> tuple[Any, Any]:
    """Return the least and the greatest value of a dtype."""
    if kind(dtype) in "bf":
        return (False, True) if dtype == "bool" else (-np.inf, np.inf)
    info = np.iinfo("int64" if dtype == INDEX else dtype)
    return int(info.min), int(info.max)


def const(value: Any, dtype: str = INDEX) -> Scalar:
    """Make a constant, which has to be a value of the dtype. A float is rounded to one."""
    dtype = INDEX if str(dtype) == INDEX else as_dtype(dtype)
    low, high = limits(dtype)
    if kind(dtype) == "f":
        with np.errstate(over="ignore"):
            return shared(Const(np.dtype(dtype).type(value), dtype=dtype))
    if not low <= value <= high or value != int(value):
        raise TypeCheckError(f"{value} is not a value of the dtype {dtype}.")
    return shared(Const(bool(value) if dtype == "bool" else int(value), dtype=dtype))


def convert(value: Scalar, dtype: str) -> Scalar:
    """Convert a value to a dtype, as NumPy's `astype` does."""
    return value if value.dtype == dtype else shared(Apply("cast", dtype=dtype, args=(value,)))


def unify(*operands: object) -> tuple[Scalar, ...]:
    """Give operands one dtype. Indices and Python's numbers adapt, and nothing else does."""
    for operand in operands:
        if not isinstance(operand, Scalar | Real | np.bool_):
            raise TypeCheckError(
                f"Expected a number, or one element such as A[i], found {operand!r:.60}."
            )
    dtypes = sorted({x.dtype for x in operands if isinstance(x, Scalar)} - {INDEX})
    if len(dtypes) > 1:
        raise TypeCheckError(f"Cannot mix {' and '.join(dtypes)}. Convert one with loops.cast.")
    if dtypes:
        dtype = dtypes[0]
    elif all(isinstance(x, bool | np.bool_) for x in operands):
        dtype = "bool"
    else:
        dtype = INDEX if all(isinstance(x, Scalar | Integral) for x in operands) else "float32"
    return tuple(convert(x, dtype) if isinstance(x, Scalar) else const(x, dtype) for x in operands)


def apply(op: str, *operands: object) -> Scalar:
    """Check an operation's operands, and make its node."""
    count, kinds = OPERATIONS.get(op, (None, ""))
    if len(operands) != count:
        raise TypeCheckError(f"There is no operation `{op}` of {plural(len(operands), 'operand')}.")
    args = unify(*operands)
    dtype, last = args[0].dtype, args[-1]
    if dtype == INDEX and op == "/":
        raise TypeCheckError("To divide an index, write //, or loops.cast it to a float first.")
    if kind(dtype) not in kinds or (op == "from_bits" and bits(dtype) < 32):
        raise TypeCheckError(f"`{op}` does not take the dtype {dtype}. Convert it with loops.cast.")
    if op == ">>" and not (isinstance(last, Const) and 0 <= last.value < bits(dtype)):
        raise TypeCheckError(
            f"Expected a shift by a number from 0 to {bits(dtype) - 1}, found {last}."
        )
    dtype = "bool" if op in COMPARISONS else f"float{bits(dtype)}" if op == "from_bits" else dtype
    return shared(Apply(op, dtype=dtype, args=args))
