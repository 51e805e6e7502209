import numpy as np
from passes.cases import Table, check

from litesmith import ops
from litesmith.nn.padding import pad
from litesmith.passes import transposes

table = Table()
fires = table.fires
misses = table.misses
IMAGE = ("n", 3, 4, 5)


def first(x):
    return ops.move_axis(x, -1, 1)


def keys(x):
    n, _, t, _ = ops.sizes_of(x)
    return ops.reshape(ops.move_axis(ops.reshape(x, [-1, t, 5]), 1, 2), [n, 3, 5, t])


def heads(x):
    return ops.reshape(ops.move_axis(ops.reshape(x, [6, 8, 3]), 0, 1), [2, 4, 1, -1, 3])


fires(
    "transposes_around_reshape",
    lambda x: ops.move_axis(ops.regroup(first(x), [1, 1, 2]), 1, 2),
    IMAGE,
    after="reshape",
)
fires(
    "transposes_around_reshape",
    lambda x: ops.move_axis(ops.reshape(first(x), [2, 2, 3, 1, 12]), 4, 1),
    (2, 3, 4, 6),
    after="reshape",
)
misses(
    "transposes_around_reshape",
    lambda x: ops.move_axis(ops.regroup(first(x), [1, 2, 1]), 1, 2),
    (2, 3, 4, 6),
)
fires("reshapes_around_transpose", keys, ("n", 3, "t", 5), after="transpose")
fires("reshapes_around_transpose", heads, (6, 2, 12), after="reshape transpose")
misses(
    "reshapes_around_transpose",
    lambda x: ops.reshape(ops.move_axis(ops.reshape(x, [6, 8, 3]), 0, 1), [48, 3]),
    (6, 2, 12),
)


def padded_pool(x, is_pooled=True):
    y = ops.move_axis(pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], -np.inf), 1, 3)
    return ops.Pool((2, 2), (1, 1), "valid", "max_pool", (3, 3))(y) if is_pooled else y


fires("pad_after_transpose", padded_pool, (1, 2, 4, 6), after="transpose max_pool")
misses("pad_after_transpose", lambda x: padded_pool(x, False), (1, 2, 4, 6))


def parts(x):
    moved = ops.transpose(x, (2, 1, 0, 3))
    return [ops.reshape(ops.take(moved, 0, index), [5, -1]) for index in (0, -1)]


fires("index_instead_of_transpose", parts, (1, 5, 3, 4), after="slice reshape slice reshape")
misses("index_instead_of_transpose", parts, (2, 5, 3, 4))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(transposes.rules)
