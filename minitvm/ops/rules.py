"""The parts that shape rules are made of. A shape rule rejects as well as computes."""

from collections.abc import Iterable
from itertools import zip_longest

from minitvm.arrays import Dim, Shape, shape_text
from minitvm.errors import TypeCheckError
from minitvm.ir.types import TensorType, is_float, may_equal


def normalise_axis(axis: int, rank: int) -> int:
    """Check that an axis exists, and count it from the front."""
    if not -rank <= axis < rank:
        expected = f"Expected {-rank} to {rank - 1}." if rank else "A scalar has no axes."
        raise TypeCheckError(f"axis {axis} is out of range for rank {rank}. {expected}")
    return axis % rank


def normalise_axes(axes: tuple[int, ...], rank: int) -> list[int]:
    """Check that the axes exist and differ, and count them from the front."""
    result = [normalise_axis(axis, rank) for axis in axes]
    if len(set(result)) < len(result):
        raise TypeCheckError(f"expected each axis at most once, found {list(axes)} at rank {rank}.")
    return result


def product(dims: Iterable[Dim]) -> Dim:
    """Multiply extents. The result is `?` if any of them is."""
    result = 1
    for dim in dims:
        if dim is None:
            return None
        result *= dim
    return result


def broadcast(*shapes: Shape) -> Shape:
    """Combine shapes as NumPy does: aligned at the right, with 1 stretching to any extent."""
    result = []
    for dims in zip_longest(*map(reversed, shapes), fillvalue=1):
        fixed = set(dims) - {1, None}
        if len(fixed) > 1:
            raise TypeCheckError(
                f"cannot broadcast {' with '.join(map(shape_text, shapes))}. Expected extents that "
                f"are equal or 1, found {' and '.join(str(dim) for dim in dims if dim in fixed)}."
            )
        # Against a fixed n, a `?` can only be n or 1, and either gives n.
        result.append(fixed.pop() if fixed else None if None in dims else 1)
    return tuple(reversed(result))


def same_dtype(*operands: TensorType) -> str:
    """Return the operands' one dtype. Unlike NumPy, Relay promotes nothing."""
    for other in operands[1:]:
        if other.dtype != operands[0].dtype:
            raise TypeCheckError(
                f"expected operands of one dtype, found {operands[0].dtype} and {other.dtype}."
            )
    return operands[0].dtype


def require_float(data: TensorType) -> TensorType:
    """Pass on a tensor of floats, and reject any other."""
    if not is_float(data.dtype):
        raise TypeCheckError(f"expected a float dtype, found {data.dtype}.")
    return data


def require_number(data: TensorType) -> TensorType:
    """Pass on a tensor of numbers, and reject one of bools."""
    if data.dtype == "bool":
        raise TypeCheckError("expected an integer or float dtype, found bool.")
    return data


def require_shape(role: str, found: TensorType, expected: Shape) -> None:
    """Reject an operand that cannot have the expected shape."""
    if found.rank != len(expected) or not all(map(may_equal, found.shape, expected)):
        raise TypeCheckError(
            f"expected {role} of shape {shape_text(expected)}, found {shape_text(found.shape)}."
        )


def require_rank(role: str, found: TensorType, rank: int) -> None:
    """Reject an operand of another rank."""
    if found.rank != rank:
        raise TypeCheckError(
            f"expected {role} of rank {rank}, found shape {shape_text(found.shape)}."
        )
