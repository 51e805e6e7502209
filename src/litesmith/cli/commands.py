"""One function for each command. Each imports what it needs, since start-up time counts."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import litesmith
from litesmith.diagnostics import progress
from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.wording import printable

if TYPE_CHECKING:
    from litesmith.options import Options

SECONDS_BEFORE_PROGRESS = 0.5


def convert(flags: Namespace) -> None:
    from litesmith.cli.summary import summary

    if sys.stderr.isatty():
        progress.watcher.set(_progress_bar)
    result = litesmith.convert(
        _models(flags.model),
        flags.output,
        **_model_arguments(flags),
        context=flags.context,
        prefill=flags.prefill,
        quantize=flags.quantize,
        calibration=flags.calibration,
        io_type=flags.io_type,
        keep_float=flags.keep_float,
        layer_modes=_layer_modes(flags.layer_mode),
        integer_only=flags.integer_only,
        per_tensor=flags.per_tensor,
        max_error=flags.max_error,
        fast_math=flags.fast_math,
        rnn=flags.rnn,
        allow_custom_ops=flags.allow_custom_ops,
        plugins=flags.plugin,
        optimize=not flags.no_optimize,
        disable=flags.disable and ",".join(flags.disable),
        why=flags.why and ",".join(flags.why),
        dump_ir=flags.dump_ir,
        report=flags.report,
        target=flags.target,
        allow_cpu_fallback=flags.allow_cpu_fallback,
        keep_names=flags.keep_names,
        max_flash=flags.max_flash,
        max_arena=flags.max_arena,
        labels=flags.labels and _label_files(flags.labels),
        normalize=flags.normalize,
        metadata=flags.metadata,
        verify=flags.verify,
        data=flags.data,
        tolerance=flags.tolerance,
        channels_last=flags.channels_last,
    )
    _print_warnings(result.warnings)
    print(summary(result), *result.explanations, sep="\n")


def verify(flags: Namespace) -> None:
    from litesmith.cli.summary import verification_summary

    result = litesmith.verify(
        _models(flags.model),
        flags.converted,
        context=flags.context,
        prefill=flags.prefill,
        data=flags.data,
        tolerance=flags.tolerance,
        channels_last=flags.channels_last,
        plugins=flags.plugin,
        target=flags.target,
        allow_cpu_fallback=flags.allow_cpu_fallback,
        **_model_arguments(flags),
    )
    print(verification_summary(result))


def tflite_convert(flags: Namespace) -> None:
    from litesmith.cli.summary import summary
    from litesmith.cli.tflite_convert import convert_as_tensorflow_does

    result = convert_as_tensorflow_does(flags)
    _print_warnings(result.warnings)
    print(summary(result))


def transform(flags: Namespace) -> None:
    from litesmith.cli.summary import transformation_summary

    chosen = _model_arguments(flags)
    signature, *others = chosen.pop("signatures") or [None]
    if others:
        raise UsageError("a GraphDef holds one signature: give --signature once")
    if sys.stderr.isatty():
        progress.watcher.set(_progress_bar)
    result = litesmith.transform(
        flags.model, flags.output, passes=flags.passes, signature=signature, **chosen
    )
    _print_warnings(result.warnings)
    print(transformation_summary(result))


def inspect(flags: Namespace) -> None:
    import json

    from litesmith.api import arguments
    from litesmith.api.inspection import describe
    from litesmith.cli.description import description_text
    from litesmith.compile import stages
    from litesmith.formats.opening import opened
    from litesmith.ir.text import model_text
    from litesmith.report.dot import dot_text

    options = arguments.reading_options(**_model_arguments(flags), plugins=flags.plugin)
    options = arguments.with_lengths(options, flags.context, flags.prefill)
    with opened(_models(flags.model), options) as (source, options):
        if flags.ir or flags.dot:
            model = stages.read(source, options)
            print(model_text(model) if flags.ir else dot_text(model))
            return
        description, failure = describe(source, options)
    if flags.json:
        print(json.dumps(description, indent=2))
        return
    _print_warnings(description["warnings"])
    print(description_text(description))
    print(f"What would not convert:\n\n{failure}" if failure.errors else "Everything converts.")


def run(flags: Namespace) -> None:
    from litesmith.api.running import run_file
    from litesmith.cli.answers_text import answers_text

    if sys.stderr.isatty():
        progress.watcher.set(_progress_bar)
    data = _path(flags.data)
    output = _path(flags.output)
    answers = run_file(Path(flags.model), _running_options(flags), data, output, flags.prompt)
    if isinstance(answers, str):
        print(*(printable(line.expandtabs()) for line in answers.splitlines()), sep="\n")
    else:
        _print_warnings(answers.warnings)
        print(answers_text(answers, output))


def profile(flags: Namespace) -> None:
    import json

    from litesmith.api import profiles
    from litesmith.cli.profile_text import profile_text

    paths = [Path(each) for each in (flags.model, flags.other) if each is not None]
    options = _running_options(flags)
    found = profiles.profile(paths, options, _path(flags.data), flags.threads, flags.target)
    for model in found.get("models", ()):
        _print_warnings([f"{printable(model['path'])}: {each}" for each in model["warnings"]])
    print(json.dumps(found, indent=2) if flags.json else profile_text(found))


def passes(_: Namespace) -> None:
    from litesmith.cli.description import passes_text

    print(passes_text())


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _models(texts: list[str]) -> str | dict[str, str]:
    """One model, or several that are each given as SIGNATURE=MODEL."""
    if len(texts) == 1 and ("=" not in texts[0] or Path(texts[0]).exists()):
        return texts[0]
    models: dict[str, str] = {}
    for text in texts:
        key, _, path = text.partition("=")
        if not (key and path):
            example = "encode=a.pt2 decode=b.pt2; the output goes after -o"
            raise UsageError(f"{text} has no signature's name: give several models as {example}")
        if key in models:
            raise UsageError(f"the signature '{key}' is given twice")
        models[key] = os.path.expanduser(path)  # noqa: PTH111 (some shells leave a ~ after =)
    return models


def _layer_modes(texts: list[str]) -> dict[str, str]:
    modes: dict[str, str] = {}
    for text in texts:
        pattern, _, mode = text.rpartition("=")
        if not pattern:
            raise UsageError(f"--layer-mode {text} names no layer: write --layer-mode PATTERN=MODE")
        modes.pop(pattern, None)  # the last one counts
        modes[pattern] = mode.strip()
    return modes


def _label_files(texts: list[str]) -> str | dict[str, str]:
    from litesmith.options.metadata import ANY_OUTPUT

    files: dict[str, str] = {}
    for text in texts:
        is_named = "=" in text and not Path(text).exists()
        output, file = text.split("=", 1) if is_named else (ANY_OUTPUT, text)
        if files.setdefault(output, file) != file:
            raise UsageError("--labels is given twice: name each output, as --labels OUTPUT=FILE")
    return files[ANY_OUTPUT] if list(files) == [ANY_OUTPUT] else files


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)


def _running_options(flags: Namespace) -> Options:
    from litesmith.api import arguments

    return arguments.reading_options(flags.signature, None, None, None, _shapes(flags.shape))


def _model_arguments(flags: Namespace) -> dict[str, Any]:
    names = {key: getattr(flags, key) for key in ("tags", "inputs", "outputs")}
    return {"signatures": flags.signature, "shapes": _shapes(flags.shape), **names}


def _shapes(texts: list[str]) -> dict[str, str]:
    shapes: dict[str, str] = {}
    for text in texts:
        name, equals, shape = text.rpartition("=")
        if not (equals and name.strip()):
            raise UsageError(f"--shape {text} names no input: write --shape NAME=1,224,224,3")
        if shapes.setdefault(name.strip(), shape) != shape:
            raise UsageError(f"--shape is given twice for '{name}'")
    return shapes


def _progress_bar(items: Collection[Any], activity: str) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(items, activity, delay=SECONDS_BEFORE_PROGRESS, leave=False, unit="")
