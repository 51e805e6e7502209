"""IR to better IR. For one operator, rules are tried in the order of this list."""

from litesmith.options import Options
from litesmith.passes import (
    absorption,
    activations,
    affine,
    arithmetic,
    chunking,
    convolutions,
    layers,
    layout,
    loops,
    lstm,
    matmuls,
    moments,
    movement,
    narrowing,
    normalization,
    projections,
    sizes,
    slices,
    upsampling,
)
from litesmith.rewrite import Rule

RULES = [
    *layout.rules,
    *arithmetic.rules,
    *upsampling.rules,
    *movement.rules,
    *slices.rules,
    *sizes.rules,
    *moments.rules,
    *normalization.rules,
    *activations.rules,
    *matmuls.rules,
    *convolutions.rules,
    *affine.rules,
    *absorption.rules,
    *loops.rules,
    *projections.rules,
]
NARROWING_RULES = narrowing.rules
CHUNKING_RULES = chunking.rules

# These clean up after a target's rewrites, and never make anything that it would rewrite again.
_TIDYING = ("unchanged_shape", "merge_reshapes", "constant_reshape", "merge_casts")
TIDYING_RULES = [rule for rule in RULES if rule.name in _TIDYING]


def optimizing_rules(options: Options) -> list[Rule]:
    unrolling = loops.unrolling_rules if options.rnn == "unroll" else []
    return [*options.plugin_rules, *RULES, *unrolling, *options.target.optimizing_rules]


def layer_rules(options: Options) -> list[Rule]:
    fusing = lstm.rules if options.rnn == "fused" else []
    return [*layers.RECOVERING_RULES, *fusing]
