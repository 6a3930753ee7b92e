"""The `#[metadata]` section: JSON that holds each constant which has no literal.

The JSON is a list of nodes that refer to each other by position. Node 0 is null. The root maps a
type key to an array, so that `meta[relay.Constant][2]` is entry 2 of the array under that key.
"""

import base64
import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import ParseError, TypeCheckError
from minitvm.ir import Constant

# An array starts with: magic number, zero, device type, device, rank, type code, bits, lanes.
# Then come its shape and its size in bytes, as int64, and its data. All is little-endian.
_HEADER = struct.Struct("<QQiiiBBH")
_MAGIC = 0xDD5E40F096B4A13F
_KINDS = ["int", "uint", "float"]


def _encode(data: Array) -> str:
    name = "uint1" if data.dtype == bool else data.dtype.name
    kind = name.rstrip("0123456789")
    header = _HEADER.pack(_MAGIC, 0, 1, 0, data.ndim, _KINDS.index(kind), int(name[len(kind) :]), 1)
    sizes = struct.pack(f"<{data.ndim + 1}q", *data.shape, data.nbytes)
    payload = data.astype(data.dtype.newbyteorder("<"), copy=False).tobytes()
    return base64.b64encode(header + sizes + payload).decode()


def _decode(text: str) -> Array:
    raw = base64.b64decode(text)
    magic, _, _, _, rank, code, bits, lanes = _HEADER.unpack_from(raw)
    if magic != _MAGIC or lanes != 1:
        raise ValueError("its header is not that of a plain array")
    *shape, _ = struct.unpack_from(f"<{rank + 1}q", raw, _HEADER.size)
    dtype = np.dtype("bool" if bits == 1 else f"{_KINDS[code]}{bits}").newbyteorder("<")
    return np.frombuffer(raw, dtype, offset=_HEADER.size + 8 * (rank + 1)).reshape(shape)


def write_metadata(constants: Mapping[int, Array]) -> str:
    """Write the section for these entries of `meta[relay.Constant]`. Any gaps are null."""
    positions = {index: 3 + n for n, index in enumerate(constants)}
    nulls = dict.fromkeys(["_checked_type_", "span", "virtual_device_"], "0")
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["relay.Constant"], "data": [2]},
        {"type_key": "Array", "data": [positions.get(i, 0) for i in range(max(constants) + 1)]},
        *[
            {"type_key": "relay.Constant", "attrs": {"data": str(n), **nulls}}
            for n in range(len(constants))
        ],
    ]
    arrays = [_encode(data) for data in constants.values()]
    section = {"root": 1, "nodes": nodes, "b64ndarrays": arrays, "attrs": {"tvm_version": "0.19.0"}}
    return f"#[metadata]\n{json.dumps(section, indent=2)}\n"


def read_entry(section: Any, reference: str) -> Constant | int | None:
    """Look up a reference such as `meta[relay.Constant][0]`. Return None if it is not there."""
    key, index = reference.removeprefix("meta[").removesuffix("]").split("][")
    if section is None:
        return None
    try:
        nodes = section["nodes"]
        root = nodes[section["root"]]
        arrays = dict(zip(root.get("keys", ()), root.get("data", ()), strict=True))
        entries = nodes[arrays[key]]["data"] if key in arrays else []
        if int(index) >= len(entries) or entries[int(index)] == 0:
            return None
        node = nodes[entries[int(index)]]
        if key == "relay.Constant":
            return Constant(_decode(section["b64ndarrays"][int(node["attrs"]["data"])]))
        return int(node["repr_str"]) if key == "runtime.BoxInt" else None
    except (LookupError, TypeError, ValueError, AttributeError, struct.error, TypeCheckError) as e:
        raise ParseError(f"The metadata for {reference} is damaged: {e}.") from None
