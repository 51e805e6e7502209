"""Operators that make tensors, or rearrange them regularly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Constant, Value, constant, dims
from litesmith.ir.types import FLOAT32, INT32, INT32_MAX, INT64, is_integer, normalize_axis, static
from litesmith.ir.values import known_elements
from litesmith.ops.expansions import windows
from litesmith.ops.expansions.grids import column, number, places
from litesmith.ops.operands import elements, integers

_CONSTANTS = {
    "value_float": FLOAT32,
    "value_floats": FLOAT32,
    "value_int": INT64,
    "value_ints": INT64,
}


@lowers("Constant")
def given_constant(node: Node) -> Value:
    (name,) = node.attributes
    value = node[name]
    if name.startswith("value_string"):
        return constant(value.encode() if isinstance(value, str) else value, np.dtype(object))
    return constant(value, _CONSTANTS[name]) if name in _CONSTANTS else value


@lowers("ConstantOfShape")
def fill(node: Node, shape: Value) -> Value:
    filler = ops.reshape(node.get("value", constant(0.0)), [])
    return ops.broadcast_to(filler, ops.saturate(shape))


@lowers("Range")
def arange(_: Node, *bounds: Value) -> Value:
    """With its limit behind its start it is empty, where LiteRT's kernel would fail."""
    start, limit, step = (ops.reshape(bound, []) for bound in bounds)
    if isinstance(step, Constant):
        low, high = (start, limit) if step.array > 0 else (limit, start)
        distance = known_elements(high - low).item() if is_integer(step.dtype) else None
        if distance is None or not dims.is_non_negative(distance):
            limit = (ops.maximum if step.array > 0 else ops.minimum)(limit, start)
    else:
        limit = ops.select(ops.equal(step > 0, limit > start), limit, start)
    return ops.Range()(start, limit, step)


@lowers("EyeLike")
def eye(node: Node, x: Value) -> Value:
    rows, columns = map(places, ops.sizes_of(x))
    dtype = dtype_of(node["dtype"]) if "dtype" in node.attributes else x.dtype
    return ops.cast(ops.equal(column(rows) + node.get("k", 0), columns), dtype)


