"""Normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.call import Call, as_float, require_inference, without_masks
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis, static
from litesmith.nn.layouts import CHANNELS_LAST
from litesmith.nn.normalization import moments

Axes = int | Sequence[int]


def _axes(axis: Axes, x: Value) -> list[int]:
    return sorted(
        normalize_axis(each, x.rank) for each in ([axis] if isinstance(axis, int) else axis)
    )


def _weight_along(node: Call, name: str, x: Value, axes: Sequence[int]) -> Value:
    """Return a weight that has a number for each place along the axes, ready to broadcast."""
    kept = [x.shape[axis] if axis in axes else 1 for axis in range(x.rank)]
    stored = node.layer.weights.get(name)
    # Over several axes, Keras 2's batch norm stores it with the rank of `x`.
    if stored is not None and stored.rank == x.rank:
        return node.weight(name, kept)
    weight = node.weight(name, [x.shape[axis] for axis in axes])
    others = [axis - axes[0] for axis in range(axes[0], x.rank) if axis not in axes]
    return ops.expand_dims(weight, *others)


@lowers("BatchNormalization", "BatchNormalizationV1", "SyncBatchNormalization", keeps_mask=True)
def batch_norm(
    inputs: Value,
    *,
    node: Call,
    axis: Axes = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    trainable: bool = True,
    training: Any = False,
    # These matter only in training.
    momentum: float = 0.99,
    synchronized: bool = False,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_momentum: float = 0.99,
    fused: bool | None = None,
) -> Value:
    require_inference(training and trainable)
    x = as_float(inputs)
    axes = _axes(axis, x)
    mean = _weight_along(node, "moving_mean", x, axes)
    return nn.batch_norm(
        x,
        _weight_along(node, "gamma", x, axes) if scale else None,
        _weight_along(node, "beta", x, axes) if center else ops.full_like(mean, 0),
        mean,
        _weight_along(node, "moving_variance", x, axes),
        epsilon=epsilon,
        layout=CHANNELS_LAST,
    )


@lowers("LayerNormalization", keeps_mask=True)
def layer_norm(
    inputs: Value,
    *,
    node: Call,
    axis: Axes = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    rms_scaling: bool = False,
) -> Value:
    x = as_float(inputs)
    axes = _axes(axis, x)
    gamma = _weight_along(node, "gamma", x, axes) if scale or rms_scaling else None
    if gamma is not None and rms_scaling:  # despite its name, it divides by the deviation
        return x * ops.rsqrt(moments(x, axes=axes)[1] + epsilon) * gamma
    beta = _weight_along(node, "beta", x, axes) if center else None
    return nn.layer_norm(x, gamma, beta, axes=axes, epsilon=epsilon)


@lowers("RMSNormalization")
def rms_norm(x: Value, *, node: Call, axis: Axes = -1, epsilon: float = 1e-6) -> Value:
    axes = _axes(axis, x)
    # Keras aligns the scale with the last axes, whichever it normalizes.
    scale = node.weight("scale", [x.shape[each] for each in axes])
    return nn.rms_norm(as_float(x), scale, axes=axes, epsilon=epsilon)


@lowers("GroupNormalization", keeps_mask=True)
def group_norm(
    inputs: Value,
    *,
    node: Call,
    groups: int = 32,
    axis: int = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    mask: Value | None = None,
) -> Value:
    if mask is not None and node.version < 3:
        raise NeedsKeras("its statistics under a mask are not supported")
    if axis < -1 and node.version >= 3:  # Keras then normalizes other elements than it says
        raise NeedsKeras(f"its axis {axis} is not supported")
    x = ops.move_axis(as_float(inputs), axis, -1)
    channels = static(x.shape[-1], "the number of channels")
    groups = channels if groups == -1 else groups
    require(groups > 0 and channels % groups == 0, "its groups do not divide its channels")
    ones = ops.broadcast_to(constant(1, x.dtype), [channels])
    gamma = node.weight("gamma", [channels]) if scale else ones
    beta = node.weight("beta", [channels]) if center else ones * 0
    y = nn.group_norm(x, gamma, beta, groups=groups, epsilon=epsilon, layout=CHANNELS_LAST)
    return ops.move_axis(y, -1, axis)


@lowers("UnitNormalization", keeps_mask=True)
def unit_norm(inputs: Value, *, node: Call, axis: Axes = -1) -> Value:
    least_square = 1e-24 if node.release >= (3, 6) else 1e-12
    return nn.l2_normalize(as_float(inputs), axes=_axes(axis, inputs), least_square=least_square)


@lowers("SpectralNormalization")
def spectral_norm(
    inputs: Value, *, node: Call, power_iterations: int = 1, training: Any = False
) -> Any:
    """Training has left the kernel normalized."""
    require_inference(training)
    return without_masks(node.apply(node.layer.parts["layer"], inputs))
