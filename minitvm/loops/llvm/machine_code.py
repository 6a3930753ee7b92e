"""Handing a kernel's LLVM text to LLVM, and calling the machine code that comes back."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cache, cached_property, lru_cache
from typing import Any

from minitvm.arrays import Array
from minitvm.errors import MAX_THREADS, Error, EvaluationError
from minitvm.loops.kernel import Kernel, allocate
from minitvm.loops.llvm.cpus import Cpu, find_cpu, llvm
from minitvm.loops.llvm.renderer import Renderer
from minitvm.loops.passes import LoopPass, default_passes, in_running_order, run_pass
from minitvm.loops.passes.verification import verify
from minitvm.loops.statements import For, walk
from minitvm.loops.tensors import Tensor


def build(
    kernel: Kernel,
    *,
    threads: int = 1,
    cpu: str | None = None,
    passes: Iterable[LoopPass] | None = None,
) -> "MachineCode":
    """Compile a kernel. `cpu` may be "host", "avx2", "x86-64" or "aarch64".

    `passes` is by default `default_passes()`. The last three of those run last in any case.
    """
    if not isinstance(kernel, Kernel):
        raise Error(f"Expected a kernel, which loops.lower makes, found {kernel!r:.60}.")
    verify(kernel, kernel, "This kernel has")
    return MachineCode(kernel, check_threads(threads), find_cpu(cpu), passes)


def check_threads(threads: int) -> int:
    """Pass on a number of threads, and reject anything else."""
    if threads not in range(1, MAX_THREADS + 1):
        raise Error(f"Expected from 1 to {MAX_THREADS} threads, found {threads!r}.")
    return int(threads)


class MachineCode:
    """A compiled kernel. Call it with the inputs.

    `loops` is the kernel after the passes, and `llvm` and `assembly` are what that became.
    """

    def __init__(
        self, kernel: Kernel, threads: int, cpu: Cpu, passes: Iterable[LoopPass] | None = None
    ) -> None:
        for each in in_running_order(default_passes() if passes is None else passes):
            kernel = run_pass(each, kernel)
        self.loops, self.cpu = kernel, cpu
        self.rendered = [Renderer(stage, number) for number, stage in enumerate(kernel.stages)]
        self.llvm = "\n\n".join(stage.text for stage in self.rendered)
        self.loaded = _load(self.llvm, cpu) if cpu.runs_here() else None
        self.threads = [
            threads if any(isinstance(x, For) and x.kind == "parallel" for x in walk(s.body)) else 1
            for s in kernel.stages
        ]

    @cached_property
    def assembly(self) -> str:
        """The instructions that LLVM chose."""
        with ExitStack() as owned:
            module, machine = _optimise(self.llvm, self.cpu, owned)
            return str(machine.emit_assembly(module))

    @cached_property
    def functions(self) -> list[Callable[..., int]]:
        """Each stage's function, of its arrays' addresses, a thread's number and their count."""
        if self.loaded is None:
            raise Error("This code is for another CPU. It can be read here, but not run.")
        signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, *[ctypes.c_int64] * 2)
        return [signature(self.loaded.address(x.entry)) for x in self.rendered]

    def __call__(self, *args: Any) -> Any:
        arrays = self.loops.take_inputs(args)
        arrays |= {stage.tensor: allocate(stage.tensor) for stage in self.loops.stages}
        self.launch(arrays)
        return self.loops.result(arrays)

    def launch(self, arrays: dict[Tensor, Array]) -> None:
        """Run the stages on arrays that are ready, one for each tensor."""
        for x, array in arrays.items():
            if array.shape != x.shape or array.dtype != x.dtype or not array.flags.c_contiguous:
                raise EvaluationError(f"Expected an array with no gaps for {x}.")
        for function, stage, threads in zip(
            self.functions, self.rendered, self.threads, strict=True
        ):
            used = [arrays[tensor] for tensor in stage.params]
            if threads == 1:
                fault = self._call(function, used, 0, 1)
            else:
                fault = self._call_in_threads(function, used, threads)
            if fault:
                raise EvaluationError(stage.faults[fault - 1])

    def _call_in_threads(
        self, function: Callable[..., int], arrays: list[Array], threads: int
    ) -> int:
        """ctypes lets go of Python's lock during a call, so the threads really run at once."""
        others = [
            _pool(os.getpid(), threads).submit(self._call, function, arrays, thread, threads)
            for thread in range(1, threads)
        ]
        try:
            fault = self._call(function, arrays, 0, threads)
        finally:
            wait(others)
        return max(fault, *[other.result() for other in others])

    def _call(self, function: Callable[..., int], arrays: list[Array], *share: int) -> int:
        """Run one thread's share. Holding `self` and `arrays` keeps the code and memory alive."""
        addresses = (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])
        return function(addresses, *share)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keep threads waiting for work. A forked process has none of them, so it gets its own."""
    return ThreadPoolExecutor(threads - 1)


def _optimise(text: str, cpu: Cpu, owned: ExitStack) -> tuple[Any, Any]:
    """Parse LLVM text, and run LLVM's passes on it. Return the module, and the target machine.

    Closing `owned` frees the module, and then the context that it lives in.
    """
    target = llvm().Target.from_triple(cpu.triple)
    machine = target.create_target_machine(cpu.name, cpu.flags, opt=2, jit=True)
    context = owned.enter_context(llvm().create_context())
    try:
        module = owned.enter_context(llvm().parse_assembly(text, context))
        module.verify()
    except RuntimeError as error:
        raise Error(f"LLVM refuses these loops. {error}") from None
    module.triple, module.data_layout = cpu.triple, str(machine.target_data)
    options = llvm().create_pipeline_tuning_options(speed_level=2)
    # What is vectorized or unrolled is for the schedule to say.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm().create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # In llvmlite 0.50, `close` finds another base class's `_dispose` first, which does nothing.
    llvm().NewPassManager._dispose(passes)
    passes.detach()
    return module, machine


class _Loaded:
    """LLVM text as machine code in this process's memory, for as long as this object lives."""

    def __init__(self, text: str, cpu: Cpu) -> None:
        # An engine must be freed before its context, but the cyclic collector keeps to no order.
        # A finalizer holds both out of its reach, and frees the last one made first.
        owned = ExitStack()
        weakref.finalize(self, owned.close).atexit = False
        engine = owned.enter_context(llvm().create_mcjit_compiler(*_optimise(text, cpu, owned)))
        engine.finalize_object()
        self.address: Callable[[str], int] = engine.get_function_address


_load = lru_cache(256)(_Loaded)  # A network has the same layer many times.
