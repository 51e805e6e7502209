"""LiteRT's builtins as our operators: the inverse of their spellings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tflite.schema import dtype_of, names_in, schema
from litesmith.ir import Constant, Op, Value, constant, dims
from litesmith.ir.types import INT32, normalize_axis, static
from litesmith.ops.operands import axes_of, axis_of, integers

Reading: TypeAlias = Callable[..., Value | Sequence[Value]]  # takes the options, then the operands

READINGS: dict[str, Reading] = {}
# These give the right shapes but not the same numbers, or not in one operator.
SHAPES_ONLY = {"UNIDIRECTIONAL_SEQUENCE_LSTM"}

_ACTIVATIONS = {
    "NONE": None,
    "RELU": ops.relu,
    "RELU6": ops.relu6,
    "RELU_N1_TO_1": ops.relu_n1_to_1,
}
_ACTIVATION_NAMES = names_in(schema.ActivationFunctionType)


def read_builtin(name: str, options: Any, operands: Sequence[Value | None]) -> list[Value]:
    """Raises Refusal if there is no reading for this use."""
    if name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return _sequence_lstm(options, operands)
    given = list(operands)
    while given and given[-1] is None:
        given.pop()
    require(name in READINGS and None not in given, "its result's shape is not known")
    try:
        results = READINGS[name](options, *given)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refusal("its options or operands are not the usual ones") from error
    return [results] if isinstance(results, Value) else list(results)


def is_exact(name: str, options: Any) -> bool:
    """Whether `read_builtin` gives the very numbers."""
    return name not in SHAPES_ONLY and not getattr(options, "fusedActivationFunction", 0)


def read_exactly(name: str, options: Any, operands: Sequence[Value | None]) -> list[Value]:
    """With its activation, as operators that compute the same."""
    activation = _ACTIVATION_NAMES.get(getattr(options, "fusedActivationFunction", 0), "")
    require(name not in SHAPES_ONLY and activation in _ACTIVATIONS, "it has no exact reading")
    require(getattr(options, "beta", 1) == 1 or name != "SOFTMAX", "it scales its input")
    results = read_builtin(name, options, operands)
    if clamp := _ACTIVATIONS[activation]:
        require(name in _ACTIVATED and results[0].dtype.kind == "f", "its activation is unusual")
        return [clamp(*results)]
    return results


_ACTIVATED = """ADD SUB MUL DIV CONV_2D CONV_3D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED
MAX_POOL_2D AVERAGE_POOL_2D""".split()


def _reads(names: str, exact: bool = True) -> Callable[[Reading], Reading]:
    def register(reading: Reading) -> Reading:
        READINGS.update(dict.fromkeys(names.split(), reading))
        SHAPES_ONLY.update(() if exact else names.split())
        return reading

    return register


def _plainly(op: Op) -> Reading:
    return lambda _, *operands: op.results(*operands)


for _op in vars(ops).values():
    if isinstance(_op, ops.Elementwise):
        READINGS[_op.kind.upper()] = _plainly(_op)
for _name, _op in {
    "SELECT_V2": ops.select,
    "LOG_SOFTMAX": ops.LogSoftmax(),
    "SOFTMAX": ops.Softmax(),
    "L2_NORMALIZATION": ops.L2Normalization(),
    "BROADCAST_TO": ops.BroadcastTo(),
    "BROADCAST_ARGS": ops.BroadcastShapes(),
    "TILE": ops.Tile(),
    "GATHER_ND": ops.GatherNd(),
    "SCATTER_ND": ops.ScatterNd(),
    "TOPK_V2": ops.TopK(),
    "WHERE": ops.NonZero(),
    "DYNAMIC_UPDATE_SLICE": ops.UpdateSlice(),
}.items():
    READINGS[_name] = _plainly(_op)

_reads("QUANTIZE DEQUANTIZE DENSIFY FAKE_QUANT RELU_0_TO_1 ADD_N", False)(lambda _, x, *rest: x)
_reads("SELECT", False)(lambda _, condition, x, y: x)
_reads("EMBEDDING_LOOKUP", False)(lambda _, ids, x: ops.Gather()(x, ids))
_reads("ZEROS_LIKE")(lambda _, x: ops.full_like(x, 0))
_reads("FILL")(lambda _, shape, x: ops.BroadcastTo()(ops.reshape(x, []), shape))
_reads("GELU")(lambda o, x: (ops.gelu_tanh if o and o.approximate else ops.gelu)(x))
_reads("LEAKY_RELU")(lambda o, x: ops.LeakyRelu(o.alpha)(x))
_reads("SHAPE")(lambda _, x: ops.shape_of(x))
_reads("EXPAND_DIMS")(lambda _, x, axis: ops.expand_dims(x, axis_of(axis, x.rank + 1)))
_reads("CONCATENATION")(lambda o, *parts: ops.concat(list(parts), o.axis))
_reads("PACK")(lambda o, *parts: ops.stack(list(parts), o.axis))
_reads("UNPACK")(lambda o, x: ops.Unstack(normalize_axis(o.axis, x.rank), _few(o.num)).results(x))
_reads("SPLIT")(lambda o, axis, x: ops.split(x, axis_of(axis, x.rank), _few(o.numSplits)))
_reads("REVERSE_V2")(lambda _, x, axes: ops.Reverse(axes_of(axes, x.rank))(x))
_reads("BATCH_MATMUL")(lambda o, x, y: ops.MatMul(bool(o.adjX), bool(o.adjY))(x, y))
_reads("CUMSUM")(lambda o, x, axis: ops.Cumsum(axis_of(axis, x.rank), o.exclusive, o.reverse)(x))
_reads("SPACE_TO_DEPTH")(lambda o, x: ops.SpaceToDepth(o.blockSize)(x))
_reads("DEPTH_TO_SPACE")(lambda o, x: ops.DepthToSpace(o.blockSize)(x))
_reads("SPACE_TO_BATCH_ND")(lambda _, x, block, ends: ops.SpaceToBatch(_block(block))(x, ends))
_reads("BATCH_TO_SPACE_ND")(lambda _, x, block, ends: ops.BatchToSpace(_block(block))(x, ends))
_reads("LOCAL_RESPONSE_NORMALIZATION")(lambda o, x: ops.LocalResponseNormalization(**vars(o))(x))


def _few(count: int) -> int:
    require(0 < count <= 1 << 16, "it has too many results")
    return count


def _block(sizes: Value) -> tuple[int, ...]:
    return tuple(integers(sizes, "the block sizes"))


@_reads("CAST")
def _cast(options: Any, x: Value) -> Value:
    """The reader puts the result's type among the options, since files may leave it out."""
    return ops.cast(x, dtype_of(options.outDataType))


