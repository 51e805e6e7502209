"""Reading and changing shapes; joining, splitting and padding."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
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
    require(not isinstance(count, int) or count < 1 << (8 * out_type.itemsize - 1), "it overflows")
    return constant(count, out_type) if isinstance(count, int) else ops.cast(count, out_type)


@lowers("Squeeze")
def squeeze(x: Value, *, squeeze_dims: list[int]) -> Value:
    if squeeze_dims:
        return ops.squeeze(x, *squeeze_dims)
    return ops.squeeze_all(x)


@lowers("Transpose")
def transpose(x: Value, order: Value) -> Value:
    axes = [normalize_axis(axis, x.rank) for axis in integers(order, "the permutation")]
    return ops.transpose(x, axes)


@lowers("ConjugateTranspose")
def conjugate_transpose(x: Value, order: Value) -> Value:
    return transpose(conjugate(x), order)


@lowers("Concat")
def concat(axis: Value, *parts: Value) -> Value:
    return ops.concat(list(parts), integer(axis, "the axis"))


@lowers("ConcatV2")
def concat_with_axis_last(*operands: Value) -> Value:
    return concat(operands[-1], *operands[:-1])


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
def split_by_sizes(x: Value, sizes: Value, axis_operand: Value, *, num_split: int) -> list[Value]:
    """A size of -1 stands for what the other parts leave."""
    axis = axis_of(axis_operand, x.rank)
    total = ops.size_of(x, axis)
    require(sizes.shape == (num_split,) != (0,), "there must be one size for each part")
    if isinstance(sizes, Constant):
        given = integers(sizes, "the sizes")
        lengths = [total - (sum(given) + 1) if size == -1 else size for size in given]
    else:
        sizes = ops.vector(sizes)
        rest = total - ops.reduce_axes("sum", sizes, [0]) - 1
        lengths = [_or_rest(size, rest) for size in ops.as_sizes(sizes)]
    return nn.split_by_sizes(x, lengths, axis=axis)


def _or_rest(size: ops.Size, rest: Value) -> ops.Size:
    """`rest` if the size is -1. One that comes from a shape never is."""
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
def mirror_pad(x: Value, amounts: Value, *, mode: str) -> Value:
    require(mode in ("REFLECT", "SYMMETRIC"), f"there is no mode {mode}")
    return ops.MirrorPad("reflect" if mode == "REFLECT" else "symmetric")(
        x, ops.cast(amounts, INT32)
    )
