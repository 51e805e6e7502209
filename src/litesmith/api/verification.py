"""`verify`: whether a .tflite file gives the answers of the model that it was made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.api.containers import bare_model
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.stages import Stage
from litesmith.formats.opening import opened
from litesmith.samples import Data
from litesmith.verification import verdict
from litesmith.verification.verdict import Verification

__all__ = ["Verification", "verify"]


def verify(
    model: PathLike | Any,
    converted: PathLike,
    *,
    data: Data | None = None,
    tolerance: float | None = None,
    signatures: arguments.Names = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
    context: int | None = None,
    prefill: arguments.Lengths = None,
    channels_last: bool = False,
    plugins: Iterable[PathLike] = (),
    target: str = "litert",
    allow_cpu_fallback: bool = False,
) -> Verification:
    """Raises MismatchError if an answer differs, and otherwise as `convert` does.

    If `target` is an accelerator, the file runs there too.
    """
    options = replace(
        arguments.reading_options(signatures, tags, inputs, outputs, shapes, plugins),
        channels_last=channels_last,
        target_name=target,
        allow_cpu_fallback=allow_cpu_fallback,
        data=data,
        tolerance=arguments.share(tolerance, "tolerance"),
    )
    arguments.check_fallback(options)
    options = arguments.with_lengths(options, context, prefill)
    with (
        opened(model, options) as (source, options),
        Stage("verify"),
        bare_model(Path(converted), options) as (bare, options),
        collecting_warnings() as warnings,
    ):
        result = verdict.compare_with_source(source, bare, options)
    return replace(result, caveats=[*warnings, *result.caveats])
