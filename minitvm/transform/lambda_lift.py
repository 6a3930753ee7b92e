"""Lambda lifting."""

from functools import cache
from itertools import count

from minitvm.infer import infer_type
from minitvm.ir import Expr, Function, FuncType, GlobalVar, IRModule, Let, Var, free_vars, rewrite
from minitvm.ir.analysis import let_values
from minitvm.transform.base import Pass


class LambdaLift(Pass):
    """Makes each inner function a global one, unless it is primitive.

    One that uses variables from around it becomes a global, marked `Closure=1`, which takes those
    variables and returns the function.

                                          def @lifted0(%y, Closure=1) { fn (%p) { add(%p, %y) } }
        let %f = fn (%p) { add(%p, %y) };     =>     let %f = @lifted0(%y);
    """

    def run(self, mod: IRModule) -> IRModule:
        types = cache(lambda: infer_type(mod))
        names = (name for n in count() if (name := f"lifted{n}") not in mod)
        lifted: dict[str, Function] = {}

        def lift(old: Function, new: Function, itself: Expr | None) -> Expr:
            signature = types()[old]
            assert isinstance(signature, FuncType)
            free = free_vars(new)
            captured = [var for var in free if var is not itself]
            params = [Var(var.name_hint, types()[var]) for var in captured]
            name = GlobalVar(next(names))
            renamed: dict[Expr | None, Expr] = dict(zip(captured, params, strict=True))
            renamed[itself] = again = name(*params) if captured else name
            alias = None
            if isinstance(itself, Var) and itself in free and types()[itself] != signature:
                # It calls itself by a variable whose annotation differs, and that type has to stay.
                renamed[itself] = alias = Var(itself.name_hint, itself.type_annotation)
            body = rewrite(new.body, lambda old, new: renamed.get(old, new))
            if alias:
                body = Let(alias, again, body)
            result = Function(new.params, body, signature.ret_type, attrs=new.attrs)
            if captured:
                result = Function(params, result, signature, attrs={"Closure": 1})
            lifted[name.name_hint] = result
            return name(*captured) if captured else name

        def lift_inner(outer: Function) -> Function:
            variables = {value: var for var, value in let_values(outer).items()}
            staying = (outer, outer.body) if outer.attrs.get("Closure") else (outer,)

            def rule(old: Expr, new: Expr) -> Expr:
                if isinstance(old, Function) and not old.is_primitive and old not in staying:
                    assert isinstance(new, Function)
                    return lift(old, new, variables.get(old))
                return new

            return rewrite(outer, rule)

        functions = {name: lift_inner(function) for name, function in mod.items()}
        return IRModule(lifted | functions)
