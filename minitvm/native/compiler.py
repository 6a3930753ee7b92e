"""Compiling to bytecode as ever, and then each of its kernels to machine code."""

from collections.abc import Hashable
from typing import Any

from minitvm.ir import Call, Expr, Function, IRModule, Var
from minitvm.loops.names import unused_name
from minitvm.native.building import Options
from minitvm.native.constants import Constants
from minitvm.native.executable import NativeExecutable
from minitvm.native.kernels import NativeKernel
from minitvm.native.plan import Planner
from minitvm.native.schedules import Scheduler
from minitvm.runtime import take_param
from minitvm.transform import KeepWeightsNarrow
from minitvm.vm import Compiler, VMFunction
from minitvm.vm.bytecode import InvokePacked, LoadConst
from minitvm.vm.compiler import Params, Passes, default_passes


def default_compiler(threads: int) -> "NativeCompiler":
    """Return the compiler that `target="llvm"` stands for."""
    return NativeCompiler(Options(Scheduler(threads)))


class NativeCompiler(Compiler):
    """A compiler whose kernels are machine code. A lesson gives it other options, or a planner."""

    def __init__(self, options: Options | None = None, planner: Planner | None = None) -> None:
        self.options, self.planner = options or Options(), planner or Planner()

    def compile(
        self, mod: IRModule | Expr, passes: Passes = None, params: Params = None
    ) -> NativeExecutable:
        """Run the passes, and make bytecode and kernels."""
        passes = [KeepWeightsNarrow(), *default_passes()] if passes is None else passes
        plain = super().compile(mod, passes, params)
        code = [x for function in plain.functions.values() for x in function.code]
        # If `@main` is called again from within, it is with other values than the `params`.
        is_reentered = any(getattr(x, "function", None) == "main" for x in code)
        self.fixed = {} if is_reentered else plain.params
        variables = {x.name_hint: x for x in plain.mod["main"].params} if plain.params else {}
        self.constants = Constants(lambda name: take_param(variables[name], plain.params))
        self.kernel_names: set[str] = set()
        self.builders: dict[Hashable, Any] = {}
        sites = {name: self.kernels(function) for name, function in plain.functions.items()}
        return NativeExecutable(
            plain.functions, plain.mod, sites, self.planner, self.constants, params=plain.params
        )

    def kernels(self, function: VMFunction) -> dict[int, NativeKernel]:
        """Make the kernel of each `invoke_packed`, and list them by the instruction's number."""
        known = {
            x.dst: self.constants.key(x.value) for x in function.code if isinstance(x, LoadConst)
        }
        if function.name == "main":
            known |= {n: name for n, name in enumerate(function.params) if name in self.fixed}
        kernels = {}
        for number, instruction in enumerate(function.code):
            if isinstance(instruction, InvokePacked):
                name = unused_name(instruction.kernel_name, self.kernel_names)
                self.kernel_names.add(name)
                types = tuple(self.types[arg] for arg in instruction.call.args)
                keys = {n: known[r] for n, r in enumerate(instruction.args) if r in known}
                group, shared = self.group(instruction.call), (self.constants, self.builders)
                kernels[number] = NativeKernel(name, group, types, keys, self.options, *shared)
        return kernels

    def group(self, call: Call) -> Function:
        """Return the function that a call runs. An unfused operator is a group of one."""
        if isinstance(call.op, Function):
            return call.op
        params = [Var(f"p{n}", self.types[arg]) for n, arg in enumerate(call.args)]
        return Function(params, Call(call.op, params, call.attrs))
