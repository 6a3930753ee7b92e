"""The stages of the hunt's compiler, in order. Reading this file spoils the hunt: all are right."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

import minitvm as mt
from minitvm.ir.analysis import let_values
from minitvm.ir.traversal import calls, use_counts
from minitvm.ir.types import is_static
from minitvm.text.parser import Parser
from minitvm.text.scalars import read_number


class ReadText(Parser):
    """Parses Relay text. A scalar constant is its digits, and then a suffix for its dtype."""

    def scalar(self, parts: list[Any]) -> mt.Constant:
        text = parts[0].text
        if text in ("True", "False"):
            return mt.const(text == "True")
        dtype = read_number(text)[1]
        suffix = "".join(re.findall(r"[fiu]\d*$", text))
        digits = text.removesuffix(suffix)
        return mt.const(float(digits) if "float" in dtype else int(digits), dtype)


class InlineCalls(mt.transform.Pass):
    """Replaces a call of a global with a copy of its body, if that only calls operators."""

    def run_on(self, function: mt.Function, mod: mt.IRModule) -> mt.Function:
        copier = mt.ExprMutator()  # It swaps any node in its memo for what the memo says.

        def inline(old: mt.Expr, new: mt.Expr) -> mt.Expr:
            if isinstance(new, mt.Call) and isinstance(new.op, mt.GlobalVar):
                callee = mod[new.op]
                simple = mt.Call | mt.Op | mt.Var | mt.Constant
                if all(isinstance(node, simple) for node in mt.post_order(callee.body)):
                    copier.memo_map = dict(zip(callee.params, new.args, strict=True))
                    return copier.visit(callee.body)
            return new

        return mt.rewrite(function, inline)


class SkipArguments(mt.transform.Pass):
    """Passes zeros for an argument that a global does not need, to save computing it."""

    def run_on(self, function: mt.Function, mod: mt.IRModule) -> mt.Function:
        def skip(old: mt.Expr, new: mt.Expr) -> mt.Expr:
            if not (isinstance(new, mt.Call) and isinstance(new.op, mt.GlobalVar)):
                return new
            callee, args = mod[new.op], list(new.args)
            nodes = mt.post_order(callee.body)
            needed = {node for node in nodes if isinstance(node, mt.Var)}
            for i, param in enumerate(callee.params):
                wanted = param.type_annotation
                if param not in needed and isinstance(wanted, mt.TensorType) and is_static(wanted):
                    args[i] = mt.zeros(wanted.shape, wanted.dtype)
            return mt.Call(new.op, args, new.attrs)

        return mt.rewrite(function, skip)


class DropRelus(mt.transform.Pass):
    """Removes an `nn.relu` whose argument cannot be negative."""

    def run_on(self, function: mt.Function, mod: mt.IRModule) -> mt.Function:
        never_negative: set[mt.Expr] = set()
        rules: dict[mt.Expr, Any] = {mt.minimum: all, mt.maximum: any}

        def drop(old: mt.Expr, new: mt.Expr) -> mt.Expr:
            if isinstance(new, mt.Call):
                op, known = new.op, [arg in never_negative for arg in new.args]
                if op is mt.nn.relu and known[0]:
                    return new.args[0]
                if op in (mt.nn.relu, mt.exp, mt.sigmoid) or (op in rules and rules[op](known)):
                    never_negative.add(new)
            return new

        return mt.rewrite(function, drop)


class DropReductions(mt.transform.Pass):
    """Removes a `sum`, `mean` or `max` that keeps its axes and has one element to combine."""

    def run_on(self, function: mt.Function, mod: mt.IRModule) -> mt.Function:
        types: Any = mt.infer_type(mod)

        def drop(old: Any, new: Any) -> Any:
            if calls(old, mt.sum, mt.mean, mt.max) and old.attrs.keepdims:
                shape, axes = types[old.args[0]].shape, old.attrs.axis
                extents = {shape[axis] for axis in axes or ()}
                if axes and not old.attrs.exclude and extents <= {1}:
                    return new.args[0]
            return new

        return mt.rewrite(function, drop)


class MergeCalls(mt.transform.EliminateCommonSubexpr):
    """Merges calls of one operator that have the same arguments and equal attributes."""

    def same_attrs(self, a: Any, b: Any) -> bool:
        return all(self.equal(a[name], b[name]) for name in a)

    def equal(self, a: Any, b: Any) -> bool:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return len(a) == len(b) and all(map(self.equal, a, b))
        return bool(a == b)


def bias_add(data: Any, bias: Any, *, axis: int) -> Any:
    """The kernel of `nn.bias_add`: add a vector along one axis of a tensor."""
    if axis < 0:
        axis += data.ndim
    shape = [len(bias) if i == axis else 1 for i in range(data.ndim)]
    return data + bias.reshape(shape)


def softmax(data: Any, *, axis: int) -> Any:
    """The kernel of `nn.softmax`: exponentials, scaled to add up to 1 along one axis."""
    # The shift cancels in the division, and keeps `exp` from overflowing.
    shift = np.max(data, axis, keepdims=True, initial=-np.inf)
    weights = np.exp(data - shift)
    return weights / np.sum(weights, axis, keepdims=True)


class AssignRegisters(mt.vm.Compiler):
    """Makes bytecode. A call takes over its first argument's register if nothing else needs it."""

    def compile_function(self, name: str, source: mt.Function, params: Any) -> mt.vm.VMFunction:
        uses = use_counts(source)  # The `let` that binds a variable counts as one use of it.
        self.spare: set[mt.Expr] = {n for n in uses if isinstance(n, mt.Call) and uses[n] == 1}
        for var, value in let_values(source).items():
            if uses[var] == 2 and value in self.spare:
                self.spare.add(var)
        return super().compile_function(name, source, params)

    def compile_value(self, node: mt.Expr) -> int:
        dst = super().compile_value(node)
        if isinstance(node, mt.Call) and node.args and node.args[0] in self.spare:
            dst = self.register_of(node.args[0])
            instruction: Any = self.code.pop()
            self.emit(replace(instruction, dst=dst))
        return dst
