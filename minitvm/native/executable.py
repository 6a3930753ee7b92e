"""An executable whose kernels are machine code, and which reuses its memory."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import Error, EvaluationError, suggest
from minitvm.forks import cached_property
from minitvm.ir import Type
from minitvm.loops import Tensor
from minitvm.loops.kernel import allocate
from minitvm.native.constants import Constants
from minitvm.native.costs import Cost, cost_of
from minitvm.native.kernels import SHAPES_KEPT, NativeKernel, NewSchedule
from minitvm.native.plan import MemoryPlan, Planner
from minitvm.native.profiling import Profile, measure, measure_machine
from minitvm.native.rehearsal import Rehearsal
from minitvm.native.straight_line import StraightLine, is_straight_line
from minitvm.native.tuning import Search, Trials
from minitvm.ops.apply import Value, type_of
from minitvm.vm.machine import Executable, KernelRunner, Machine, Site

Memory = dict[int, dict[Tensor, Array]]
"""The plan's arrays for one run: for each instruction of `@main`, those that its kernel fills."""


@dataclass(frozen=True, repr=False)
class NativeExecutable(Executable):
    """Bytecode, with a kernel for each `invoke_packed`: `sites[function's name][its number]`."""

    sites: Mapping[str, Mapping[int, NativeKernel]]
    planner: Planner
    constants: Constants
    trials: Trials = field(default_factory=Trials)  # Those of the search that made it, if any did.
    _blocks: list[Array] = field(default_factory=list, init=False)  # Those that no run is using.
    _lines: dict[Hashable, StraightLine] = field(default_factory=dict, init=False)

    @cached_property
    def plan(self) -> MemoryPlan:
        """Where `@main` keeps its intermediate results."""
        return self.planner.plan(self.functions["main"], self.sites["main"])

    @property
    def kernels(self) -> dict[str, NativeKernel]:
        """Every kernel, by name, in the order of the bytecode."""
        return {kernel.name: kernel for each in self.sites.values() for kernel in each.values()}

    @property
    def fallbacks(self) -> dict[str, str]:
        """The kernels that stay with NumPy, each with its reason."""
        return {name: kernel.fallback for name, kernel in self.kernels.items() if kernel.fallback}

    def with_schedule(
        self, name: str, reschedule: NewSchedule, *, stage: str | None = None
    ) -> "NativeExecutable":
        """Return a copy in which one stage of a kernel, by default its result, has other loops.

        Give a schedule, its steps, or a function that makes one from the plain schedule.
        """
        old = self._kernel(name)
        return self._with_kernel(old, old.with_schedule(reschedule, stage))

    def tune(self, name: str, trials: int = 32, *, stage: str | None = None) -> "NativeExecutable":
        """Time other schedules for one stage of a kernel, by default that with the most steps.

        Return a copy with the fastest, and with the `trials`. An interrupt ends the search early.
        """
        old = self._kernel(name)
        if not isinstance(trials, Integral) or trials < 0:
            raise Error(f"Expected a whole number of trials, from 0 up, found {trials!r:.60}.")
        steps = {x: prod(loop.var.extent for loop in s.loops) for x, s in old.schedules.items()}
        if stage not in [None, *steps]:
            raise Error(f"Expected one of the stages {list(steps)}, found {stage!r:.60}.")
        others = [x.latest for x in self.kernels.values() if x.latest and x is not old]
        other_bytes = sum(array.nbytes for x in others for array in x.constants.values())
        search = Search(old, stage or max(steps, key=steps.__getitem__), other_bytes)
        search.run(int(trials))
        return replace(self._with_kernel(old, search.best.kernel), trials=search.trials)

    def _kernel(self, name: str) -> NativeKernel:
        if name not in list(self.kernels):
            raise Error(f"There is no kernel {name!r}.{suggest(str(name), self.kernels)}")
        return self.kernels[name]

    def _with_kernel(self, old: NativeKernel, new: NativeKernel) -> "NativeExecutable":
        sites = {
            function: {number: new if kernel is old else kernel for number, kernel in each.items()}
            for function, each in self.sites.items()
        }
        return replace(self, sites=sites)

    def run(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Value:
        """Run `main`. Runs that are under way at the same time each have their own memory."""
        # Arrays like those of an earlier run need no second check.
        if inputs or not (line := self._lines.get(_signature(args))):
            args = tuple(self.take_inputs(args, inputs))
            line = self._straight_line(args)
        block = self._block(line.block_size if line else self.plan.size)
        try:
            result = line.run(block, args) if line else self._run_machine(block, args)
        except EvaluationError:
            if line:  # The VM stops at the same fault, and can say where that is in the program.
                Machine(self, args, None).finish()
            raise
        self._blocks.append(block)
        return result

    def _run_machine(self, block: Array, args: Sequence[Value]) -> Value:
        return Machine(self, args, None, self.kernel_runner(self.new_memory(block))).finish()

    def profile(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Profile:
        """Run `main` several times, for about a second, and return the time of each kernel."""
        args = tuple(self.take_inputs(args, inputs))
        if line := self._straight_line(args):
            self.run(*args)  # Unlike a timed run, it shows a fault's place and sets `latest`.
            return measure(line.calls, partial(line.timed_run, self._block(line.block_size), args))
        return measure_machine(
            lambda run_kernel: Machine(self, args, None, run_kernel).finish(),
            self.kernel_runner(self.new_memory()),
            lambda site: self.sites[site.function.name][site.number].name,
        )

    def cost(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Cost:
        """Count what a run of `main` would cost on a made-up CPU, which is the same everywhere."""
        calls: list[tuple[NativeKernel, tuple[Type, ...]]] = []
        run_kernel = self.kernel_runner()

        def noted(site: Site, values: Sequence[Value]) -> Value:
            calls.append((self.sites[site.function.name][site.number], tuple(map(type_of, values))))
            return run_kernel(site, values)

        Machine(self, self.take_inputs(args, inputs), None, noted).finish()
        return cost_of(calls)

    def _straight_line(self, args: tuple[Value, ...]) -> StraightLine | None:
        """Return the launch for inputs of these shapes, unless they need the VM's loop."""
        main, kernels, key = self.functions["main"], self.sites["main"], _signature(args)
        if (line := self._lines.get(key)) or not is_straight_line(main, kernels):
            return line
        try:
            rehearsal = Rehearsal(self, kernels, args)
        except Error:
            return None  # The VM will meet the same fault, and show it with the real values.
        line = StraightLine(rehearsal, self.planner.plan(main, rehearsal.kernels), self.constants)
        for old in list(self._lines)[: 1 - SHAPES_KEPT]:
            self._lines.pop(old, None)
        return self._lines.setdefault(key, line)

    def _block(self, size: int) -> Array:
        """Take a block that no run is using, or else make one."""
        try:
            if len(block := self._blocks.pop()) >= size:
                return block
        except IndexError:
            pass
        return allocate(Tensor("block", (size,), "uint8"))

    def new_memory(self, block: Array | None = None) -> Memory:
        """Lay the plan's arrays out in a block, for `kernel_runner`."""
        block, memory = self._block(self.plan.size) if block is None else block, Memory()
        for buffer in self.plan.buffers:
            array = np.ndarray(buffer.tensor.shape, buffer.tensor.dtype, block, buffer.offset)
            memory.setdefault(buffer.first, {})[buffer.tensor] = array
        return memory

    def kernel_runner(self, memory: Memory | None = None) -> KernelRunner:
        """With no `memory`, as for `trace`, each result gets a new array and keeps its value."""
        with_numpy = super().kernel_runner()

        def run(site: Site, args: Sequence[Value]) -> Value:
            planned = (memory or {}).get(site.number, {}) if site.depth == 0 else {}
            kernel = self.sites[site.function.name][site.number]
            return kernel.run(args, planned, partial(with_numpy, site))

        return run


def _signature(args: Any) -> Hashable:
    """Sum up the shapes and dtypes of arrays in nested tuples."""
    if type(args) is np.ndarray:
        return args.shape, args.dtype
    return tuple(map(_signature, args)) if type(args) is tuple else None
