"""The rules that optimize a graph. For one operator, they are tried in the order of `RULES`."""

from litesmith.options import Options
from litesmith.passes import (
    absorption,
    activations,
    affine,
    arithmetic,
    batch_first,
    chunking,
    convolutions,
    counting,
    error_function,
    l2_normalization,
    layers,
    loops,
    lstm_fusion,
    matmuls,
    movement,
    narrowing,
    projections,
    reductions,
    sizes,
    slices,
    transpose_cancellation,
    transposes,
    updates,
    upsampling,
    without_int64,
)
from litesmith.rewrite import Rule

__all__ = ["layers", "without_int64"]

RULES = [
    *transpose_cancellation.rules,
    *transposes.rules,
    *arithmetic.rules,
    *upsampling.rules,
    *movement.rules,
    *slices.rules,
    *updates.rules,
    *sizes.rules,
    *reductions.rules,
    *l2_normalization.rules,
    *error_function.rules,
    *activations.rules,
    *matmuls.rules,
    *batch_first.rules,
    *convolutions.rules,
    *affine.rules,
    *absorption.rules,
    *loops.rules,
    *counting.rules,
    *projections.rules,
]
NARROWING_RULES = narrowing.rules
CHUNKING_RULES = chunking.rules

# These clean up after a target's rewrites, and never make anything that it would rewrite again.
_TIDYING = ("unchanged_shape", "merge_reshapes", "constant_reshape", "merge_casts")
TIDYING_RULES = [rule for rule in RULES if rule.name in _TIDYING]


def optimizing_rules(options: Options) -> list[Rule]:
    has_no_loops = options.target.is_accelerator and not options.allow_cpu_fallback
    unrolling = loops.unrolling_rules if options.rnn == "unroll" or has_no_loops else []
    return [*options.plugin_rules, *RULES, *unrolling, *options.target.optimizing_rules]


def layer_rules(options: Options) -> list[Rule]:
    fusing = lstm_fusion.rules if options.rnn == "fused" else []
    return [*layers.RECOVERING_RULES, *fusing]
