"""Questions about variables: which are bound, which are free, and whether the rules are kept."""

from collections import Counter
from collections.abc import Iterator

from minitvm.ir.nodes import Expr, Function, Let, Var
from minitvm.ir.scopes import Scope, Scopes
from minitvm.ir.traversal import post_order


def binds(node: Expr) -> tuple[Var, ...]:
    """Return the variables that this very node binds."""
    if isinstance(node, Let):
        return (node.var,)
    return node.params if isinstance(node, Function) else ()


def let_values(expr: Expr) -> dict[Expr, Expr]:
    """Map the variable of each `let` to its value."""
    return {node.var: node.value for node in post_order(expr) if isinstance(node, Let)}


def free_vars(expr: Expr) -> list[Var]:
    """List the variables that are used outside any scope that binds them, in post-order."""
    return _free_vars(Scopes(expr))


def _free_vars(scopes: Scopes) -> list[Var]:
    # The whole expression may be a variable.
    free = {scopes.order[-1], *[var for var, _, _ in stray_uses(scopes)]}
    return [node for node in scopes.order if node in free and isinstance(node, Var)]


def stray_uses(scopes: Scopes) -> Iterator[tuple[Var, Expr, int]]:
    """Yield each use that no binder covers: the variable, its user, and which of its uses it is."""
    bound_in: dict[Var, list[Scope]] = {}
    for node, inner in scopes.opened.items():
        if isinstance(node, Let) and isinstance(node.value, Function):
            inner = inner + scopes.opened[node.value]  # The function may call itself.
        for var in binds(node):
            bound_in.setdefault(var, []).extend(inner)
    for node in scopes.order:
        for number, (child, scope) in enumerate(scopes.uses(node)):
            if isinstance(child, Var) and not any(map(scope.is_within, bound_in.get(child, ()))):
                yield child, node, number


def scope_fault(expr: Expr, *, closed: bool = False) -> tuple[Var, str] | None:
    """Return a variable that makes the expression ill formed, and what is wrong with it.

    With `closed`, as for a module's functions, a variable that nothing binds is a fault too.
    """
    scopes = Scopes(expr)
    binders = Counter([var for node in scopes.opened for var in binds(node)])
    for var, count in binders.items():
        if count > 1:
            return var, f"is bound {'twice' if count == 2 else f'{count} times'}"
    for var in _free_vars(scopes):
        if var in binders:
            return var, "is used outside the scope that binds it"
        if closed:
            return var, "is not bound by any let or function"
    return None


def well_formed(expr: Expr) -> bool:
    """Tell whether no variable is bound twice, or used outside the scope that binds it.

    A shared node counts once, and a variable that nothing binds is allowed.
    """
    return scope_fault(expr) is None
