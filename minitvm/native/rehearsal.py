"""Finding out what a run will do, without doing it.

If `@main` has no branches, the shapes of its inputs settle every kernel that will run. So we let
the VM *rehearse* once: its arrays are stand-ins, which have a shape and no contents, and its
kernels only note what they are given. We tell arrays apart by their *origin*.

    ("input", 0)      the first array among the inputs
    (7, tensor)       what the kernel at instruction 7 writes to that tensor
    "w"               one of the `params`
    id(array)         a constant, or a packed copy

A view has the origin of the array that it shows.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minitvm.arrays import Array
from minitvm.ir import free_vars
from minitvm.loops import Tensor
from minitvm.loops.llvm.launch import LoadedStage
from minitvm.native.kernels import NativeKernel, Version
from minitvm.native.profiling import KernelCall, describe
from minitvm.native.trees import leaves, mapped
from minitvm.ops.apply import Value, type_of
from minitvm.vm.machine import Executable, Machine, Site


class StageCall(NamedTuple):
    """A stage, the origins of its parameters, and its kernel's place among the `calls`."""

    stage: LoadedStage
    origins: list[Hashable]
    owner: int


class Rehearsal:
    """Notes the `calls` of kernels, their `stages` and `outputs`, and the stand-in `result`."""

    def __init__(self, exe: Executable, kernels: Mapping[int, NativeKernel], args: Value) -> None:
        self.kernels = dict(kernels)  # By the end, each is for the shapes that arrived.
        self.settled: list[tuple[NativeKernel, Version]] = []  # What each with a `?` became.
        self.calls: list[KernelCall] = []
        self.stages: list[StageCall] = []
        self.outputs: list[tuple[int, Tensor]] = []
        self.inputs = [("input", place) for place in range(len(leaves(args)))]
        self.arrays: dict[Hashable, Array] = {}  # Each that we have met, by its `id`,
        self.origins: dict[int, Hashable] = {}  # and its origin, if it is a stand-in.

        origins = iter(self.inputs)
        given = iter(mapped(lambda x: self.stand_in(x, next(origins)), args))
        values = []
        for var in exe.mod["main"].params:
            is_fixed = (name := var.name_hint) in exe.params
            values.append(self.stand_in(var.type_annotation, name) if is_fixed else next(given))
        plain = Executable(exe.functions, exe.mod)
        self.with_numpy = plain.kernel_runner()
        self.result = Machine(plain, values, None, self.note).finish()

    def stand_in(self, like: Any, origin: Hashable) -> Array:
        """Make an array that takes no memory, whatever its shape."""
        array = np.broadcast_to(np.zeros((), like.dtype), like.shape)
        self.arrays[id(array)], self.origins[id(array)] = array, origin
        return array

    def origin(self, array: Array) -> Hashable:
        """Find where an array comes from."""
        self.arrays[id(array)] = array
        return self.origins.get(id(array), id(array))

    def note(self, site: Site, args: Sequence[Value]) -> Value:
        """Take the place of a kernel."""
        kernel = self.kernels[site.number]
        if kernel.is_view:
            [shown] = free_vars(kernel.group.body)
            origin = self.origin(args[kernel.group.params.index(shown)])
            result = self.stand_in(self.with_numpy(site, args), origin)
        else:
            result = self.note_stages(site.number, args)
        self.calls.append(describe(kernel.name, args, result))
        return result

    def note_stages(self, number: int, args: Sequence[Value]) -> Value:
        """Compile a kernel for the shapes that have come, and note where its stages' arrays are."""
        kernel = self.kernels[number]
        self.kernels[number] = kernel.for_types(tuple(map(type_of, args)))
        compiled, constants, _ = version = self.kernels[number].version
        self.settled += [] if kernel.is_static else [(kernel, version)]
        read = dict(zip(compiled.params, leaves(tuple(args)), strict=True)) | constants
        for stage in compiled.machine_code().stages:
            origins = [self.origin(read[x]) if x in read else (number, x) for x in stage.params]
            self.stages.append(StageCall(stage, origins, len(self.calls)))
        self.outputs += [(number, x) for x in compiled.loops.outputs]
        return mapped(lambda x: self.stand_in(x, (number, x)), compiled.result)
