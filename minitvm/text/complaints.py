"""What the parser says about text that the grammar does not allow."""

import re
from collections.abc import Collection, Mapping

from minitvm.errors import mark, one_slip_apart
from minitvm.text.tokens import Token

_LEFT_OUT = {
    "type": "algebraic data types",
    "extern": "algebraic data types",
    "match": "match and algebraic data types",
    "ref": "references",
    "ref_read": "references",
    "ref_write": "references",
    "attributes": "the attributes of a module",
    "qnn": "quantised operators",
}

_KINDS = {
    "$END": "the end of the text",
    "LOCAL": "a variable such as %x",
    "GLOBAL": "a name such as @main",
    "NUMBER": "a number",
    "NAME": "a name",
}

# These look like slips for operators of ours, but are operators in their own right.
_NO_TYPOS = re.compile(
    r"a?(sin|cos|tan)h?|sign|min|rsqrt|sort|log2|exp2|nn\.[cgps]?elu|nn\.prelu|nn\.\w+[13]d"
)

REMEDY = (
    "If this is a dump from TVM, print it after type inference (relay.transform.InferType),\n"
    "or add the type here as /* ty=... */. It then loads as a placeholder."
)


def unknown_operator(name: str, known: Collection[str]) -> str:
    """Refuse an operator. Relay has many that we lack, so offer another only for a likely typo."""
    bare = name.removeprefix("nn.")
    near = [other for other in known if one_slip_apart(name, other)]
    near += [other for other in known if other.removeprefix("nn.") == bare.lower()]
    advice = f" Did you mean {near[0]}?" if near and not _NO_TYPOS.fullmatch(name) else ""
    return left_out(name) or f"Unknown operator {name}.{advice}"


def left_out(name: str) -> str | None:
    """Return the refusal for a word that starts one of Relay's features that we lack."""
    feature = _LEFT_OUT.get(name.partition(".")[0])
    return f"minitvm leaves out {feature}, found {name}." if feature else None


def unexpected(text: str, token: Token, expected: Collection[str], fixed: Mapping[str, str]) -> str:
    """Say what the grammar expected, given the types of token that could have come here."""
    before = text[max(0, token.start - 200) : token.start]
    if token.text in ("[", "<") and re.search(r"(\bfn|def\s+@\w+)\s*$", before):
        return "minitvm leaves out type parameters."
    previous = re.search(r"(?<![\w%@.])([A-Za-z]\w*)\s*$", before)
    if previous and (refusal := left_out(previous[1])):
        return refusal
    if previous and token.text == "[" and previous[1] not in ("Tensor", "meta"):
        return f"minitvm leaves out algebraic data types, found {previous[1]}[...]. Is it a Tensor?"
    is_last = "RBRACE" in expected or "$END" in expected or re.match(r";\s*\)", text[token.start :])
    if token.text == ";" and "FIELD" in expected and is_last:
        return (
            "The result takes no ';'. It is the last expression of a function or a branch.\n"
            "If more is to follow, give this one a name, as in: %0 = ...;"
        )
    if token.text in ("/*", '"'):
        return f"This {token.text} is never closed."
    if token.text in ("+", "-", "*", "/", "<", ">"):
        return f"Expected a call such as add(%x, %y), found the infix operator {token.text}."
    if "OPERATOR" in expected:
        wanted = "an expression"
    elif "TENSOR" in expected:
        wanted = "a type"
    elif "STRING" in expected:
        wanted = "an attribute's value"
    else:
        names = _KINDS | {kind: repr(word) for word, kind in fixed.items()}
        wanted = " or ".join(sorted({names[kind] for kind in expected if kind in names}))
    found = repr(token.text[:40]) if token.text else "the end of the text"
    return f"Expected {wanted}, found {found}."


def quote(text: str, start: int, length: int) -> str:
    """Quote the line that holds a stretch of the text, marked, after the line before it."""
    if not length:  # At the end of the text, show the last line that holds anything.
        start = len(text[:start].rstrip())
    number = text.count("\n", 0, start) + 1
    first = text.rfind("\n", 0, start) + 1
    line = text[first : start + 200].partition("\n")[0]
    previous = text[text.rfind("\n", 0, max(0, first - 1)) + 1 : first].rstrip()
    marked = mark(line, number, start - first, length)
    return f"{mark(previous, number - 1)}\n{marked}" if previous else marked