@_reads("RANGE")
def _range(_: Any, *bounds: Value) -> Value:
    require(bounds[0].dtype.kind == "i", "the kernel rounds in its own way")
    return ops.Range()(*(ops.reshape(bound, []) for bound in bounds))


@_reads("FLOOR_DIV")
def _floor_div(_: Any, x: Value, y: Value) -> Value:
    require(x.dtype.kind == "i", "the kernel rounds in its own way")
    return x // y


@_reads("ONE_HOT", False)
def _one_hot(options: Any, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return ops.OneHot(normalize_axis(options.axis, indices.rank + 1))(indices, depth, on, off)


def _sliding(options: Any, axes: str = "HW") -> tuple[ops.Ints, ops.Ints, ops.Padding]:
    strides = tuple(getattr(options, f"stride{axis}") for axis in axes)
    rates = tuple(getattr(options, f"dilation{axis}Factor", 1) for axis in axes)
    paddings: tuple[ops.Padding, ...] = ("same", "valid")
    require(options.padding in (0, 1), "its padding is unknown")
    return strides, rates, paddings[options.padding]


def _weighted(op: ops.Weighted, x: Value, w: Value, bias: Sequence[Value], *rest: Value) -> Value:
    return op(x, w, *bias, *rest) if bias else op.without_bias(x, w, *rest)


_reads("CONV_2D")(lambda o, x, w, *b: _weighted(ops.Conv(*_sliding(o)), x, w, b))
_reads("CONV_3D")(lambda o, x, w, *b: _weighted(ops.Conv3D(*_sliding(o, "DHW")), x, w, b))
_reads("DEPTHWISE_CONV_2D")(lambda o, x, w, *b: _weighted(ops.DepthwiseConv(*_sliding(o)), x, w, b))
_reads("TRANSPOSE_CONV")(
    lambda o, shape, w, x, *b: _weighted(ops.TransposedConv(*_sliding(o)), x, w, b, shape)
)


@_reads("FULLY_CONNECTED")
def _fully_connected(options: Any, x: Value, weights: Value, *bias: Value) -> Value:
    require(not (options and options.weightsFormat), "its weights are shuffled")
    if not (options and options.keepNumDims):
        x = ops.reshape(x, [-1, static(weights.shape[1])])
    return _weighted(ops.FullyConnected(), x, weights, bias)


def _pool(kind: Any) -> Reading:
    return lambda o, x: ops.Pool(*_sliding(o), kind, (o.filterHeight, o.filterWidth))(x)


def _reduce(kind: Any) -> Reading:
    return lambda o, x, axes: ops.reduce_axes(
        kind, x, axes_of(axes, x.rank), bool(o and o.keepDims)
    )


def _arg_reduce(kind: Any) -> Reading:
    return lambda o, x, axis: ops.ArgReduce(kind, axis_of(axis, x.rank), dtype_of(o.outputType))(x)


def _resize(kind: Any) -> Reading:
    return lambda o, x, size: ops.Resize(
        kind, bool(o and o.alignCorners), bool(o and o.halfPixelCenters)
    )(x, size)


for _kind in ("max_pool", "average_pool", "l2_pool"):
    _reads(f"{_kind.upper()}_2D", _kind != "l2_pool")(_pool(_kind))
for _kind in ("sum", "mean", "prod", "max", "min", "any", "all"):
    _reads(_kind.upper() if _kind in ("sum", "mean") else f"REDUCE_{_kind.upper()}")(_reduce(_kind))
for _kind in ("arg_max", "arg_min"):
    _reads(_kind.upper())(_arg_reduce(_kind))
for _kind in ("resize_bilinear", "resize_nearest_neighbor"):
    _reads(_kind.upper())(_resize(_kind))


@_reads("RESHAPE")
def _reshape(options: Any, x: Value, shape: Value | None = None) -> Value:
    if shape is None or shape.rank != 1 or shape.dtype != INT32:
        sizes = [] if options is None or options.newShape is None else options.newShape.tolist()
        shape = constant([] if sizes == [0] else sizes, INT32)
    return ops.Reshape()(x, shape)


@_reads("SQUEEZE")
def _squeeze(options: Any, x: Value) -> Value:
    axes = [] if options is None or options.squeezeDims is None else options.squeezeDims.tolist()
    return ops.squeeze(x, *(axes or [i for i, size in enumerate(x.shape) if static(size) == 1]))


@_reads("TRANSPOSE")
def _transpose(_: Any, x: Value, order: Value) -> Value:
    return ops.Transpose(tuple(normalize_axis(a, x.rank) for a in integers(order, "the order")))(x)


@_reads("SPLIT_V")
def _split_sizes(_: Any, x: Value, sizes: Value, axis: Value) -> list[Value]:
    along = axis_of(axis, x.rank)
    parts = integers(sizes, "the sizes")
    if -1 in parts:
        parts[parts.index(-1)] = static(x.shape[along]) - sum(parts) - 1
    return ops.SplitSizes(along, tuple(parts)).results(x)


@_reads("PAD PADV2")
def _pad(_: Any, x: Value, amounts: Value, filler: Value | None = None) -> Value:
    filler = constant(0, x.dtype) if filler is None else ops.reshape(filler, [])
    return ops.Pad()(x, amounts, filler)


@_reads("MIRROR_PAD")
def _mirror_pad(options: Any, x: Value, amounts: Value) -> Value:
    return ops.MirrorPad("symmetric" if options.mode else "reflect")(x, amounts)


@_reads("SLICE")
def _slice(_: Any, x: Value, starts: Value, sizes: Value) -> Value:
    return ops.Window()(x, starts, sizes)


@_reads("STRIDED_SLICE")
def _strided_slice(options: Any, x: Value, *bounds: Value) -> Value:
    is_plain = not (options.ellipsisMask or options.newAxisMask or options.offset)
    require(is_plain and not options.shrinkAxisMask & options.beginMask, "its masks are unusual")
    masks = (options.beginMask, options.endMask, options.shrinkAxisMask)
    op = ops.StridedSlice(*(tuple(a for a in range(x.rank) if mask >> a & 1) for mask in masks))
    steps = integers(bounds[2], "the steps")
    require(all(steps[axis] == 1 for axis in op.dropped), "it drops an axis by a wider step")
    arrays = [bound.array for bound in bounds if isinstance(bound, Constant)]
    if [array.shape for array in arrays] == [(x.rank,)] * 3:
        return ops.subscript(x, dict(enumerate(op.index(*arrays))))
    return op(x, *bounds)


@_reads("GATHER")
def _gather(options: Any, x: Value, indices: Value) -> Value:
    axis, batch = (options.axis, options.batchDims) if options else (0, 0)
    return ops.Gather(normalize_axis(axis, x.rank), batch + indices.rank * (batch < 0))(x, indices)


def _sequence_lstm(options: Any, operands: Sequence[Value | None]) -> list[Value]:
    """Most of its operands may be left out, but not these."""
    x, recurrent, state = (
        operands[index] if index < len(operands) else None for index in (0, 8, 18)
    )
    if x is None or recurrent is None or state is None or (x.rank, recurrent.rank) != (3, 2):
        raise Refusal("its operands are not the usual ones")
    batch = x.shape[bool(getattr(options, "timeMajor", False))]
    dims.unify(batch * recurrent.shape[1], state.type.size, "the sizes of the batch and its state")
    return [ops.BroadcastTo()(0.0, ops.vector([*ops.sizes_of(x)[:2], ops.size_of(recurrent, 1)]))]
