"""ONNX Runtime's own float operators, against ONNX Runtime."""

import numpy as np
import pytest
from support import litert
from support.microsoft_nodes import Fed, case, check_node, model_and_feed
from support.onnx_models import converted, ints, numbers, one_node, session_of

import litesmith


def int32(values):
    return np.array(values, np.int32)


def fed(*shape, axes="bs", seed=0):
    return Fed(numbers(*shape, seed=seed) * 2, axes)


X = fed(2, 3, 16)
SKIP = fed(2, 3, 16, seed=1)
ROW, SHIFT, BIAS = (numbers(16, seed=seed) for seed in range(3))
IMAGE = fed(2, 3, 5, 5, axes="b")
FILTER = numbers(4, 3, 3, 3), numbers(4)
WORDS = Fed(int32([[1, 4, 2], [0, 3, 3]]), "bs")
KEPT = Fed(int32([[1, 1, 0], [1, 1, 1]]), "bs")
TABLES = numbers(5, 16), numbers(6, 16)
PROJECTION = X, numbers(16, 48) / 2, numbers(48)
PAST = fed(2, 2, 2, 4, 8, axes=".b.p")
KEYS, VALUES = (fed(2, 5, 16, axes="bk", seed=seed) for seed in (1, 2))
SPLIT = [fed(2, 2, 4, 8, axes="b.p", seed=seed) for seed in (1, 2)]
ANGLES = numbers(12, 4), numbers(12, 4, seed=1)
WIDE_ANGLES = numbers(12, 8), numbers(12, 8, seed=1)


def grouped(steps, past, last_steps, *more, batch=2, is_packed=False, **attributes):
    widths = [128] if is_packed else [64, 32, 32]
    new = [fed(batch, steps, width, seed=seed) for seed, width in enumerate(widths)]
    pasts = [
        None if past is None else fed(batch, 2, past, 16, axes="b.p", seed=seed) for seed in (1, 2)
    ]
    lengths = Fed(int32(last_steps), "b"), Fed(int32(max(last_steps) + 1))
    operands = *[*new, None, None][:3], *pasts, *lengths, *more
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": "yyy", **attributes}
    return case("GroupQueryAttention", *operands, **attributes)


def attention(*more, **attributes):
    return case("Attention", *PROJECTION, *more, num_heads=2, **attributes)


def multi_head(*operands, **attributes):
    return case("MultiHeadAttention", X, *operands, num_heads=2, **attributes)


