"""Stores weights once where a model holds equal copies of them, or transposed ones."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from itertools import permutations

from litesmith import ops
from litesmith.analysis.weights import (
    WeightUses,
    are_equal,
    duplicated_origins,
    representatives,
    weight_reads,
)
from litesmith.ir import Constant, Graph, Op, Operation, Use, Value
from litesmith.ops.operands import is_all
from litesmith.rewrite import Outcome, Rule, RuleSet

MAX_VERSIONS = 4  # of one matrix, which are compared with each other


def sharing_rules(graphs: Collection[Graph], keeps_dense_layers: bool) -> list[Rule]:
    """Rules that leave one constant where these graphs hold equal weights, or transposed ones."""
    reads = weight_reads(graphs)
    shared = duplicated_origins(dict.fromkeys(reads, 1))
    representative_of = representatives(reads, shared)
    merged: WeightUses = {}
    for x, first in representative_of.items():
        merged.setdefault(first, []).extend(reads[x])
    transposes = _transposes(merged, keeps_dense_layers)
    rules = RuleSet()

    @rules.add(Op)
    def read_equal_weights(root: Operation[Op], *operands: Value) -> Outcome:
        equal = [representative_of.get(x, x) if isinstance(x, Constant) else x for x in operands]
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
        transpose_x = not root.op.transpose_x if x in transposes else root.op.transpose_x
        transpose_y = not root.op.transpose_y if y in transposes else root.op.transpose_y
        op = ops.MatMul(transpose_x, transpose_y)
        return op(transposes.get(x, x), transposes.get(y, y))

    return rules if shared else []


def _transposes(reads: WeightUses, keeps_dense_layers: bool) -> dict[Value, Value]:
    """Maps weights to a stored transpose of theirs, where all their readers can take that."""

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
                if are_equal(x.array.T, other.array):
                    found[x] = other
                    kept.add(other)
    return found
