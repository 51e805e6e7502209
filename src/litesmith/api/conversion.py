"""`convert`: a .tflite file from a model of any format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.api.destinations import default_output
from litesmith.api.job import HEADER_SUFFIXES, Conversion, Job
from litesmith.compile.pipeline import OPTIONAL_PASSES, Settings
from litesmith.diagnostics.errors import UsageError
from litesmith.formats.keras import is_live
from litesmith.plugins.loading import load_plugins
from litesmith.precision.recipe import Recipe

if TYPE_CHECKING:
    from litesmith.samples import Data

__all__ = ["Conversion", "convert"]


def convert(
    model: PathLike | Any,
    output: PathLike | None = None,
    *,
    signatures: arguments.Names = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
    channels_last: bool = False,
    quantize: str | None = None,
    calibration: Data | None = None,
    io_type: str | None = None,
    keep_float: str | Iterable[str] = (),
    max_error: float | None = None,
    fast_math: bool = False,
    rnn: str = "while",
    target: str | None = None,
    allow_custom_ops: bool = False,
    plugins: Iterable[PathLike] = (),
    optimize: bool = True,
    disable: arguments.Names = None,
    why: arguments.Names = None,
    dump_ir: PathLike | None = None,
    report: PathLike | None = None,
    verify: bool = False,
    data: Data | None = None,
    tolerance: float | None = None,
) -> Conversion:
    """Convert a model to a .tflite file, or to a C header if `output` ends in .h.

    Without `output`, the file has the model's name with .tflite, in the current folder.

    Raises ConversionError if the model cannot be converted, and UsageError if the arguments make
    no sense. Either way, a file that is already at `output` stays as it was.
    """
    if output is None and is_live(model):
        raise UsageError("a live model has no file name: give an output")
    destination = default_output(Path(model)) if output is None else Path(output)
    extensions = load_plugins(plugins)
    chosen = arguments.selection(signatures, tags, inputs, outputs, shapes)
    selection = chosen._replace(
        channels_last=channels_last,
        allow_custom_ops=allow_custom_ops,
        lowerings=extensions.lowerings,
    )
    patterns = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    for is_given, is_met, message in (
        (data is not None or tolerance is not None, verify, "--data and --tolerance need --verify"),
        (
            calibration is not None or patterns,
            quantize,
            "--calibration and --keep-float need --quantize",
        ),
        (max_error is not None, calibration is not None, "--max-error needs --calibration"),
    ):
        if is_given and not is_met:
            raise UsageError(f"{message}: add it")
    input_type, _, output_type = (io_type or "float32").replace(" ", "").partition(",")
    disabled = arguments.names(disable, "disabled")
    skipped = [name for name in OPTIONAL_PASSES if not (name == "integer-kernels" and io_type)]
    settings = Settings(
        fast_math,
        disabled if optimize else disabled + skipped,
        arguments.names(why, "rules"),
        Path(dump_ir) if dump_ir else None,
        rnn,
        target or ("micro" if destination.suffix.lower() in HEADER_SUFFIXES else "litert"),
        extensions.rules,
        Recipe(quantize or "", input_type=input_type, output_type=output_type or input_type),
    )
    options = {"model": str(model), "output": str(destination), "optimize": optimize}
    options |= {name: getattr(selection, name) for name in _REPORTED}
    options |= {"rnn": rnn, "fast_math": fast_math, "target": settings.target, "disable": disabled}
    options |= {"quantize": quantize, "io_type": io_type, "keep_float": patterns}
    return Job(
        model,
        destination,
        selection,
        settings,
        calibration,
        patterns,
        arguments.share(max_error, "largest error"),
        verify,
        data,
        arguments.share(tolerance, "tolerance"),
        Path(report) if report else None,
        options | {"max_error": max_error},
    ).run()


_REPORTED = (
    "signatures",
    "tags",
    "inputs",
    "outputs",
    "shapes",
    "allow_custom_ops",
    "channels_last",
)
