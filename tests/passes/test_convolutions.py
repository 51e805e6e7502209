import numpy as np
from passes.cases import Table, check
from support.graphs import weights

from litesmith import nn, ops
from litesmith.passes import convolutions

IMAGE = (2, 6, 6, 2)
ANY_IMAGE = ("n", "h", "w", 2)
table = Table()
fires = table.fires
misses = table.misses


def conv(x, stride=1, padding="valid", shape=(4, 3, 3, 2)):
    return ops.Conv((stride, stride), (1, 1), padding)(x, weights(*shape), weights(shape[0]))


def pad(x, before, after, filler=0.0):
    return ops.Pad()(x, [[0, 0], [before, after], [before, after], [0, 0]], filler)


def pool(x, kind="max_pool", size=3, stride=1):
    return ops.Pool((stride, stride), (1, 1), "valid", kind, (size, size))(x)


def blocked(x, added, cut, **options):
    batched = ops.SpaceToBatch((2, 2))(x, [added, added])
    return ops.BatchToSpace((2, 2))(conv(batched, **options), [cut, cut])


def blocked_1d(x):
    batched = ops.expand_dims(ops.SpaceToBatch((2,))(x, [[4, 0]]), 1)
    return ops.BatchToSpace((2,))(ops.squeeze(conv(batched, shape=(4, 1, 3, 2)), 1), [[0, 0]])


def padded_1d(x, before, after):
    padded = ops.expand_dims(ops.Pad()(x, [[0, 0], [before, after], [0, 0]], 0.0), 1)
    return conv(padded, shape=(4, 1, 3, 2))


fires("pad_as_same", lambda x: conv(pad(x, 1, 1)), ANY_IMAGE, after="conv")
fires("pad_as_same", lambda x: conv(pad(x, 0, 1), 2), IMAGE, after="conv")
fires("pad_as_same", lambda x: pool(pad(x, 1, 1, -np.inf)), IMAGE, after="max_pool")
misses("pad_as_same", lambda x: conv(pad(x, 1, 1), 2), IMAGE)
misses("pad_as_same", lambda x: conv(pad(x, 0, 1), 2), ANY_IMAGE)
misses("pad_as_same", lambda x: conv(pad(x, 1, 1, 1.0)), IMAGE)
misses("pad_as_same", lambda x: conv(pad(x, 1, 1), padding="same"), IMAGE)
misses("pad_as_same", lambda x: pool(pad(x, 1, 1)), IMAGE)
misses("pad_as_same", lambda x: pool(pad(x, 1, 1), "average_pool"), IMAGE)

fires("pad_as_same", lambda x: padded_1d(x, 1, 1), ("n", 6, 2), after="reshape conv")
fires(
    "pad_as_same",
    lambda x: padded_1d(x, 1, 1),
    ("n", "w", 2),
    after="shape_of slice slice stack reshape conv",
)
misses("pad_as_same", lambda x: padded_1d(x, 2, 0), ("n", 6, 2))

fires("groups_as_depthwise", lambda x: conv(x, shape=(6, 3, 2, 1)), IMAGE, after="depthwise_conv")
misses("groups_as_depthwise", lambda x: conv(x, shape=(6, 3, 2, 2)), (1, 6, 6, 4))

fires("blocks_as_dilation", lambda x: blocked(x, [0, 0], [0, 0]), IMAGE, after="conv")
fires("blocks_as_dilation", lambda x: blocked(x, [2, 3], [0, 1]), (1, 5, 5, 2), after="conv")
fires("blocks_as_dilation", lambda x: blocked(x, [3, 1], [2, 0]), IMAGE, after="pad conv")
fires("blocks_as_dilation", blocked_1d, ("n", 6, 2), after="reshape pad conv reshape")
misses("blocks_as_dilation", lambda x: blocked(x, [0, 0], [1, 0]), IMAGE)
misses("blocks_as_dilation", lambda x: blocked(x, [2, 2], [0, 0], stride=2), IMAGE)
misses("blocks_as_dilation", lambda x: blocked(x, [0, 0], [0, 0], padding="same"), IMAGE)

fires("pool_of_one", lambda x: pool(x, size=1), IMAGE, after="")
misses("pool_of_one", lambda x: pool(x, size=1, stride=2), IMAGE)


def upsampled(x, window, extra=0):
    batch, height, width, _ = ops.sizes_of(x)
    shape = ops.vector([batch, height * 2 + extra, width * 2 + extra, 3])
    op = ops.TransposedConv((2, 2), (1, 1), "valid" if extra else "same")
    return op(x, weights(3, window, window, 2), weights(3), shape)


OPEN = ("n", "h", "w", 2)
fires("blocks_by_depth_to_space", lambda x: upsampled(x, 2), OPEN, after="conv depth_to_space")
misses("blocks_by_depth_to_space", lambda x: upsampled(x, 2, 1), OPEN)
fires(
    "output_shape_at_once",
    lambda x: upsampled(x, 3, 1),
    OPEN,
    after="shape_of mul add transposed_conv",
)
misses("output_shape_at_once", lambda x: upsampled(x, 3), (1, 2, 2, 2))


def pooled_with_border(activation, border):
    def build(x):
        padded = ops.Pad()(activation(x), [[0, 0], [border, 0], [1, 0], [0, 0]], -float("inf"))
        return ops.maximum(ops.Pool((2, 2), (1, 1), "valid", "max_pool", (3, 3))(padded), -9)

    return build


fires(
    "pad_with_zeros",
    pooled_with_border(ops.relu, 1),
    (1, 6, 6, 2),
    after="relu pad max_pool maximum",
)
misses("pad_with_zeros", pooled_with_border(ops.relu, 3), (1, 6, 6, 2))
misses("pad_with_zeros", pooled_with_border(ops.neg, 1), (1, 6, 6, 2))


def padded_average(x, *factors):
    padded = nn.pad_space(x, [(0, 0), (1, 1)])
    return nn.average_pool(padded, window=(1, 3)) * np.array(factors, np.float32)[:, None]


fires(
    "average_without_padding",
    lambda x: padded_average(x, 1.5, 1, 1.5),
    (1, 2, 3, 2),
    after="average_pool",
)
misses("average_without_padding", lambda x: padded_average(x, 1.5, 1, 1), (1, 2, 3, 2))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(convolutions.rules)
