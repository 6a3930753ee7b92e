"""From Relay text to nodes.

Lark follows `grammar.lark`, and calls the `Parser` method of a rule's name as soon as that rule is
complete, with its parts. So nodes are built from the leaves up, and nothing recurses.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import lark

from minitvm.errors import (
    MAX_CODE_LENGTH,
    MAX_NESTING,
    MAX_TEXT_LENGTH,
    Error,
    ParseError,
    TypeCheckError,
    suggest,
)
from minitvm.ir import (
    Call,
    Constant,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    If,
    IRModule,
    Let,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    Var,
)
from minitvm.ops.placeholder import placeholder
from minitvm.ops.registry import OPS
from minitvm.text import complaints
from minitvm.text.claims import PARTLY_COVERED, Claim, misfits
from minitvm.text.metadata import read_entry
from minitvm.text.scalars import read_number, read_scalar
from minitvm.text.tokens import Token, tokenize

Parts = list[Any]

_METADATA = re.compile(r"^[^\S\n]*#\[metadata\]", re.MULTILINE)
# Older versions of TVM put a comment with the node's name before that with its type.
_TYPE_COMMENT = re.compile(r"\s*(?:/\*[^*]*\*/\s*)??/\*\s*ty=(.*?)(?:\s+span=.*?)?\*/")
_CONSTANTS = {"True": True, "False": False, "None": None, "nullptr": None}


def normalise(text: str) -> str:
    """Drop a byte-order mark, and make all line ends alike."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


