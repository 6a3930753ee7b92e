"""The nodes that a program is made of.

    Var, GlobalVar, Constant    %x, @main, 2f        the leaves
    Call                        add(%x, 2f)          of an Op such as `add`, or of a function
    Function, Let, If           fn, let, if
    Tuple, TupleGetItem         (%x, %y), %t.0

A node never changes (`frozen=True`), and is equal only to itself (`eq=False`). Two nodes may hold
the same child, so a program is a directed acyclic graph (DAG) and not a tree: a shared node is
computed once. Read `visitor.py` next.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minitvm.arrays import Array, Dim
from minitvm.errors import TypeCheckError, plural
from minitvm.forks import cached_property
from minitvm.ir.attrs import NO_ATTRS, Attrs, complete, python_signature
from minitvm.ir.conveniences import HOOKS, Conveniences, require, set_field
from minitvm.ir.patterns import Pattern
from minitvm.ir.types import TensorType, Type


def _arithmetic(name: str, *, swap: bool = False) -> Callable[..., Call]:
    """Make a method such as `__add__`, which calls the operator of that name."""
    return lambda *operands: HOOKS[name](*(operands[::-1] if swap else operands))


class Expr(Conveniences):
    """The base of every node."""

    __slots__ = ()

    def children(self) -> tuple[Expr, ...]:
        """Return the nodes that this one holds, in the order in which they are computed."""
        return ()

    def with_children(self, children: Sequence[Any]) -> Expr:
        """Return a node like this one that holds other children, given in the same order."""
        return self

    def __call__(self, *args: Expr) -> Call:
        return Call(self, args)

    def __getitem__(self, index: int) -> TupleGetItem:
        return TupleGetItem(self, index)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swap=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", swap=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", swap=True)
    __neg__ = _arithmetic("negative")


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Var(Expr):
    """A local variable. The name is only a hint for printing: two `Var("x")` are two variables."""

    name_hint: str
    type_annotation: Type | None = None

    def __post_init__(self) -> None:
        require(str, "a variable's name", [self.name_hint])
        if self.type_annotation is not None:
            require(Type, "a variable's annotation", [self.type_annotation])


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class GlobalVar(Expr):
    """A reference, by name, to one of the module's functions."""

    name_hint: str


@dataclass(frozen=True, eq=False, repr=False, slots=True, init=False)
class Constant(Expr):
    """A tensor whose value is known. It holds a read-only copy of `data`."""

    data: Array

    def __init__(self, data: ArrayLike) -> None:
        array = np.asarray(data)
        kind = TensorType(array.shape, array.dtype.name)
        set_field(self, "data", array.astype(kind.dtype, order="C"))
        self.data.flags.writeable = False


@dataclass(frozen=True, eq=False, repr=False, slots=True, init=False)
class Call(Expr):
    """A call of `op`, which is an operator or any expression whose value is a function."""

    op: Expr
    args: tuple[Expr, ...]
    attrs: Attrs

    def __init__(
        self, op: Expr, args: Iterable[Expr], attrs: Mapping[str, Any] | None = None
    ) -> None:
        set_field(self, "op", op)
        set_field(self, "args", tuple(args))
        require(Expr, "a call's callee or argument", (op, *self.args))
        if isinstance(op, Op):
            set_field(self, "attrs", op.complete(attrs or {}))
        else:
            set_field(self, "attrs", Attrs(attrs) if attrs else NO_ATTRS)

    def children(self) -> tuple[Expr, ...]:
        return (self.op, *self.args)

    def with_children(self, children: Sequence[Any]) -> Call:
        return Call(children[0], children[1:], self.attrs)


