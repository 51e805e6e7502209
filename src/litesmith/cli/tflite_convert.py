"""The flags of TensorFlow's `tflite_convert`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from litesmith.diagnostics.errors import UsageError

if TYPE_CHECKING:
    from litesmith.api.results import Conversion

T = TypeVar("T")
_TYPES = {"FLOAT": "float32", "INT8": "int8", "UINT8": "uint8", "QUANTIZED_UINT8": "uint8"}
_TEXTS = """saved_model_tag_set saved_model_signature_key input_arrays output_arrays input_shapes
mean_values std_dev_values""".split()
_SWITCHES = (
    "enable_v1_converter allow_custom_ops post_training_quantize quantize_to_float16".split()
)


def add_flags(command: ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group(required=True).add_argument
    for flag in ("--saved_model_dir", "--keras_model_file", "--graph_def_file"):
        add(flag, dest="model", metavar="PATH")
    add = command.add_argument
    add("--output_file", required=True, metavar="PATH")
    for name in _TEXTS:
        add(f"--{name}", metavar="A,B")
    for name in (*_SWITCHES, "experimental_new_converter"):
        add(f"--{name}", nargs="?", const=True, type=_truth, metavar="true|false")
    for flag in ("--inference_type", "--inference_input_type"):
        add(flag, type=str.upper, choices=list(_TYPES))
    add("--default_ranges_min", type=float)
    add("--default_ranges_max", type=float)
    add("--output_format", type=str.upper, choices=["TFLITE"])
    add("--debug", action="store_true", help="show the traceback behind an error")


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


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
        _TYPES[flags.inference_type or "FLOAT"],
        _TYPES.get(flags.inference_input_type),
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
