"""Scaling numbers by fixed factors, and pipelines of layers."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.formats.keras.dtypes import is_narrow, policy_dtype
from litesmith.formats.keras.lowerings.call import Call, Masked
from litesmith.formats.keras.lowerings.operations.promotion import Axes, axes_of, tensor
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import FLOAT32

_LEAST_DEVIATION = 1e-7


def compute_dtype(node: Call) -> DType:
    dtype = policy_dtype(node.layer.config.get("dtype"))
    return FLOAT32 if is_narrow(dtype) else dtype


def converted(x: Value, node: Call) -> Value:
    """These layers also take integers, such as an image's bytes."""
    return ops.cast(x, compute_dtype(node))


@lowers("Rescaling")
def rescaling(
    inputs: Value, *, node: Call, scale: Any, offset: Any = 0.0, mask: Value | None = None
) -> Masked:
    x = converted(inputs, node)
    factors = tensor(scale, x.dtype)
    # Only Keras's global settings say that the channels come first, but the sizes can show it.
    if factors.rank == 1 and x.rank >= 3 and x.shape[-3] == factors.shape[0] != x.shape[-1]:
        factors = ops.expand_dims(factors, 1, 2)
    return Masked(x * factors + tensor(offset, x.dtype), mask if node.version >= 3 else None)


@lowers("Normalization")
def normalization(
    inputs: Value,
    *,
    node: Call,
    axis: Axes = -1,
    mean: Any = None,
    variance: Any = None,
    invert: bool = False,
    mask: Value | None = None,
) -> Masked:
    x = converted(inputs, node)
    axes = [] if axis is None else axes_of(x, axis)
    if mean is None:
        shape = [x.shape[each] for each in axes]
        mean, variance = (node.weight(name, shape) for name in ("mean", "variance"))
    center = _along(tensor(mean, x.dtype), axes, x.rank)
    deviation = ops.sqrt(_along(tensor(variance, x.dtype), axes, x.rank))
    deviation = ops.maximum(deviation, _LEAST_DEVIATION)
    y = x * deviation + center if invert else (x - center) / deviation
    return Masked(y, mask if node.version >= 3 else None)


def _along(statistic: Value, axes: list[int], rank: int) -> Value:
    """The statistic's last axes are the last of `axes`."""
    sizes = dict(zip(axes[::-1], ops.sizes_of(statistic)[::-1], strict=False))
    return ops.reshape(statistic, [sizes.get(i, 1) for i in range(min(sizes, default=rank), rank)])


@lowers("Pipeline")
def pipeline(inputs: Any, *, node: Call, training: bool = False, mask: Value | None = None) -> Any:
    x = inputs if mask is None else Masked(inputs, mask)
    for layer in node.layer.layers:
        x = node.apply(layer, x, training=training)
    return x
