"""A conversion by the flags of TensorFlow's `tflite_convert`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from litesmith.cli.flags import INFERENCE_TYPES
from litesmith.diagnostics.errors import UsageError

if TYPE_CHECKING:
    from litesmith.api.results import Conversion

T = TypeVar("T")


def convert_as_tensorflow_does(flags: Namespace) -> Conversion:
    from litesmith.api import arguments
    from litesmith.api.job import run_conversion
    from litesmith.compat.tf1 import recipe_for

    names = arguments.names(flags.input_arrays, "inputs")
    texts = flags.input_shapes.split(":") if flags.input_shapes is not None else []
    shapes = dict(_for_each_input(names, texts, "--input_shapes"))
    means, deviations = (
        _for_each_input(names, _numbers(getattr(flags, name), name), f"--{name}")
        for name in ("mean_values", "std_dev_values")
    )
    bounds = (flags.default_ranges_min, flags.default_ranges_max)
    if len(means) != len(deviations) or bounds.count(None) == 1:
        raise UsageError("means go with deviations, and a range's minimum with its maximum")
    if flags.quantize_to_float16 and not flags.post_training_quantize:
        raise UsageError("--quantize_to_float16 needs --post_training_quantize: add it")
    recipe = recipe_for(
        INFERENCE_TYPES[flags.inference_type or "FLOAT"],
        INFERENCE_TYPES.get(flags.inference_input_type),
        {name: (mean, deviations[name]) for name, mean in means.items()},
        None if None in bounds else bounds,
        ("fp16" if flags.quantize_to_float16 else "dynamic")
        if flags.post_training_quantize
        else "",
    )
    keys = arguments.names(flags.saved_model_signature_key, "signatures")
    options = arguments.reading_options(
        keys, flags.saved_model_tag_set, names, flags.output_arrays, shapes
    )
    options = replace(options, allow_custom_ops=bool(flags.allow_custom_ops), recipe=recipe)
    result = run_conversion(flags.model, Path(flags.output_file), options)
    if flags.experimental_new_converter is False:
        result.warnings.append("--experimental_new_converter=false has no effect")
    return result


def _numbers(text: str | None, flag: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")] if text else []
    except ValueError:
        raise UsageError(f"--{flag} takes numbers with commas between, not '{text}'") from None


def _for_each_input(names: list[str], items: list[T], flag: str) -> dict[str, T]:
    if items and len(items) != len(names):
        raise UsageError(f"{flag} needs one entry for each of --input_arrays")
    return dict(zip(names, items, strict=False))
