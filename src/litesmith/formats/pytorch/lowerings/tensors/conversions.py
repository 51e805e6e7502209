"""Copies of a tensor, in its own element type or in another."""

from __future__ import annotations

from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT8


@lowers("alias", "clone", "contiguous", "detach", "lift_fresh", "positive")
@lowers("resolve_conj", "resolve_neg", "prims.clone", "prims.view_of")
def unchanged(x: Value) -> Value:
    return x


@lowers("to", "_to_copy", "type_as", "prims.convert_element_type")
def convert(x: Value, *_: Any, node: TorchNode) -> Value:
    return ops.cast(x, node.dtype)


@lowers("copy")
def copy(x: Value, source: Value) -> Value:
    return ops.broadcast_to(ops.cast(source, x.dtype), ops.sizes_of(x))


@lowers("view.dtype")
def reinterpret(x: Value, _: Any, *, node: TorchNode) -> Value:
    """The last axis grows or shrinks if the two types differ in width."""
    assert node.operand_meta
    if node.operand_meta.stored_as == node.meta.stored_as:
        return x
    for meta in (node.operand_meta, node.meta):
        message = f"{meta.stored_as} is computed as {meta.dtype}, which has other bits"
        require(meta.stored_as == meta.dtype.name, message, "use float32 or an integer type")
    ratio = node.dtype.itemsize // x.dtype.itemsize
    if ratio > 1:
        x = ops.reshape(x, [*ops.sizes_of(x)[:-1], ops.size_of(x, -1) // ratio, ratio])
    if x.dtype == BOOL:
        x = ops.cast(x, INT8)
    y = ops.Bitcast(INT8 if node.dtype == BOOL else node.dtype)(x)
    return y if ratio else ops.regroup(y, [1] * (y.rank - 2) + [2])
