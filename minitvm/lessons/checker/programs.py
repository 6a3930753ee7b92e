"""What many judges ask of a program."""

from collections.abc import Callable
from typing import Any

from minitvm.debug.values import random_inputs, same_value
from minitvm.interpreter import evaluate
from minitvm.ir import Call, Expr, IRModule, post_order
from minitvm.ir.analysis import scope_fault
from minitvm.lessons.checker.judging import require

TRIALS = 3
"""Sets of random inputs. One alone may be all negative, or never take some branch."""


def calls_in(program: IRModule | Expr) -> list[Call]:
    """List a program's calls, each once, in post-order."""
    roots = program.values() if isinstance(program, IRModule) else [program]
    return [node for root in roots for node in post_order(root) if isinstance(node, Call)]


def require_well_formed(expr: Expr) -> None:
    """Fail, and name the variable, if the rules of scope are broken."""
    if fault := scope_fault(expr):
        var, problem = fault
        require(False, f"`%{var.name_hint}` {problem}.", program=expr)


def require_same_value(original: IRModule, run: Callable[..., Any], **evidence: Any) -> None:
    """Fail unless `run(*inputs)` gives what the interpreter makes of the original program."""
    for seed in range(TRIALS):
        inputs = random_inputs(original, seed)
        expected, actual = evaluate(original, *inputs), run(*inputs)
        require(
            same_value(expected, actual),
            "The program's value has changed.",
            **evidence,
            run_on=dict(zip(original["main"].params, inputs, strict=True)),
            expected=expected,
            actual=actual,
        )
