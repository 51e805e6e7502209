"""From a file of any format to a program that is ready to be written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from litesmith.analysis.cost import operator_counts
from litesmith.compile import passes
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError
from litesmith.diagnostics.locations import last_origin
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.stages import Stage
from litesmith.formats.bundle import Source, read_bundle
from litesmith.formats.finding import find_model
from litesmith.formats.registry import format_of
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.program import Program, build_program
from litesmith.targets.check import check_program
from litesmith.targets.dynamic_sizes import shapes_to_fix


def read(source: Source, options: Options) -> Model:
    with Stage("read"):
        if not isinstance(source, Path):
            return read_bundle(source, options, read)
        file = find_model(source)
        return format_of(file).read(file, options)


def compile_model(
    source: Source, compilation: Compilation, edit: Callable[[Model], None] | None = None
) -> Program:
    """`edit` sees the model between reading and the passes."""
    options = compilation.options
    # An accelerator needs its workarounds even where they add operators.
    may_copy = not options.quantizes and not options.target.is_accelerator
    options = replace(options, verbatim=may_copy and "optimize" in options.disabled)
    with compilation.stage("read"):
        model, options = _read_for_target(source, options)
    _check_metadata(model, compilation)
    if edit:
        edit(model)
    compilation.run(model)
    program = _checked_program(model, compilation)
    may_stay = model.source_file and may_copy and not options.verbatim
    if may_stay and (program is None or _is_longer_than_its_source(program)):
        with compilation.stage("read"):
            unchanged = read(source, replace(options, verbatim=True))
        compilation.run(unchanged)
        if unchanged_program := _checked_program(unchanged, compilation):
            compilation.rule_counts = {}
            program = unchanged_program
    program = program or _program_of_what_converts(model, compilation)
    program = _divided(program, compilation)
    # An edit may change the outputs, which the metadata describes.
    return program if edit else _with_metadata(program, compilation)


def compile_in_float(source: Source, compilation: Compilation) -> Model:
    """Return the model as it is just before it is quantized."""
    with compilation.stage("read"):
        model, _ = _read_for_target(source, compilation.options)
    _check_metadata(model, compilation)
    compilation.run(model, passes.IN_FLOAT)
    _drop_failed_signatures(model)
    return model


def finish(model: Model, compilation: Compilation) -> Program:
    """The program of a model that has been through the passes."""
    program = _checked_program(model, compilation) or _program_of_what_converts(model, compilation)
    return _with_metadata(_divided(program, compilation), compilation)


def distinct(problems: list[Problem]) -> list[Problem]:
    """Keep one problem for each node, though a node may have become several operations."""
    by_node: dict[object, Problem] = {}
    for problem in problems:
        by_node.setdefault(last_origin(problem.location) if problem.node else problem, problem)
    return list(by_node.values())


def _read_for_target(source: Source, options: Options) -> tuple[Model, Options]:
    """Return the model, and the options with any shapes that the target has fixed."""
    model = read(source, options)
    if shapes := shapes_to_fix(model, options.target):
        options = replace(options, shapes={**options.shapes, **shapes})
        model = read(source, options)
    return model, options


def _divided(program: Program, compilation: Compilation) -> Program:
    if not (compilation.options.allow_cpu_fallback and compilation.options.target.is_accelerator):
        return program
    from litesmith.targets.partitions import divided

    return divided(program, compilation.options.target)


def _check_metadata(model: Model, compilation: Compilation) -> None:
    if request := compilation.options.metadata:
        from litesmith.formats.tflite.metadata.attaching import check_fit

        with compilation.stage("metadata"):
            check_fit(model, request)


def _with_metadata(program: Program, compilation: Compilation) -> Program:
    if request := compilation.options.metadata:
        from litesmith.formats.tflite.metadata.attaching import with_metadata

        with compilation.stage("metadata"):
            return with_metadata(program, request)
    return program


def _checked_program(model: Model, compilation: Compilation) -> Program | None:
    """The program if the target can run all of it. Otherwise `model.problems` says why not."""
    has_check = compilation.options.target.unsupported_reason is not None
    if not any(model.problems.values()):
        program = _build(model, compilation)
        if not (has_check and _check_target(program, compilation)):
            return program
    if has_check:
        # Signatures are checked one by one, since an optional one can be left out.
        for key, graph in model.graphs.items():
            if not model.problems[key]:
                part = model if model.source_file else replace(model, graphs={key: graph})
                model.problems[key] = _check_target(_build(part, compilation), compilation)
    return None


def _build(model: Model, compilation: Compilation) -> Program:
    with compilation.stage("build-program"):
        return build_program(model)


def _check_target(program: Program, compilation: Compilation) -> list[Problem]:
    options = compilation.options
    with compilation.stage("check-target"):
        is_quantized = bool(options.recipe.mode)
        return check_program(program, options.target, is_quantized, options.allow_cpu_fallback)


def _is_longer_than_its_source(program: Program) -> bool:
    before = sum(operator_counts(outline).total() for outline in program.model.outlines.values())
    return len(program.operators) > before


def _program_of_what_converts(model: Model, compilation: Compilation) -> Program:
    _drop_failed_signatures(model)
    return _build(model, compilation)


def _drop_failed_signatures(model: Model) -> None:
    """Leaves out the optional signatures that have problems, and raises those of any other."""
    failed = {key: problems for key, problems in model.problems.items() if problems}
    model.graphs = {key: graph for key, graph in model.graphs.items() if key not in failed}
    fatal = [key for key in failed if key not in model.optional or not model.graphs]
    if fatal:
        raise ConversionError(distinct([p for key in fatal for p in failed[key]]), model.notes)
    for key, problems in failed.items():
        warn(f"skipped the signature '{key}': {problems[0]}")
