"""The rules that optimize a graph. For one operator, they are tried in the order of `RULES`."""

from litesmith.options import Options
from litesmith.passes import (
    absorption,
    activations,
    affine,
    arithmetic,
    batch_first,
    convolutions,
    counting,
    error_function,
    l2_normalization,
    layers,
    loops,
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
)
from litesmith.rewrite import Rule

__all__ = ["layers"]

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

# These clean up after a target's rewrites, and never make anything that it would rewrite again.
_TIDYING = ("unchanged_shape", "merge_reshapes", "constant_reshape", "merge_casts")
TIDYING_RULES = [rule for rule in RULES if rule.name in _TIDYING]


def optimizing_rules(options: Options) -> list[Rule]:
    has_no_loops = options.target.is_accelerator and not options.allow_cpu_fallback
    unrolling = loops.unrolling_rules if options.rnn == "unroll" or has_no_loops else []
    return [*options.plugin_rules, *RULES, *unrolling, *options.target.optimizing_rules]


def layer_rules(options: Options) -> list[Rule]:
    if options.rnn != "fused":
        return layers.RECOVERING_RULES
    from litesmith.passes import lstm_fusion

    return [*layers.RECOVERING_RULES, *lstm_fusion.rules]
