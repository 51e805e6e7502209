"""The layers that resize or adjust images, and those that augment them only in training."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.call import Call, require_inference
from litesmith.formats.keras.lowerings.operations import images
from litesmith.formats.keras.lowerings.preprocessing.numbers import converted
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import static
from litesmith.ops.regions import conditional

AUGMENTATIONS = (
    *("AugMix", "CutMix", "Equalization", "MixUp", "RandAugment", "RandomBrightness"),
    *("RandomColorDegeneration", "RandomColorJitter", "RandomContrast", "RandomElasticTransform"),
    *("RandomErasing", "RandomFlip", "RandomGaussianBlur", "RandomGrayscale", "RandomHue"),
    *("RandomInvert", "RandomPerspective", "RandomPosterization", "RandomRotation"),
    *("RandomSaturation", "RandomSharpness", "RandomShear", "RandomTranslation", "RandomZoom"),
    "Solarization",
)


def _pixels(data: Any, node: Call) -> Value:
    if not isinstance(data, Value):
        raise NeedsKeras("a dictionary of images, boxes and labels is not supported")
    return converted(data, node)


@lowers(*AUGMENTATIONS)
def augmentation(data: Any, *, node: Call, training: bool = False, **_options: Any) -> Value:
    require_inference(training)
    return _pixels(data, node)


@lowers("RandomHeight", "RandomWidth")
def random_size(inputs: Value, *, training: bool = False, **_options: Any) -> Value:
    require_inference(training)
    return inputs


@lowers("RandomCrop")
def random_crop(
    data: Any,
    *,
    node: Call,
    height: int,
    width: int,
    data_format: str | None = None,
    training: bool = False,
    **_options: Any,
) -> Value:
    """Out of training, Keras fits the image to the size. Since 3.8 it leaves the image whole."""
    require_inference(training)
    x = _pixels(data, node)
    if node.release >= (3, 8):
        return x
    size = [height, width]
    if node.release < (3, 6):
        return images.resize(x, size=size, crop_to_aspect_ratio=True, data_format=data_format)
    return images.on_batch(partial(_corner_of_middle, height=height, width=width), x, data_format)


def _corner_of_middle(x: Value, height: int, width: int) -> Value:
    """The crop starts where the largest middle part with its aspect ratio does."""
    rows, columns = (static(size, "the image's size") for size in x.shape[1:3])
    has_room = rows >= height and columns >= width
    require(has_room, "the image is smaller than its crop", "put a Resizing layer before it")
    spare = [rows - columns * height // width, columns - rows * width // height]
    return images.cropped(x, [max(each, 0) // 2 for each in spare], [height, width])


@lowers("Resizing")
def resizing(
    data: Any,
    *,
    node: Call,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
    bounding_box_format: str | None = None,
) -> Value:
    return images.resize(
        _pixels(data, node),
        size=[height, width],
        interpolation=interpolation,
        antialias=antialias,
        crop_to_aspect_ratio=crop_to_aspect_ratio,
        pad_to_aspect_ratio=pad_to_aspect_ratio,
        fill_mode=fill_mode,
        fill_value=fill_value,
        data_format=data_format,
    )


@lowers("CenterCrop")
def center_crop(
    data: Any,
    *,
    node: Call,
    height: int,
    width: int,
    data_format: str | None = None,
    bounding_box_format: str | None = None,
) -> Value:
    crop = partial(_cropped_or_enlarged, target=[height, width])
    return images.on_batch(crop, _pixels(data, node), data_format)


def _cropped_or_enlarged(x: Value, target: list[int]) -> Value:
    """Of an image that is too small, the largest part with the right aspect ratio is enlarged."""
    fits = ops.reduce_axes("all", ops.vector(ops.sizes_of(x)[1:3]) >= target, [0])
    (y,) = conditional(
        fits,
        lambda: [images.center_crop(x, target)],
        lambda: [images.resize(x, size=target, crop_to_aspect_ratio=True)],
    )
    return y


@lowers("AutoContrast")
def auto_contrast(
    data: Any,
    *,
    node: Call,
    value_range: Sequence[float] = (0, 255),
    data_format: str | None = None,
    bounding_box_format: str | None = None,
) -> Value:
    """Keras takes the channels to be last, whatever the option says."""
    start, stop = value_range

    def stretch(x: Value) -> Value:
        low = ops.reduce_axes("min", x, [1, 2], True)
        span = ops.reduce_axes("max", x, [1, 2], True) - low
        return ops.select(span > 0, (x - low) * ((stop - start) / span) + start, x)

    return images.on_batch(stretch, _pixels(data, node), None)
