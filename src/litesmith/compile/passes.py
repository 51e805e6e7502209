"""The passes between reading a model and writing it, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from litesmith import ops, passes, targets
from litesmith.compile import quantizing
from litesmith.compile.rewriter import Rewriter
from litesmith.diagnostics.notices import warn
from litesmith.ir import Graph, Model
from litesmith.ir.invariants import check_invariants
from litesmith.options import Options
from litesmith.passes.weight_guard import WeightGuard
from litesmith.passes.weight_sharing import sharing_rules
from litesmith.quantize import dynamic_sources, narrow_sources
from litesmith.rewrite import Driver, Rule
from litesmith.targets import copies, outputs
from litesmith.targets import deferred_shapes as late_shapes
from litesmith.targets.check import check_kernels


def _apply_rules(model: Model, options: Options, rewriter: Rewriter) -> None:
    rewriter.for_each_graph(rewriter.to_fixed_point)


def _apply_rules_once(model: Model, options: Options, rewriter: Rewriter) -> None:
    rewriter.for_each_graph(rewriter.once)


class Pass(NamedTuple):
    """`run` edits the model through the rewriter, which holds the rules chosen by `rules`."""

    name: str
    summary: str
    rules: Callable[[Options], Sequence[Rule]] = lambda _: ()
    run: Callable[[Model, Options, Rewriter], None] = _apply_rules
    is_optional: bool = False
    is_needed: Callable[[Model, Options], bool] = lambda *_: True  # if not, no rule is loaded


def _rules_in(module: str) -> Callable[[Options], Sequence[Rule]]:
    """The rules of a module that is imported only if its pass is needed."""
    return lambda _: import_module(f"litesmith.{module}").rules


def _has_loops(model: Model, options: Options) -> bool:
    graphs = [
        part for graph in [*model.graphs.values(), *model.callees] for part in graph.with_regions()
    ]
    return any(isinstance(each.op, ops.While) for part in graphs for each in part.operations())


def _is_untuned(model: Model, options: Options) -> bool:
    return not model.is_tuned or bool(options.plugin_rules)


def _optimize(model: Model, options: Options, rewriter: Rewriter) -> None:
    if model.is_optimized:
        return
    keeps_float16 = "float16" in options.narrow_weights
    guard = WeightGuard(model.graphs.values(), rewriter.on_trial, keeps_float16)
    rewriter.for_each_graph(lambda graph: rewriter.to_fixed_point(graph, guard))
    model.is_optimized = True


def _rewrite_layers(model: Model, options: Options, rewriter: Rewriter) -> None:
    rewriter.for_each_graph(rewriter.to_fixed_point)
    if rewriter.rule_counts:
        model.is_optimized = False


def _warn_of_loops(model: Model, options: Options, rewriter: Rewriter) -> None:
    rule = {"unroll": "unroll_loop", "fused": "fuse_lstm"}.get(options.rnn)
    operations = (each for graph in model.graphs.values() for each in graph.operations())
    if rule and any(isinstance(each.op, ops.While) for each in operations):
        warn(f"--rnn {options.rnn} left a loop as it was; --why {rule} gives the reason")


def _share_weights(model: Model, options: Options, rewriter: Rewriter) -> None:
    # Only a dense layer has a kernel for integer weights.
    stays_float = not options.quantizes or options.recipe.mode == "fp16"
    if rules := sharing_rules(model.graphs.values(), keeps_dense_layers=not stays_float):
        rewriter.for_each_graph(Driver(rules, "share-weights").run)


def _drop_int64(model: Model, options: Options, rewriter: Rewriter) -> None:
    from litesmith.passes.without_int64 import narrow_interface

    if model.source_file is None:  # a .tflite source keeps the records of its inputs and outputs
        rewriter.for_each_graph(narrow_interface)
    rewriter.for_each_graph(rewriter.once)


def _check_kernels(model: Model, options: Options, rewriter: Rewriter) -> None:
    rewriter.for_each_graph(lambda graph: check_kernels(graph, options.target))


def _check_ir(model: Model, options: Options, rewriter: Rewriter) -> None:
    def check(graph: Graph) -> None:
        for part in graph.with_regions():
            check_invariants(part)

    rewriter.for_each_graph(check)


_OPTIMIZE = Pass(
    "optimize",
    "simplify and fuse, to a fixed point",
    passes.optimizing_rules,
    _optimize,
    is_optional=True,
    is_needed=_is_untuned,
)
PASSES = [
    Pass(
        "input-ranges",
        "note the source's layers, and apply TensorFlow 1's input statistics",
        run=quantizing.note_source,
    ),
    Pass(
        "narrow-integers",
        "compute in int32 what is proven to fit",
        lambda _: passes.NARROWING_RULES,
    ),
    _OPTIMIZE,
    Pass(
        "recover-layers",
        "find the norms, attention and recurrent layers that the source has as simple operators",
        passes.layer_rules,
        _rewrite_layers,
        is_optional=True,
        is_needed=_is_untuned,
    ),
    # Here every layer is one operation. A pass that needs to know the layers goes here.
    Pass(
        "write-out-layers",
        "turn the layers that remain into simple operators",
        lambda options: [*options.target.layer_rules, *passes.layers.WRITING_RULES],
        _rewrite_layers,
    ),
    _OPTIMIZE,
    Pass("check-loops", "warn of the loops that --rnn has left", run=_warn_of_loops),
    Pass("share-weights", "store weights once, however many layers read them", run=_share_weights),
    Pass(
        "chunk-loops",
        "keep long loops from copying their results",
        _rules_in("passes.chunking"),
        is_optional=True,
        is_needed=_has_loops,
    ),
    Pass(
        "drop-int64",
        "use int32 for inputs, outputs and arithmetic, on a target without int64",
        _rules_in("passes.without_int64"),
        _drop_int64,
        is_needed=lambda _, options: not options.target.has_int64,
    ),
    Pass(
        "legalize",
        "rewrite what the target has no kernel for",
        lambda options: [*options.target.rules, *targets.LEGALIZING_RULES],
    ),
    Pass(
        "tidy",
        "clean up after legalizing",
        lambda _: [*passes.TIDYING_RULES, *targets.TIDYING_RULES],
        is_optional=True,
    ),
    Pass(
        "fit-axes",
        "give operators the number of axes that the target needs",
        lambda options: options.target.axis_rules,
        is_needed=lambda _, options: bool(options.target.axis_rules),
    ),
    Pass("check-kernels", "refuse what still has no kernel", run=_check_kernels),
    Pass(
        "fuse",
        "use the options of LiteRT's kernels",
        lambda _: targets.FUSING_RULES,
        is_optional=True,
    ),
    Pass(
        "integer-kernels",
        "run on integers where ranges are known",
        quantizing.integer_rules,
        quantizing.use_integer_kernels,
        is_optional=True,
        is_needed=quantizing.needs_integer_kernels,
    ),
    Pass(
        "dynamic-kernels",
        "use hybrid kernels for the layers that the source quantizes at run time",
        lambda _: dynamic_sources.rules,
        _apply_rules_once,
        is_optional=True,
    ),
    Pass(
        "shrink-weights",
        "store weights as --quantize says, or as narrow as they came",
        lambda _: narrow_sources.rules,
        quantizing.shrink_weights,
    ),
    Pass(
        "defer-shapes",
        "keep LiteRT from checking a region too early",
        lambda _: late_shapes.rules,
        _apply_rules_once,
    ),
    Pass(
        "separate-outputs",
        "give each output a tensor of its own",
        lambda _: outputs.rules,
        _apply_rules_once,
    ),
    Pass(
        "add-copies",
        "keep LiteRT from overwriting what it still needs",
        lambda _: copies.rules,
        _apply_rules_once,
    ),
    Pass(
        "avoid-faults",
        "copy the operands that the target would misread",
        lambda options: options.target.final_rules,
        _apply_rules_once,
    ),
    Pass("check-ir", "check the IR's invariants", run=_check_ir),
]
OPTIONAL_PASSES = [*dict.fromkeys(each.name for each in PASSES if each.is_optional)]
# A model is calibrated between these two parts, and may go through the second one many times.
_FIRST_TO_QUANTIZE = [each.name for each in PASSES].index("integer-kernels")
IN_FLOAT = range(_FIRST_TO_QUANTIZE)
FINISHING = range(_FIRST_TO_QUANTIZE, len(PASSES))
