from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.passes import absorption

table = Table()
fires = table.fires
misses = table.misses
IMAGE = ("n", 3, 3, 3)


def dense(x):
    return ops.FullyConnected()(x, weights(3, x.shape[-1]), weights(3, seed=1))


def conv(x, padding="valid"):
    return ops.Conv((1, 1), (1, 1), padding)(x, weights(2, 3, 3, 3), weights(2))


def depthwise(x):
    return ops.DepthwiseConv((1, 1), (1, 1), "valid")(x, weights(1, 2, 2, 6), weights(6))


def affine(x, *shape):
    return x * weights(*shape, seed=2) + weights(*shape, seed=3)


def flat(x):
    return ops.reshape(x, [-1, 27])


def scores(x, y):
    return ops.matmul(ops.transpose(dense(x), (1, 0)), y) / 8


for name, layer in {"fully_connected": dense, "conv": conv, "depthwise_conv": depthwise}.items():
    fires("fold_into_next_weights", lambda x, f=layer: f(affine(x, 3)), IMAGE, after=name)
fires("fold_into_next_weights", lambda x: conv(x / 7, "same"), IMAGE, after="conv")
fires(
    "fold_into_next_weights",
    lambda x: dense(flat(affine(x, 3, 1))),
    IMAGE,
    after="reshape fully_connected",
)
fires(
    "fold_into_next_weights",
    lambda x: conv(ops.move_axis(affine(x, 3, 1, 1), 1, 3)),
    IMAGE,
    after="transpose conv",
)
fires(
    "fold_into_next_weights",
    lambda x: [dense(x * 2), conv(x * 2)],
    IMAGE,
    after="fully_connected conv",
)
misses("fold_into_next_weights", lambda x: conv(x + 1, "same"), IMAGE)
misses("fold_into_next_weights", lambda x: dense(affine(x, 3, 1)), IMAGE)
misses("fold_into_next_weights", lambda x: [dense(x * 2), x * 2])
misses("fold_into_next_weights", lambda x: dense(x - 1e4))
fires(
    "scale_into_earlier_weights", scores, (2, 3), (2, 3), after="fully_connected transpose mat_mul"
)
misses("scale_into_earlier_weights", lambda x, y: [scores(x, y), dense(x)], (2, 3), (2, 3))
fires(
    "transpose_into_weights",
    lambda x: dense(flat(ops.move_axis(x, 3, 1))),
    IMAGE,
    after="reshape fully_connected",
)
misses("transpose_into_weights", lambda x: dense(flat(ops.move_axis(x, 0, 1))), IMAGE)


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(absorption.rules)
