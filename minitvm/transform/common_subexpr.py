"""Common subexpression elimination (CSE)."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from minitvm.arrays import check_size
from minitvm.errors import LimitError
from minitvm.infer import infer_type
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    IRModule,
    Op,
    TensorType,
    Tuple,
    TupleType,
    Type,
    rewrite,
)
from minitvm.ir.equality import attrs_key, constant_key
from minitvm.ir.scopes import Scopes
from minitvm.ir.traversal import calls
from minitvm.ir.types import is_float, is_static
from minitvm.ops import divide, take
from minitvm.ops.registry import OPS
from minitvm.transform.base import Pass

# The operators whose failures can be foreseen from types. Those with a window pad their input,
# which may take it past the size limit. Of a placeholder or a user's operator we know nothing.
_DEPENDABLE = {op for op in OPS.values() if "padding" not in op.attributes}


class EliminateCommonSubexpr(Pass):
    """Merges calls of one operator that have equal attributes and the same arguments.

        %0 = exp(%x);
        %1 = exp(%x);      =>     %0 = exp(%x);
        add(%0, %1)               add(%0, %0)

    Scalar constants count as the same when their dtypes and bits are, and tuples when their
    fields are. As in TVM, a call with no arguments, such as `zeros`, is never merged.
    """

    def same_attrs(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        """Tell whether an earlier call's attributes, `a`, equal a later one's."""
        return attrs_key(a) == attrs_key(b)

    def key(self, call: Call) -> tuple[object, ...]:
        """Sum a call up, so that only the earlier calls with its key need to be looked at."""
        # A subclass may take attributes for equal that are written differently.
        overridden = type(self).same_attrs is not EliminateCommonSubexpr.same_attrs
        return call.op, *map(_identity, call.args), None if overridden else attrs_key(call.attrs)

    def run_on(self, function: Function, mod: IRModule) -> Function:
        # For each key, the calls met so far: each as it was, and as it is with merged arguments.
        earlier: dict[tuple[object, ...], list[tuple[Expr, Call]]] = {}
        homes = cache(lambda: Scopes(function).home)
        types = cache(lambda: infer_type(mod))

        def safe(first: Expr, second: Expr) -> bool:
            # Merging calls from two branches moves the call out of both, so that it always runs.
            return homes()[second].is_within(homes()[first]) or not _may_fail(second, types())

        def merge(old: Expr, new: Expr) -> Expr:
            if not (isinstance(new, Call) and isinstance(new.op, Op) and new.args):
                return new
            alike = earlier.setdefault(self.key(new), [])
            for was, call in reversed(alike):
                if self.same_attrs(call.attrs, new.attrs):
                    if safe(was, old):
                        return call
                    break  # Trying every earlier branch too would take quadratic time.
            alike.append((old, new))
            return new

        return rewrite(function, merge)


def _identity(arg: Expr) -> object:
    """Return what makes an argument the same as another. Most nodes are only themselves."""
    if isinstance(arg, Constant) and arg.data.ndim == 0:
        return constant_key(arg)
    if isinstance(arg, Tuple) and not any(isinstance(field, Tuple) for field in arg.fields):
        return tuple(map(_identity, arg.fields))
    return arg


def _may_fail(call: Expr, types: Mapping[Expr, Type]) -> bool:
    """Tell whether a well-typed call could raise."""
    op, *args = call.children()
    result = types[call]
    divides_integers = (
        op is divide and isinstance(result, TensorType) and not is_float(result.dtype)
    )
    checks_indices = calls(call, take) and call.attrs.mode == "fast"
    checks_unknowns = not all(is_static(types[arg]) for arg in args)
    checks_values = divides_integers or checks_indices
    return op not in _DEPENDABLE or checks_values or checks_unknowns or _too_large(result)


def _too_large(result: Type) -> bool:
    if not isinstance(result, TensorType):
        return isinstance(result, TupleType) and any(map(_too_large, result.fields))
    try:
        check_size(result.shape, result.dtype)
    except LimitError:
        return True
    return False
