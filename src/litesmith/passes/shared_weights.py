"""Keeps rewrites from making a file larger by copying or widening its weights.

Folding a norm into a dense layer makes new weights. If an embedding reads the old ones, the file
then holds both. Yet where every reader folds the same scale, as in two signatures of one network,
the results are equal and are stored once. Only a trial on a copy of the graphs tells which it is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import permutations

import google_crc32c
import numpy as np

from litesmith import ops
from litesmith.analysis.weights import Reads, fits_float16, weight_reads
from litesmith.ir import Array, Constant, Graph, Op, Operation, Value
from litesmith.ir.copying import copy_of
from litesmith.ir.values import Origin
from litesmith.ops.operands import is_all
from litesmith.rewrite import Driver, Miss, Outcome, Rule, RuleSet

# These only put weights into the layout of a kernel.
_LAYOUT_RULES = ("fully_connected", "groups_as_depthwise", "move_quantized_weights")


class WeightGuard:
    """Vetoes the rewrites that `optimize` would be seen to copy weights with, in a trial."""

    def __init__(
        self, graphs: Collection[Graph], optimize: Callable[[Graph], None], keeps_float16: bool
    ) -> None:
        reads = weight_reads(graphs)
        _tie_embeddings(reads)
        self._keeps_float16 = keeps_float16
        self._present = set(reads)
        self._protected = _read_more_than_once(reads)
        if self._protected:
            copies = [copy_of(graph) for graph in graphs]
            for copy in copies:
                optimize(copy)
            versions = _distinct(weight_reads(copies), self._protected).values()
            self._protected &= _exceeded(dict.fromkeys(versions, 1))

    def __call__(self, rule: Rule, created: Sequence[Operation[Op]]) -> Miss | None:
        operands = (x for operation in created for x in operation.inputs)
        news = [x for x in operands if isinstance(x, Constant) and x.origins]
        news = [x for x in news if x not in self._present]
        for x in () if rule.name in _LAYOUT_RULES else news:
            if not self._protected.isdisjoint(x.origins):
                return Miss("the weights have another reader, so the file would hold them twice")
            if self._keeps_float16 and x.is_from("float16") and not fits_float16(x):
                return Miss("the weights would no longer fit in float16")
        self._present.update(news)
        return None


def _tie_embeddings(reads: Reads) -> None:
    """Exporters often store a tied embedding a second time, for the layer that gives the logits."""
    matrices: dict[frozenset[Hashable], list[Constant]] = {}
    for x in reads:
        if x.rank == 2:
            matrices.setdefault(frozenset(x.shape), []).append(x)
    for alike in matrices.values():
        tables = [x for x in alike if all(_is_lookup(*read) for read in reads[x])]
        for table in tables if len(tables) < len(alike) else ():
            for x in alike:
                if x not in tables and x.origins != table.origins and _are_tied(table, x):
                    x.origins = table.origins


def _is_lookup(operation: Operation[Op], position: int) -> bool:
    return isinstance(operation.op, ops.Gather) and position == 0


def _are_tied(table: Constant, other: Constant) -> bool:
    rows = table.array
    array = other.array
    return table.dtype == other.dtype and (_are_equal(rows, array) or _are_equal(rows, array.T))


def _are_equal(a: Array, b: Array) -> bool:
    """The first rows nearly always settle it, and the rest then need not be read."""
    return a.shape == b.shape and np.array_equal(a[0], b[0]) and np.array_equal(a, b)


def _read_more_than_once(reads: Reads) -> set[Origin]:
    return _exceeded({x: len(readers) for x, readers in reads.items()})


def _exceeded(counts: dict[Constant, int]) -> set[Origin]:
    """The origins that go into several of these, which together are larger than they are."""
    elements: Counter[Origin] = Counter()
    uses: Counter[Origin] = Counter()
    for x, count in counts.items():
        for origin in () if x.is_vector else x.origins:
            elements[origin] += count * min(x.size, origin.size)
            uses[origin] += count
    return {
        origin for origin, count in uses.items() if count > 1 and elements[origin] > origin.size
    }


def _distinct(reads: Reads, origins: set[Origin]) -> dict[Constant, Constant]:
    """For each constant that was made of these origins, the first that is equal to it."""
    firsts: dict[Constant, Constant] = {}
    by_checksum: dict[object, Constant] = {}
    for x in reads:
        if x.dtype.kind in "fiu" and not origins.isdisjoint(x.origins):
            array = np.ascontiguousarray(x.array)
            checksum = google_crc32c.value(array.reshape(-1).view(np.uint8))
            first = by_checksum.setdefault((type(x), x.type, checksum), x)
            firsts[x] = first if first is x or _are_equal(first.array, array) else x
    return firsts


def share_weights(graphs: Collection[Graph], shares_transposes: bool) -> None:
    """Equal weights become one constant. A dense layer may also read its weights' transpose."""
    reads = weight_reads(graphs)
    shared = _exceeded(dict.fromkeys(reads, 1))
    if not shared:
        return
    for x, first in _distinct(reads, shared).items():
        if first is not x:
            for operation, position in reads[x]:
                operation.set_operand(position, first)
    if shares_transposes and (transposes := _transposes(weight_reads(graphs), shared)):
        rules = RuleSet()

        @rules.add(ops.FullyConnected)
        def read_transpose(_: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
            if weights not in transposes:
                return None
            product = ops.matmul(x, transposes[weights])
            return product if is_all(bias, 0) else product + bias

        for graph in graphs:
            Driver(rules).run(graph)


def _transposes(reads: Reads, origins: set[Origin]) -> dict[Value, Constant]:
    """Weights that only dense layers read, each with a constant that is their transpose."""
    by_origin: dict[Hashable, list[Constant]] = {}
    for x in reads:
        if x.rank == 2 and x.dtype.kind == "f" and not origins.isdisjoint(x.origins):
            by_origin.setdefault(x.origins, []).append(x)
    found: dict[Value, Constant] = {}
    for versions in by_origin.values():
        for x, other in permutations(versions, 2):
            is_free = x not in found.values() and other not in found
            if is_free and all(_is_dense(*read) for read in reads[x]):
                if x.dtype == other.dtype and _are_equal(x.array.T, other.array):
                    found[x] = other
    return found


def _is_dense(operation: Operation[Op], position: int) -> bool:
    is_layer = isinstance(operation.op, ops.FullyConnected)
    return is_layer and position == 1 and operation.inputs[0].rank > 1
