"""Keeps rewrites from making a file larger by copying or widening its weights.

Folding a norm into a dense layer makes new weights. If an embedding reads the old ones, the file
then holds both. Yet where every reader folds the same scale, as in two signatures of one network,
the results are equal and are stored once. Only a trial on a copy of the graphs tells which it is.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence

from litesmith import ops
from litesmith.analysis.weights import (
    WeightUses,
    are_equal,
    duplicated_origins,
    fits_float16,
    representatives,
    weight_reads,
)
from litesmith.ir import Constant, Graph, Op, Operation, Use
from litesmith.ir.copying import copy_of
from litesmith.rewrite import Miss, Rule

# These only rearrange weights into the order that a kernel needs.
_REARRANGING_RULES = ("fully_connected", "groups_as_depthwise", "move_quantized_weights")


class WeightGuard:
    """Vetoes the rewrites that would copy weights, as a trial run of `optimize` shows."""

    def __init__(
        self, graphs: Collection[Graph], optimize: Callable[[Graph], None], keeps_float16: bool
    ) -> None:
        reads = weight_reads(graphs)
        _tie_embeddings(reads)
        self._keeps_float16 = keeps_float16
        self._allowed = set(reads)  # the constants that a rewrite may go on using
        # Stored weights with several readers. After the trial, those that it would copy.
        self._shared_origins = duplicated_origins({x: len(uses) for x, uses in reads.items()})
        if self._shared_origins:
            copies = [copy_of(graph) for graph in graphs]
            for copy in copies:
                optimize(copy)
            versions = representatives(weight_reads(copies), self._shared_origins).values()
            self._shared_origins &= duplicated_origins(dict.fromkeys(versions, 1))

    def __call__(self, rule: Rule, created: Sequence[Operation[Op]]) -> Miss | None:
        """The reason why the operations that a rule has created must not be used, if any."""
        operands = (x for operation in created for x in operation.inputs)
        made = [x for x in operands if isinstance(x, Constant) and x.origins]
        made = [x for x in made if x not in self._allowed]
        if rule.name in _REARRANGING_RULES:
            self._allowed.update(made)
            return None
        for x in made:
            if not self._shared_origins.isdisjoint(x.origins):
                return Miss("the weights have another reader, so the file would hold them twice")
            if self._keeps_float16 and x.is_from("float16") and not fits_float16(x):
                return Miss("the weights would no longer fit in float16")
        self._allowed.update(made)
        return None


def _tie_embeddings(reads: WeightUses) -> None:
    """Give a matrix the origins of the embedding table that it equals, or is the transpose of.

    Exporters often store a tied embedding a second time, for the layer that gives the logits.
    """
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
                if table is not None and are_equal(table.array, candidate):
                    x.origins = table.origins


def _is_lookup(read: Use) -> bool:
    return isinstance(read.user.op, ops.Gather) and read.position == 0
