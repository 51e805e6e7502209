"""Reading and changing shapes; joining, splitting and padding."""

from __future__ import annotations

import itertools

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import INT32, STRING, normalize_axis
from litesmith.nn.complex_numbers import conjugate
from litesmith.ops.operands import axis_of, integer, integers

lower_directly(
    {
        "Reshape": ops.reshape,
        "ExpandDims": lambda x, axis: ops.expand_dims(x, integer(axis, "the axis")),
        "Rank": lambda x: constant(x.rank),
        "BroadcastTo": ops.broadcast_to,
        "BroadcastArgs": ops.BroadcastShapes(),
        "Tile": lambda x, multiples: ops.Tile()(x, ops.vector(multiples)),
        "ParallelConcat": lambda *parts: ops.concat(list(parts), 0),
    }
)


@lowers("Shape", "ShapeN", "VariableShape")
def shape(*operands: Value, out_type: DType) -> list[Value]:
    return [ops.cast(ops.shape_of(x), out_type) for x in operands]


@lowers("Size")
def size(x: Value, *, out_type: DType) -> Value:
    count = ops.size_product(ops.sizes_of(x))
    dtype = out_type
    require(not isinstance(count, int) or count < 1 << (8 * dtype.itemsize - 1), "it overflows")
    return constant(count, dtype) if isinstance(count, int) else ops.cast(count, dtype)


@lowers("Squeeze")
def squeeze(x: Value, *, squeeze_dims: list[int]) -> Value:
    if squeeze_dims:
        return ops.squeeze(x, *squeeze_dims)
    hint = "give it the axes to drop, or fix the size with --shape"
    require(x.type.is_static, f"the result's rank depends on a dynamic size of {x.type}", hint)
    return ops.reshape(x, [size for size in ops.sizes_of(x) if size != 1])


@lowers("Transpose", "ConjugateTranspose")
def transpose(x: Value, order: Value, *, node: Node) -> Value:
    x = x if node.op == "Transpose" else conjugate(x)
    axes = [normalize_axis(axis, x.rank) for axis in integers(order, "the permutation")]
    return ops.transpose(x, axes)


@lowers("Concat", "ConcatV2")
def concat(*operands: Value, node: Node) -> Value:
    axis, *parts = operands if node.op == "Concat" else (operands[-1], *operands[:-1])
    return ops.concat(parts, integer(axis, "the axis"))


@lowers("Pack")
def pack(*parts: Value, axis: int) -> Value:
    return ops.stack(list(parts), axis)


@lowers("Unpack")
def unpack(x: Value, *, axis: int, num: int) -> list[Value]:
    return ops.Unstack(normalize_axis(axis, x.rank), _part_count(num)).results(x)


@lowers("Split")
def split(axis: Value, x: Value, *, num_split: int) -> list[Value]:
    return ops.split(x, integer(axis, "the axis"), _part_count(num_split))


@lowers("SplitV")
def split_by_sizes(x: Value, sizes: Value, axis_value: Value, *, num_split: int) -> list[Value]:
    axis = axis_of(axis_value, x.rank)
    total = ops.size_of(x, axis)
    require(sizes.shape == (num_split,) != (0,), "there must be one size for each part")
    if isinstance(sizes, Constant) and isinstance(total, int):
        given = integers(sizes, "the sizes")
        exact = tuple(total - sum(given) - 1 if size == -1 else size for size in given)
        return ops.SplitSizes(axis, exact).results(x)
    sizes = ops.vector(sizes)
    rest = total - ops.reduce_axes("sum", sizes, [0]) - 1
    lengths = [_or_rest(size, rest) for size in ops.as_sizes(sizes)]
    starts = itertools.accumulate(lengths, initial=0)

    def along_axis(size: ops.Size, others: int) -> Value:
        return ops.vector([size if i == axis else others for i in range(x.rank)])

    pieces = zip(starts, lengths, strict=False)
    return [ops.Window()(x, along_axis(start, 0), along_axis(size, -1)) for start, size in pieces]


def _or_rest(size: ops.Size, rest: Value) -> ops.Size:
    if isinstance(size, int):
        return rest if size == -1 else size
    is_a_shape = size.known is not None and size.known.item() is not None
    return size if is_a_shape else ops.select(size < 0, rest, size)


def _part_count(count: int) -> int:
    require(0 <= count <= 1 << 20, f"{count} is no number of parts")
    return count


@lowers("Pad", "PadV2")
def pad(x: Value, amounts: Value, filler: Value | None = None) -> Value:
    zero = constant(b"" if x.dtype == STRING else 0, x.dtype)
    return ops.Pad()(x, ops.cast(amounts, INT32), zero if filler is None else filler)


@lowers("MirrorPad")
def mirror_pad(x: Value, amounts: Value, *, node: Node, mode: str) -> Value:
    require(mode in ("REFLECT", "SYMMETRIC"), f"there is no mode {node['mode']}")
    return ops.MirrorPad("reflect" if mode == "REFLECT" else "symmetric")(
        x, ops.cast(amounts, INT32)
    )
