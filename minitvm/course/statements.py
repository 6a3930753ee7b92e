"""Read a cell's Python without running it, to see which names each statement sets."""

import ast
import functools
import re
import warnings
from collections.abc import Collection, Iterator
from typing import NamedTuple

from minitvm.lessons.checker.cells import names_defined

_SCOPES = (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)
_MUTATORS = ("append", "clear", "extend", "insert", "pop", "remove", "update")
_TIMING = re.compile(r"(?m)^%%?time\b *")  # A magic that changes nothing about the code after it.


class Statement(NamedTuple):
    """A statement at the top level of a cell. Its `code` is the same however it was laid out.

    `x = 1` defines `x`, while `x += 1` and `x.append(1)` change it. `r = lesson.check(Fold)` has
    `("check", "Fold")` among its `calls`, and `print(lesson.check(Fold))` `only_calls` `"check"`.
    For `def f(x): return a.b(x)`, `hands_on` is `"a.b"`.
    """

    code: str
    defines: frozenset[str]
    changes: frozenset[str] = frozenset()
    calls: tuple[tuple[str, str], ...] = ()
    only_calls: str = ""
    hands_on: str = ""

    def sets(self, name: str) -> bool:
        """Tell whether it defines or changes a name."""
        return name in self.defines or name in self.changes

    def passes_to(self, functions: Collection[str]) -> list[str]:
        """List what it gives to any of these functions."""
        return [argument for name, argument in self.calls if name in functions]

    def imports(self, module: str) -> bool:
        """Tell whether it imports a module, in any of the usual ways."""
        last = re.escape(module.rpartition(".")[2])
        return bool(re.search(rf"(?m)^(from|import) .*\b{last}\b", self.code))


@functools.cache  # Most cells are the same in every student's copy.
def statements(cell: str) -> list[Statement]:
    """Split a cell. One that is not plain Python, with a magic or a syntax error, stays whole."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return [_describe(node) for node in ast.parse(_TIMING.sub("", cell)).body]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [Statement(cell, frozenset(names_defined(cell)))]


def _describe(statement: ast.stmt) -> Statement:
    written, read, changed = set(), set(), set()
    for node in _outside_scopes(statement):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                written.add(name)
            case ast.alias(name, asname):
                written.add(asname or name)
            case ast.Name(name) | ast.AugAssign(ast.Name(name)):
                read.add(name)
            case ast.Attribute(ast.Name(name), attribute) if attribute in _MUTATORS:
                changed.add(name)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                changed.add(re.split(r"\W", ast.unparse(node))[0])
    return Statement(
        ast.unparse(statement),
        defines=frozenset(written - read),
        changes=frozenset(changed | written & read),
        calls=tuple(filter(None, map(_call, _outside_scopes(statement)))),
        only_calls=_only_calls(statement),
        hands_on=_hands_on(statement),
    )


def _outside_scopes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree, but not into the parts that have names of their own."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _outside_scopes(child)


def _call(node: ast.AST) -> tuple[str, str] | None:
    """Return the function's name and the argument, for a call that has just one."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), args, keywords):
            arguments = [*args, *(keyword.value for keyword in keywords)]
            return (name, ast.unparse(arguments[0])) if len(arguments) == 1 else None
    return None


def _only_calls(statement: ast.stmt) -> str:
    """Name the function, if all that this does is to call it, or to print what it returns."""
    match statement:
        case ast.Expr(ast.Call(ast.Name("print" | "display"), [argument])):
            return _only_calls(ast.Expr(argument))
        case ast.Expr(value) if call := _call(value):
            return call[0]
    return ""


def _hands_on(node: ast.AST | None) -> str:
    """Name what a definition gets its result from, if it is a single expression."""
    match node:
        case ast.ClassDef(bases=[base], body=[ast.Pass() | ast.Expr(ast.Constant())]):
            return _hands_on(base)
        case ast.FunctionDef(body=body) | ast.ClassDef(body=body):
            steps = body[1:] if ast.get_docstring(node) else body
            return _hands_on(steps[0]) if len(steps) == 1 else ""
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
            return dotted
        case ast.Call(func=inner) | ast.Lambda(body=inner):
            return _hands_on(inner)
        case ast.Assign() | ast.Return() | ast.Expr() | ast.Attribute() | ast.Subscript():
            return _hands_on(node.value)
    return ""
