"""Forms that do not overflow in float16, in which phones run the GPU."""

from litesmith.targets.gpu import half_limits, half_masks, half_norms, half_sums

# These see the model as its source wrote it, before it is fitted to the GPU's kernels.
layer_rules = [*half_norms.rules, *half_masks.rules, *half_sums.rules]
rules = half_limits.rules
