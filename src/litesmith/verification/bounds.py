"""How far a converted file's answers may be from its source's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.ir import Constant, DType, Model
from litesmith.ir.types import INT4
from litesmith.options import Options
from litesmith.verification.comparison import Difference


class Bound(NamedTuple):
    """An output passes with no error above `largest`, or else by its `noise`.

    Rounding to integers spreads over all elements, and the largest of many errors is several times
    the usual one. So there the root mean square decides, if no single error is twice its bound.
    """

    largest: float
    noise: float = 0.0

    @property
    def ceiling(self) -> float:
        return max(self.largest, 2 * self.noise)

    def admits(self, difference: Difference) -> bool:
        if difference.error <= self.largest:
            return True
        if difference.is_count:
            return difference.noise < self.noise
        return difference.noise <= self.noise and difference.error <= self.ceiling

    def __str__(self) -> str:
        words = f"errors up to {self.largest:g}"
        if self.noise:
            words += f", or up to {self.ceiling:g} with a root mean square up to {self.noise:g},"
        return words


FLOAT32 = Bound(1e-3)
FLOAT16 = Bound(0.01)
INT8_WEIGHTS = Bound(0.1, noise=0.15)  # a cosine of 0.99
INT8_ACTIVATIONS = Bound(0.1, noise=0.25)  # 0.97
INT4_WEIGHTS = Bound(0.1, noise=0.45)  # 0.9
# For a GPU that computes in float16. Trained models stay below 0.03, but for single elements on a
# steep edge, so a larger error is a caveat. It fails only with as much noise as int8 may not have.
USUAL_IN_FLOAT16 = Bound(0.05)
BROKEN_IN_FLOAT16 = INT8_ACTIVATIONS.noise


class NarrowType(NamedTuple):
    name: str
    is_stored: bool  # weights have it, not activations


def added_types(source: Model, result: Model, options: Options) -> set[NarrowType]:
    """Return the narrow types that the conversion rounded numbers to."""
    found = _narrow_types(result)
    added = found - _narrow_types(source)
    # The rest of a partly quantized source gets the types that it has already.
    return found if options.recipe.mode and not added else added


def bound_for(added: set[NarrowType], tolerance: float | None) -> Bound:
    if tolerance is not None:
        return Bound(tolerance)
    names = {each.name for each in added}
    if "int4" in names:
        return INT4_WEIGHTS
    if any(each.name in ("int8", "uint8") and not each.is_stored for each in added):
        return INT8_ACTIVATIONS
    if names - {"float16"}:
        return INT8_WEIGHTS
    return FLOAT16 if names else FLOAT32


def integer_bound(result: Model, tolerance: float | None) -> Bound | None:
    """For a runtime that computes a file's integer layers in float. None if it has none."""
    integers = {each for each in _narrow_types(result) if each.name != "float16"}
    return bound_for(integers, tolerance) if integers else None


def _narrow_types(model: Model) -> set[NarrowType]:
    """Only a .tflite file has any."""
    nodes = [node for outline in model.outlines.values() for node in outline if model.source_file]
    return {
        # Rows that are looked up in a table are still weights.
        NarrowType(_name_of(x.dtype), isinstance(x, Constant) or node.operator == "GATHER")
        for node in nodes
        for x in node.outputs.values()
        if x is not None and (x.type.quantization or x.dtype in (np.float16, INT4))
    }


def _name_of(dtype: DType) -> str:
    return "int4" if dtype == INT4 else str(dtype)
