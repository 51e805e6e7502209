"""Convolutions, pooling and other sliding windows."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.data_format import (
    per_axis,
    to_channels_last,
    to_node_layout,
)
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value
from litesmith.ir.types import static
from litesmith.nn import patches, windows
from litesmith.nn.grids import with_last_size
from litesmith.ops.operands import integers, require_rank


@lowers("Conv2D")
def conv_2d(x: Value, filters: Value, *, node: Node) -> Value:
    op = ops.Conv(*_geometry(node, 4))
    x = _padded_input(node, x, 4)
    return to_node_layout(node, op.without_bias(x, ops.move_axis(filters, -1, 0)))


@lowers("DepthwiseConv2dNative")
def depthwise_conv(x: Value, filters: Value, *, node: Node) -> Value:
    require_rank(filters, 4, "the filter")
    op = ops.DepthwiseConv(*_geometry(node, 4))
    x = _padded_input(node, x, 4)
    if not isinstance(x.shape[-1], int):
        x = ops.reshape(x, [*ops.sizes_of(x)[:-1], ops.size_of(filters, 2)])
    require(x.shape[-1] == filters.shape[2], "the input's and the filter's channels differ")
    return to_node_layout(node, op.without_bias(x, ops.regroup(filters, [0, 1, 1, 2])))


@lowers("Conv3D")
def conv_3d(x: Value, filters: Value, *, node: Node) -> Value:
    require_rank(filters, 5, "the filter")
    op = ops.Conv3D(*_geometry(node, 5))
    x = _padded_input(node, x, 5)
    return to_node_layout(node, windows.conv_3d(op, x, filters))


@lowers("Conv")
def conv(x: Value, filters: Value, *, node: Node, batch_dims: int, groups: int) -> Value:
    rank = filters.rank
    count = batch_dims
    require(rank in (4, 5), "only two or three spatial axes are supported")
    require(count >= 0 and x.rank == count + rank - 1, f"{x.type} does not have {count} batch axes")
    batch = ops.sizes_of(x)[:count]
    geometry = _geometry(node, rank)
    x = _padded_input(node, ops.regroup(x, [count, *[1] * (rank - 1)]), rank)
    if not isinstance(x.shape[-1], int):
        x = with_last_size(x, groups * static(filters.shape[-2], "the filter's channels"))
    if rank == 4:
        result = ops.Conv(*geometry).without_bias(x, ops.move_axis(filters, -1, 0))
    else:
        result = windows.conv_3d(ops.Conv3D(*geometry), x, filters)
    result = to_node_layout(node, result)
    return ops.reshape(result, [*batch, *ops.sizes_of(result)[1:]])


@lowers("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise_conv(shape: Value, filters: Value, x: Value, *, node: Node) -> Value:
    require_rank(x, 4)
    require_rank(filters, 4, "the filter")
    sizes = per_axis(node, ops.as_sizes(shape), 4, "the shape")[1:-1]
    op = ops.Sliding(*_geometry(node, 4))
    x = to_channels_last(node, x)
    result = windows.transposed_depthwise_conv(op, x, filters, sizes, _margins(node, 4))
    return to_node_layout(node, result)


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_conv(shape: Value, filters: Value, x: Value, *, node: Node) -> Value:
    rank = 4 if node.op == "Conv2DBackpropInput" else 5
    require_rank(x, rank)
    require_rank(filters, rank, "the filter")
    x = to_channels_last(node, x)
    sizes = ops.as_sizes(shape)
    if len(sizes) == rank - 2:
        shape = ops.vector([ops.size_of(x, 0), *sizes, ops.size_of(filters, -2)])
    elif (ordered := per_axis(node, range(len(sizes)), rank, "the shape")) != list(range(rank)):
        shape = ops.vector([sizes[axis] for axis in ordered])
    op = ops.TransposedConv(*_geometry(node, rank))
    weights = ops.move_axis(filters, -2, 0)
    result = windows.transposed_conv(op, x, weights, ops.vector(shape), _margins(node, rank))
    return to_node_layout(node, result)


@lowers("MaxPool", "MaxPoolV2", "AvgPool")
def pool(x: Value, *operands: Value, node: Node) -> Value:
    lists = [integers(v, "the window and strides") for v in operands]
    window, strides = lists or (node["ksize"], node["strides"])
    is_max = node.op != "AvgPool"
    x = _padded_input(node, x, 4, ops.extremes(x.dtype)[0])
    depth = per_axis(node, window, 4, "the window")[-1]
    if is_max and depth > 1:
        across = per_axis(node, window, 4, "") == per_axis(node, strides, 4, "") == [1, 1, 1, depth]
        require(across, "pooling over channels must take whole groups, and no neighbours")
        *outer, channels = ops.sizes_of(x)
        groups = ops.reshape(x, [*outer, channels // depth, depth])
        return to_node_layout(node, ops.reduce_axes("max", groups, [-1]))
    op = ops.Pool(
        _spatial(node, strides, 4, "the strides"),
        (1, 1),
        _padding(node),
        "max_pool" if is_max else "average_pool",
        _spatial(node, window, 4, "the window"),
    )
    return to_node_layout(node, op(x))


@lowers("MaxPool3D", "AvgPool3D")
def pool_3d(x: Value, *, node: Node) -> Value:
    x = _padded_input(node, x, 5)
    return to_node_layout(node, windows.pool_3d(_pool(node, 5), x))


@lowers("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Value, *, node: Node, include_batch_in_index: bool, Targmax: DType
) -> Sequence[Value]:
    require_rank(x, 4)
    with_batch = include_batch_in_index
    dtype = Targmax
    return patches.max_pool_with_places(_pool(node, 4), x, with_batch, dtype)


@lowers("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(x: Value, *, node: Node, ksizes: list[int]) -> Value:
    rank = 4 if node.op == "ExtractImagePatches" else 5
    require_rank(x, rank)
    window = _spatial(node, ksizes, rank, "the window")
    return patches.extract(ops.Sliding(*_geometry(node, rank, "rates")), x, window)


@lowers("Dilation2D")
def dilation(x: Value, heights: Value, *, node: Node) -> Value:
    require_rank(x, 4)
    return patches.dilate(ops.Sliding(*_geometry(node, 4, "rates")), x, heights)


def _pool(node: Node, rank: int) -> ops.Pool:
    window = _spatial(node, node["ksize"], rank, "the window")
    is_max = node.op.startswith("Max")
    return ops.Pool(*_geometry(node, rank), "max_pool" if is_max else "average_pool", window)


def _geometry(
    node: Node, rank: int, rates: str = "dilations"
) -> tuple[ops.Ints, ops.Ints, ops.Padding]:
    dilations = _spatial(node, node.get(rates, []) or [1] * rank, rank, rates)
    return _spatial(node, node["strides"], rank, "strides"), dilations, _padding(node)


def _spatial(node: Node, numbers: Sequence[int], rank: int, what: str) -> ops.Ints:
    batch, *spatial, channels = per_axis(node, numbers, rank, what)
    require(batch == channels == 1, f"{what} must be 1 along the batch and the channels")
    require(all(0 < number < 1 << 31 for number in spatial), f"{what} must be positive")
    return tuple(spatial)


def _padding(node: Node) -> ops.Padding:
    padding = node["padding"]
    require(padding in ("SAME", "VALID", "EXPLICIT"), f"there is no padding {padding}")
    return "same" if padding == "SAME" else "valid"


def _margins(node: Node, rank: int) -> list[tuple[int, int]]:
    if node["padding"] != "EXPLICIT":
        return []
    flat = node.get("explicit_paddings", [])
    pairs = list(zip(flat[::2], flat[1::2], strict=False))
    batch, *spatial, channels = per_axis(node, pairs, rank, "the explicit padding")
    require(batch == channels == (0, 0), "the batch and the channels cannot be padded")
    return spatial


def _padded_input(node: Node, x: Value, rank: int, filler: float = 0) -> Value:
    require_rank(x, rank)
    return windows.pad_space(to_channels_last(node, x), _margins(node, rank), filler)
