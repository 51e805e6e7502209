"""The flags of TensorFlow's `tflite_convert`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from litesmith.cli.flags import Group, add_debug
from litesmith.diagnostics.errors import UsageError

if TYPE_CHECKING:
    from litesmith.api.results import Conversion

T = TypeVar("T")
_TYPES = {"FLOAT": "float32", "INT8": "int8", "UINT8": "uint8", "QUANTIZED_UINT8": "uint8"}
_SOURCES = {
    "--saved_model_dir": "a SavedModel",
    "--keras_model_file": "a Keras file",
    "--graph_def_file": "a frozen GraphDef",
}


def add_flags(command: ArgumentParser) -> None:
    sources = command.add_argument_group("SOURCE_FLAG, one of")
    add = sources.add_mutually_exclusive_group(required=True).add_argument
    for flag, help in _SOURCES.items():
        add(flag, dest="model", metavar="PATH", help=help)
    group = Group(command, "the result")
    group.add("--output_file", required=True, metavar="PATH", help="the .tflite file to write")
    _add_truth(group, "--allow_custom_ops", "write unknown operators as custom ones")
    group = Group(command, "the part to convert")
    group.value("--saved_model_tag_set", "A,B", "the meta graph", "serve")
    group.value("--saved_model_signature_key", "KEY", "the signature", "all")
    group.value("--input_arrays", "A,B", "start at these tensors", "the model's inputs")
    group.value("--output_arrays", "A,B", "end at these tensors", "the model's outputs")
    group.value("--input_shapes", "1,2:3,4", "a shape for each of --input_arrays", "the model's")
    _add_quantizing(Group(command, "quantizing"))
    group = Group(command, "accepted without effect")
    _add_truth(group, "--enable_v1_converter", "there is one converter")
    _add_truth(group, "--experimental_new_converter", "false gives a warning", "true")
    help = "the only format"
    group.value("--output_format", None, help, "TFLITE", type=str.upper, choices=["TFLITE"])
    add_debug(Group(command, "diagnostics"))


def _add_quantizing(group: Group) -> None:
    _add_truth(group, "--post_training_quantize", "store the weights in 8 bits")
    _add_truth(group, "--quantize_to_float16", "with --post_training_quantize, in float16 instead")
    for flag, help, unset in (
        ("--inference_type", "the type that operators compute in", "FLOAT"),
        ("--inference_input_type", "the type of the inputs", "that of --inference_type"),
    ):
        group.value(flag, None, help, unset, type=str.upper, choices=list(_TYPES))
    group.value("--mean_values", "A,B", "an integer input means (level - mean) / deviation", "none")
    group.value("--std_dev_values", "A,B", "the deviation for each of --input_arrays", "none")
    for flag, end in (("--default_ranges_min", "lower"), ("--default_ranges_max", "upper")):
        group.value(
            flag, "X", f"the {end} end of each range that is not trained", "none", type=float
        )


def _add_truth(group: Group, flag: str, help: str, unset: str = "false") -> None:
    group.value(flag, "true|false", help, unset, nargs="?", const=True, type=_truth)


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
