from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.passes import matmuls

table = Table()
fires = table.fires
misses = table.misses


def flattened_product(x, depth):
    return ops.reshape(ops.matmul(ops.reshape(x, [-1, depth]), weights(depth, 5)), [2, -1, 5])


fires("fully_connected", lambda x: ops.matmul(x, weights(3, 3)), after="fully_connected")
fires(
    "fully_connected", lambda x: ops.MatMul(False, True)(x, weights(3, 3)), after="fully_connected"
)
fires(
    "fully_connected",
    lambda x: ops.MatMul(True)(x, weights(1, 2, 4)),
    ("n", 2, 3),
    after="transpose fully_connected",
)
misses("fully_connected", lambda x: ops.matmul(x, weights(1, 3, 4)))
misses("fully_connected", lambda x: ops.matmul(x, weights(2, 3, 4)), (2, 2, 3))

fires(
    "absorb_transpose",
    lambda x, y: ops.matmul(x, ops.transpose(y, (0, 2, 1))),
    (2, 3, 3),
    (2, 3, 3),
    after="mat_mul",
)
misses(
    "absorb_transpose", lambda x, y: ops.matmul(x, ops.transpose(y, (1, 0, 2))), (3, 3), (3, 3, 3)
)

fires(
    "fully_connected_on_any_rank",
    lambda x: flattened_product(x, 4),
    (2, "h", 4),
    after="fully_connected",
)
misses(
    "fully_connected_on_any_rank",
    lambda x: ops.reshape(ops.matmul(ops.reshape(x, [-1, 2]), weights(2, 5)), [2, 5, -1]),
    (2, 3, 4),
)

fires(
    "transposed_product",
    lambda x, y: ops.transpose(ops.MatMul(False, True)(x, y), (1, 0)),
    (2, 3),
    (4, 3),
    after="mat_mul",
)
misses("transposed_product", lambda x, y: ops.transpose(ops.matmul(x, y), (1, 0)), (2, 3), (3, 4))

fires(
    "scale_one_operand",
    lambda x, y: ops.matmul(x * 0.5, y * 3),
    (2, 3),
    (3, 2),
    after="mul mat_mul",
)
misses("scale_one_operand", lambda x, y: ops.matmul(x * weights(3), y * 3), (2, 3), (3, 2))


def unflattened_product(x):
    y = ops.matmul(ops.reshape(x, [-1, 6]), weights(6, 5))
    return ops.reshape(y, [*ops.sizes_of(x)[:2], 5])


fires(
    "fully_connected_on_any_rank",
    unflattened_product,
    ("n", "h", 2, 3),
    after="shape_of slice slice stack reshape fully_connected",
)


def with_copied_weights(x, count=1):
    return ops.matmul(x, ops.broadcast_to(weights(count, 3, 4), [ops.size_of(x, 0), 3, 4]))


fires("weights_without_broadcast", with_copied_weights, ("n", 2, 3), after="fully_connected")
fires("weights_without_broadcast", with_copied_weights, (5, 2, 3), after="fully_connected")
misses("weights_without_broadcast", lambda x: with_copied_weights(x, 5), (5, 2, 3))


def folded_product(x, y):
    product = ops.matmul(ops.reshape(x, [6, 4, 5]), ops.reshape(y, [6, 5, 2]))
    return ops.reshape(product, [2, 3, 4, 2])


fires("product_on_any_rank", folded_product, (2, 3, 4, 5), (2, 3, 5, 2), after="mat_mul")
fires("product_on_any_rank", folded_product, (2, 3, 4, 5), (6, 5, 2), after="reshape mat_mul")
misses("product_on_any_rank", folded_product, (3, 2, 4, 5), (3, 2, 5, 2))


def packed(x):
    return ops.reshape(ops.matmul(x, weights(3, 8)) + weights(8), [2, 2, 4])


fires(
    "unpack_projection",
    lambda x: ops.take(packed(x), 1, 0) * ops.take(packed(x), 1, -1),
    after="fully_connected fully_connected mul",
)
misses("unpack_projection", lambda x: [ops.take(packed(x), 1, 0), packed(x)])
BOTH_TRANSPOSED = ops.MatMul(True, True)
fires(
    "product_of_transposes",
    lambda x, y: ops.transpose(BOTH_TRANSPOSED(x, y), (1, 0)),
    (3, 2),
    (4, 3),
    after="mat_mul",
)
misses("product_of_transposes", BOTH_TRANSPOSED, (3, 2), (4, 3))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(matmuls.rules)