@lowers("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def random(node: Node, like: Value | None = None) -> Value:
    shape = ops.vector(node["shape"]) if like is None else ops.shape_of(like)
    dtype = (
        like.dtype
        if like is not None and "dtype" not in node.attributes
        else dtype_of(node.get("dtype", 1))
    )
    seed = node.get("seed", None)
    seeds = (0, 0) if seed is None else (int(seed), 1)
    if "Normal" in node.op:
        drawn = ops.Random("random_standard_normal", seeds)(shape)
        return ops.cast(drawn * node.get("scale", 1.0) + node.get("mean", 0.0), dtype)
    low, high = node.get("low", 0.0), node.get("high", 1.0)
    return ops.cast(ops.Random("random_uniform", seeds)(shape) * (high - low) + low, dtype)


@lowers("Shape")
def shape(node: Node, x: Value) -> Value:
    span = ops.Span(node.get("start", 0), node.get("end", None))
    return ops.cast(ops.take(ops.shape_of(x), 0, span), INT64)


@lowers("Size")
def size(node: Node, x: Value) -> Value:
    return ops.cast(number(ops.size_product(ops.sizes_of(x))), INT64)


@lowers("Reshape")
def reshape(node: Node, x: Value, shape: Value) -> Value:
    """A size of 0 copies the input's, unless `allowzero` is set."""
    shape = ops.saturate(shape)
    known = elements(shape, "the new shape")[: x.rank]
    if node.get("allowzero", 0) or not (0 in known or None in known):
        return ops.reshape(x, shape)
    sizes = ops.as_sizes(shape)
    for axis, size in enumerate(known):
        if size in (0, None):
            given, own = number(sizes[axis]), ops.size_of(x, axis)
            sizes[axis] = own if size == 0 else ops.select(ops.equal(given, 0), number(own), given)
    return ops.reshape(x, sizes)


@lowers("Flatten")
def flatten(node: Node, x: Value) -> Value:
    axis = node.get("axis", 1)
    axis = axis if axis == x.rank else normalize_axis(axis, x.rank)
    return ops.regroup(x, [axis, x.rank - axis])


def listed(node: Node, name: str, given: Value | None) -> list[int] | None:
    """Integers that older opsets give as an attribute, and newer ones as an operand."""
    numbers = node.get(name, None) if given is None else integers(given, f"the {name}")
    return None if numbers is None else list(numbers)


@lowers("Squeeze")
def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = listed(node, "axes", axes) or [
        axis for axis, size in enumerate(x.shape) if static(size) == 1
    ]
    return ops.squeeze(x, *chosen)


@lowers("Unsqueeze")
def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    return ops.expand_dims(x, *listed(node, "axes", axes) or ())


@lowers("Transpose")
def transpose(node: Node, x: Value) -> Value:
    return ops.transpose(x, node.get("perm", range(x.rank)[::-1]))


@lowers("Expand")
def expand(_: Node, x: Value, shape: Value) -> Value:
    wanted, own = ops.as_sizes(ops.saturate(shape)), ops.sizes_of(x)
    known = elements(shape, "the shape")
    for axis in range(-min(len(wanted), x.rank), 0):
        if known[axis] in (1, x.shape[axis]) or (isinstance(own[axis], int) and own[axis] != 1):
            wanted[axis] = own[axis]
        elif x.shape[axis] != 1 and not isinstance(known[axis], int):
            return ops.broadcast_to(x, ops.BroadcastShapes()(ops.shape_of(x), ops.saturate(shape)))
    return ops.broadcast_to(x, own[: max(x.rank - len(wanted), 0)] + wanted)


@lowers("Tile")
def tile(_: Node, x: Value, counts: Value) -> Value:
    return ops.Tile()(x, ops.saturate(counts))


@lowers("Concat")
def concat(node: Node, *parts: Value) -> Value:
    return ops.concat(list(parts), node["axis"])


def pieces(x: Value, axis: int, sizes: Sequence[ops.Size]) -> list[Value]:
    if len(fixed := [size for size in sizes if isinstance(size, int)]) == len(sizes):
        is_even = len(set(fixed)) == 1 and x.shape[axis] == sum(fixed) > 0
        return (
            ops.split(x, axis, len(fixed))
            if is_even
            else ops.SplitSizes(axis, tuple(fixed)).results(x)
        )
    starts = accumulate(sizes, initial=0)
    return [window(x, {axis: pair}) for pair in zip(starts, sizes, strict=False)]


def window(x: Value, spans: Mapping[int, tuple[ops.Size, ops.Size]]) -> Value:
    """Each span is a start and a size."""
    starts, sizes = zip(*(spans.get(axis, (0, -1)) for axis in range(x.rank)), strict=True)
    return ops.Window()(x, ops.vector(starts), ops.vector(sizes))


@lowers("Split")
def split(node: Node, x: Value, given: Value | None = None) -> list[Value]:
    axis, count = normalize_axis(node.get("axis", 0), x.rank), len(node.wanted)
    if sizes := node.get("split", None) or (
        given is not None and ops.as_sizes(ops.saturate(given))
    ):
        return pieces(x, axis, sizes)
    if node.get("num_outputs", None) is None:
        return ops.split(x, axis, count)
    total = ops.size_of(x, axis)
    step = (total + (count - 1)) // count
    return pieces(x, axis, [*[step] * (count - 1), total - step * (count - 1)])


@lowers("Slice")
def slice_(node: Node, x: Value, *bounds: Value | None) -> Value:
    if not bounds:
        bounds = (constant(node["starts"], INT64), constant(node["ends"], INT64))
    first, last, given_axes, given_steps = (*bounds, None, None)[:4]
    if first is None or last is None:
        raise Refusal("its starts or its ends are missing")
    starts, stops = ops.as_sizes(ops.saturate(first)), ops.as_sizes(ops.saturate(last))
    axes = listed(node, "axes", given_axes) or range(len(starts))
    steps = listed(node, "steps", given_steps) or [1] * len(starts)
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        x = _sliced(
            x, normalize_axis(axis, x.rank), start, stop, max(-INT32_MAX, min(step, INT32_MAX))
        )
    return x


def _sliced(x: Value, axis: int, start: ops.Size, stop: ops.Size, step: int) -> Value:
    is_open = isinstance(stop, int) and stop * step > 0 and abs(stop) >= 1 << 30
    is_open |= step < 0 and stop == INT32_MAX  # as ONNX Runtime reads it; else it would be empty
    if step < 0 and not (isinstance(start, int) and start >= -1):
        # From before the first element, Python would take nothing.
        start = ops.as_size(ops.maximum(number(start), -number(ops.size_of(x, axis))))
    if isinstance(start, int) and isinstance(stop, int):
        return ops.take(x, axis, ops.Span(start, None if is_open else stop, step))
    every = tuple(range(x.rank))
    others = tuple(each for each in every if each != axis)
    vectors = (
        ops.vector([given if each == axis else rest for each in range(x.rank)])
        for given, rest in ((start, 0), (stop, 0), (step, 1))
    )
    is_first = start == 0 and step > 0
    return ops.StridedSlice(every if is_first else others, every if is_open else others)(
        x, *vectors
    )


@lowers("Pad")
def pad(
    node: Node,
    x: Value,
    pads: Value | None = None,
    filler: Value | None = None,
    axes: Value | None = None,
) -> Value:
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    amounts = node["pads"] if pads is None else ops.as_sizes(ops.saturate(pads))
    chosen = [normalize_axis(axis, x.rank) for axis in listed(node, "axes", axes) or range(x.rank)]
    margins: list[tuple[ops.Size, ops.Size]] = [(0, 0)] * x.rank
    for axis, *pair in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        before, after = (_at_least_zero(amount) for amount in pair)
        margins[axis], cuts = (before, after), (before - pair[0], after - pair[1])
        if any(new is not old for new, old in zip(margins[axis], pair, strict=True)):
            x = window(x, {axis: (cuts[0], ops.size_of(x, axis) - (cuts[0] + cuts[1]))})
    matrix = ops.reshape(ops.vector([amount for pair in margins for amount in pair]), [-1, 2])
    if mode == "constant":
        filler = (
            constant(node.get("value", 0), x.dtype)
            if filler is None or filler.type.size == 0
            else filler
        )
        return ops.Pad()(x, matrix, ops.reshape(filler, []))
    spare = [
        size - 1 - amount
        for size, pair in zip(x.shape, margins, strict=True)
        for amount in pair
        if isinstance(amount, int) and amount
    ]
    if mode == "reflect" and all(left >= 0 for left in spare if isinstance(left, int)):
        return ops.MirrorPad("reflect")(x, matrix)
    for axis, (before, after) in enumerate(margins):
        if (before, after) != (0, 0):
            size = ops.size_of(x, axis)
            x = ops.Gather(axis)(
                x, _folded_back(places(size + before + after) - before, size, mode)
            )
    return x


def _at_least_zero(amount: ops.Size) -> ops.Size:
    if isinstance(amount, int):
        return amount if amount >= 0 else 0
    known = known_elements(amount).item()
    return amount if known is not None and dims.is_non_negative(known) else ops.maximum(amount, 0)


def _folded_back(where: Value, size: ops.Size, mode: str) -> Value:
    if mode == "edge":
        return ops.clip(where, 0, size - 1)
    if mode == "wrap":
        return where % size
    period = ops.maximum(number(2 * size - 2), 1)
    return ops.minimum(where % period, -where % period)


@lowers("CenterCropPad")
def center(node: Node, x: Value, shape: Value) -> Value:
    for axis, new in zip(
        node.get("axes", range(x.rank)), ops.as_sizes(ops.saturate(shape)), strict=True
    ):
        axis, old = normalize_axis(axis, x.rank), ops.size_of(x, axis)
        extra, missing = _at_least_zero(old - new), _at_least_zero(new - old)
        x = window(x, {axis: (extra // 2, old - extra)})
        x = windows.pad(
            x,
            [
                (missing // 2, missing - missing // 2) if each == axis else (0, 0)
                for each in range(x.rank)
            ],
        )
    return x


@lowers("DepthToSpace", "SpaceToDepth")
def between_depth_and_space(node: Node, x: Value) -> Value:
    """In the mode CRD the channel is the slower index, and in ours the faster."""
    block, is_crd = node["blocksize"], node.choice("mode", "DCR", "CRD") == "CRD"
    y = ops.move_axis(x, 1, -1)
    if node.op == "SpaceToDepth":
        y = ops.SpaceToDepth(block)(y)
    if is_crd:
        order = np.arange(static(y.shape[-1], "the number of channels"), dtype=INT32)
        rows = (-1, block * block) if node.op == "DepthToSpace" else (block * block, -1)
        y = ops.Gather(3)(y, order.reshape(rows).T.ravel())
    return ops.move_axis(ops.DepthToSpace(block)(y) if node.op == "DepthToSpace" else y, -1, 1)


@lowers("Trilu")
def triangle(node: Node, x: Value, k: Value | None = None) -> Value:
    rows, columns = map(places, ops.sizes_of(x)[-2:])
    offset = constant(0) if k is None else ops.reshape(ops.saturate(k), [])
    compare = ops.greater_equal if node.get("upper", 1) else ops.less_equal
    return ops.select(compare(columns - column(rows), offset), x, constant(0, x.dtype))


@lowers("ReverseSequence")
def reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    return ops.ReverseSequence(node.get("time_axis", 0), node.get("batch_axis", 1))(
        x, ops.saturate(lengths)
    )
