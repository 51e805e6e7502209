"""The runtimes that a model can be compiled for, and the rules that make it fit them."""

from importlib import import_module

from litesmith.targets import (
    complex_numbers,
    dtypes,
    fusion,
    missing_kernels,
    quirks,
    ranks,
    wide_integers,
)
from litesmith.targets.target import Target

# The module that holds each one's `TARGET`. It is imported on first use.
TARGETS = {"litert": "litert", "tflite-2.14": "tflite_2_14", "micro": "micro", "gpu": "gpu"}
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


def target_named(name: str) -> Target:
    target: Target = import_module(f"litesmith.targets.{TARGETS[name]}").TARGET
    return target
