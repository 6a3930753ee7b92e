"""Common subexpression elimination (CSE)."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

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
from minitvm.ir.attrs import NO_ATTRS, Attrs
from minitvm.ir.equality import attrs_key, constant_key
from minitvm.ir.scopes import Scopes
from minitvm.ir.traversal import op_name
from minitvm.ir.types import is_static
from minitvm.ops.registry import OPS
from minitvm.ops.rules import TooLarge, check_size
from minitvm.transform.base import Pass

Key = tuple[object, ...]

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

    def run_on(self, function: Function, mod: IRModule) -> Function:
        seen: dict[Key, Expr] = {}  # The calls met so far, as they were before the rewrite.
        rebuilt: dict[Expr, Expr] = {}  # What each of them is now.
        contents: dict[Expr, Key] = {}  # What to compare in place of a scalar or a tuple.
        distinct_attrs: dict[Key, list[Attrs]] = {}
        homes = cache(lambda: Scopes(function).home)
        types = cache(lambda: infer_type(mod))

        def identify(nodes: Iterable[Expr]) -> Key:
            # Keys that hold numbers instead of nodes cost the garbage collector nothing.
            return tuple([contents.get(node, id(node)) for node in nodes])

        def key_of(call: Call) -> Key:
            operands, attrs = identify(call.children()), call.attrs
            if type(self).same_attrs is EliminateCommonSubexpr.same_attrs:
                # Our own rule compares text, so the text can join the key and nothing is searched.
                return (*operands, None if attrs is NO_ATTRS else attrs_key(attrs))
            # A subclass has its own idea of equal attributes, so ask it about each earlier set.
            known = distinct_attrs.setdefault(operands, [])
            for number, earlier in enumerate(known):
                if self.same_attrs(earlier, attrs):
                    return (*operands, number)
            known.append(attrs)
            return (*operands, len(known) - 1)

        def safe(earlier: Expr, later: Expr) -> bool:
            # Merging calls from two branches moves the call out of both, so that it always runs.
            return homes()[later].is_within(homes()[earlier]) or not _may_fail(later, types())

        def merge(old: Expr, new: Expr) -> Expr:
            if isinstance(new, Call) and isinstance(new.op, Op) and new.args:
                key = key_of(new)
                if key in seen and safe(seen[key], old):
                    return rebuilt[seen[key]]
                seen[key], rebuilt[old] = old, new
            elif isinstance(new, Constant) and not new.data.shape:
                contents[new] = constant_key(new)
            elif isinstance(new, Tuple) and Tuple not in map(type, new.fields):
                contents[new] = identify(new.fields)
            return new

        return rewrite(function, merge)


def _may_fail(call: Expr, types: Mapping[Expr, Type]) -> bool:
    """Tell whether a well-typed call could raise."""
    op, *args = call.children()
    result = types[call]
    divides_integers = op_name(call) == "divide" and "float" not in str(result)
    checks_unknowns = not all(is_static(types[arg]) for arg in args)
    return op not in _DEPENDABLE or divides_integers or checks_unknowns or _too_large(result)


def _too_large(result: Type) -> bool:
    if not isinstance(result, TensorType):
        return isinstance(result, TupleType) and any(map(_too_large, result.fields))
    try:
        check_size(result.shape, result.dtype)
    except TooLarge:
        return True
    return False
