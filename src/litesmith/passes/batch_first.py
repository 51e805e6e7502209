"""Removes the swaps of steps and batch that nn.MultiheadAttention makes around its dense layers.

Before:  transpose(reshape(slice(fully_connected(transpose(x, [1, 0, 2])))), [1, 2, 0, 3])
After:   transpose(reshape(slice(fully_connected(x))), [0, 2, 1, 3])

A chain of operations that treat every step of every sample alike can run with the two axes in
either order. So a swap at one end of it merges into the transpose at the other. Unlike the clusters
of `transpose_cancellation`, a chain may change its rank, and may fold the heads into the batch.
"""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

MAX_CHAIN = 8


@rules.add(ops.Transpose)
def swap_into_earlier_transpose(root: Operation[Op], x: Value) -> Outcome:
    """A swap of the first two axes after a dense layer merges into a transpose before it."""
    if not _is_swap(root.op):
        return None
    start, chain = _chain_to(x)
    if not _has_dense_layer(chain) or any(each.result.is_shared for each in chain):
        return None
    heads = 1
    if start.producer and isinstance(start.op, ops.Reshape) and not start.is_shared:
        heads = _folded_heads(start, start.inputs[0]) or 0
        chain.insert(0, start.producer)
        start = start.inputs[0]
    if not heads or not isinstance(start.op, ops.Transpose) or start.is_shared:
        return None
    (source,) = start.inputs
    order = start.op.permutation
    if heads > 1:
        sizes = ops.sizes_of(source)
        sizes[order[1] : order[1] + 1] = [sizes[order[1]] // heads, heads]
        source = ops.reshape(source, sizes)
        order = _with_axis_split(order, order[1])
    return _replayed(chain, ops.transpose(source, (order[1], order[0], *order[2:])))


@rules.add(ops.Transpose)
def swap_into_later_transpose(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """A swap of the first two axes before a dense layer merges into the transposes after it."""
    if not _puts_batch_first(root.op):
        return None
    heads = _folded_heads(x.inputs[0], x) if isinstance(x.op, ops.Reshape) else None
    start, chain = _chain_to(x.inputs[0] if heads else x)
    if not (_is_swap(start.op) and _has_dense_layer(chain) and _ends_in_transposes(start)):
        return None
    y = _replayed(chain, start.inputs[0])
    order = root.op.permutation
    if not heads:
        return ops.transpose(y, _after_swap(order))
    rest = [size for size in x.shape[2:] if isinstance(size, int)]
    y = ops.reshape(y, [*ops.sizes_of(y)[:2], heads, *rest])
    y = ops.transpose(y, _after_swap(_with_axis_split(order, 1)))
    return ops.regroup(y, [2 if axis == 1 else 1 for axis in order])


def _is_swap(op: Op | None) -> bool:
    if not isinstance(op, ops.Transpose):
        return False
    return len(op.permutation) > 2 and op.permutation == (1, 0, *range(2, len(op.permutation)))


def _puts_batch_first(op: Op | None) -> bool:
    """Any other transpose is not the one that separates the heads, and may still cancel."""
    return isinstance(op, ops.Transpose) and op.permutation[0] == 1


def _has_dense_layer(chain: list[Operation[Op]]) -> bool:
    return any(isinstance(each.op, ops.FullyConnected) for each in chain)


def _is_link(operation: Operation[Op]) -> bool:
    """Whether it leaves the first two axes of its first operand alone."""
    if len(operation.outputs) != 1 or not operation.inputs:
        return False
    x, *others = operation.inputs
    y = operation.result
    if min(x.rank, y.rank) < 3 or x.shape[:2] != y.shape[:2]:
        return False
    match operation.op:
        case ops.FullyConnected() | ops.Reshape():
            return x not in others
        case ops.Slice(index):
            return index[:2] == (ops.WHOLE, ops.WHOLE)
        case ops.add | ops.mul:
            return isinstance(others[0], Constant) and x.shape == y.shape
    return isinstance(operation.op, ops.Unary)


def _chain_to(x: Value) -> tuple[Value, list[Operation[Op]]]:
    """The value at which the chain starts, and its links in order."""
    chain: list[Operation[Op]] = []
    while x.producer and _is_link(x.producer) and len(chain) < MAX_CHAIN:
        chain.insert(0, x.producer)
        x = x.inputs[0]
    return x, chain


def _ends_in_transposes(x: Value, depth: int = MAX_CHAIN) -> bool:
    """Whether the rule applies to all that reads `x`, so that no chain is needed in both orders."""
    for user in x.users:
        if _puts_batch_first(user.op):
            continue
        if not user.inputs or user.inputs[0] is not x:
            return False
        if isinstance(user.op, ops.Reshape) and _folded_heads(x, user.result):
            if not all(_puts_batch_first(each.op) for each in user.result.users):
                return False
        elif not (depth and _is_link(user) and _ends_in_transposes(user.result, depth - 1)):
            return False
    return True


def _folded_heads(plain: Value, folded: Value) -> int | None:
    """The number of heads, given [steps, batch, ...] and [steps, batch * heads, ...]."""
    if min(plain.rank, folded.rank) < 3 or plain.shape[0] != folded.shape[0] or 0 in plain.shape:
        return None
    if not all(isinstance(size, int) for size in folded.shape[2:]):
        return None
    heads = folded.shape[1] // plain.shape[1]
    is_whole = plain.shape[1] * heads == folded.shape[1]
    return heads if isinstance(heads, int) and heads > 1 and is_whole else None


def _replayed(chain: list[Operation[Op]], x: Value) -> Value:
    """The chain's result with its first two axes swapped, from its start with them swapped."""
    for link in chain:
        if isinstance(link.op, ops.Reshape):
            first, second, *rest = ops.as_sizes(link.inputs[1])
            x = ops.reshape(x, [second, first, *rest])
        elif link.op in (ops.add, ops.mul) and (other := link.inputs[1]).rank > x.rank - 2:
            other = ops.expand_dims(other, *range(x.rank - other.rank))
            x = link.op(x, ops.move_axis(other, 0, 1))
        else:
            x = link.op(x, *link.inputs[1:])
    return x


def _after_swap(order: tuple[int, ...]) -> list[int]:
    return [1 - axis if axis < 2 else axis for axis in order]


def _with_axis_split(order: tuple[int, ...], split: int) -> tuple[int, ...]:
    """The same permutation, once an axis of its source has become two neighbours."""
    return tuple(
        new for axis in order for new in range(axis + (axis > split), axis + (axis >= split) + 1)
    )
