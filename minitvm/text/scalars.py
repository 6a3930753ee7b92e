"""Numbers in text, such as `1`, `1i64`, `0.5f` and `-inff`: how to read and how to write them."""

import re

import numpy as np

from minitvm.arrays import DTYPES, Array, as_array
from minitvm.errors import ParseError

_NUMBER = re.compile(r"([-+]?(?:inf|nan|[\d.]+(?:[eE][-+]?\d+)?))(?:([fiu])(\d*))?")
_KINDS = {"f": "float", "i": "int", "u": "uint"}

# The only dtypes for which TVM's parser takes a literal.
_SUFFIXES = {
    "int16": "i16",
    "int32": "",
    "int64": "i64",
    "float16": "f16",
    "float32": "f",
    "float64": "f64",
}


def read_number(text: str) -> tuple[int | float, str]:
    """Return a literal's value and its dtype."""
    if match := _NUMBER.fullmatch(text):
        digits, letter, bits = match.groups()
        whole = digits.lstrip("+-").isdigit() and len(digits) < 25
        dtype = _KINDS[letter or ("i" if whole else "f")] + (bits or "32")
        if dtype in DTYPES and dtype.startswith("float"):
            return float(digits), dtype
        if dtype in DTYPES and whole:
            value = int(digits)
            return value, dtype if letter or -(2**31) <= value < 2**31 else "int64"
    raise ParseError(f"Expected a number such as 1, 1i64, 0.5f or 0.5f64, found {text:.40}.")


def read_scalar(text: str) -> Array:
    """Return the constant that a literal stands for."""
    if text in ("True", "False"):
        return np.array(text == "True")
    value, dtype = read_number(text)
    if (scalar := as_array(value, dtype)) is None:
        raise ParseError(f"{text:.40} is out of range for {dtype}.")
    return scalar


def scalar_text(data: Array) -> str | None:
    """Return a literal that both we and TVM read back exactly, or None if there is none."""
    dtype = data.dtype.name
    if data.shape or (dtype != "bool" and dtype not in _SUFFIXES):
        return None
    if dtype == "bool":
        return str(data.item())
    if data.dtype.kind == "i":
        # A minus sign is read apart from its digits, and the lowest integer's digits do not fit.
        return f"{data.item()}{_SUFFIXES[dtype]}" if data > np.iinfo(dtype).min else None
    denormal = 0 < abs(data.item()) < np.finfo("float64").tiny
    if np.isnan(data) or denormal or (np.isinf(data) and dtype != "float32"):
        return None
    # The shortest digits for this dtype. Rarely, they round the other way when read as a double.
    value = float(np.format_float_scientific(data.flat[0]))
    if abs(value) > float(np.finfo(dtype).max) or np.array(value, dtype) != data:
        value = data.item()
    return repr(value).removesuffix(".0") + _SUFFIXES[dtype]


def float_text(value: float) -> str:
    """Write an attribute's float, which is a double, with all of its digits."""
    too_large = float(np.finfo("float32").max) < abs(value) < np.inf
    return repr(value).removesuffix(".0") + ("f64" if too_large else "f")
