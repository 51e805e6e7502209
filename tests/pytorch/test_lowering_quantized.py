"""PT2E's quantization operators, and fake quantization."""

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from support import litert
from support.torch_programs import exported, floats, saved, tests_of

import litesmith

aten = torch.ops.aten
pt2e = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)
SCALES = torch.tensor([0.01, 0.02, 0.03, 0.04])
ZEROS = torch.tensor([0, 3, -2, 1])


def fixed(x):
    narrow = (0.02, 60, 0, 127, torch.uint8)
    by_channel = (SCALES, ZEROS, 1, *INT8)
    by_group = (SCALES.view(2, 2), ZEROS.view(2, 2), -8, 7, torch.int8, 2)
    groups = pt2e.quantize_per_channel_group(x[:2] * 0.1, *by_group)
    return [
        levels := pt2e.quantize_per_tensor(x, *narrow),
        pt2e.dequantize_per_tensor(levels, *narrow),
        pt2e.dequantize_per_channel(pt2e.quantize_per_channel(x, *by_channel), *by_channel),
        pt2e.dequantize_per_channel_group(groups, *by_group, torch.float32),
    ]


def dynamic(x):
    results = []
    for choose in (pt2e.choose_qparams, pt2e.choose_qparams_symmetric):
        found = (*choose.tensor(x, -128, 127, 1e-7, torch.int8), *INT8)
        levels = pt2e.quantize_per_tensor.tensor(x * 0.9, *found)
        results.append(pt2e.dequantize_per_tensor.tensor(levels, *found))
    for choose in (
        pt2e.choose_qparams_per_token,
        pt2e.choose_qparams_per_token_asymmetric,
        pt2e._choose_qparams_per_token_asymmetric_impl,
    ):
        found = (*choose(x, torch.int8), *INT8)
        levels = pt2e.quantize_per_token(x * 0.9, *found)
        results.append(pt2e.dequantize_per_token(levels, *found, torch.float32))
    return results


def fake(x):
    zeros = ZEROS.int()
    one = (SCALES[:1], zeros[:1])
    return [
        torch.fake_quantize_per_tensor_affine(x, 0.01, 100, 0, 255),
        torch.fake_quantize_per_tensor_affine(x, *one, -1000, 1000),
        torch.fake_quantize_per_channel_affine(x, SCALES, zeros, 1, -8, 7),
        pt2e.fake_quant_per_channel(x, SCALES, zeros, 1, -128, 127),
        aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 0, -8, 7)[0],
        aten.fake_quantize_per_channel_affine_cachemask(x, SCALES, zeros, 1, -128, 127)[0],
        aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(x, *one, ZEROS[3:], -8, 7)[
            0
        ],
    ]


def of_pt2e(names):
    return " ".join(f"quantized_decomposed.{name}" for name in names.split())


CASES = {
    of_pt2e("""quantize_per_tensor dequantize_per_tensor quantize_per_channel dequantize_per_channel
    quantize_per_channel_group dequantize_per_channel_group"""): (fixed, floats(5, 4)),
    of_pt2e("""choose_qparams choose_qparams_symmetric choose_qparams_per_token quantize_per_token
    choose_qparams_per_token_asymmetric _choose_qparams_per_token_asymmetric_impl
    dequantize_per_token"""): (dynamic, floats(5, 4), {"other": (floats(3, 4),)}),
    """fake_quantize_per_tensor_affine fake_quantize_per_channel_affine
    quantized_decomposed.fake_quant_per_channel fake_quantize_per_tensor_affine_cachemask
    fake_quantize_per_channel_affine_cachemask
    _fake_quantize_per_tensor_affine_cachemask_tensor_qparams""": (fake, floats(5, 4)),
}
test_lowerings = tests_of(CASES)

FILTERS = floats(4, 3, 3, 3) * 0.5
MATRIX = floats(4, 36) * 0.3
BIAS = floats(4)
BY_CHANNEL = (SCALES, ZEROS * 0, 0, -127, 127, torch.int8)
LEVELS = {x: pt2e.quantize_per_channel(x, *BY_CHANNEL) for x in (FILTERS, MATRIX)}
LAST_SCALE = 0.2


def converted_pair(x, scale, zero):
    levels = pt2e.quantize_per_tensor(x, scale, zero, *INT8)
    return pt2e.dequantize_per_tensor(levels, scale, zero, *INT8)


def converted_weights(x):
    return pt2e.dequantize_per_channel(LEVELS[x], *BY_CHANNEL)


def trained_pair(x, scale, zero):
    return torch.fake_quantize_per_tensor_affine(x, scale, zero, -128, 127)


def trained_weights(x):
    return torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS.int() * 0, 0, -127, 127)


@pytest.mark.parametrize(
    ("pair", "weights"), [(converted_pair, converted_weights), (trained_pair, trained_weights)]
)
def test_a_quantized_model_becomes_integer_kernels(pair, weights, tmp_path):
    def model(x):
        y = F.conv2d(pair(x, 0.03, 2), weights(FILTERS), BIAS, padding=1).relu()
        y = pair(F.max_pool2d(pair(y, 0.04, -128), 2), 0.04, -128)
        y = F.linear(pair(y.flatten(1), 0.04, -128), weights(MATRIX), BIAS)
        return pair(y, LAST_SCALE, 0)

    x = floats(2, 3, 6, 6)
    path = litesmith.convert(saved(exported(model, [x]), tmp_path), tmp_path / "a.tflite").path
    operators = litert.operators(path)
    assert (operators.count("QUANTIZE"), operators.count("DEQUANTIZE")) == (1, 1)
    assert operators[-2:] == ["FULLY_CONNECTED", "DEQUANTIZE"]
    (y,) = litert.runner(path)(x_0=x.numpy()).values()
    np.testing.assert_allclose(y, model(x), atol=LAST_SCALE * 1.01)
