"""What one `invoke_packed` runs: machine code, or else a view of its argument, or else NumPy."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import methodcaller
from typing import NamedTuple

from minitvm.arrays import Array
from minitvm.errors import Error, LimitError
from minitvm.infer import infer_type
from minitvm.ir import Function, Op, Type, Var, post_order
from minitvm.ir.equality import outline
from minitvm.ir.traversal import calls
from minitvm.ir.types import is_static
from minitvm.loops import Kernel, Schedule, Tensor
from minitvm.loops.schedule import Step
from minitvm.native.building import CompiledGroup, Options, Reschedule
from minitvm.native.computes import RESHAPES
from minitvm.native.constants import Constants
from minitvm.native.fusion import obstacle
from minitvm.native.schedules import Scheduler
from minitvm.ops.apply import Value, type_of

NewSchedule = Schedule | Sequence[Step] | Reschedule
"""A schedule, its steps, or a function that takes the plain schedule and returns another."""

SHAPES_KEPT = 64
"""How many compiled versions a kernel with a `?` in its type remembers."""


class Version(NamedTuple):
    """A kernel for one set of shapes: code that it may share, and what is its own."""

    compiled: CompiledGroup
    constants: dict[Tensor, Array]
    loops: Kernel


@dataclass(eq=False, repr=False)
class NativeKernel:
    """One fused group. `fallback` is the reason, if there is one, for which it stays with NumPy.

    `keys` has the key of each constant argument, by its place. The last two fields are shared by
    an executable's kernels: `builders` has, for each different group, what compiles it.
    """

    name: str
    group: Function
    arg_types: tuple[Type, ...]
    keys: Mapping[int, Hashable]
    options: Options
    constants: Constants
    builders: dict[Hashable, Callable[[tuple[Type, ...]], CompiledGroup]]

    def __post_init__(self) -> None:
        params, types = self.group.params, infer_type(self.group)
        nodes = [*params, *post_order(self.group.body)]
        steps = [node for node in nodes if not isinstance(node, Var | Op)]
        obstacles = filter(None, (obstacle(node, types) for node in nodes))
        # If the elements only get another shape, the result can be the argument's own memory.
        self.is_view = bool(steps) and all(calls(step, *RESHAPES) for step in steps)
        self.is_static = all(map(is_static, [*self.arg_types, *[types[x] for x in params]]))
        self.fallback = None if self.is_view else next(obstacles, None)
        self.latest: Version | None = None
        self._version = lru_cache(SHAPES_KEPT)(
            partial(_version, self.name, self._builder(), self.constants, self.keys)
        )
        if self.is_static and not self.is_view and not self.fallback:
            try:
                self.latest = self._version(self.arg_types)
            except LimitError as error:
                if self.options.reschedules or self.options.checked:
                    raise  # Somebody wants to see these very loops run.
                self.fallback = error.message.rstrip(".")

    def _builder(self) -> Callable[[tuple[Type, ...]], CompiledGroup]:
        """Find what compiles this group for given types. An equal group may have done so before."""
        options = self.options
        if not self.is_static:
            options = replace(options, scheduler=options.scheduler.for_any_shape())
        build = lru_cache(SHAPES_KEPT)(partial(CompiledGroup, self.group, [*self.keys], options))
        names = tuple(var.name_hint for var in self.group.params)
        key = (outline(self.group), names, tuple(self.keys), self.is_static)
        return self.builders.setdefault(key, build)

    def for_types(self, types: tuple[Type, ...]) -> "NativeKernel":
        """Return a copy in which each `?` is settled, by the types of the arguments that came."""
        settled = copy.copy(self)
        settled.latest, settled.is_static = self._version(types), True
        return settled

    def loops_for(self, types: tuple[Type, ...], scheduler: Scheduler) -> Kernel:
        """Return the loops that it would have under another scheduler. A learner's steps stay."""
        self._require_loops()
        scheduler = scheduler if self.is_static else scheduler.for_any_shape()
        options = replace(self.options, scheduler=scheduler, checked=True)
        return CompiledGroup(self.group, self.keys, options, types).loops

    def run(
        self,
        args: Sequence[Value],
        planned: Mapping[Tensor, Array],
        with_numpy: Callable[[Sequence[Value]], Value],
    ) -> Value:
        """Run the kernel. A `?` is compiled for each new shape that arrives."""
        if self.is_view or self.fallback:
            return with_numpy(args)
        try:
            version = self.version if self.is_static else self._version(tuple(map(type_of, args)))
            self.latest = version
            return version.compiled(args, {**version.constants, **planned})
        except Error:
            with_numpy(args)  # If a shape or an index is at fault, the interpreter says which.
            raise

    def with_schedule(
        self, new: NewSchedule, stage: str | None = None, types: tuple[Type, ...] | None = None
    ) -> "NativeKernel":
        """Return this kernel with another schedule for one stage, by default for its result.

        With `types`, it is for arguments of those alone, whatever else a `?` lets in.
        """
        self._require_loops()
        if isinstance(new, Schedule) and stage is None and self.latest:
            # It goes back to the stage that it came from, be that of this kernel or of a copy.
            alike = {x: s for x, s in self.schedules.items() if repr(s.tensor) == repr(new.tensor)}
            stage = max(reversed(alike), key=lambda x: alike[x].tensor is new.tensor, default=None)
        steps = new.steps if isinstance(new, Schedule) else new
        if not callable(steps) and not isinstance(steps, tuple | list):
            raise Error(
                "Expected a function of a schedule, such as lambda s: s.split('j', 16), or a "
                f"schedule, or its steps. Found {new!r:.60}."
            )
        reschedule = steps if callable(steps) else methodcaller("replay", tuple(steps))
        others = [each for each in self.options.reschedules if each[:2] != (stage, types)]
        options = replace(self.options, reschedules=(*others, (stage, types, reschedule)))
        constants = Constants(self.constants.fetch, self.constants.kept)  # Its copies go with it.
        kernel = replace(self, options=options, constants=constants, builders={})
        kernel.latest = kernel.latest if types is None else kernel._version(types)
        return kernel

    def _require_loops(self) -> None:
        if self.is_view or self.fallback:
            why = self.fallback or "it only gives its argument's memory another shape"
            raise Error(f"{self.name} has no loops: {why}.")

    @property
    def version(self) -> Version:
        """The kernel for the shapes in its type or, where those hold a `?`, for the last run's."""
        self._require_loops()
        if self.latest is None:
            raise Error(f"{self.name} has a ? in its type, so it has no loops until it has run.")
        return self.latest

    @property
    def schedules(self) -> dict[str, Schedule]:
        """The schedule of each stage, by its name. A packed copy's follows from its reader's."""
        return dict(self.version.compiled.schedules)

    @property
    def schedule(self) -> Schedule:
        """The schedule of its result."""
        return next(x for x in self.schedules.values() if x.tensor is self.loops.outputs[0])

    @property
    def loops(self) -> Kernel:
        """Its loops, which print as Python."""
        return self.version.loops

    @property
    def llvm(self) -> str:
        """Its loops as LLVM's text."""
        return self.version.compiled.machine_code().llvm

    @property
    def assembly(self) -> str:
        """The instructions that LLVM chose for it."""
        return self.version.compiled.machine_code().assembly

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


def _version(
    name: str,
    build: Callable[[tuple[Type, ...]], CompiledGroup],
    constants: Constants,
    keys: Mapping[int, Hashable],
    types: tuple[Type, ...],
) -> Version:
    compiled = build(types)
    return Version(
        compiled, constants.arrays_for(compiled, keys), replace(compiled.loops, name=name)
    )
