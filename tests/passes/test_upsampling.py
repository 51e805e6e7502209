import numpy as np
from passes.cases import Table, check

from litesmith import ops
from litesmith.passes import upsampling

IMAGE = ("n", 3, 4, 2)
NEAREST = "resize_nearest_neighbor"
table = Table()
fires = table.fires
misses = table.misses


def spread(x, ones, result, filler=1):
    columns = ops.reshape(x, [-1, 3, 1, 4, 1, 2])
    return ops.reshape(columns * np.full(ones, filler, np.float32), [-1, *result])


def stacked(x, axis, result):
    return ops.reshape(ops.stack([x, x], axis), [-1, *result])


def nearest(x, *size):
    return ops.Resize(NEAREST, half_pixel_centers=True)(x, size)


fires("repeats_as_upsampling", lambda x: spread(x, (2, 1, 3, 1), (6, 12, 2)), IMAGE, after=NEAREST)
fires("repeats_as_upsampling", lambda x: stacked(x, 2, (6, 4, 2)), IMAGE, after=NEAREST)
fires("repeats_as_upsampling", lambda x: stacked(x, 3, (3, 8, 2)), IMAGE, after=NEAREST)
misses("repeats_as_upsampling", lambda x: spread(x, (2, 1, 3, 1), (9, 8, 2)), IMAGE)
misses("repeats_as_upsampling", lambda x: spread(x, (2, 1, 3, 1), (6, 12, 2), 2), IMAGE)
misses("repeats_as_upsampling", lambda x: stacked(x, 1, (6, 4, 2)), IMAGE)
misses("repeats_as_upsampling", lambda x: stacked(x, 4, (3, 8, 2)), IMAGE)

fires("merge_upsamplings", lambda x: nearest(nearest(x, 9, 4), 18, 12), IMAGE, after=NEAREST)
misses("merge_upsamplings", lambda x: nearest(nearest(x, 4, 4), 8, 8), IMAGE)


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(upsampling.rules)
