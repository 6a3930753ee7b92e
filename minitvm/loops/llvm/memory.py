"""Reading and writing memory in LLVM's text, a scalar or a vector at a time.

How far apart a vector's elements lie, their *stride*, decides the cost. Neighbours take one load.
Others have to be gathered one by one, which is many times slower.
"""

from typing import NamedTuple

from minitvm.loops.llvm.instructions import Value, Writer, constant, type_name, vector
from minitvm.loops.scalars import INDEX, bits
from minitvm.loops.statements import WIDEST_VECTOR

NEAR = range(2, 5)
"""Strides at which it is quicker to load the whole stretch, and then pick out what we need."""


AHEAD = 8_192
"""Bytes that a core can read in the time that main memory takes to answer, with some to spare."""


class Place(NamedTuple):
    """Some elements of an array. Lane n's is at `offset + n * stride`, or `offset` is a vector."""

    array: Value
    dtype: str
    offset: Value
    stride: int
    lanes: int
    mask: Value | None
    is_local: bool


def local(out: Writer, name: str, dtype: str, cells: int) -> Value:
    """Set an array aside on the stack, and return its address.

    A masked load or store would keep an accumulator out of the registers. So we read and write
    whole vectors, and leave a margin at each end for the lanes that are not in the mask. The array
    starts as zeros, since LLVM may do anything at all with a value that was never written.
    """
    cell, margin = type_name("uint8" if dtype == "bool" else dtype), WIDEST_VECTOR
    slot = out.slot(name, f"[{margin + cells + margin} x {cell}]")
    size = (margin + cells + margin) * max(bits(dtype) // 8, 1)
    out.slots.append(f"  call void @llvm.memset({slot}, i8 0, i64 {size}, i1 false)")
    out.slots.append(f"  {slot.name}.start = getelementptr {cell}, {slot}, i64 {margin}")
    return Value(f"{slot.name}.start", "address")


def load(out: Writer, place: Place) -> Value:
    """Read a place. A lane that is not in the mask gets some value that does no harm."""
    if place.dtype == "bool":  # In memory a bool takes a whole byte.
        return out.convert(load(out, place._replace(dtype="uint8")), "bool")
    lanes, stride, align = place.lanes, place.stride, bits(place.dtype) // 8
    if stride in NEAR:
        mask, stretch = _mask(out, place), 2 ** ((lanes - 1) * stride).bit_length()
        picks = [lanes if n % stride else min(n // stride, lanes) for n in range(stretch)]
        wanted = out.shuffle(mask, picks)
        whole = load(out, place._replace(stride=1, lanes=stretch, mask=wanted, is_local=False))
        return out.shuffle(whole, range(0, lanes * stride, stride))
    address, result = _address(out, place), type_name(place.dtype, lanes)
    if not lanes or (stride == 1 and (place.mask is None or place.is_local)):
        return out.result(f"load {result}, {address}, align {align}", place.dtype, lanes)
    args = f"{address.type} align {align} {address.name}, {_mask(out, place)}"
    name = "load" if stride == 1 else "gather"
    call = f"call {result} @llvm.masked.{name}({args}, {result} zeroinitializer)"
    return out.result(call, place.dtype, lanes)


def prefetch(out: Writer, place: Place) -> None:
    """Have the memory that lies `AHEAD` of a place fetched into the cache, for reading."""
    if not place.offset.lanes:
        first = _address(out, place._replace(stride=1))
        ahead = out.result(f"getelementptr i8, {first}, i64 {AHEAD}", "address")
        out.do(f"call void @llvm.prefetch({ahead}, i32 0, i32 3, i32 1)")


def store(out: Writer, place: Place, value: Value) -> None:
    """Write a place, in the lanes of the mask."""
    if place.dtype == "bool":
        place, value = place._replace(dtype="uint8"), out.convert(value, "uint8")
    if place.is_local and place.stride == 1 and place.mask:
        value = out.operation("where", place.mask, value, load(out, place))
        place = place._replace(mask=None)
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
    steps = vector(range(0, place.lanes * place.stride, place.stride), INDEX)
    return out.result(f"{element}, {first}, {steps}", "address", place.lanes)


def _mask(out: Writer, place: Place) -> Value:
    return place.mask or out.spread(constant(True, "bool"), place.lanes)
