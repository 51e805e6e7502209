"""The operators that write a variable, each as a formula for its new value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from litesmith import ops
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.indexing import tensor_scatter
from litesmith.formats.tensorflow.lowerings.optimizers import UPDATES
from litesmith.formats.tensorflow.lowerings.registry import call_with_attributes
from litesmith.formats.tensorflow.lowerings.slicing import update_slice
from litesmith.ir import Value
from litesmith.ir.types import INT32
from litesmith.nn import scatter


def _scatter(
    combine: Callable[[Value, Value], Value] | None, kind: ops.SegmentReduce
) -> Callable[..., Value]:
    def update(old: Value, indices: Value, rows: Value) -> Value:
        rows = ops.broadcast_to(rows, ops.sizes_of(indices) + ops.sizes_of(old)[1:])
        if combine is None:
            return scatter.overwrite(old, ops.expand_dims(indices, -1), rows)
        return combine(old, kind(rows, ops.cast(indices, INT32), ops.size_of(old, 0)))

    return update


_SUM = ops.SegmentReduce("segment_sum")
# From the old value and the other operands to the new value.
_WRITES: dict[str, Callable[..., Value]] = {
    "Assign": lambda _, new: new,
    "AssignAdd": ops.add,
    "AssignSub": ops.sub,
    "ScatterUpdate": _scatter(None, _SUM),
    "ScatterAdd": _scatter(ops.add, _SUM),
    "ScatterSub": _scatter(ops.sub, _SUM),
    "ScatterMul": _scatter(ops.mul, ops.SegmentReduce("segment_prod")),
    "ScatterMax": _scatter(ops.maximum, ops.SegmentReduce("segment_max")),
    "ScatterMin": _scatter(ops.minimum, ops.SegmentReduce("segment_min")),
    "ScatterNdUpdate": partial(tensor_scatter, "none"),
    "ScatterNdAdd": partial(tensor_scatter, "add"),
    "ScatterNdSub": partial(tensor_scatter, "sub"),
}
_FORMULAS = _WRITES | {
    f"{name}VariableOp" if name.startswith("Assign") else f"Resource{name}": write
    for name, write in _WRITES.items()
}
_SLICE_WRITES = ("StridedSliceAssign", "ResourceStridedSliceAssign")
WRITES = {*_FORMULAS, *_SLICE_WRITES, *UPDATES}


def new_values(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
    """Return one for each variable that the node writes. Those are its first operands."""
    if node.op in UPDATES:
        results: Sequence[Value] = call_with_attributes(UPDATES[node.op], node, *operands)
        return results
    formula = update_slice if node.op in _SLICE_WRITES else _FORMULAS[node.op]
    return [call_with_attributes(formula, node, *operands)]
