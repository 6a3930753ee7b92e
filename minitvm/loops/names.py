"""Names for tensors and loops that are safe to write into Python and into LLVM's text."""

import keyword
import re
from collections.abc import Collection
from typing import Any

from minitvm.arrays import DTYPES
from minitvm.loops.scalars import INDEX, OPERATIONS

INTEGER_DIVISIONS = {"/": "divide", "//": "floor_divide", "%": "remainder"}
"""These print as functions, since NumPy's operators would give a float, or let a zero pass."""

_RESERVED = {
    *keyword.kwlist, *DTYPES, *OPERATIONS, *INTEGER_DIVISIONS.values(), INDEX, "where", "empty",
    "range", "unrolled", "vectorized", "parallel", "inf", "nan", "require",
}  # fmt: skip


class Names(dict[object, str]):
    """A name for each tensor and variable, made of ASCII letters, digits and `_`, and unique."""

    def __missing__(self, owner: Any) -> str:
        self[owner] = self.unused(owner.name)
        return self[owner]

    def unused(self, wanted: str) -> str:
        """Return a name near to the one wanted that nothing has."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:60]
        name = name if name[:1].isalpha() else f"v{name}"
        return unused_name(name, {*_RESERVED, *self.values()})


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name, with a number after it if it is taken."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return name if name not in taken else next(new for new in numbered if new not in taken)
