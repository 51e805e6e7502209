"""Turns matrix products into dense layers, and folds transposes and scales into them."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.folding import GROWTH_BUDGET
from litesmith.ir.types import is_float
from litesmith.ops.operands import scalar
from litesmith.rewrite import Effect, Outcome, RuleSet

rules = RuleSet()


@rules.add(ops.MatMul)
def fully_connected(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """A product with one constant matrix is a dense layer."""
    is_weights = isinstance(y.inputs[0] if isinstance(y.op, ops.Dequantize) else y, Constant)
    is_one_matrix = y.rank <= x.rank and all(size == 1 for size in y.shape[:-2])
    if not (is_weights and is_one_matrix and is_float(x.dtype)) or 0 in y.shape:
        return None
    weights = ops.reshape(y, ops.sizes_of(y)[-2:])
    return ops.FullyConnected().without_bias(
        ops.move_axis(x, -1, -2) if root.op.transpose_x else x,
        weights if root.op.transpose_y else ops.transpose(weights, (1, 0)),
    )


@rules.add(ops.MatMul)
def weights_without_broadcast(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """One matrix needs no copy for each sample, since the product broadcasts it."""
    if x.shape[:-2] != y.shape[:-2] or all(size == 1 for size in y.shape[:-2]):
        return None
    match y:
        case Value(ops.BroadcastTo(), [source, _]) if source.shape[-2:] == y.shape[-2:]:
            return root.op(x, source) if all(size == 1 for size in source.shape[:-2]) else None
        case Constant() if 0 < y.size <= GROWTH_BUDGET:  # the broadcast may have been folded
            first = (0,) * (y.rank - 2)
            if (y.array == y.array[first]).all():
                return root.op(x, ops.subscript(y, dict(enumerate(first))))
    return None


@rules.add(ops.Reshape)
def product_on_any_rank(root: Operation[Op], product: Value, shape: Value) -> Outcome:
    """A product needs no reshapes that fold its heads into the batch, as PyTorch's bmm does."""
    result = root.result
    if not isinstance(product.op, ops.MatMul) or product.is_shared:
        return None
    if (product.rank, result.rank) != (3, 4) or product.shape[1:] != result.shape[2:]:
        return None
    if any(x.shape[:-2] != product.shape[:1] for x in product.inputs) or 0 in result.shape:
        return None

    def is_folded(x: Value) -> bool:
        unfolded = (*result.shape[:2], *x.shape[1:])
        return isinstance(x.op, ops.Reshape) and not x.is_shared and x.inputs[0].shape == unfolded

    if not any(map(is_folded, product.inputs)):
        return None
    outer = ops.as_sizes(shape)[:2]
    return product.op(
        *(
            x.inputs[0] if is_folded(x) else ops.reshape(x, [*outer, *ops.sizes_of(x)[1:]])
            for x in product.inputs
        )
    )


@rules.add(ops.MatMul)
def absorb_transpose(root: Operation[ops.MatMul], x: Value, y: Value) -> Outcome:
    """A transpose of a product's right operand becomes an option, which XNNPACK supports."""
    if y.op == ops.Transpose((*range(y.rank - 2), y.rank - 1, y.rank - 2)):
        return ops.MatMul(root.op.transpose_x, not root.op.transpose_y)(x, y.inputs[0])
    return None


@rules.add(ops.Reshape)
def fully_connected_on_any_rank(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """A dense layer needs no reshape that flattens its leading axes, as Tensordot adds."""
    match x:
        case Value(ops.FullyConnected(), [Value(ops.Reshape(), [source, _]) as flat, *parameters]):
            if not x.is_shared and source.shape[-1:] == flat.shape[-1:]:
                return ops.reshape(ops.FullyConnected()(source, *parameters), shape)
            is_unflattened = root.result.rank > x.rank and root.result.shape[-1] == x.shape[-1]
            if is_unflattened and not (x.is_shared or flat.is_shared):
                sizes = [*ops.as_sizes(shape)[:-1], ops.size_of(parameters[0], 1)]
                return ops.FullyConnected()(ops.reshape(source, sizes), *parameters)
    return None


@rules.add(ops.Slice)
def unpack_projection(root: Operation[ops.Slice], x: Value) -> Outcome:
    """A dense layer that packs queries, keys and values along an axis becomes one for each.

    XNNPACK has no slice that drops an axis.
    """
    match x:
        case Value(
            ops.Reshape(), [Value(ops.FullyConnected(), [source, *parameters]) as packed, _]
        ):
            if packed.is_shared or x.shape[:-2] != packed.shape[:-1]:
                return None
        case _:
            return None
    parts = [_part_taken(user.op) for user in x.users]
    if None in parts or not all(isinstance(each, Constant) for each in parameters):
        return None
    count, width = x.shape[-2:]
    part = _part_taken(root.op)
    if part is None or not (isinstance(count, int) and isinstance(width, int)):
        return None
    rows = ops.Span(part % count * width, (part % count + 1) * width)
    return ops.FullyConnected()(source, *(ops.take(each, 0, rows) for each in parameters))


def _part_taken(op: Op | None) -> int | None:
    """The index, if the operator takes one from the last axis but one, and all else."""
    if not isinstance(op, ops.Slice) or len(op.index) < 2:
        return None
    *outer, part, last = op.index
    is_whole = all(each == ops.WHOLE for each in (*outer, last))
    return part if isinstance(part, int) and is_whole else None


@rules.add(ops.Transpose)
def transposed_product(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """The transpose of a @ b.T is b @ a.T."""
    is_swap = root.op.permutation == (*range(x.rank - 2), x.rank - 1, x.rank - 2)
    if is_swap and x.op == ops.MatMul(False, True) and not x.is_shared:
        return ops.MatMul(False, True)(*x.inputs[::-1])
    return None


@rules.add(ops.Transpose)
def product_of_transposes(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """a.T @ b.T is the transpose of b @ a, which merges into the transpose after it."""
    if x.op != ops.MatMul(True, True) or x.is_shared:
        return None
    swapped = ops.move_axis(ops.matmul(*x.inputs[::-1]), -1, -2)
    return root.op(swapped)


@rules.add(ops.MatMul, effect=Effect.ROUNDING)
def scale_one_operand(root: Operation[Op], x: Value, y: Value) -> Outcome:
    """(a * s) @ (b * t) is (a * (s * t)) @ b, with one multiplication less.

    PyTorch scales attention's queries and keys like this.
    """
    match x, y:
        case Value(ops.mul, [a, Constant() as first]), Value(ops.mul, [b, Constant() as second]):
            if x.is_shared or y.is_shared or (a.shape, b.shape) != (x.shape, y.shape) or x is y:
                return None
            if all(1e-6 < abs(scalar(factor) or 0) < 1e6 for factor in (first, second)):
                return (
                    root.op(a * ops.reshape(first * second, []), b) if is_float(a.dtype) else None
                )
    return None
