"""ONNX's `Resize`: each new element is a weighted sum of old ones, along one axis after another.

Which old ones, and their weights, depend only on the shapes. So NumPy works those out now.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from math import ceil
from typing import Any

import numpy as np

from minitvm import ops
from minitvm.arrays import Array, check_size
from minitvm.errors import Error
from minitvm.frontend.indexing import Indexing, Unknown
from minitvm.frontend.inputs import fixed
from minitvm.frontend.windows import Ints
from minitvm.ir import Expr, const
from minitvm.ir.types import is_float
from minitvm.ops.rules import normalise_axes

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@dataclass(frozen=True)
class Stretch:
    """An axis goes from `old` elements to `new`. A scale may ask for `exact`, with a fraction."""

    old: int
    new: int
    exact: float

    def sources(self, mode: str) -> Array:
        """Say where each new element lies, counted in old ones."""
        i = np.arange(self.new)
        centres = (i + 0.5) * self.old / self.exact - 0.5
        match mode:
            case "asymmetric":
                return i * self.old / self.exact
            case "half_pixel":
                return centres
            case "pytorch_half_pixel":
                return centres * (self.new > 1)
            case "half_pixel_symmetric":
                return centres + self.old / 2 * (1 - self.new / self.exact)
            case "align_corners" if abs(self.exact - self.new) < 1e-6 * self.new:
                return i * (self.old - 1) / max(self.new - 1, 1)
            case "align_corners":
                raise Error(
                    f"align_corners with a scale that gives {self.exact:g} elements means one "
                    "thing to ONNX and another to PyTorch. Export it with a size, not a scale."
                )
        raise Error(f"the coordinate_transformation_mode {mode!r} is not supported.")


def _triangle(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - distance, 0))


def _cubic(a: float, distance: Array) -> Array:
    near = np.polyval([a + 2, -a - 3, 0, 1], distance)
    far = a * np.polyval([1, -5, 8, -4], distance)
    return np.select([distance < 1, distance < 2], [near, far])


class Resizing(Indexing):
    """The part of `Importer` that makes an image larger or smaller."""

    def Resize(
        self,
        data: Expr,
        *settings: Expr | None,
        mode: str,
        coordinate_transformation_mode: str = "asymmetric",  # Opset 10 has no choice of these two.
        nearest_mode: str = "floor",
        cubic_coeff_a: float = -0.75,
        exclude_outside: int = 0,
        antialias: int = 0,
        axes: Ints = None,
    ) -> Expr:
        if mode not in ("nearest", "linear", "cubic") or nearest_mode not in _ROUNDINGS:
            raise Error(f"unknown mode {mode!r}, or nearest_mode {nearest_mode!r}.")
        if mode != "nearest" and not is_float(self.type_of(data).dtype):
            raise Error(f"expected floats for the mode {mode!r}, found {self.type_of(data)}.")
        # From opset 11 the first is a region to crop, which only a mode that we refuse reads.
        for axis, stretch in self._stretches(data, axes, *settings[self.opset > 10 :]).items():
            sources = stretch.sources(coordinate_transformation_mode)
            if mode == "nearest":
                data = self._take(data, _ROUNDINGS[nearest_mode](sources), axis)
                continue
            curve, reach = (
                (_triangle, 1) if mode == "linear" else (partial(_cubic, cubic_coeff_a), 2)
            )
            blur = max(stretch.old / stretch.exact, 1) if antialias else 1
            radius = ceil(reach * blur)
            places = np.floor(sources) + np.arange(1 - radius, 1 + radius)[:, None]
            weights = curve(abs(places - sources) / blur)
            if exclude_outside:
                weights *= (places >= 0) & (places < stretch.old)
            data = self._blend(data, places, weights / weights.sum(0), axis)
        return data

    def _stretches(
        self, data: Expr, axes: Ints, scales: Expr | None = None, sizes: Expr | None = None
    ) -> dict[int, Stretch]:
        """Find the axes that change, from the one of `scales` and `sizes` that is not empty."""
        shape, found = self.shape_of(data), {}
        named = normalise_axes(tuple(axes or range(len(shape))), len(shape))
        given: list[Any] = [
            x for x in (scales, sizes) if x is not None and self.shape_of(x) != (0,)
        ]
        if [self.shape_of(x) for x in given] != [(len(named),)]:
            raise Error(f"expected either {len(named)} scales or {len(named)} sizes.")
        is_scale = given[0] is scales
        for axis, value in zip(named, self._table(given[0]), strict=True):
            if value not in ([1] if is_scale else [shape[axis], Unknown(data, axis)]):
                old, value = fixed([shape[axis], None if isinstance(value, Unknown) else value])
                exact = old * float(value) if is_scale else float(value)
                if not (old and 1 <= exact < 2**31):
                    raise Error(f"cannot resize axis {axis} from {old} elements to {exact:g}.")
                # A float32 scale of 0.7 is a little less, and yet should take 10 elements to 7.
                new = int(np.float32(exact) if is_scale else exact)
                check_size((new,), np.dtype("int64"))
                found[axis] = Stretch(old, new, exact)
        return found

    def _take(self, data: Expr, places: Array, axis: int) -> Expr:
        """A place beyond either end means the element at that end."""
        return ops.take(data, const(places.astype("int32")), axis=axis, mode="clip")

    def _blend(self, data: Expr, places: Array, weights: Array, axis: int) -> Expr:
        """Add up a term for each row of `places`, which says what each new element takes."""
        dtype, after = self.type_of(data).dtype, [1] * len(self.shape_of(data)[axis + 1 :])
        terms = [
            self._take(data, row, axis) * const(shares.reshape(-1, *after).astype(dtype))
            for row, shares in zip(places, weights, strict=True)
        ]
        return reduce(ops.add, terms)
