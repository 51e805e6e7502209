"""Each operator as a LiteRT builtin: its name, its operands in LiteRT's order, and its options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.stages import BUG_HINT
from litesmith.formats.tflite.carried import Carried
from litesmith.formats.tflite.schema import schema, tensor_type
from litesmith.ir import Op, Value, constant
from litesmith.ir.types import INT32, static
from litesmith.ops.operands import is_all


class Builtin(NamedTuple):
    name: str
    inputs: Sequence[Value | None]  # None leaves an optional operand out
    options_type: str = ""  # the schema's table, less the word Options
    options: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    custom_name: str = ""
    custom_options: bytes = b""
    carried: Carried | None = None  # if set, its record holds the options


class KeptState(Value):
    """An operand that the kernel overwrites, and that LiteRT keeps from run to run."""


Speller = TypeVar("Speller", bound=Callable[..., Builtin])
_SPELLERS: dict[type[Op], Callable[..., Builtin]] = {}

# Whatever these need to know is in their operands and in the type of their result.
_WITHOUT_OPTIONS = (
    ops.Bitcast
    | ops.BroadcastShapes
    | ops.Cast
    | ops.Dequantize
    | ops.GatherNd
    | ops.LogSoftmax
    | ops.NonMaxSuppression
    | ops.NonZero
    | ops.Quantize
    | ops.Range
    | ops.Reshape
    | ops.Rfft2d
    | ops.ScatterNd
    | ops.SegmentReduce
    | ops.Select
    | ops.Tile
    | ops.TopK
    | ops.UpdateSlice
    | ops.Widen
    | ops.Window
)
# Operators with no options whose name is not simply ours in capitals.
_RENAMED = {
    "select": "SELECT_V2",
    "window": "SLICE",
    "update_slice": "DYNAMIC_UPDATE_SLICE",
    "top_k": "TOPK_V2",
    "non_zero": "WHERE",
    "broadcast_shapes": "BROADCAST_ARGS",
    **{f"segment_{k}": f"UNSORTED_SEGMENT_{k.upper()}" for k in ("sum", "prod", "max", "min")},
}
_PADDINGS = {"same": schema.Padding.SAME, "valid": schema.Padding.VALID}


def spell(op: Op, inputs: Sequence[Value]) -> Builtin:
    if speller := _SPELLERS.get(type(op)):
        return speller(op, *inputs)
    if isinstance(op, ops.Elementwise):
        return _elementwise(op, *inputs)
    if not isinstance(op, _WITHOUT_OPTIONS):
        raise Refusal(f"LiteRT has no kernel for the operator '{op.name}'", BUG_HINT)
    return Builtin(_RENAMED.get(op.name, op.name.upper()), inputs)


def _spells(*classes: type[Op]) -> Callable[[Speller], Speller]:
    def register(speller: Speller) -> Speller:
        _SPELLERS.update(dict.fromkeys(classes, speller))
        return speller

    return register


def _ints(numbers: object) -> Value:
    return constant(numbers, INT32)


def _mask(axes: Sequence[int]) -> int:
    return sum(1 << axis for axis in axes)


@_spells(ops.Activated)
def _activated(op: ops.Activated, *inputs: Value) -> Builtin:
    builtin = spell(op.op, inputs)
    activation = getattr(schema.ActivationFunctionType, op.activation.name.upper())
    return builtin._replace(options={**builtin.options, "fusedActivationFunction": activation})


@_spells(ops.Quantized)
def _quantized(op: ops.Quantized, *inputs: Value) -> Builtin:
    builtin = spell(op.op, inputs)
    if op.quantization or builtin.name not in ("FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
        return builtin
    return builtin._replace(options={**builtin.options, "asymmetricQuantizeInputs": True})


def _elementwise(op: ops.Elementwise, *inputs: Value) -> Builtin:
    if op in (ops.gelu, ops.gelu_tanh):
        return Builtin("GELU", inputs, "Gelu", {"approximate": op == ops.gelu_tanh})
    takes_activation = op.kind in ("add", "sub", "mul", "div")
    return Builtin(op.kind.upper(), inputs, op.kind.title() if takes_activation else "")


@_spells(ops.LeakyRelu)
def _leaky_relu(op: ops.LeakyRelu, x: Value) -> Builtin:
    return Builtin("LEAKY_RELU", [x], "LeakyRelu", {"alpha": op.alpha})


def _sliding_options(op: ops.Sliding, dilated: bool = True) -> dict[str, Any]:
    options: dict[str, Any] = {"padding": _PADDINGS[op.padding]}
    for axis, stride, rate in zip("WHD", op.strides[::-1], op.dilations[::-1], strict=False):
        options[f"stride{axis}"] = stride
        if dilated:
            options[f"dilation{axis}Factor"] = rate
    return options


@_spells(ops.Conv)
def _conv(op: ops.Conv, *inputs: Value) -> Builtin:
    return Builtin("CONV_2D", inputs, "Conv2D", _sliding_options(op))


@_spells(ops.Conv3D)
def _conv_3d(op: ops.Conv3D, *inputs: Value) -> Builtin:
    return Builtin("CONV_3D", inputs, "Conv3D", _sliding_options(op))


@_spells(ops.DepthwiseConv)
def _depthwise_conv(op: ops.DepthwiseConv, x: Value, weights: Value, bias: Value) -> Builtin:
    multiplier = static(weights.shape[-1]) // static(x.shape[-1])
    options = {**_sliding_options(op), "depthMultiplier": multiplier}
    return Builtin("DEPTHWISE_CONV_2D", [x, weights, bias], "DepthwiseConv2D", options)


@_spells(ops.TransposedConv, ops.TransposedConv3D)
def _transposed_conv(
    op: ops.TransposedConv, x: Value, w: Value, bias: Value, shape: Value
) -> Builtin:
    inputs = [shape, w, x, bias]
    if isinstance(op, ops.TransposedConv3D):
        return Builtin("CONV_3D_TRANSPOSE", inputs, "Conv3D", _sliding_options(op))
    return Builtin("TRANSPOSE_CONV", inputs, "TransposeConv", _sliding_options(op, dilated=False))


@_spells(ops.Pool)
def _pool(op: ops.Pool, x: Value) -> Builtin:
    window = {"filterHeight": op.window[0], "filterWidth": op.window[1]}
    return Builtin(f"{op.kind.upper()}_2D", [x], "Pool2D", _sliding_options(op, False) | window)


@_spells(ops.FullyConnected)
def _fully_connected(_: Op, x: Value, weights: Value, bias: Value) -> Builtin:
    inputs = [x, weights, None if is_all(bias, 0) else bias]
    return Builtin("FULLY_CONNECTED", inputs, "FullyConnected", {"keepNumDims": x.rank != 2})


@_spells(ops.FlatFullyConnected)
def _flat_fully_connected(op: Op, *inputs: Value) -> Builtin:
    return _fully_connected(op, *inputs)._replace(options={"keepNumDims": False})


@_spells(ops.MatMul)
def _matmul(op: ops.MatMul, *inputs: Value) -> Builtin:
    options = {"adjX": op.transpose_x, "adjY": op.transpose_y}
    return Builtin("BATCH_MATMUL", inputs, "BatchMatMul", options)


@_spells(ops.Reduce)
def _reduce(op: ops.Reduce, x: Value) -> Builtin:
    name = op.kind.upper() if op.kind in ("sum", "mean") else f"REDUCE_{op.kind.upper()}"
    return Builtin(name, [x, _ints(op.axes)], "Reducer", {"keepDims": op.keep_dims})


@_spells(ops.ArgReduce)
def _arg_reduce(op: ops.ArgReduce, x: Value) -> Builtin:
    table = op.kind.title().replace("_", "")
    options = {"outputType": tensor_type(op.dtype)}
    return Builtin(op.kind.upper(), [x, _ints(op.axis)], table, options)


@_spells(ops.Cumsum)
def _cumsum(op: ops.Cumsum, x: Value) -> Builtin:
    options = {"exclusive": op.exclusive, "reverse": op.reverse}
    return Builtin("CUMSUM", [x, _ints(op.axis)], "Cumsum", options)


@_spells(ops.Softmax)
def _softmax(_: Op, x: Value) -> Builtin:
    return Builtin("SOFTMAX", [x], "Softmax", {"beta": 1.0})


@_spells(ops.L2Normalization)
def _l2_normalization(_: Op, x: Value) -> Builtin:
    return Builtin("L2_NORMALIZATION", [x], "L2Norm")


@_spells(ops.LocalResponseNormalization)
def _local_response_normalization(op: ops.LocalResponseNormalization, x: Value) -> Builtin:
    return Builtin(op.name.upper(), [x], "LocalResponseNormalization", vars(op))


@_spells(ops.ShapeOf)
def _shape(_: Op, x: Value) -> Builtin:
    return Builtin("SHAPE", [x], "Shape", {"outType": tensor_type(INT32)})


@_spells(ops.ExpandDims)
def _expand_dims(op: ops.ExpandDims, x: Value) -> Builtin:
    return Builtin("EXPAND_DIMS", [x, _ints(op.axis)])


@_spells(ops.Squeeze)
def _squeeze(op: ops.Squeeze, x: Value) -> Builtin:
    return Builtin("SQUEEZE", [x], "Squeeze", {"squeezeDims": op.axes})


@_spells(ops.Transpose)
def _transpose(op: ops.Transpose, x: Value) -> Builtin:
    return Builtin("TRANSPOSE", [x, _ints(op.permutation)])


@_spells(ops.BroadcastTo)
def _broadcast_to(_: Op, x: Value, shape: Value) -> Builtin:
    return Builtin("BROADCAST_TO", [x, shape]) if x.rank else Builtin("FILL", [shape, x])


@_spells(ops.Concat)
def _concat(op: ops.Concat, *parts: Value) -> Builtin:
    return Builtin("CONCATENATION", parts, "Concatenation", {"axis": op.axis})


@_spells(ops.Copy)
def _copy(_: ops.Copy, x: Value) -> Builtin:
    if x.dtype.kind in "fi" or x.dtype.name == "uint8":
        return Builtin("MAXIMUM", [x, x])
    require(x.rank, f"LiteRT would overwrite a {x.type} that it still needs")
    return _concat(ops.Concat(0), x)


@_spells(ops.Stack)
def _stack(op: ops.Stack, *parts: Value) -> Builtin:
    return Builtin("PACK", parts, "Pack", {"valuesCount": len(parts), "axis": op.axis})


@_spells(ops.Unstack)
def _unstack(op: ops.Unstack, x: Value) -> Builtin:
    return Builtin("UNPACK", [x], "Unpack", {"num": op.count, "axis": op.axis})


@_spells(ops.Split)
def _split(op: ops.Split, x: Value) -> Builtin:
    return Builtin("SPLIT", [_ints(op.axis), x], "Split", {"numSplits": op.count})


@_spells(ops.SplitSizes)
def _split_sizes(op: ops.SplitSizes, x: Value) -> Builtin:
    inputs = [x, _ints(op.sizes), _ints(op.axis)]
    return Builtin("SPLIT_V", inputs, "SplitV", {"numSplits": len(op.sizes)})


@_spells(ops.Pad)
def _pad(_: Op, x: Value, amounts: Value, filler: Value) -> Builtin:
    return (
        Builtin("PAD", [x, amounts])
        if is_all(filler, 0)
        else Builtin("PADV2", [x, amounts, filler])
    )


@_spells(ops.MirrorPad)
def _mirror_pad(op: ops.MirrorPad, *inputs: Value) -> Builtin:
    options = {"mode": getattr(schema.MirrorPadMode, op.mode.upper())}
    return Builtin("MIRROR_PAD", inputs, "MirrorPad", options)


@_spells(ops.Slice)
def _slice(op: ops.Slice, x: Value) -> Builtin:
    spans = [ops.Span(e, e + 1 or None) if isinstance(e, int) else e for e in op.index]
    # XNNPACK reads a stop of 0 as the end, but leaves any slice with a wider step alone.
    spans = [ops.Span(0, 0, 2) if s.stop == 0 and s.step == 1 else s for s in spans]
    dropped = tuple(axis for axis, entry in enumerate(op.index) if isinstance(entry, int))
    starts, stops, steps = ([bound or 0 for bound in bounds] for bounds in zip(*spans, strict=True))
    # SLICE does not clamp, so it serves only where the size is known or the axis is whole.
    exact = all(isinstance(n, int) or s == ops.WHOLE for n, s in zip(x.shape, spans, strict=True))
    if exact and not dropped and set(steps) == {1} and min(starts + stops) >= 0:
        sizes = [-1 if s.stop is None else s.stop - (s.start or 0) for s in spans]
        return Builtin("SLICE", [x, _ints(starts), _ints(sizes)])
    open_starts, open_stops = (
        tuple(axis for axis, span in enumerate(spans) if span[end] is None) for end in (0, 1)
    )
    general = ops.StridedSlice(open_starts, open_stops, dropped)
    return _strided_slice(general, x, *map(_ints, (starts, stops, steps)))


@_spells(ops.StridedSlice)
def _strided_slice(op: ops.StridedSlice, *inputs: Value) -> Builtin:
    masks = {"beginMask": op.open_starts, "endMask": op.open_stops, "shrinkAxisMask": op.dropped}
    options = {name: _mask(axes) for name, axes in masks.items()}
    return Builtin("STRIDED_SLICE", inputs, "StridedSlice", options)


@_spells(ops.Reverse)
def _reverse(op: ops.Reverse, x: Value) -> Builtin:
    return Builtin("REVERSE_V2", [x, _ints(op.axes)])


@_spells(ops.ReverseSequence)
def _reverse_sequence(op: ops.ReverseSequence, *inputs: Value) -> Builtin:
    options = {"seqDim": op.sequence_axis, "batchDim": op.batch_axis}
    return Builtin("REVERSE_SEQUENCE", inputs, "ReverseSequence", options)


@_spells(ops.Gather, ops.LateGather)
def _gather(op: ops.Gather, *inputs: Value) -> Builtin:
    return Builtin("GATHER", inputs, "Gather", {"axis": op.axis, "batchDims": op.batch_dims})


@_spells(ops.OneHot)
def _one_hot(op: ops.OneHot, *inputs: Value) -> Builtin:
    return Builtin("ONE_HOT", inputs, "OneHot", {"axis": op.axis})


@_spells(ops.Unique)
def _unique(op: ops.Unique, x: Value) -> Builtin:
    return Builtin("UNIQUE", [x], "Unique", {"idxOutType": tensor_type(op.index_dtype)})


@_spells(ops.Resize)
def _resize(op: ops.Resize, *inputs: Value) -> Builtin:
    options = {"alignCorners": op.align_corners, "halfPixelCenters": op.half_pixel_centers}
    return Builtin(op.kind.upper(), inputs, op.kind.title().replace("_", ""), options)


@_spells(ops.SpaceToDepth, ops.DepthToSpace)
def _space_and_depth(op: ops.SpaceToDepth | ops.DepthToSpace, x: Value) -> Builtin:
    return Builtin(op.name.upper(), [x], type(op).__name__, {"blockSize": op.block})


@_spells(ops.SpaceToBatch, ops.BatchToSpace)
def _space_and_batch(op: ops.SpaceToBatch | ops.BatchToSpace, x: Value, margins: Value) -> Builtin:
    return Builtin(f"{op.name.upper()}_ND", [x, _ints(op.block), margins])


@_spells(ops.Random, ops.Multinomial)
def _random(op: ops.Random | ops.Multinomial, *inputs: Value) -> Builtin:
    return Builtin(op.name.upper(), inputs, "Random", {"seed": op.seeds[0], "seed2": op.seeds[1]})


@_spells(ops.SequenceLstm)
def _sequence_lstm(_: Op, x: Value, *parameters: Value) -> Builtin:
    state = x.type.with_shape((x.shape[1], parameters[0].shape[0]))
    # Left out: peepholes, the projection, and layer normalization.
    inputs = [x, *parameters[:8], *[None] * 3, *parameters[8:], None, None]
    inputs += [KeptState(state), KeptState(state), *[None] * 4]
    options = {"fusedActivationFunction": schema.ActivationFunctionType.TANH, "timeMajor": True}
    return Builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, "UnidirectionalSequenceLSTM", options)


@_spells(ops.Opaque)
def _custom(op: ops.Opaque, *inputs: Value) -> Builtin:
    assert op.custom_options is not None, "a graph with problems is never written"
    return Builtin("CUSTOM", inputs, custom_name=op.kind, custom_options=op.custom_options)


@_spells(Carried)
def _carried(op: Carried, _token: Value, *operands: Value) -> Builtin:
    given = iter(operands)
    inputs = [None if index < 0 else next(given) for index in op.record.inputs]
    options = op.record.builtinOptions
    name = op.kind if op.builtin == "CUSTOM" else ""
    return Builtin(op.builtin, inputs, "", vars(options) if options else {}, name, carried=op)
