"""The versions of quantized calls, as LiteRT's op_version.cc gives them."""

import numpy as np
import pytest

from litesmith import ops
from litesmith.ir import Quantization, Type, Value
from litesmith.kernels.kernel import Call
from litesmith.kernels.table import KERNELS
from litesmith.kernels.versions import needed_version
from litesmith.kernels.writing import call_for

# The versions for uint8, int8 and int16, and the kernels that need them.
VERSIONS = {
    (1, 1, 1): "HARD_SWISH PRELU RELU_N1_TO_1 RESHAPE SELECT_V2 SQUEEZE",
    (1, 1, 2): "LEAKY_RELU QUANTIZE",
    (1, 1, 3): "GATHER_ND",
    (1, 1, 4): "DYNAMIC_UPDATE_SLICE",
    (1, 2, 1): "ARG_MAX ARG_MIN DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX "
    "SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE SUM",
    (1, 2, 2): "EXP LOG REDUCE_PROD SQRT",
    (1, 2, 3): "ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION DEQUANTIZE GREATER_EQUAL LESS "
    "LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU6 RSQRT "
    "SOFTMAX TANH TOPK_V2",
    (1, 2, 4): "BATCH_TO_SPACE_ND GATHER MAXIMUM MINIMUM MUL NOT_EQUAL RESIZE_BILINEAR "
    "RESIZE_NEAREST_NEIGHBOR SLICE SPACE_TO_BATCH_ND SPLIT",
    (1, 2, 5): "EQUAL SUB TRANSPOSE",
    (1, 3, 1): "REVERSE_V2 TILE",
    (1, 3, 3): "FILL",
    (2, 2, 1): "GELU",
    (2, 2, 3): "ABS RELU",
    (2, 2, 4): "UNPACK",
    (2, 3, 3): "BROADCAST_TO",
}


def tensor(dtype, scales=(0.5,)):
    quantization = Quantization(scales, (0,) * len(scales), 0) if scales else None
    return Value(Type(np.dtype(dtype), (2, 2, 2, 2), quantization))


def version(name, inputs, result, **options):
    return needed_version(Call(KERNELS[name], inputs, options), [result])


@pytest.mark.parametrize(
    ("name", "expected"), [(name, key) for key in VERSIONS for name in VERSIONS[key].split()]
)
def test_versions_by_element_type(name, expected):
    tensors = map(tensor, ["uint8", "int8", "int16"])
    options = KERNELS[name].int16_options
    assert tuple(version(name, [x, x], x, **options) for x in tensors) == expected


@pytest.mark.parametrize(
    ("name", "in_int8", "in_int16"),
    [
        ("CONV_2D", 3, 4),
        ("DEPTHWISE_CONV_2D", 3, 5),
        ("FULLY_CONNECTED", 4, 7),
        ("TRANSPOSE_CONV", 3, 3),
    ],
)
def test_int16_with_an_int64_bias_needs_the_first_int16_version(name, in_int8, in_int16):
    for dtype, bias, expected in [("int8", "int32", in_int8), ("int16", "int64", in_int16)]:
        x = tensor(dtype)
        assert version(name, [x, tensor("int8"), tensor(bias)], x) == expected


@pytest.mark.parametrize(("name", "expected"), [("ABS", 4), ("ADD", 5), ("MUL", 7)])
def test_plain_int16_came_after_quantized_int16(name, expected):
    x = tensor("int16", scales=())
    assert version(name, [x, x], x) == expected


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_product_that_is_scaled_up_needs_version_3(dtype):
    assert version("MUL", [tensor(dtype), tensor(dtype)], tensor(dtype, (0.25,))) == 3


@pytest.mark.parametrize(("scales", "expected"), [((0.5,), 4), ((0.5, 0.25), 6)])
def test_hybrid_depthwise_convolutions(scales, expected):
    x = tensor("float32", scales=())
    assert version("DEPTHWISE_CONV_2D", [x, tensor("int8", scales), x], x) == expected


@pytest.mark.parametrize("op", [ops.add, ops.sub])
@pytest.mark.parametrize(("dtype", "expected"), [("int8", {}), ("int16", {"potScaleInt16": False})])
def test_int16_sums_take_any_scale(op, dtype, expected):
    x = tensor(dtype)
    assert call_for(ops.Quantized(op, x.dtype, x.type.quantization), [x, x]).options == expected
