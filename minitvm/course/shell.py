"""Run a student's cells as Jupyter does, but a statement at a time and with nobody watching.

This is IPython without a kernel round it. No output is sent anywhere, so none can break grading.
"""

import ast
import asyncio
import io
import re
import sys
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# Of the expressions that end our own cells, only magics and checks do more than show something.
_HAS_AN_EFFECT = re.compile(r"get_ipython\(|lesson\.check")


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class Shell(InteractiveShell):
    """The notebook's global names are in `user_ns`."""

    def start_cell(self, cell: str, ours: bool) -> list[CodeType]:
        """Compile its statements. A cell of ours loses its picture, which is slow to draw."""
        sys.stdout = sys.stderr = _Discard()  # Whatever the last cell did to them.
        python = self.transform_cell(cell)  # type: ignore[no-untyped-call]
        filename = self.compile.cache(python, raw_code=cell)
        body = ast.parse(python, filename).body
        last = body[-1] if ours and body else None
        if isinstance(last, ast.Expr) and not _HAS_AN_EFFECT.match(ast.unparse(last)):
            body.pop()
        with self.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            modules: list[Any] = [ast.Module([node], []) for node in body]
            return [self.compile(module, filename, "exec") for module in modules]

    def run(self, statement: CodeType) -> None:
        """Run a statement, which may `await`."""
        with self.builtin_trap:
            if awaited := eval(statement, self.user_ns):
                asyncio.run(awaited)

    def enable_gui(self, gui: str | None = None) -> None:
        """Let `%matplotlib` pass, though there is no window."""

    def ask_exit(self) -> None:
        """Make `exit()` end only its cell."""
        raise SystemExit


def start() -> Shell:
    """Start the one shell of this process."""
    return Shell.instance(config=Config({"HistoryManager": {"enabled": False}}))