NODES = [
    case("Gelu", X),
    case("BiasGelu", X, ROW),
    case("FastGelu", X),
    case("FastGelu", X, ROW),
    case("QuickGelu", X),
    case("QuickGelu", X, alpha=1.0),
    case("FusedConv", IMAGE, *FILTER, activation="Relu", pads=[1, 0, 1, 0], strides=[2, 1]),
    case("FusedConv", IMAGE, *FILTER, activation="Clip", activation_params=[-0.5, 1.0]),
    case("FusedConv", IMAGE, *FILTER, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    case("FusedConv", IMAGE, *FILTER, fed(2, 4, 3, 3, axes="b"), activation="Tanh"),
    case("FusedGemm", fed(3, 5, axes="b"), numbers(16, 5), ROW, transB=1, activation="Sigmoid"),
    case(
        "FusedGemm",
        *(fed(5, 3, axes=".b"), numbers(5, 16), ROW),
        transA=1,
        alpha=0.5,
        beta=2.0,
        activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    case("FusedMatMul", X, SKIP, transB=1, alpha=0.25),
    case("FusedMatMul", X, ROW, transB=1),
    case("FusedMatMul", fed(4, 2, 3, 5), fed(4, 2, 3, 6), transA=1, transBatchA=1, transBatchB=1),
    case("SimplifiedLayerNormalization", X, ROW, domain="", epsilon=0.1, outputs="yy"),
    case("SkipLayerNormalization", X, SKIP, ROW, SHIFT, BIAS, epsilon=0.1, outputs="y..y"),
    case("SkipLayerNormalization", X, fed(3, 16, axes="s"), ROW),
    case("SkipSimplifiedLayerNormalization", X, SKIP, ROW, BIAS, outputs="y..y"),
    case(
        "EmbedLayerNormalization",
        *(WORDS, KEPT, *TABLES, numbers(2, 16), ROW, SHIFT, KEPT),
        outputs="yyy",
    ),
    case(
        "EmbedLayerNormalization",
        *(WORDS, None, *TABLES, None, ROW, SHIFT, None, Fed(int32([[3, 5, 0]]), ".s")),
        outputs="yy",
    ),
    attention(),
    attention(KEPT, scale=0.2),
    attention(KEPT, mask_filter_value=-1.0, unidirectional=1),
    attention(Fed(int32([[0, 1, 1], [0, 0, 0]]), "bs"), mask_filter_value=-3.4e38),
    attention(Fed(int32([[0, 1, 1], [0, 0, 1]]), "bs"), unidirectional=1, tolerance=2e-3),
    attention(Fed(int32([2, 3]), "b")),
    attention(Fed(int32([2, 3, 0, 1]), "m")),
    attention(Fed(int32([np.eye(3), np.tri(3)]), "bss"), None, fed(1, 2, 3, 3, axes="..ss")),
    attention(Fed(int32([[0, *[1] * 6], [1] * 7]), "bt"), PAST, unidirectional=1, outputs="yy"),
    attention(qkv_hidden_sizes=[12, 12, 24]),
    multi_head(KEYS, VALUES, numbers(48), Fed(int32([4, 2]), "b")),
    multi_head(KEYS, VALUES, None, None, fed(2, 1, 3, 5, axes="b.sk"), scale=0.5),
    multi_head(KEYS, VALUES, unidirectional=1),
    case("MultiHeadAttention", fed(2, 1, 16), KEYS, VALUES, num_heads=2, unidirectional=1),
    multi_head(SKIP, X, None, KEPT, unidirectional=1),
    multi_head(*SPLIT, numbers(48)),
    multi_head(SKIP, X, numbers(48), None, None, *SPLIT, unidirectional=1, outputs="yyy"),
    case("RotaryEmbedding", X, Fed(ints(4)), *ANGLES),
    case("RotaryEmbedding", X, Fed(ints([1, 2, 3], [7, 0, 5]), "bs"), *ANGLES, interleaved=1),
    case("RotaryEmbedding", X, ints(2), *ANGLES, num_heads=1, rotary_embedding_dim=8),
    case("RotaryEmbedding", SPLIT[0], ints(2), *ANGLES),
    grouped(3, None, [2, 2]),
    grouped(3, 0, [2, 2], *WIDE_ANGLES, do_rotary=1),
    grouped(4, 6, [3, 1], softcap=1.5, scale=0.4),
    grouped(4, 6, [3, 1], *WIDE_ANGLES, do_rotary=1, local_window_size=2),
    grouped(1, 4, [4, 2], *WIDE_ANGLES, do_rotary=1, rotary_interleaved=1, is_packed=True),
    grouped(1, 8, [4, 5], local_window_size=3),
    grouped(3, 4, [6], *WIDE_ANGLES, batch=1, do_rotary=1, local_window_size=2),
    grouped(1, 4, [4, 4], *WIDE_ANGLES, Fed(ints([7], [1]), "bs"), do_rotary=1),
    grouped(3, None, [2, 2], *WIDE_ANGLES, Fed(ints([1, 1, 4], [5, 0, 2]), "bs"), do_rotary=1),
    grouped(1, 8, [4, 4], None, None, None, fed(2, 1, 1, 5, axes="b.st")),
    # ONNX Runtime has these only for GPUs, so they have a test of their own.
    case("BiasAdd", X, ROW, SKIP),
    case("BiasSplitGelu", X, ROW),
]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("op", "operands", "attributes"), NODES[:-2])
def test_node(op, operands, attributes, is_dynamic):
    check_node(op, operands, attributes, is_dynamic)


def test_the_operators_for_gpus():
    def computed(node):
        model, feed = model_and_feed(*node.values)
        return litert.runner(converted(model))(**feed)["y0"]

    total = X.array + ROW
    litert.assert_same(computed(NODES[-2]), total + SKIP.array)
    (gate,) = session_of(one_node("Gelu", [2, 3, 8])).run(None, {"x": total[..., 8:].copy()})
    litert.assert_same(computed(NODES[-1]), total[..., :8] * gate, 2e-5)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (case("Gelu", X, approximate="tanh"), "attribute 'approximate' is not supported"),
        (case("Relu", X), "not supported"),
        (case("FusedConv", IMAGE, *FILTER, activation="Exp"), "activation 'Exp'"),
        (attention(do_rotary=1), "do_rotary"),
        (attention(None, PAST, past_present_share_buffer=1), "in place"),
        (attention(qkv_hidden_sizes=[8, 8, 8]), "do not fit"),
        (multi_head(), "packed"),
        (grouped(3, None, [2, 2], smooth_softmax=1), "smooth_softmax"),
        (grouped(3, None, [2, 2], None, None, None, None, numbers(4)), "sinks"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_the_cause(node, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        converted(model_and_feed(*node.values)[0])
