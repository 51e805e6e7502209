"""Operators that make tensors, or rearrange them regularly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import require_choice
from litesmith.formats.onnx.lowerings.precision import FLOAT, precision_for
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Constant, DType, Value, constant, dims
from litesmith.ir.types import (
    FLOAT32,
    INT32_MAX,
    INT64,
    STRING,
    is_integer,
    normalize_axis,
    static,
)
from litesmith.ir.values import known_elements
from litesmith.nn.grids import arange, column, number
from litesmith.nn.layouts import CHANNELS_FIRST
from litesmith.nn.padding import Margins
from litesmith.ops.operands import elements, integers


@lowers("Constant")
def given_constant(
    *,
    sparse_value: Value | None = None,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: ops.Ints | None = None,
    value_string: str | None = None,
    value_strings: tuple[bytes, ...] | None = None,
) -> Value:
    found = [tensor for tensor in (value, sparse_value) if tensor is not None]
    literals = [
        (value_float, FLOAT32),
        (value_floats, FLOAT32),
        (value_int, INT64),
        (value_ints, INT64),
        (None if value_string is None else value_string.encode(), STRING),
        (value_strings, STRING),
    ]
    found += [constant(literal, dtype) for literal, dtype in literals if literal is not None]
    require(len(found) == 1, "it needs exactly one attribute, such as 'value'")
    return found[0]


@lowers("ConstantOfShape")
def fill(shape: Value, *, value: Value | None = None) -> Value:
    filler = constant(0.0) if value is None else ops.reshape(value, [])
    return ops.broadcast_to(filler, ops.saturate(shape))


@lowers("Range")
def range_(start: Value, limit: Value, step: Value, *, stash_type: int = FLOAT) -> Value:
    """With its limit behind its start it is empty, where LiteRT's kernel would fail."""
    dtype = start.dtype
    precision = precision_for(dtype, "stash_type", stash_type)
    start, limit, step = (ops.widen(ops.reshape(x, []), precision) for x in (start, limit, step))
    if not isinstance(step, Constant):
        limit = ops.select(ops.equal(step > 0, limit > start), limit, start)
    elif step.array > 0:
        limit = limit if _is_known_at_most(start, limit) else ops.maximum(limit, start)
    else:
        limit = limit if _is_known_at_most(limit, start) else ops.minimum(limit, start)
    return ops.cast(ops.Range()(start, limit, step), dtype)


def _is_known_at_most(low: Value, high: Value) -> bool:
    distance = known_elements(high - low).item() if is_integer(low.dtype) else None
    return distance is not None and dims.is_non_negative(distance)


def _dtype_or_own(dtype: int | None, x: Value) -> DType:
    return x.dtype if dtype is None else dtype_of(dtype)


