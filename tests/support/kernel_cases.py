"""Small graphs for each kernel. A case's name is its builtin's, and then how it is used.

A case takes the inputs that it names: images x and y, a positive image p, and an index i.
"""

import numpy as np

from litesmith import ops
from litesmith.ir import constant
from support.graphs import weights

SHAPE = (1, 4, 6, 8)
ONE = (1, 1)
MARGINS = [[0, 0], [1, 2], [2, 1], [0, 0]]
IS_EVEN = np.arange(8) % 2 == 0


def ints(*numbers):
    return constant(np.array(numbers, np.int32))


def rows(x):
    return ops.reshape(x, [4, 6, 8])


def dense(x, size=8, has_bias=True):
    # Rows of different magnitudes show a kernel that reads only the first scale.
    matrix = weights(40, size).array * np.linspace(0.3, 1, 40, dtype="f")[:, None]
    bias = weights(40) if has_bias else constant(np.zeros(40, "f"))
    return ops.FullyConnected()(x, constant(matrix), bias)


def wide(x):
    """With 48 channels, so that a layer has enough weights to be shrunk."""
    return ops.reshape(x, [1, 2, 2, 48])


def conv(x, depth=8, strides=ONE, dilations=ONE):
    return ops.Conv(strides, dilations, "same")(x, weights(32, 3, 3, depth), weights(32))


def depthwise(x, channels, dilations=ONE):
    op = ops.DepthwiseConv(ONE, dilations, "same")
    return op(x, weights(1, 5, 5, channels), weights(channels))


def transposed(x):
    op = ops.TransposedConv((2, 2), ONE, "same")
    return op(x, weights(16, 3, 3, 8), weights(16), ints(1, 8, 12, 16))


def pool(kind, x):
    return ops.Pool((2, 2), ONE, "same", kind, (3, 3))(x)


def at(i):
    return ints(0, 1, 1, 0) * i


def of_computed_sizes(x, i):
    """With two dynamic sizes, no RESHAPE to a constant shape can add or drop an axis."""
    return ops.StridedSlice((0, 3), (0, 1, 2, 3))(x, at(i), ints(*SHAPE), ints(1, 1, 1, 1))


def attention(x, mask):
    queries = dense(rows(x))
    scores = ops.MatMul(transpose_y=True)(queries, ops.tanh(queries)) / 6.3
    return ops.MatMul()(ops.Softmax()(mask(scores)), queries)


def is_visible(i):
    return ints(*range(6)) < i + 3


def binary_cases(name, op):
    return {
        name: lambda x, y: op(x, y * 2),
        f"{name}-constant_right": lambda x: op(x, weights(8)),
        f"{name}-constant_left": lambda x: op(weights(6, 1), x),
        f"{name}-scalar": lambda x: op(x, 0.3),
        f"{name}-broadcast": lambda x, y: op(ops.reshape(x, [24, 1, 8]), ops.reshape(y, [24, 8])),
    }


def reduction_cases(name, kind):
    return {
        name: lambda x: ops.reduce_axes(kind, x, [3]),
        f"{name}-spatial": lambda x: ops.reduce_axes(kind, x, [1, 2], True),
    }


