"""Small graphs that probe the GPU accelerator: each kernel by type, axis and kind of operand.

A case is a function followed by its inputs, each a type or an array.
"""

from itertools import product

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, Type, constant
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64, Quantization
from litesmith.nn.functions import truncated_remainder
from litesmith.ops import Span
from support.graphs import tensor, weights

SHAPE = (2, 3, 4, 5)
ONE = (1, 1)
X = tensor(*SHAPE)
IMAGE = tensor(2, 7, 6, 4)
RANDOM = np.random.default_rng(0)
NONZERO = RANDOM.choice([-7, -3, -2, -1, 1, 2, 3, 5], SHAPE)
POSITIVE = RANDOM.uniform(0.5, 3, SHAPE).astype("f")
INDICES = np.array([1, 0, 1, 1, 0, 0], INT32)
LARGE = 1234567891


def fixed(shape, dtype=FLOAT32):
    numbers = np.random.default_rng(3).normal(0, 3, shape)
    return constant(numbers > 0 if dtype == BOOL else numbers.astype(dtype))


def cycled(*numbers):
    return np.resize(np.array(numbers, "f"), SHAPE)


def on_axis(axis, entry, others):
    return [entry if each == axis else others for each in range(len(SHAPE))]


def unary_cases():
    wide = cycled(0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 30, -30, 100, -100, 1e4, -1e4)
    names = """absolute neg sign square sin cos tanh floor ceil rint sigmoid relu relu6 relu_n1_to_1
    elu hard_swish gelu gelu_tanh"""
    for name in names.split():
        yield name, getattr(ops, name), wide
    for name in "exp log sqrt rsqrt".split():
        yield name, getattr(ops, name), POSITIVE[0, 0]
    for name in "absolute neg sign square relu".split():
        yield f"{name} of integers", getattr(ops, name), tensor(3, 5, dtype=INT32)
    for alpha in (-0.5, 0.2, 1.7):
        yield f"leaky {alpha}", ops.LeakyRelu(alpha), X
    for shape in [(5,), (1,), (1, 1, 5), (3, 4, 5), (1, 4, 1)]:
        yield f"prelu {shape}", lambda x, shape=shape: ops.prelu(x, fixed(shape)), X
    for exponent in (0, 3, -1, -2):
        yield f"power {exponent}", lambda x, n=exponent: ops.power(x, n), NONZERO.astype("f")
    yield "norm", lambda x: ops.rsqrt(x + 1e-5), POSITIVE
    yield "root", lambda x: ops.power(x, 1.5), cycled(0, 1, 2)
    yield "not", ops.logical_not, NONZERO > 0
    yield "is NaN", lambda x: ops.not_equal(x, x), cycled(np.nan, 1, np.inf)
    for old, new in product(["float32", "int32", "bool", "uint8"], repeat=2):
        if old != new:
            yield f"cast {old} {new}", ops.Cast(np.dtype(new)), abs(NONZERO - 1).astype(old)
    for dtype in ("int8", "uint8"):
        yield f"wrap to {dtype}", ops.Cast(np.dtype(dtype)), (NONZERO * 77).astype(INT32)
        yield f"add {dtype}", lambda x: x * x + x, (NONZERO[0] * 17).astype(dtype)


