"""The arrays that kernels read and that no run changes: weights, and their packed copies."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.loops import Tensor
from minitvm.loops.kernel import allocate, padded_size, row_by_row
from minitvm.native.building import CompiledGroup

LARGEST_BLOCK = 2**26
"""Bytes set aside at once for packed copies. NumPy asks Linux for huge pages from 4 MiB up, and a
run that streams through its weights spends much less time finding pages if they are huge."""


class Constants:
    """Keeps each array once, under a key.

    One of the program's constants goes by its `id`. One of the `params` goes by its name, and is
    fetched when it is needed. A packed copy's key is the text of the loops that make it, and the
    keys of what they read. So a kernel for another shape, which packs in the same way, finds it.
    """

    def __init__(self, fetch: Callable[[Any], Array], kept: Mapping[Hashable, Array] = {}) -> None:
        self.fetch, self.kept = fetch, dict(kept)
        self.packed_bytes = 0
        self.room: list[Array] = []  # The unused end of a block. A thread takes it out to use it.

    def key(self, array: Array) -> Hashable:
        """Take in one of the program's constants."""
        self.kept[id(array)] = array
        return id(array)

    def __getitem__(self, key: Hashable) -> Array:
        """Return an array, and keep it from now on."""
        return self.kept.setdefault(key, self._borrow(key))

    def _borrow(self, key: Hashable) -> Array:
        return self.kept[key] if key in self.kept else row_by_row(self.fetch(key))

    def arrays_for(self, group: CompiledGroup, args: Mapping[int, Hashable]) -> dict[Tensor, Array]:
        """Return the constants that a group's loops read, given the keys of its constant arguments.

        One of the `params` that is only packed is not kept, so it need not stay in memory twice.
        """
        keys = {group.args[place]: key for place, key in args.items()}
        keys |= {tensor: self.key(node.data) for node, tensor in group.inner.items()}
        for stage in group.constant_stages:
            [made], reads = stage.loops.outputs, stage.loops.inputs
            keys[made] = key = (stage.text, made.shape, made.dtype, *[keys[x] for x in reads])
            if key not in self.kept:
                arrays = {x: self._borrow(keys[x]) for x in reads} | {made: self._allocate(made)}
                stage.code.launch(arrays)
                self.kept.setdefault(key, arrays[made])
        return {x: self[keys[x]] for x in group.loops.inputs if x in keys}

    def _allocate(self, tensor: Tensor) -> Array:
        """Cut an array from a block. Blocks grow with the network, so a small one stays small."""
        size = padded_size(tensor)
        self.packed_bytes += size
        try:
            room = self.room.pop()
        except IndexError:
            room = np.empty(0, "uint8")
        if len(room) < size:
            block = max(size, min(self.packed_bytes, LARGEST_BLOCK))
            room = allocate(Tensor("block", (block,), "uint8"))
        self.room.append(room[size:])
        return np.ndarray(tensor.shape, tensor.dtype, room)
