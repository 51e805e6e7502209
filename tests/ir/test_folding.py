import numpy as np
import pytest
from support import graphs

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Constant, Type, constant, folding
from litesmith.ir.types import FLOAT32, INT32, INT64


def result_of(function, *types):
    return graphs.build(function, *types).outputs[0]


def counted_weights(reads):
    def read():
        reads.append(1)
        return np.ones((100, 100), FLOAT32)

    return Constant(Type(FLOAT32, (100, 100)), read)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "complex64"])
@pytest.mark.parametrize("axis", range(-3, 3))
def test_a_stack_of_constants_folds(axis, dtype):
    parts = [(np.arange(6).reshape(2, 3) % k).astype(dtype) for k in (2, 3, 4, 5)]
    result = result_of(lambda: ops.stack([constant(part) for part in parts], axis))
    np.testing.assert_array_equal(result.array, np.stack(parts, axis), strict=True)


@pytest.mark.parametrize(("extra", "folds"), [(0, True), (1, False)])
def test_growth_has_a_budget(extra, folds):
    result = result_of(lambda: ops.broadcast_to(constant(1.0), [folding.GROWTH_BUDGET + extra]))
    assert isinstance(result, Constant) == folds


def test_large_weights_fold_without_being_read():
    reads = []
    result = result_of(lambda: ops.transpose(counted_weights(reads), (1, 0)) * 3)
    assert not reads
    assert (result.array == 3).all()
    assert len(reads) == 1


def test_a_chain_that_doubles_its_reads_stays_cheap():
    reads = []

    def function():
        x = counted_weights(reads)
        for _ in range(60):
            x = x + x
        return x

    assert (result_of(function).array == 2.0**60).all()
    assert len(reads) <= 4 * folding.MAX_DEFERRED_FOLDS


def test_invalid_constants_are_refused():
    with pytest.raises(Refusal, match="invalid"):
        result_of(lambda: ops.power(constant(2), -1))


def test_equal_operations_are_shared_but_random_ones_are_not():
    noise = ops.Random("random_uniform", (0, 0))
    graph = graphs.build(lambda x: [x + 1, x + 1, noise([2]), noise([2])], (2,))
    assert graphs.operators(graph) == ["add", "random_uniform", "random_uniform"]


def test_known_sizes_of_a_dynamic_shape_fold():
    def function(x):
        return ops.reduce_axes("prod", ops.take(ops.shape_of(x), 0, ops.Span(1)), [0])

    assert result_of(function, ("n", 3, 4)).array == 12


def test_small_integers_broadcast_with_a_dynamic_tensor():
    graph = graphs.build(lambda x: x + [[1, 2, 3]], graphs.tensor(2, "n", dtype=INT32))  # noqa: RUF005
    (result,) = graphs.evaluate(graph, [np.ones((2, 1), INT32)])
    assert result.tolist() == [[2, 3, 4]] * 2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda sizes: sizes * 2**30 // 2**30, 0),
        (lambda sizes: ops.cast(ops.cast(sizes, INT64) * 2**30 + 8, INT32) // 8, 1),
    ],
)
def test_sizes_wrap_around_as_they_do_in_a_run(function, expected):
    graph = graphs.build(lambda x: ops.take(function(ops.shape_of(x)), 0, 1), ("n", 4))
    assert graphs.evaluate(graph, graphs.sample_inputs(graph)) == [expected]
