"""The layers that make one tensor of several. Keras 3.4 changed how they treat masks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from string import ascii_letters

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.lowerings.call import Call, Masked, as_float, drops_masks_of_lists
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import BOOL, is_float, normalize_axis

Masks = Sequence[Value | None]


def _of_one_type(inputs: Sequence[Value]) -> list[Value]:
    """Keras 3 promotes integers that meet floats."""
    require(isinstance(inputs, list) and inputs, "its input must be a list of tensors")
    return [as_float(x) for x in inputs] if any(is_float(x.dtype) for x in inputs) else list(inputs)


def _aligned(inputs: Sequence[Value]) -> list[Value]:
    """A tensor of lower rank gets its new axes after the batch."""
    inputs = _of_one_type(inputs)
    rank = max(x.rank for x in inputs)
    return [ops.expand_dims(x, *range(1, 1 + rank - x.rank)) if x.rank else x for x in inputs]


def _merged_mask(masks: Masks | None, node: Call) -> Value | None:
    present = [mask for mask in masks or () if mask is not None]
    if not present or drops_masks_of_lists(node):
        return None
    if node.version < 3:
        return reduce(ops.logical_and, present)
    return reduce(ops.logical_or, present) if len(present) == len(masks or ()) else None


def merge(
    op: ops.Binary, /, inputs: Sequence[Value], *, node: Call, mask: Masks | None = None
) -> Masked:
    return Masked(reduce(op, _aligned(inputs)), _merged_mask(mask, node))


lowers("Add")(partial(merge, ops.add))
lowers("Subtract")(partial(merge, ops.sub))


@lowers("Average")
def average(inputs: Sequence[Value], *, node: Call, mask: Masks | None = None) -> Masked:
    total = as_float(reduce(ops.add, _aligned(inputs)))
    return Masked(total / len(inputs), _merged_mask(mask, node))


@lowers("Multiply")
def multiply(inputs: Sequence[Value], *, node: Call, mask: Masks | None = None) -> Masked:
    """Since Keras 3.4 a masked factor is left out, and where all are masked the result is zero."""
    if mask is None or node.release < (3, 4):
        return merge(ops.mul, inputs, node=node, mask=mask)
    factors = [
        x if own is None else ops.select(ops.expand_dims(own, -1), x, 1)
        for x, own in zip(_aligned(inputs), mask, strict=True)
    ]
    y = reduce(ops.mul, factors)
    merged = _merged_mask(mask, node)
    return Masked(y if merged is None else ops.select(ops.expand_dims(merged, -1), y, 0), merged)


def extreme(
    op: ops.Binary, /, inputs: Sequence[Value], *, node: Call, mask: Masks | None = None
) -> Masked:
    """Since Keras 3.4 a masked element is left out, unless the others are masked too."""
    if mask is None or node.release < (3, 4):
        return merge(op, inputs, node=node, mask=mask)
    y, *others = _aligned(inputs)
    merged = mask[0]
    for x, own in zip(others, mask[1:], strict=True):
        if own is not None:
            x = ops.select(ops.expand_dims(own, -1), x, y)
        if merged is not None:
            y = ops.select(ops.expand_dims(merged, -1), y, x)
        merged = _merged_mask([merged, own], node)
        y = op(y, x)
    return Masked(y, merged)


lowers("Maximum")(partial(extreme, ops.maximum))
lowers("Minimum")(partial(extreme, ops.minimum))


@lowers("Concatenate")
def concatenate(
    inputs: Sequence[Value] | Value, *, node: Call, axis: int = -1, mask: Masks | None = None
) -> Masked:
    parts = _of_one_type([inputs] if isinstance(inputs, Value) else inputs)
    y = ops.concat(parts, axis)
    if mask is None or drops_masks_of_lists(node):
        return Masked(y, None)
    masks = [_mask_of_rows(own, x, node) for own, x in zip(mask, parts, strict=True)]
    if normalize_axis(axis, y.rank) < y.rank - 1:
        return Masked(y, ops.concat(masks, normalize_axis(axis, y.rank)))
    return Masked(y, reduce(ops.logical_or if node.version >= 3 else ops.logical_and, masks))


def _mask_of_rows(mask: Value | None, x: Value, node: Call) -> Value:
    """Return a mask for all axes of `x` but the last."""
    if mask is None:
        return ops.broadcast_to(constant(True, BOOL), ops.sizes_of(x)[:-1])
    if mask.rank < x.rank:
        return mask
    return ops.reduce_axes("any" if node.version >= 3 else "all", mask, [-1])


@lowers("Dot")
def dot(
    inputs: Sequence[Value], *, node: Call, axes: int | Sequence[int], normalize: bool = False
) -> Value:
    """For each item of the batch, sum the products along one axis of each tensor."""
    operands = _of_one_type(inputs)
    require(len(operands) == 2, "it takes two tensors")
    terms = []
    kept = ""
    for index, axis in enumerate([axes, axes] if isinstance(axes, int) else axes):
        x = operands[index]
        axis = normalize_axis(axis, x.rank)
        require(axis > 0, "it cannot sum over the batch")
        if normalize:
            least_square = 1e-14 if node.version >= 3 else 1e-12
            operands[index] = nn.l2_normalize(x, axes=[axis], least_square=least_square)
        own = ascii_letters[2 + len(kept) :][: x.rank - 2]
        terms.append(f"a{own[: axis - 1]}b{own[axis - 1 :]}")
        kept += own
    y = nn.einsum(f"{','.join(terms)}->a{kept}", *operands)
    return y if kept else ops.expand_dims(y, 1)