WEIGHTED = {
    "CONV_2D": lambda x: conv(x),
    "CONV_2D-relu6": lambda x: ops.relu6(conv(x, strides=(2, 2))),
    "CONV_2D-dilated": lambda x: conv(x, dilations=(2, 2)),
    "CONV_2D-grouped": lambda x: conv(x, depth=4),
    "DEPTHWISE_CONV_2D": lambda x: depthwise(wide(x), 48),
    "DEPTHWISE_CONV_2D-multiplier": lambda x: ops.relu(depthwise(x, 48)),
    "DEPTHWISE_CONV_2D-dilated": lambda x: depthwise(x, 48, (2, 2)),
    "FULLY_CONNECTED": lambda x: dense(ops.reshape(x, [3, 64]), 64),
    "FULLY_CONNECTED-rank_3": lambda x: dense(ops.reshape(x, [1, 3, 64]), 64),
    "FULLY_CONNECTED-relu": lambda x: ops.relu(dense(ops.reshape(x, [3, 64]), 64)),
    "FULLY_CONNECTED-no_bias": lambda x: dense(ops.reshape(x, [3, 64]), 64, has_bias=False),
    "TRANSPOSE_CONV": lambda x: transposed(x),
    "TRANSPOSE_CONV-relu": lambda x: ops.relu(transposed(x)),
    "BATCH_MATMUL-constant_right": lambda x: ops.MatMul()(rows(x), weights(4, 8, 40)),
    "BATCH_MATMUL-constant_left": lambda x: ops.MatMul()(weights(4, 48, 6), rows(x)),
    "GATHER-table": lambda i: ops.Gather()(weights(40, 64), ints(3, 1, 30) + i),
}
CASES = {
    **WEIGHTED,
    **binary_cases("ADD", ops.add),
    **binary_cases("SUB", ops.sub),
    **binary_cases("MUL", ops.mul),
    **binary_cases("MAXIMUM", ops.maximum),
    **binary_cases("MINIMUM", ops.minimum),
    **binary_cases("SQUARED_DIFFERENCE", ops.squared_difference),
    **reduction_cases("MEAN", "mean"),
    **reduction_cases("SUM", "sum"),
    **reduction_cases("REDUCE_MAX", "max"),
    **reduction_cases("REDUCE_MIN", "min"),
    "ABS": lambda x: ops.absolute(x),
    "ADD-relu": lambda x, y: ops.relu(x + y),
    "ARG_MAX": lambda x: ops.ArgReduce("arg_max", 0, np.dtype("int32"))(
        ops.reshape(x, [2, 96]) * weights(96)
    ),
    "AVERAGE_POOL_2D": lambda x: pool("average_pool", x),
    "AVERAGE_POOL_2D-relu": lambda x: ops.relu(pool("average_pool", x)),
    "BATCH_MATMUL": lambda x, y: ops.MatMul()(x, ops.reshape(y, [1, 4, 8, 6])),
    "BATCH_MATMUL-transposed_left": lambda x, p: ops.MatMul(transpose_x=True)(x, p),
    "BATCH_MATMUL-transposed_right": lambda x, p: ops.MatMul(transpose_y=True)(p, x),
    "BATCH_MATMUL-broadcast": lambda x, y: ops.MatMul()(rows(x), ops.reshape(y, [2, 1, 8, 12])),
    "BATCH_TO_SPACE_ND": lambda x: ops.BatchToSpace((2, 2))(
        ops.reshape(x, [4, 2, 3, 8]), [[0, 1], [1, 0]]
    ),
    "BROADCAST_TO": lambda x: ops.broadcast_to(x, [3, 4, 6, 8]),
    "CONCATENATION": lambda x, p: ops.concat([x, p, weights(*SHAPE)], 3),
    "COS": lambda x: ops.cos(x),
    "DEPTH_TO_SPACE": lambda x: ops.DepthToSpace(2)(x),
    "DIV": lambda x, p: x / p,
    "DIV-small_divisor": lambda x, p: x / (ops.relu(p - 1.0) + 1e-3),
    "DIV-by_constant": lambda x: x / constant(np.linspace(-3, 4.1, 8, dtype="f")),
    "DIV-by_constant_relu": lambda x: ops.relu(x / 0.3),
    "DYNAMIC_UPDATE_SLICE": lambda x, p, i: ops.UpdateSlice()(
        x, ops.subscript(p, {1: ops.Span(0, 2)}), at(i)
    ),
    "ELU": lambda x: ops.elu(x),
    "EXP": lambda x: ops.exp(x),
    "FILL": lambda x: ops.broadcast_to(ops.subscript(x, {0: 0, 1: 0, 2: 0, 3: 1}), [3, 4]),
    "FLOOR": lambda p: ops.floor(p * 3.3),
    "GATHER": lambda x: ops.Gather(3)(x, ints(3, 1, 7, 0)),
    "GATHER_ND": lambda x: ops.GatherNd()(x, ints([0, 3], [0, 1])),
    "GELU": lambda x: ops.gelu(x),
    "GELU-tanh": lambda x: ops.gelu_tanh(x),
    "GREATER": lambda x, y: ops.tanh(x) > y,
    "HARD_SWISH": lambda x: ops.hard_swish(x),
    "L2_NORMALIZATION": lambda x: ops.L2Normalization()(x),
    "LEAKY_RELU": lambda x: ops.LeakyRelu(0.2)(x),
    "LEAKY_RELU-negative": lambda x: ops.LeakyRelu(-0.5)(x),
    "LOG": lambda p: ops.log(p),
    "LOGISTIC": lambda x: ops.sigmoid(x),
    "LOG_SOFTMAX": lambda x: ops.LogSoftmax()(x),
    "MAX_POOL_2D": lambda x: pool("max_pool", x),
    "MAX_POOL_2D-relu6": lambda x: ops.relu6(pool("max_pool", x * 4)),
    "MIRROR_PAD": lambda x: ops.MirrorPad("reflect")(x, MARGINS),
    "MUL-relu6": lambda x, y: ops.relu6(x * y),
    "NEG": lambda x: ops.neg(x),
    "PACK": lambda x, p: ops.stack([rows(x), rows(p)], 1),
    "PAD": lambda p: ops.Pad()(p, MARGINS, 0.0),
    "PADV2": lambda x: ops.Pad()(x, MARGINS, 3.0),
    "PRELU": lambda x: ops.prelu(x, weights(8)),
    "RELU": lambda x: ops.relu(x),
    "RELU6": lambda x: ops.relu6(ops.Reverse((1,))(x * 4)),
    "RELU6-narrow": lambda x: ops.relu6(x),
    "RELU_N1_TO_1": lambda x: ops.relu_n1_to_1(x),
    "RESHAPE": lambda x: rows(x),
    "RESIZE_BILINEAR": lambda x: ops.Resize("resize_bilinear", False, True)(x, ints(7, 9)),
    "RESIZE_NEAREST_NEIGHBOR": lambda x: ops.Resize("resize_nearest_neighbor")(x, ints(7, 9)),
    "REVERSE_V2": lambda x: ops.Reverse((2,))(x),
    "RSQRT": lambda p: ops.rsqrt(p + 0.01),
    "SELECT_V2": lambda x, p: ops.select(constant(IS_EVEN), x, p),
    "SELECT_V2-constant": lambda x, i: ops.select(ints(*range(8)) > i, x, -3.0),
    "SLICE": lambda x: ops.subscript(x, {1: ops.Span(1, 3)}),
    "SLICE-computed": lambda x, i: ops.Window()(x, at(i), ints(1, 2, 3, 8)),
    "SOFTMAX": lambda x: ops.Softmax()(x),
    "SOFTMAX-added_mask": lambda x, i: attention(
        x, lambda s: s + ops.select(is_visible(i), 0.0, -1e9)
    ),
    "SOFTMAX-constant_mask": lambda x: attention(
        x, lambda s: s + constant(np.triu(np.full((6, 6), -np.inf, "f"), 1))
    ),
    "SOFTMAX-cast_mask": lambda x, i: attention(
        x, lambda s: s + (1.0 - ops.cast(is_visible(i), np.dtype("f"))) * -1e4
    ),
    "SOFTMAX-select_mask": lambda x, i: attention(
        x, lambda s: ops.select(is_visible(i), s, -np.inf)
    ),
    "SPACE_TO_BATCH_ND": lambda p: ops.SpaceToBatch((2, 2))(p, [[1, 1], [0, 2]]),
    "SPACE_TO_DEPTH": lambda x: ops.SpaceToDepth(2)(x),
    "SPLIT": lambda x: ops.split(x, 3, 2),
    "SPLIT_V": lambda x: ops.SplitSizes(3, (3, 4, 1)).results(x),
    "SQRT": lambda p: ops.sqrt(p),
    "SQUARE": lambda x: ops.square(x),
    "STRIDED_SLICE": lambda x: ops.subscript(x, {1: 2, 2: ops.Span(None, None, -2)}),
    "STRIDED_SLICE-computed": lambda x, i: ops.StridedSlice()(
        x, at(i), ints(*SHAPE), ints(1, 1, 2, 1)
    ),
    "EXPAND_DIMS": lambda x, i: ops.expand_dims(of_computed_sizes(x, i), 1),
    "SQUEEZE": lambda x, i: ops.squeeze(of_computed_sizes(x, i), 0),
    "ADD-rank_5": lambda x, y: ops.reshape(x, [2, 2, 2, 3, 8]) + ops.reshape(y, [2, 2, 2, 3, 8]),
    "CONCATENATION-rank_5": lambda x, p: ops.concat(
        [ops.reshape(x, [2, 2, 2, 3, 8]), ops.reshape(p, [2, 2, 2, 3, 8])], 2
    ),
    "MIRROR_PAD-symmetric": lambda x: ops.MirrorPad("symmetric")(x, MARGINS),
    "MEAN-channels": lambda p: ops.reduce_axes("mean", p, [3], True),
    "PAD-channels": lambda x: ops.Pad()(x, [[0, 0], [0, 0], [0, 0], [1, 2]], 0.0),
    "PADV2-infinite": lambda x: pool(
        "max_pool", ops.Pad()(x, [[0, 0], [1, 1], [1, 1], [0, 0]], -np.inf)
    ),
    "RESIZE_BILINEAR-corners": lambda x: ops.Resize("resize_bilinear", True)(x, ints(7, 9)),
    "RESIZE_BILINEAR-doubled": lambda x: ops.Resize("resize_bilinear")(x, ints(8, 12)),
    "RESIZE_NEAREST_NEIGHBOR-centers": lambda x: ops.Resize("resize_nearest_neighbor", False, True)(
        x, ints(7, 9)
    ),
    "RSQRT-norm": lambda x: x * ops.rsqrt(ops.reduce_axes("mean", ops.square(x), [3], True) + 1e-5),
    "SQRT-small": lambda x: ops.sqrt(ops.relu(x) + 1e-4),
    "PACK-rank_5": lambda x, p: ops.stack([x, p], 2),
    "LOG-small": lambda x: ops.log(ops.relu(x) + 1e-4),
    "MUL-large": lambda x, y: (x * 3000) * ops.tanh(y),
    "ADD-small": lambda x, y: x * 1e-4 + y * 30,
    "SUB-close": lambda x, y: ops.absolute(x * 200) - ops.absolute(y * 300),
    "LOGISTIC-narrow": lambda x: ops.sigmoid(x * 0.01),
    "SOFTMAX-narrow": lambda x: ops.Softmax()(x * 0.001),
    "HARD_SWISH-wide": lambda x: ops.hard_swish(x * 100),
    "FULLY_CONNECTED-computed": lambda x, y: ops.FullyConnected()(
        ops.reshape(x, [24, 8]), ops.reshape(y, [24, 8]), weights(24)
    ),
    "CONV_2D-computed": lambda x, y: ops.Conv(ONE, ONE, "same")(
        x, ops.reshape(y, [6, 2, 2, 8]), weights(6)
    ),
    "TANH": lambda x: ops.tanh(x),
    "TILE": lambda x: ops.Tile()(x, ints(1, 2, 1, 2)),
    "TRANSPOSE": lambda x: ops.transpose(x, [0, 3, 2, 1]),
    "UNPACK": lambda x: ops.unstack(x, 1),
}
