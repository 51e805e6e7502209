"""Estimates the error that a mode adds to a layer, from its weights and its tensors' statistics.

Each figure is a mean square, relative to that of a typical element of the layer's result. They
only rank the choices: what the user is told is measured.
"""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array
from litesmith.quantize.statistics import Statistics

# The largest level of a weight in each mode, or the number of equal steps that is as accurate.
_WEIGHT_LEVELS = {"int4": 12, "int8": 127, "int16x8": 127, "dynamic": 127, "fp16": 1 << 14}


def activation_noise(
    weights: Array,
    axis: int,
    input_steps: Array | float,
    result_steps: Array | float,
    y: Statistics,
) -> float:
    """The steps are those of the whole tensor, or one for each channel."""
    from_input = np.square(weights * input_steps).sum(dtype=float) / weights.shape[axis]
    return _relative((from_input + np.mean(np.square(result_steps))) / 12, y)


def weight_noise(weights: Array, axis: int, mode: str, x: Statistics, y: Statistics) -> float:
    rows = np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)
    steps = np.maximum(rows.max(1), -rows.min(1)) / _WEIGHT_LEVELS[mode]
    return _relative(np.mean(np.square(steps)) / 12 * rows.shape[1] * x.mean_squares.mean(), y)


def rounding_noise(step: float, y: Statistics) -> float:
    return _relative(step**2 / 12, y)


def _relative(noise: float | np.floating, y: Statistics) -> float:
    return float(noise / y.typical_magnitude**2) if y.typical_magnitude else 0.0
