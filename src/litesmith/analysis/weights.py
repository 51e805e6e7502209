"""Which operations read a model's large constants."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from litesmith.ir import Constant, Graph, Use

Reads = dict[Constant, list[Use]]


def weight_reads(graphs: Iterable[Graph]) -> Reads:
    """Each large constant with its uses, in these graphs and in their regions."""
    reads: Reads = {}
    for graph in graphs:
        for part in graph.with_regions():
            for operation in part.operations():
                for position, x in enumerate(operation.inputs):
                    if isinstance(x, Constant) and x.origins:
                        reads.setdefault(x, []).append(Use(operation, position))
    return reads


def fits_float16(x: Constant) -> bool:
    """Whether float16 holds every element exactly."""
    array = x.array
    with np.errstate(over="ignore"):
        return np.array_equal(array.astype(np.float16), array, equal_nan=True)
