"""A decoder's weights, each read from its file when it is asked for."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

import minitvm as mt
from minitvm.arrays import Array, check_size
from minitvm.errors import Error

PIECE = 2**21
"""Weights that are read and converted at once, so that a large table needs little spare memory."""


Stored = dict[str, tuple[tuple[int, ...], Callable[[slice], Array]]]
"""For each tensor in a model's files: its shape, and what reads a slice of its rows."""


class Weights(Mapping[str, Array]):
    """The value of each of a decoder's `wanted` weights, by name. It keeps none in memory."""

    def __init__(self, stored: Stored, wanted: Mapping[str, mt.Var]) -> None:
        self.stored = stored
        self.types: dict[str, Any] = {name: var.type_annotation for name, var in wanted.items()}
        self.on_read: Callable[[], object] = lambda: None
        for name, of in self.types.items():
            check_size(of.shape, of.dtype)
            found = stored[name][0] if name in stored else "no such weight"
            if found != of.shape and not name.endswith(".scale"):
                raise Error(f"By config.json, {name} has the shape {of.shape}. Found {found}.")
        for name in stored:  # Old files also hold the rotary frequencies, which we compute.
            if name not in wanted and not name.endswith("rotary_emb.inv_freq"):
                raise Error(f"The model has a weight {name}, for which our decoder has no use.")

    def __getitem__(self, name: str) -> Array:
        is_scale, dtype = name.endswith(".scale"), self.types[name].dtype
        shape, read = self.stored[name.removesuffix("scale") + "weight" if is_scale else name]
        step = max(PIECE // prod(shape[1:]), 1)
        cuts = [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]
        convert = row_scales if is_scale else to_int8 if dtype == "int8" else np.asarray
        self.on_read()
        return np.concatenate([convert(read(cut).astype("float32")) for cut in cuts])

    def __contains__(self, name: object) -> bool:
        return name in self.types

    def __iter__(self) -> Iterator[str]:
        return iter(self.types)

    def __len__(self) -> int:
        return len(self.types)


def row_scales(matrix: Array) -> Array:
    """Choose the step between integers for each row, so that its largest weight becomes ±127."""
    return np.asarray(np.maximum(np.abs(matrix).max(axis=1) / 127, np.finfo("float32").tiny))


def to_int8(matrix: Array) -> Array:
    """Round each weight to a whole number of its row's steps."""
    return np.asarray(np.rint(matrix / row_scales(matrix)[:, None]), "int8")
