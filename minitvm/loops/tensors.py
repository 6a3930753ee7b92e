"""Tensors. A placeholder stands for an input, and a compute says what one element is.

    C = compute((64, 48), lambda i, j: sum(A[i, k] * B[k, j], axis=k))

The function is called once, on variables. So what it returns is a formula, and not a number. It
says nothing of the order in which the elements are computed: that is a schedule's job.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, cast

import numpy as np

from minitvm.arrays import as_dtype, as_shape, check_size, shape_text
from minitvm.errors import TypeCheckError, plural
from minitvm.forks import cached_property
from minitvm.loops.scalars import (
    INDEX,
    Reduce,
    Scalar,
    ScalarLike,
    Var,
    convert,
    kind,
    refuse_numpy,
    shared,
    unify,
)
from minitvm.loops.traversal import post_order, reductions, substitute


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """An array. If it is computed, its element at the indices `axes` is the formula `body`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    axes: tuple[Var, ...] = ()
    body: Scalar | None = None

    def __getitem__(self, indices: Any) -> Scalar:
        indices = indices if isinstance(indices, tuple) else (indices,)
        if len(indices) != len(self.shape):
            expected = plural(len(self.shape), "number")
            raise TypeCheckError(f"Expected {expected} to index {self}, found {len(indices)}.")
        args = [unify(index)[0] for index in indices]
        for index in args:
            if kind(index.dtype) not in "iu":
                raise TypeCheckError(f"Expected an integer to index {self}, found {index.dtype}.")
        return self.at(tuple(convert(index, INDEX) for index in args))

    __iter__ = None  # Or else Python would iterate through `__getitem__`, for ever.
    __array__ = refuse_numpy

    def at(self, indices: tuple[Scalar, ...]) -> Scalar:
        """Return the formula for reading one element."""
        return shared(Load(self, dtype=self.dtype, args=indices))

    @cached_property
    def reduction(self) -> Reduce | None:
        """The sum or maximum in the body, if there is one."""
        return None if self.body is None else next(iter(reductions(self.body)), None)

    @cached_property
    def size_in_bytes(self) -> int:
        """How much memory it takes."""
        return prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def reduce_axes(self) -> tuple[Var, ...]:
        """The axes that the body's sum or maximum runs over."""
        return () if self.reduction is None else self.reduction.axes

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}{shape_text(self.shape)}"


@dataclass(frozen=True, eq=False, repr=False)
class Inlined(Tensor):
    """A compute that gives whoever reads it the formula itself."""

    def at(self, indices: tuple[Scalar, ...]) -> Scalar:
        assert self.body is not None
        return substitute(self.body, dict(zip(self.axes, indices, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class Load(Scalar):
    """The element of a tensor at the indices `args`."""

    tensor: Tensor

    @property
    def label(self) -> object:
        return self.tensor


def loads(formula: Scalar) -> list[Load]:
    """List the elements that a formula reads."""
    return [node for node in post_order(formula) if isinstance(node, Load)]


def check_dtype(dtype: str) -> str:
    """Pass on the name of a dtype that loops can work in, and reject any other."""
    if as_dtype(dtype) == "float16":
        raise TypeCheckError("Loops do not work in float16, which most CPUs cannot compute with.")
    return str(dtype)


def _check_shape(shape: Iterable[int]) -> tuple[int, ...]:
    extents = as_shape(shape)
    if None in extents:
        raise TypeCheckError(f"Loops need every extent to be known, found {shape_text(extents)}.")
    return cast(tuple[int, ...], extents)


def placeholder(shape: Iterable[int], dtype: str = "float32", name: str = "input") -> Tensor:
    """Make a tensor that stands for an input."""
    return Tensor(str(name), _check_shape(shape), check_dtype(dtype))


def reduce_axis(extent: int, name: str = "k") -> Var:
    """Make a variable for `sum` or `max` to run over, from 0 to `extent - 1`."""
    return Var(str(name), *_check_shape([extent]))


def compute(
    shape: Iterable[int],
    element: Callable[..., ScalarLike],
    name: str = "result",
    *,
    axes: Sequence[str] | None = None,
) -> Tensor:
    """Make a tensor whose element at `[i, j, ...]` is `element(i, j, ...)`.

    Its loops are named after the function's parameters, unless `axes` gives their names.
    """
    extents = _check_shape(shape)
    names = _parameter_names(element, len(extents), name) if axes is None else axes
    variables = tuple(Var(*pair) for pair in zip(names, extents, strict=True))
    [body] = unify(element(*variables))
    body = convert(body, "int64") if body.dtype == INDEX else body
    check_size(extents, body.dtype)
    _check_reductions(body, variables, name)
    return Tensor(str(name), extents, body.dtype, variables, body)


def _parameter_names(element: Callable[..., object], rank: int, name: str) -> list[str]:
    try:
        given = inspect.signature(element).bind(*range(rank)).arguments
    except TypeError:
        raise TypeCheckError(
            f"Expected a function of {plural(rank, 'argument')} for {name}, one for each axis."
        ) from None
    named = [parameter for parameter, axis in given.items() if isinstance(axis, int)]
    return named + [f"i{axis}" for axis in range(len(named), rank)]  # These go to a `*parameter`.


def _check_reductions(body: Scalar, axes: tuple[Var, ...], name: str) -> None:
    """Check that the body is one nest of loops, and that each variable in it has a loop."""
    found = reductions(body)
    if len(found) > 1 or len(found) != len(reductions(body, enter_branches=False)):
        raise TypeCheckError(
            f"{name} can hold one sum or max, and not on one side of an if_then_else. "
            "Make the inner one a compute of its own."
        )
    stray = set(body.variables)
    for reduction in found:
        if set(axes) & set(reduction.axes):
            raise TypeCheckError(f"{name} reduces over its own axis. Make a reduce_axis for that.")
        outside = substitute(body, {reduction: placeholder((), reduction.dtype)[()]})
        stray = (stray - set(reduction.axes)) | outside.variables
    for var in stray - set(axes):
        raise TypeCheckError(f"{name} uses {var.name} outside any sum or max over it.")
