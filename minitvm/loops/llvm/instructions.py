"""How LLVM's text is spelt: types, constants, operations, labels and jumps."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple

from minitvm.arrays import whole_dtype
from minitvm.loops.scalars import COMPARISONS, INDEX, bits, kind

# Each has three spellings: for signed integers, for unsigned ones and bools, and for floats.
_INSTRUCTIONS = {
    "+": ("add", "add", "fadd"),
    "-": ("sub", "sub", "fsub"),
    "*": ("mul", "mul", "fmul"),
    "/": ("sdiv", "udiv", "fdiv"),
    "&": ("and", "and", ""),
    "|": ("or", "or", ""),
    ">>": ("ashr", "lshr", ""),
    "//": ("udiv", "udiv", ""),  # After `legalize`, these two have no negative operands.
    "%": ("urem", "urem", ""),
    "<": ("icmp slt", "icmp ult", "fcmp olt"),  # The "o" makes a comparison with NaN false,
    "<=": ("icmp sle", "icmp ule", "fcmp ole"),
    ">": ("icmp sgt", "icmp ugt", "fcmp ogt"),
    ">=": ("icmp sge", "icmp uge", "fcmp oge"),
    "==": ("icmp eq", "icmp eq", "fcmp oeq"),
    "!=": ("icmp ne", "icmp ne", "fcmp une"),  # and the "u" makes it true.
}
# The rest are calls of LLVM's own functions, which mostly have the names that we use.
_INTRINSICS = {
    "maximum": ("smax", "umax", ""),
    "minimum": ("smin", "umin", ""),
    "abs": ("", "", "fabs"),
    "power": ("", "", "pow"),
    "multiply_add": ("", "", "fmuladd"),
}


@cache
def type_name(dtype: str, lanes: int = 0) -> str:
    """Spell a scalar's type, or with `lanes` a vector's."""
    named = {"float32": "float", "float64": "double", "address": "ptr"}
    scalar = named.get(dtype) or f"i{bits(dtype)}"
    return f"<{lanes} x {scalar}>" if lanes else scalar


class Value(NamedTuple):
    """An operand: the name of a result, or a constant. A scalar has 0 lanes."""

    name: str
    dtype: str
    lanes: int = 0

    @property
    def type(self) -> str:
        """Its type, such as `<16 x float>`."""
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def constant(number: float, dtype: str = INDEX) -> Value:
    """Spell a number. LLVM takes a float as the bits of a double, which is exact."""
    if kind(dtype) == "f":
        return Value(f"0x{struct.pack('>d', number).hex().upper()}", dtype)
    return Value(str(number).lower(), dtype)


@lru_cache(256)
def vector(numbers: Sequence[float], dtype: str) -> Value:
    """Spell a vector of numbers."""
    elements = [str(constant(number, dtype)) for number in numbers]
    return Value(f"<{', '.join(elements)}>", dtype, len(elements))


class Writer:
    """The lines of a function so far. Each method adds some, and returns their result."""

    def __init__(self) -> None:
        self.slots: list[str] = []  # LLVM moves these to registers if they stand at the top.
        self.lines: list[str] = []
        self.numbers = count()

    def do(self, text: str) -> None:
        """Add an instruction that has no result."""
        self.lines.append(f"  {text}")

    def result(self, text: str, dtype: str, lanes: int = 0, name: str = "t") -> Value:
        """Add an instruction, and name its result."""
        value = Value(f"%{name}.{next(self.numbers)}", dtype, lanes)
        self.do(f"{value.name} = {text}")
        return value

    def slot(self, name: str, of_type: str) -> Value:
        """Set memory aside on the stack."""
        address = Value(f"%{name}.{next(self.numbers)}", "address")
        self.slots.append(f"  {address.name} = alloca {of_type}, align 64")
        return address

    def spread(self, value: Value, lanes: int) -> Value:
        """Copy a scalar into every lane."""
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Value(f"splat ({value})", value.dtype, lanes)
        one = type_name(value.dtype, 1)
        first = self.result(f"insertelement {one} poison, {value}, i64 0", value.dtype, 1)
        return self.shuffle(first, [0] * lanes)

    def shuffle(self, value: Value, picks: Iterable[int]) -> Value:
        """Make a vector of some lanes of another. A pick past its end gives 0."""
        order = vector(tuple(picks), "int32")
        text = f"shufflevector {value}, {value.type} zeroinitializer, {order}"
        return self.result(text, value.dtype, order.lanes)

    def operation(self, op: str, *operands: Value) -> Value:
        """Apply an operation, to vectors if any operand is one."""
        lanes = max(operand.lanes for operand in operands)
        args = [self.spread(operand, lanes) for operand in operands]
        last, listed = args[-1], ", ".join(map(str, args))
        spelling = {"i": 0, "u": 1, "b": 1, "f": 2}[kind(last.dtype)]
        if op in _INSTRUCTIONS:
            text = f"{_INSTRUCTIONS[op][spelling]} {args[0]}, {last.name}"
        elif op == "where":
            text = f"select {listed}"
        else:
            name = _INTRINSICS[op][spelling] if op in _INTRINSICS else op
            text = f"call {last.type} @llvm.{name}({listed})"
        return self.result(text, "bool" if op in COMPARISONS else last.dtype, lanes)

    def convert(self, value: Value, dtype: str) -> Value:
        """Convert a value to another dtype."""
        signed, narrower = kind(value.dtype) == "i", bits(dtype) < bits(value.dtype)
        if dtype == "bool":
            return self.operation("!=", value, constant(0, value.dtype))
        if kind(value.dtype) == kind(dtype) == "f":
            name = "fptrunc" if narrower else "fpext"
        elif kind(dtype) == "f":
            name = "sitofp" if signed else "uitofp"
        elif kind(value.dtype) == "f":
            return self._drop_fraction(value, dtype)
        elif bits(dtype) == bits(value.dtype):
            return value._replace(dtype=dtype)
        else:
            name = "trunc" if narrower else "sext" if signed else "zext"
        return self.cast(name, value, dtype)

    def cast(self, name: str, value: Value, dtype: str) -> Value:
        """Add one of LLVM's conversions, by its name."""
        return self.result(f"{name} {value} to {type_name(dtype, value.lanes)}", dtype, value.lanes)

    def _drop_fraction(self, value: Value, dtype: str) -> Value:
        wide = "int64" if dtype == INDEX else whole_dtype(dtype)
        whole = self.cast("fptosi", value, wide)
        if dtype == "uint64":
            is_large = self.operation(">=", value, constant(2.0**63, value.dtype))
            whole = self.operation("where", is_large, self.cast("fptoui", value, wide), whole)
        # Where the float does not fit, `freeze` makes LLVM settle on some number, and keep to it.
        return self.convert(self.result(f"freeze {whole}", wide, value.lanes), dtype)

    @contextmanager
    def only_if(self, condition: Value, *, then_go_to: str = "") -> Iterator[None]:
        """Jump over the lines added inside, unless a condition holds in at least one lane."""
        if condition.lanes:
            condition = self.result(f"call i1 @llvm.vector.reduce.or({condition})", "bool")
        number = next(self.numbers)
        self.do(f"br {condition}, label %then.{number}, label %after.{number}")
        self.lines.append(f"then.{number}:")
        yield
        self.do(f"br label %{then_go_to or f'after.{number}'}")
        self.lines.append(f"after.{number}:")

    @contextmanager
    def loop(self, name: str, start: Value, stop: Value) -> Iterator[Value]:
        """Repeat the lines added inside, with a counter that goes from `start` up to `stop`."""
        counter, top = self.slot(f"{name}.counter", "i64"), f"for.{name}.{next(self.numbers)}"
        self.do(f"store {start}, {counter}")
        self.do(f"br label %{top}")
        self.lines.append(f"{top}:")
        step = self.result(f"load i64, {counter}", INDEX, name=name)
        with self.only_if(self.operation("<", step, stop), then_go_to=top):
            yield step
            self.do(f"store {self.operation('+', step, constant(1))}, {counter}")
