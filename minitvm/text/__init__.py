"""Relay text, in and out."""

import os
from functools import cache
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from minitvm import forks
from minitvm.errors import MAX_TEXT_LENGTH, ParseError
from minitvm.ir import IRModule

if TYPE_CHECKING:
    from minitvm.text.parser import Parser

_one_at_a_time = RLock()
forks.LOCKS.append(_one_at_a_time)


@cache
def _parser() -> "Parser":
    from minitvm.text.parser import Parser  # Lark is loaded only for those who parse.

    return Parser()


def parse(text: str) -> IRModule:
    """Read a module. A bare `fn` or expression becomes `main`, with `free_var`s as parameters."""
    if not isinstance(text, str):
        raise ParseError(f"Expected text, found {type(text).__name__}. To read a file, use load.")
    with _one_at_a_time:
        return _parser().parse(text)


def load(path: str | os.PathLike[str]) -> IRModule:
    """Read a module from a UTF-8 file."""
    try:
        with Path(path).open(encoding="utf-8") as file:
            return parse(file.read(MAX_TEXT_LENGTH + 1))
    except UnicodeDecodeError as error:
        raise ParseError(f"{path} is not UTF-8 text. Save it as UTF-8. ({error})") from None
    except ParseError as error:
        raise ParseError(f"{path}: {error.message}", error.excerpt) from None
