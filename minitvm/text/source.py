"""Showing the place of a fault in the text that the user wrote.

Nodes hold no positions. A `Source` parses a text, and keeps them in tables beside the module.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from minitvm.errors import Error
from minitvm.ir import Expr, Let, Type, Var, free_vars, post_order
from minitvm.ir.analysis import binds
from minitvm.ir.blame import Edge, Place, use_edges
from minitvm.text.complaints import quote
from minitvm.text.parser import Parser, Parts, normalise
from minitvm.text.tokens import Token


class Span(NamedTuple):
    """The stretch `text[start:end]`."""

    start: int
    end: int


class _Piece(NamedTuple):
    """What a rule of the grammar made, and from which stretch. An empty rule has none."""

    value: Any
    span: Span | None


class Source(Parser):
    """A text, its module `mod`, and where each node and each use of a `%name` is written.

    `unused` lists each name, as in `%0 = ...;`, whose node is no part of `mod`. Those given as
    `keep` become the values of `let`s, where they can be type-checked.
    """

    def __init__(self, text: str, keep: Iterable[Token] = ()) -> None:
        super().__init__()
        self.text = normalise(text)
        self.spans: dict[Expr, Span] = {}
        self.uses: dict[Edge, Span] = {}
        self._mentions: dict[Expr, list[Span]] = defaultdict(list)  # Those that await a parent.
        self._keep = {name.start for name in keep}
        self._named: dict[int, tuple[Token, Expr]] = {}
        self.mod = self.parse(text)
        used = {node for function in self.mod.values() for node in post_order(function)}
        self.unused = [name for name, node in self._named.values() if node not in used]

    def name_node(self, parts: Parts) -> Any:
        lets, name, node = parts
        self._named[name.start] = name, node
        if name.start in self._keep:
            self.let([lets, Var(f"unused {name.text}"), node])  # No text can spell this name.
        return super().name_node(parts)

    def line_at(self, place: int) -> int:
        """Return the number of the line that holds `text[place]`."""
        return self.text.count("\n", 0, place) + 1

    def explain(self, error: Error, types: Mapping[Expr, Type]) -> Error:
        """Restate an error in `mod` with the text's own lines and names, given the known types."""
        place = error.place
        if not isinstance(place, Place):
            return error
        node = place.node
        edges = self._ways_out(place) or place.edges
        # A `let` is best known by its variable.
        spans = [self.uses[edge] for edge in edges if edge in self.uses] or [
            self.spans[node.var if isinstance(node, Let) else node]
        ]
        line = self.line_at(spans[-1].start)
        operands = {
            self.text[slice(*self.uses[edge])]: types[child]
            for edge in use_edges(node)[: 1 if isinstance(node, Let) else 8]
            if edge in self.uses
            and self.uses[edge] != self.spans[node]
            and (child := node.children()[edge.position]) in types
        }
        known = "".join(f"\n{name} is {kind}." for name, kind in operands.items())
        excerpt = "\n".join(quote(self.text, start, end - start) for start, end in spans)
        return type(error)(f"Line {line}: {error.message}{known}", excerpt)

    def _ways_out(self, place: Place) -> list[Edge]:
        """Find where a name such as `%0` takes a variable out of its scope."""
        if not place.edges:
            return []
        var = place.node
        binder = next((node for node in self.spans if var in binds(node)), None)
        if binder is None:
            return []
        inside = set(post_order(binder.children()[-1])) - {var}
        for edge in self.uses:
            child = edge.parent.children()[edge.position]
            leaves = child in inside and edge.parent not in inside and edge.parent is not binder
            if leaves and var in free_vars(child):
                return [edge]
        return []

    def _reader(self, rule: str) -> Any:
        reader = super()._reader(rule)
        if rule == "start":
            # Lark gives these callbacks every token of a rule, even those that `Parser` never sees.
            settings = reader.parser_state.parse_conf
            callbacks = settings.callbacks.items()
            settings.callbacks = {key: partial(self._reduce, key, call) for key, call in callbacks}
        return reader

    def _reduce(self, rule: Any, build: Callable[[list[Any]], Any], parts: list[Any]) -> Any:
        """Let `Parser` deal with a rule that is complete, and note where its nodes stand."""
        pieces = [
            _Piece(part, Span(part.start, part.start + len(part.text)))
            if isinstance(part, Token)
            else part
            for part in parts
        ]
        value = build([piece.value for piece in pieces])
        spans = [piece.span for piece in pieces if piece.span]
        if not spans:
            return _Piece(value, None)
        span, name = Span(spans[0].start, spans[-1].end), rule.alias or rule.origin.name
        if name == "start":
            self._note(value.get("main"), span)
            return value
        if name == "local":
            named = value
            while named not in self.spans:  # In `%t.0`, the field is new and `%t` is mentioned.
                [named] = named.children()
            self._mentions[named].append(span)
            self._note(value, span)
        else:
            self._note(self._functions[parts[1].text[1:]] if name == "definition" else value, span)
        return _Piece(value, span)

    def _note(self, made: object, span: Span) -> None:
        """Give a span to the nodes that have none, and to their edges the latest mentions."""
        new = [made] if isinstance(made, Expr) and made not in self.spans else []
        for node in new:  # The list grows, since one rule makes a whole chain of `let`s.
            self.spans[node] = span
            new += [child for child in node.children() if child not in self.spans]
        for node in reversed(new):
            for edge in reversed(use_edges(node)):
                mentions = self._mentions[node.children()[edge.position]]
                if mentions and mentions[-1].start >= span.start:
                    self.uses[edge] = mentions.pop()
