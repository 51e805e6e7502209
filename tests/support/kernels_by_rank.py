"""A graph for each of LiteRT Micro's kernels, at any rank and in any element type.

A case's name is its builtin's, and then how it is used. It takes two tensors of one type and shape.
"""

import inspect
import io

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model, Type, constant
from litesmith.kernels import KERNELS, FixedScale
from litesmith.program import build_program
from support import graphs, litert
from support.kernel_cases import ints
from support.tflite_files import packed

SIZES = (2, 3, 2, 2, 3, 2, 4)
DTYPES = ("float32", "int32", "int64", "int16", "int8", "uint8", "uint32", "bool")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")


def shape_of(rank):
    return SIZES[len(SIZES) - rank :]


def thin_shape(rank, parity):
    """Every other size is 1, so that no two axes of a broadcast can be merged."""
    return tuple(size if axis % 2 == parity else 1 for axis, size in enumerate(shape_of(rank)))


def last(x):
    return x.rank - 1


def margins(x):
    return [[axis % 2, 1] for axis in range(x.rank)]


def flags(x):
    return constant(np.arange(np.prod(x.shape, dtype=int)).reshape(x.shape) % 3 == 0)


def blocks(x):
    return (2,) * min(x.rank - 1, 2 if x.rank > 3 else 1)


def to_batch(x):
    block = blocks(x)
    return ops.SpaceToBatch(block)(x, [[size % 2, 2] for size in x.shape[1 : 1 + len(block)]])


def to_space(x):
    block = (1, 2)[-len(blocks(x)) :]
    return ops.BatchToSpace(block)(x, [[0, 1]] * len(block))


def reduction_cases(name, kind):
    return {
        name: lambda x: ops.reduce_axes(kind, x, [last(x)]),
        f"{name}-alternate": lambda x: ops.reduce_axes(kind, x, range(0, x.rank, 2), True),
        f"{name}-all": lambda x: ops.reduce_axes(kind, x, range(x.rank)),
    }


