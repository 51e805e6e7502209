"""Slicing, splitting and reversing."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.lowerings.shapes import listed_axes
from litesmith.formats.onnx.nodes import Node
from litesmith.ir import Value, constant
from litesmith.ir.types import (
    INT32_MAX,
    INT64,
    normalize_axis,
)
from litesmith.nn.grids import number
from litesmith.ops.operands import (
    integers,
)


@lowers("Split")
def split_along(
    x: Value,
    sizes_operand: Value | None = None,
    *,
    node: Node,
    axis: int = 0,
    num_outputs: int | None = None,
    split: ops.Ints = (),
) -> list[Value]:
    axis = normalize_axis(axis, x.rank)
    sizes = split if sizes_operand is None else ops.as_sizes(ops.saturate(sizes_operand))
    if sizes:
        return nn.split_by_sizes(x, sizes, axis=axis)
    count = len(node.wanted)
    if num_outputs is None:
        return ops.split(x, axis, count)
    require(num_outputs == count, f"its num_outputs is {num_outputs}, but it has {count} outputs")
    total = ops.size_of(x, axis)
    step = (total + (count - 1)) // count
    return nn.split_by_sizes(x, [*[step] * (count - 1), total - step * (count - 1)], axis=axis)


@lowers("Slice")
def slice_(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    first_indices = ops.as_sizes(ops.saturate(starts))
    stops = ops.as_sizes(ops.saturate(ends))
    chosen = listed_axes(axes) or range(len(first_indices))
    given_steps = [] if steps is None else integers(ops.saturate(steps), "the steps")
    spans = zip(chosen, first_indices, stops, given_steps or [1] * len(first_indices), strict=True)
    for axis, start, stop, step in spans:
        x = _sliced(x, normalize_axis(axis, x.rank), start, stop, step)
    return x


@lowers_before(10, "Slice")
def slice_by_attributes(
    x: Value, *, ends: ops.Ints, starts: ops.Ints, axes: ops.Ints = ()
) -> Value:
    return slice_(x, constant(starts, INT64), constant(ends, INT64), constant(axes, INT64))


def _sliced(x: Value, axis: int, start: ops.Size, stop: ops.Size, step: int) -> Value:
    runs_to_end = isinstance(stop, int) and stop * step > 0 and abs(stop) >= 1 << 30
    runs_to_end |= step < 0 and stop == INT32_MAX  # as ONNX Runtime reads it
    if step < 0 and not (isinstance(start, int) and start >= -1):
        # ONNX moves a start before the first element onto it, where Python would take nothing.
        start = ops.as_size(ops.maximum(number(start), -number(ops.size_of(x, axis))))
    if isinstance(start, int) and isinstance(stop, int):
        return ops.take(x, axis, ops.Span(start, None if runs_to_end else stop, step))
    slices = [nn.AxisSlice()] * x.rank
    starts_at_front = start == 0 and step > 0
    slices[axis] = nn.AxisSlice(
        None if starts_at_front else start, None if runs_to_end else stop, step
    )
    return nn.strided_slice(x, slices)


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return ops.ReverseSequence(time_axis, batch_axis)(x, ops.saturate(lengths))
