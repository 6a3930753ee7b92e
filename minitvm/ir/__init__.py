"""The intermediate representation (IR): what a program is, and the ways to walk over one."""

from minitvm.ir.analysis import free_vars, well_formed
from minitvm.ir.equality import structural_equal
from minitvm.ir.module import IRModule
from minitvm.ir.nodes import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Op,
    Tuple,
    TupleGetItem,
    Var,
    const,
    var,
)
from minitvm.ir.patterns import Pattern
from minitvm.ir.traversal import post_order, rewrite
from minitvm.ir.types import FuncType, TensorType, TupleType, Type
from minitvm.ir.visitor import ExprMutator, ExprVisitor

__all__ = [
    "Call", "Constant", "Expr", "ExprMutator", "ExprVisitor", "FuncType", "Function", "GlobalVar",
    "IRModule", "If", "Let", "Op", "Pattern", "TensorType", "Tuple", "TupleGetItem", "TupleType",
    "Type", "Var", "const", "free_vars", "post_order", "rewrite", "structural_equal", "var",
    "well_formed",
]  # fmt: skip
