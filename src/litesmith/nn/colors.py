"""Colour spaces and adjustments. The last axis holds the three channels; a hue is in turns."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant, dims


def rgb_to_hsv(x: Value) -> Value:
    hue, value, chroma = _decomposed(x)
    return ops.concat([hue, _saturation(value, chroma), value], -1)


def hsv_to_rgb(x: Value) -> Value:
    hue, saturation, value = _channels(x)
    return _composed(hue, value, saturation * value)


def adjust_hue(x: Value, turn: Value) -> Value:
    hue, value, chroma = _decomposed(x)
    turned = hue + turn
    return _composed(turned - ops.floor(turned), value, chroma)


def adjust_saturation(x: Value, factor: Value) -> Value:
    hue, value, chroma = _decomposed(x)
    return _composed(hue, value, ops.clip(_saturation(value, chroma) * factor, 0, 1) * value)


def adjust_contrast(x: Value, factor: Value) -> Value:
    """Stretch each channel of each image about its mean."""
    require(x.rank >= 3, f"images have at least three axes, but these are {x.type}")
    mean = ops.reduce_axes("mean", x, [-3, -2], keep_dims=True)
    return (x - mean) * factor + mean


def _channels(x: Value) -> list[Value]:
    require(x.rank > 0, "the input is a scalar")
    dims.unify(x.shape[-1], 3, "the number of channels and 3")
    return ops.split(x, -1, 3)


def _decomposed(x: Value) -> tuple[Value, Value, Value]:
    """The hue, the largest channel, and its distance from the smallest."""
    red, green, blue = _channels(x)
    value = ops.maximum(ops.maximum(red, green), blue)
    chroma = value - ops.minimum(ops.minimum(red, green), blue)
    others = ops.select(ops.equal(green, value), blue - red + chroma * 2, red - green + chroma * 4)
    sixths = ops.select(ops.equal(red, value), green - blue, others)
    hue = ops.select(chroma > 0, sixths / chroma / 6, 0)
    return ops.select(hue < 0, hue + 1, hue), value, chroma


def _saturation(value: Value, chroma: Value) -> Value:
    return ops.select(value > 0, chroma / value, 0)


def _composed(hue: Value, value: Value, chroma: Value) -> Value:
    """Red, green and blue. Each is a clipped linear function of its distance from one hue."""
    centers = constant([3, 2, 4], hue.dtype)
    slopes = constant([-1, 1, 1], hue.dtype)
    offsets = constant([2, -1, -1], hue.dtype)
    return value - chroma * ops.clip(abs(hue * 6 - centers) * slopes + offsets, 0, 1)