@lowers("EyeLike")
def eye(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = map(arange, ops.sizes_of(x))
    return ops.cast(ops.equal(column(rows) + k, columns), _dtype_or_own(dtype, x))


def _seeds(seed: float | None) -> tuple[int, int]:
    """To LiteRT, two zeros mean that there is no seed."""
    return (0, 0) if seed is None else (int(seed), 1)


def _uniform(shape: Value, low: float, high: float, seed: float | None) -> Value:
    return ops.Random("random_uniform", _seeds(seed))(shape) * (high - low) + low


def _normal(shape: Value, mean: float, scale: float, seed: float | None) -> Value:
    return ops.Random("random_standard_normal", _seeds(seed))(shape) * scale + mean


@lowers("RandomUniform")
def random_uniform(
    *,
    shape: ops.Ints,
    dtype: int = FLOAT,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_uniform(ops.vector(shape), low, high, seed), dtype_of(dtype))


@lowers("RandomUniformLike")
def random_uniform_like(
    x: Value,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_uniform(ops.shape_of(x), low, high, seed), _dtype_or_own(dtype, x))


@lowers("RandomNormal")
def random_normal(
    *,
    shape: ops.Ints,
    dtype: int = FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_normal(ops.vector(shape), mean, scale, seed), dtype_of(dtype))


@lowers("RandomNormalLike")
def random_normal_like(
    x: Value,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_normal(ops.shape_of(x), mean, scale, seed), _dtype_or_own(dtype, x))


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
        chosen = [axis for axis, size in enumerate(x.shape) if static(size) == 1]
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


def pieces(x: Value, axis: int, sizes: Sequence[ops.Size]) -> list[Value]:
    """Consecutive parts of these sizes."""
    fixed = [size for size in sizes if isinstance(size, int)]
    if len(fixed) < len(sizes):
        starts = accumulate(sizes, initial=0)
        return [window(x, {axis: span}) for span in zip(starts, sizes, strict=False)]
    if len(set(fixed)) == 1 and x.shape[axis] == sum(fixed) > 0:
        return ops.split(x, axis, len(fixed))
    return ops.SplitSizes(axis, tuple(fixed)).results(x)


def window(x: Value, spans: Mapping[int, tuple[ops.Size, ops.Size]]) -> Value:
    """Each span is a start and a size."""
    starts, sizes = zip(*(spans.get(axis, (0, -1)) for axis in range(x.rank)), strict=True)
    return ops.Window()(x, ops.vector(starts), ops.vector(sizes))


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
        return pieces(x, axis, sizes)
    count = len(node.wanted)
    if num_outputs is None:
        return ops.split(x, axis, count)
    require(num_outputs == count, f"its num_outputs is {num_outputs}, but it has {count} outputs")
    total = ops.size_of(x, axis)
    step = (total + (count - 1)) // count
    return pieces(x, axis, [*[step] * (count - 1), total - step * (count - 1)])


@lowers("Slice")
def slice_(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    firsts = ops.as_sizes(ops.saturate(starts))
    stops = ops.as_sizes(ops.saturate(ends))
    chosen = listed_axes(axes) or range(len(firsts))
    given_steps = [] if steps is None else integers(ops.saturate(steps), "the steps")
    spans = zip(chosen, firsts, stops, given_steps or [1] * len(firsts), strict=True)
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

    def on_axis(given: ops.Size, elsewhere: int) -> Value:
        return ops.vector([given if each == axis else elsewhere for each in range(x.rank)])

    every = tuple(range(x.rank))
    others = tuple(each for each in every if each != axis)
    open_starts = every if start == 0 and step > 0 else others
    open_stops = every if runs_to_end else others
    op = ops.StridedSlice(open_starts, open_stops)
    return op(x, on_axis(start, 0), on_axis(stop, 0), on_axis(step, 1))


@lowers("Pad")
def pad(
    x: Value,
    pads: Value,
    filler: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    """A negative amount crops."""
    require_choice("mode", mode, "constant", "reflect", "edge", "wrap")
    amounts = ops.as_sizes(ops.saturate(pads))
    chosen = [normalize_axis(axis, x.rank) for axis in listed_axes(axes) or range(x.rank)]
    require(len(amounts) == 2 * len(chosen), "its pads do not fit its input")
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
    for axis, front, back in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        before = _at_least_zero(front)
        after = _at_least_zero(back)
        margins[axis] = (before, after)
        if before is not front or after is not back:
            cropped = (before - front) + (after - back)
            x = window(x, {axis: (before - front, ops.size_of(x, axis) - cropped)})
    if filler is None or filler.type.size == 0:
        filler = constant(0, x.dtype)
    return pad_with_mode(x, margins, mode=mode, filler=ops.reshape(filler, []))


@lowers_before(11, "Pad")
def pad_by_attributes(
    x: Value, *, pads: ops.Ints, mode: str = "constant", value: float = 0.0
) -> Value:
    return pad(x, constant(pads, INT64), constant(value, x.dtype), mode=mode)


def pad_with_mode(x: Value, margins: Margins, *, mode: str, filler: Value) -> Value:
    matrix = ops.reshape(ops.vector([amount for pair in margins for amount in pair]), [-1, 2])
    if mode == "constant":
        return ops.Pad()(x, matrix, filler)
    reflects_twice = any(
        isinstance(size, int) and isinstance(amount, int) and amount > 0 and amount >= size
        for size, pair in zip(x.shape, margins, strict=True)
        for amount in pair
    )
    if mode == "reflect" and not reflects_twice:
        return ops.MirrorPad("reflect")(x, matrix)
    for axis, (before, after) in enumerate(margins):
        if (before, after) != (0, 0):
            size = ops.size_of(x, axis)
            indices = arange(size + before + after) - before
            x = ops.Gather(axis)(x, _brought_inside(indices, size, mode))
    return x


def _at_least_zero(amount: ops.Size) -> ops.Size:
    if isinstance(amount, int):
        return amount if amount >= 0 else 0
    known = known_elements(amount).item()
    return amount if known is not None and dims.is_non_negative(known) else ops.maximum(amount, 0)


def _brought_inside(where: Value, size: ops.Size, mode: str) -> Value:
    if mode == "edge":
        return ops.clip(where, 0, size - 1)
    if mode == "wrap":
        return where % size
    period = ops.maximum(number(2 * size - 2), 1)
    return ops.minimum(where % period, -where % period)


@lowers("CenterCropPad")
def center_crop_pad(x: Value, shape: Value, *, axes: ops.Ints = ()) -> Value:
    chosen = [normalize_axis(axis, x.rank) for axis in axes or range(x.rank)]
    for axis, new in zip(chosen, ops.as_sizes(ops.saturate(shape)), strict=True):
        old = ops.size_of(x, axis)
        extra = _at_least_zero(old - new)
        missing = _at_least_zero(new - old)
        margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
        margins[axis] = (missing // 2, missing - missing // 2)
        x = nn.pad(window(x, {axis: (extra // 2, old - extra)}), margins)
    return x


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


@lowers("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    rows, columns = map(arange, ops.sizes_of(x)[-2:])
    offset = constant(0) if k is None else ops.reshape(ops.saturate(k), [])
    compare = ops.greater_equal if upper else ops.less_equal
    return ops.select(compare(columns - column(rows), offset), x, constant(0, x.dtype))


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return ops.ReverseSequence(time_axis, batch_axis)(x, ops.saturate(lengths))
