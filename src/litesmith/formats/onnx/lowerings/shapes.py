"""Reading and changing shapes, and joining and repeating tensors."""

from __future__ import annotations

from functools import partial

from litesmith import nn, ops
from litesmith.diagnostics.notices import warn
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT64,
    normalize_axis,
)
from litesmith.nn.grids import number
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.ops.operands import elements, integers


@lowers("Shape")
def shape_of(x: Value, *, end: int | None = None, start: int = 0) -> Value:
    return ops.cast(ops.take(ops.shape_of(x), 0, ops.Span(start, end)), INT64)


@lowers("Size")
def element_count(x: Value) -> Value:
    return ops.cast(number(ops.size_product(ops.sizes_of(x))), INT64)


@lowers("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    """A size of 0 copies the input's, unless `allowzero` is set."""
    shape = ops.saturate(shape)
    known = elements(shape, "the new shape")[: x.rank]
    if allowzero or not (0 in known or None in known):
        return ops.reshape(x, shape)
    sizes = ops.as_sizes(shape)
    for axis, size in enumerate(known):
        if size == 0:
            sizes[axis] = ops.size_of(x, axis)
        elif size is None:
            given = number(sizes[axis])
            sizes[axis] = ops.select(ops.equal(given, 0), number(ops.size_of(x, axis)), given)
    return ops.reshape(x, sizes)


@lowers_before(5, "Reshape")
def reshape_by_attribute(x: Value, *, shape: ops.Ints = ()) -> Value:
    return reshape(x, constant(shape, INT64))


@lowers("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else normalize_axis(axis, x.rank)
    return ops.regroup(x, [axis, x.rank - axis])


def listed_axes(operand: Value | None, attribute: ops.Ints = ()) -> list[int]:
    """Older opsets give axes as an attribute, and newer ones as an operand."""
    return list(attribute) if operand is None else integers(operand, "the axes")


@lowers("Squeeze")
def squeeze(x: Value, axes_operand: Value | None = None, *, axes: ops.Ints = ()) -> Value:
    chosen = listed_axes(axes_operand, axes)
    if not chosen:
        chosen = [axis for axis, size in enumerate(x.shape) if size == 1]
        if not x.type.is_static:
            warn(f"a Squeeze without axes assumes that no dynamic size of {x.type} is 1")
    return ops.squeeze(x, *chosen)


@lowers("Unsqueeze")
def unsqueeze(x: Value, axes: Value) -> Value:
    return ops.expand_dims(x, *integers(axes, "the axes"))


@lowers_before(13, "Unsqueeze")
def unsqueeze_by_attribute(x: Value, *, axes: ops.Ints) -> Value:
    return ops.expand_dims(x, *axes)


@lowers("Transpose")
def transpose(x: Value, *, perm: ops.Ints | None = None) -> Value:
    return ops.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@lowers("Expand")
def expand(x: Value, shape: Value) -> Value:
    """Both shapes are broadcast: a size of 1 in `shape` keeps the input's."""
    wanted = ops.as_sizes(ops.saturate(shape))
    own = ops.sizes_of(x)
    known = elements(shape, "the shape")
    for axis in range(-min(len(wanted), x.rank), 0):
        if known[axis] in (1, x.shape[axis]) or (isinstance(own[axis], int) and own[axis] != 1):
            wanted[axis] = own[axis]
        elif x.shape[axis] != 1 and not isinstance(known[axis], int):
            return ops.broadcast_to(x, ops.BroadcastShapes()(ops.shape_of(x), ops.saturate(shape)))
    return ops.broadcast_to(x, own[: max(x.rank - len(wanted), 0)] + wanted)


@lowers("Tile")
def tile(x: Value, counts: Value) -> Value:
    return ops.Tile()(x, ops.saturate(counts))


@lowers("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return ops.concat(list(parts), axis)


lowers_before(4, "Concat")(partial(concat, axis=1))


@lowers("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require_choice("mode", mode, "DCR", "CRD")
    return nn.depth_to_space(
        x, block_size=blocksize, channel_is_outer=mode == "CRD", layout=CHANNELS_FIRST
    )


@lowers("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require_choice("mode", mode, "DCR", "CRD")
    return nn.space_to_depth(
        x, block_size=blocksize, channel_is_outer=mode == "CRD", layout=CHANNELS_FIRST
    )
