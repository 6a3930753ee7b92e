"""A small Relay: the compiler under the minitvm course.

    import minitvm as mt

    x = mt.var("x", shape=(2,))
    mod = mt.IRModule.from_expr(mt.exp(x) + x)
    mt.evaluate(mt.transform.FuseOps()(mod), [0.0, 1.0])

To read the source, start at `ir/nodes.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from minitvm import ir, ops, transform, vm
from minitvm.errors import Error, EvaluationError, ParseError, TypeCheckError
from minitvm.forks import late_import
from minitvm.infer import infer_type
from minitvm.interpreter import evaluate
from minitvm.ir import *  # noqa: F403
from minitvm.ops import *  # noqa: F403
from minitvm.text import load, parse
from minitvm.text.dump import dump, dumps
from minitvm.text.excerpts import excerpt
from minitvm.text.printer import astext, pretty

__all__ = [
    "Error", "EvaluationError", "ParseError", "TypeCheckError", "dump", "evaluate", "infer_type",
    "load", "parse", "transform", "vm",
]  # fmt: skip
__all__ += ir.__all__
__all__ += ops.__all__

# No module imports one that stands after it. Where one needs a later one's work, it is joined here.
ir.conveniences.HOOKS.update(
    {op.name: op for op in (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative)},
    astext=astext,
    pretty=pretty,
    dumps=dumps,
    excerpt=excerpt,
)
vm.compiler.TARGETS["llvm"] = lambda n: late_import("minitvm.native").default_compiler(threads=n)


if not TYPE_CHECKING:  # Type checkers would take this to allow any name at all.

    def __getattr__(name: str) -> object:
        """Load the parts that need large libraries when they are first used, as in `mt.views`."""
        if name in ("debug", "frontend", "lessons", "llm", "loops", "native", "networks", "views"):
            return import_module(f"minitvm.{name}")
        raise AttributeError(f"module 'minitvm' has no attribute {name!r}")


def load_ipython_extension(ipython: object) -> None:
    """Add the `%%relay` cell magic. `%load_ext minitvm` calls this."""
    from minitvm.magic import register

    register(ipython)
