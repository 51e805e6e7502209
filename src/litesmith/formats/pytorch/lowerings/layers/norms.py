"""Normalizations. Their `native` forms also return statistics, which only training reads."""

from __future__ import annotations

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.layers.arguments import EVAL_HINT, fixed
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.nn.normalization import moments

_NOTHING = np.zeros(0, np.float32)


@lowers("layer_norm")
def layer_norm(
    x: Value,
    sizes: list[ops.Size],
    scale: Value | None,
    shift: Value | None,
    epsilon: float,
    _uses_cudnn: bool = False,
) -> Value:
    return nn.layer_norm(x, scale, shift, axes=range(-len(sizes), 0), epsilon=epsilon)


@lowers("native_layer_norm")
def native_layer_norm(
    x: Value, sizes: list[ops.Size], scale: Value | None, shift: Value | None, epsilon: float
) -> list[Value]:
    mean, variance = moments(x, axes=range(-len(sizes), 0))
    return [layer_norm(x, sizes, scale, shift, epsilon), mean, ops.rsqrt(variance + epsilon)]


@lowers("rms_norm")
def rms_norm(
    x: Value, sizes: list[ops.Size], scale: Value | None, epsilon: float | None, *, node: TorchNode
) -> Value:
    return nn.rms_norm(x, scale, axes=range(-len(sizes), 0), epsilon=_rms_epsilon(epsilon, node))


@lowers("_fused_rms_norm")
def fused_rms_norm(
    x: Value, sizes: list[ops.Size], scale: Value | None, epsilon: float | None, *, node: TorchNode
) -> list[Value]:
    power = ops.reduce_axes("mean", ops.square(x), range(-len(sizes), 0), keep_dims=True)
    factor = ops.rsqrt(power + _rms_epsilon(epsilon, node))
    return [rms_norm(x, sizes, scale, epsilon, node=node), factor]


def _rms_epsilon(given: float | None, node: TorchNode) -> float:
    """The default is the precision of the type in which PyTorch computes the norm."""
    computed_in = np.float64 if node.meta.stored_as == "float64" else np.float32
    return float(np.finfo(computed_in).eps) if given is None else given


@lowers("group_norm")
def group_norm(
    x: Value,
    groups: ops.Size,
    scale: Value | None,
    shift: Value | None,
    epsilon: float,
    _uses_cudnn: bool = False,
) -> Value:
    count = fixed(groups, "the number of groups")
    scale = _or_all(scale, 1)
    shift = _or_all(shift, 0)
    if count == x.shape[1] and x.rank > 2:
        return nn.instance_norm(x, scale, shift, epsilon=epsilon, layout=CHANNELS_FIRST)
    return nn.group_norm(x, scale, shift, groups=count, epsilon=epsilon, layout=CHANNELS_FIRST)


@lowers("native_group_norm")
def native_group_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    batch: ops.Size,
    channels: ops.Size,
    pixels: ops.Size,
    groups: ops.Size,
    epsilon: float,
) -> list[Value]:
    grouped = ops.reshape(x, [batch, groups, channels // groups * pixels])
    mean, variance = (ops.squeeze(each, 2) for each in moments(grouped, axes=[2]))
    return [group_norm(x, groups, scale, shift, epsilon), mean, ops.rsqrt(variance + epsilon)]


@lowers("instance_norm")
def instance_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value | None,
    variance: Value | None,
    uses_own_statistics: bool,
    momentum: float,
    epsilon: float,
    _uses_cudnn: bool,
) -> Value:
    if not uses_own_statistics:
        return batch_norm(x, scale, shift, mean, variance, False, momentum, epsilon)
    if mean is not None:
        _warn_of_training()
    return nn.instance_norm(
        x, _or_all(scale, 1), _or_all(shift, 0), epsilon=epsilon, layout=CHANNELS_FIRST
    )


@lowers("batch_norm")
def batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value | None,
    variance: Value | None,
    is_training: bool,
    _momentum: float,
    epsilon: float,
    _uses_cudnn: bool = False,
) -> Value:
    shift = _or_all(shift, 0)
    if not is_training and mean is not None and variance is not None:
        return nn.batch_norm(
            x, scale, shift, mean, variance, epsilon=epsilon, layout=CHANNELS_FIRST
        )
    if mean is not None:
        _warn_of_training()
    y, *_ = nn.batch_norm_by_own_statistics(
        x, _or_all(scale, 1), shift, epsilon=epsilon, layout=CHANNELS_FIRST
    )
    return y


@lowers("native_batch_norm")
def native_batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value | None,
    variance: Value | None,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    y = batch_norm(x, scale, shift, mean, variance, is_training, momentum, epsilon)
    if not is_training:
        return [y, constant(_NOTHING), constant(_NOTHING)]
    own_mean, own_variance = _batch_statistics(x)
    return [y, own_mean, ops.rsqrt(own_variance + epsilon)]


@lowers("_native_batch_norm_legit")
def batch_norm_in_place(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    require(not is_training, "it updates its running statistics", EVAL_HINT)
    return native_batch_norm(x, scale, shift, mean, variance, False, momentum, epsilon)


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_without_running_statistics(
    x: Value, scale: Value | None, shift: Value | None, _: bool, momentum: float, epsilon: float
) -> list[Value]:
    return native_batch_norm(x, scale, shift, None, None, True, momentum, epsilon)


@lowers("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm_in_inference(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
    *,
    node: TorchNode,
) -> list[Value]:
    y = batch_norm(x, scale, shift, mean, variance, False, momentum, epsilon)
    return [y, *(constant(_NOTHING) for _ in node.outputs[1:])]


@lowers("_native_batch_norm_legit_functional")
def batch_norm_with_new_statistics(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    results = native_batch_norm(x, scale, shift, mean, variance, is_training, momentum, epsilon)
    if not is_training:
        return [*results, mean, variance]
    own_mean, own_variance = _batch_statistics(x)
    batch, _, *space = ops.sizes_of(x)
    count = ops.cast(ops.vector([ops.size_product([batch, *space])]), x.dtype)
    unbiased = own_variance * (count / (count - 1))
    pairs = ((mean, own_mean), (variance, unbiased))
    return [*results, *(old + (new - old) * momentum for old, new in pairs)]


@lowers("_weight_norm")
def weight_norm(direction: Value, length: Value, dim: int) -> Value:
    return weight_norm_with_norms(direction, length, dim)[0]


@lowers("_weight_norm_interface")
def weight_norm_with_norms(direction: Value, length: Value, dim: int) -> list[Value]:
    """A `dim` of -1 stands for one norm of the whole tensor, unless `length` has that axis."""
    is_whole = dim == -1 and length.type.size == 1
    axes = [axis for axis in range(direction.rank) if is_whole or axis != dim % direction.rank]
    norms = ops.reshape(nn.euclidean_norm(direction, axes), ops.sizes_of(length))
    return [direction * (length / norms), norms]


def _or_all(numbers: Value | None, default: float) -> Value:
    return constant([default], np.dtype(np.float32)) if numbers is None else numbers


def _batch_statistics(x: Value) -> list[Value]:
    return [ops.reshape(each, [-1]) for each in moments(x, axes=[0, *range(2, x.rank)])]


def _warn_of_training() -> None:
    warn(f"a norm uses its input's statistics and not the running ones: {EVAL_HINT}")
