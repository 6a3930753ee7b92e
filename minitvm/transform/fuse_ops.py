"""Operator fusion: grouping calls so that each group can be one kernel."""

from collections.abc import Mapping

from minitvm.infer import infer_type
from minitvm.ir import Call, Constant, Expr, Function, IRModule, Op, Type, Var, rewrite
from minitvm.transform.base import Pass
from minitvm.transform.fusion_groups import find_groups


class FuseOps(Pass):
    """Puts each call of an operator into a group, and each group into a primitive function.

                                           %1 = fn (%p0, %p1, Primitive=1) {
        %0 = nn.dense(%x, %w);                %0 = nn.dense(%p0, %p1);
        nn.relu(%0)                  =>       nn.relu(%0)
                                           };
                                           %1(%x, %w)

    A real compiler makes one loop nest of each, so that `%0` need never be stored in memory.
    `fusion_groups.py` has the rules.
    """

    def run(self, mod: IRModule) -> IRModule:
        types = infer_type(mod)
        return IRModule({n: f if f.is_primitive else _fuse(f, types) for n, f in mod.items()})


def _fuse(function: Function, types: Mapping[Expr, Type]) -> Function:
    groups = {members[-1]: members for members in find_groups(function, types)}
    replaced: dict[Expr, Expr] = {}

    def wrap(old: Expr, new: Expr) -> Expr:
        if old in groups:
            primitive, inputs = _primitive(groups[old], types)
            new = Call(primitive, [replaced[node] for node in inputs])
        replaced[old] = new
        return new

    return rewrite(function, wrap)


def _primitive(members: list[Expr], types: Mapping[Expr, Type]) -> tuple[Function, list[Expr]]:
    """Copy a group into a function. Return it, with the outside nodes that it has to be given."""
    params: dict[Expr, Var] = {}
    inside: dict[Expr, Expr] = {}
    for member in members:
        for child in member.children():
            # A scalar constant stays inside, where it can be part of an instruction.
            is_scalar = isinstance(child, Constant) and not child.data.shape
            if child not in inside and not isinstance(child, Op) and not is_scalar:
                inside[child] = params[child] = Var(f"p{len(params)}", types[child])
        inside[member] = member.with_children([inside.get(c, c) for c in member.children()])
    last = members[-1]
    return Function(params.values(), inside[last], types[last], attrs={"Primitive": 1}), [*params]
