"""From a file of any format to a model that is ready to be written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from litesmith.analysis.cost import operator_counts
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError, Problem, require
from litesmith.diagnostics.locations import UNKNOWN, last_origin
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.stages import Stage
from litesmith.formats.finding import find_model
from litesmith.formats.registry import ONNX, format_of
from litesmith.formats.tflite.carried import real_type
from litesmith.formats.tflite.layout import Layout
from litesmith.formats.tflite.resources import Step
from litesmith.formats.tflite.versions import version_of
from litesmith.ir import Constant, Model, Value
from litesmith.ir.types import dtype_name
from litesmith.options import Options
from litesmith.targets.target import Target, Use

_NARROW = ("float16", "int4")
_OTHER_WAY = "write this step another way in the model, or leave it out with --inputs or --outputs"
_OTHER_MODE = "choose another --quantize mode for this target, or use --keep-float for this layer"


def read(source: Path, options: Options) -> Model:
    with Stage("read"):
        file = find_model(source)
        format = format_of(file)
        require(format is ONNX or not options.channels_last, "--channels-last is for ONNX models")
        return format.read(file, options)


def compile_model(
    source: Path, compilation: Compilation, edit: Callable[[Model], None] | None = None
) -> Model:
    """`edit` sees the model between reading and the passes."""
    options = compilation.options
    options = replace(options, verbatim="optimize" in options.disabled and not options.quantizes)
    with compilation.stage("read"):
        model = read(source, options)
        if options.target.is_static and (shapes := _shapes_for_one_sample(model, options.target)):
            options = replace(options, shapes={**options.shapes, **shapes})
            model = read(source, options)
    if edit:
        edit(model)
    _finish(model, compilation)
    may_stay = model.envelope and not options.verbatim and not options.quantizes
    if may_stay and _is_worse_than_its_source(model):
        with compilation.stage("read"):
            unchanged = read(source, replace(options, verbatim=True))
        _finish(unchanged, compilation)
        if not any(unchanged.problems.values()):
            model = unchanged
            compilation.hits = {}
    keep_what_converts(model)
    return model


def distinct(problems: list[Problem]) -> list[Problem]:
    """One for each node, though it may have become several operations."""
    firsts: dict[object, Problem] = {}
    for problem in problems:
        firsts.setdefault(last_origin(problem.location) if problem.node else problem, problem)
    return list(firsts.values())


def _shapes_for_one_sample(model: Model, target: Target) -> dict[str, list[int]]:
    """Fixed shapes for the inputs whose batch size is dynamic."""
    shapes = {}
    for graph in model.graphs.values():
        for name, x in zip(graph.input_names, graph.inputs, strict=True):
            if not x.type.is_static:
                sizes = [size for size in x.shape[1:] if isinstance(size, int)]
                message = f"{target.title} needs fixed sizes, but '{name}' is {x.type}"
                require(len(sizes) == x.rank - 1, message, f"give them: --shape {name}=...")
                shapes[name] = [1, *sizes]
    if shapes:
        warn(f"the batch is fixed at 1, since {target.title} has no dynamic sizes")
    return shapes


def _finish(model: Model, compilation: Compilation) -> None:
    compilation.run(model)
    check_target(model, compilation, compilation.options.recipe.mode)


def check_target(model: Model, compilation: Compilation, mode: str) -> None:
    """`mode` is how the model has just been quantized, if at all."""
    if compilation.options.target.objection:
        with compilation.stage("check-target"):
            for key, graph in model.graphs.items():
                if not model.problems[key]:
                    part = model if model.envelope else replace(model, graphs={key: graph})
                    model.problems[key] = list(_objections(part, compilation, mode))


def _objections(model: Model, compilation: Compilation, mode: str) -> Iterator[Problem]:
    target = compilation.options.target
    layout = Layout(model)
    for step in (step for graph in layout.names for step in layout.steps(graph)):
        use = _use(step)
        if reason := target.objection and target.objection(use):
            message = f"{target.title} cannot run {step.builtin.custom_name or use.name}: {reason}"
            location = step.source.location if step.source else UNKNOWN
            operands = tuple(map(str, use.inputs))
            types = (*use.inputs, *use.outputs)
            is_narrow = any(t.quantization or dtype_name(t.dtype) in _NARROW for t in types)
            hint = _OTHER_MODE if mode and is_narrow else _OTHER_WAY
            yield Problem(message, hint, location, operands, target.code, "check-target")


def _use(step: Step) -> Use:
    builtin = step.builtin
    inputs = [x for x in builtin.inputs if x is not None]
    return Use(
        builtin.name,
        version_of(builtin, step.outputs),
        {"name": builtin.custom_name, **builtin.options},
        [real_type(x) for x in inputs],
        [not _is_weights(x) for x in inputs],
        [x.type for x in step.outputs],
        len(builtin.inputs),
        builtin.carried is not None,
    )


def _is_weights(x: Value) -> bool:
    while x.op and x.op.name.upper() in ("DEQUANTIZE", "DENSIFY"):
        x = x.inputs[-1]
    return isinstance(x, Constant)


def _is_worse_than_its_source(model: Model) -> bool:
    if any(model.problems.values()):
        return True
    before = sum(operator_counts(outline).total() for outline in model.outlines.values())
    return Layout(model).operator_count > before


def keep_what_converts(model: Model) -> None:
    failed = {key: problems for key, problems in model.problems.items() if problems}
    model.graphs = {key: graph for key, graph in model.graphs.items() if key not in failed}
    fatal = [key for key in failed if key not in model.optional or not model.graphs]
    if fatal:
        raise ConversionError(distinct([p for key in fatal for p in failed[key]]), model.notes)
    for key, problems in failed.items():
        warn(f"skipped the signature '{key}': {problems[0]}")
