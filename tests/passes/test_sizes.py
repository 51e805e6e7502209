from passes.cases import Table, check

from litesmith import ops
from litesmith.ir import dims
from litesmith.passes import sizes

table = Table()
fires = table.fires
misses = table.misses


def like_first_axis(x, *rest):
    return ops.Reshape()(x, ops.vector([ops.size_of(x, 0), *rest]))


fires("constant_reshape", lambda x: like_first_axis(x, 2, 3), ("n", 6), after="reshape")
fires("constant_reshape", lambda x: like_first_axis(x, -1), ("n", 2, 3), after="reshape")
misses("constant_reshape", lambda x: like_first_axis(x, -1), ("n", "h", 3))

fires(
    "size_from_input",
    lambda x: ops.size_of(ops.stack([x, x], 0), 1),
    ("n", 3),
    after="shape_of slice",
)
misses("size_from_input", lambda x: ops.size_of(ops.concat([x, x], 0), 0), ("n", 3))

fires(
    "shape_of_neighbour",
    lambda x: ops.shape_of(abs(ops.concat([x, x], 0))),
    ("n", 3),
    after="concat shape_of",
)
fires(
    "shape_of_neighbour",
    lambda x: [abs(y := ops.concat([x, x], 0)), ops.shape_of(y)],
    ("n", 3),
    after="concat abs shape_of",
)
misses(
    "shape_of_neighbour",
    lambda x: [(y := ops.concat([x, x], 0)) + ops.full_like(y, 2) * abs(y)],
    ("n", 3),
)


def doubled_sizes(axis):
    def build(x):
        y = ops.concat([x, x], 0)
        return [ops.size_of(y, 0), ops.size_of(ops.transpose(y, (1, 0)), axis), y]

    return build


fires("share_sizes", doubled_sizes(1), ("n", "h"), after="concat shape_of slice")
fires("share_sizes", lambda x: ops.vector(ops.sizes_of(x)), ("n", "h"), after="shape_of")
misses("share_sizes", lambda x: [ops.size_of(x, 0), ops.size_of(x, 1) * 2], ("n", "h"))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(sizes.rules)


def test_constant_sizes_hold_one_unknown_size_unless_another_is_zero():
    batch = dims.fresh()
    assert ops.constant_sizes((2, 0)) == [2, 0]
    assert ops.constant_sizes((batch, 3)) == [-1, 3]
    assert ops.constant_sizes((batch, 0)) is None
    assert ops.constant_sizes((batch, batch)) is None
