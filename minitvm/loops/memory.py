"""Reading and writing memory in LLVM's text, a scalar or a vector at a time.

How far apart a vector's elements lie, their *stride*, decides the cost. Neighbours take one load.
Others have to be gathered one by one, which is many times slower.
"""

from typing import NamedTuple

from minitvm.loops.instructions import Value, Writer, constant, type_name, vector
from minitvm.loops.scalars import INDEX, bits

NEAR = range(2, 5)
"""Strides at which it is quicker to load the whole stretch, and then pick out what we need."""


class Place(NamedTuple):
    """Some elements of an array. Lane n's is at `offset + n * stride`, or `offset` is a vector."""

    array: Value
    dtype: str
    offset: Value
    stride: int
    lanes: int
    mask: Value | None


def load(out: Writer, place: Place) -> Value:
    """Read a place. A lane that is not in the mask gets 0."""
    if place.dtype == "bool":  # In memory a bool takes a whole byte.
        return out.convert(load(out, place._replace(dtype="uint8")), "bool")
    lanes, stride, align = place.lanes, place.stride, bits(place.dtype) // 8
    if stride in NEAR:
        mask, stretch = _mask(out, place), (lanes - 1) * stride + 1
        wanted = out.shuffle(mask, [lanes if n % stride else n // stride for n in range(stretch)])
        whole = load(out, place._replace(stride=1, lanes=stretch, mask=wanted))
        return out.shuffle(whole, range(0, stretch, stride))
    address, result = _address(out, place), type_name(place.dtype, lanes)
    if not lanes or (stride == 1 and place.mask is None):
        return out.result(f"load {result}, {address}, align {align}", place.dtype, lanes)
    args = f"{address.type} align {align} {address.name}, {_mask(out, place)}"
    name = "load" if stride == 1 else "gather"
    call = f"call {result} @llvm.masked.{name}({args}, {result} zeroinitializer)"
    return out.result(call, place.dtype, lanes)


def store(out: Writer, place: Place, value: Value) -> None:
    """Write a place, in the lanes of the mask."""
    if place.dtype == "bool":
        place, value = place._replace(dtype="uint8"), out.convert(value, "uint8")
    address, align = _address(out, place), bits(place.dtype) // 8
    value = out.spread(value, place.lanes)
    if not place.lanes or (place.stride == 1 and place.mask is None):
        out.do(f"store {value}, {address}, align {align}")
    else:
        args = f"{value}, {address.type} align {align} {address.name}, {_mask(out, place)}"
        out.do(f"call void @llvm.masked.{'store' if place.stride == 1 else 'scatter'}({args})")


def _address(out: Writer, place: Place) -> Value:
    """Return the address of the first element, or of each if they are not neighbours."""
    element = f"getelementptr {type_name(place.dtype)}"
    first = out.result(f"{element}, {place.array}, {place.offset}", "address", place.offset.lanes)
    if place.stride in (0, 1):
        return first
    steps = vector([lane * place.stride for lane in range(place.lanes)], INDEX)
    return out.result(f"{element}, {first}, {steps}", "address", place.lanes)


def _mask(out: Writer, place: Place) -> Value:
    return place.mask or out.spread(constant(True, "bool"), place.lanes)
