"""The renderer: one stage as a function in LLVM's text, with one case for each kind of node.

LLVM's language has one operation to a line, and each line names its result, as in
`%t.7 = fadd float %t.5, %t.6`. It has no loops, only labels and jumps.

A vectorized loop becomes no loop at all. Its body is written once, and each value that depends on
the loop's variable is a vector, such as `<16 x float>`, with a *lane* for each step. A guard may
hold in only some of the lanes. Those form the *mask*, and memory is changed only in them.

The function returns 0, or else the number of one of its `faults`: a `require` that did not hold.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from minitvm.loops.formulas import unchecked
from minitvm.loops.linear import Linear, flat_index
from minitvm.loops.llvm import memory
from minitvm.loops.llvm.instructions import Value, Writer, constant, vector
from minitvm.loops.names import Names
from minitvm.loops.passes.rewriting import check_operations
from minitvm.loops.scalars import INDEX, Apply, Const, Require, Scalar, Var
from minitvm.loops.statements import Allocate, Block, For, If, Stage, Store
from minitvm.loops.tensors import Load, Tensor
from minitvm.loops.traversal import post_order


@dataclass(frozen=True)
class Scope:
    """One place in the loops."""

    values: dict[Scalar, Value]  # The nodes that have been computed.
    lane: Var | None = None  # The variable of the vectorized loop that we are in.
    mask: Value | None = None


class Renderer:
    """Writes a stage. `text` is the result, and `params` are the tensors that it takes."""

    def __init__(self, stage: Stage, number: int) -> None:
        self.out, self.names, self.scope = Writer(), Names(), Scope({})
        self.faults: list[str] = []
        self.params = [*stage.reads, stage.tensor]
        self.arrays = {x: Value(f"%{self.names[x]}", "address") for x in self.params}
        # Each name of ours has a dot in it, which no tensor's has. LLVM keeps "llvm." for itself.
        self.name = f"stage.{number}.{self.names[stage.tensor]}"
        self.entry = f"{self.name}.entry"
        self.block(stage.body)
        self.text = self.function()

    def function(self) -> str:
        """Wrap the lines up. The driver calls the entry, with the addresses in an array."""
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

    def block(self, statements: Block) -> None:
        """Write statements."""
        for statement in statements:
            check_operations(len(self.out.lines))
            match statement:
                case For(var, "vectorized", body):
                    with self.inside({var: vector(range(var.extent), INDEX)}, lane=var):
                        self.block(body)
                case For(var, "unrolled", body):
                    for step in range(var.extent):
                        with self.inside({var: constant(step)}):
                            self.block(body)
                case For(var, kind, body):
                    ends = self.share(var) if kind == "parallel" else map(constant, (0, var.extent))
                    with self.out.loop(self.names[var], *ends) as now, self.inside({var: now}):
                        self.block(body)
                case If(condition, body):
                    with self.branch(condition, True):
                        self.block(body)
                case Store(tensor, indices, value):
                    with self.inside({}):  # A load from before a store may be out of date after it.
                        *_, result = map(self.value, (*filter(_is_checked, indices), value))
                        memory.store(self.out, self.place(tensor, indices), result)
                case Allocate(tensor) if tensor not in self.arrays:  # Peeled copies share one.
                    name, cells = self.names[tensor], prod(tensor.shape)
                    self.arrays[tensor] = memory.local(self.out, name, tensor.dtype, cells)

    def node(self, node: Scalar) -> Value:
        """Write one node of a formula, whose children have been computed."""
        match node:
            case Const(number):
                return constant(number, node.dtype)
            case Load(tensor):
                return memory.load(self.out, self.place(tensor, node.args))
            case Require(message, args=(condition, value)):
                self.fail_unless(condition, message)
                return self.value(value)
            case Apply("prefetch", args=(value,)):
                if isinstance(value, Load):
                    memory.prefetch(self.out, self.place(value.tensor, value.args))
                return self.value(value)
            case Apply("if_then_else"):
                return self.either(node)
            case Apply("cast", args=(value,)):
                return self.out.convert(self.value(value), node.dtype)
            case Apply("from_bits", args=(value,)):
                return self.out.cast("bitcast", self.value(value), node.dtype)
        assert isinstance(node, Apply)
        return self.out.operation(node.op, *map(self.value, node.args))

    def value(self, formula: Scalar) -> Value:
        """Write the lines that compute a formula, as far as it has not been computed yet."""
        values = self.scope.values
        if formula in values:
            return values[formula]
        for node in post_order(formula, done=values, enter_branches=False):
            # Most indices are needed only as part of an address, which `place` works out.
            if node.dtype != INDEX or formula.dtype == INDEX or isinstance(node, Require):
                values[node] = self.node(node)
        return values[formula]

    @contextmanager
    def inside(self, values: dict[Scalar, Value], **changes: Any) -> Iterator[None]:
        """Enter a scope. What is computed there is forgotten on the way out."""
        outside = self.scope
        self.scope = replace(outside, values=outside.values | values, **changes)
        yield
        self.scope = outside

    def share(self, var: Var) -> list[Value]:
        """Find where a thread starts and stops. Thread t of n starts at `extent * t // n`."""
        thread, threads = Value("%.thread", INDEX), Value("%.threads", INDEX)
        return [
            self.out.operation("//", self.out.operation("*", constant(var.extent), t), threads)
            for t in (thread, self.out.operation("+", thread, constant(1)))
        ]

    def test(self, condition: Scalar, holds: bool) -> Value:
        """Find the lanes of the mask in which a condition holds, or those in which it fails."""
        test, mask = self.value(condition if holds else condition == False), self.scope.mask  # noqa: E712
        return self.out.operation("&", mask, test) if mask and test.lanes else test

    @contextmanager
    def branch(self, condition: Scalar, holds: bool) -> Iterator[Value]:
        """Enter a scope that runs only where a condition holds, or only where it fails."""
        test = self.test(condition, holds)
        with self.out.only_if(test), self.inside({}, mask=test if test.lanes else self.scope.mask):
            yield test

    def fail_unless(self, condition: Scalar, message: str) -> None:
        """Return from the function with a fault, if a condition fails."""
        if message not in self.faults:
            self.faults.append(message)
        fault = f".fault.{self.faults.index(message) + 1}"
        with self.out.only_if(self.test(condition, False), then_go_to=fault):
            pass

    def either(self, node: Apply) -> Value:
        """Write an `if_then_else`. Each side leaves its value in a slot, in its own lanes."""
        lane = self.scope.lane
        lanes = lane.extent if lane is not None and lane in node.variables else 0
        zero = Value("zeroinitializer", node.dtype, lanes)
        slot = self.out.slot("either", zero.type)
        so_far = (f"load {zero.type}, {slot}", zero.dtype, zero.lanes)
        self.out.do(f"store {zero}, {slot}")
        for holds, side in zip((True, False), node.args[1:], strict=True):
            with self.branch(node.args[0], holds) as test:
                both = self.out.operation("where", test, self.value(side), self.out.result(*so_far))
                self.out.do(f"store {both}, {slot}")
        return self.out.result(*so_far)

    def place(self, tensor: Tensor, indices: tuple[Scalar, ...]) -> memory.Place:
        """Find where an element lies in its array. Its indices have passed their checks."""
        lane = self.scope.lane
        offset, stride = _offset_and_stride(tensor.shape, tuple(map(unchecked, indices)), lane)
        first, is_local = self.value(offset), tensor not in self.params
        lanes = lane.extent if lane is not None and stride else first.lanes
        array, mask = self.arrays[tensor], self.scope.mask
        return memory.Place(array, tensor.dtype, first, stride, lanes, mask, is_local)


def _is_checked(index: Scalar) -> bool:
    return isinstance(index, Require)


@lru_cache(64)  # Each copy of an unrolled loop asks again.
def _offset_and_stride(
    shape: tuple[int, ...], indices: tuple[Scalar, ...], lane: Var | None
) -> tuple[Scalar, int]:
    """Write an element's place as `offset + lane * stride`. Failing that, the stride is 0."""
    place = flat_index(shape, indices)
    varying = [term for term in place.terms if lane in term.variables]
    if len(varying) != 1 or varying[0] is not lane:
        return place.formula(), 0
    return (place - Linear({lane: place.terms[lane]})).formula(), place.terms[lane]
