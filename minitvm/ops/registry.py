"""The operators that the parser knows by name. Nothing else looks an operator up."""

import re
from collections.abc import Callable
from typing import Any

from minitvm.errors import Error
from minitvm.ir import Op, Pattern, Type

OPS: dict[str, Op] = {}

COMPUTES: dict[Op, Callable[..., Any]] = {}
"""Each operator's compute, for the back end. An altered copy is another operator, and has none."""


def register_op(
    name: str,
    rule: Callable[..., Type],
    kernel: Callable[..., Any],
    pattern: Pattern = Pattern.OPAQUE,
    *,
    compute: Callable[..., Any] | None = None,
    always_printed: tuple[str, ...] = (),
    doc: str = "",
) -> Op:
    """Make an `Op` and let the parser find it. Registering a name again replaces it.

    The rule's positional parameters are the inputs, and its keyword-only ones the attributes:

        def leaky_type(data, *, alpha: float = 0.01):
            return data

        def leaky(data, *, alpha):
            return np.where(data > 0, data, alpha * data)

        leaky_relu = register_op("nn.leaky_relu", leaky_type, leaky, Pattern.ELEMENTWISE)

    With a `compute`, `target="llvm"` makes machine code of it. That takes a tensor where the kernel
    takes an array, and the same attributes:

        def leaky_compute(data, *, alpha):
            return loops.compute(
                data.shape, lambda *at: loops.where(data[at] > 0, data[at], alpha * data[at])
            )

    `help` shows `doc`, or else the docstring of the rule or of the kernel.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name):
        raise Error(f"An operator's name is words joined by dots, such as nn.relu, found {name!r}.")
    doc = doc or rule.__doc__ or kernel.__doc__ or ""
    op = Op(name, rule, kernel, pattern, always_printed=always_printed, doc=doc)
    if compute is not None:
        register_compute(op, compute)
    OPS[name] = op
    return op


def register_compute(op: Op, compute: Callable[..., Any]) -> None:
    """Give an operator its compute. The built-in ones get theirs when the back end is loaded."""
    if not callable(compute):
        raise Error(f"Expected a function as the compute of {op.name}, found {compute!r:.60}.")
    COMPUTES[op] = compute
