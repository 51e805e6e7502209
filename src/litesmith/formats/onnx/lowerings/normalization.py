"""Normalizations. Their channels are the second axis."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.precision import FLOAT, check_precision
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis, static
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.ops.operands import require_rank


@lowers("BatchNormalization")
def batch_norm(
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Value | list[Value]:
    if not training_mode:
        return nn.batch_norm(
            x, scale, shift, mean, variance, epsilon=epsilon, layout=CHANNELS_FIRST
        )

    def updated(old: Value, new: Value) -> Value:
        return old * momentum + ops.cast(new, old.dtype) * (1 - momentum)

    y, own_mean, own_variance = nn.batch_norm_by_own_statistics(
        x, scale, shift, epsilon=epsilon, layout=CHANNELS_FIRST
    )
    return [y, updated(mean, own_mean), updated(variance, own_variance)]


@lowers_before(7, "BatchNormalization")
def batch_norm_with_test_flag(
    *operands: Value, epsilon: float = 1e-5, is_test: int = 0, momentum: float = 0.9
) -> Value | list[Value]:
    require(is_test, "it is in training mode", "export the model for inference")
    return batch_norm(*operands, epsilon=epsilon, momentum=momentum)


@lowers("InstanceNormalization")
def instance_norm(x: Value, scale: Value, shift: Value, *, epsilon: float = 1e-5) -> Value:
    if not _is_image_in_groups(x):
        return nn.instance_norm(x, scale, shift, epsilon=epsilon, layout=CHANNELS_FIRST)
    image, shape = x.inputs
    y = nn.group_norm(
        image, scale, shift, groups=static(x.shape[1]), epsilon=epsilon, layout=CHANNELS_FIRST
    )
    return ops.reshape(y, shape)


def _is_image_in_groups(x: Value) -> bool:
    """PyTorch writes a group norm as an instance norm of the image reshaped to [n, groups, -1]."""
    if not (isinstance(x.op, ops.Reshape) and x.rank == 3 and x.inputs[0].rank > 3):
        return False
    batch, channels, *_ = x.inputs[0].shape
    groups = x.shape[1]
    if not (isinstance(groups, int) and isinstance(channels, int)):
        return False
    return x.shape[0] == batch and groups > 0 and channels % groups == 0


@lowers("GroupNormalization")
def group_norm(
    x: Value,
    scale: Value,
    shift: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> Value:
    check_precision("stash_type", stash_type)
    return nn.group_norm(x, scale, shift, groups=num_groups, epsilon=epsilon, layout=CHANNELS_FIRST)


@lowers("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    shift: Value | None = None,
    *,
    node: Node,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> list[Value]:
    """Its optional results are the mean and the inverse of the deviation."""
    check_precision("stash_type", stash_type)
    axes = _axes_from(axis, x)
    if not (node.wants(1) or node.wants(2)):
        return [nn.layer_norm(x, scale, shift, axes=axes, epsilon=epsilon)]
    y, *statistics = nn.layer_norm_with_statistics(x, scale, shift, axes=axes, epsilon=epsilon)
    return [y, *(ops.cast(each, dtype_of(stash_type)) for each in statistics)]


@lowers("RMSNormalization")
def rms_norm(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> Value:
    check_precision("stash_type", stash_type)
    return nn.rms_norm(x, scale, axes=_axes_from(axis, x), epsilon=epsilon)


def _axes_from(axis: int, x: Value) -> range:
    return range(normalize_axis(axis, x.rank), x.rank)


@lowers("MeanVarianceNormalization")
def mean_variance_norm(x: Value, *, axes: ops.Ints = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    return nn.mean_variance_norm(x, axes=axes, epsilon=epsilon)


@lowers("ImageScaler")
def image_scaler(x: Value, *, bias: Sequence[float] = (), scale: float = 1.0) -> Value:
    """It has left the standard, but files that came from Core ML and Caffe2 start with it."""
    require_rank(x, 4)
    if not bias:
        return x * scale
    require(len(bias) == x.shape[1], "its bias does not fit its channels")
    return x * scale + ops.expand_dims(constant(bias, x.dtype), 1, 2)


@lowers("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    return nn.unit_norm(x, axis=axis, order=p)


@lowers("LRN")
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    return nn.local_response_norm(
        x, size=size, bias=bias, alpha=alpha / size, beta=beta, layout=CHANNELS_FIRST
    )
