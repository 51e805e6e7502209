"""The layers that move, repeat, crop or pad elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.call import Call, as_float
from litesmith.formats.keras.lowerings.geometry import layout_of, per_axis
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.nn.layouts import from_channels_last, spatial_axes, to_channels_last
from litesmith.nn.repeating import repeat_each


@lowers("Flatten")
def flatten(inputs: Value, *, data_format: str | None = None) -> Value:
    x = to_channels_last(inputs, layout_of(data_format)) if inputs.rank > 1 else inputs
    return ops.regroup(x, [1, x.rank - 1])


@lowers("Reshape")
def reshape(inputs: Value, *, target_shape: Sequence[int]) -> Value:
    batch, *rest = ops.sizes_of(inputs)
    sizes: list[ops.Size] = [int(size) for size in target_shape]
    total = ops.size_product(rest)
    if -1 in target_shape and isinstance(total, int):
        others = -ops.size_product(sizes)
        require(isinstance(others, int) and others > 0, "its target_shape leaves a size open")
        sizes[list(target_shape).index(-1)] = total // others
    return ops.reshape(inputs, [batch, *sizes])


@lowers("Permute")
def permute(inputs: Value, *, dims: Sequence[int]) -> Value:
    return ops.transpose(inputs, (0, *dims))


@lowers("RepeatVector")
def repeat_vector(inputs: Value, *, n: int) -> Value:
    return ops.Tile()(ops.expand_dims(inputs, 1), ops.vector([1, n, 1]))


def _margins(option: Any, x: Value) -> list[tuple[int, int]]:
    """Return the amounts before and after each spatial axis. Over one axis they are one pair."""
    count = x.rank - 2
    if isinstance(option, int) or (count == 1 and len(option) == 2):
        option = [option] * count
    pairs = [(each, each) if isinstance(each, int) else (each[0], each[1]) for each in option]
    require(len(pairs) == count, f"its input must have rank {len(pairs) + 2}, but is {x.type}")
    require(min(map(min, pairs)) >= 0, "its amounts must not be negative")
    return pairs


@lowers("Cropping1D", "Cropping2D", "Cropping3D")
def crop(inputs: Value, *, cropping: Any, data_format: str | None = None) -> Value:
    axes = spatial_axes(inputs, layout_of(data_format))
    spans = [
        ops.Span(before or None, -after or None) for before, after in _margins(cropping, inputs)
    ]
    return ops.subscript(inputs, dict(zip(axes, spans, strict=True)))


@lowers("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D")
def zero_padding(inputs: Value, *, padding: Any, data_format: str | None = None) -> Value:
    layout = layout_of(data_format)
    x = to_channels_last(inputs, layout)
    return from_channels_last(nn.pad_space(x, _margins(padding, x)), layout)


@lowers("UpSampling1D", "UpSampling2D", "UpSampling3D")
def up_sampling(
    inputs: Value,
    *,
    node: Call,
    size: int | Sequence[int],
    data_format: str | None = None,
    interpolation: str = "nearest",
) -> Value:
    layout = layout_of(data_format)
    x = to_channels_last(inputs, layout)
    factors = per_axis(size, x)
    if x.rank == 4:
        sizes = [old * factor for old, factor in zip(ops.sizes_of(x)[1:3], factors, strict=True)]
        image = x if interpolation == "nearest" else as_float(x)
        if interpolation == "bilinear" and node.release < (2, 4):  # no half-pixel centres yet
            y = ops.Resize("resize_bilinear", False, False)(image, ops.vector(sizes))
            return from_channels_last(y, layout)
        return from_channels_last(nn.resize_image(image, sizes, method=interpolation), layout)
    for axis, factor in enumerate(factors, 1):
        x = _repeated(x, factor, axis)
    return from_channels_last(x, layout)


def _repeated(x: Value, factor: int, axis: int) -> Value:
    """Beside an open size, one gather saves the operators that would compute a shape."""
    length = x.shape[axis]
    if factor == 1 or not isinstance(length, int) or x.type.is_static:
        return repeat_each(x, factor, axis=axis)
    return ops.Gather(axis)(x, constant(np.arange(length, dtype=np.int32).repeat(factor)))
