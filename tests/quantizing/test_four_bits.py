"""Four-bit dense weights: how well they are rounded, and what LiteRT makes of them."""

import io

import numpy as np
import pytest
from support import litert
from support.graphs import build, run

import litesmith
from litesmith import ops
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model, constant
from litesmith.ir.constants import BlockQuantized
from litesmith.program import build_program
from litesmith.quantize.four_bits import four_bit_weights

DENSE = ops.Quantized(ops.FullyConnected())
both_layouts = pytest.mark.parametrize("in_blocks", [True, False])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def exact_inputs(*shape):
    """Inputs that lose nothing when a kernel quantizes them, with or without a zero point."""
    x = np.random.default_rng(1).integers(-127, 128, shape).astype(np.float32)
    x[..., 0] = 127
    x[..., -1] = -127
    return x


def correlated(count, width, seed):
    return normal(count, 12, seed=seed) @ normal(12, width, seed=9) + normal(count, width) / 4


def dequantized(weights):
    if isinstance(weights, BlockQuantized):
        scales = weights.scales.array.astype(np.float32).repeat(weights.block_size, axis=1)
    else:
        scales = np.array(weights.type.quantization.scales, np.float32)[:, None]
    return weights.array * scales


def rounded(matrix, gram=None, in_blocks=True):
    return dequantized(four_bit_weights(constant(matrix), gram, in_blocks))


def written(function, shape):
    file = io.BytesIO()
    write(build_program(Model({"serving_default": build(function, shape)})), file)
    return file.getvalue()


def check_on_litert(matrix, in_blocks, batch=(3,), has_bias=False, op=DENSE, bounds=None):
    weights = four_bit_weights(constant(matrix), None, in_blocks)
    assert weights.type.quantization
    bias = 100 * normal(len(matrix)) if has_bias else np.zeros(len(matrix), np.float32)
    x = exact_inputs(*batch, matrix.shape[1])
    model = written(lambda x: op(x, weights, constant(bias)), x.shape)
    expected = x @ dequantized(weights).T + bias
    for kernels in litert.KERNEL_SETS:
        (actual,) = run(model, [x], kernels)
        litert.assert_same(actual, expected.clip(*bounds) if bounds else expected, 0.012)
    return model


@both_layouts
@pytest.mark.parametrize(("batch", "has_bias"), [((1,), False), ((5,), True), ((2, 3), True)])
@pytest.mark.parametrize(
    "shape", [(16, 64), (7, 96), (4, 32), (3, 64), (1, 32), (7, 33), (7, 50), (9, 2), (33, 320)]
)
def test_litert_computes_with_the_dequantized_weights(shape, batch, has_bias, in_blocks):
    check_on_litert(normal(*shape), in_blocks, batch, has_bias)


@both_layouts
@pytest.mark.parametrize("is_outermost", [True, False])
def test_a_fused_relu(in_blocks, is_outermost):
    if is_outermost:
        op = ops.Activated(DENSE, ops.relu)
    else:
        op = ops.Quantized(ops.Activated(ops.FullyConnected(), ops.relu))
    check_on_litert(normal(8, 64), in_blocks, has_bias=True, op=op, bounds=(0, None))


@both_layouts
@pytest.mark.parametrize("factor", [0, 1e-5, 1, 1e5])
def test_zero_tiny_and_huge_weights(factor, in_blocks):
    matrix = normal(8, 64) * np.float32(factor)
    matrix[0] = 0
    matrix[1, :32] = 0
    matrix[2] *= 1e-30
    check_on_litert(matrix, in_blocks)
    x = correlated(99, 64, 1)
    for gram in (None, x.T @ x):
        result = rounded(matrix, gram, in_blocks)
        assert not result[0].any()
        assert np.linalg.norm(result - matrix) <= 0.25 * np.linalg.norm(matrix)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e6, 1e-9])
def test_weights_that_no_scale_fits(value):
    assert four_bit_weights(constant(np.full((4, 32), value, np.float32)), None) is None


def test_block_scales_survive_xnnpack():
    scales = four_bit_weights(constant(normal(8, 64)), None).scales.array
    assert scales.shape == (8, 2)
    assert not (scales.astype(np.float32).view(np.uint32) & 0xFFFF).any()


@both_layouts
def test_the_file_as_a_source(in_blocks, tmp_path):
    source = tmp_path / "in.tflite"
    source.write_bytes(check_on_litert(normal(8, 64), in_blocks, (2, 3), has_bias=True))
    assert [code.version for code in litert.unpacked(source).operatorCodes] == [12]
    litesmith.convert(source, tmp_path / "out.tflite")
    x = [normal(2, 3, 64)]
    for kernels in litert.KERNEL_SETS:
        litert.assert_same(run(tmp_path / "out.tflite", x, kernels), run(source, x, kernels), 0)


def test_origins_are_kept():
    weights = constant(normal(32, 64))
    assert four_bit_weights(weights, None).origins == weights.origins


@both_layouts
def test_the_search_beats_plain_rounding(in_blocks):
    matrix = normal(64, 256)
    blocks = matrix.reshape(-1, 32 if in_blocks else 256)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 7
    plain = np.linalg.norm(np.rint(blocks / scales) * scales - blocks)
    assert np.linalg.norm(rounded(matrix, None, in_blocks) - matrix) < 0.92 * plain


@pytest.mark.parametrize(("width", "in_blocks"), [(320, True), (320, False), (301, True)])
@pytest.mark.parametrize("samples", [60, 2000])
def test_feedback_beats_the_search_on_unseen_inputs(samples, width, in_blocks):
    matrix = normal(24, width, seed=5)
    seen = correlated(samples, width, 1)
    unseen = correlated(200, width, 2)
    seen[:, 3] = unseen[:, 3] = 0
    searched, fed_back = (
        np.linalg.norm(unseen @ (rounded(matrix, gram, in_blocks) - matrix).T)
        for gram in (None, seen.T @ seen)
    )
    assert fed_back < 0.5 * searched


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_gram_without_information_is_ignored(value):
    matrix = normal(8, 64)
    gram = np.full((64, 64), value, np.float32)
    np.testing.assert_array_equal(rounded(matrix, gram), rounded(matrix))
