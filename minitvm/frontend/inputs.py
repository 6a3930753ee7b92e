"""A graph's inputs as parameters, with the symbolic extents that the caller has fixed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from minitvm.arrays import Dim
from minitvm.errors import Error
from minitvm.frontend.files import dtype_of, place
from minitvm.ir import TensorType, Var

if TYPE_CHECKING:
    import onnx

Shapes: TypeAlias = Mapping[str, Sequence[Dim]]


class OpenExtent(Error):
    """The translation needs a number where the model has a symbolic extent."""


def fixed(shape: Sequence[Dim]) -> tuple[int, ...]:
    """Return extents that have to be numbers."""
    if None in shape:
        raise OpenExtent("needs a fixed extent, found ?.")
    return tuple(extent for extent in shape if extent is not None)


def extents(declared: onnx.ValueInfoProto) -> list[int | str]:
    """Return an input's extents. A symbolic one is its name, or "?" if it has none."""
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in declared.type.tensor_type.shape.dim
    ]


def parameters(inputs: list[onnx.ValueInfoProto], shapes: Shapes) -> list[Var]:
    """Make a variable for each input. Extents with one name are equal, in whichever input."""
    names = [declared.name for declared in inputs]
    if not isinstance(shapes, Mapping):
        raise Error(f"Expected shape to be a dict with keys from {names}, found {shapes!r}.")
    if strangers := [name for name in shapes if name not in names]:
        raise Error(f"shape names {strangers[0]!r}, but the model's inputs are {names}.")
    symbols: dict[str, int] = {}
    found: list[tuple[list[int | str], str]] = []
    for declared in inputs:
        with place(f"Input {declared.name!r}"):
            shape, tensor = extents(declared), declared.type.tensor_type
            if declared.name in shapes:
                shape = _fill(declared, shapes[declared.name], symbols)
            elif not tensor.HasField("shape"):
                raise Error("expected a tensor of known rank.")
            found.append((shape, dtype_of(tensor.elem_type)))
    return [
        Var(name, TensorType([n if isinstance(n, int) else symbols.get(n) for n in shape], dtype))
        for name, (shape, dtype) in zip(names, found, strict=True)
    ]


def _fill(
    declared: onnx.ValueInfoProto, given: Sequence[Dim], symbols: dict[str, int]
) -> list[int | str]:
    """Put the given numbers in an input's shape, and note each name's number in `symbols`."""
    if not isinstance(given, Sequence | np.ndarray) or not all(
        n is None or (isinstance(n, Integral) and n >= 0) for n in given
    ):
        raise Error(f"expected a shape of whole numbers from 0 up, or None, found {given!r}.")
    shape = extents(declared)
    if not declared.type.tensor_type.HasField("shape"):
        shape = ["?"] * len(given)
    if len(shape) != len(given):
        raise Error(f"the model says {shape}, of rank {len(shape)}, but shape gives {given}.")
    for axis, (extent, number) in enumerate(zip(shape, given, strict=True)):
        if number is None:
            continue
        shape[axis] = int(number)
        if isinstance(extent, int) and extent != number:
            raise Error(f"the model fixes axis {axis} at {extent}, but shape gives {number}.")
        if isinstance(extent, str) and extent != "?":
            symbols.setdefault(extent, int(number))
            if symbols[extent] != number:
                raise Error(f"shape makes {extent!r} both {symbols[extent]} and {number}.")
    return shape


def remedy(inputs: list[onnx.ValueInfoProto], params: list[Var]) -> str:
    """Say how to fix the extents that are still open."""
    entries = [
        f"{declared.name!r}: [{', '.join(map(str, extents(declared)))}]"
        for declared, param in zip(inputs, params, strict=True)
        if isinstance(param.type_annotation, TensorType) and None in param.type_annotation.shape
    ]
    return (
        f"Give numbers for the symbolic extents: from_onnx(model, shape={{{', '.join(entries)}}})."
    )
