"""Forms of standard operators that few exporters write."""

import numpy as np
import pytest
from support import litert
from support.onnx_cases import check_graph, graph
from support.onnx_models import check, converted, ints, model_of, numbers, one_node, session_of

import litesmith

IMAGE = numbers(2, 2, 8, 7)
DILATED = "kernel_shape = [3, 2], dilations = [2, 2], strides = [2, 3], ceil_mode = 1"
GRAPHS = [
    graph("y0 = ImageScaler <scale = 0.5, bias = [1.0, -2.0]> (x)", IMAGE, opset=8),
    graph("y0 = Attention (x, x, x, m)", IMAGE, opset=23, m=np.arange(64).reshape(8, 8) % 5 - 2),
    *(
        graph(
            f"y0 = AveragePool <{DILATED}, pads = {pads}, count_include_pad = {counts}> (x)", IMAGE
        )
        for pads, counts in [([0, 0, 0, 0], 0), ([1, 0, 1, 1], 0), ([1, 0, 1, 1], 1)]
    ),
    graph("y0 = Log1p (x)", np.float32([np.inf, np.nan, 3]), opset=29, by_reference=True),
]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("case", GRAPHS, ids=lambda case: case.label())
def test_graph(case, is_dynamic):
    check_graph(case, is_dynamic)


@pytest.mark.parametrize("shape", [IMAGE.shape, ["n", 2, "h", "w"]], ids=["static", "dynamic"])
@pytest.mark.parametrize("op", ["Conv", "MaxPool", "AveragePool", "LpPool"])
def test_negative_pads_cut_the_input(op, shape):
    """ONNX Runtime refuses them, so it gets the input that they leave."""
    filters = [numbers(3, 2, 3, 3)] if op == "Conv" else []
    rest = IMAGE[:, :, 1:, :-2].copy()
    plain = one_node(op, rest.shape, *filters, kernel_shape=[3, 3], pads=[0, 1, 1, 0])
    (expected,) = session_of(plain).run(None, {"x": rest})
    model = one_node(op, shape, *filters, kernel_shape=[3, 3], pads=[-1, 1, 1, -2])
    litert.assert_same(litert.runner(converted(model))(x=IMAGE)["y0"], expected)


@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
def test_negative_pads_widen_a_transposed_convolution(strides):
    filters, bias = numbers(2, 3, 3, 3), numbers(3)
    plain = one_node("ConvTranspose", IMAGE.shape, filters, strides=strides, pads=[0, 1, 1, 0])
    (inner,) = session_of(plain).run(None, {"x": IMAGE})
    expected = np.pad(inner, [(0, 0), (0, 0), (1, 0), (0, 2)]) + bias[:, None, None]
    pads = [-1, 1, 1, -2]
    model = one_node("ConvTranspose", IMAGE.shape, filters, bias, strides=strides, pads=pads)
    litert.assert_same(litert.runner(converted(model))(x=IMAGE)["y0"], expected)


def test_columns_fold_into_an_image_of_any_size():
    text = """g (float[1, 8, n] x, float[h, w] like) => (float[1, 2, h, w] y) {
        size = Shape (like)
        y = Col2Im <strides = [1, 2], pads = [1, 0, 0, 0]> (x, size, block)
    }"""
    feeds = [
        {"x": numbers(1, 8, height * (width // 2)), "like": numbers(height, width)}
        for height, width in ((3, 4), (5, 7))
    ]
    check(model_of(text, block=ints(2, 2)), *feeds)


def test_a_negative_pad_may_crop_the_filler_at_the_other_end():
    text = "g (float[3] x) => (float[1] y) { y = Pad (x, pads, filler) }"
    model = model_of(text, pads=ints(-4, 2), filler=np.float32(7))
    assert litert.runner(converted(model))(x=numbers(3))["y"].tolist() == [7]


def test_an_average_on_which_onnx_and_its_runtime_disagree_is_refused():
    window = {"kernel_shape": [3, 2], "dilations": [2, 2], "strides": [2, 3]}
    model = one_node("AveragePool", IMAGE.shape, ceil_mode=1, count_include_pad=1, **window)
    with pytest.raises(litesmith.ConversionError, match="runtimes disagree"):
        converted(model)
