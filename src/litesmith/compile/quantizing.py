"""The passes that quantize. Most conversions need none of them, so their code is imported late."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.compile.rewriter import Rewriter
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.rewrite import Rule


def note_source(model: Model, options: Options, rewriter: Rewriter) -> None:
    if not options.quantizes:
        return
    from litesmith.quantize.assumed_ranges import assume_input_ranges
    from litesmith.quantize.names import note_layer_nodes

    note_layer_nodes(model)
    rewriter.for_each_graph(lambda graph: assume_input_ranges(graph, options.recipe))


def integer_rules(_: Options) -> Sequence[Rule]:
    from litesmith.quantize.rewriting import rules

    return rules


def needs_integer_kernels(model: Model, options: Options) -> bool:
    graphs = (part for each in model.graphs.values() for part in each.with_regions())
    operations = (each for graph in graphs for each in graph.operations())
    return options.quantizes or any(isinstance(each.op, ops.Quantize) for each in operations)


def use_integer_kernels(model: Model, options: Options, rewriter: Rewriter) -> None:
    from litesmith.quantize import boundaries
    from litesmith.quantize.assumed_ranges import prefer_unsigned
    from litesmith.quantize.planning import make_plan

    if options.target.has_uint8_kernels and not (
        model.calibration and model.calibration.statistics
    ):
        rewriter.for_each_graph(prefer_unsigned)
    plan = make_plan(model, options)
    model.float_reasons = plan.reasons
    probes = dict(model.calibration.probes) if model.calibration else {}
    rewriter.for_each_graph(lambda graph: boundaries.retype_interface(graph, plan))
    rewriter.for_each_graph(lambda graph: boundaries.add_outputs(graph, probes))
    boundaries.retype_links(plan)
    rewriter.give(plan=plan)
    if plan.has_ranges:  # the plan has weighed step functions already
        rewriter.guards_rounding = False
    rewriter.for_each_graph(rewriter.to_fixed_point)


def shrink_weights(model: Model, options: Options, rewriter: Rewriter) -> None:
    if options.recipe.mode:
        from litesmith.quantize.shrinking import Shrinker

        Shrinker(model, options).run()
    rewriter.for_each_graph(rewriter.once)
