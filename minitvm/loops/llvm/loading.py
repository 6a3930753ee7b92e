"""Handing text to LLVM, and getting machine code back."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

from minitvm.errors import Error
from minitvm.loops.llvm.cpus import Cpu, llvm


def assemble(text: str, cpu: Cpu) -> str:
    """Return the instructions that LLVM chooses."""
    with ExitStack() as owned:
        module, machine = _optimise(text, cpu, owned)
        return str(machine.emit_assembly(module))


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


class Loaded:
    """LLVM text as machine code in this process's memory, for as long as this object lives."""

    def __init__(self, text: str, cpu: Cpu) -> None:
        # An engine must be freed before its context, but the cyclic collector keeps to no order.
        # A finalizer holds both out of its reach, and frees the last one made first.
        owned = ExitStack()
        weakref.finalize(self, owned.close).atexit = False
        engine = owned.enter_context(llvm().create_mcjit_compiler(*_optimise(text, cpu, owned)))
        engine.finalize_object()
        self.address: Callable[[str], int] = engine.get_function_address


load = lru_cache(256)(Loaded)  # A learner compiles much the same program again and again.
