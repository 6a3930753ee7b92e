"""Writing loops as Python. `checked.py` runs this very text, so it has to be exact."""

from collections import ChainMap, Counter
from collections.abc import Sequence
from typing import NamedTuple

from minitvm.loops.names import INTEGER_DIVISIONS, Names
from minitvm.loops.scalars import (
    COMPARISONS,
    INDEX,
    OPERATIONS,
    Apply,
    Const,
    Reduce,
    Require,
    Scalar,
    Var,
    kind,
)
from minitvm.loops.statements import Allocate, Block, For, If, Stage, Store
from minitvm.loops.tensors import Load, Tensor
from minitvm.loops.traversal import is_branching, post_order

_BINDING = {"|": 2, "&": 3, ">>": 4, "+": 5, "-": 5, "*": 6, "/": 6, "//": 6, "%": 6}
_BINDING |= dict.fromkeys(COMPARISONS, 1)
_ATOM, _LONG = 7, 60


class Text(NamedTuple):
    """A formula as Python, with how tightly its outermost operator binds."""

    code: str
    binding: int = _ATOM

    def tighter_than(self, binding: int) -> str:
        """Return the code, in parentheses if it needs them."""
        return self.code if self.binding > binding else f"({self.code})"


def kernel_text(
    name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], stages: Sequence[Stage]
) -> str:
    """Write a kernel as a function that takes its inputs, and then the arrays for its results."""
    printer = _Printer()
    params = [printer.names[tensor] for tensor in (*inputs, *outputs)]
    printer.line(f"def {Names().unused(name)}({', '.join(params)}):")
    for stage in stages:
        is_output = stage.tensor in outputs
        printer.block(stage.body if is_output else [Allocate(stage.tensor), *stage.body])
    return "\n".join(printer.lines)


def formula_text(formula: Scalar) -> str:
    """Write a formula by itself, for a reader."""
    printer = _Printer()
    result = printer.formula(formula)
    return "\n".join([*printer.lines, result])


Scalar.__repr__ = formula_text  # type: ignore[method-assign, assignment]


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.names = Names()

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def block(self, statements: Block) -> None:
        self.depth += 1
        for statement in statements:
            match statement:
                case For(var, how, body):
                    self.line(f"for {self.names[var]} in {how}({var.extent}):")
                    self.block(body)
                    self.names.pop(var, None)  # The next loop may have this name again.
                case If(condition, body):
                    self.line(f"if {self.formula(condition)}:")
                    self.block(body)
                case Store(tensor, indices, value):
                    place = self.formula(tensor.at(indices))
                    text = str(value.value) if isinstance(value, Const) else self.formula(value)
                    self.line(f"{place} = {text}")
                case Allocate(tensor):
                    name = self.names[tensor]
                    self.line(f'{name} = empty({tensor.shape}, "{tensor.dtype}", name="{name}")')
        if not statements:
            self.line("pass")
        self.depth -= 1

    def formula(self, formula: Scalar) -> str:
        self.uses = Counter(arg for node in post_order(formula) for arg in node.args)
        return self.write(formula, ChainMap()).code

    def write(self, formula: Scalar, texts: ChainMap[Scalar, Text]) -> Text:
        """Write a formula. A value that is used twice, or is long, gets a line of its own first."""
        for node in post_order(formula, done=texts, enter_branches=False):
            if is_branching(node):
                text = self.branches(node, texts)
            else:
                text = self.node(node, [texts[arg] for arg in node.args])
            is_reused = self.uses[node] > 1 and node.args and node.dtype != INDEX
            if node is not formula and (is_reused or len(text.code) > _LONG):
                self.line(f"{self.temporary(node)} = {text.code}")
                text = Text(self.temporary(node))
            texts[node] = text
        return texts[formula]

    def temporary(self, node: Scalar) -> str:
        if node not in self.names:
            self.names[node] = self.names.unused("t")
        return self.names[node]

    def branches(self, node: Apply, texts: ChainMap[Scalar, Text]) -> Text:
        """Write `a if c else b`, or else an `if` statement, when a side needs lines of its own."""
        start, test, sides = len(self.lines), texts[node.args[0]], []
        for heading, side in zip([f"if {test.code}:", "else:"], node.args[1:], strict=True):
            self.line(heading)
            self.depth += 1
            sides.append(self.write(side, texts.new_child()))
            self.line(f"{self.temporary(node)} = {sides[-1].code}")
            self.depth -= 1
        if len(self.lines) > start + 4:
            return Text(self.temporary(node))
        del self.lines[start:], self.names[node]
        return Text(f"{sides[0].tighter_than(0)} if {test.tighter_than(0)} else {sides[1].code}", 0)

    def node(self, node: Scalar, args: list[Text]) -> Text:
        """Write one node, given the text of its children."""
        match node:
            case Var():
                return Text(self.names[node])
            case Const(value):
                is_plain = node.dtype in (INDEX, "bool")
                return Text(f"{value!s}" if is_plain else f"{node.dtype}({value!s})")
            case Load(tensor):
                return Text(f"{self.names[tensor]}[{', '.join(x.code for x in args) or '()'}]")
            case Require(message):
                return Text(f"require({args[0].code}, {args[1].code}, {message!r})")
            case Reduce(op, axes):
                ranges = " ".join(f"for {self.names[x]} in range({x.extent})" for x in axes)
                return Text(f"{'sum' if op == '+' else 'max'}({args[0].code} {ranges})")
        assert isinstance(node, Apply)
        op = node.dtype if node.op == "cast" else node.op
        if op in INTEGER_DIVISIONS and node.dtype != INDEX and kind(node.dtype) != "f":
            op = INTEGER_DIVISIONS[op]
        elif op in OPERATIONS and not all(isinstance(arg, Const) for arg in node.args):
            # Beside a value of its dtype, NumPy lets a bare number take that dtype.
            pairs = zip(node.args, args, strict=True)
            args = [Text(str(arg.value)) if isinstance(arg, Const) else text for arg, text in pairs]
        if op not in _BINDING:
            return Text(f"{op}({', '.join(arg.code for arg in args)})")
        binding = _BINDING[op]
        left = args[0].tighter_than(binding if op in COMPARISONS else binding - 1)
        return Text(f"{left} {op} {args[1].tighter_than(binding)}", binding)
