"""Which operations read a model's large constants, and which of those constants are copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import google_crc32c
import numpy as np

from litesmith.ir import Array, Constant, Graph, Use
from litesmith.ir.constants import Origin

WeightUses = dict[Constant, list[Use]]


def weight_reads(graphs: Iterable[Graph]) -> WeightUses:
    """Each large constant with its uses, in these graphs and in their regions."""
    reads: WeightUses = {}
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


def are_equal(a: Array, b: Array) -> bool:
    """Whether two arrays are equal. If their first rows differ, the rest is not read."""
    return (
        (a.dtype, a.shape) == (b.dtype, b.shape)
        and np.array_equal(a[0], b[0])
        and np.array_equal(a, b)
    )


def duplicated_origins(counts: dict[Constant, int]) -> set[Origin]:
    """The source weights that would be stored more than once, given each constant's copies.

    An origin is left out if the constants made from it are only pieces, and no larger in all.
    """
    elements: Counter[Origin] = Counter()
    uses: Counter[Origin] = Counter()
    for x, count in counts.items():
        if x.is_vector:
            continue
        for origin in x.origins:
            elements[origin] += count * min(x.size, origin.size)
            uses[origin] += count
    return {
        origin for origin, count in uses.items() if count > 1 and elements[origin] > origin.size
    }


def representatives(reads: WeightUses, origins: set[Origin]) -> dict[Constant, Constant]:
    """Maps each constant that was made from these origins to the first that is equal to it."""
    found: dict[Constant, Constant] = {}
    by_checksum: dict[object, Constant] = {}
    for x in reads:
        if x.dtype.kind in "fiu" and not origins.isdisjoint(x.origins):
            array = np.ascontiguousarray(x.array)
            checksum = google_crc32c.value(array.reshape(-1).view(np.uint8))
            first = by_checksum.setdefault((type(x), x.type, checksum), x)
            found[x] = first if first is x or are_equal(first.array, array) else x
    return found