@dataclass(frozen=True, eq=False, repr=False, slots=True, init=False)
class Function(Expr):
    """A function. It is a value like any other, and may use the variables around it."""

    params: tuple[Var, ...]
    body: Expr
    ret_type: Type | None
    attrs: Attrs

    def __init__(
        self,
        params: Iterable[Var],
        body: Expr,
        ret_type: Type | None = None,
        *,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        set_field(self, "params", tuple(params))
        set_field(self, "body", body)
        set_field(self, "ret_type", ret_type)
        set_field(self, "attrs", Attrs(attrs) if attrs else NO_ATTRS)
        require(Var, "a function's parameter", self.params)
        require(Expr, "a function's body", [body])
        if ret_type is not None:
            require(Type, "a function's return type", [ret_type])

    @property
    def is_primitive(self) -> bool:
        """Whether this is a fused group of operators, marked `Primitive=1`: one kernel."""
        return bool(self.attrs.get("Primitive"))

    def children(self) -> tuple[Expr, ...]:
        return (*self.params, self.body)

    def with_children(self, children: Sequence[Any]) -> Function:
        return Function(children[:-1], children[-1], self.ret_type, attrs=self.attrs)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Let(Expr):
    """Compute `value`, then `body` with `var` bound to it. A function may use its own `var`."""

    var: Var
    value: Expr
    body: Expr

    def __post_init__(self) -> None:
        require(Var, "a let's variable", [self.var])
        require(Expr, "a let's value or body", [self.value, self.body])

    def children(self) -> tuple[Expr, ...]:
        return (self.value, self.var, self.body)

    def with_children(self, children: Sequence[Any]) -> Let:
        value, var, body = children
        return Let(var, value, body)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class If(Expr):
    """Compute `cond`, a scalar bool, and then one of the branches."""

    cond: Expr
    true_branch: Expr
    false_branch: Expr

    def __post_init__(self) -> None:
        require(Expr, "an if's condition or branch", self.children())

    def children(self) -> tuple[Expr, ...]:
        return (self.cond, self.true_branch, self.false_branch)

    def with_children(self, children: Sequence[Any]) -> If:
        return If(*children)


@dataclass(frozen=True, eq=False, repr=False, slots=True, init=False)
class Tuple(Expr):
    """Several values as one."""

    fields: tuple[Expr, ...]

    def __init__(self, fields: Iterable[Expr]) -> None:
        set_field(self, "fields", tuple(fields))
        require(Expr, "a tuple's field", self.fields)

    def children(self) -> tuple[Expr, ...]:
        return self.fields

    def with_children(self, children: Sequence[Any]) -> Tuple:
        return Tuple(children)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class TupleGetItem(Expr):
    """One field of a tuple. `expr[0]` builds one."""

    tuple_value: Expr
    index: int

    def __post_init__(self) -> None:
        require(Expr, "the tuple to take a field of", [self.tuple_value])
        require(int, "a field's index", [self.index])
        if self.index < 0:
            raise TypeCheckError(f"A tuple's fields count from 0, found {self.index}.")

    def children(self) -> tuple[Expr, ...]:
        return (self.tuple_value,)

    def with_children(self, children: Sequence[Any]) -> TupleGetItem:
        return TupleGetItem(children[0], self.index)


@dataclass(frozen=True, eq=False, repr=False)
class Op(Expr):
    """An operator, such as `add`. Calling it builds a `Call`.

    `rule` takes the arguments' types and returns the result's, or raises `TypeCheckError`.
    `kernel` takes arrays and returns the result. Both get the attributes as keywords, and the
    rule's signature declares the operator's inputs and attributes.
    `always_printed` names the attributes that TVM's parser needs even at their defaults.

    An operator is a node, and so is the same as no other. A copy with another kernel is another
    operator, even though it has the same `name`, which is only for text.
    """

    name: str
    rule: Callable[..., Type]
    kernel: Callable[..., Any]
    pattern: Pattern = Pattern.OPAQUE
    always_printed: tuple[str, ...] = field(default=(), kw_only=True)
    doc: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        # These two are what `help` and Shift-Tab show.
        signature = python_signature(self.rule)
        set_field(self, "__signature__", signature)
        set_field(
            self, "__doc__", f"{self.name}{signature}\n\n{inspect.cleandoc(self.doc)}".strip()
        )

    @cached_property
    def inputs(self) -> dict[str, inspect.Parameter]:
        """The rule's positional parameters."""
        parameters = inspect.signature(self.rule, eval_str=True).parameters
        return {n: p for n, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD}

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        """The rule's keyword-only parameters."""
        parameters = inspect.signature(self.rule, eval_str=True).parameters
        return {n: p for n, p in parameters.items() if p.kind == p.KEYWORD_ONLY}

    @cached_property
    def defaults(self) -> Attrs:
        """The value of each attribute that a call may leave out."""
        return Attrs({n: p.default for n, p in self.attributes.items() if p.default is not p.empty})

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        """Check a call's attributes, and fill in the defaults."""
        return complete(self.name, self.attributes, attrs) if self.attributes or attrs else NO_ATTRS

    def __call__(self, *args: Any, **keywords: Any) -> Call:
        """Build a call as Relay's builders do: inputs, then attributes, by position or by name."""
        names = [*self.inputs, *self.attributes]
        given = dict(zip(names, args, strict=False)) | keywords
        if len(given) < len(args) + len(keywords) or not given.keys() >= self.inputs.keys():
            raise TypeCheckError(
                f"{self.name} takes ({', '.join(names)}), each once. Found "
                f"{plural(len(args), 'argument')} and the keywords ({', '.join(keywords)})."
            )
        inputs = [given.pop(name) for name in self.inputs]
        return Call(self, [Tuple(x) if isinstance(x, list | tuple) else x for x in inputs], given)


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Iterable[Dim] | None = None,
    dtype: str | None = None,
) -> Var:
    """Make a variable. A shape alone means float32, and a dtype alone means a scalar."""
    if isinstance(type_annotation, str):
        type_annotation = TensorType((), type_annotation)
    if shape is None and dtype is None:
        return Var(name_hint, type_annotation)
    if type_annotation is not None:
        raise TypeCheckError(f"Give %{name_hint} a type or a shape and dtype, but not both.")
    return Var(name_hint, TensorType(() if shape is None else shape, dtype or "float32"))


def const(value: ArrayLike, dtype: str | None = None) -> Constant:
    """Make a constant. As in Relay, Python's numbers become int32 and float32."""
    try:
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = {"i": "int32", "f": "float32"}.get(np.asarray(value).dtype.kind)
        return Constant(np.asarray(value, dtype))
    except (ValueError, TypeError, OverflowError) as error:
        raise TypeCheckError(f"Cannot make a constant of {value!r:.80}: {error}") from None
