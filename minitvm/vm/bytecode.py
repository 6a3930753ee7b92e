"""The VM's instructions. A register is a number, written `$3`, and each call has its own set."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from minitvm.arrays import Array
from minitvm.ir import Call, Function, Var, post_order
from minitvm.ir.traversal import op_name
from minitvm.text.values import format_value

Register: TypeAlias = int


def _registers(registers: Iterable[Register]) -> str:
    return f"({', '.join(f'${register}' for register in registers)})"


@dataclass(frozen=True, eq=False)
class LoadConst:
    """Put a constant in `dst`."""

    dst: Register
    value: Array

    def __str__(self) -> str:
        shown = format_value(self.value) if self.value.size <= 6 else f"of shape {self.value.shape}"
        return f"${self.dst} = load_const {shown}"


@dataclass(frozen=True)
class Move:
    """Copy `src` to `dst`."""

    dst: Register
    src: Register

    def __str__(self) -> str:
        return f"${self.dst} = move ${self.src}"


@dataclass(frozen=True)
class InvokePacked:
    """Run a kernel: the operator or the primitive function that `call` calls."""

    dst: Register
    call: Call
    args: tuple[Register, ...]

    @property
    def kernel_name(self) -> str:
        """The operator's name, or those of the operators that were fused."""
        fused = [name for node in post_order(self.call.op) if (name := op_name(node))]
        name = op_name(self.call) or "_".join(["fused", *fused]).replace(".", "_")
        return name if len(name) <= 60 else f"{name[:57]}..."

    def __str__(self) -> str:
        return f"${self.dst} = invoke_packed {self.kernel_name}{_registers(self.args)}"


@dataclass(frozen=True)
class Invoke:
    """Call the function of this name."""

    dst: Register
    function: str
    args: tuple[Register, ...]

    def __str__(self) -> str:
        return f"${self.dst} = invoke @{self.function}{_registers(self.args)}"


@dataclass(frozen=True)
class AllocClosure:
    """Make a value of a function, together with the first of its arguments."""

    dst: Register
    function: str
    captured: tuple[Register, ...] = ()

    def __str__(self) -> str:
        return f"${self.dst} = alloc_closure @{self.function}{_registers(self.captured)}"


@dataclass(frozen=True)
class InvokeClosure:
    """Call the function value that is in the register `closure`."""

    dst: Register
    closure: Register
    args: tuple[Register, ...]

    def __str__(self) -> str:
        return f"${self.dst} = invoke_closure ${self.closure}{_registers(self.args)}"


@dataclass(frozen=True)
class AllocTuple:
    """Make a tuple."""

    dst: Register
    fields: tuple[Register, ...]

    def __str__(self) -> str:
        return f"${self.dst} = alloc_tuple {_registers(self.fields)}"


@dataclass(frozen=True)
class GetField:
    """Take one field of a tuple."""

    dst: Register
    src: Register
    index: int

    def __str__(self) -> str:
        return f"${self.dst} = get_field ${self.src}.{self.index}"


@dataclass(frozen=True)
class Check:
    """Stop unless `src` fits the annotation of `var`. Only a type with a `?` needs this."""

    src: Register
    var: Var

    def __str__(self) -> str:
        return f"check ${self.src}: {self.var.type_annotation}"


@dataclass(frozen=True)
class GotoUnless:
    """Go on if `cond` is true, and otherwise go to the instruction numbered `target`."""

    cond: Register
    target: int

    def __str__(self) -> str:
        return f"unless ${self.cond} goto {self.target}"


@dataclass(frozen=True)
class Goto:
    """Go to the instruction numbered `target`."""

    target: int

    def __str__(self) -> str:
        return f"goto {self.target}"


@dataclass(frozen=True)
class Ret:
    """Return `src` to the caller."""

    src: Register

    def __str__(self) -> str:
        return f"ret ${self.src}"


Instruction: TypeAlias = (
    LoadConst | Move | InvokePacked | Invoke | AllocClosure | InvokeClosure
    | AllocTuple | GetField | Check | GotoUnless | Goto | Ret
)  # fmt: skip


def reads(instruction: Instruction) -> tuple[Register, ...]:
    """List the registers that an instruction reads."""
    match instruction:
        case Move(src=src) | GetField(src=src) | Check(src=src) | Ret(src=src) | GotoUnless(src):
            return (src,)
        case InvokePacked(args=args) | Invoke(args=args):
            return args
        case AllocTuple(fields=parts) | AllocClosure(captured=parts):
            return parts
        case InvokeClosure(closure=closure, args=args):
            return (closure, *args)
    return ()


@dataclass(frozen=True, repr=False)
class VMFunction:
    """A compiled function. Its arguments arrive in `$0`, `$1`, ..., after any that it captured."""

    name: str
    variables: tuple[Var, ...]
    code: list[Instruction]
    source: Function

    @property
    def params(self) -> list[str]:
        """The names of the parameters."""
        return [var.name_hint for var in self.variables]

    def __repr__(self) -> str:
        params = ", ".join(f"${i}: %{name}" for i, name in enumerate(self.params))
        lines = [f"{pc:>4}  {instruction}" for pc, instruction in enumerate(self.code)]
        return "\n".join([f"@{self.name}({params}):", *lines])
