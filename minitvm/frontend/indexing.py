"""ONNX's operators that make constants and shapes, and those that pick from a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from minitvm import ops
from minitvm.arrays import Array, check_size, shape_text
from minitvm.errors import Error
from minitvm.frontend.inputs import fixed
from minitvm.frontend.reader import Reader, reshape_to
from minitvm.frontend.windows import Ints
from minitvm.ir import Call, Expr, TensorType, Tuple, Var, const
from minitvm.ops import nn
from minitvm.ops.indexing import slices
from minitvm.ops.rules import normalise_axes, normalise_axis, product, require_rank


@dataclass(frozen=True)
class Unknown:
    """An extent of `?` that the model has asked for, such as the batch size."""

    tensor: Expr
    axis: int


class Indexing(Reader):
    """The part of `Importer` that indexes. Exporters work out shapes with these operators too."""

    def Constant(
        self,
        *,
        value: Expr | None = None,
        value_int: int | None = None,
        value_ints: Ints = None,
        value_float: float | None = None,
        value_floats: list[float] | None = None,
    ) -> Expr:
        given = [] if value is None else [value]
        given += [const(x, "int64") for x in (value_int, value_ints) if x is not None]
        given += [const(x, "float32") for x in (value_float, value_floats) if x is not None]
        if len(given) != 1:
            raise Error(f"expected one value, found {len(given)}.")
        return given[0]

    def ConstantOfShape(self, shape: list[int], *, value: Expr | None = None) -> Expr:
        fill = const(0.0) if value is None else const(self.value_of(value).squeeze())
        return ops.full(fill, shape)

    def Range(self, start: Expr, limit: Expr, delta: Expr) -> Expr:
        first, end, step = map(self.number_of, (start, limit, delta))
        if step == 0 or not math.isfinite((end - first) / step):
            raise Error(f"cannot count from {first} to {end} in steps of {step}.")
        return const(np.arange(first, end, step).astype(self.type_of(start).dtype))

    def Size(self, data: Expr) -> Expr:
        return const(math.prod(fixed(self.shape_of(data))), "int64")

    def Shape(self, data: Expr, *, start: int = 0, end: int | None = None) -> Expr:
        extents = [Unknown(data, i) if n is None else n for i, n in enumerate(self.shape_of(data))]
        return self._from_table(np.array(extents[start:end], object))

    def _from_table(self, table: Array) -> Expr:
        """Make a constant, or a variable to stand in for a table that holds an `Unknown`."""
        if table.dtype != object:
            return const(table)
        if not any(isinstance(entry, Unknown) for entry in table.flat):
            return const(table.astype("int64"))
        stand_in = Var("a symbolic extent", TensorType(table.shape, "int64"))
        self._tables[stand_in] = table
        return stand_in

    def _table(self, expr: Expr) -> Array:
        """As `value_of`, but it follows stand-ins through Unsqueeze and Concat."""
        match expr:
            case Call(ops.expand_dims, [data]):
                return np.expand_dims(self._table(data), expr.attrs.axis)
            case Call(ops.concatenate, [Tuple(fields)]):
                return np.concatenate([*map(self._table, fields)], expr.attrs.axis)
        return self._tables[expr] if expr in self._tables else self.value_of(expr)

    def _is_table(self, expr: Expr) -> bool:
        """Say whether an expression is a constant, or a shape that `_table` can follow."""
        match expr:
            case Call(ops.expand_dims, [data]):
                return self._is_table(data)
            case Call(ops.concatenate, [Tuple(fields)]):
                return all(map(self._is_table, fields))
        return expr in self._tables or self.is_constant(expr)

    def Gather(self, data: Expr, indices: Expr, *, axis: int) -> Expr:
        """A negative index counts from the end, and one out of range is an error."""
        shape = self.shape_of(data)
        axis = normalise_axis(axis, len(shape))
        self._check_indices(indices, shape[axis])
        if self.is_constant(indices) and self._is_table(data):
            table = self._table(data)
            taken = table.take(self.value_of(indices), axis)
            return self._from_table(np.asarray(taken, table.dtype))
        is_checked = shape[axis] is not None and self.is_constant(indices)
        return ops.take(data, indices, axis=axis, mode="wrap" if is_checked else "fast")

    def _check_indices(self, indices: Expr, extent: int | None) -> None:
        if not self.type_of(indices).dtype.startswith("int"):
            raise Error(f"bad indices: expected whole numbers, found {self.type_of(indices)}.")
        if extent is not None and self.is_constant(indices):
            values = self.value_of(indices)
            if (outside := values[(values < -extent) | (values >= extent)]).size:
                raise Error(f"bad indices: {outside[0]} is out of range for extent {extent}.")

    def GatherElements(self, data: Expr, indices: Expr, *, axis: int) -> Expr:
        """Each index replaces one coordinate of its own position."""
        rank, shape = self.type_of(data).rank, fixed(self.shape_of(indices))
        require_rank("indices", self.type_of(indices), rank)
        coordinates: list[Expr] = [const(x) for x in np.indices(shape, sparse=True)]
        coordinates[normalise_axis(axis, rank)] = indices
        return self._pick(data, coordinates)

    def GatherND(self, data: Expr, indices: Expr, *, batch_dims: int = 0) -> Expr:
        """The last axis of `indices` holds coordinates. Those of the batch go without saying."""
        shape = fixed(self.shape_of(indices))
        if not 0 <= batch_dims < len(shape) or not 0 < shape[-1] <= (
            self.type_of(data).rank - batch_dims
        ):
            raise Error(f"indices of shape {shape_text(shape)} do not fit {self.type_of(data)}.")
        batch = [const(x) for x in np.indices(shape[:-1], sparse=True)[:batch_dims]]
        given = [ops.take(indices, const(i), axis=-1) for i in range(shape[-1])]
        return self._pick(data, [*batch, *given])

    def _pick(self, data: Expr, coordinates: Sequence[Expr]) -> Expr:
        """NumPy's `data[i, j]`. With those axes made into one, it is row `i * columns + j`."""
        shape, count = self.shape_of(data), len(coordinates)
        row: Expr = const(0, "int64")
        for coordinate, extent in zip(coordinates, fixed(shape[:count]), strict=True):
            # Looking a coordinate up among its axis's own checks it, and counts it from the front.
            index = self.Gather(const(np.arange(extent, dtype="int64")), coordinate, axis=0)
            row = row * const(extent, "int64") + index
        return ops.take(reshape_to(data, (product(shape[:count]), *shape[count:])), row, axis=0)

    def ScatterND(self, data: Expr, indices: Expr, updates: Expr) -> Expr:
        """Assign at constant indices. Each row is taken from `data`, or from `updates` after it."""
        shape, where = fixed(self.shape_of(data)), self.value_of(indices)
        count = where.shape[-1] if where.ndim else 0
        row = shape[count:]
        if not 0 < count <= len(shape) or fixed(self.shape_of(updates)) != (
            *where.shape[:-1],
            *row,
        ):
            raise Error(
                f"indices of shape {shape_text(where.shape)} do not fit the data and updates."
            )
        coordinates = tuple(where.reshape(-1, count).T)
        for coordinate, extent in zip(coordinates, shape, strict=False):
            self._check_indices(const(coordinate), extent)
        old, new = math.prod(shape[:count]), len(coordinates[0])
        check_size((old,), np.dtype("int64"))
        sources = np.arange(old).reshape(shape[:count])
        sources[coordinates] = old + np.arange(new)
        rows = ops.concatenate([reshape_to(data, (old, *row)), reshape_to(updates, (new, *row))], 0)
        return ops.take(rows, const(sources), axis=0)

    def Slice(
        self, data: Expr, starts: list[int], ends: list[int], axes: Ints = None, steps: Ints = None
    ) -> Expr:
        shape = self.shape_of(data)
        axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
        if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
            raise Error("expected as many starts, ends, axes and steps, and no step of 0.")
        axes = normalise_axes(tuple(axes), len(shape))
        # Going backwards from before the first element, ONNX takes that one, and Python none.
        starts = [
            max(start, -fixed([shape[axis]])[0]) if step < 0 and start < -1 else start
            for start, step, axis in zip(starts, steps, axes, strict=True)
        ]
        if not self._is_table(data):
            return ops.strided_slice(data, starts, ends, steps, axes)
        table = self._table(data)
        cuts = slices(table.ndim, tuple(starts), tuple(ends), tuple(steps), tuple(axes))
        return self._from_table(np.asarray(table[tuple(cuts)], table.dtype))

    def Pad(
        self,
        data: Expr,
        pads: Any,
        value: Expr | float | None = None,
        axes: Expr | None = None,
        *,
        mode: str,
    ) -> Expr:
        """`pads` has every axis's head, and then every tail. Before opset 11 it is an attribute."""
        rank = self.type_of(data).rank
        pads = self._setting(pads) if isinstance(pads, Expr) else pads
        named = range(rank) if axes is None else normalise_axes(tuple(self._setting(axes)), rank)
        if len(pads) != 2 * len(named):
            raise Error(f"expected {2 * len(named)} pads, found {pads}.")
        widths = {axis: pads[i :: len(named)] for i, axis in enumerate(named)}
        if mode == "constant":
            fill = value if isinstance(value, Expr) else self.scalar(value or 0, data)
            fill = ops.reshape(fill, ()) if self.shape_of(fill) else fill
            return nn.pad(data, [widths.get(axis, (0, 0)) for axis in range(rank)], fill)
        if mode not in ("edge", "reflect", "wrap"):
            raise Error(f"unknown mode {mode!r}.")
        for axis, (head, tail) in widths.items():
            if head or tail:  # These modes repeat elements, so pad the positions and take those.
                [extent] = fixed([self.shape_of(data)[axis]])
                kept = np.arange(max(-head, 0), extent + min(tail, 0))
                if not kept.size and (head > 0 or tail > 0):
                    raise Error(f"axis {axis} has no elements left to repeat.")
                places = np.pad(kept, (max(head, 0), max(tail, 0)), cast(Any, mode))
                data = ops.take(data, const(places), axis=axis)
        return data

    def Tile(self, data: Expr, repeats: list[int]) -> Expr:
        shape = self.shape_of(data)
        if len(repeats) != len(shape) or min(repeats, default=0) < 0:
            raise Error(f"expected {len(shape)} repeats of 0 or more, found {repeats}.")
        for axis, count in enumerate(repeats):
            if count != 1:
                places = np.tile(np.arange(*fixed([shape[axis]])), count)
                data = ops.take(data, const(places), axis=axis)
        return data

    def Trilu(self, data: Expr, k: Expr | None = None, *, upper: int) -> Expr:
        """Put zeros on one side of diagonal `k`. The main one is 0, and those above count up."""
        shape = self.shape_of(data)
        if len(shape) < 2:
            raise Error(f"expected rank 2 or more, found {self.type_of(data)}.")
        rows, columns = np.indices(fixed(shape[-2:]), "int64", sparse=True)
        beyond = ops.less if upper else ops.greater
        dropped = beyond(const(columns) - const(rows), const(0, "int64") if k is None else k)
        return ops.where(dropped, self.scalar(0, data), data)
