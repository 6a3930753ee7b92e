"""From a module to bytecode. Every value gets a register of its own."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

from minitvm import transform
from minitvm.errors import Error, suggest
from minitvm.infer import infer_type
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    IRModule,
    Let,
    Op,
    TensorType,
    Tuple,
    TupleGetItem,
    Var,
)
from minitvm.ir.module import as_module
from minitvm.ir.scopes import Bind, Block, Layout
from minitvm.ir.traversal import is_primitive
from minitvm.transform.base import PassLike
from minitvm.vm import bytecode
from minitvm.vm.bytecode import Goto, GotoUnless, Instruction, Move, Register, VMFunction
from minitvm.vm.machine import Executable

Passes = Iterable[PassLike] | None
Params = Mapping[str, Any] | None

TARGETS: dict[str, Callable[[int], "Compiler"]] = {}
"""For each back end, what makes its compiler for a number of threads."""


def default_passes() -> list[transform.Pass]:
    """List our versions of the passes that TVM 0.6 runs before it makes bytecode, in its order."""
    return [
        transform.RemoveUnusedFunctions(),
        transform.SimplifyInferenceSafely(),
        transform.EliminateCommonSubexpr(),
        transform.InlinePrimitives(),
        transform.FoldConstant(),
        transform.FuseOps(),
        transform.ToANormalForm(),
        transform.LambdaLift(),
        transform.InlinePrimitives(),
    ]


@overload
def compile(
    mod: IRModule | Expr, passes: Passes = None, *, target: None = None, params: Params = None
) -> Executable: ...
@overload
def compile(
    mod: IRModule | Expr,
    passes: Passes = None,
    *,
    target: str,
    threads: int = 1,
    params: Params = None,
) -> Any: ...
def compile(
    mod: IRModule | Expr,
    passes: Passes = None,
    *,
    target: str | None = None,
    threads: int = 1,
    params: Params = None,
) -> Executable:
    """Run the passes, by default `default_passes()`, and turn the result into bytecode.

    Its kernels are NumPy calls. With `target="llvm"` they are machine code, on `threads` threads.
    `params` fixes some parameters of `main` by name, such as weights. A run takes only the others.
    """
    return compiler_for(target, threads).compile(mod, passes, params)


def compiler_for(target: str | None, threads: int = 1) -> "Compiler":
    """Return a target's compiler."""
    if target is None and threads == 1:
        return Compiler()
    if not isinstance(target, str) or target not in TARGETS:
        raise Error(f'Expected target="llvm" for machine code and threads, found {target!r}.')
    return TARGETS[target](threads)


def _checked_params(mod: IRModule, params: Params) -> Mapping[str, Any]:
    params = {} if params is None else params
    if not isinstance(params, Mapping):
        raise Error(f"Expected a mapping from names to arrays as params, found {params!r:.60}.")
    types = {x.name_hint: x.type_annotation for x in mod["main"].params} if params else {}
    for name in params:
        if name not in types:
            raise Error(f"@main has no parameter {name!r}.{suggest(str(name), types)}")
        if not isinstance(found := types[name], TensorType) or None in found.shape:
            raise Error(f"Only a tensor with no ? can be among params, but %{name} is {found}.")
    return params


