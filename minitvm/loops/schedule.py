"""Schedules: the order in which a compute's elements are visited, and how each loop runs.

A schedule changes the speed, and never the result, but for the rounding of a reordered sum.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from numbers import Integral
from typing import Any, TypeAlias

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
from minitvm.loops.names import Names, unused_name
from minitvm.loops.scalars import Scalar, Var
from minitvm.loops.statements import Kind, check_steps
from minitvm.loops.tensors import Load, Tensor, loads
from minitvm.loops.traversal import post_order, reductions, substitute

Step: TypeAlias = tuple[str | int, ...]
"""The name of a method of `Schedule`, and then its arguments, as in `("split", "j", 16)`."""


@dataclass(frozen=True, eq=False)
class Loop:
    """One loop of a schedule. If it `reduces`, all its steps add to the same elements."""

    var: Var
    reduces: bool
    kind: Kind = "range"


class Schedule:
    """The loops of one compute. At first there is one for each axis, with the reductions inside.

    Each step returns a new schedule. After `split("j", 16)`, for a `j` that counts to 40:

        steps    (("split", "j", 16),)            how it was made, as plain data
        loops    i, j_outer, j_inner, k           from the outermost to the innermost
        values   j: j_outer * 16 + j_inner        each axis of the compute, in terms of the loops
        guards   j_outer * 16 + j_inner < 40      since the two loops now count to 48
    """

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor) or tensor.body is None:
            raise Error(f"Expected the result of loops.compute to schedule, found {tensor!r:.60}.")
        self.tensor, self.body = tensor, tensor.body
        self.steps: tuple[Step, ...] = ()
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
        """The loops over the sums that are under way at the same time."""
        return [loop for loop in self.inner if not loop.reduces] + self.partial_sums

    @property
    def partial_sums(self) -> list[Loop]:
        """The lanes of a vectorized reduction, as a loop over sums. Each lane has its own."""
        lanes = [x for x in self.loops if x.reduces and x.kind == "vectorized" and x.var.extent > 1]
        return [replace(loop, reduces=False) for loop in lanes]

    def split(self, name: str, factor: int) -> Schedule:
        """Make two loops of one: `NAME_inner` takes `factor` steps for each of `NAME_outer`."""
        loop = self._plain(name)
        if not isinstance(factor, Integral) or factor < 1:
            raise Error(f"Expected a whole number from 1 up to split {name} by, found {factor!r}.")
        step = ("split", name, int(factor))
        extent, place = loop.var.extent, self.loops.index(loop)
        factor = min(int(factor), max(extent, 1))
        outer = Var(unused_name(f"{name}_outer", self.names), -(-extent // factor))
        inner = Var(unused_name(f"{name}_inner", self.names), factor)
        joined = {loop.var: outer * factor + inner}
        guards = self.guards + ([loop.var < extent] if extent % factor else [])
        halves = [replace(loop, var=outer), replace(loop, var=inner)]
        return self._after(
            step,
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
        loops = [next(in_order) if loop in moved else loop for loop in self.loops]
        return self._after(("reorder", *names), loops=loops)

    def vectorize(self, name: str) -> Schedule:
        """Do all the steps of the innermost loop at once, each in a lane of a vector.

        If it is a reduction, each lane keeps a partial sum, and those are added up at the end.
        """
        return self._mark("vectorize", name, "vectorized")

    def unroll(self, name: str) -> Schedule:
        """Write a loop's body out once for each step, so that its sums can stay in registers."""
        return self._mark("unroll", name, "unrolled")

    def parallel(self, name: str) -> Schedule:
        """Share a loop's steps among threads."""
        return self._mark("parallel", name, "parallel")

    def pack(self, tensor: Tensor | str | int) -> Schedule:
        """First copy a tensor into the order in which it is read.

        Give the tensor, its name, or its place among those that the compute reads, from 0.
        """
        read = list({load.tensor: None for load in loads(self.body)})
        found = [each for n, each in enumerate(read) if tensor in (each, each.name, n)]
        if not found:
            raise Error(f"Cannot pack {tensor!r:.60}: {self.tensor.name} reads only {read}.")
        name_is_enough = found == [each for each in read if each.name == found[0].name]
        step = ("pack", found[0].name if name_is_enough else read.index(found[0]))
        schedule = self._after(step, packed=[*self.packed, *found])
        always = set(post_order(self.body, enter_branches=False))
        if any(load not in always or reductions(load) for load in schedule.packed_reads):
            raise Error(f"Cannot pack {found[0].name}: it is read in an if_then_else, or at a sum.")
        return schedule

    def replay(self, steps: Iterable[Sequence[Any]]) -> Schedule:
        """Take some `steps`, such as another schedule's, one after another."""
        schedule = self
        for step in steps if isinstance(steps, Iterable) else [steps]:
            match step:
                case ["split", name, factor]:
                    schedule = schedule.split(name, factor)
                case ["reorder", *names]:
                    schedule = schedule.reorder(*names)
                case ["vectorize" | "unroll" | "parallel" | "pack" as method, name]:
                    schedule = getattr(schedule, method)(name)
                case _:
                    raise Error(f'Expected a step, such as ("split", "j", 16), found {step!r:.60}.')
        return schedule

    @property
    def packed_reads(self) -> list[Load]:
        """The reads that are to come from a packed copy."""
        return [load for load in loads(self.body) if load.tensor in self.packed]

    def __repr__(self) -> str:
        """Write the Python that makes this schedule, with a step a line if it is long."""
        parts = [f"loops.Schedule({Names()[self.tensor]})"]
        parts += [f".{method}({', '.join(map(json.dumps, args))})" for method, *args in self.steps]
        line = "".join(parts)
        return line if len(line) <= 96 else "\n    ".join(["(", *parts]) + "\n)"

    def _find(self, name: str) -> Loop:
        if not isinstance(name, str) or name not in self.names:
            was_split = any(step[:2] == ("split", name) for step in self.steps)
            advice = " It has been split." if was_split else suggest(str(name), self.names)
            raise Error(
                f"{self.tensor.name} has no loop {name!r}. Its loops are {self.names}.{advice}"
            )
        return self.loops[self.names.index(name)]

    def _plain(self, name: str) -> Loop:
        loop = self._find(name)
        if loop.kind != "range":
            raise Error(f"{name} is {loop.kind} already, so it cannot be split or marked again.")
        return loop

    def _mark(self, method: str, name: str, kind: Kind) -> Schedule:
        marked = self._plain(name)
        loops = [replace(loop, kind=kind) if loop is marked else loop for loop in self.loops]
        return self._after((method, name), loops=loops)

    def _after(self, step: Step, **changes: Any) -> Schedule:
        schedule = copy.copy(self)
        vars(schedule).update(changes, steps=(*self.steps, step))
        schedule._check()
        return schedule

    def _check(self) -> None:
        """Refuse a schedule that would give a wrong result, or is past a limit."""
        for loop in self.loops:
            name = loop.var.name
            if loop.reduces and loop.kind == "parallel":
                raise Error(
                    f"{name} cannot be parallel: it is a reduction, so the threads would all "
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
            check_steps([loop.var for loop in loops], limit, what, self.tensor.name)
        if len(self.loops) > MAX_LOOPS:
            raise LimitError(f"{self.tensor.name} is past the limit of {MAX_LOOPS} loops.")
