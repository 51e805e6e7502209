"""The elementwise functions that few models use, and that are built from many operators."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.formats.tensorflow.lowerings.registry import lower_directly
from litesmith.nn import bits, functions, gamma, trigonometry

lower_directly(
    {
        "Tan": trigonometry.tan,
        "Asin": functions.of_floats(trigonometry.asin),
        "Acos": functions.of_floats(trigonometry.acos),
        "Atan": functions.of_floats(trigonometry.atan),
        "Sinh": functions.of_floats(trigonometry.sinh),
        "Cosh": functions.of_floats(trigonometry.cosh),
        "Asinh": functions.of_floats(trigonometry.asinh),
        "Acosh": functions.of_floats(trigonometry.acosh),
        "Atanh": functions.of_floats(trigonometry.atanh),
        "Lgamma": functions.of_floats(gamma.lgamma),
        "Digamma": functions.of_floats(gamma.digamma),
        "Zeta": functions.of_floats(gamma.zeta),
        "Erfinv": functions.of_floats(functions.erfinv),
        "BitwiseXor": ops.bitwise_xor,
        "BitwiseAnd": bits.bitwise_and,
        "BitwiseOr": bits.bitwise_or,
        "Invert": bits.invert,
        "PopulationCount": lambda x: ops.cast(bits.population_count(x), np.dtype(np.uint8)),
        "LeftShift": bits.left_shift,
        "RightShift": ops.right_shift,
    }
)
