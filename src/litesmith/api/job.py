"""One conversion, from checked options to its files: compile, write, verify, report."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from litesmith.analysis.cost import operator_counts
from litesmith.api.collector import collector_paused
from litesmith.api.destinations import check_destinations
from litesmith.api.results import Conversion, signature_of
from litesmith.compile.compilation import Compilation
from litesmith.compile.stages import compile_model
from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.notices import collecting_warnings, warn
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import naming_errors, replacing
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.opening import opened
from litesmith.formats.registry import TFLITE, is_live
from litesmith.formats.tflite.writing.writer import write
from litesmith.options import Options
from litesmith.program import Program

if TYPE_CHECKING:
    from litesmith.calibration.cost import QuantizationCost
    from litesmith.verification.verdict import Verification

HEADER_SUFFIXES = (".h", ".hpp")


def is_header(destination: Path) -> bool:
    return destination.suffix.lower() in HEADER_SUFFIXES


def run_conversion(
    model: Any, destination: Path, options: Options, arguments: Mapping[str, Any] = {}
) -> Conversion:
    """`model` is a path or a live Keras model. The report shows the caller's `arguments`."""
    has_plugins = bool(options.plugin_lowerings or options.plugin_rules)
    has_samples = options.calibration is not None or options.data is not None
    runs_own_code = is_live(model) or has_samples or has_plugins
    with nullcontext() if runs_own_code else collector_paused():
        return _convert(model, destination, Compilation(options), arguments)


def _convert(
    given: Any, destination: Path, compilation: Compilation, arguments: Mapping[str, Any]
) -> Conversion:
    started = time.perf_counter()
    _check_outputs(given, destination, compilation.options)
    cost = None
    with collecting_warnings() as warnings, ExitStack() as cleanup:

        def report(**outcome: Any) -> None:
            if path := compilation.options.report:
                from litesmith.report.saving import save_report

                save_report(path, arguments, compilation, warnings, cost, **outcome)

        try:
            source, compilation.options = cleanup.enter_context(opened(given, compilation.options))
            program, cost = _compile(source, compilation, cleanup)
            if caveat := compilation.options.target.caveat:
                warn(caveat)
            # Only once it is verified and reported does a model reach the destination.
            with Stage("write"), replacing(destination) as draft:
                written = _write(program, draft, destination, compilation, cleanup)
                verification = _verify(source, written, compilation)
                report(program=program, written=written)
        except ConversionError as error:
            report(errors=error.errors)
            raise
    model = program.model
    watched = compilation.options.watched
    return Conversion(
        path=destination,
        signatures={key: signature_of(graph) for key, graph in model.graphs.items()},
        operators_before=sum(operator_counts(model.outlines[key]).total() for key in model.graphs),
        operators_after=len(program.operators),
        size=destination.stat().st_size,
        seconds=time.perf_counter() - started,
        warnings=warnings,
        explanations=[line for name in watched for line in compilation.explanation(name)],
        verification=verification,
        quantization=cost,
    )


def _check_outputs(model: Any, destination: Path, options: Options) -> None:
    outputs = [(destination, None if is_header(destination) else TFLITE)]
    if options.report:
        outputs.append((options.report, None))
    check_destinations(outputs, None if is_live(model) else Path(model))


def _compile(
    source: Path, compilation: Compilation, cleanup: ExitStack
) -> tuple[Program, QuantizationCost | None]:
    if not compilation.options.quantizes:
        return compile_model(source, compilation), None
    from litesmith.calibration.quantizer import quantize

    with Stage("quantize"):
        return quantize(source, compilation, cleanup.enter_context(scratch_folder()))


def _write(
    program: Program,
    draft: BinaryIO,
    destination: Path,
    compilation: Compilation,
    cleanup: ExitStack,
) -> Path:
    """Returns the path of the .tflite file. A header is made from a temporary one."""
    with compilation.stage("write"):
        if not is_header(destination):
            with naming_errors(destination):
                write(program, draft, compilation.options.target.reads_offsets)
                draft.flush()
            return Path(draft.name)
        from litesmith.formats.tflite.writing.header import write_header

        path = cleanup.enter_context(scratch_folder()) / "model.tflite"
        file = cleanup.enter_context(path.open("w+b"))
        with naming_errors(path):
            write(program, file, allows_offsets=False)
            file.flush()
        with naming_errors(destination):
            write_header(program, file, destination.stem, draft)
        return path


def _verify(source: Path, written: Path, compilation: Compilation) -> Verification | None:
    options = compilation.options
    if not options.verifies:
        return None
    from litesmith.verification.verdict import compare_with_source

    if options.tolerance is None:
        options = replace(options, tolerance=options.max_error)
    with compilation.stage("verify-answers"):
        return compare_with_source(source, written, options)
