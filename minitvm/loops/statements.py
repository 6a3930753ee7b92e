"""Statements: the loops that `lower` makes, and that the printer and `llvm.py` read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from minitvm.loops.scalars import Scalar, Var
from minitvm.loops.tensors import Tensor

Kind: TypeAlias = Literal["range", "unrolled", "vectorized", "parallel"]
"""How a loop runs as machine code. Its meaning is the same in each case."""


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
    """The loops that fill one tensor, and the other tensors that they read."""

    tensor: Tensor
    reads: tuple[Tensor, ...]
    body: Block


def walk(block: Block) -> Iterator[Statement]:
    """Go through every statement in a block, however deep."""
    for statement in block:
        yield statement
        if isinstance(statement, For | If):
            yield from walk(statement.body)
