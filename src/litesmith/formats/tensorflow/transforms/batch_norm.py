"""Folds batch norm, and other constant scales and shifts, into the weights before them."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.data_format import layout_of
from litesmith.formats.tensorflow.transforms import edges
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.tensorflow.transforms.node_defs import (
    change_operator,
    new_constant,
    new_weights,
)
from litesmith.formats.tensorflow.transforms.static_analysis import StaticAnalysis
from litesmith.ir import Array, Constant
from litesmith.ir.types import static_shape
from litesmith.nn.layouts import CHANNELS_FIRST

# The rank of each operator's result, and the axes of its weights that make the output channels.
_LINEAR = {
    "Conv2D": (4, (3,)),
    "Conv3D": (5, (4,)),
    "DepthwiseConv2dNative": (4, (2, 3)),
    "Conv2DBackpropInput": (4, (2,)),
    "MatMul": (2, (1,)),
}


class Channels(NamedTuple):
    size: int
    rank: int
    come_first: bool


class Affine(NamedTuple):
    scale: Any = 1.0
    shift: Any = 0.0


def fold_batch_norm(editor: GraphEditor) -> None:
    """Fold batch norm and constant multiplications into a convolution or MatMul before them."""
    protected = editor.protected()
    excluded = editor.in_control_flow() | editor.fed
    analysis = StaticAnalysis.of(editor)
    readers = editor.readers()
    used = {edge for node in editor.nodes.values() for edge in edges.data_inputs(node)}
    used.update(editor.outputs.values())
    maybe_unused: list[str] = []
    for linear in list(analysis.nodes.nodes.values()):
        if linear.op not in _LINEAR or linear.name in excluded or len(linear.inputs) < 2:
            continue
        weights = analysis.value(edges.data_inputs(linear.proto)[1])
        if not isinstance(weights, Constant) or weights.dtype not in (np.float32, np.float64):
            continue
        chain = [linear]
        total = Affine()
        try:
            channels, axes = _channels(linear, weights)
            while chain[-1].name not in protected and len(readers[chain[-1].name]) == 1:
                node = analysis.nodes.nodes[readers[chain[-1].name][0].name]
                # A batch norm has five more outputs, for training, and none may be read.
                is_foldable = node.name not in excluded and used.isdisjoint(
                    f"{node.name}:{i}" for i in range(1, 6)
                )
                affine = (
                    _affine_of(node, chain[-1].name, channels, analysis) if is_foldable else None
                )
                if affine is None:
                    break
                chain.append(node)
                total = Affine(
                    total.scale * affine.scale, total.shift * affine.scale + affine.shift
                )
        except Refusal:
            continue  # an invalid node is not ours to mend
        if np.ndim(total.scale):
            maybe_unused += _fold(editor, chain, weights, axes, channels, total)
    editor.remove_unused(maybe_unused)


def _channels(linear: Node, weights: Constant) -> tuple[Channels, tuple[int, ...]]:
    rank, axes = _LINEAR[linear.op]
    if len(weights.shape) != rank:
        raise Refusal("the weights have the wrong rank")
    axes = (0,) if linear.get("transpose_b", False) else axes
    count = int(np.prod([static_shape(weights.shape)[axis] for axis in axes]))
    return Channels(count, rank, _is_channels_first(linear)), axes


def _affine_of(
    node: Node, source: str, channels: Channels, analysis: StaticAnalysis
) -> Affine | None:
    """Return the scale and shift that a node applies to each channel, if that is all it does."""
    data = edges.data_inputs(node.proto)
    if node.op in ("Add", "AddV2", "Mul") and data[1:] == [source]:
        data.reverse()
    arrays = [array for edge in data[1:] if (array := analysis.array(edge)) is not None]
    if data[:1] != [source] or len(arrays) < len(data) - 1:
        return None
    numbers = [array.astype(float) for array in arrays if array.dtype.kind == "f"]
    if node.op == "Identity":
        return Affine()
    if node.op in ("Add", "AddV2", "Sub", "Mul", "RealDiv") and len(numbers) == 1:
        vector = _per_channel(numbers[0], channels)
        if vector is None:
            return None
        if node.op in ("Mul", "RealDiv"):
            with np.errstate(all="ignore"):
                return Affine(scale=vector if node.op == "Mul" else 1 / vector)
        return Affine(shift=-vector if node.op == "Sub" else vector)
    fits = all(vector.shape == (channels.size,) for vector in numbers)
    if not fits or _is_channels_first(node) != channels.come_first:
        return None
    if node.op == "BiasAdd" and len(numbers) == 1:
        return Affine(shift=numbers[0])
    if node.op.startswith("FusedBatchNorm") and len(numbers) == 4 and not node["is_training"]:
        gain, offset, mean, variance = numbers
        epsilon = node["epsilon"]
    elif node.op == "BatchNormWithGlobalNormalization" and len(numbers) == 4:
        mean, variance, offset, gain = numbers
        if not node["scale_after_normalization"]:
            gain = np.ones_like(gain)
        epsilon = node["variance_epsilon"]
    else:
        return None
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + epsilon)
        return Affine(scale, offset - mean * scale)


def _per_channel(array: Array, channels: Channels) -> Array | None:
    shape = (1,) * (channels.rank - array.ndim) + array.shape
    along = shape[1 if channels.come_first else -1]
    if array.ndim > channels.rank or array.size != along or along not in (1, channels.size):
        return None
    return np.broadcast_to(array.ravel(), channels.size)


def _fold(
    editor: GraphEditor,
    chain: list[Node],
    weights: Constant,
    axes: tuple[int, ...],
    channels: Channels,
    total: Affine,
) -> list[str]:
    """Scale the weights, and make the chain's last node a BiasAdd. Return what may be unused."""
    shape = [size if axis in axes else 1 for axis, size in enumerate(static_shape(weights.shape))]
    scaled = Constant(weights.type, partial(_scaled, weights, total.scale.reshape(shape)))
    with np.errstate(all="ignore"):
        bias = np.broadcast_to(total.shift, channels.size).astype(weights.dtype)
    if not (np.isfinite(scaled.array).all() and np.isfinite(bias).all()):
        return []
    linear = chain[0].proto
    last = chain[-1].proto
    maybe_unused = [edges.node_name(edge) for node in chain for edge in node.proto.input]
    controls = [edge for node in chain[1:] for edge in edges.control_inputs(node.proto)]
    scaled_node = new_weights(f"{linear.name}/scaled_weights", scaled, linear, editor.file)
    linear.input[1] = editor.add(scaled_node)
    operands = [linear.name, editor.add(new_constant(f"{last.name}/bias", bias, last))]
    change_operator(last, "BiasAdd", operands, T=scaled_node.attr["dtype"].type)
    last.attr["data_format"].s = b"NCHW" if channels.come_first else b"NHWC"
    edges.set_inputs(last, operands, controls)
    return maybe_unused


def _scaled(weights: Constant, scale: Array) -> Array:
    """Each product is computed in float64, but no array of that width is made."""
    array = weights.array
    with np.errstate(all="ignore"):
        scaled: Array = np.multiply(array, scale, out=np.empty(array.shape, array.dtype))
    return scaled


def _is_channels_first(node: Node) -> bool:
    return layout_of(node.get("data_format", "NHWC")) == CHANNELS_FIRST
