"""The virtual machine (VM): a loop that carries out one instruction after another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minitvm.errors import MAX_CALL_DEPTH, EvaluationError
from minitvm.interpreter import Interpreter
from minitvm.ir import Call, Function, IRModule, Op
from minitvm.ir.blame import blame
from minitvm.ops.apply import Value, call_value
from minitvm.runtime import ENDLESS, check_value, take_inputs, take_param
from minitvm.vm import bytecode
from minitvm.vm.bytecode import Register, VMFunction


class Step(NamedTuple):
    """The machine just before it runs the instruction `function.code[pc]`."""

    function: VMFunction
    pc: int
    registers: dict[Register, Value]
    depth: int


class Site(NamedTuple):
    """Where a kernel is run: at `function.code[number]`, with `depth` calls under way around it."""

    function: VMFunction
    number: int
    depth: int


KernelRunner = Callable[[Site, Sequence[Value]], Value]


@dataclass(frozen=True, repr=False)
class Executable:
    """Bytecode for each function, and the module that it was made from, after the passes.

    `params` has the values of those parameters of `main` that were fixed when it was compiled.
    """

    functions: Mapping[str, VMFunction]
    mod: IRModule
    params: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.functions.values()))

    def run(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Value:
        """Run `main` on inputs given by position or by name. Return an array, or a tuple."""
        return Machine(self, args, inputs).finish()

    def take_inputs(self, args: Sequence[Any], inputs: Mapping[str, Any] | None) -> list[Value]:
        """Check what is given for the parameters of `main` that are not among `params`."""
        free = [x for x in self.mod["main"].params if x.name_hint not in self.params]
        return take_inputs(free, args, inputs)

    def kernel_runner(self) -> KernelRunner:
        """Return what runs the kernels. Here it is NumPy, and in `native/` it is machine code."""
        interpreter = Interpreter(self.mod)

        def run(site: Site, args: Sequence[Value]) -> Value:
            match site.function.code[site.number]:
                case bytecode.InvokePacked(_, Call(Op() as op, _, attrs)):
                    return call_value(op, args, attrs)
                case bytecode.InvokePacked(_, Call(Function() as primitive)):
                    return interpreter.call(primitive, args)

        return run

    def trace(self, *args: Any, inputs: Mapping[str, Any] | None = None) -> Iterator[Step]:
        """Run `main`, and yield the state of the machine before each instruction."""
        machine = Machine(self, args, inputs)
        while machine.stack:
            frame = machine.stack[-1]
            yield Step(frame.function, frame.pc, dict(frame.registers), len(machine.stack) - 1)
            machine.step()


@dataclass(frozen=True)
class Closure:
    """A function as a value, with the values that it captured."""

    function: str
    captured: tuple[Value, ...]

    def __repr__(self) -> str:
        return f"<closure @{self.function}>"


@dataclass
class Frame:
    """One call under way. `pc`, the program counter, is the number of its next instruction."""

    function: VMFunction
    registers: dict[Register, Value]
    return_to: Register
    pc: int = 0


class Machine:
    """One run of an executable."""

    def __init__(
        self,
        executable: Executable,
        args: Sequence[Any],
        inputs: Mapping[str, Any] | None,
        run_kernel: KernelRunner | None = None,
    ) -> None:
        self.executable = executable
        self.run_kernel = run_kernel or executable.kernel_runner()
        self.stack: list[Frame] = []
        self.result: Value = None
        given, fixed = iter(executable.take_inputs(args, inputs)), executable.params
        params = executable.mod["main"].params
        values = [take_param(x, fixed) if x.name_hint in fixed else next(given) for x in params]
        self.enter("main", values, -1)

    def enter(self, name: str, args: Sequence[Value], return_to: Register) -> None:
        """Start a call, whose result will go to one of the caller's registers."""
        if len(self.stack) >= MAX_CALL_DEPTH:
            raise EvaluationError(ENDLESS)
        function = self.executable.functions[name]
        for var, arg in zip(function.variables, args, strict=True):
            check_value(arg, var.type_annotation, f"%{var.name_hint}")
        self.stack.append(Frame(function, dict(enumerate(args)), return_to))

    def finish(self) -> Value:
        """Run to the end, and return the result."""
        while self.stack:
            self.step()
        return self.result

    def step(self) -> None:
        """Carry out the next instruction."""
        frame = self.stack[-1]
        instruction = frame.function.code[frame.pc]
        frame.pc += 1
        try:
            self.execute(instruction, frame)
        except EvaluationError as error:
            node = getattr(instruction, "call", getattr(instruction, "var", frame.function.source))
            raise blame(error, self.executable.mod, node) from error.__cause__

    def execute(self, instruction: bytecode.Instruction, frame: Frame) -> None:
        """Do what an instruction says."""

        def read(*sources: Register) -> list[Value]:
            for source in sources:
                if source not in frame.registers:
                    raise EvaluationError(f"`{instruction}` reads ${source}, which holds nothing.")
            return [frame.registers[source] for source in sources]

        registers = frame.registers
        match instruction:
            case bytecode.InvokePacked(dst, _, args):
                site = Site(frame.function, frame.pc - 1, len(self.stack) - 1)
                registers[dst] = self.run_kernel(site, read(*args))
            case bytecode.LoadConst(dst, value):
                registers[dst] = value
            case bytecode.Move(dst, src):
                [registers[dst]] = read(src)
            case bytecode.AllocTuple(dst, fields):
                registers[dst] = tuple(read(*fields))
            case bytecode.GetField(dst, src, index):
                registers[dst] = read(src)[0][index]
            case bytecode.AllocClosure(dst, name, captured):
                registers[dst] = Closure(name, tuple(read(*captured)))
            case bytecode.Invoke(dst, name, args):
                self.enter(name, read(*args), dst)
            case bytecode.InvokeClosure(dst, src, args):
                [closure] = read(src)
                self.enter(closure.function, [*closure.captured, *read(*args)], dst)
            case bytecode.Check(src, var):
                check_value(read(src)[0], var.type_annotation, f"%{var.name_hint}")
            case bytecode.GotoUnless(cond, target):
                frame.pc = frame.pc if read(cond)[0] else target
            case bytecode.Goto(target):
                frame.pc = target
            case bytecode.Ret(src):
                [self.result] = read(src)
                check_value(self.result, frame.function.source.ret_type, "the function's result")
                self.stack.pop()
                if self.stack:
                    self.stack[-1].registers[frame.return_to] = self.result
