"""Attention loses its NaN guard, and repeats no keys for its groups of heads."""

import numpy as np
import pytest
from support import graphs, litert
from support.graphs import tensor

from litesmith import ops
from litesmith.ir import constant

LOWEST = float(np.finfo(np.float32).min)
ALLOWED = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 1, 0]], bool)
softmax = ops.Softmax()


def compared(function, types, mask=None):
    """The file's operators, after its answers were compared with those of the plain graph."""
    graph = graphs.build(function, *types)
    inputs = list(graphs.sample_inputs(graph, 1.0))
    if mask is not None:
        inputs[-1] = mask
    (expected,) = graphs.evaluate(graph, inputs)
    model = graphs.compiled(graphs.build(function, *types))
    for kernels in litert.KERNEL_SETS:
        (actual,) = graphs.run(model, inputs, kernels)
        litert.assert_same(actual, expected, 1e-4)
    return litert.operators(model)


def scores(q, k):
    return ops.MatMul(False, True)(q, k) * 0.25


def nan_guard(x):
    weights = softmax(x)
    return ops.select(ops.not_equal(weights, weights), 0, weights)


def row_guard(x, axis=-1):
    return ops.select(ops.reduce_axes("all", ops.equal(x, -np.inf), [axis], True), 0, softmax(x))


def negated_guard(x):
    has_a_key = ops.reduce_axes("any", ~ops.equal(x, -np.inf), [-1], True)
    return ops.select(~has_a_key, 0, softmax(x))


# Each masks the scores, given the mask that follows it.
MASKS = {
    "infinite": (lambda x, m: x + ops.select(m, constant(0.0), -np.inf), ALLOWED),
    "finite": (lambda x, m: x + ops.select(m, constant(0.0), LOWEST), ALLOWED),
    "selected": (lambda x, m: ops.select(m, x, -np.inf), ALLOWED),
    "of floats": (lambda x, m: m + x, np.where(ALLOWED, LOWEST, -np.inf).astype(np.float32)),
}
GUARDS = [nan_guard, row_guard, negated_guard]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("name", MASKS)
def test_a_second_layer_adds_no_comparison_or_selection(name, guard):
    masked, mask = MASKS[name]
    types = [(2, 3, 4), (2, 5, 4), tensor(3, 5, dtype=mask.dtype)]

    def layer(q, k, m):
        return ops.matmul(guard(masked(scores(q, k), m)), k)

    one = compared(layer, types, mask)
    two = compared(lambda q, k, m: layer(layer(q, k, m), k, m), types, mask)
    added = {name for name in two if two.count(name) > one.count(name)}
    assert added <= {"BATCH_MATMUL", "MUL", "ADD", "SOFTMAX"}


def test_a_guard_stays_if_nan_may_have_another_cause():
    assert "NOT_EQUAL" in compared(nan_guard, [(3, 5)])


def test_infinities_are_found_in_the_terms_of_a_sum():
    mask = np.where(ALLOWED, 0, -np.inf).astype(np.float32)
    assert "EQUAL" not in compared(lambda x, m: row_guard(x + m), [(3, 5), (3, 5)], mask)


def test_a_test_of_the_columns_is_no_guard():
    def function(q, k, m):
        return row_guard(MASKS["finite"][0](scores(q, k), m), axis=-2)

    assert "EQUAL" in compared(function, [(2, 3, 4), (2, 5, 4), tensor(3, 5, dtype=bool)], ALLOWED)


def expanded(x, axis=2):
    batch, heads, *rest = ops.sizes_of(x)
    sizes = [batch, heads, *rest]
    sizes.insert(axis, 3)
    wide = ops.broadcast_to(ops.expand_dims(x, axis), sizes)
    return ops.reshape(wide, [batch, heads * 3, *rest])


def gathered(order):
    return lambda x: ops.Gather(1)(x, np.array(order, np.int32))


COPIES = {"GATHER", "BROADCAST_TO", "TILE", "RESIZE_NEAREST_NEIGHBOR", "CONCATENATION"}


@pytest.mark.parametrize(
    ("repeat", "is_by_groups"),
    [
        (expanded, True),
        (gathered([0, 0, 0, 1, 1, 1]), True),
        (lambda x: expanded(x, axis=1), False),
        (gathered([0, 1, 0, 1, 0, 1]), False),
    ],
)
@pytest.mark.parametrize("steps", [5, "n"])
def test_only_neighbouring_heads_are_a_group(repeat, is_by_groups, steps):
    def function(q, k, v):
        return ops.matmul(softmax(scores(q, repeat(k))), repeat(v))

    operators = compared(function, [(2, 6, steps, 4), (2, 2, steps, 4), (2, 2, steps, 3)])
    assert COPIES.isdisjoint(operators) == is_by_groups
