"""Statements: the loops that `lower` makes, the passes rewrite and the renderer reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, TypeAlias, get_args

from minitvm.errors import LimitError
from minitvm.loops.scalars import Scalar, Var
from minitvm.loops.tensors import Tensor, loads

Kind: TypeAlias = Literal["range", "unrolled", "vectorized", "parallel"]
"""How a loop runs as machine code. Its meaning is the same in each case."""

KINDS = get_args(Kind)

WIDEST_VECTOR = 64
"""Lanes in one of LLVM's vectors. A longer vectorized loop is cut into several."""


@dataclass(frozen=True, eq=False)
class For:
    """Run `body` for each value of `var`."""

    var: Var
    kind: Kind
    body: Block


@dataclass(frozen=True, eq=False)
class If:
    """Run `body` if the condition holds."""

    condition: Scalar
    body: Block


@dataclass(frozen=True, eq=False)
class Store:
    """`tensor[indices] = value`."""

    tensor: Tensor
    indices: tuple[Scalar, ...]
    value: Scalar


@dataclass(frozen=True, eq=False)
class Allocate:
    """Set aside a small array for the rest of this block. It holds nothing until it is written."""

    tensor: Tensor


Statement: TypeAlias = For | If | Store | Allocate
Block: TypeAlias = list[Statement]


@dataclass(frozen=True, eq=False)
class Stage:
    """The loops that fill one tensor."""

    tensor: Tensor
    body: Block

    @property
    def reads(self) -> tuple[Tensor, ...]:
        """The arrays that it takes from outside: inputs, and the tensors of earlier stages."""
        formulas: list[Scalar] = []
        own = {self.tensor}
        for statement in walk(self.body):
            match statement:
                case If(condition):
                    formulas.append(condition)
                case Store(_, indices, value):
                    formulas += [*indices, value]
                case Allocate(tensor):
                    own.add(tensor)
        read = dict.fromkeys(load.tensor for formula in formulas for load in loads(formula))
        return tuple(tensor for tensor in read if tensor not in own)


def walk(block: Block) -> Iterator[Statement]:
    """Go through every statement in a block, however deep."""
    for statement in block:
        yield statement
        if isinstance(statement, For | If):
            yield from walk(statement.body)


def check_steps(variables: Sequence[Var], limit: int, what: str, owner: str) -> None:
    """Refuse some loops, one inside another, that would take too many steps together."""
    if (steps := prod(var.extent or 1 for var in variables)) > limit:
        raise LimitError(
            f"The {what} {[var.name for var in variables]} of {owner} would "
            f"take {steps:,} steps, which is past the limit of {limit:,}."
        )
