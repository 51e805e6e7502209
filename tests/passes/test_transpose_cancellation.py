from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.passes import transpose_cancellation

table = Table()
fires = table.fires
misses = table.misses
IMAGE = ("n", 3, 4, 5)


def first(x):
    return ops.move_axis(x, -1, 1)


def last(x):
    return ops.move_axis(x, 1, -1)


def block(x):
    y = first(x)
    z = ops.concat([y * weights(5, 1, 1), ops.take(abs(y), 1, ops.Span(1))], 1)
    return last(ops.Pad()(z, [[0, 0], [0, 1], [2, 0], [0, 0]], 0.0))


def rows(x):
    y = ops.reshape(x, [-1, 5])
    return ops.reshape(y - ops.reduce_axes("mean", y, [1], True), ops.shape_of(x))


fires("carry_transposes", block, IMAGE, after="mul abs slice concat pad")
fires("carry_transposes", lambda x: ops.reduce_axes("mean", first(x), [2, 3]), IMAGE, after="mean")
fires("carry_transposes", lambda x: ops.ArgReduce("arg_max", 1)(first(x)), IMAGE, after="arg_max")
fires("carry_transposes", lambda x, y: first(x) + first(y), IMAGE, IMAGE, after="add transpose")
misses("carry_transposes", lambda x: abs(first(x)), IMAGE)
misses("carry_transposes", lambda x: last(ops.Softmax()(first(x))), IMAGE)
misses("carry_transposes", lambda x: first(abs(ops.reshape(x, [2, 3, 4, 5]))), (6, 20))
misses("carry_transposes", lambda x: ops.reshape(abs(first(x)), [6, 20]), (2, 3, 4, 5))
fires("carry_reshapes", rows, ("n", "h", 5), after="mean sub")
misses("carry_reshapes", rows, ("n", 2, 10))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(transpose_cancellation.rules)
