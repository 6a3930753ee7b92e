"""The checked run: the printed Python, on arrays that check every access.

Machine code that reads a cell which nobody wrote gets whatever was in memory, and may well pass
its tests. Here that is an error. It is also some thousand times slower, so it suits small shapes.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from minitvm.arrays import DTYPES, Array, converted, quotient, raised
from minitvm.errors import EvaluationError, LimitError
from minitvm.loops.scalars import INDEX


class Access(NamedTuple):
    """One read or write. `offset` is the element's distance in bytes from the array's start."""

    action: Literal["read", "write"]
    name: str
    indices: tuple[int, ...]
    offset: int


@dataclass
class CheckedArray:
    """An array, with a record of which cells have been `written`."""

    name: str
    data: Array
    written: Array
    log: list[Access] | None

    def __getitem__(self, index: Any) -> Any:
        index = self._check("read", index)
        if not self.written[index]:
            raise EvaluationError(f"{self.name}{list(index)} is read, but was never written.")
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        index = self._check("write", index)
        self.data[index], self.written[index] = value, True

    def _check(self, action: Literal["read", "write"], given: Any) -> tuple[int, ...]:
        index = tuple(map(int, given if isinstance(given, tuple) else [given]))
        if not all(0 <= i < extent for i, extent in zip(index, self.data.shape, strict=True)):
            raise EvaluationError(
                f"The {action} of {self.name}{list(index)} is out of range: "
                f"{self.name} has the shape {self.data.shape}."
            )
        if self.log is not None:
            offset = sum(map(operator.mul, index, self.data.strides))
            self.log.append(Access(action, self.name, index, offset))
        return index


def _convert(dtype: str, value: Any) -> Any:
    return converted(np.asarray(value), dtype)[()]


def _by_nonzero(divide: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError
    return divide(a, b)[()]


def _require(condition: bool, value: Any, message: str) -> Any:
    if not condition:
        raise EvaluationError(message)
    return value


def _multiply_add(*operands: Any) -> Any:
    dtype = np.result_type(*operands)
    a, b, c = np.array(operands, dtype).tolist()  # A product of two float32s fits a Python float.
    return dtype.type(a * b + c)


def _extreme(of_indices: Callable[..., Any], of_values: np.ufunc, a: Any, b: Any) -> Any:
    return of_indices(a, b) if isinstance(a, int) and isinstance(b, int) else of_values(a, b)


_VOCABULARY: dict[str, Any] = {
    **dict.fromkeys(["range", "unrolled", "vectorized", "parallel"], range),
    **{dtype: partial(_convert, dtype) for dtype in DTYPES},
    **{
        name: getattr(np, name)
        for name in ["exp", "log", "sqrt", "tanh", "sin", "cos", "copysign", "inf", "nan"]
    },
    INDEX: int,
    "erf": lambda x: x.dtype.type(math.erf(x)),
    "power": lambda a, b: raised(*np.array([a, b], np.result_type(a, b)))[()],
    "multiply_add": _multiply_add,
    "from_bits": lambda x: x.view(f"f{x.itemsize}"),
    "prefetch": lambda x: x,
    "require": _require,
    "where": lambda condition, then, otherwise: then if condition else otherwise,
    "maximum": partial(_extreme, max, np.maximum),
    "minimum": partial(_extreme, min, np.minimum),
    "divide": partial(_by_nonzero, quotient),
    "floor_divide": partial(_by_nonzero, np.floor_divide),
    "remainder": partial(_by_nonzero, np.remainder),
}
"""What the names in the printed Python mean."""


def run_checked(
    source: str, inputs: dict[str, Array], outputs: dict[str, Array], log: list[Access] | None
) -> None:
    """Run a printed kernel on named arrays, and see that it fills the outputs."""

    def checked(name: str, data: Array, written: bool = False) -> CheckedArray:
        return CheckedArray(name, data, np.full(data.shape, written), log)

    def empty(shape: tuple[int, ...], dtype: str, name: str) -> CheckedArray:
        return checked(name, np.zeros(shape, dtype))

    given = [checked(name, data, written=True) for name, data in inputs.items()]
    results = [checked(name, data) for name, data in outputs.items()]
    defined: dict[str, Callable[..., None]] = {}
    try:
        exec(source, _VOCABULARY | {"empty": empty}, defined)
        with np.errstate(all="ignore"):  # Overflow and NaN are results, as in machine code.
            defined.popitem()[1](*given, *results)
    except SyntaxError as error:  # Python also limits how far a line may be indented.
        raise LimitError(f"Python cannot run these loops: {error.msg}.") from None
    except ZeroDivisionError:
        raise EvaluationError("Integer division by zero.") from None
    for result in results:
        for index in np.argwhere(~result.written)[:1].tolist():
            raise EvaluationError(f"{result.name}{index} was never written.")
