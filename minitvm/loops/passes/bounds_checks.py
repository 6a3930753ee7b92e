"""Making sure that machine code stays inside its arrays. This is always the last pass.

Most indices are proved to be in range, and cost nothing. Any other is tested as the code runs:

    B[i] = A[i + 1]    =>    B[i] = A[require(i + 1 < 5, i + 1, "A[i + 1] is out of range: ...")]
"""

from functools import reduce
from operator import and_

from minitvm.loops import traversal
from minitvm.loops.bounds import Bounds
from minitvm.loops.formulas import require, unchecked
from minitvm.loops.kernel import Kernel
from minitvm.loops.passes.rewriting import rewrite
from minitvm.loops.scalars import Scalar
from minitvm.loops.statements import Store
from minitvm.loops.tensors import Load, Tensor


def check_bounds(kernel: Kernel) -> Kernel:
    """Put a bounds check on each index that is not proved to be in range."""
    return rewrite(kernel, _checked_access)


def _checked_access(node: object, bounds: Bounds) -> Scalar | Store | None:
    match node:
        case Load(tensor, args=indices):
            return tensor.at(_checked_indices(tensor, indices, bounds))
        case Store(tensor, indices, value):
            return Store(tensor, _checked_indices(tensor, indices, bounds), value)
    return None


def _checked_indices(tensor: Tensor, at: tuple[Scalar, ...], bounds: Bounds) -> tuple[Scalar, ...]:
    def checked(index: Scalar, extent: int) -> Scalar:
        low, high = bounds.of(index)
        if low >= 0 and high < extent:
            return index
        doubts = [index >= 0] * (low < 0) + [index < extent] * (high >= extent)
        element = traversal.rewrite(tensor.at(at), lambda _, node: unchecked(node))
        message = f"{element} is out of range: it has the shape {tensor.shape}."
        return require(reduce(and_, doubts), index, message)

    return tuple(map(checked, at, tensor.shape))
