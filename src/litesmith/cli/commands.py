"""One function for each command. Each imports what it needs, since start-up time counts."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Collection, Iterable
from typing import Any

import litesmith
from litesmith.diagnostics import progress
from litesmith.diagnostics.errors import UsageError

SECONDS_BEFORE_PROGRESS = 0.5


def convert(options: Namespace) -> None:
    from litesmith.cli.summary import summary

    if sys.stderr.isatty():
        progress.watcher.set(_progress_bar)
    result = litesmith.convert(
        options.model,
        options.output,
        **_selection(options),
        quantize=options.quantize,
        calibration=options.calibration,
        io_type=options.io_type,
        keep_float=options.keep_float,
        max_error=options.max_error,
        fast_math=options.fast_math,
        rnn=options.rnn,
        allow_custom_ops=options.allow_custom_ops,
        plugins=options.plugin,
        optimize=not options.no_optimize,
        disable=options.disable and ",".join(options.disable),
        why=options.why and ",".join(options.why),
        dump_ir=options.dump_ir,
        report=options.report,
        target=options.target,
        verify=options.verify,
        data=options.data,
        tolerance=options.tolerance,
        channels_last=options.channels_last,
    )
    _print_warnings(result.warnings)
    print(summary(result), *result.explanations, sep="\n")


def verify(options: Namespace) -> None:
    from litesmith.cli.summary import verification_summary

    result = litesmith.verify(
        options.model,
        options.converted,
        data=options.data,
        tolerance=options.tolerance,
        channels_last=options.channels_last,
        plugins=options.plugin,
        **_selection(options),
    )
    print(verification_summary(result))


def tflite_convert(options: Namespace) -> None:
    from litesmith.cli.summary import summary
    from litesmith.cli.tflite_convert import job_for

    result = job_for(options).run()
    _print_warnings(result.warnings)
    print(summary(result))


def transform(options: Namespace) -> None:
    from litesmith.cli.summary import transformation_summary

    selection = _selection(options)
    signature, *others = selection.pop("signatures") or [None]
    if others:
        raise UsageError("a GraphDef holds one signature: give --signature once")
    if sys.stderr.isatty():
        progress.watcher.set(_progress_bar)
    result = litesmith.transform(
        options.model, options.output, passes=options.passes, signature=signature, **selection
    )
    _print_warnings(result.warnings)
    print(transformation_summary(result))


def inspect(options: Namespace) -> None:
    import json

    from litesmith.api import arguments
    from litesmith.api.inspection import survey
    from litesmith.cli.description import description_text
    from litesmith.compile import compiler
    from litesmith.compile.pipeline import Compilation
    from litesmith.formats.keras import opened
    from litesmith.ir.text import model_text
    from litesmith.plugins.loading import load_plugins
    from litesmith.report.dot import dot_text

    extensions = load_plugins(options.plugin)
    selection = arguments.selection(**_selection(options))._replace(lowerings=extensions.lowerings)
    with opened(options.model, selection) as (source, selection):
        if options.ir or options.dot:
            model = compiler.read(source, selection, Compilation())
            print(model_text(model) if options.ir else dot_text(model))
            return
        description, failure = survey(source, selection, extensions.rules)
    if options.json:
        print(json.dumps(description, indent=2))
        return
    _print_warnings(description["warnings"])
    print(description_text(description))
    print(f"What would not convert:\n\n{failure}" if failure.errors else "Everything converts.")


def passes(_: Namespace) -> None:
    from litesmith.cli.description import passes_text

    print(passes_text())


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _selection(options: Namespace) -> dict[str, Any]:
    shapes: dict[str, str] = {}
    for text in options.shape:
        name, equals, shape = text.rpartition("=")
        if not (equals and name.strip()):
            raise UsageError(f"--shape {text} names no input: write --shape NAME=1,224,224,3")
        if shapes.setdefault(name.strip(), shape) != shape:
            raise UsageError(f"--shape is given twice for '{name}'")
    names = {key: getattr(options, key) for key in ("tags", "inputs", "outputs")}
    return {"signatures": options.signature, "shapes": shapes, **names}


def _progress_bar(items: Collection[Any], activity: str) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(items, activity, delay=SECONDS_BEFORE_PROGRESS, leave=False, unit="")
