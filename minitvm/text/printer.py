"""From nodes to Relay text.

Each computed node gets a line of its own and a name, `%0`, `%1`, ..., so a shared node is written
once. Such a name is not a variable: only `let` and `fn` bind variables.
"""

import json
import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from minitvm.arrays import Array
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
    TupleGetItem,
    Type,
    Var,
    free_vars,
)
from minitvm.ir.scopes import ATOMS, Bind, Block, Layout
from minitvm.ir.types import tuple_text
from minitvm.ops.placeholder import Placeholder, is_missing_constant
from minitvm.text.metadata import write_metadata
from minitvm.text.scalars import float_text, scalar_text

# TVM takes these for keywords or numbers, even after a % or an @.
_RESERVED = re.compile(
    r"let|fn|def|if|else|type|match|extern|free_var|ref|ref_read|ref_write|True|False|inff\w*"
)


def astext(program: IRModule | Expr) -> str:
    """Write a program in full, with its version line and the data of its constants."""
    printer = Printer(program)
    text = f'#[version = "0.0.5"]\n{printer.text}\n'
    return f"{text}\n{write_metadata(printer.metadata)}" if printer.metadata else text


def pretty(program: IRModule | Expr, types: Mapping[Expr, Type] | None = None) -> str:
    """Write a program for people: the code alone, with a comment for each of the given types."""
    return Printer(program, types).text


def setting_text(value: Any) -> str:
    """Write the value of an attribute."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(setting_text, value))}]"
    if isinstance(value, str):
        return json.dumps(value)
    return float_text(value) if isinstance(value, float) else str(value)


def attrs_text(node: Call | Function) -> list[str]:
    """Write a node's attributes as `name=value`, leaving out those that have their default."""
    if not node.attrs:
        return []
    op = node.op if isinstance(node, Call) else None
    return [f"{n}={setting_text(v)}" for n, v in node.attrs.items() if not _is_default(op, n, v)]


def _is_default(op: Expr | None, name: str, value: Any) -> bool:
    if not isinstance(op, Op) or name in op.always_printed:
        return False
    return name in op.defaults and op.defaults[name] == value


class Names:
    """Hands out names that differ from each other and that TVM can read."""

    def __init__(self) -> None:
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        """Return `hint` made plain, with a number after it if it is taken."""
        name = base = re.sub(r"\W", "_", hint, flags=re.ASCII)
        if not base[:1].isalpha() or _RESERVED.fullmatch(base):
            name = base = f"v{base}"
        while name in self._suffixes:
            self._suffixes[base] += 1
            name = f"{base}{self._suffixes[base]}"
        self._suffixes[name] = 0
        return name


def is_atom(node: Expr) -> bool:
    """Tell whether a node is written out wherever it is used, and has no line of its own."""
    return isinstance(node, ATOMS) or is_missing_constant(node)


