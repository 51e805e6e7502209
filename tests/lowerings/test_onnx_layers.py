"""Small ONNX graphs of layers, shapes, quantized operators, sequences and control flow."""

import numpy as np
import pytest
from support.onnx_cases import check_graph, graph
from support.onnx_models import ints, numbers

X = numbers(3, 4, 5)
IMAGE = numbers(2, 4, 5, 6)
TOKENS = numbers(2, 5, 8)


def levels(*shape):
    """Below 128, since ONNX Runtime's products of larger ones saturate on some processors."""
    return (np.abs(numbers(*shape)) * 127).astype(np.uint8)


SCALES = {"fine": np.float32(2**-7), "coarse": np.float32(2**-5), "zero": np.uint8(60)}
SHAPES = [
    graph("y0 = Identity (x)", X),
    graph("y0 = Shape <start = -3, end = 2> (x)  y1 = Size (x)", X),
    graph("y0 = Transpose (x)  y1 = Transpose <perm = [1, 2, 0]> (x)", X),
    graph("y0 = Unsqueeze (x, c)  y1 = Squeeze (y0, d)", X, c=ints(-1, 1), d=ints(1)),
    graph("y0 = Concat <axis = -2> (x, c, x)", X, c=numbers(3, 2, 5)),
    graph("y0 = Tile (x, c)", X, c=ints(2, 1, 3)),
    graph("y0 = CenterCropPad <axes = [1, 2]> (x, c)", X, c=ints(7, 2)),
    graph("y0 = Compress <axis = 1> (x, c)", X, c=np.array([True, False, True])),
    graph("y0 = OneHot <axis = 1> (x, c, d)", ints([0, -1], [2, 7]), c=ints(4), d=numbers(2)),
    graph("y0 = ReverseSequence <batch_axis = 0, time_axis = 1> (x, c)", X, c=ints(4, 1, 3)),
    graph("y0 = Scatter <axis = 1> (x, c, d)", X[0], 10, c=ints([4, 0], [1, 2]), d=numbers(2, 2)),
    graph(
        'y0 = TensorScatter <mode = "circular"> (x, c, d)',
        X,
        24,
        c=numbers(3, 2, 5),
        d=ints(0, 3, 1),
    ),
    graph("c = Constant <value_floats = [1.5, -2.0]> ()  y0 = Mul (x, c)", numbers(3, 2)),
    graph("s = Shape (x)  y0 = ConstantOfShape <value = int32[1] {7}> (s)", X),
    graph("n = Size (x)  y0 = Range (n, c, d)", X, c=np.int64(3), d=np.int64(-7)),
    graph("y0 = EyeLike <k = 1> (x)", X[0]),
    *(
        graph(f"w = {op}Window <periodic = {periodic}> (c)  y0 = Add (x, w)", X, c=np.int64(5))
        for op in ("Blackman", "Hamming", "Hann")
        for periodic in (0, 1)
    ),
    graph("w = HammingWindow (c)  y0 = Add (x, w)", X, 29, by_reference=True, c=np.int64(5)),
]
LAYERS = [
    graph("y0 = Det (x)", numbers(2, 4, 4)),
    graph("y0 = GlobalAveragePool (x)  y1 = GlobalLpPool <p = 3> (x)", IMAGE),
    graph(
        """p, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y0 = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, i)""",
        numbers(2, 3, 4, 6),
    ),
    graph("y0 = LpNormalization (x)  y1 = LpNormalization <p = 1, axis = 1> (x)", X),
    graph("y0 = MeanVarianceNormalization (x)", IMAGE),
    graph("y0 = RMSNormalization <axis = 1, epsilon = 0.1> (x, c)", X, 23, c=numbers(4, 5)),
    graph("y0 = AffineGrid (x, c)", numbers(2, 2, 3), c=ints(2, 1, 4, 5)),
    graph(
        "y0 = DeformConv (x, w, offsets, b)",
        IMAGE,
        by_reference=True,
        w=numbers(3, 4, 2, 2),
        offsets=numbers(2, 8, 4, 5) * 2,
        b=numbers(3),
    ),
    graph(
        """y0 = RotaryEmbedding <num_heads = 2> (x, cos, sin, positions)
        y1 = RotaryEmbedding <num_heads = 2, interleaved = 1> (x, cos, sin, positions)""",
        TOKENS,
        23,
        cos=np.cos(numbers(7, 2) * 3),
        sin=np.sin(numbers(7, 2) * 3),
        positions=ints([0, 1, 2, 3, 4], [6, 2, 2, 5, 0]),
    ),
    graph(
        'y0, y1 = CausalConvWithState <activation = "silu", dilation = 2> (x, w, b, past)',
        X,
        29,
        by_reference=True,
        w=numbers(4, 1, 3),
        b=numbers(4),
        past=numbers(3, 4, 4),
    ),
    graph(
        "y0, y1 = LinearAttention <q_num_heads = 2, kv_num_heads = 2> (x, k, v, past, decay, rate)",
        TOKENS,
        29,
        by_reference=True,
        k=numbers(2, 5, 8, seed=1),
        v=numbers(2, 5, 6),
        past=numbers(2, 2, 4, 3),
        decay=-np.abs(numbers(2, 5, 2)),
        rate=np.abs(numbers(2, 5, 2, seed=1)),
    ),
    graph(
        "y0 = GroupedMatMul (x, w, groups, b)",
        X[0],
        29,
        by_reference=True,
        w=numbers(3, 5, 6),
        groups=ints([0, 2], [1, 1], [2, 0], [2, 1]),
        b=numbers(3, 6),
    ),
]
QUANTIZED = [
    graph("y0 = QuantizeLinear (x, fine, zero)", X * 2, **SCALES),
    graph("y0 = DequantizeLinear (x, c, d)", levels(3, 4), c=numbers(4) + 2, d=levels(4)),
    graph("y0, y1, y2 = DynamicQuantizeLinear (x)", X),
    graph("y0 = MatMulInteger (x, w, zero, zero)", levels(3, 4), w=levels(4, 5), **SCALES),
    graph(
        "y0 = ConvInteger <pads = [1, 0, 0, 1]> (x, w, zero)",
        levels(2, 3, 4, 4),
        w=levels(2, 3, 2, 2),
        **SCALES,
    ),
    graph(
        "y0 = QLinearMatMul (x, fine, zero, w, fine, zero, coarse, zero)",
        levels(3, 4),
        w=levels(4, 5),
        **SCALES,
    ),
    graph(
        "y0 = QLinearConv (x, fine, zero, w, fine, zero, coarse, zero, b)",
        levels(2, 3, 4, 4),
        w=levels(2, 3, 2, 2),
        b=np.int32([900, -2000]),
        **SCALES,
    ),
]
CONTAINERS = [
    graph(
        """s = SplitToSequence <axis = 2> (x, two)
        t = SequenceErase (s, one)
        y0 = SequenceLength (t)
        y1 = SequenceAt (t, one)""",
        X,
        one=np.int64(1),
        two=np.int64(2),
    ),
    graph(
        """empty = SequenceEmpty ()
        s = SequenceInsert (empty, x)
        t = SequenceInsert (s, c, zero)
        y0 = ConcatFromSequence <axis = 1, new_axis = 1> (t)""",
        X,
        c=numbers(3, 4, 5, seed=1),
        zero=np.int64(0),
    ),
    graph(
        """s = SequenceConstruct (x, c)
        t = SequenceMap (s, x) <body = b (float[?,4,5] item, float[?,4,5] other)
            => (float[?,4,5] difference) { difference = Sub (other, item) }>
        y0 = ConcatFromSequence <axis = 0> (t)""",
        X,
        c=numbers(3, 4, 5, seed=1),
    ),
    graph("o = Optional (x)  y0 = OptionalHasElement (o)  y1 = OptionalGetElement (o)", X),
]
CONTROL_FLOW = [
    *(
        graph(
            """total = ReduceSum <keepdims = 0> (x)
            positive = Greater (total, zero)
            y0 = If (positive) <then_branch = t () => (float[?,4,5] a) { a = Sin (x) },
                                else_branch = e () => (float[?,4,5] b) { b = Cos (x) }>""",
            x,
            zero=np.float32(0),
        )
        for x in (X, -X)
    ),
    graph(
        """y0 = Loop (three, , x) <body = b (int64 i, bool c, float[?,4,5] old)
            => (bool again, float[?,4,5] new) { again = Identity (c)  new = Mul (old, x) }>""",
        X,
        three=np.int64(3),
    ),
    graph(
        """y0, y1 = Scan (c, x) <num_scan_inputs = 1, body = b (float[5] old, float[5] row)
            => (float[5] new, float[5] seen) { new = Add (old, row)  seen = Mul (old, row) }>""",
        X[0],
        c=numbers(5),
    ),
]
GRAPHS = [*SHAPES, *LAYERS, *QUANTIZED, *CONTAINERS, *CONTROL_FLOW]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", GRAPHS, ids=lambda case: case.label())
def test_graph(case, is_dynamic):
    check_graph(case, is_dynamic)
