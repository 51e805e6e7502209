"""ONNX Runtime's own quantized operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from support import litert
from support.microsoft_nodes import Fed, case, check_node, levels, model_and_feed
from support.onnx_models import check, converted, ints, numbers

import litesmith


def scales(*shape):
    return (numbers(*shape) + 2) / 200


def grid(scale, zero, dtype=np.uint8):
    return np.float32(scale), dtype(zero)


def in_blocks(bits, *more, rows=6, width=40, **attributes):
    blocks = -(-width // 16)
    operands = levels(rows, blocks, 2 * bits), scales(rows * blocks), *more
    sizes = {"K": width, "N": rows, "bits": bits, "block_size": 16}
    return case("MatMulNBits", Fed(numbers(2, 3, width), "bs"), *operands, **sizes, **attributes)


def lstm(directions, *columns, **attributes):
    weights = levels(directions, 8, 16), levels(directions, 4, 16)
    shape = (directions, *columns)
    grids = [scales(*shape) / 2, np.full(shape, 128, np.uint8)] * 2
    operands = REALS, *weights, numbers(directions, 32), None, None, None, None, *grids
    attributes = {"hidden_size": 4, "outputs": "yyy", "tolerance": 0.02, **attributes}
    return case("DynamicQuantizeLSTM", *operands, **attributes)


A = Fed(levels(2, 3, 5, 4), "b"), *grid(0.02, 120)
B = Fed(levels(2, 3, 5, 4, seed=1), "b"), *grid(0.03, 100)
SIGNED = Fed(levels(2, 3, 5, 4, dtype=np.int8), "b"), *grid(0.02, -5, np.int8)
Y = grid(0.04, 110)
CHANCES = grid(1 / 256, 0)
ROWS = Fed(levels(3, 8), "b"), *grid(0.02, 120)
SUMS = np.int32([900, -4000, 0, 77, 12000])
STEPS = Fed(levels(2, 3, 8), "bs")
REALS = Fed(numbers(2, 3, 8), "bs")
WORDS = Fed(np.int32([[1, 4, 2], [0, 3, 3]]), "bs")
KEPT = Fed(np.int32([[1, 1, 0], [1, 1, 1]]), "bs")
INDICES = Fed(ints([0, -1, 2], [3, 3, 1]), "bs")
NIBBLES = levels(5, 32) % 16
POOL = {"kernel_shape": [2, 3], "strides": [2, 2]}

NODES = [
    case("QuantizeLinear", REALS, *grid(0.01, 7, np.int8)),
    case("DequantizeLinear", STEPS, scales(8), levels(8), axis=2),
    case("DequantizeLinear", Fed(levels(2, 3, dtype=np.int16)), *grid(0.01, 7, np.int16)),
    case("QLinearAdd", *A, *B, *Y),
    case(
        "QLinearAdd",
        *SIGNED,
        levels(3, 1, 1, dtype=np.int8),
        *grid(0.01, 3, np.int8),
        *grid(0.04, -9, np.int8),
    ),
    case("QLinearMul", *A, *B, *Y),
    case("QLinearSigmoid", *A, *CHANCES),
    case("QLinearSigmoid", *SIGNED[:2], None, *grid(1 / 256, -128, np.int8)),
    case("QLinearLeakyRelu", *A, *Y, alpha=0.2),
    case("QLinearSoftmax", *A, *CHANCES, axis=1, opset=13),
    case("QLinearSoftmax", *A, *CHANCES, axis=2, opset=11),
    case("QLinearConcat", *Y, *A, *B, axis=-3),
    case("QLinearWhere", numbers(5, 4) > 0, *A, *B, *Y),
    case("QLinearGlobalAveragePool", *A, *grid(0.01, 100)),
    case("QLinearGlobalAveragePool", *A, *grid(0.01, 100), channels_last=1),
    case("QLinearAveragePool", *A, *Y, **POOL, pads=[1, 1, 0, 1], count_include_pad=1),
    case("QLinearAveragePool", *A, *Y, **POOL, ceil_mode=1, channels_last=1),
    case("QLinearAveragePool", *A, *Y, **POOL, ceil_mode=1, count_include_pad=1),
    case("QGemm", *ROWS, levels(5, 8), scales(5), levels(5), SUMS, *grid(0.1, 128), transB=1),
    case("QGemm", *ROWS, levels(8, 5), *grid(0.01, 125), SUMS, alpha=0.5),
    case("QGemm", *ROWS, levels(3, 5), *grid(0.01, 125), transA=1),
    case("MatMulIntegerToFloat", STEPS, levels(8, 5), Y[0], scales(5), Y[1], levels(5), numbers(5)),
    case("DynamicQuantizeMatMul", REALS, levels(8, 5), *Y, numbers(5), tolerance=0.03),
    case(
        "DynamicQuantizeMatMul", REALS, levels(8, 5, dtype=np.int8) // 2, scales(5), tolerance=0.03
    ),
    case(
        "QAttention",
        *(STEPS, levels(8, 24), numbers(24), np.float32(0.01), scales(24) / 2),
        *(KEPT, np.uint8(120), np.full(24, 125, np.uint8)),
        num_heads=2,
        unidirectional=1,
    ),
    case(
        "QEmbedLayerNormalization",
        *(WORDS, KEPT, levels(5, 8), levels(4, 8), levels(2, 8), levels(8), levels(8, seed=1)),
        *(KEPT, *scales(5), *levels(5)),
        outputs="yy",
    ),
    lstm(1),
    lstm(2, 16, direction="bidirectional"),
    in_blocks(4),
    in_blocks(4, levels(6 * 2), None, numbers(6)),
    in_blocks(4, numbers(6 * 3) + 7),
    in_blocks(4, width=16, accuracy_level=1),
    in_blocks(8),
    in_blocks(8, levels(6, 3)),
    in_blocks(2),
    case("GatherBlockQuantized", levels(5, 24), INDICES, scales(5, 3), block_size=16),
    case("GatherBlockQuantized", levels(5, 24), INDICES, scales(5, 3), levels(5, 2), block_size=16),
    case("GatherBlockQuantized", levels(5, 32), INDICES, scales(5, 2), block_size=16, bits=8),
    *(
        case("GatherBlockQuantized", NIBBLES.astype(dtype), INDICES, scales(5, 2), block_size=16)
        for dtype in (ml_dtypes.int4, ml_dtypes.uint4)
    ),
    # ONNX Runtime has no kernel for this, so it has a test of its own.
    case("QLinearReduceMean", *A, *grid(0.01, 100), axes=[2, -1], keepdims=1),
]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("op", "operands", "attributes"), NODES[:-1])
def test_node(op, operands, attributes, is_dynamic):
    check_node(op, operands, attributes, is_dynamic)


def test_a_mean_of_levels():
    model, feed = model_and_feed(*NODES[-1].values)
    expected = (feed["x0"].mean((2, 3), keepdims=True) - 120) * 2 + 100
    assert np.abs(litert.runner(converted(model))(**feed)["y0"] - expected).max() <= 1


def test_weights_of_four_bits_stay_so():
    model, _ = model_and_feed(*in_blocks(4, levels(256 * 8), rows=256, width=256).values)
    assert len(converted(model)) < 1.1 * model.ByteSize() + 2000


def test_the_weights_of_an_lstm_stay_integers():
    weights = levels(2, 64, 256, dtype=np.int8), levels(2, 64, 256, dtype=np.int8, seed=1)
    grids = [scales(2), np.zeros(2, np.int8)] * 2
    operands = Fed(numbers(5, 1, 64)), *weights, *[None] * 5, *grids
    node = case("DynamicQuantizeLSTM", *operands, hidden_size=64, direction="bidirectional")
    model, _ = model_and_feed(*node.values)
    assert len(converted(model)) < 1.5 * model.ByteSize()


def test_a_dynamic_product_is_one_kernel_or_else_exact():
    node = case("DynamicQuantizeMatMul", REALS, levels(8, 5, dtype=np.int8) // 2, scales(5))
    model, feed = model_and_feed(*node.values)
    assert litert.operators(converted(model)) == ["FULLY_CONNECTED"]
    check(model, feed, disable=["dynamic-kernels"])


def test_reordered_blocks_are_refused():
    model, _ = model_and_feed(*in_blocks(4, None, np.arange(40, dtype=np.int32) % 3).values)
    with pytest.raises(litesmith.ConversionError, match="reordered"):
        converted(model)