class Parser:
    """Reads Relay text. One parser reads one text at a time."""

    def __init__(self) -> None:
        self._lark = lark.Lark.open_from_package(
            __name__.rpartition(".")[0],
            "grammar.lark",
            parser="lalr",
            lexer="basic",
            start=["start", "type"],
            transformer=self,
        )
        self._keywords = {
            terminal.pattern.value: terminal.name for terminal in self._lark.terminals
        }
        self._reset("")

    def _reset(self, text: str) -> None:
        self._text = text
        self._metadata: Any = None
        self._names: dict[str, Expr] = {}  # What each %name means at this point of the text.
        self._shadowed: dict[Var, Expr | None] = {}  # What a variable's name meant before it.
        self._shared: dict[str, Any] = {}  # The one node for each global or constant.
        self._annotated: dict[int, Type] = {}  # The types that `let`s give constants, by place.
        self._functions: dict[str, Function] = {}
        self._free: list[Var] = []
        self._nesting = 0
        self._claims: dict[Expr, Claim] = {}  # The calls whose `/* ty=... */` is to be checked.
        self._misfits: dict[int, str] = {}  # Why the call at each place has to be a placeholder.

    def parse(self, text: str) -> IRModule:
        """Read a module, or a bare function or expression as a module's `main`."""
        if len(text) > MAX_TEXT_LENGTH:
            raise ParseError(f"The text is past the limit of {MAX_TEXT_LENGTH:,} characters.")
        text = normalise(text)
        self._reset(text)
        try:
            section = _METADATA.search(text)
            end = section.start() if section else len(text)
            if end > MAX_CODE_LENGTH:
                raise ParseError(f"The code is past the limit of {MAX_CODE_LENGTH:,} characters.")
            self._metadata = metadata = self._json(section.end()) if section else None
            mod: IRModule = self._read("start", 0, end)
            if found := misfits(mod, self._claims):  # Only the whole program's types can tell.
                self._reset(text)
                self._metadata, self._misfits = metadata, found
                mod = self._read("start", 0, end)
            return mod
        finally:
            self._reset("")

    def _json(self, start: int) -> Any:
        try:
            return json.loads(self._text[start:])
        except (ValueError, RecursionError) as error:
            place = Token("", " ", start + getattr(error, "pos", 0))
            cause = getattr(error, "msg", error)
            raise self._error(f"The metadata is not complete JSON: {cause}.", place) from None

    def tokens(self, text: str, start: int = 0, end: int | None = None) -> Iterator[Token]:
        """Cut text into tokens."""
        return tokenize(
            text, self._keywords, self.classify, start, len(text) if end is None else end
        )

    def classify(self, word: str) -> str:
        """Return the type of token that a word is, if it is no keyword."""
        if re.fullmatch(r"-?(inf|nan)f(16|32|64)?", word):
            return "NUMBER"
        if word in _CONSTANTS:
            return "NONE" if _CONSTANTS[word] is None else "BOOL"
        return "NAME"

    def _reader(self, rule: str) -> Any:
        return self._lark.parse_interactive(start=rule)

    def _read(self, rule: str, start: int, end: int) -> Any:
        reader = self._reader(rule)
        for token in self.tokens(self._text, start, end):
            try:
                result = reader.feed_token(token)
            except lark.UnexpectedToken:
                message = complaints.unexpected(self._text, token, reader.accepts(), self._keywords)
                raise self._error(message, token) from None
            except Error as error:
                if error.excerpt:
                    raise
                raise self._error(error.message, token) from None
        return result

    def _error(self, message: str, token: Token) -> ParseError:
        return ParseError(message, complaints.quote(self._text, token.start, len(token.text)))

    @contextmanager
    def _blaming(self, token: Token) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise self._error(error.message, token) from None

    # Modules and functions

    def start(self, parts: Parts) -> IRModule:
        if parts and isinstance(main := parts[-1], Expr):
            if "main" in self._functions:
                raise ParseError("Expected either @main or a bare expression, found both.")
            if self._free or not isinstance(main, Function):
                main = Function(self._free, main)
            self._functions["main"] = main
        if not self._functions:
            raise ParseError("Expected a program, found none.")
        return IRModule(self._functions)

    def definition(self, parts: Parts) -> None:
        name, *rest = parts
        if name.text[1:] in self._functions:
            raise self._error(f"{name.text} is defined twice.", name)
        self._functions[name.text[1:]] = self.function(rest)

    def signature(self, parts: Parts) -> tuple[list[Var], dict[str, Any], Type | None]:
        *items, ret_type = parts
        params, attrs = self._args_and_attrs(items)
        return params, attrs, ret_type

    def declaration(self, parts: Parts) -> Var:
        name, annotation = parts
        return self._bind(Var(name.text[1:], annotation))

    def function(self, parts: Parts) -> Function:
        (params, attrs, ret_type), body = parts
        for param in reversed(params):
            self._unbind(param)
        return Function(params, body, ret_type, attrs=attrs)

    def open_brace(self, parts: Parts) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise self._error(f"Braces nest past the limit of {MAX_NESTING}.", parts[0])

    def block(self, parts: Parts) -> Any:
        self._nesting -= 1
        return parts[1]

    # Names and scope

    def _bind(self, var: Var) -> Var:
        name = f"%{var.name_hint}"
        self._shadowed.setdefault(var, self._names.get(name))
        self._names[name] = var
        return var

    def _unbind(self, var: Var) -> None:
        name = f"%{var.name_hint}"
        self._names.pop(name, None)
        if (outer := self._shadowed.pop(var)) is not None:
            self._names[name] = outer

    def local(self, parts: Parts) -> Expr:
        [token] = parts
        if token.text in self._names:
            return self._names[token.text]
        # A name may hold dots, so only now can we tell that `%t.0.1` is a field of a field of `%t`.
        name, indices = token.text, []
        while name not in self._names and re.search(r"\.\d{1,9}$", name[-10:]):
            name, _, index = name.rpartition(".")
            indices.append(int(index))
        if name not in self._names:
            advice = suggest(name, self._names) or f" Declare it, as in: free_var {name}: float32;"
            raise self._error(f"{name} is not in scope here.{advice}", token)
        node = self._names[name]
        for number in reversed(indices):
            node = TupleGetItem(node, number)
        return node

    def global_var(self, parts: Parts) -> Any:
        return self._shared.setdefault(parts[0].text, GlobalVar(parts[0].text[1:]))

    def name_node(self, parts: Parts) -> Any:
        lets, name, node = parts
        self._names[name.text] = node
        return lets

    def free_var(self, parts: Parts) -> Any:
        lets, var = parts
        self._free.append(var)
        return lets

    def let_head(self, parts: Parts) -> Var:
        var = Var(parts[0].text[1:], parts[1] if len(parts) > 1 else None)
        value = next(self.tokens(self._text, self._text.index("=", parts[-1].start) + 1))
        if value.type == "META" and var.type_annotation:
            self._annotated[value.start] = var.type_annotation
        return self._bind(var) if value.text == "fn" else var  # Only a function may use itself.

    def let(self, parts: Parts) -> Any:
        lets, var, value = parts
        lets.append((self._bind(var), value))
        return lets

    def body(self, parts: Parts) -> Any:
        lets, result = parts
        for var, value in reversed(lets):
            self._unbind(var)
            result = Let(var, value, result)
        return result

    # Expressions

    def call_operator(self, parts: Parts) -> Call:
        name, *items, closing = parts
        args, attrs = self._args_and_attrs(items)
        try:
            if name.text not in OPS:
                raise TypeCheckError(complaints.unknown_operator(name.text, OPS))
            if name.start in self._misfits:
                raise TypeCheckError(self._misfits[name.start])
            call = Call(OPS[name.text], args, attrs)
        except TypeCheckError as error:
            return Call(self._placeholder(name, closing, error.message), args, attrs)
        if call.op in PARTLY_COVERED:
            with suppress(ParseError):  # A comment that we cannot read claims nothing.
                if claimed := self._type_after(closing):
                    self._claims[call] = Claim(name.start, claimed)
        return call

    def _type_after(self, last: Token) -> Any:
        """Read the type in the `/* ty=... */` that follows a token, if one does."""
        comment = _TYPE_COMMENT.match(self._text, last.start + len(last.text))
        return self._read("type", *comment.span(1)) if comment else None

    def _placeholder(self, name: Token, last: Token, reason: str) -> Any:
        """Stand in for something that we lack, if a `/* ty=... */` or a `let` gives its type."""
        result = self._type_after(last) or self._annotated.get(name.start)
        if result is None:
            raise self._error(f"{reason}\n{complaints.REMEDY}", name) from None
        return placeholder(name.text, result, reason)

    def call_function(self, parts: Parts) -> Call:
        callee, *items = parts
        return Call(callee, *self._args_and_attrs(items))

    def _args_and_attrs(self, items: Parts) -> tuple[Parts, dict[str, Any]]:
        """Separate arguments, or parameters, from the attributes among them."""
        plain, attrs = [], {}
        for item in items:
            if isinstance(item, Expr):
                plain.append(item)
            elif item[0].text in attrs:
                raise self._error(f"The attribute {item[0].text} is given twice.", item[0])
            else:
                attrs[item[0].text] = item[1]
        return plain, attrs

    def scalar(self, parts: Parts) -> Constant:
        with self._blaming(parts[0]):
            return Constant(read_scalar(parts[0].text))

    def meta_constant(self, parts: Parts) -> Any:
        [token] = parts
        if token.text not in self._shared:
            with self._blaming(token):
                entry = read_entry(self._metadata, token.text)
            if isinstance(entry, Constant):
                self._shared[token.text] = entry
            else:
                reason = f"The text has no #[metadata] with the data of {token.text}."
                self._shared[token.text] = Call(self._placeholder(token, token, reason), [])
        return self._shared[token.text]

    def bare_name(self, parts: Parts) -> None:
        [token] = parts
        message = complaints.left_out(token.text) or (
            f"Expected a value, found the name {token.text}.\n"
            "A variable starts with %, an operator is called, and a string has quotes."
        )
        raise self._error(message, token)

    def field(self, parts: Parts) -> TupleGetItem:
        return TupleGetItem(parts[0], int(parts[1].text[1:]))

    def tuple_of(self, parts: Parts) -> Tuple:
        return Tuple(parts)

    def branch(self, parts: Parts) -> If:
        return If(*parts)

    def unwrap(self, parts: Parts) -> Any:
        return parts[0]

    def list_of(self, parts: Parts) -> Parts:
        return parts

    # Attributes

    def attribute(self, parts: Parts) -> Parts:
        name, _, value = parts
        return [name, value]

    def attributes_by_reference(self, parts: Parts) -> Parts:
        return [Token("NAME", "attrs", parts[0].start), parts[0].text]

    def entry(self, parts: Parts) -> Parts:
        key, _, value = parts
        return [self.literal([key]), value]

    def literal(self, parts: Parts) -> object:
        [token] = parts
        with self._blaming(token):
            if token.type == "NUMBER":
                return read_number(token.text)[0]
            if token.type == "META":
                entry = read_entry(self._metadata, token.text)
                return entry if isinstance(entry, int) else token.text
            if token.type == "SYMBOL":
                return token.text[1:-1]
            if token.type == "STRING":
                try:
                    return json.loads(token.text, strict=False)
                except ValueError:
                    raise ParseError("This string has a backslash that escapes nothing.") from None
        return None if token.type == "ANY" else _CONSTANTS.get(token.text, token.text)

    # Types

    def scalar_type(self, parts: Parts) -> TensorType:
        with self._blaming(parts[0]):
            return TensorType((), parts[0].text)

    def tensor_type(self, parts: Parts) -> TensorType:
        keyword, *dims, dtype = parts
        with self._blaming(keyword):
            shape: Parts = [None if d.text == "?" else read_number(d.text)[0] for d in dims]
            return TensorType(shape, dtype.text)

    def tuple_type(self, parts: Parts) -> TupleType:
        return TupleType(parts)

    def function_type(self, parts: Parts) -> FuncType:
        return FuncType(parts[:-1], parts[-1])
