"""A program drawn as a graph. Values flow down the arrows, and arguments enter from the left."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Mapping

from minitvm.arrays import shape_text
from minitvm.errors import Error, TypeCheckError, plural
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
    TupleGetItem,
    Type,
    Var,
    post_order,
)
from minitvm.ir.analysis import binds
from minitvm.ir.scopes import ATOMS
from minitvm.ir.traversal import is_primitive
from minitvm.ir.types import FuncType, TupleType, tuple_text
from minitvm.text.printer import attrs_text
from minitvm.text.values import format_value
from minitvm.views.diagrams import Diagram, Edge, Node
from minitvm.views.outputs import Panel
from minitvm.views.panels import Text, column
from minitvm.views.states import Mark, MarkLike, read_marks

MAX_NODES = 40
"""Nodes in one picture, unless `graph` is given another limit."""

_CROWDED = 20
_MAX_PORTS = 12
_KINDS = {Call: "call", Constant: "constant", Var: "variable"}


def clip(words: str, most: int = 34) -> str:
    """Cut text to one short line."""
    words = " ".join(words[: 4 * most].split())
    return words if len(words) <= most else words[: most - 1] + "…"


def heading(node: Expr) -> str:
    """Name a node in a word or two."""
    match node:
        case Var(name):
            return clip(f"%{name}")
        case GlobalVar(name):
            return clip(f"@{name}")
        case Op():
            return clip(node.name)
        case Constant():
            short = node.data.size <= 6 and len(format_value(node.data)) <= 20
            return format_value(node.data) if short else "constant"
        case Call():
            return heading(node.op) if isinstance(node.op, Op | GlobalVar) else "call"
        case Function():
            params = clip(", ".join(map(heading, node.params)))
            return f"primitive fn({params})" if node.is_primitive else f"fn({params})"
        case Let():
            return f"let {heading(node.var)}"
        case TupleGetItem():
            return f"field {node.index}"
    return type(node).__name__.lower()


def known_types(program: IRModule | Expr) -> Mapping[Expr, Type]:
    """Infer a program's types, or none at all if it is ill formed or ill typed."""
    try:
        return infer_type(program)
    except Error:
        return {}


def _inputs(node: Expr, marks: Mapping[Expr, Mark]) -> list[tuple[str, Expr]]:
    """List the arrows into a node, each with its caption."""
    match node:
        case Call(Op() | GlobalVar()) if node.op not in marks:  # The heading names the callee.
            return [("", arg) for arg in node.args]
        case Call():
            return [("callee", node.op), *[("arg", arg) for arg in node.args]]
        case Function():
            return [("", node.body)]
        case Let():
            return [("var", node.var), ("value", node.value), ("body", node.body)]
        case If():
            return list(zip(("cond", "then", "else"), node.children(), strict=True))
    return [("", child) for child in node.children()]