def binary_cases():
    names = """add sub mul div floor_div floor_mod maximum minimum squared_difference equal
    not_equal less less_equal greater greater_equal"""
    typed = [*product(names.split(), (FLOAT32, INT32)), ("power", FLOAT32), ("atan2", FLOAT32)]
    for name, dtype in typed:
        op = getattr(ops, name)
        y = NONZERO.astype(dtype)
        yield f"{name} {dtype}", op, y[:1, :, :1, :1] * 2, y
        yield f"{name} {dtype} of a scalar", lambda y, op=op: op(3, y), y
        yield f"{name} {dtype} by a constant", lambda x, op=op, y=y: op(x, constant(y[0])), y[1] * 3
    for op, dtype in [(ops.sub, FLOAT32), (ops.sub, INT32), (ops.logical_and, BOOL)]:
        whole = tensor(*SHAPE, dtype=dtype)
        name = f"{op.name} {dtype}"
        for shape in [(), (5,), (4, 1), (2, 1, 1, 5), (3, 4, 5)]:
            k = fixed(shape, dtype)
            yield f"{name} right {shape}", lambda x, op=op, k=k: op(x, k), whole
            yield f"{name} left {shape}", lambda x, op=op, k=k: op(k, x), whole
            grown = lambda x, op=op, k=fixed(SHAPE, dtype): op(x, k)  # noqa: B008, E731
            yield f"{name} grown {shape}", grown, tensor(*shape, dtype=dtype)
        yield f"{name} with itself", lambda x, op=op: op(x, x), whole
    yield "or", ops.logical_or, NONZERO > 0, NONZERO[0] > 1
    flipped = lambda x: ops.bitwise_xor(ops.cast(x, INT32), 1)  # noqa: E731
    yield "xor of a mask", flipped, NONZERO > 0
    yield "shift", ops.right_shift, (NONZERO * 99).astype(INT32), abs(NONZERO).astype(INT32)
    yield "powers of zero", ops.power, cycled(0, 1, 2, -2, 0), cycled(0, 1, 2, 3)
    dividends = cycled(0, 3, -3, 7.5, -7.5, np.inf, np.nan)
    divisors = cycled(np.inf, -np.inf, 2, -2, 0, np.nan)
    yield "remainders of infinities", ops.floor_mod, dividends, divisors
    yield "remainder by infinity", lambda x: x % np.inf, dividends
    yield "truncated remainders", truncated_remainder, dividends, divisors
    yield "large remainders", ops.floor_mod, (NONZERO + LARGE).astype(INT32), NONZERO.astype(INT32)
    yield "angles on the axes", ops.atan2, cycled(0, 1, 2, -2, 0), cycled(0, 1, -2, 3)
    yield "large scalar", lambda x: x + LARGE, (NONZERO - LARGE).astype(INT32)


