"""Plant small changes in the printed solutions, one at a time, and list those that still pass.

Read each survivor. Either it is another right answer, or the exercise needs a case that fails it.
A `Pin` is left out: whatever catches all its faulty versions is right.
"""

import argparse
import ast
import copy
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from answers import answer_from, notebook_of

from minitvm.lessons import Exercise, exercises
from minitvm.lessons.checker import Pin, search
from minitvm.lessons.checker.attempt import attempt

OTHER_OPERATORS: dict[type, list[type]] = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.Eq],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.Eq],
    ast.Eq: [ast.NotEq, ast.LtE, ast.GtE],
    ast.NotEq: [ast.Eq, ast.Lt, ast.Gt],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.Div: [ast.FloorDiv],
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.BitOr: [ast.BitAnd],
    ast.BitAnd: [ast.BitOr],
}
OTHER_NAMES = {"min": "max", "max": "min", "any": "all", "all": "any", "float": "int"}
UNREAD_FIELDS = ("annotation", "returns", "decorator_list", "cause")
"""Parts of the code whose changes no check could notice."""


class Mutant(NamedTuple):
    """A solution with one change, and a line that says which."""

    source: str
    change: str


def replacements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what a slip might have put in a node's place."""
    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Name(id=name, ctx=ast.Load()) if name in OTHER_NAMES:
            yield ast.Name(OTHER_NAMES[name], ast.Load())
        case ast.Compare(ops=ops):
            for i, op in enumerate(ops):
                for other in OTHER_OPERATORS[type(op)]:
                    yield _changed(node, ops=[*ops[:i], other(), *ops[i + 1 :]])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (_changed(node, op=other()) for other in OTHER_OPERATORS.get(type(op), []))
        case ast.If() | ast.IfExp():
            yield from (_changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.comprehension(ifs=[_, *_]):
            yield _changed(node, ifs=[])
        case ast.Call(args=[first, second, *rest]):
            yield _changed(node, args=[second, first, *rest])
    yield from _omissions(node)


def _omissions(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node with some part of it forgotten."""
    match node:
        case ast.Expr(value=ast.Constant()):  # A docstring.
            pass
        case ast.Expr() | ast.Assign() | ast.AugAssign() | ast.Raise() | ast.FunctionDef():
            yield ast.Pass()
        case ast.Break() | ast.Continue() | ast.Return():
            yield ast.Pass()
        case ast.For(body=body):
            yield _changed(node, body=[*body, ast.Break()])
        case ast.BoolOp(values=values):
            yield from values
        case ast.BinOp(left=left, right=right):
            yield from (left, right)
        case ast.UnaryOp(operand=inner) | ast.Call(args=[inner]):
            yield inner
        case ast.Call(args=[first, _, *_] as args):
            yield from (first, _changed(node, args=args[:-1]))
        case ast.Tuple(elts=items, ctx=ast.Load()) | ast.List(elts=items) | ast.Set(elts=items):
            yield from (_changed(node, elts=items[:i] + items[i + 1 :]) for i in range(len(items)))


def _changed(node: ast.AST, **fields: object) -> ast.AST:
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def _with_one_change(node: ast.AST) -> Iterator[ast.AST]:
    """Yield copies of a tree, in each of which one node has been replaced."""
    yield from replacements(node)
    if isinstance(node, ast.Raise):  # The wording of an error is the learner's own affair.
        return
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.AST) and field not in UNREAD_FIELDS:
            yield from (_changed(node, **{field: new}) for new in _with_one_change(value))
        elif isinstance(value, list) and field not in UNREAD_FIELDS:
            for i, item in enumerate(value):
                for new in _with_one_change(item) if isinstance(item, ast.AST) else ():
                    yield _changed(node, **{field: [*value[:i], new, *value[i + 1 :]]})


def mutants(source: str) -> list[Mutant]:
    """List the different programs that are one small change away from this one."""
    tree = ast.parse(source)
    original = ast.unparse(tree)
    texts = dict.fromkeys(ast.unparse(changed) for changed in _with_one_change(tree))
    return [Mutant(text, _first_difference(original, text)) for text in texts if text != original]


def _first_difference(old: str, new: str) -> str:
    pairs = zip([*old.splitlines(), ""], [*new.splitlines(), ""], strict=False)
    before, after = next((a.strip(), b.strip()) for a, b in pairs if a != b)
    return f"- {before}\n+ {after}"


def passes(exercise: Exercise, source: str) -> bool:
    """Tell whether this code, in the answer cell's place, earns a ✓."""
    notebook_of(exercise.id).names_before(exercise.id)  # The earlier cells run outside the budget.
    answer = attempt(partial(answer_from, exercise.id, source), exercise.steps).result
    with patch.object(search, "SHRINKING_SECONDS", 0):  # Nobody reads these reports.
        return exercise(answer).passed


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="exercise ids or lessons; default: all")
    names, known = parser.parse_args(argv).names, exercises()
    if unknown := set(names) - set(known) - {each.lesson for each in known.values()}:
        parser.error(f"there is no exercise or lesson called {', '.join(sorted(unknown))}")
    for id, exercise in known.items():
        if isinstance(exercise, Pin) or (names and not {id, exercise.lesson} & set(names)):
            continue
        planted = mutants(notebook_of(id).solution(id))
        survivors = [mutant for mutant in planted if passes(exercise, mutant.source)]
        print(f"{id}: {len(survivors)} of {len(planted)} changes still pass", flush=True)
        for mutant in survivors:
            print(mutant.change, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
