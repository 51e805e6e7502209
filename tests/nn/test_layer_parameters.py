"""The parameters that no reader passes to a layer yet, against those that readers' tests cover."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import graphs

from litesmith import nn
from litesmith.ir import constant
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST

SHAPE = (2, 7, 6, 4)
SLIDING = {"strides": (2, 1), "padding": [(1, 0), (1, 1)]}
POOL = {"window": (3, 2), **SLIDING}


def random(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def computed(function, x):
    """The results of a function of one tensor on LiteRT."""
    return graphs.run(graphs.compiled(graphs.build(function, x.shape)), [x])


def with_constants(layer, *arrays, **keywords):
    return lambda x, **more: layer(x, *map(constant, arrays), **keywords, **more)


LAYERS = {
    "conv": with_constants(nn.conv, random(3, 2, 2, 6), random(6), groups=2, **SLIDING),
    "conv_transpose": with_constants(
        nn.conv_transpose, random(3, 2, 5, 4), random(5), strides=(2, 1), crops=[(1, -1), (0, 1)]
    ),
    "extract_patches": partial(nn.extract_patches, **POOL),
    "morphological_dilation": with_constants(nn.morphological_dilation, random(3, 2, 4), **SLIDING),
    "max_pool": partial(nn.max_pool, rounds_up=True, **POOL),
    "max_pool_channels": partial(nn.max_pool_channels, group_size=2),
    "average_pool": partial(nn.average_pool, counts_padding=True, **POOL),
    "lp_pool": partial(nn.lp_pool, order=2, **POOL),
    "global_average_pool": nn.global_average_pool,
    "global_max_pool": nn.global_max_pool,
    "global_lp_pool": partial(nn.global_lp_pool, order=2),
    "depth_to_space": partial(nn.depth_to_space, block_size=2, channel_is_outer=True),
    "grid_sample": with_constants(nn.grid_sample, random(2, 3, 5, 2)),
    "roi_align": with_constants(
        nn.roi_align, np.float32([[1, 0, 5, 4]]), np.int32([1]), output_size=(2, 3)
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_both_layouts_give_the_same_result(name):
    x = random(*SHAPE)
    [last] = computed(partial(LAYERS[name], layout=CHANNELS_LAST), x)
    [first] = computed(partial(LAYERS[name], layout=CHANNELS_FIRST), np.moveaxis(x, -1, 1).copy())
    np.testing.assert_allclose(np.moveaxis(first, 1, -1), last, atol=1e-5)


def test_a_causal_convolution_with_channels_last():
    x = random(2, 5, 3)
    filters = random(3, 1, 2)
    y, state = computed(with_constants(nn.causal_conv, filters, dilation=2), x)
    earlier = np.pad(x, [(0, 0), (2, 0), (0, 0)])[:, :5]
    np.testing.assert_allclose(y, earlier * filters[:, 0, 0] + x * filters[:, 0, 1], atol=1e-6)
    np.testing.assert_array_equal(state, x[:, -2:])


@pytest.mark.parametrize("layer", [nn.conv, nn.conv_transpose])
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_both_filter_layouts_give_the_same_result(layer, dimensions):
    x = random(2, *(5, 4, 6)[:dimensions], 3)
    filters = random(*(2, 3, 1)[:dimensions], 3, 3)
    reordered = np.moveaxis(filters, (-1, -2), (0, 1))
    [last] = computed(with_constants(layer, filters, filter_layout=CHANNELS_LAST), x)
    [first] = computed(with_constants(layer, reordered, filter_layout=CHANNELS_FIRST), x)
    np.testing.assert_allclose(first, last, atol=1e-5)


def test_indices_of_maxima_count_through_the_chosen_axes():
    x = random(2, 3, 5, 4)
    pool = partial(
        nn.max_pool_with_indices, window=(2, 2), index_axes=(2, 3), layout=CHANNELS_FIRST
    )
    maxima, indices = computed(pool, x)
    picked = np.take_along_axis(x.reshape(2, 3, -1), indices.reshape(2, 3, -1), -1)
    np.testing.assert_array_equal(picked.reshape(maxima.shape), maxima)


def test_the_index_of_a_maximum_is_never_in_the_padding():
    x = np.full((1, 3, 1), -np.inf, np.float32)
    pool = partial(nn.max_pool_with_indices, window=(3,), padding="same", index_axes=(1,))
    _, indices = computed(pool, x)
    assert indices.ravel().tolist() == [0, 0, 1]


def test_layers_are_found_by_name_and_hide_no_module():
    modules = {path.stem for path in Path(nn.__file__).parent.glob("*.py")}
    for layer, module in nn._MODULE_OF.items():
        assert getattr(nn, layer).__module__ == f"litesmith.nn.{module}"
        assert layer not in modules


def test_the_readers_import_no_rarely_used_layer():
    code = (
        "import sys, litesmith.formats.onnx.lowerings, litesmith.formats.tensorflow.lowerings;"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    rare = ["detection", "fourier", "linear_algebra", "resampling", "sampling", "sorting"]
    assert "litesmith.nn" in loaded
    assert [name for name in rare if f"litesmith.nn.{name}" in loaded] == []
