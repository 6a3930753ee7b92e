"""Compiling to bytecode as ever, and then each of its kernels to machine code."""

from minitvm.ir import Call, Expr, Function, IRModule, Var
from minitvm.loops.names import unused_name
from minitvm.native.building import Options
from minitvm.native.executable import NativeExecutable
from minitvm.native.kernels import NativeKernel
from minitvm.native.plan import Planner
from minitvm.native.schedules import Scheduler
from minitvm.vm import Compiler, VMFunction
from minitvm.vm.bytecode import InvokePacked, LoadConst
from minitvm.vm.compiler import Passes


def default_compiler(threads: int) -> "NativeCompiler":
    """Return the compiler that `target="llvm"` stands for."""
    return NativeCompiler(Options(Scheduler(threads)))


class NativeCompiler(Compiler):
    """A compiler whose kernels are machine code. A lesson gives it other options, or a planner."""

    def __init__(self, options: Options | None = None, planner: Planner | None = None) -> None:
        self.options, self.planner = options or Options(), planner or Planner()

    def compile(self, mod: IRModule | Expr, passes: Passes = None) -> NativeExecutable:
        """Run the passes, make bytecode and kernels, and plan the memory of `@main`."""
        plain = super().compile(mod, passes)
        self.kernel_names: set[str] = set()
        sites = {name: self.kernels(function) for name, function in plain.functions.items()}
        return NativeExecutable(plain.functions, plain.mod, sites, self.planner)

    def kernels(self, function: VMFunction) -> dict[int, NativeKernel]:
        """Make the kernel of each `invoke_packed`, and list them by the instruction's number."""
        loaded = {x.dst: x.value for x in function.code if isinstance(x, LoadConst)}
        kernels = {}
        for number, instruction in enumerate(function.code):
            if isinstance(instruction, InvokePacked):
                name = unused_name(instruction.kernel_name, self.kernel_names)
                self.kernel_names.add(name)
                types = tuple(self.types[arg] for arg in instruction.call.args)
                constants = {n: loaded[r] for n, r in enumerate(instruction.args) if r in loaded}
                group = self.group(instruction.call)
                kernels[number] = NativeKernel(name, group, types, constants, self.options)
        return kernels

    def group(self, call: Call) -> Function:
        """Return the function that a call runs. An unfused operator is a group of one."""
        if isinstance(call.op, Function):
            return call.op
        params = [Var(f"p{n}", self.types[arg]) for n, arg in enumerate(call.args)]
        return Function(params, Call(call.op, params, call.attrs))
