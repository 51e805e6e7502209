"""The runtimes that a model can be compiled for, and the rules that make it fit them."""

from litesmith.targets import (
    complex_numbers,
    dtypes,
    fusion,
    gpu,
    micro,
    missing_kernels,
    quirks,
    ranks,
    target,
    tflite_2_14,
    wide_integers,
)

TARGETS = {
    each.name: each for each in (target.LITERT, tflite_2_14.TARGET, micro.TARGET, gpu.TARGET)
}
# Every target has these. Its own `rules` are tried first.
LEGALIZING_RULES = [
    *quirks.rules,
    *complex_numbers.rules,
    *wide_integers.rules,
    *missing_kernels.rules,
    *dtypes.rules,
    *ranks.rules,
]
TIDYING_RULES = ranks.tidying_rules
FUSING_RULES = fusion.rules
