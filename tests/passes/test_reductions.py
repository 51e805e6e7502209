from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.passes import reductions

table = Table()
fires = table.fires
misses = table.misses


def mean(x, axis=-1, keep_dims=True):
    return ops.reduce_axes("mean", x, [axis], keep_dims)


def total(x, axis=-1, keep_dims=False):
    return ops.reduce_axes("sum", x, [axis], keep_dims)


def corrected_variance(x, axis):
    centered = x - mean(x, axis)
    return mean(ops.square(centered)) - ops.square(mean(centered))


def factor(x):
    return ops.rsqrt(mean(ops.square(x)) + 1) * weights(3)


def softmax(x, axis):
    powers = ops.exp(x - ops.reduce_axes("max", x, [axis], True))
    return powers / total(powers, axis, True)


fires("centered_variance", lambda x: corrected_variance(x, 1), after="mean squared_difference mean")
misses("centered_variance", lambda x: corrected_variance(x, 0))
fires("never_negative", lambda x: ops.relu(mean(ops.square(x))), after="square mean")
misses("never_negative", lambda x: ops.relu(mean(x)))
CENTERED = "mean sub square mean add rsqrt mul mul add"
fires(
    "center_before_scaling",
    lambda x: x * factor(x) + (weights(3) - mean(x) * factor(x)),
    after=CENTERED,
)
fires(
    "center_before_scaling",
    lambda x: -mean(x) * factor(x) + weights(3) + x * factor(x),
    after=CENTERED,
)
misses("center_before_scaling", lambda x: x * factor(x) + mean(x) * factor(x))
fires("scale_last", lambda x: x * factor(x), after="square mean add rsqrt mul mul")
misses("scale_last", lambda x, y: y * factor(x), (2, 3), (4, 2, 3))
fires("reshape_as_keep_dims", lambda x: ops.reshape(total(x), [-1, 1]), ("n", 3), after="sum")
misses("reshape_as_keep_dims", lambda x: ops.reshape(total(x), [1, -1]), ("n", 3))
fires("merge_reductions", lambda x: total(total(x, 0), 1), (2, 3, 4), after="sum")
misses("merge_reductions", lambda x: total(mean(x, 0, False), 1), (2, 3, 4))
fires("sum_as_mean", lambda x: total(x) / 3, after="mean")
misses("sum_as_mean", lambda x: total(x) / 2)
fires("written_out_softmax", lambda x: softmax(x, 1), after="softmax")
fires("written_out_softmax", lambda x: softmax(x, 0), after="transpose softmax transpose")
misses("written_out_softmax", lambda x: ops.exp(ops.tanh(x)) / along("sum", ops.exp(ops.tanh(x))))


def along(kind, x, axis=1):
    return ops.reduce_axes(kind, x, [axis], keep_dims=True)


def log_softmax(x, axis):
    shifted = x - along("max", x)
    return shifted - ops.log(along("sum", ops.exp(shifted), axis))


def moments(x, axis):
    return along("mean", ops.square(x)) - ops.square(along("mean", x, axis))


fires("written_out_log_softmax", lambda x: log_softmax(x, 1), after="log_softmax")
misses("written_out_log_softmax", lambda x: log_softmax(ops.tanh(x), 0))
fires("variance_from_moments", lambda x: moments(x, 1), after="mean squared_difference mean")
misses("variance_from_moments", lambda x: moments(x, 0))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(reductions.rules)
