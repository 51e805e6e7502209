"""Pooling in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from litesmith import nn, ops
from litesmith.formats.keras.lowerings.call import as_float
from litesmith.formats.keras.lowerings.geometry import layout_of, per_axis
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value
from litesmith.ir.types import BOOL
from litesmith.nn import adaptive_pooling
from litesmith.nn.layouts import CHANNELS_LAST, spatial_axes

Sizes = int | Sequence[int]


def pool(
    layer: Callable[..., Value],
    /,
    inputs: Value,
    *,
    pool_size: Sizes,
    strides: Sizes | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Value:
    require_choice("padding", padding, "valid", "same")
    window = per_axis(pool_size, inputs)
    steps = per_axis(strides or window, inputs)
    layout = layout_of(data_format)
    return layer(inputs, window=window, strides=steps, padding=padding, layout=layout)


def global_pool(
    kind: ops.Reduction, /, inputs: Value, *, data_format: str | None = None, keepdims: bool = False
) -> Value:
    return ops.reduce_axes(kind, inputs, spatial_axes(inputs, layout_of(data_format)), keepdims)


def adaptive_pool(
    layer: Callable[[Value, Sequence[ops.Size]], Value],
    /,
    inputs: Value,
    *,
    output_size: Sizes,
    data_format: str | None = None,
) -> Value:
    sizes = per_axis(output_size, inputs)
    if layout_of(data_format) != CHANNELS_LAST:
        return layer(inputs, sizes)
    return ops.move_axis(layer(ops.move_axis(inputs, -1, 1), sizes), 1, -1)


for _rank in "123":
    lowers(f"MaxPooling{_rank}D")(partial(pool, nn.max_pool))
    lowers(f"AveragePooling{_rank}D")(partial(pool, nn.average_pool))
    lowers(f"GlobalMaxPooling{_rank}D")(partial(global_pool, "max"))
    lowers(f"AdaptiveMaxPooling{_rank}D")(partial(adaptive_pool, adaptive_pooling.max_pool))
    lowers(f"AdaptiveAveragePooling{_rank}D")(partial(adaptive_pool, adaptive_pooling.average_pool))
lowers("GlobalAveragePooling2D", "GlobalAveragePooling3D")(partial(global_pool, "mean"))


@lowers("GlobalAveragePooling1D")
def average_over_time(
    inputs: Value,
    *,
    data_format: str | None = None,
    keepdims: bool = False,
    mask: Value | None = None,
) -> Value:
    x = as_float(inputs)
    if mask is None:
        return global_pool("mean", x, data_format=data_format, keepdims=keepdims)
    is_last = layout_of(data_format) == CHANNELS_LAST
    weights = ops.expand_dims(ops.cast(ops.cast(mask, BOOL), x.dtype), 2 if is_last else 1)
    total = partial(global_pool, "sum", data_format=data_format, keepdims=keepdims)
    return total(x * weights) / total(weights)
