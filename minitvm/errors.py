"""The errors that a fault in a user's program raises, and the limits that raise them too."""

import difflib
from collections.abc import Iterable
from typing import Any

MAX_TEXT_LENGTH = 2**28
"""Characters in a program's text, constants included."""

MAX_CODE_LENGTH = 2**25
"""Characters in a program's text before the metadata section, which holds the constants."""

MAX_NESTING = 100
"""Functions, branches and parenthesised `let`s, one inside another. A chain is not nesting."""

MAX_TYPE_NESTING = 50
"""Tuple and function types, or an attribute's lists, one inside another."""

MAX_TYPE_PARTS = 1_000_000
"""Types within one type, written out as a tree."""

MAX_EXTENT = 2**63 - 1
"""Elements along one axis."""

MAX_RANK = 32
"""Dimensions of a tensor."""

MAX_TENSOR_BYTES = 2**30
"""Size of a tensor that an operator makes, as its result or on the way there."""

MAX_CALL_DEPTH = 10_000
"""Calls under way at once in a running program."""

MAX_VISIT_DEPTH = 2_000
"""Visits under way at once in an `ExprVisitor` or `ExprMutator`."""

MAX_LOOPS = 100
"""Loops in one schedule."""

MAX_STEPS = 2**38
"""Steps that a schedule's loops take together. Nothing can interrupt them as machine code."""

MAX_CHECKED_STEPS = 10_000_000
"""Steps that a kernel takes in the checked run."""

MAX_CHECKED_NESTING = 20
"""Loops, one inside another, in the checked run. Python takes no more."""

MAX_UNROLL = 256
"""Steps of a schedule's unrolled loops together, since each is written out."""

MAX_LANES = 1_024
"""Steps of a schedule's vectorized and unrolled loops together."""

MAX_TILE = 65_536
"""Elements in a tile, whose accumulator is on the stack."""

MAX_OPERATIONS = 50_000
"""Operations in one compute, once its loops are unrolled."""

MAX_BRANCH_NESTING = 50
"""Uses of `loops.if_then_else`, one inside another."""

MAX_THREADS = 256
"""Threads that share one kernel."""


class Error(Exception):
    """A fault in a program. `message` says what is wrong, and `excerpt` shows where.

    `place` is the excerpt itself, or else an `ir.blame.Place`: nodes, printed only when asked for.
    """

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.place: object = excerpt

    @property
    def excerpt(self) -> str:
        """The lines at fault, with carets under the place."""
        return str(self.place)

    @excerpt.setter
    def excerpt(self, text: str) -> None:
        self.place = text

    def __reduce__(self) -> tuple[Any, ...]:
        # Nodes cannot be pickled, so an error goes to another process with its excerpt instead.
        return type(self), self.args, vars(self) | {"place": self.excerpt}

    def __str__(self) -> str:
        excerpt = self.excerpt
        return f"{self.message}\n{excerpt}" if excerpt else self.message


class ParseError(Error):
    """The text is not a program."""


class TypeCheckError(Error):
    """The program's parts do not fit together."""


class EvaluationError(Error):
    """The program cannot run on these inputs."""


class LimitError(Error):
    """A tensor or a kernel would be past one of the limits above, though it may well be right."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, if any is near."""
    nearest = difflib.get_close_matches(name[:100], list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def suggest_for_typo(name: str, known: Iterable[str]) -> str:
    """Offer only a name that is one slip away. This is for a name that may well exist in Relay."""
    return suggest(name, [other for other in known if one_slip_apart(name, other)])


def one_slip_apart(a: str, b: str) -> bool:
    """Tell whether at most one letter is added, dropped or changed, or two neighbours swapped."""
    a, b = a.lower(), b.lower()
    while a and a[0] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or a == b[1::-1] + b[2:]


def plural(count: int, noun: str) -> str:
    """Return "1 argument" or "2 arguments"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def mark(line: str, number: int, start: int = -1, length: int = 0) -> str:
    """Quote a numbered line, with carets under a stretch if one is given. A long line is cut."""
    if start > 80:
        line, start = "..." + line[start - 60 :], 63
    if len(line) > 160:
        line = line[:157] + "..."
    quoted = f"{number:>6} | {line.expandtabs(1)}"
    carets = "^" * max(1, min(length, len(line) - start))
    return quoted if start < 0 else f"{quoted}\n       | {' ' * start}{carets}"
