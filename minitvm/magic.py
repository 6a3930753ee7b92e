"""The `%%relay` cell magic, which `%load_ext minitvm` adds to a notebook."""

import keyword
from typing import Any

from IPython.core.error import UsageError

from minitvm import views
from minitvm.errors import Error, TypeCheckError
from minitvm.infer import TypeInferencer, infer_type
from minitvm.text.printer import pretty
from minitvm.text.source import Source


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""
    first_line = 1  # Where the magic stands in the running cell.

    def find_first_line(info: Any) -> None:
        nonlocal first_line
        first_line = info.raw_cell.partition("%%")[0].count("\n") + 1

    def relay(line: str, cell: str) -> views.Panel:
        """Read a cell as Relay text, and show it typed and drawn.

        `%%relay name` also puts the module in the variable `name`. It does so even for a program
        with a type error, so that you can go on to examine it.
        """
        name = line.strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(f"Expected one Python name after %%relay, found {name!r}.")
        try:
            source = Source("\n" * first_line + cell)
        except Error as error:
            kept = f"\n{name} is unchanged." if name in shell.user_ns else ""
            raise UsageError(f"{error}{kept}") from None
        mod, inferencer = source.mod, TypeInferencer()
        if name:
            shell.user_ns[name] = mod
        whole = Source(source.text, keep=source.unused) if source.unused else source
        unused = [
            f"Line {source.line_at(x.start)}: `{x.text}` is left out, as no result depends on it."
            for x in source.unused
        ]
        try:
            types = inferencer.infer(whole.mod)
        except TypeCheckError as error:
            told = whole.explain(error, inferencer.types)
            fault = views.text(told.message, "bad"), views.listing(told.excerpt)
            return views.column(*fault, *unused, views.graph(mod))
        code = pretty(mod, infer_type(mod) if unused else types)
        return views.column(views.listing(code), *unused, views.graph(mod))

    shell.events.register("pre_run_cell", find_first_line)
    shell.register_magic_function(relay, "cell")
