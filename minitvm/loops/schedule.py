"""Schedules: the order in which a compute's elements are visited, and how each loop runs.

A schedule changes the speed, and never the result, but for the rounding of a reordered sum.
"""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import dropwhile
from math import prod
from numbers import Integral
from typing import Any

from minitvm.errors import (
    MAX_LANES,
    MAX_LOOPS,
    MAX_STEPS,
    MAX_TILE,
    MAX_UNROLL,
    Error,
    LimitError,
    suggest,
)
from minitvm.loops.scalars import Load, Scalar, Var
from minitvm.loops.statements import Kind
from minitvm.loops.tensors import Tensor
from minitvm.loops.traversal import loads, post_order, reductions, substitute


@dataclass(frozen=True, eq=False)
class Loop:
    """One loop of a schedule. If it `reduces`, all its steps add to the same elements."""

    var: Var
    reduces: bool
    kind: Kind = "range"


class Schedule:
    """The loops of one compute. At first there is one for each axis, with the reductions inside.

    Each step returns a new schedule. After `split("j", 16)`, for a `j` that counts to 40:

        loops    i, j_outer, j_inner, k           from the outermost to the innermost
        values   j: j_outer * 16 + j_inner        each axis of the compute, in terms of the loops
        guards   j_outer * 16 + j_inner < 40      since the two loops now count to 48
    """

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor) or tensor.body is None:
            raise Error(f"Expected the result of loops.compute to schedule, found {tensor!r:.60}.")
        self.tensor, self.body = tensor, tensor.body
        self.loops: list[Loop] = []
        self.values: dict[Scalar, Scalar] = {}
        self.guards: list[Scalar] = []
        self.packed: list[Tensor] = []
        for axis in (*tensor.axes, *tensor.reduce_axes):
            self.values[axis] = var = Var(unused_name(axis.name, self.names), axis.extent)
            self.loops.append(Loop(var, reduces=axis in set(tensor.reduce_axes)))
        self._check()

    @property
    def names(self) -> list[str]:
        """The names of the loops, from the outermost in."""
        return [loop.var.name for loop in self.loops]

    @property
    def inner(self) -> list[Loop]:
        """The outermost reduction's loop, and all those inside it."""
        return list(dropwhile(lambda loop: not loop.reduces, self.loops))

    @property
    def tile(self) -> list[Loop]:
        """The loops over the elements whose sums are under way at the same time."""
        return [loop for loop in self.inner if not loop.reduces]

    def split(self, name: str, factor: int) -> Schedule:
        """Make two loops of one: `NAME_inner` takes `factor` steps for each of `NAME_outer`."""
        loop = self._plain(name)
        if not isinstance(factor, Integral) or factor < 1:
            raise Error(f"Expected a whole number from 1 up to split {name} by, found {factor!r}.")
        extent, place = loop.var.extent, self.loops.index(loop)
        factor = min(int(factor), max(extent, 1))
        outer = Var(unused_name(f"{name}_outer", self.names), -(-extent // factor))
        inner = Var(unused_name(f"{name}_inner", self.names), factor)
        joined = {loop.var: outer * factor + inner}
        guards = self.guards + ([loop.var < extent] if extent % factor else [])
        halves = [replace(loop, var=outer), replace(loop, var=inner)]
        return self._with(
            loops=[*self.loops[:place], *halves, *self.loops[place + 1 :]],
            values={axis: substitute(value, joined) for axis, value in self.values.items()},
            guards=[substitute(guard, joined) for guard in guards],
        )

    def reorder(self, *names: str) -> Schedule:
        """Put the named loops in this order, outermost first. The others keep their places."""
        moved = [self._find(name) for name in names]
        if len(set(moved)) < len(moved):
            raise Error(f"Expected each loop at most once, found {', '.join(names)}.")
        in_order = iter(moved)
        return self._with(loops=[next(in_order) if loop in moved else loop for loop in self.loops])

    def vectorize(self, name: str) -> Schedule:
        """Do all the steps of the innermost loop at once, each in a lane of a vector."""
        return self._mark(name, "vectorized")

    def unroll(self, name: str) -> Schedule:
        """Write a loop's body out once for each step, so that its sums can stay in registers."""
        return self._mark(name, "unrolled")

    def parallel(self, name: str) -> Schedule:
        """Share a loop's steps among threads."""
        return self._mark(name, "parallel")

    def pack(self, tensor: Tensor | str) -> Schedule:
        """First copy a tensor, or the one of this name, into the order in which it is read."""
        read = {load.tensor: None for load in loads(self.body)}
        found = [each for each in read if each is tensor or each.name == str(tensor)]
        if not found:
            raise Error(f"Cannot pack {tensor!r:.60}: {self.tensor.name} reads only {list(read)}.")
        schedule = self._with(packed=[*self.packed, *found])
        always = set(post_order(self.body, enter_branches=False))
        if any(load not in always or reductions(load) for load in schedule.packed_reads):
            raise Error(f"Cannot pack {found[0].name}: it is read in an if_then_else, or at a sum.")
        return schedule

    @property
    def packed_reads(self) -> list[Load]:
        """The reads that are to come from a packed copy."""
        return [load for load in loads(self.body) if load.tensor in self.packed]

    def __repr__(self) -> str:
        loops = [f"{x.var.name} in {x.kind}({x.var.extent})" for x in self.loops]
        packed = [f"{tensor.name} packed" for tensor in self.packed]
        return f"Schedule of {self.tensor.name}: {', '.join(loops + packed)}"

    def _find(self, name: str) -> Loop:
        if not isinstance(name, str) or name not in self.names:
            raise Error(
                f"{self.tensor.name} has no loop {name!r}. Its loops are {self.names}."
                f"{suggest(str(name), self.names)}"
            )
        return self.loops[self.names.index(name)]

    def _plain(self, name: str) -> Loop:
        loop = self._find(name)
        if loop.kind != "range":
            raise Error(f"{name} is {loop.kind} already, so it cannot be split or marked again.")
        return loop

    def _mark(self, name: str, kind: Kind) -> Schedule:
        marked = self._plain(name)
        return self._with(loops=[replace(x, kind=kind) if x is marked else x for x in self.loops])

    def _with(self, **changes: Any) -> Schedule:
        schedule = copy.copy(self)
        vars(schedule).update(changes)
        schedule._check()
        return schedule

    def _check(self) -> None:
        """Refuse a schedule that would give a wrong result, or is past a limit."""
        for loop in self.loops:
            name = loop.var.name
            if loop.reduces and loop.kind in ("vectorized", "parallel"):
                raise Error(
                    f"{name} cannot be {loop.kind}: it is a reduction, so its steps would all "
                    "write the same element at once."
                )
            if loop.kind == "vectorized" and loop is not self.loops[-1]:
                raise Error(f"{name} can be vectorized only as the innermost loop of {self.names}.")
        if sum(loop.kind == "parallel" for loop in self.loops) > 1:
            raise Error("Only one loop can be parallel, since it takes all the threads.")
        written_out = [loop for loop in self.loops if loop.kind in ("unrolled", "vectorized")]
        for loops, limit, what in [
            ([x for x in written_out if x.kind == "unrolled"], MAX_UNROLL, "unrolled loops"),
            (written_out, MAX_LANES, "unrolled and vectorized loops"),
            (self.tile, MAX_TILE, "tile, which is the loops inside the reduction,"),
            (self.loops, MAX_STEPS, "loops"),
        ]:
            if (steps := prod(loop.var.extent or 1 for loop in loops)) > limit:
                raise LimitError(
                    f"The {what} {[loop.var.name for loop in loops]} of {self.tensor.name} would "
                    f"take {steps:,} steps, which is past the limit of {limit:,}."
                )
        if len(self.loops) > MAX_LOOPS:
            raise LimitError(f"{self.tensor.name} is past the limit of {MAX_LOOPS} loops.")


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name, with a number after it if it is taken."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return name if name not in taken else next(new for new in numbered if new not in taken)
