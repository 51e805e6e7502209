"""`convert`: a .tflite file from a model of any format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litesmith.api import arguments
from litesmith.api.arguments import PathLike
from litesmith.api.c_files import is_c_code
from litesmith.api.destinations import default_output
from litesmith.api.job import run_conversion
from litesmith.api.results import Conversion
from litesmith.compile.passes import OPTIONAL_PASSES
from litesmith.diagnostics.errors import UsageError
from litesmith.formats.opening import is_bundle
from litesmith.formats.registry import is_live
from litesmith.options.recipe import CALIBRATED, LAYER_MODES, Recipe

if TYPE_CHECKING:
    from litesmith.samples import Data

__all__ = ["Conversion", "convert"]

_REPORTED_AS_THEY_ARE = """signatures tags inputs outputs shapes allow_custom_ops channels_last rnn
fast_math context prefill keep_float max_error allow_cpu_fallback keep_names max_flash
max_arena""".split()


def convert(
    model: PathLike | Any,
    output: PathLike | None = None,
    *,
    signatures: arguments.Names = None,
    tags: arguments.Names = None,
    inputs: arguments.Names = None,
    outputs: arguments.Names = None,
    shapes: Mapping[str, arguments.ShapeLike] | None = None,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    context: int | None = None,
    prefill: arguments.Lengths = None,
    channels_last: bool = False,
    quantize: str | None = None,
    calibration: Data | None = None,
    io_type: str | None = None,
    keep_float: str | Iterable[str] = (),
    layer_modes: Mapping[str, str] | None = None,
    integer_only: bool = False,
    per_tensor: bool = False,
    max_error: float | None = None,
    fast_math: bool = False,
    rnn: str = "while",
    target: str | None = None,
    allow_cpu_fallback: bool = False,
    keep_names: bool = False,
    max_flash: int | str | None = None,
    max_arena: int | str | None = None,
    labels: arguments.Labels = None,
    normalize: arguments.MeanAndStd = None,
    metadata: PathLike | None = None,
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
    """Convert a model to a .tflite file.

    If `output` ends in .h, it is a C header, and if it ends in .cc, a C source with its header
    beside it. A language model may go to a .litertlm file, for LiteRT-LM. Without `output`, the
    file has the model's name with .tflite, in the current folder.

    `model` is a path, a live Keras or PyTorch model, or a mapping from signatures to such models.
    A PyTorch module needs `example_inputs`, and takes torch.export's `dynamic_shapes`.

    Raises ConversionError if the model cannot be converted, and UsageError if the arguments make
    no sense. Either way, a file that is already at `output` stays as it was.
    """
    if output is None and is_live(model):
        raise UsageError("a live model has no file name: give an output")
    if output is None and is_bundle(model):
        output = "model.tflite"
    destination = default_output(Path(model)) if output is None else Path(output)
    patterns = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    if not verify and (tolerance is not None or (data is not None and not quantize)):
        raise UsageError("--data and --tolerance need --verify: add it")
    if (calibration is not None or patterns) and not quantize:
        raise UsageError("--calibration and --keep-float need --quantize: add it")
    if (layer_modes or per_tensor) and not quantize:
        raise UsageError("--layer-mode and --per-tensor need --quantize: add it")
    if integer_only and quantize not in CALIBRATED:
        raise UsageError("--integer-only goes with --quantize int8 or int16x8")
    modes = list((layer_modes or {}).items())
    for _, mode in modes:
        if mode not in LAYER_MODES:
            raise UsageError(f"there is no layer mode '{mode}': choose {', '.join(LAYER_MODES)}")
        if mode in CALIBRATED and calibration is None:
            raise UsageError(f"the layer mode {mode} needs --calibration: add it")
    if max_error is not None and calibration is None:
        raise UsageError("--max-error needs --calibration: add it")
    input_type, _, output_type = (io_type or "float32").replace(" ", "").partition(",")
    disabled = arguments.names(disable, "disabled")
    skipped = [name for name in OPTIONAL_PASSES if not (name == "integer-kernels" and io_type)]
    options = replace(
        arguments.reading_options(signatures, tags, inputs, outputs, shapes, plugins),
        example_inputs=example_inputs,
        dynamic_shapes=dynamic_shapes,
        channels_last=channels_last,
        allow_custom_ops=allow_custom_ops,
        target_name=target or ("micro" if is_c_code(destination) else "litert"),
        allow_cpu_fallback=allow_cpu_fallback,
        keep_names=keep_names,
        max_flash=arguments.byte_count(max_flash, "--max-flash"),
        max_arena=arguments.byte_count(max_arena, "--max-arena"),
        metadata=arguments.metadata_request(labels, normalize, metadata, [destination, report]),
        rnn=rnn,
        fast_math=fast_math,
        disabled=disabled if optimize else disabled + skipped,
        recipe=Recipe(
            quantize or "",
            input_type=input_type,
            output_type=output_type or input_type,
            is_integer_only=integer_only,
            per_tensor=per_tensor,
        ),
        layer_modes=modes,
        calibration=calibration,
        keep_float=patterns,
        max_error=arguments.share(max_error, "largest error"),
        verifies=verify,
        data=data,
        tolerance=arguments.share(tolerance, "tolerance"),
        watched=arguments.names(why, "rules"),
        dump_folder=Path(dump_ir) if dump_ir else None,
        report=Path(report) if report else None,
    )
    arguments.check_fallback(options)
    options = arguments.with_lengths(options, context, prefill)
    reported = {
        "model": str(model),
        "output": str(destination),
        "optimize": optimize,
        **{name: getattr(options, name) for name in _REPORTED_AS_THEY_ARE},
        "target": options.target_name,
        "disable": disabled,
        "quantize": quantize,
        "io_type": io_type,
        "layer_modes": dict(modes),
        "integer_only": integer_only,
        "per_tensor": per_tensor,
        "labels": _as_text(labels),
        "normalize": options.metadata and options.metadata.normalization,
        "metadata": _as_text(metadata),
    }
    return run_conversion(model, destination, options, reported)


def _as_text(paths: arguments.Labels) -> str | dict[str, str] | None:
    if isinstance(paths, Mapping):
        return {name: str(path) for name, path in paths.items()}
    return None if paths is None else str(paths)
