"""Images, convolutions and pooling."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from litesmith import nn, ops
from litesmith.formats.keras.lowerings import pooling
from litesmith.formats.keras.lowerings.operations import images, layers, reductions
from litesmith.formats.keras.lowerings.operations.promotion import listed, sizes
from litesmith.formats.keras.lowerings.tensorflow_functions.table import define, function
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, is_float
from litesmith.nn.grids import number
from litesmith.nn.layouts import CHANNELS_FIRST, CHANNELS_LAST, Layout


def _layout(data_format: str | None) -> Layout:
    return CHANNELS_FIRST if (data_format or "").startswith("NC") else CHANNELS_LAST


def _spatial(option: Any, x: Value, data_format: str | None) -> list[int]:
    """One number for each spatial axis, from one for all of them or one for every axis."""
    numbers = listed(option)
    if len(numbers) != x.rank:
        return numbers * (x.rank - 2) if len(numbers) == 1 else numbers
    channels = numbers.pop(1 if _layout(data_format) == CHANNELS_FIRST else -1)
    if (numbers[0], channels) != (1, 1):
        raise NeedsKeras("a window across the batch or the channels is not supported")
    return numbers[1:]


def _padding(padding: Any) -> Literal["same", "valid"]:
    if padding not in ("SAME", "VALID"):
        raise NeedsKeras(f"the padding {padding} is not supported")
    return "same" if padding == "SAME" else "valid"


def _pool(
    layer: Callable[..., Value],
    /,
    x: Value,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
) -> Value:
    return pooling.pool(
        layer,
        x,
        pool_size=_spatial(ksize, x, data_format),
        strides=_spatial(strides, x, data_format),
        padding=_padding(padding),
        data_format=_layout(data_format),
    )


def _convolve(
    layer: Callable[..., Value],
    /,
    x: Value,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = 1,
) -> Value:
    return layer(
        x,
        filters,
        strides=_spatial(strides, x, data_format),
        padding=_padding(padding),
        data_format=_layout(data_format),
        dilation_rate=_spatial(dilations, x, data_format),
    )


def _rearrange(
    layer: Callable[..., Value], /, x: Value, block_size: int, data_format: str = "NHWC"
) -> Value:
    return layer(x, block_size=block_size, layout=_layout(data_format))


def _of_floats(convert: Callable[[Value], Value], /, x: Value) -> Value:
    if not is_float(x.dtype):
        raise NeedsKeras("an image of integers is not supported here")
    return convert(x)


define(
    {
        "nn.max_pool nn.max_pool2d compat.v1.nn.max_pool": partial(_pool, nn.max_pool),
        "nn.avg_pool nn.avg_pool2d compat.v1.nn.avg_pool": partial(_pool, nn.average_pool),
        "nn.depth_to_space": partial(_rearrange, nn.depth_to_space),
        "nn.space_to_depth": partial(_rearrange, nn.space_to_depth),
        "image.flip_left_right": lambda x: ops.Reverse((x.rank - 2,))(x),
        "image.flip_up_down": lambda x: ops.Reverse((x.rank - 3,))(x),
        "image.rgb_to_grayscale": partial(_of_floats, images.grayscale),
        "image.rgb_to_hsv": partial(_of_floats, nn.rgb_to_hsv),
        "image.hsv_to_rgb": partial(_of_floats, nn.hsv_to_rgb),
        "image.grayscale_to_rgb": lambda x: ops.Tile()(x, [*[1] * (x.rank - 1), 3]),
    }
)


@function("nn.conv2d", "compat.v1.nn.conv2d")
def conv(
    x: Value,
    strides: Any,
    padding: Any,
    filter: Any = None,
    filters: Any = None,
    data_format: str | None = None,
    dilations: Any = 1,
    use_cudnn_on_gpu: bool = True,
) -> Value:
    kernel = filters if filter is None else filter
    return _convolve(layers.conv, x, kernel, strides, padding, data_format, dilations)


@function("nn.depthwise_conv2d", "compat.v1.nn.depthwise_conv2d")
def depthwise_conv(
    x: Value,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    rate: Any = 1,
) -> Value:
    dilations = rate if dilations is None else dilations
    return _convolve(layers.depthwise_conv, x, filter, strides, padding, data_format, dilations)


@function("compat.v1.image.resize_bilinear")
def resize_bilinear(
    x: Value, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    op = ops.Resize("resize_bilinear", align_corners, half_pixel_centers)
    return op(ops.cast(x, FLOAT32), ops.vector(sizes(size)))


@function("compat.v1.image.resize_nearest_neighbor")
def resize_nearest(
    x: Value, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    op = ops.Resize("resize_nearest_neighbor", align_corners, half_pixel_centers)
    return op(x, ops.vector(sizes(size)))


@function("image.crop_to_bounding_box")
def crop(
    x: Value, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Value:
    starts = sizes([offset_height, offset_width])
    target = sizes([target_height, target_width])
    return images.on_batch(partial(images.cropped, starts=starts, target=target), x, None)


@function("image.per_image_standardization")
def standardize(image: Value) -> Value:
    x = ops.cast(image, FLOAT32)
    mean, variance = reductions.moments(x, axes=[-3, -2, -1], keepdims=True)
    count = number(ops.size_product(ops.sizes_of(x)[-3:]), FLOAT32)
    return (x - mean) / ops.maximum(ops.sqrt(variance), ops.rsqrt(count))


@function("image.resize")
def resize(
    x: Value,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Value:
    if preserve_aspect_ratio:
        raise NeedsKeras("its option 'preserve_aspect_ratio' is not supported")
    fit = partial(images.resized, target=sizes(size), method=method, antialias=antialias)
    return images.on_batch(fit, x, None)


@function("image.extract_patches")
def extract_patches(x: Value, sizes: Any, strides: Any, rates: Any, padding: str) -> Value:
    return nn.extract_patches(
        x,
        window=_spatial(sizes, x, None),
        strides=_spatial(strides, x, None),
        dilations=_spatial(rates, x, None),
        padding=_padding(padding),
    )


@function("nn.local_response_normalization")
def local_response_norm(
    x: Value, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Value:
    return ops.LocalResponseNormalization(depth_radius, float(bias), float(alpha), float(beta))(x)
