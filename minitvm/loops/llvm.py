"""Writing one stage as a function in LLVM's text.

LLVM's language has one operation to a line, and each line names its result, as in
`%t.7 = fadd float %t.5, %t.6`. It has no loops, only labels and jumps.

A vectorized loop becomes no loop at all. Its body is written once, and each value that depends on
the loop's variable is a vector, such as `<16 x float>`, with a *lane* for each step. A guard may
hold in only some of the lanes. Those form the *mask*, and memory is touched only in them. A vector
always fills whole registers, so a loop of 24 steps may get 32 lanes, with 8 of them masked off.

The function returns 0, or else the number of one of its `faults`. Each index that the bounds do
not prove to be in range is tested as it runs, and so is each divisor of an integer.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from minitvm.loops import memory
from minitvm.loops.approximations import instruction
from minitvm.loops.bounds import Bounds
from minitvm.loops.cpus import Cpu
from minitvm.loops.expansions import expand
from minitvm.loops.instructions import Value, Writer, constant, type_name, vector
from minitvm.loops.linear import Linear
from minitvm.loops.peeling import peel
from minitvm.loops.printer import Names
from minitvm.loops.scalars import INDEX, UNMET, Apply, Const, Load, Scalar, Var, kind
from minitvm.loops.simplifier import Simplifier, check_operations
from minitvm.loops.statements import Allocate, Block, For, If, Stage, Store
from minitvm.loops.tensors import Tensor
from minitvm.loops.traversal import is_branching, post_order


@dataclass(frozen=True)
class Scope:
    """What is known at one place in the loops."""

    values: ChainMap[Scalar, Value]  # The nodes that have been computed.
    bounds: Bounds
    lane: Var | None = None  # The variable of the vectorized loop that we are in.
    steps: range = range(0)  # That variable's value in each lane.
    mask: Value | None = None


class Emitter:
    """Writes a stage. `text` is the result, and `params` are the tensors that it takes."""

    def __init__(self, stage: Stage, number: int, cpu: Cpu) -> None:
        self.out, self.names, self.scope = Writer(), Names(), Scope(ChainMap(), Bounds())
        self.faults: list[str] = []
        self.params = [*stage.reads, stage.tensor]
        self.arrays = {x: Value(f"%{self.names[x]}", "address") for x in self.params}
        self.register = cpu.lanes(stage.tensor.dtype)
        # Each name of ours has a dot in it, which no tensor's has. LLVM keeps "llvm." for itself.
        self.name = f"stage.{number}.{self.names[stage.tensor]}"
        self.entry = f"{self.name}.entry"
        self.block(Simplifier().block(peel(stage.body, Bounds()), Bounds()))
        self.text = self.function()

    def function(self) -> str:
        """Wrap the lines up. Python calls the entry, with the addresses in an array."""
        addresses, share = [self.arrays[x].name for x in self.params], "i64 %.thread, i64 %.threads"
        # `noalias` promises that what is written through one address is not read through another.
        params = ", ".join([*[f"ptr noalias {address}" for address in addresses], share])
        lines = [f"define i32 @{self.name}({params}) noinline nounwind {{", *self.out.slots]
        lines += [*self.out.lines, "  ret i32 0"]
        lines += [f".fault.{n}:\n  ret i32 {n}" for n in range(1, len(self.faults) + 1)]
        lines += ["}\n", f"define i32 @{self.entry}(ptr %.arrays, {share}) nounwind {{"]
        for number, address in enumerate(addresses):
            lines.append(f"  {address}.at = getelementptr ptr, ptr %.arrays, i64 {number}")
            lines.append(f"  {address} = load ptr, ptr {address}.at")
        lines += [f"  %.fault = call i32 @{self.name}({params})", "  ret i32 %.fault", "}"]
        return "\n".join(lines)

    @contextmanager
    def inside(self, values: dict[Scalar, Value], **changes: Any) -> Iterator[None]:
        """Enter a scope. What is computed there is forgotten on the way out."""
        outside = self.scope
        self.scope = replace(outside, values=outside.values.new_child(values), **changes)
        yield
        self.scope = outside

    def block(self, statements: Block) -> None:
        """Write statements."""
        for statement in statements:
            check_operations(len(self.out.lines))
            match statement:
                case For():
                    self.loop(statement)
                case If(condition, body):
                    with self.branch(condition, True):
                        self.block(body)
                case Store(tensor, indices, value):
                    with self.inside({}):  # A load from before a store may be out of date after it.
                        result = self.value(self.contracted(tensor, value))
                        memory.store(self.out, self.place(tensor, indices), result)
                case Allocate(tensor) if tensor not in self.arrays:  # Peeled copies share one.
                    cell = type_name("uint8" if tensor.dtype == "bool" else tensor.dtype)
                    array = f"[{prod(self.shape(tensor))} x {cell}]"
                    self.arrays[tensor] = self.out.slot(self.names[tensor], array)

    def loop(self, loop: For) -> None:
        """Write a loop in the way that its schedule asks for."""
        var, start, stop = loop.var, constant(0), constant(loop.var.extent)
        if loop.kind == "vectorized" and var.extent > 1:
            for steps in whole_registers(var.extent, self.register):
                real = [step < var.extent for step in steps]
                mask = None if all(real) else vector(real, "bool")
                with self.inside({var: vector(steps, INDEX)}, lane=var, steps=steps, mask=mask):
                    self.block(loop.body)
            return
        if loop.kind == "unrolled":
            for step in range(var.extent):
                with self.inside({var: constant(step)}):
                    self.block(loop.body)
            return
        if loop.kind == "parallel":  # Thread t of n starts at extent * t // n.
            thread, threads = Value("%.thread", INDEX), Value("%.threads", INDEX)
            start, stop = [
                self.out.operation("quotient", self.out.operation("*", stop, t), threads)
                for t in (thread, self.out.operation("+", thread, constant(1)))
            ]
        with self.out.loop(self.names[var], start, stop) as counter, self.inside({var: counter}):
            self.block(loop.body)

    @contextmanager
    def branch(self, condition: Scalar, holds: bool) -> Iterator[Value]:
        """Enter a scope that runs only where a condition holds, or only where it fails."""
        test = self.value(condition if holds else condition == False)  # noqa: E712
        mask = self.masked(test) if test.lanes else self.scope.mask
        bounds = self.scope.bounds.assuming(condition, holds)
        with self.out.only_if(self.masked(test)), self.inside({}, bounds=bounds, mask=mask):
            yield test

    def masked(self, test: Value) -> Value:
        """Switch off the lanes that are outside the mask."""
        mask = self.scope.mask
        return self.out.operation("&", mask, test) if mask and test.lanes else test

    def fail_if(self, condition: Scalar, message: str) -> None:
        """Return from the function with a fault, if a condition holds."""
        if message not in self.faults:
            self.faults.append(message)
        fault = f".fault.{self.faults.index(message) + 1}"
        with self.out.only_if(self.masked(self.value(condition)), then_go_to=fault):
            pass

    def contracted(self, tensor: Tensor, value: Scalar) -> Scalar:
        """Make `total + a * b` one instruction. It rounds once, so only a sum may use it."""
        match value:
            case Apply("+", args=(Load(read) as total, Apply("*", args=(a, b)))) if read is tensor:
                return instruction("multiply_add", a, b, total) if kind(a.dtype) == "f" else value
        return value

    def value(self, formula: Scalar) -> Value:
        """Write the lines that compute a formula, as far as it has not been computed yet."""
        values = self.scope.values
        for node in post_order(formula, done=values, enter_branches=False):
            values[node] = self.node(node)
        return values[formula]

    def node(self, node: Scalar) -> Value:
        """Write one node, whose children have been computed."""
        match node:
            case Const(number):
                return constant(number, node.dtype)
            case Load(tensor):
                return memory.load(self.out, self.place(tensor, node.args))
            case Apply("cast"):
                return self.out.convert(self.value(node.args[0]), node.dtype)
            case Apply("from_bits"):
                return self.out.cast("bitcast", self.value(node.args[0]), node.dtype)
            case Apply("require", args=(condition, value)):
                self.fail_if(condition == False, UNMET)  # noqa: E712
                return self.value(value)
            case Apply("/", args=(_, divisor)) if kind(node.dtype) != "f":
                self.fail_if(divisor == 0, "Integer division by zero.")
        assert isinstance(node, Apply)
        if is_branching(node):
            return self.either(node)
        if (expansion := expand(node, self.scope.bounds)) is not None:
            return self.value(expansion)
        return self.out.operation(node.op, *[self.value(arg) for arg in node.args])

    def either(self, node: Apply) -> Value:
        """Write an `if_then_else`. Each side leaves its value in a slot, in its own lanes."""
        lanes = len(self.scope.steps) if self.scope.lane in node.variables else 0
        zero = Value("zeroinitializer", node.dtype, lanes)
        slot = self.out.slot("either", zero.type)
        so_far = (f"load {zero.type}, {slot}", zero.dtype, zero.lanes)
        self.out.do(f"store {zero}, {slot}")
        for holds, side in zip((True, False), node.args[1:], strict=True):
            with self.branch(node.args[0], holds) as test:
                both = self.out.operation("where", test, self.value(side), self.out.result(*so_far))
                self.out.do(f"store {both}, {slot}")
        return self.out.result(*so_far)

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        """Return an array's shape in memory. An accumulator's rows have room for whole vectors."""
        if tensor in self.params:
            return tensor.shape
        *rows, columns = tensor.shape
        return *rows, sum(map(len, whole_registers(columns, self.register)))

    def place(self, tensor: Tensor, indices: tuple[Scalar, ...]) -> memory.Place:
        """Check an element's indices, and find how far it lies from the start of its array."""
        bounds, lane, steps = self.scope.bounds, self.scope.lane, self.scope.steps
        for index, extent in zip(indices, tensor.shape, strict=True):
            low, high = bounds.of(index)
            if low < 0 or high >= extent:
                message = f"{tensor.at(indices)} is out of range: it has the shape {tensor.shape}."
                self.fail_if((index < 0) | (index >= extent), message)
        offset, stride = _offset_and_stride(self.shape(tensor), indices, lane)
        # A mask would keep an accumulator out of registers.
        mask = self.scope.mask if tensor in self.params else None
        first = self.value(offset + steps.start * stride if steps.start and stride else offset)
        lanes = len(steps) if stride else first.lanes
        return memory.Place(self.arrays[tensor], tensor.dtype, first, stride, lanes, mask)


