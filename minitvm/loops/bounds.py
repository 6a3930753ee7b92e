"""Bounds: the least and the greatest value that an integer formula can take.

    >>> from minitvm.loops.scalars import Var
    >>> outer, inner = Var("outer", 3), Var("inner", 4)
    >>> Bounds().of(outer * 4 + inner)
    Range(low=0, high=11)
    >>> Bounds().assuming(outer * 4 + inner < 10).of(outer * 8 + inner * 2 + 1)
    Range(low=1, high=19)

They decide which guards can go, and which reads need no check. So a range may be too wide, which
costs a test that was not needed, but it must never be too narrow.
"""

import copy
from math import gcd
from typing import NamedTuple, Self

from minitvm.errors import Error, LimitError
from minitvm.loops.linear import Linear, linear_form
from minitvm.loops.scalars import INDEX, Apply, Const, Require, Scalar, Var, kind, limits
from minitvm.loops.traversal import post_order


class Range(NamedTuple):
    """The whole numbers from `low` to `high`, both included."""

    low: int
    high: int


class Bounds:
    """Finds ranges at one place in the loops, where `facts` are the conditions around it."""

    def __init__(self) -> None:
        self.facts: list[Linear] = []  # Each of these is known to be at least 0.
        self.forms: dict[Scalar, Linear] = {}  # The linear form of each node met so far.
        self.ranges: dict[Scalar, Range] = {}  # The range of each integer node met so far.

    def assuming(self, condition: Scalar, holds: bool = True) -> Self:
        """Return the bounds inside a branch, where a condition is known to hold, or to fail."""
        inside = copy.copy(self)
        inside.facts, inside.ranges = list(self.facts), {}
        pending = [condition]
        for part in pending:  # The list grows as we take `a & b` apart.
            if isinstance(part, Apply) and part.op == ("&" if holds else "|"):
                pending += part.args
            elif (margin := self.margin(part)) is not None:
                inside.facts.append(margin if holds else margin * -1 + -1)
        return inside

    def margin(self, condition: Scalar) -> Linear | None:
        """Restate a comparison of indices as a sum that is at least 0 just when it holds."""
        match condition:
            case Apply("<" | "<=" | ">" | ">=" as op, args=(a, b)) if a.dtype == INDEX:
                smaller, larger = (a, b) if op in ("<", "<=") else (b, a)
                return self.linear(larger) - self.linear(smaller) + (-1 if op in ("<", ">") else 0)
        return None

    def decide(self, condition: Scalar) -> bool | None:
        """Return True if a condition always holds here, False if it never does, and else None."""
        if (margin := self.margin(condition)) is None:
            return None
        low, high = self.of_sum(margin)
        return True if low >= 0 else False if high < 0 else None

    def linear(self, index: Scalar) -> Linear:
        """Write an index as a sum of multiples."""
        return linear_form(index, self.forms)

    def of(self, formula: Scalar) -> Range:
        """Return the range of an integer formula."""
        if kind(formula.dtype) not in "iu":
            raise Error(f"Only an integer has bounds, and `{formula}` is a {formula.dtype}.")
        for node in post_order(formula, done=self.ranges):
            if kind(node.dtype) in "iu":
                self.ranges[node] = self._find(node)
        return self.ranges[formula]

    def of_sum(self, form: Linear) -> Range:
        """Return the range of a sum, narrowed by each fact about some of its terms."""
        low, high = self._term_by_term(form)
        for fact in self.facts:
            for term in [*fact.terms.keys() & form.terms.keys()][:1]:
                # The sum is `times * fact + rest`, and `fact` is at least 0.
                times = form.terms[term] // fact.terms[term]
                if all(form.terms.get(t) == n * times for t, n in fact.terms.items()):
                    rest = self._term_by_term(form - fact * times)
                    low = max(low, rest.low) if times > 0 else low
                    high = min(high, rest.high) if times < 0 else high
        return Range(low, high)

    def _term_by_term(self, form: Linear) -> Range:
        low = high = form.offset
        for term, n in form.terms.items():
            ends = self.ranges.get(term) or self.of(term)
            low += n * (ends.low if n > 0 else ends.high)
            high += n * (ends.high if n > 0 else ends.low)
        return Range(low, high)

    def _find(self, node: Scalar) -> Range:
        """Return a node's range, when those of its children are known."""
        form, whole = self.linear(node), Range(*limits(node.dtype))
        if node in form.terms:
            self.ranges[node] = self._of_term(node) or whole
        low, high = self.of_sum(form)
        if whole.low <= low and high <= whole.high:
            return Range(low, high)
        if node.dtype == INDEX and not (isinstance(node, Apply) and node.op == "cast"):
            raise LimitError(f"The index {node} may be too large for 64 bits.")
        return whole  # It wraps round, and so may be anything.

    def _of_term(self, node: Scalar) -> Range | None:
        """Return the range of a node that is not a sum, or None if nothing is known of it."""
        match node, [self.ranges.get(arg) for arg in node.args]:
            case Var(_, extent), _:
                return Range(0, extent - 1)
            case Const(value), _:
                return Range(value, value)
            case (Apply("cast"), [Range() as a]) | (Require(), [_, Range() as a]):
                return a
            case Apply("*"), [Range() as a, Range() as b]:
                corners = [x * y for x in a for y in b]
                return Range(min(corners), max(corners))
            case Apply("maximum" | "minimum" as op), [Range() as a, Range() as b]:
                return Range(*map(max if op == "maximum" else min, a, b))
            case Apply("where" | "if_then_else"), [_, Range() as a, Range() as b]:
                return Range(min(a.low, b.low), max(a.high, b.high))
            case Apply("//"), [Range() as a, Range() as b] if b.low > 0:
                corners = [x // y for x in a for y in b]
                return Range(min(corners), max(corners))
            case Apply("%", args=(dividend, Const(modulus))), _ if modulus > 0:
                form = self.linear(dividend)
                return self.remainder(gcd(*form.terms.values()), form.offset, modulus)
            case Apply(), [Range() as a, *others] if node.dtype == INDEX:
                # What is left (`//`, `%`, `>>`, `&`, `|`, `abs`) cannot outgrow its operands' bits.
                largest = max(abs(end) for ends in [a, *others] if ends for end in ends)
                return Range(-(2 ** largest.bit_length()), 2 ** largest.bit_length())
        return None

    def remainder(self, a: int, b: int, m: int) -> Range:
        """Return the range of `(a * i + b) % m`, whatever the whole number `i` may be.

        Adding `a` and taking off `m` both move by multiples of their greatest common divisor. So
        `(4 * i + 3) % 6` moves in twos, and takes only the values 1, 3 and 5.
        """
        step = gcd(a, m)
        return Range(b % step, m - step + b % step)
