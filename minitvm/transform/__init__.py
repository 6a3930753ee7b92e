"""The passes, one a file. Each returns a new module, and leaves its input as it was."""

from minitvm.transform.a_normal_form import ToANormalForm
from minitvm.transform.base import Pass, Sequential, as_pass
from minitvm.transform.common_subexpr import EliminateCommonSubexpr
from minitvm.transform.dead_code import DeadCodeElimination
from minitvm.transform.fold_constant import FoldConstant
from minitvm.transform.fold_scale_axis import FoldScaleAxis
from minitvm.transform.fuse_ops import FuseOps
from minitvm.transform.inline_primitives import InlinePrimitives
from minitvm.transform.lambda_lift import LambdaLift
from minitvm.transform.narrow_weights import KeepWeightsNarrow
from minitvm.transform.simplify_expr import SimplifyExpr
from minitvm.transform.simplify_inference import SimplifyInference, SimplifyInferenceSafely
from minitvm.transform.unused_functions import RemoveUnusedFunctions

__all__ = [
    "DeadCodeElimination", "EliminateCommonSubexpr", "FoldConstant", "FoldScaleAxis", "FuseOps",
    "InlinePrimitives", "KeepWeightsNarrow", "LambdaLift", "Pass", "RemoveUnusedFunctions",
    "Sequential", "SimplifyExpr", "SimplifyInference", "SimplifyInferenceSafely", "ToANormalForm",
    "as_pass",
]  # fmt: skip
