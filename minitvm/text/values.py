"""Short text for the values that programs compute, the same on every machine and NumPy version."""

import numpy as np

from minitvm.arrays import Array
from minitvm.ir.types import tuple_text

_MOST_ELEMENTS = 64


def format_value(value: object) -> str:
    """Write an array as nested lists, or a tuple of arrays. A large array shows only its ends."""
    if isinstance(value, tuple):
        return tuple_text([format_value(field) for field in value])
    if isinstance(value, np.ndarray | np.generic):
        return _array(np.asarray(value), _MOST_ELEMENTS)
    return str(value)


def _array(array: Array, room: int) -> str:
    if array.ndim == 0:
        number = array.item()
        if not isinstance(number, float):
            return str(number)
        # Machines differ in a float's last digits, but a whole number is worth seeing exactly.
        return f"{number:.0f}" if number.is_integer() and abs(number) < 1e10 else f"{number:.5g}"
    if array.size <= room and len(array) <= room:
        rows = [_array(row, room) for row in array]
    elif array.ndim == 1 and len(array) > 6:
        rows = [*[_array(x, 1) for x in array[:3]], "...", *[_array(x, 1) for x in array[-3:]]]
    else:
        rows = [_array(array[0], 6), *(["..."] if len(array) > 1 else [])]
    return f"[{', '.join(rows)}]"
