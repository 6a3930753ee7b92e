"""The operators that the parser knows by name. Nothing else looks an operator up."""

import re
from collections.abc import Callable
from typing import Any

from minitvm.errors import Error
from minitvm.ir import Op, Pattern, Type

OPS: dict[str, Op] = {}


def register_op(
    name: str,
    rule: Callable[..., Type],
    kernel: Callable[..., Any],
    pattern: Pattern = Pattern.OPAQUE,
    *,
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

    `help` shows `doc`, or else the docstring of the rule or of the kernel.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name):
        raise Error(f"An operator's name is words joined by dots, such as nn.relu, found {name!r}.")
    doc = doc or rule.__doc__ or kernel.__doc__ or ""
    OPS[name] = Op(name, rule, kernel, pattern, always_printed=always_printed, doc=doc)
    return OPS[name]
