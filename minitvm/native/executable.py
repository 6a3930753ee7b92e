"""An executable whose kernels are machine code, and which reuses its memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import Error, suggest
from minitvm.loops import Tensor
from minitvm.loops.kernel import allocate
from minitvm.native.kernels import NativeKernel, NewSchedule
from minitvm.native.plan import MemoryPlan, Planner
from minitvm.native.profiling import Profile, measure
from minitvm.ops.apply import Value
from minitvm.vm.machine import Executable, KernelRunner, Machine, Site

Memory = dict[int, dict[Tensor, Array]]
"""The plan's arrays for one run: for each instruction of `@main`, those that its kernel fills."""


@dataclass(frozen=True, repr=False)
class NativeExecutable(Executable):
    """Bytecode, with a kernel for each `invoke_packed`: `sites[function's name][its number]`."""

    sites: Mapping[str, Mapping[int, NativeKernel]]
    planner: Planner
    _spare: list[Memory] = field(default_factory=list, init=False)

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
        if name not in self.kernels:
            raise Error(f"There is no kernel {name!r}.{suggest(str(name), self.kernels)}")
        old = self.kernels[name]
        new = old.with_schedule(reschedule, stage)
        sites = {
            function: {number: new if kernel is old else kernel for number, kernel in each.items()}
            for function, each in self.sites.items()
        }
        return replace(self, sites=sites)

    def run(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Value:
        """Run `main`. Runs that are under way at the same time each have their own memory."""
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = self.new_memory()
        result = Machine(self, args, inputs, self.kernel_runner(memory)).finish()
        self._spare.append(memory)
        return result

    def profile(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Profile:
        """Run `main` several times, for about a second, and return the time of each kernel."""
        return measure(
            lambda run_kernel: Machine(self, args, inputs, run_kernel).finish(),
            self.kernel_runner(self.new_memory()),
            lambda site: self.sites[site.function.name][site.number].name,
        )

    def new_memory(self) -> Memory:
        """Set aside a block, and lay the plan's arrays out in it, for `kernel_runner`."""
        block, memory = allocate(Tensor("block", (self.plan.size,), "uint8")), Memory()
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
