"""Indices as sums of multiples, such as `16 * j_outer + 1 * j_inner + 3`.

In this form like terms cancel, and the multiple of a variable is its stride through memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from minitvm.loops.scalars import INDEX, Apply, Const, Scalar, const
from minitvm.loops.traversal import post_order


@dataclass(frozen=True)
class Linear:
    """`offset`, plus each of the `terms` times its number. A term is a variable, or as `i // 2`."""

    terms: dict[Scalar, int]
    offset: int = 0

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.offset + other)
        terms = self.terms | {t: self.terms.get(t, 0) + n for t, n in other.terms.items()}
        return Linear({term: n for term, n in terms.items() if n}, self.offset + other.offset)

    def __mul__(self, factor: int) -> Linear:
        terms = {term: n * factor for term, n in self.terms.items() if factor}
        return Linear(terms, self.offset * factor)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def take_multiples(self, of: int) -> tuple[Linear, Linear]:
        """Return `whole` and `rest`, such that this is `whole * of + rest`."""
        multiples = {term: n // of for term, n in self.terms.items() if n % of == 0}
        whole = Linear(multiples, self.offset // of)
        return whole, self - whole * of

    def formula(self) -> Scalar:
        """Write the sum out, with the largest multiples first."""
        total = None
        for term, n in sorted(self.terms.items(), key=lambda pair: -pair[1]):
            part = term if abs(n) == 1 else term * abs(n)
            if total is None and n < 0:  # As in `9 - i`, there is only the offset to start from.
                return self.offset - (self * -1 + self.offset).formula()
            total = part if total is None else total + part if n > 0 else total - part
        if total is None or not self.offset:
            return const(self.offset) if total is None else total
        return total + self.offset if self.offset > 0 else total - -self.offset


def linear_form(index: Scalar, forms: dict[Scalar, Linear]) -> Linear:
    """Write an index as a sum of multiples. `forms` remembers that of each node met so far."""
    for node in post_order(index, done=forms):
        args = [forms[arg] for arg in node.args]
        forms[node] = _from_children(node, args) if node.dtype == INDEX else Linear({node: 1})
    return forms[index]


def flat_index(shape: Sequence[int], indices: Sequence[Scalar]) -> Linear:
    """Count the elements before this one, in an array that lies in memory row by row."""
    place = Linear({})
    for index, extent in zip(indices, shape, strict=True):
        place = place * max(extent, 1) + linear_form(index, {})
    return place


def _from_children(node: Scalar, args: list[Linear]) -> Linear:
    match node, args:
        case Const(value), _:
            return Linear({}, value)
        case Apply("+"), [a, b]:
            return a + b
        case Apply("-"), [a, b]:
            return a - b
        case Apply("*"), [a, b] if not a.terms or not b.terms:
            return a * b.offset if a.terms else b * a.offset
    return Linear({node: 1})
