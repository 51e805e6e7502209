import numpy as np
import pytest
from passes.cases import Table, check
from support import graphs, litert

from litesmith import nn, ops
from litesmith.ir import constant
from litesmith.ir.types import INT32, STRING
from litesmith.passes import updates

table = Table()
fires = table.fires
misses = table.misses
Span = ops.Span
update = ops.UpdateSlice()
TYPES = (("n", 6), ("n", 2))


def read_after(entry, start=2):
    return lambda x, y: ops.take(update(x, y, [0, start]), 1, entry)


def twice(second):
    return lambda x, y: update(update(x, y, [0, 1]), -y, [0, second])


def nested(inner, outer):
    return lambda x, y: update(x, update(ops.take(x, 1, Span(1, 5)), y, [0, inner]), [0, outer])


def nested_in_a_row(x, y):
    return update(x, ops.expand_dims(update(ops.take(x, 0, 1), y, [3]), 0), [1, 0])


def side_by_side(*starts):
    def function(x, y):
        for factor, start in enumerate(starts, 2):
            x = update(x, y * factor, [0, start])
        return x

    return function


fires("slice_of_update", read_after(Span(2, 4)), *TYPES, after="")
fires("slice_of_update", read_after(Span(4)), *TYPES, after="slice")
fires("slice_of_update", read_after(1), *TYPES, after="slice")
misses("slice_of_update", read_after(Span(3)), *TYPES)
misses("slice_of_update", read_after(4, start=5), *TYPES)
fires("overwritten_update", twice(1), *TYPES, after="neg update_slice")
misses("overwritten_update", twice(2), *TYPES)
fires("nested_update", nested(1, 1), *TYPES, after="update_slice")
fires("nested_update", nested_in_a_row, (3, 6), (2,), after="reshape update_slice")
misses("nested_update", nested(1, 0), *TYPES)
misses("nested_update", nested(3, 1), *TYPES)
fires("updates_as_concat", side_by_side(4, 0, 2), *TYPES, after="mul mul mul concat")
misses("updates_as_concat", side_by_side(0, 4), *TYPES)
misses("updates_as_concat", side_by_side(0, 1, 4), *TYPES)


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(updates.rules)


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


@pytest.mark.parametrize(
    ("indices", "is_block"),
    [
        (grid([1, 2], [2, 3, 4]), True),
        (grid([-1], [0, 1]), True),
        (grid([1, 2]), True),
        (grid([-1, 0], [1]), False),
        (grid([1, 1], [0, 1]), False),
        (grid([0, 2], [0, 1]), False),
        (grid([0, 1], [2, 3]).transpose(1, 0, 2), False),
        (np.array([[0, 1], [1, 2]]), False),
    ],
)
def test_a_scatter_is_a_slice_update_only_if_it_fills_a_block_in_order(indices, is_block):
    shape = (3, 5)
    types = (shape, indices.shape[:-1] + shape[indices.shape[-1] :])
    graph = graphs.build(lambda x, y: nn.scatter_nd(x, constant(indices), y), *types)
    assert ("update_slice" in graphs.operators(graph)) == is_block
    inputs = graphs.sample_inputs(graph, 1.0)
    x, y = inputs
    expected = x.copy()
    expected[tuple(np.moveaxis(indices, -1, 0))] = y
    litert.assert_same(graphs.evaluate(graph, inputs)[0], expected, 0)


def test_strings_are_scattered_without_a_slice_update():
    def function(position):
        old = constant(np.array([b"a", b"b"], STRING))
        return nn.scatter_nd(old, ops.cast(position, INT32), constant(np.array([b"c"], STRING)))

    assert graphs.operators(graphs.build(function, (1, 1)))[-1] == "gather"


def test_transposes_cancel_around_an_update_at_a_computed_position():
    def function(cache, new, scores):
        position = ops.reshape(ops.ArgReduce("arg_max", 0)(scores), [1, 1])
        swap = ops.Transpose((1, 0, 2))
        return swap(nn.scatter_nd(swap(cache), position - 3, swap(new)))

    types = ((2, 8, 4), (2, 1, 4), (8,))
    graph = graphs.build(function, *types)
    inputs = graphs.sample_inputs(graph, 1.0)
    (expected,) = graphs.evaluate(graph, inputs)
    graphs.optimize(graph)
    assert "transpose" not in graphs.operators(graph)
    litert.assert_same(graphs.evaluate(graph, inputs)[0], expected, 0)