class Outline:
    """The nodes of a program that get a box, and how they are joined."""

    def __init__(self, program: IRModule | Expr, marks: Mapping[Expr, Mark] | None = None) -> None:
        if not isinstance(program, IRModule | Expr):
            raise TypeCheckError(f"Expected a module or a node, found {type(program).__name__}.")
        functions = program if isinstance(program, IRModule) else {}
        self.names: dict[Expr, str] = {function: name for name, function in functions.items()}
        self.roots = [program] if isinstance(program, Expr) else list(self.names)
        order = dict.fromkeys(node for root in self.roots for node in post_order(root))
        inputs = {node: _inputs(node, marks or {}) for node in order}
        self.users: dict[Expr, list[Expr]] = defaultdict(list)
        for node in order:
            params = node.params if isinstance(node, Function) else ()
            for child in [*params, *[child for _, child in inputs[node]]]:
                self.users[child].append(node)
        self.inputs = {n: inputs[n] for n in order if n in self.users or n in self.roots}
        # A node stands in a primitive function's frame if all its users do.
        self.frame: dict[Expr, Expr | None] = {}
        for node in reversed(self.inputs):
            frames = {self.frame[user] for user in self.users[node]}
            inherited = frames.pop() if len(frames) == 1 else None
            self.frame[node] = node if is_primitive(node) else inherited

    def near(self, focus: Iterable[Expr], limit: int, keep: Container[Expr] = ()) -> list[Expr]:
        """Choose up to `limit` nodes, spreading out from `focus`, or else from the result.

        Constants say little and make a picture wide, so only those in `keep` are taken along.
        """
        if len(self.inputs) <= limit:
            return list(self.inputs)
        queue = deque([node for node in focus if node in self.inputs][:limit] or self.roots[-1:])
        chosen = set(queue)
        while queue and len(chosen) < limit:
            node = queue.popleft()
            users = [user for user in self.users[node] if node not in binds(user)]
            for other in [*[child for _, child in self.inputs[node]], *users]:
                dull = isinstance(other, Constant) and other not in keep
                if other not in chosen and len(chosen) < limit and not dull:
                    chosen.add(other)
                    # Finish a primitive function before going further afield.
                    queue.insert(0 if self.frame[other] else len(queue), other)
        return [node for node in self.inputs if node in chosen]

    def draw(
        self, shown: list[Expr], marks: Mapping[Expr, Mark], types: Mapping[Expr, Type]
    ) -> Panel:
        """Draw some of the nodes, and say how many are left out."""
        number = {node: i for i, node in enumerate(shown)}
        frames = {frame: i for i, frame in enumerate(dict.fromkeys(map(self.frame.get, shown)))}
        nodes, edges = [], []
        for node in shown:
            inputs = self.inputs[node]
            ports = tuple(
                caption if child in number else _hidden(child) for caption, child in inputs
            )
            ports = ports if len(ports) <= _MAX_PORTS else ()
            for port, (_, child) in enumerate(inputs):
                if child in number:
                    edges.append(
                        Edge(number[child], number[node], port if len(ports) > 1 else None)
                    )
            title = heading(node)
            if node in self.names:
                title = title.replace("fn(", f"def {clip('@' + self.names[node])}(", 1)
            group = None if self.frame[node] is None else frames[self.frame[node]]
            details = _details(node, types.get(node))
            nodes.append(
                Node(title, details, marks.get(node, Mark()), ports, isinstance(node, ATOMS), group)
            )
        picture = Diagram(tuple(nodes), tuple(dict.fromkeys(edges)))
        if len(shown) < len(self.inputs):
            return column(picture, Text(self._left_out(number), kind="small"))
        return picture

    def _left_out(self, shown: Container[Expr]) -> str:
        """Say what a picture does not show, and how to see it."""
        hidden = [node for node in self.inputs if node not in shown]
        kinds = Counter(_KINDS.get(type(node), "other node") for node in hidden)
        counts = ", ".join(plural(count, kind) for kind, count in kinds.most_common())
        remedy = "`print(program)` lists every node"
        if kinds.keys() != {"constant"}:
            remedy += f", and `views.graph(program, limit={len(self.inputs)})` draws every call"
        return f"Of {plural(len(self.inputs), 'node')}, these are not drawn: {counts}. {remedy}."


def _hidden(node: Expr) -> str:
    """Return the caption of a port whose input is not in the picture."""
    return "const" if isinstance(node, Constant) else "…"


def _details(node: Expr, known: Type | None) -> tuple[str, ...]:
    """Return the small print of a node's box: its attributes and its type."""
    lines = attrs_text(node) if isinstance(node, Call) else []
    if len(lines) > 3:
        lines = [*lines[:2], f"and {len(lines) - 2} more"]
    if known is not None and not isinstance(node, Function):
        lines.append(_short_type(known))
    return tuple(map(clip, lines))


def _short_type(of: Type) -> str:
    match of:
        case TensorType(shape, dtype) if shape:
            return f"{shape_text(shape)} {dtype}"
        case TupleType(fields):
            return tuple_text([_short_type(field) for field in fields[:8]])
        case FuncType(_, ret_type):
            return f"fn → {_short_type(ret_type)}"
    return str(of)


def graph(
    program: IRModule | Expr,
    marks: Mapping[Expr, MarkLike] | None = None,
    *,
    types: bool | Mapping[Expr, Type] = True,
    limit: int = MAX_NODES,
) -> Panel:
    """Draw an expression or a module: a shared node once, and a primitive function in a frame.

    `marks` maps nodes to a state, a note, or both as a pair. Types are inferred where the program
    has them; `types` may also be False, or a mapping of your own. Of a program with more than
    `limit` nodes, the part round the marked ones is drawn, or else the part next to its result.
    In a picture of more than 20 nodes, a weight has no box, and its user says `const`.
    """
    read = read_marks(marks)
    outline = Outline(program, read)
    if isinstance(types, bool):
        types = known_types(program) if types else {}
    shown = outline.near(read, limit)
    if len(shown) > _CROWDED:
        shown = [node for node in shown if node in read or heading(node) != "constant"]
    return outline.draw(shown, read, types)
