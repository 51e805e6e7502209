"""One conversion, from checked options to its files: compile, write, verify, report."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from litesmith.analysis.cost import operator_counts
from litesmith.api.c_files import check_implied_header, files_of, is_c_code, write_c_files
from litesmith.api.collector import collector_paused
from litesmith.api.containers import Writer, bare_model, for_container, is_container, writer_for
from litesmith.api.destinations import check_destinations
from litesmith.api.results import Conversion, signature_of
from litesmith.compile.compilation import Compilation
from litesmith.compile.stages import compile_model
from litesmith.diagnostics.errors import ConversionError, UsageError
from litesmith.diagnostics.notices import collecting_warnings, warn
from litesmith.diagnostics.stages import Stage
from litesmith.filesystem.output_file import naming_errors, replacing_all
from litesmith.filesystem.scratch import scratch_folder
from litesmith.formats.bundle import Source
from litesmith.formats.opening import models_in, opened
from litesmith.formats.registry import LITERTLM, TFLITE, is_live
from litesmith.formats.tflite.writing.writer import write
from litesmith.options import Options
from litesmith.program import Program

if TYPE_CHECKING:
    from litesmith.calibration.cost import QuantizationCost
    from litesmith.program.arena import Arena
    from litesmith.report.budget import Budget
    from litesmith.verification.verdict import Verification


def run_conversion(
    model: Any, destination: Path, options: Options, arguments: Mapping[str, Any] = {}
) -> Conversion:
    """`model` is as `convert` takes it. The report shows the caller's `arguments`."""
    options = for_container(options) if is_container(destination) else options
    has_plugins = bool(options.plugin_lowerings or options.plugin_rules)
    has_samples = options.calibration is not None or options.data is not None
    runs_own_code = any(map(is_live, models_in(model))) or has_samples or has_plugins
    with nullcontext() if runs_own_code else collector_paused():
        return _convert(model, destination, Compilation(options), arguments)


def _convert(
    given: Any, destination: Path, compilation: Compilation, arguments: Mapping[str, Any]
) -> Conversion:
    started = time.perf_counter()
    paths = files_of(destination)
    _check_arguments(given, paths, compilation.options)
    cost = budget = None
    with collecting_warnings() as warnings, ExitStack() as cleanup:

        def report(**outcome: Any) -> None:
            if path := compilation.options.report:
                from litesmith.report.naming import model_name
                from litesmith.report.saving import save_report

                name = model_name(given)
                save_report(path, name, arguments, compilation, warnings, cost, budget, **outcome)

        try:
            source, compilation.options = cleanup.enter_context(opened(given, compilation.options))
            writer = _writer(source, destination, compilation.options)
            program, cost = _compile(source, compilation, cleanup)
            if caveat := compilation.options.target.caveat:
                warn(caveat)
            program, arena = _embedded(program, compilation)
            # Only once it is verified and reported does a model reach the destination.
            with Stage("write"), replacing_all(paths) as drafts:
                options = compilation.options
                with compilation.stage("write"):
                    written = _write_model(program, drafts[0], destination, writer, cleanup)
                    size = written.stat().st_size
                    budget = _budget(program, arena, size)
                    _check_limits(options, program, size, arena)
                    if is_c_code(destination):
                        write_c_files(program, budget, written, paths, drafts)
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
        size=size,
        seconds=time.perf_counter() - started,
        warnings=warnings,
        explanations=[line for name in watched for line in compilation.explanation(name)],
        verification=verification,
        quantization=cost,
        advice=[*compilation.options.notes, *compilation.advice],
        budget=budget,
        header=paths[1] if paths[1:] else None,
    )


def _check_arguments(model: Any, paths: list[Path], options: Options) -> None:
    if options.max_arena is not None and not options.target.is_embedded:
        raise UsageError("--max-arena is for microcontrollers: add --target micro")
    format = LITERTLM if is_container(paths[0]) else TFLITE
    outputs = [(path, None if is_c_code(path) else format) for path in paths]
    if options.report:
        outputs.append((options.report, None))
    for each in models_in(model):
        check_destinations(outputs, None if is_live(each) else Path(each))
    for header in paths[1:]:
        check_implied_header(header)


def _compile(
    source: Source, compilation: Compilation, cleanup: ExitStack
) -> tuple[Program, QuantizationCost | None]:
    if not compilation.options.quantizes:
        return compile_model(source, compilation), None
    from litesmith.calibration.quantizer import quantize

    with Stage("quantize"):
        return quantize(source, compilation, cleanup.enter_context(scratch_folder()))


def _embedded(program: Program, compilation: Compilation) -> tuple[Program, Arena | None]:
    if not compilation.options.target.is_embedded:
        return program, None
    from litesmith.api.embedding import embedded

    with compilation.stage("plan-memory"):
        return embedded(program, compilation.options)


def _writer(source: Source, destination: Path, options: Options) -> Writer:
    if is_container(destination):
        return writer_for(source, options)
    return partial(write, allows_offsets=options.target.reads_offsets)


def _write_model(
    program: Program, draft: BinaryIO, destination: Path, writer: Writer, cleanup: ExitStack
) -> Path:
    """Returns the path of the model's file. C code is made from a temporary one."""
    if not is_c_code(destination):
        with naming_errors(destination):
            writer(program, draft)
            draft.flush()
        return Path(draft.name)
    path = cleanup.enter_context(scratch_folder()) / "model.tflite"
    with naming_errors(path), path.open("w+b") as file:
        write(program, file, allows_offsets=False)
    return path


def _budget(program: Program, arena: Arena | None, size: int) -> Budget | None:
    if arena is None:
        return None
    from litesmith.report.budget import budget_of

    return budget_of(program, arena, size)


def _check_limits(options: Options, program: Program, size: int, arena: Arena | None) -> None:
    if options.max_flash is not None or options.max_arena is not None:
        from litesmith.report.budget import check_limits

        check_limits(options, program, size, arena)


def _verify(source: Source, written: Path, compilation: Compilation) -> Verification | None:
    options = compilation.options
    if not options.verifies:
        return None
    from litesmith.verification.verdict import compare_with_source

    if options.tolerance is None:
        options = replace(options, tolerance=options.max_error)
    with compilation.stage("verify-answers"), bare_model(written, options) as (model, options):
        return compare_with_source(source, model, options)
