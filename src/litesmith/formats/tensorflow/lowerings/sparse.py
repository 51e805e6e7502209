"""Sparse and ragged tensors, and the decoder that gives a sparse one."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import INT32, INT64, static
from litesmith.nn import scatter, sparse
from litesmith.nn.grids import arange, column, number, with_last_size
from litesmith.nn.padding import pad
from litesmith.nn.repeating import repeated_indices
from litesmith.ops.operands import elements, require_rank


def _coordinates(indices: Value, shape: Value) -> Value:
    return with_last_size(indices, len(elements(shape, "a sparse tensor's shape")))


def _flat(indices: Value, shape: Value) -> Value:
    """In int64, since a sparse tensor's shape may be vast."""
    steps = ops.unstack(_coordinates(indices, shape) * sparse.strides_of(shape), 1)
    return sum(steps[1:], steps[0])


@lowers("SparseFillEmptyRows")
def fill_empty_rows(indices: Value, values: Value, shape: Value, default: Value) -> list[Value]:
    filled, values, is_empty, places = sparse.fill_empty_rows(
        _coordinates(indices, shape), values, ops.as_sizes(shape)[0], default
    )
    return [filled, values, is_empty, ops.cast(places, INT64)]


@lowers("SparseReshape")
def reshape(indices: Value, shape: Value, new_shape: Value) -> list[Value]:
    def product(vector: Value) -> Value:
        return ops.take(sparse.strides_of(vector) * vector, 0, 0)

    is_open = new_shape < 0
    rest = ops.maximum(product(ops.select(is_open, 1, new_shape)), 1)
    new_shape = ops.select(is_open, product(shape) // rest, new_shape)
    sizes = ops.maximum(new_shape, 1)
    return [column(_flat(indices, shape)) // sparse.strides_of(sizes) % sizes, new_shape]


@lowers("SparseReorder")
def reorder(indices: Value, values: Value, shape: Value) -> list[Value]:
    """Sorts by one coordinate after another, the last first."""
    indices = _coordinates(indices, shape)
    for axis in reversed(range(static(indices.shape[1]))):
        order = sparse.ascending_order(ops.cast(ops.take(indices, 1, axis), INT32))
        indices = ops.Gather()(indices, order)
        values = ops.Gather()(values, order)
    return [indices, values]


@lowers("SparseTensorDenseAdd")
def add_to_dense(indices: Value, values: Value, shape: Value, x: Value) -> Value:
    return scatter.combine(x, _coordinates(indices, shape), values, reduction="add")


@lowers("SparseTensorDenseMatMul")
def multiply_by_dense(
    indices: Value, values: Value, shape: Value, x: Value, *, adjoint_a: bool, adjoint_b: bool
) -> Value:
    require(x.dtype.kind != "c", "complex numbers are not supported")
    coordinates = ops.unstack(ops.cast(with_last_size(indices, 2), INT32), 1)
    rows, columns = reversed(coordinates) if adjoint_a else coordinates
    products = ops.Gather()(ops.transpose(x, (1, 0)) if adjoint_b else x, columns) * column(values)
    return ops.SegmentReduce("segment_sum")(products, rows, ops.as_sizes(shape)[adjoint_a])


@lowers("RaggedTensorToTensor")
def ragged_to_dense(
    shape: Value,
    values: Value,
    default: Value,
    *partitions: Value,
    row_partition_types: list[str | bytes],
) -> Value:
    splits = []
    rows: ops.Size = 0
    for kind, partition in zip(row_partition_types, partitions, strict=True):
        partition = ops.cast(partition, INT32)
        match kind.decode() if isinstance(kind, bytes) else kind:
            case "FIRST_DIM_SIZE":
                rows = ops.as_size(partition)
            case "VALUE_ROWIDS":
                splits.append(sparse.splits_of(partition, rows))
                rows = ops.size_of(partition, 0)
            case "ROW_SPLITS":
                splits.append(partition)
                rows = ops.as_size(ops.take(partition, 0, -1))
            case other:
                require(False, f"the partition {other} is not supported")
    sizes = ops.as_sizes(shape) if shape.rank else [-1] * (len(splits) + values.rank)
    for axis, size in enumerate(sizes[len(splits) + 1 :], 1):
        is_kept = not isinstance(size, Value) and size in (-1, values.shape[axis])
        require(is_kept, "it changes the size of an axis that is not ragged", "pad that afterwards")
    return sparse.ragged_to_dense(values, splits, sizes, default)


@lowers("RaggedRange")
def ragged_range(starts: Value, limits: Value, steps: Value, *, Tsplits: DType) -> list[Value]:
    require(starts.dtype.kind == "i", "only integers are supported")
    counts = ops.reshape(ops.cast(ops.maximum(-((starts - limits) // steps), 0), INT32), [-1])
    splits = ops.Cumsum(0)(pad(counts, [(1, 0)]))
    rows = repeated_indices(counts)
    places = ops.cast(arange(ops.size_of(rows, 0)) - ops.Gather()(splits, rows), starts.dtype)
    first, step = (ops.Gather()(x, rows) if x.rank else x for x in (starts, steps))
    return [ops.cast(splits, Tsplits), first + places * step]


@lowers("CTCGreedyDecoder")
def ctc_greedy(
    logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    """The likeliest labels as a sparse tensor, and the negative sum of their logits."""
    require_rank(logits, 3, "the logits")
    steps, batch, classes = ops.sizes_of(logits)
    labels = ops.transpose(ops.ArgReduce("arg_max", 2)(logits), (1, 0))
    best = ops.transpose(ops.reduce_axes("max", logits, [2]), (1, 0))
    is_inside = arange(steps) < column(lengths)
    blank = number(classes) + blank_index if blank_index < 0 else constant(blank_index)
    is_kept = is_inside & ops.not_equal(labels, blank)
    if merge_repeated:
        earlier = ops.take(pad(labels, [(0, 0), (1, 0)], -1), 1, ops.Span(None, -1))
        is_kept = is_kept & ops.not_equal(labels, earlier)
    counts = ops.Cumsum(1)(ops.cast(is_kept, INT32))
    kept = ops.cast(ops.NonZero()(is_kept), INT32)
    indices = ops.stack([ops.take(kept, 1, 0), ops.GatherNd()(counts, kept) - 1], 1)
    shape = ops.vector([batch, ops.reduce_axes("max", counts, [0, 1])])
    tensor = [ops.cast(x, INT64) for x in (indices, ops.GatherNd()(labels, kept), shape)]
    return [*tensor, -column(ops.reduce_axes("sum", ops.select(is_inside, best, 0), [1]))]