BINARY = {
    "ADD": ops.add,
    "DIV": ops.div,
    "EQUAL": ops.equal,
    "FLOOR_DIV": ops.floor_div,
    "FLOOR_MOD": ops.floor_mod,
    "GREATER": ops.greater,
    "GREATER_EQUAL": ops.greater_equal,
    "LESS": ops.less,
    "LESS_EQUAL": ops.less_equal,
    "LOGICAL_AND": ops.logical_and,
    "LOGICAL_OR": ops.logical_or,
    "MAXIMUM": ops.maximum,
    "MINIMUM": ops.minimum,
    "MUL": ops.mul,
    "NOT_EQUAL": ops.not_equal,
    "PRELU": ops.prelu,
    "SELECT_V2": lambda x, y: ops.select(flags(x), x, y),
    "SQUARED_DIFFERENCE": ops.squared_difference,
    "SUB": ops.sub,
}
UNARY = {
    "ABS": ops.absolute,
    "CEIL": ops.ceil,
    "COS": ops.cos,
    "ELU": ops.elu,
    "EXP": ops.exp,
    "FLOOR": ops.floor,
    "HARD_SWISH": ops.hard_swish,
    "L2_NORMALIZATION": ops.L2Normalization(),
    "LEAKY_RELU": ops.LeakyRelu(0.2),
    "LOG": ops.log,
    "LOGICAL_NOT": ops.logical_not,
    "LOGISTIC": ops.sigmoid,
    "LOG_SOFTMAX": ops.LogSoftmax(),
    "NEG": ops.neg,
    "RELU": ops.relu,
    "RELU6": ops.relu6,
    "ROUND": ops.rint,
    "RSQRT": ops.rsqrt,
    "SIN": ops.sin,
    "SOFTMAX": ops.Softmax(),
    "SQRT": ops.sqrt,
    "SQUARE": ops.square,
    "TANH": ops.tanh,
}
CASES = {
    **{name: lambda x, y, *, op=op: op(x, y) for name, op in BINARY.items()},
    **{f"{name}-broadcast": lambda x, y, *, op=op: op(x, y) for name, op in BINARY.items()},
    **{name: lambda x, *, op=op: op(x) for name, op in UNARY.items()},
    **{f"CAST-{name}": lambda x, *, to=name: ops.cast(x, np.dtype(to)) for name in DTYPES},
    **reduction_cases("MEAN", "mean"),
    **reduction_cases("REDUCE_ALL", "all"),
    **reduction_cases("REDUCE_MAX", "max"),
    **reduction_cases("REDUCE_MIN", "min"),
    **reduction_cases("SUM", "sum"),
    "ARG_MAX": lambda x: ops.ArgReduce("arg_max", last(x), INT32)(x),
    "ARG_MAX-int64": lambda x: ops.ArgReduce("arg_max", last(x), INT64)(x),
    "ARG_MIN": lambda x: ops.ArgReduce("arg_min", 0, INT32)(x),
    "BATCH_MATMUL": lambda x, y: ops.MatMul(transpose_y=True)(x, y),
    "BATCH_MATMUL-left": lambda x, y: ops.MatMul(transpose_x=True)(x, y),
    "BATCH_TO_SPACE_ND": to_space,
    "BROADCAST_TO-broadcast": lambda x: ops.broadcast_to(x, shape_of(x.rank)),
    "CONCATENATION": lambda x, y: ops.concat([x, y], x.rank // 2),
    "CUMSUM": lambda x: ops.Cumsum(x.rank // 2, True, True)(x),
    "DEPTH_TO_SPACE": lambda x: ops.DepthToSpace(2)(x),
    "DYNAMIC_UPDATE_SLICE-broadcast": lambda x, y: ops.UpdateSlice()(
        ops.concat([x, x], 0), x, ints(1, *[0] * last(x))
    ),
    "EXPAND_DIMS": lambda x: ops.ExpandDims(0)(x),
    "FILL": lambda x: ops.broadcast_to(
        ops.take(ops.reshape(x, [-1]), 0, 0), shape_of(max(x.rank, 1))
    ),
    "FULLY_CONNECTED": lambda x: ops.FullyConnected()(x, graphs.weights(5, 4), graphs.weights(5)),
    "GATHER": lambda x: ops.Gather(x.rank // 2)(x, ints(1, 0, 1)),
    "GATHER-int64": lambda x: ops.Gather(x.rank // 2)(x, constant([1, 0, 1], INT64)),
    "GATHER-batch": lambda x: ops.Gather(1, 1)(x, ints(*[[1, 0, 1]] * x.shape[0])),
    "GATHER_ND": lambda x: ops.GatherNd()(x, ints([1], [0], [1])),
    "GATHER_ND-elements": lambda x: ops.GatherNd()(x, ints([1] * x.rank, [0] * x.rank)),
    "MIRROR_PAD": lambda x: ops.MirrorPad("reflect")(x, margins(x)),
    "PACK": lambda x, y: ops.stack([x, y], x.rank // 2),
    "PAD": lambda x: ops.Pad()(x, margins(x), constant(0, x.dtype)),
    "PADV2": lambda x: ops.Pad()(x, margins(x), constant(1, x.dtype)),
    "RESHAPE": lambda x: ops.Reshape()(x, ints(1, -1)),
    "RESIZE_BILINEAR": lambda x: ops.Resize("resize_bilinear")(x, ints(3, 5)),
    "RESIZE_NEAREST_NEIGHBOR": lambda x: ops.Resize("resize_nearest_neighbor")(x, ints(3, 5)),
    "RESIZE_NEAREST_NEIGHBOR-corners": lambda x: ops.Resize("resize_nearest_neighbor", True)(
        x, ints(3, 5)
    ),
    "REVERSE_V2": lambda x: ops.Reverse((x.rank // 2,))(x),
    "SLICE": lambda x: ops.subscript(x, dict.fromkeys(range(x.rank), ops.Span(1, 2))),
    "SPACE_TO_BATCH_ND": to_batch,
    "SPACE_TO_BATCH_ND-unpadded": lambda x: ops.SpaceToBatch(x.shape[1:-1])(
        x, np.zeros((x.rank - 2, 2), INT32)
    ),
    "SPACE_TO_DEPTH": lambda x: ops.SpaceToDepth(2)(ops.concat([x, x], 1)),
    "SPLIT": lambda x: ops.split(x, last(x), 2),
    "SPLIT_V": lambda x: ops.SplitSizes(last(x), (1, 3)).results(x),
    "SQUEEZE": lambda x: ops.Squeeze((0,))(ops.reshape(x, [1, *x.shape])),
    "STRIDED_SLICE": lambda x: ops.subscript(x, {0: 1, last(x): ops.Span(None, None, -2)}),
    "TRANSPOSE": lambda x: ops.transpose(x, reversed(range(x.rank))),
    "UNPACK": lambda x: ops.unstack(x, x.rank // 2),
}
POSITIVE = ("LOG", "RSQRT", "SQRT", "CAST")
ON_NUMBERS = (*BINARY, *UNARY, "MEAN", "SUM", "CUMSUM", "BATCH_MATMUL", "REDUCE_MAX", "REDUCE_MIN")
ON_FLAGS = ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "REDUCE_ALL")
ON_ANYTHING = ("EQUAL", "NOT_EQUAL", "SELECT_V2")
ON_INTEGERS_TOO = ("ABS", "NEG", "RELU", "RELU6", "SQUARE")


def builtin_of(name):
    return name.partition("-")[0]


def makes_sense(name, dtype, rank):
    builtin = builtin_of(name)
    is_float = dtype == "float32"
    if builtin in ON_FLAGS:
        return dtype == "bool"
    if dtype == "bool" and builtin in ON_NUMBERS and builtin not in ON_ANYTHING:
        return False
    if builtin in ("PRELU", "FULLY_CONNECTED", "RESIZE_BILINEAR", *UNARY):
        return is_float or builtin in ON_INTEGERS_TOO
    return rank > 0 or builtin in (*BINARY, "CAST", "EXPAND_DIMS", "FILL", "PACK", "RESHAPE")


def inputs_of(name, dtype, rank):
    """Numbers that are never 0, and of which many are equal."""
    shapes = [shape_of(rank)] * 2
    if name.endswith("-broadcast"):
        shapes = [shapes[0] if "PRELU" in name else thin_shape(rank, 0), thin_shape(rank, 1)]
    random = np.random.default_rng(rank)
    is_signed = np.dtype(dtype).kind in "if" and builtin_of(name) not in POSITIVE
    choices = [1, 2, 3, 5, -1, -4] if is_signed else [1, 2, 3, 5]
    choices = {"bool": [0, 1, 1], "float32": np.multiply(choices, 0.6)}.get(dtype, choices)
    count = len(inspect.getfullargspec(CASES[name]).args)
    return [np.asarray(random.choice(choices, shape), dtype) for shape in shapes[:count]]


def graph_of(name, dtype, rank):
    """The case's graph, or None if its operator does not take such tensors."""
    if not makes_sense(name, dtype, rank):
        return None
    types = [Type(x.dtype, x.shape) for x in inputs_of(name, dtype, rank)]
    try:
        return graphs.build(CASES[name], *types)
    except (Refusal, IndexError, ValueError):
        return None


def unchecked(name, dtype, rank):
    """The case as a file that no pass has seen, with its inputs. "quantized int8" is a type too."""
    plain = "float32" if dtype.startswith("quantized") else dtype
    graph = graph_of(name, plain, rank)
    if graph is None or not graph.operations():
        return None
    file = io.BytesIO()
    write(build_program(Model({"serving_default": graph})), file)
    inputs = inputs_of(name, plain, rank)
    if plain == dtype:
        return file.getvalue(), inputs
    levels = dtype.split()[1]
    return _quantized(file.getvalue(), levels), [np.abs(x * 5).astype(levels) for x in inputs]


def _quantized(content, dtype):
    """Every computed float tensor gets integers, with a scale that its kernel accepts."""
    root = litert.unpacked(content)
    graph = root.subgraphs[0]
    fixed = KERNELS[litert.operators(content)[-1]].integers
    for index, tensor in enumerate(graph.tensors):
        if tensor.type == litert.schema.TensorType.FLOAT32:
            scale, zero_point = 1 / 8, 0
            if isinstance(fixed, FixedScale) and index in graph.outputs:
                scale, zero_point = fixed if dtype == "int8" else (2**-15, 0)
            tensor.type = getattr(litert.schema.TensorType, dtype.upper())
            tensor.quantization = litert.schema.QuantizationParametersT()
            tensor.quantization.scale = [scale]
            tensor.quantization.zeroPoint = [zero_point]
    return packed(root)
