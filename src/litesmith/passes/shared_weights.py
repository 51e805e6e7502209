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
from litesmith.ir import Array, Constant, Graph, Op, Operation, Use, Value
from litesmith.ir.copying import copy_of
from litesmith.ir.values import Origin
from litesmith.ops.operands import is_all
from litesmith.rewrite import Miss, Outcome, Rule, RuleSet

# These only put weights into the layout of a kernel.
_LAYOUT_RULES = ("fully_connected", "groups_as_depthwise", "move_quantized_weights")
MAX_VERSIONS = 4  # of one matrix, which are compared with each other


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
        made = [x for x in operands if isinstance(x, Constant) and x.origins]
        made = [x for x in made if x not in self._present]
        if rule.name in _LAYOUT_RULES:
            self._present.update(made)
            return None
        for x in made:
            if not self._protected.isdisjoint(x.origins):
                return Miss("the weights have another reader, so the file would hold them twice")
            if self._keeps_float16 and x.is_from("float16") and not fits_float16(x):
                return Miss("the weights would no longer fit in float16")
        self._present.update(made)
        return None


def _tie_embeddings(reads: Reads) -> None:
    """Exporters often store a tied embedding a second time, for the layer that gives the logits."""
    matrices: dict[frozenset[Hashable], list[Constant]] = {}
    for x in reads:
        if x.rank == 2:
            matrices.setdefault(frozenset(x.shape), []).append(x)
    for alike in matrices.values():
        tables = {x: None for x in alike if all(map(_is_lookup, reads[x]))}
        others = [x for x in alike if x not in tables]
        if not (tables and others):
            continue
        by_first_row = {table.array[0].tobytes(): table for table in tables}
        for x in others:
            array = x.array
            for candidate in (array, array.T):
                table = by_first_row.get(candidate[0].tobytes())
                if table is not None and _are_equal(table.array, candidate):
                    x.origins = table.origins


def _is_lookup(read: Use) -> bool:
    return isinstance(read.user.op, ops.Gather) and read.position == 0


def _are_equal(a: Array, b: Array) -> bool:
    """The first rows nearly always settle it, and the rest then need not be read."""
    return (
        (a.dtype, a.shape) == (b.dtype, b.shape)
        and np.array_equal(a[0], b[0])
        and np.array_equal(a, b)
    )


def _read_more_than_once(reads: Reads) -> set[Origin]:
    return _exceeded({x: len(readers) for x, readers in reads.items()})


def _exceeded(counts: dict[Constant, int]) -> set[Origin]:
    """The origins that go into several of these, which together are larger than they are."""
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


def sharing_rules(graphs: Collection[Graph], keeps_dense_layers: bool) -> list[Rule]:
    """Rules that leave one constant where these graphs hold equal weights, or transposed ones."""
    reads = weight_reads(graphs)
    shared = _exceeded(dict.fromkeys(reads, 1))
    firsts = _distinct(reads, shared)
    merged: Reads = {}
    for x, first in firsts.items():
        merged.setdefault(first, []).extend(reads[x])
    transposes = _transposes(merged, keeps_dense_layers)
    rules = RuleSet()

    @rules.add(Op)
    def read_equal_weights(root: Operation[Op], *operands: Value) -> Outcome:
        equal = [firsts.get(x, x) if isinstance(x, Constant) else x for x in operands]
        is_changed = equal != list(operands) and root.op.is_pure
        return root.op.results(*equal) if is_changed else None

    @rules.add(ops.FullyConnected)
    def read_transposed_weights(_: Operation[Op], x: Value, weights: Value, bias: Value) -> Outcome:
        if weights not in transposes:
            return None
        product = ops.matmul(x, transposes[weights])
        return product if is_all(bias, 0) else product + bias

    @rules.add(ops.MatMul)
    def read_transposed_operand(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
        op = ops.MatMul(
            root.op.transpose_x != (x in transposes), root.op.transpose_y != (y in transposes)
        )
        return op(transposes.get(x, x), transposes.get(y, y))

    return rules if shared else []


def _transposes(reads: Reads, keeps_dense_layers: bool) -> dict[Value, Value]:
    """Weights whose readers can all take their transpose, each with that constant."""

    def takes_transpose(read: Use) -> bool:
        if isinstance(read.user.op, ops.FullyConnected) and not keeps_dense_layers:
            return read.position == 1 and read.user.inputs[0].rank > 1
        return isinstance(read.user.op, ops.MatMul)

    by_origin: dict[Hashable, list[Constant]] = {}
    for x in reads:
        if x.rank == 2 and x.dtype.kind == "f":
            by_origin.setdefault(x.origins, []).append(x)
    found: dict[Value, Value] = {}
    kept: set[Value] = set()
    for versions in by_origin.values():
        # Those that dense layers read come last, so that the faster kernel stays where it can.
        versions.sort(key=lambda x: any(isinstance(r.user.op, ops.Weighted) for r in reads[x]))
        for x, other in permutations(versions[:MAX_VERSIONS], 2):
            is_free = x not in kept and x not in found and other not in found
            if is_free and all(map(takes_transpose, reads[x])):
                if _are_equal(x.array.T, other.array):
                    found[x] = other
                    kept.add(other)
    return found