def movement_cases():
    for dtype in (FLOAT32, INT32, BOOL):
        x = tensor(*SHAPE, dtype=dtype)
        k = fixed(SHAPE, dtype)
        flags = NONZERO > 0
        three = constant(3, dtype)
        by_axis = {
            "join": lambda x, a, k=k: ops.concat([x, k, x], a),
            "swap parts": lambda x, a: ops.concat(
                ops.SplitSizes(a, (1, SHAPE[a] - 1)).results(x)[::-1], a
            ),
            "reverse": lambda x, a: ops.Reverse((a,))(x),
            "step": lambda x, a: ops.take(x, a, Span(None, None, 2 if a % 2 else -2)),
            "tile": lambda x, a: ops.Tile()(x, on_axis(a, 2, 1)),
            "pad": lambda x, a, k=three: ops.Pad()(x, on_axis(a, [1, 2], [0, 0]), k),
            "mirror": lambda x, a: ops.MirrorPad("reflect")(x, on_axis(a, [1, 1], [0, 0])),
        }
        for (name, function), axis in product(by_axis.items(), (0, 1, 3)):
            yield f"{name} {dtype} {axis}", lambda x, f=function, a=axis: f(x, a), x
        yield f"gather {dtype}", ops.Gather(3), x, INDICES
        yield f"table {dtype}", lambda i, k=k: ops.Gather(1)(k, i), INDICES
        yield f"select {dtype}", ops.select, flags[0], x, tensor(4, 1, dtype=dtype)
        yield f"select scalar {dtype}", lambda c, x, k=three: ops.select(c, x, k), flags, x
        yield f"transpose {dtype}", ops.Transpose((3, 0, 2, 1)), x
        yield f"scalar {dtype}", lambda x: ops.take(x, 0, 2), tensor(4, dtype=dtype)
        block = tensor(1, 2, 2, 3, dtype=dtype)
        yield f"update {dtype}", ops.UpdateSlice(), x, block, np.array([5, -1, 1, 4], INT32)
    rows = tensor(3, 4, 5)
    pairs = np.array([[1, 2], [0, 3], [1, 2]], INT32)
    yield "zeros", lambda x: ops.Pad()(x, [[1, 0], [0, 2], [1, 1]], 0.0), rows
    yield "infinite border", lambda x: ops.Pad()(x, [[0, 0], [1, 1], [0, 0]], -np.inf), rows
    yield "symmetric", lambda x: ops.MirrorPad("symmetric")(x, [[1, 0], [0, 2], [2, 1]]), rows
    yield "stack", lambda x: ops.stack(ops.unstack(x, 1)[::-1], 2), rows
    yield "broadcast", lambda x: ops.broadcast_to(x, SHAPE), tensor(3, 1, 5)
    yield "constant update", lambda x: ops.UpdateSlice()(x, weights(2, 2, 2), [1, 1, 1]), rows
    yield "window", lambda x, i: ops.Window()(x, i, [1, 2, 2]), rows, np.ones(3, INT32)
    yield "embedding", lambda i: ops.Gather()(weights(9, 6), i), pairs.astype(INT64)
    yield "gather in batches", ops.Gather(2, 1), rows, pairs
    yield "gather by coordinates", ops.GatherNd(), rows, pairs
    yield "scatter", lambda i, x: ops.ScatterNd()(i, x, [2, 4, 5]), pairs, tensor(3, 5)
    yield "one hot", lambda i: ops.OneHot(1)(i, 3, 2.0, -1.0), pairs
    for kind in ("segment_sum", "segment_max"):
        yield kind, lambda x, i, kind=kind: ops.SegmentReduce(kind)(x, i, 2), rows, INDICES[:3]
    yield "depth to space", ops.DepthToSpace(2), tensor(2, 3, 3, 12)
    yield "space to depth", ops.SpaceToDepth(2), tensor(2, 4, 6, 3)
    yield "space to batch", lambda x: ops.SpaceToBatch((2, 2))(x, [[1, 0], [0, 2]]), IMAGE


def reduction_cases():
    for kind, axes in product(["sum", "mean", "max", "min", "prod"], [(0,), (3,), (1, 2)]):
        yield f"{kind} {axes}", ops.Reduce(kind, axes), X
    for kind in ("sum", "mean", "max"):
        yield f"{kind} of integers", ops.Reduce(kind, (1,)), (NONZERO * 7).astype(INT32)
    for kind in ("any", "all"):
        yield kind, ops.Reduce(kind, (3,)), NONZERO > -3
    for dtype, exclusive, reverse in product((FLOAT32, INT32), (False, True), (False, True)):
        op = ops.Cumsum(int(reverse), exclusive, reverse)
        yield f"cumsum {dtype} {exclusive} {reverse}", op, tensor(6, 5, dtype=dtype)
    ties = RANDOM.integers(0, 30, (3, 5001)).astype("f")
    yield "first of equal maxima", ops.ArgReduce("arg_max", 1, INT64), ties
    yield "low maxima", ops.ArgReduce("arg_max", 3), (NONZERO * 100 - 1e6).astype("f")
    yield "least", ops.ArgReduce("arg_min", 1), X
    for count in (5, 17, 100):
        yield f"top of {count}", lambda x: ops.TopK().results(x, 4), ties[:, :count]
    yield "softmax of a vector", ops.Softmax(), tensor(9)
    yield (
        "masked softmax",
        ops.Softmax(),
        np.where(np.arange(9) < 5, -np.inf, ties[:, :9] / 9)[:2].astype("f"),
    )
    yield "log softmax", ops.LogSoftmax(), X
    yield "unit length", ops.L2Normalization(), X
    yield "local response", ops.LocalResponseNormalization(1, 2.0, 0.3, 0.75), X


