"""The `%%relay` cell magic, which `%load_ext minitvm` adds to a notebook."""

import keyword
from typing import Any

from IPython.core.error import UsageError

from minitvm import views
from minitvm.errors import Error, TypeCheckError
from minitvm.infer import TypeInferencer
from minitvm.text.printer import pretty
from minitvm.text.source import Source


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""

    def relay(line: str, cell: str) -> views.Panel:
        """Read a cell as Relay text, and show it typed and drawn.

        `%%relay name` also puts the module in the variable `name`. It does so even for a program
        with a type error, so that you can go on to examine it.
        """
        name = line.strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(f"Expected one Python name after %%relay, found {name!r}.")
        try:
            source = Source(f"\n{cell}")  # The magic itself is line 1 of the cell.
        except Error as error:
            kept = f"\n{name} is unchanged." if name in shell.user_ns else ""
            raise UsageError(f"{error}{kept}") from None
        mod, inferencer = source.mod, TypeInferencer()
        if name:
            shell.user_ns[name] = mod
        try:
            code = pretty(mod, inferencer.infer(mod))
        except TypeCheckError as error:
            told = source.explain(error, inferencer.types)
            fault = views.text(told.message, "bad"), views.listing(told.excerpt)
            return views.column(*fault, views.graph(mod))
        return views.column(views.listing(code), views.graph(mod))

    shell.register_magic_function(relay, "cell")
