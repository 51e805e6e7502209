from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.passes import batch_first

table = Table()
fires = table.fires
misses = table.misses

SWAP = (1, 0, 2)


def dense(x):
    return ops.matmul(x, weights(x.shape[-1], 8)) + weights(8)


def into_heads(x, sizes, order, before=lambda x: x):
    return ops.transpose(ops.reshape(dense(before(ops.transpose(x, SWAP))), sizes), order)


def from_heads(x, order):
    return ops.transpose(dense(ops.reshape(ops.transpose(x, order), [5, 3, 8])), SWAP)


LATER = "swap_into_later_transpose"
fires(
    LATER,
    lambda x: into_heads(x, [5, 3, 2, 4], (1, 2, 0, 3)),
    (3, 5, 6),
    after="fully_connected reshape transpose",
)
fires(
    LATER,
    lambda x: into_heads(x, [5, 6, 4], (1, 2, 0), lambda x: abs(x + weights(5, 1, 6))),
    (3, 5, 6),
    after="add abs fully_connected reshape transpose reshape",
)
misses(LATER, lambda x: into_heads(x, [10, 3, 4], SWAP), (3, 5, 6))
misses(
    LATER,
    lambda x: [into_heads(x, [5, 3, 2, 4], (1, 2, 0, 3)), dense(ops.transpose(x, SWAP))],
    (3, 5, 6),
)

EARLIER = "swap_into_earlier_transpose"
fires(
    EARLIER,
    lambda x: from_heads(x, (2, 0, 1, 3)),
    (3, 2, 5, 4),
    after="transpose reshape fully_connected",
)
fires(
    EARLIER,
    lambda x: from_heads(x, SWAP),
    (6, 5, 4),
    after="reshape transpose reshape fully_connected",
)
misses(EARLIER, lambda x: from_heads(x, SWAP), (3, 10, 4))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(batch_first.rules)
