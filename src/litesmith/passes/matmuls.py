"""Turns matrix products into dense layers, and folds transposes and scales into them."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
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
    return None


@rules.add(ops.Transpose)
def transposed_product(root: Operation[ops.Transpose], x: Value) -> Outcome:
    """The transpose of a @ b.T is b @ a.T."""
    is_swap = root.op.permutation == (*range(x.rank - 2), x.rank - 1, x.rank - 2)
    if is_swap and x.op == ops.MatMul(False, True) and not x.is_shared:
        return ops.MatMul(False, True)(*x.inputs[::-1])
    return None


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
