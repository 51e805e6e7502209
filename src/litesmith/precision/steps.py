"""The two passes of quantization that need no calibration."""

from __future__ import annotations

from collections.abc import Callable, Collection

from litesmith.ir import Graph
from litesmith.options.recipe import CALIBRATED, Recipe
from litesmith.precision import ranges, weights
from litesmith.precision.ends import retype_ends
from litesmith.targets.target import Target


def use_ranges(graph: Graph, recipe: Recipe, target: Target, rewrite: Callable[[], None]) -> None:
    """`rewrite` applies the rules that make integer kernels."""
    if recipe.default_range:
        ranges.assume_default_ranges(graph, *recipe.default_range, target)
    elif not (recipe.has_integer_io or any(map(ranges.has_trained_ranges, graph.with_regions()))):
        return
    if target.has_uint8_kernels:
        ranges.prefer_unsigned(graph)
    rewrite()
    if recipe.has_integer_io or recipe.is_integer_only:
        while ranges.assume_kernel_ranges(graph):
            rewrite()
        retype_ends(graph, recipe)
        rewrite()


def shrink_weights(graphs: Collection[Graph], recipe: Recipe, target: Target) -> None:
    """Of the modes that litert-quantizer does, this does the part that it would leave float."""
    if recipe.mode == "fp16":
        weights.to_float16(graphs, recipe.kept)
        return
    if not recipe.mode:
        return
    if recipe.mode in CALIBRATED:
        weights.store_tied_embeddings(graphs, recipe.kept)
        if not target.has_hybrid_kernels:
            return
        graphs = [r for graph in graphs for each in graph.operations() for r in each.op.regions]
    weights.to_int8(
        graphs,
        recipe.kept,
        leaves_dense=recipe.mode == "int4",
        dense_by_row=target.has_dense_scales_by_row,
    )