def layer_cases():
    for flip_x, flip_y in product((False, True), repeat=2):
        op = ops.MatMul(flip_x, flip_y)
        yield f"matmul {flip_x} {flip_y}", op, tensor(2, 3, 5, 5), tensor(2, 3, 5, 5)
    for left, right in [((2, 3), ()), ((2, 3), (2, 1)), ((), (3,)), ((2, 3), (3,))]:
        yield f"matmul {left} {right}", ops.matmul, tensor(*left, 6, 5), tensor(*right, 5, 7)
    yield "constant left", lambda x: ops.matmul(weights(6, 4), x), X
    yield "gram", lambda x: ops.MatMul(transpose_y=True)(x, x), X
    yield "computed dense", ops.FullyConnected(), X, tensor(7, 5), tensor(7)
    filters = {
        "conv": (ops.Conv((2, 1), ONE, "same"), (6, 3, 2, 4)),
        "dilated": (ops.Conv(ONE, (2, 2), "valid"), (6, 3, 2, 4)),
        "grouped": (ops.Conv(ONE, ONE, "same"), (6, 3, 3, 2)),
        "depthwise": (ops.DepthwiseConv((2, 2), ONE, "same"), (1, 3, 3, 4)),
        "multiplier": (ops.DepthwiseConv(ONE, (2, 1), "same"), (1, 3, 2, 12)),
        "pointwise multiplier": (ops.DepthwiseConv(ONE, ONE, "same"), (1, 1, 1, 8)),
    }
    for name, (op, shape) in filters.items():
        yield name, lambda x, op=op, shape=shape: op.without_bias(x, weights(*shape)), IMAGE
        yield f"computed {name}", op.without_bias, IMAGE, tensor(*shape)
    for window, stride, spare in product((2, 3, 4, 5), (2, 3), (0, 1)):
        op = ops.TransposedConv((stride, stride), ONE, "same")
        rest = weights(3, window, window, 4), weights(3), [2, 7 * stride - spare, 6 * stride, 3]
        function = lambda x, op=op, rest=rest: ops.relu(op(x, *rest))  # noqa: E731
        yield f"transposed {window} {stride} {spare}", function, IMAGE
    for padding, sizes in [("same", (13, 18)), ("valid", (16, 17))]:
        op = ops.TransposedConv((2, 3), ONE, padding)
        function = lambda x, w, op=op, s=sizes: op(x, w, weights(3), [2, *s, 3])  # noqa: E731
        yield f"computed transposed {padding}", function, IMAGE, tensor(3, 3, 2, 4)
    for kind, filler in [("max_pool", 0.0), ("max_pool", -np.inf), ("average_pool", 0.0)]:
        pool = ops.Pool((2, 1), ONE, "valid", kind, (3, 3))
        # A max pool straight on an input would not use the kernel.
        function = lambda x, pool=pool, f=filler: pool(framed(ops.tanh(x), f))  # noqa: E731
        yield f"{kind} after {filler}", function, IMAGE
    for kind, form in product(["bilinear", "nearest_neighbor"], [(), (True,), (False, True)]):
        op = ops.Resize(f"resize_{kind}", *form)
        yield f"{kind} {form}", lambda x, op=op: op(x, [10, 4]), IMAGE


def framed(x, filler):
    return ops.Pad()(x, [[0, 0], [1, 1], [0, 2], [0, 0]], filler)


def dense(x):
    return ops.FullyConnected()(x, weights(3, x.shape[-1]), weights(3))


