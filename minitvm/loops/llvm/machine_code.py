"""A kernel as machine code: the passes, the renderer and LLVM, one after another."""

from collections.abc import Iterable
from typing import Any

from minitvm.arrays import Array
from minitvm.errors import MAX_THREADS, Error, EvaluationError
from minitvm.forks import cached_property
from minitvm.loops.kernel import Kernel, allocate, count_steps
from minitvm.loops.llvm.cpus import Cpu, find_cpu
from minitvm.loops.llvm.launch import Launch, LoadedStage, Place
from minitvm.loops.llvm.loading import assemble, load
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
        self.loops, self.threads, self.cpu = kernel, threads, cpu
        self.rendered = [Renderer(stage, number) for number, stage in enumerate(kernel.stages)]
        self.llvm = "\n\n".join(stage.text for stage in self.rendered)
        self.loaded = load(self.llvm, cpu) if cpu.runs_here() else None

    @cached_property
    def assembly(self) -> str:
        """The instructions that LLVM chose."""
        return assemble(self.llvm, self.cpu)

    @cached_property
    def stages(self) -> list[LoadedStage]:
        """What a launch needs to know of each stage."""
        if (code := self.loaded) is None:
            raise Error("This code is for another CPU. It can be read here, but not run.")
        stages = []
        for stage, text in zip(self.loops.stages, self.rendered, strict=True):
            is_shared = any(isinstance(x, For) and x.kind == "parallel" for x in walk(stage.body))
            work = (self.threads if is_shared else 1, count_steps(stage.body))
            stages.append(
                LoadedStage(code, code.address(text.entry), text.params, text.faults, *work)
            )
        return stages

    @cached_property
    def _launch(self) -> tuple[list[Tensor], Launch]:
        tensors = [*dict.fromkeys(x for stage in self.stages for x in stage.params)]
        calls = [(stage, [Place(tensors.index(x)) for x in stage.params]) for stage in self.stages]
        return tensors, Launch(calls)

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
        tensors, launch = self._launch
        launch.run([arrays[x] for x in tensors])
