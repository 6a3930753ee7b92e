"""Inlining of primitive functions."""

from functools import cache

from minitvm.infer import infer_type
from minitvm.ir import Call, Expr, Function, FuncType, GlobalVar, IRModule, Var, rewrite
from minitvm.ir.analysis import let_values
from minitvm.ir.traversal import is_primitive
from minitvm.transform.base import Pass
from minitvm.transform.dead_code import DeadCodeElimination


class InlinePrimitives(Pass):
    """Puts primitive functions and globals at their call sites, then removes dead code.

        let %f = fn (%p, Primitive=1) { exp(%p) };
        let %g = %f;                                   =>   fn (%p, Primitive=1) { exp(%p) }(%x)
        %g(%x)

    The VM's compiler can then see which kernel each call runs. A variable stays if its
    annotation gives the function another type, as one with a `?` may.
    """

    def run_on(self, function: Function, mod: IRModule) -> Function:
        values = let_values(function)
        # What each variable stands for, at the end of its chain of variables.
        targets: dict[Expr, Expr] = {}
        types = cache(lambda: infer_type(mod))

        def retypes(var: Var) -> bool:
            annotation = var.type_annotation
            return isinstance(annotation, FuncType) and annotation != types()[values[var]]

        def inline(old: Expr, new: Expr) -> Expr:
            if isinstance(old, Var) and old in values and not retypes(old):
                targets[old] = targets.get(values[old], values[old])
            elif isinstance(new, Call) and new.op in targets:
                callee = targets[new.op]
                if isinstance(callee, GlobalVar) or is_primitive(callee):
                    return Call(callee, new.args, new.attrs)
            return new

        return DeadCodeElimination().run_on(rewrite(function, inline), mod)