def merging_cases():
    """Operators that are right alone, but not side by side."""
    grouped = lambda x: ops.Conv(ONE, ONE, "valid").without_bias(x, weights(8, 3, 3, 4))  # noqa: E731
    deepened = lambda x: ops.Pad()(x, [[0, 0], [0, 0], [0, 0], [0, 4]], 0.0)  # noqa: E731
    yield "two pads and a layer", lambda x: dense(framed(framed(x, 1.0), 0.0)), IMAGE
    yield "scale and groups", lambda x: grouped(x * weights(8)), tensor(1, 5, 5, 8)
    yield "pad and broadcast", lambda x, y: deepened(x) + y, IMAGE, tensor(2, 1, 1, 8)
    lowered = lambda x: ops.tanh(x) - 5.0  # noqa: E731
    joined = lambda x: ops.concat([constant(np.zeros((2, 7, 6, 4), FLOAT32)), lowered(x)], 1)  # noqa: E731
    for kind in ("max_pool", "average_pool"):
        pool = ops.Pool(ONE, ONE, "valid", kind, (8, 2))
        yield f"joined zeros and {kind}", lambda x, pool=pool: pool(joined(x)), IMAGE
    doubled = lambda x: ops.concat([x, constant(np.zeros((2, 7, 6, 4), FLOAT32))], 3)  # noqa: E731
    yield "joined zeros and broadcast", lambda x, y: doubled(x) + y, IMAGE, tensor(2, 1, 1, 8)
    for kind, sign in [("max", -1), ("min", 1)]:
        extreme = lambda x, y, kind=kind: ops.Reduce(kind, (1, 2), True)(x + y)  # noqa: E731
        yield f"sum and {kind}", extreme, sign * POSITIVE, cycled(5)
    yield "output in use", lambda x: [x + 4.0, abs(dense(x + 4.0))], X
    yield "output twice", lambda x: [ops.tanh(x), ops.tanh(x), x], X
    yield "log and layer", lambda x: dense(ops.log(x)), POSITIVE
    yield "quotient and sum", lambda x: ops.Reduce("sum", (3,))(x / (x * x + x)), POSITIVE
    low_scores = lambda x, y: ops.matmul(ops.Softmax()(ops.tanh(x) - 200.0), y)  # noqa: E731
    yield "low scores", low_scores, X, tensor(2, 3, 5, 3)


def dequantized(*shape, axis=None):
    """Weights with a scale for each place along the axis, or with one scale and a zero point."""
    levels = np.random.default_rng(1).integers(-100, 100, shape, np.int8)
    if axis is None:
        quantization = Quantization((1 / 64,), (7,), 0)
    else:
        scales = tuple((1 + place) / 64 for place in range(shape[axis]))
        quantization = Quantization(scales, (0,) * len(scales), axis)
    stored = Constant(Type(levels.dtype, shape, quantization), lambda: levels)
    return ops.Dequantize(quantization)(stored)


def integer_weight_cases():
    """Float layers that read integer weights, as in a model with only its weights quantized."""
    conv = ops.Conv(ONE, ONE, "same")
    depthwise = ops.DepthwiseConv(ONE, ONE, "same")
    transposed = ops.TransposedConv((2, 2), ONE, "valid")
    readers = {  # each with the shape of its weights, and the axis of their scales
        "dense": (lambda x, w: ops.relu(ops.FullyConnected()(x, w, weights(6))), (6, 4), 0),
        "conv": (conv.without_bias, (6, 3, 3, 4), 0),
        "groups": (conv.without_bias, (6, 1, 1, 2), 0),
        "depthwise": (depthwise.without_bias, (1, 3, 3, 4), 3),
        "multiplier": (depthwise.without_bias, (1, 3, 3, 8), 3),
        "transposed": (lambda x, w: transposed.without_bias(x, w, [2, 14, 12, 3]), (3, 2, 2, 4), 0),
        "bias": (lambda x, b: conv(x, weights(6, 3, 3, 4), b), (6,), 0),
        "difference": (ops.sub, (4,), 0),
        "slopes": (ops.prelu, (4,), 0),
    }
    for name, (reader, shape, channels) in readers.items():
        for axis in (None, channels):
            function = lambda x, f=reader, s=shape, a=axis: f(x, dequantized(*s, axis=a))  # noqa: E731
            yield f"integer {name} {axis}", function, IMAGE
    yield "integer table", lambda i: ops.Gather()(dequantized(9, 6, axis=0), i), INDICES


FAMILIES = {
    family.__name__: {name: case for name, *case in family()}
    for family in (
        unary_cases,
        binary_cases,
        movement_cases,
        reduction_cases,
        layer_cases,
        merging_cases,
        integer_weight_cases,
    )
}
