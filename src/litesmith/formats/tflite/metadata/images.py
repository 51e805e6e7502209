"""An input's normalization, and what would keep MediaPipe from feeding it images rightly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tflite.metadata.schema import Table
from litesmith.formats.tflite.metadata.tensors import CHANNELS_LAST_HINT, Described
from litesmith.ir.types import FLOAT32, dtype_name
from litesmith.options.metadata import Normalization

NORMALIZATION = "NormalizationOptions"
PIXEL_RANGE = np.array([[0], [255]])
NOTEWORTHY_LEVELS = 5  # of 255, by which a pixel may be misread
_COLOR_SPACES: dict[object, str] = {1: "GRAYSCALE", 3: "RGB"}
_MEDIAPIPE_TYPES = (FLOAT32, np.dtype(np.uint8))


def normalize(inputs: Sequence[Described], normalization: Normalization) -> None:
    """Record it for the only input, or else the only image."""
    images = [x for x in inputs if x.is_image or x.is_channels_first]
    candidates = inputs if len(inputs) == 1 else images
    if len(candidates) != 1:
        message = f"--normalize cannot tell its input: {', '.join(map(str, inputs)) or 'none'}"
        raise Refusal(message, "give that input its NormalizationOptions in --metadata FILE.json")
    (x,) = candidates
    require(not x.is_channels_first, f"the input {x}, with its channels first", CHANNELS_LAST_HINT)
    options = {"mean": list(normalization.mean), "std": list(normalization.std)}
    units = x.metadata.get("process_units", ())
    others = [unit for unit in units if unit.get("options_type") != NORMALIZATION]
    x.metadata["process_units"] = [{"options_type": NORMALIZATION, "options": options}, *others]
    check_channel_count(x)
    if x.is_image and (color_space := _COLOR_SPACES.get(x.type.shape[3])):
        content = x.metadata.setdefault("content", {})
        if "content_properties" not in content:
            content["content_properties_type"] = "ImageProperties"
            content["content_properties"] = {"color_space": color_space}
    if x.is_image and x.type.dtype == FLOAT32 and "stats" in x.metadata:
        low, high = (PIXEL_RANGE - normalization.mean) / normalization.std
        x.metadata["stats"] = {"max": high.tolist(), "min": low.tolist()}


def check_channel_count(x: Described) -> None:
    if options := _normalization_of(x):
        count = len(options["mean"])
        channels = x.type.shape[1 if x.is_channels_first else -1] if x.type.shape else 1
        fits = count in (1, channels) or not isinstance(channels, int)
        hint = "give one mean and one std, or one of each for every channel"
        require(fits, f"the normalization is for {count} channels, but {x}", hint)


def mediapipe_caveats(inputs: Sequence[Described], outputs: Sequence[Described]) -> Iterator[str]:
    """Why its vision tasks would refuse or misread a model of images. Other readers may not."""
    if len(inputs) != 1 or len(inputs[0].type.shape) != 4:
        return
    (x,) = inputs
    options = _normalization_of(x)
    batch, *sizes = x.type.shape
    if not (options or 3 in (sizes[0], sizes[2])):
        return  # it may be a spectrogram
    if x.is_channels_first:
        yield f"the input {x}, with its channels first; {CHANNELS_LAST_HINT}"
        return
    if not all(isinstance(size, int) for size in sizes) or (isinstance(batch, int) and batch != 1):
        yield f"MediaPipe needs one image of a fixed size, but {x}; set it with --shape"
    elif sizes[2] not in (3, 4):
        yield f"MediaPipe takes only color images, but {x}"
    for each in (x, *outputs):
        if each.type.quantization and each.type.dtype not in _MEDIAPIPE_TYPES:
            name = dtype_name(each.type.dtype)
            yield f"MediaPipe takes no {name} inputs or outputs; use --io-type uint8, or float32"
            return
    if options:
        yield from _normalization_caveats(x, options)
    elif x.type.dtype == FLOAT32:
        yield "MediaPipe refuses a float image without its normalization; add --normalize MEAN,STD"


def _normalization_caveats(x: Described, options: Table) -> Iterator[str]:
    mean = np.array(options["mean"], float)
    std = np.array(options["std"], float)
    if (abs(mean) <= 1).all() and (std < 1).all():
        yield (
            "the mean and std apply to pixels from 0 to 255; if yours are for pixels from 0 to 1, "
            "multiply both by 255"
        )
    if np.ptp(mean) or np.ptp(std):
        yield (
            "MediaPipe refuses a mean or std that differs by channel; for it, normalize inside "
            "the model and give --normalize 0,1"
        )
    elif quantization := x.type.quantization:
        # MediaPipe copies pixels into a uint8 input, whatever its scale and the normalization are.
        taken_as = (PIXEL_RANGE - quantization.zero_points[0]) * quantization.scales[0]
        levels = abs(taken_as * std[0] + mean[0] - PIXEL_RANGE).max()
        if levels > NOTEWORTHY_LEVELS:
            yield (
                f"MediaPipe feeds '{x.name}' raw pixels, which its scale misreads by up to "
                f"{levels:.0f} of 255; calibrate on normalized images that reach black and white, "
                "or use --io-type float32,uint8"
            )


def _normalization_of(x: Described) -> Table | None:
    for unit in x.metadata.get("process_units", ()):
        options: Table = unit.get("options", {})
        if options.get("mean") and options.get("std"):
            return options
    return None