class Printer:
    """Writes one program, into `text`. The data of its constants goes into `metadata`."""

    def __init__(self, program: IRModule | Expr, types: Mapping[Expr, Type] | None = None) -> None:
        self.types = types or {}
        self.lines: list[str] = []
        self.metadata: dict[int, Array] = {}
        self._numbers, self._indices = count(), count()
        self._constants: dict[Expr, str] = {}
        self._globals: dict[str, str] = {}
        self._global_names = Names()
        roots = list(program.values()) if isinstance(program, IRModule) else [program]
        self._layouts = {root: Layout(root) for root in roots}
        nodes = [node for layout in self._layouts.values() for node in layout.scopes.order]
        self._placeholders = {node.name for node in nodes if isinstance(node, Placeholder)}
        if isinstance(program, IRModule):
            self.module(program)
        else:
            self.expression(program)
        self.text = "\n".join(self.lines).rstrip()

    def module(self, mod: IRModule) -> None:
        """Write each function as a `def`."""
        # Plain names go first, so that none of them has to give way to an altered one.
        for name in sorted(mod, key=lambda name: not re.fullmatch(r"[a-zA-Z]\w*", name)):
            self.global_name(name)
        for name, function in mod.items():
            self.begin(function)
            self.function(function, f"def {self.global_name(name)}", "\n", "")

    def expression(self, expr: Expr) -> None:
        """Write a bare expression, under its free variables."""
        self.begin(expr)
        self.lines += [f"free_var {self.declare(var)};" for var in self.free(expr)]
        self.block(self._layouts[expr].top, "")

    def free(self, expr: Expr) -> list[Var]:
        """List the variables to declare above a bare expression."""
        return free_vars(expr)

    def begin(self, root: Expr) -> None:
        """Start on a module's function, or on a bare expression."""
        self.blocks = self._layouts[root].blocks
        self.names: dict[Expr, str] = {}  # What refers to each node so far, such as `%0` or `%x`.
        self._local_names = Names()
        # A value that only its `let` uses is written on the `let`'s own line.
        values = self._layouts[root].scopes.unshared_let_values()
        self._inline = {value for value in values if not isinstance(value, Let)}

    def block(self, block: Block, indent: str) -> None:
        """Write a block's steps, and then its result."""
        ends_in_result = block.steps and block.steps[-1] is block.result
        for step in block.steps[:-1] if ends_in_result else block.steps:
            if isinstance(step, Bind):
                head = self.highlight(step.let, "let")
                self.line(step.let.value, f"{head} {self.declare(step.let.var)} = ", ";", indent)
            elif not is_atom(step) and step not in self._inline:
                name = f"%{next(self._numbers)}"
                self.line(step, f"{name} = ", ";", indent)
                self.names[step] = name
        self.line(block.result, "", "", indent)

    def line(self, node: Expr, before: str, after: str, indent: str) -> None:
        """Write a node between two pieces of text. A node that holds blocks takes several lines."""
        if node in self.names or is_atom(node):
            self.lines.append(f"{indent}{before}{self.name(node)}{after}")
        elif isinstance(node, Function):
            self.function(node, f"{before}fn ", after, indent)
        elif isinstance(node, If):
            head = self.highlight(node, f"if ({self.name(node.cond)})")
            self.lines.append(f"{indent}{before}{head} {{")
            self.block(self.blocks[node][0], indent + "  ")
            self.lines.append(f"{indent}}} else {{")
            self.block(self.blocks[node][1], indent + "  ")
            self.lines.append(f"{indent}}}{after}")
        elif isinstance(node, Let):
            self.lines.append(f"{indent}{before}(")
            self.block(self.blocks[node][0], indent + "  ")
            self.lines.append(f"{indent}){after}")
        else:
            self.lines.append(f"{indent}{before}{self.operation(node)}{after}")

    def function(self, function: Function, before: str, after: str, indent: str) -> None:
        """Write a function, from its parameters on."""
        params = [self.declare(param) for param in function.params] + attrs_text(function)
        result = function.ret_type or self.types.get(function.body)
        head = f"({', '.join(params)}){f' -> {result}' if result else ''}"
        self.lines.append(f"{indent}{before}{self.highlight(function, head)} {{")
        self.block(self.blocks[function][0], indent + "  ")
        self.lines.append(f"{indent}}}{after}")

    def operation(self, node: Expr) -> str:
        """Write a call, a tuple or a field, with its children by name."""
        if isinstance(node, Call):
            callee, args = self.name(node.op), [self.name(arg) for arg in node.args]
            text = f"{callee}({', '.join(args + attrs_text(node))})"
        elif isinstance(node, TupleGetItem):
            bare = isinstance(node.tuple_value, Constant)  # Or else `1.0` would read as a number.
            whole = self.name(node.tuple_value)
            text = f"({whole}).{node.index}" if bare else f"{whole}.{node.index}"
        else:
            text = tuple_text([self.name(field) for field in node.children()])
        return self.highlight(node, text) + self.comment(node)

    def name(self, node: Expr) -> str:
        """Return the short text that refers to a node. An atom gets its own at its first use."""
        if node not in self.names:
            self.names[node] = self.highlight(node, self.atom(node))
        return self.names[node]

    def atom(self, node: Expr) -> str:
        """Choose the text for a node that has no line of its own."""
        match node:
            case Var(hint):
                return f"%{self._local_names.fresh(hint)}"
            case GlobalVar(name):
                return self.global_name(name)
            case Op(name) | Call(Op(name)):
                return name + self.comment(node)
        assert isinstance(node, Constant)
        if node not in self._constants:
            self._constants[node] = scalar_text(node.data) or self.store(node) + self.comment(node)
        return self._constants[node]

    def store(self, constant: Constant) -> str:
        """Put a constant in the metadata, at an index that no missing constant has."""
        while True:
            index = next(self._indices)
            if (reference := f"meta[relay.Constant][{index}]") not in self._placeholders:
                self.metadata[index] = constant.data
                return reference

    def global_name(self, name: str) -> str:
        """Return the text that refers to one of the module's functions."""
        if name not in self._globals:
            self._globals[name] = f"@{self._global_names.fresh(name)}"
        return self._globals[name]

    def declare(self, var: Var) -> str:
        """Write a variable where it is bound."""
        annotation = var.type_annotation or self.types.get(var)
        return f"{self.name(var)}: {annotation}" if annotation else self.name(var)

    def comment(self, node: Expr) -> str:
        """Write a node's type, if asked to. A placeholder cannot be read back without its own."""
        if isinstance(node, Call) and isinstance(node.op, Placeholder):
            return f" /* ty={node.op.rule()} */"
        return f" /* ty={self.types[node]} */" if node in self.types else ""

    def highlight(self, node: Expr, text: str) -> str:
        """Pass on the text that stands for a node. `excerpts.py` marks a fault through this."""
        return text