def whole_registers(extent: int, lanes: int) -> list[range]:
    """Cover a loop's steps with vectors whose widths are powers of two.

    LLVM makes slow code of any other width. With 8 `lanes` in a register, 21 steps take three
    registers, and so a vector of 16 and one of 8. And 3 steps take a vector of 4.
    """
    lanes = min(lanes, 2 ** (extent - 1).bit_length())
    vectors, start, stop = [], 0, -(-extent // lanes) * lanes
    while start < stop:
        width = 2 ** ((stop - start).bit_length() - 1)
        vectors.append(range(start, start + width))
        start += width
    return vectors


@lru_cache(64)  # Each copy of an unrolled loop asks again.
def _offset_and_stride(
    shape: tuple[int, ...], indices: tuple[Scalar, ...], lane: Var | None
) -> tuple[Scalar, int]:
    """Write an element's place as `offset + lane * stride`. Failing that, the stride is 0."""
    place = Linear({})
    for index, extent in zip(indices, shape, strict=True):
        place = place * max(extent, 1) + Bounds().linear(index)
    varying = [term for term in place.terms if lane in term.variables]
    if len(varying) != 1 or varying[0] is not lane:
        return place.formula(), 0
    return (place - Linear({lane: place.terms[lane]})).formula(), place.terms[lane]
