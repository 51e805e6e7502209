"""Symmetric int8 levels for weights."""

from __future__ import annotations

from functools import partial

import numpy as np

from litesmith.ir import Array, Constant, Quantization, Type
from litesmith.ir.rows import mapped, row_blocks
from litesmith.ir.threads import in_slices
from litesmith.ir.types import FLOAT32, INT8
from litesmith.quantize.ranges import SMALLEST_SCALE

BLOCK = 1 << 20  # elements that are worked on at a time, to keep temporaries small


def int8_weights(x: Constant, axis: int | None) -> Constant | None:
    """Use one scale, or one for each index along `axis`. Returns None if `x` is not finite."""
    largest = largest_in(x, axis)
    if not np.isfinite(largest).all():
        return None
    scales = usable_scales(largest / 127)
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales), axis or 0)
    levels = partial(_levels_of_constant, x, scales, axis or 0)
    return Constant(Type(INT8, x.shape, quantization), levels).made_from(x)


def largest_in(x: Constant, axis: int | None) -> Array:
    found = [largest_magnitudes(block, axis) for _, block in row_blocks(x)]
    return np.concatenate(found) if axis == 0 else np.asarray(np.max(found, 0))


def largest_magnitudes(array: Array, axis: int | None) -> Array:
    others = tuple(each for each in range(array.ndim) if each != axis)
    return np.array(np.maximum(array.max(others), -array.min(others)), ndmin=1)


def usable_scales(scales: Array) -> Array:
    """A channel of zeros may have any scale, and takes the smallest of the others."""
    is_usable = scales > SMALLEST_SCALE
    return np.where(is_usable, scales, scales.min(initial=2**-10, where=is_usable)).astype(FLOAT32)


def levels_of(array: Array, scales: Array, axis: int) -> Array:
    steps = np.broadcast_to(scales.reshape(-1, *[1] * (array.ndim - 1 - axis)), array.shape)
    levels = np.empty_like(array, INT8)

    def fill(part: slice) -> None:
        ratios = array[part] / steps[part]
        levels[part] = np.rint(ratios, out=ratios)

    in_slices(fill, array, len(array), max(BLOCK * len(array) // array.size, 1))
    return levels


def _levels_of_constant(x: Constant, scales: Array, axis: int) -> Array:
    is_by_row = axis == 0 and len(scales) > 1
    return mapped(
        x, lambda rows, block: levels_of(block, scales[rows] if is_by_row else scales, axis)
    )
