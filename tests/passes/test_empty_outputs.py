"""An output that turns out empty can be fetched from Python, whichever kernel wrote it."""

import numpy as np
import pytest
from support import graphs, litert
from support.graphs import tensor

from litesmith import ops
from litesmith.ir import constant
from litesmith.ir.types import INT32
from litesmith.nn.grids import arange, column
from litesmith.ops.regions import conditional


def spare_rows(x):
    """A size that follows from the input's shape, and is 0 in the run."""
    return ops.size_of(ops.take(x, 0, ops.Span(9, None)), 0)


def vector(*sizes):
    return ops.vector(sizes)


# Each takes a matrix and a size of 0.
WRITERS = {
    "where": lambda x, n: ops.NonZero()(x > 99),
    "range": lambda x, n: arange(n),
    "strided slice": lambda x, n: ops.StridedSlice()(x, vector(0, 0), vector(n, 3), vector(1, 1)),
    "slice": lambda x, n: ops.Window()(x, vector(0, 0), vector(n, 3)),
    "broadcast": lambda x, n: ops.broadcast_to(ops.take(x, 0, 0), [n, 3]),
    "fill": lambda x, n: ops.broadcast_to(constant(True), [n + 1, n, n + 2]),
    "tile": lambda x, n: ops.Tile()(x, vector(n, 1)),
    "top k": lambda x, n: ops.TopK().results(x, n),
    "one hot": lambda x, n: ops.OneHot(1)([0, 1], n, 1.0, 0.0),
    "unique": lambda x, n: ops.Unique().results(arange(n)),
    "segments": lambda x, n: ops.SegmentReduce("segment_sum")(x, ops.cast(-x, INT32), n),
    "scatter": lambda x, n: ops.ScatterNd()(column(arange(n)), arange(n), vector(n)),
    "reshape": lambda x, n: ops.Reshape()(arange(n), vector(n, n + 1)),
    "pad": lambda x, n: ops.Pad()(arange(n), ops.reshape(vector(n, n), [1, 2]), 0),
    "columns": lambda x, n: ops.take(ops.Tile()(x, vector(n, 1)) + 1, 1, ops.Span(0, 2)),
    "product": lambda x, n: arange(n) * 2,
    "gather": lambda x, n: ops.Gather()([True, False], arange(n)),
    "conditional": lambda x, n: conditional(
        n > 0, lambda: [x], lambda: [ops.Tile()(x, vector(n, 1))]
    ),
}


@pytest.mark.parametrize("from_shape", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_an_empty_output_can_be_fetched(name, from_shape):
    def function(x, n):
        return WRITERS[name](x, spare_rows(x) if from_shape else n)

    graph = graphs.build(function, tensor("rows", 3), tensor(dtype=INT32))
    inputs = [np.ones((2, 3), np.float32), np.array(0, np.int32)]
    expected = graphs.evaluate(graph, inputs)
    assert not any(array.size for array in expected)
    model = graphs.compiled(graph)
    for kernels in litert.KERNEL_SETS:
        for actual, wanted in zip(graphs.run(model, inputs, kernels), expected, strict=True):
            litert.assert_same(actual, wanted)


@pytest.mark.parametrize("columns", [ops.Span(0, 2), ops.Span(0, 3, 2), 1])
def test_a_slice_of_an_empty_input_can_be_fetched(columns):
    model = graphs.compiled(graphs.build(lambda x: ops.take(x, 1, columns), tensor("rows", 3)))
    for kernels in litert.KERNEL_SETS:
        assert len(graphs.run(model, [np.ones((0, 3), np.float32)], kernels)[0]) == 0


def test_an_output_that_is_planned_ahead_or_never_empty_gets_no_copy():
    graph = graphs.build(lambda x: [ops.exp(x), arange(ops.size_of(x, 0) + 1)], tensor("n"))
    assert "CAST" not in litert.operators(graphs.compiled(graph))