class Compiler:
    """Compiles one function at a time, adding instructions to `code`."""

    def compile(
        self, mod: IRModule | Expr, passes: Passes = None, params: Params = None
    ) -> Executable:
        """Check the module, run the passes, and compile each function."""
        mod = as_module(mod)
        infer_type(mod)
        mod = transform.Sequential(default_passes() if passes is None else passes)(mod)
        # Bytecode has no inner functions, whichever passes were asked for.
        mod = transform.LambdaLift()(mod)
        self.types = infer_type(mod)
        self.pending = [(name, function, function.params) for name, function in mod.items()]
        # The list grows as we meet functions that are used as values.
        functions = {entry[0]: self.compile_function(*entry) for entry in self.pending}
        return Executable(functions, mod, params=_checked_params(mod, params))

    def compile_function(self, name: str, source: Function, params: tuple[Var, ...]) -> VMFunction:
        """Compile a function, whose parameters take the first registers."""
        self.name, self.params = name, params
        self.layout = Layout(source, enter_primitives=False)
        self.code: list[Instruction] = []
        self.registers: dict[Expr, Register] = {param: i for i, param in enumerate(params)}
        self.register_count = len(params)
        self.emit(bytecode.Ret(self.compile_block(self.layout.blocks[source][0])))
        return VMFunction(name, params, self.code, source)

    def emit(self, instruction: Instruction) -> int:
        """Add an instruction, and return its number."""
        self.code.append(instruction)
        return len(self.code) - 1

    def new_register(self) -> Register:
        """Return a register that holds nothing yet."""
        self.register_count += 1
        return self.register_count - 1

    def register_of(self, node: Expr) -> Register:
        """Return the register that holds a value. A function gets one only when used as a value."""
        if isinstance(node, GlobalVar):
            closure = bytecode.AllocClosure(self.new_register(), node.name_hint)
        elif isinstance(node, Function):
            # After lambda lifting, it is a primitive or else the body of a `Closure=1` global.
            captured = () if node.is_primitive else self.params
            name = f"{self.name}.{len(self.pending)}"
            self.pending.append((name, node, captured + node.params))
            closure = bytecode.AllocClosure(self.new_register(), name, tuple(range(len(captured))))
        else:
            return self.registers[node]
        self.emit(closure)
        return closure.dst

    def compile_block(self, block: Block) -> Register:
        """Compile a block's steps, and return the register that holds its result."""
        for step in block.steps:
            if isinstance(step, Bind):
                # A variable is only another name for its value's register.
                var, value = step.let.var, step.let.value
                self.registers[var] = self.register_of(value)
                if self.types[var] != self.types[value]:
                    self.emit(bytecode.Check(self.registers[var], var))
            elif isinstance(step, Let):
                self.registers[step] = self.compile_block(self.layout.blocks[step][0])
            elif isinstance(step, If):
                cond = self.register_of(step.cond)
                self.registers[step] = self.compile_if(cond, *self.layout.blocks[step])
            elif not isinstance(step, Var | GlobalVar | Op | Function):
                self.registers[step] = self.compile_value(step)
        return self.register_of(block.result)

    def compile_if(self, cond: Register, true_block: Block, false_block: Block) -> Register:
        """Compile both branches, and return the register in which either leaves its value."""
        result = self.new_register()
        # Where the two jumps lead is not known yet, so they are filled in afterwards.
        to_false = self.emit(GotoUnless(cond, -1))
        self.emit(Move(result, self.compile_block(true_block)))
        to_end = self.emit(Goto(-1))
        self.code[to_false] = GotoUnless(cond, len(self.code))
        self.emit(Move(result, self.compile_block(false_block)))
        self.code[to_end] = Goto(len(self.code))
        return result

    def compile_value(self, node: Expr) -> Register:
        """Emit the one instruction that computes a node from its operands."""
        operands = node.args if isinstance(node, Call) else node.children()
        args = tuple([self.register_of(operand) for operand in operands])
        dst = self.new_register()
        match node:
            case Constant(data):
                self.emit(bytecode.LoadConst(dst, data))
            case Tuple():
                self.emit(bytecode.AllocTuple(dst, args))
            case TupleGetItem(_, index):
                self.emit(bytecode.GetField(dst, args[0], index))
            case Call(GlobalVar(name)):
                self.emit(bytecode.Invoke(dst, name, args))
            case Call(callee) if isinstance(callee, Op) or is_primitive(callee):
                self.emit(bytecode.InvokePacked(dst, node, args))
            case Call(callee):
                self.emit(bytecode.InvokeClosure(dst, self.register_of(callee), args))
        return dst
