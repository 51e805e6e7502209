"""The other builtins. No IR operator is written as one, so only a .tflite source has them."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.ir import Value
from litesmith.kernels.kernel import Kernel, Reads


def _first_operand(_: Any, x: Value, *rest: Value) -> Value:
    return x


KERNELS = [
    Kernel("ADD_N", read=_first_operand, reads=Reads.SHAPES, releases="1.14"),
    Kernel("DENSIFY", read=_first_operand, reads=Reads.SHAPES, releases="2.2"),
    Kernel(
        "EMBEDDING_LOOKUP",
        read=lambda _, ids, table: ops.Gather()(table, ids),
        reads=Reads.SHAPES,
        releases="1.13 1.14 1.14 2.18 2.21",
    ),
    Kernel("FAKE_QUANT", read=_first_operand, reads=Reads.SHAPES, releases="1.5 1.10"),
    Kernel("BIDIRECTIONAL_SEQUENCE_LSTM", releases="1.14 1.14 1.14"),
    Kernel("BIDIRECTIONAL_SEQUENCE_RNN", releases="1.14 1.14 2.3"),
    Kernel("BUCKETIZE", releases="2.8"),
    Kernel("DILATE", releases="2.15"),
    Kernel("EMBEDDING_LOOKUP_SPARSE", releases="1.5"),
    Kernel("HASHTABLE_LOOKUP", releases="1.5"),
    Kernel("HASHTABLE_SIZE", releases="2.5"),
    Kernel("LSH_PROJECTION", releases="1.5"),
    Kernel("LSTM", releases="1.7 1.10 1.14 2.3"),
    Kernel("MATRIX_DIAG", releases="1.14"),
    Kernel("MATRIX_SET_DIAG", releases="1.14"),
    Kernel("NON_MAX_SUPPRESSION_V5", releases="2.1"),
    Kernel("RANK", releases="1.14"),
    Kernel("REDUCE_WINDOW", releases="2.15"),
    Kernel("RNN", releases="1.5 1.14 2.3"),
    Kernel("SEGMENT_SUM", releases="2.2"),
    Kernel("SKIP_GRAM", releases="1.5"),
    Kernel("SPARSE_TO_DENSE", releases="1.9 1.14 1.15"),
    Kernel("STABLEHLO_CASE", releases="2.17"),
    Kernel("STABLEHLO_COMPOSITE", releases="2.17", float_only=("int8", "int16x8")),
    Kernel("STABLEHLO_GATHER", releases="2.16"),
    Kernel("STABLEHLO_PAD", releases="2.16"),
    Kernel("STABLEHLO_REDUCE_WINDOW", releases="2.16"),
    Kernel("STABLEHLO_RNG_BIT_GENERATOR", releases="2.15"),
    Kernel("STABLEHLO_SCATTER", releases="2.15"),
    Kernel("SVDF", releases="1.5 1.14 2.2 2.3"),
    Kernel("UNIDIRECTIONAL_SEQUENCE_RNN", releases="1.14 1.14 2.3"),
]
