import numpy as np
import pytest
from passes.cases import Table, check, floats
from support import graphs
from support.graphs import weights

from litesmith import ops
from litesmith.ir.text import graph_text
from litesmith.ir.types import INT32
from litesmith.passes import affine

IMAGE = ("n", 3, 3, 3)  # equal sizes, so that scaling the wrong axis still fits
ROUNDER = 1.5 * 2**23
SAME = (1, 1), (1, 1), "same"
table = Table()
fires = table.fires
misses = table.misses


def dense(x, outputs=3):
    return ops.FullyConnected()(x, weights(outputs, 3), weights(outputs, seed=1))


def heads(x):
    return ops.reshape(dense(x, 6), [-1, 2, 3])


def normalized(x):
    return (x - weights(3, seed=2)) / floats(2, 3, 4) * weights(3, seed=3) + weights(3, seed=4)


LAYERS = {
    "fully_connected": dense,
    "conv": lambda x: ops.Conv(*SAME)(x, weights(3, 3, 3, 3), weights(3)),
    "depthwise_conv": lambda x: ops.DepthwiseConv(*SAME)(x, weights(1, 3, 3, 3), weights(3)),
    "transposed_conv": lambda x: ops.TransposedConv(*SAME)(
        x, weights(3, 3, 3, 3), weights(3), [2, 3, 3, 3]
    ),
}
for name, layer in LAYERS.items():
    fires("fold_into_weights", lambda x, f=layer: normalized(f(x)), (2, 3, 3, 3), after=name)
fires("fold_into_weights", lambda x: dense(x) * weights(1, 1, 3), IMAGE, after="fully_connected")
misses("fold_into_weights", lambda x: dense(x) * weights(3, 1), IMAGE)
misses("fold_into_weights", lambda x: dense(x) * weights(1, 1, 3))
misses("fold_into_weights", lambda x: dense(x, 1) + weights(3))
misses("fold_into_weights", lambda x: [dense(x) * 2, dense(x)])
misses("fold_into_weights", lambda x: dense(x) * 1e20)

fires("hoist_above_reshape", lambda x: heads(x) + weights(2, 3), after="fully_connected reshape")
fires("hoist_above_reshape", lambda x: heads(x) * weights(2, 1), after="fully_connected reshape")
fires(
    "hoist_above_reshape",
    lambda x: ops.clip(heads(x), 0, 6),
    after="fully_connected relu6 reshape",
)
misses("hoist_above_reshape", lambda x: heads(x) + weights(2, 1, 1))
misses("hoist_above_reshape", lambda x: ops.reshape(dense(x), [3, 2]) + weights(2))

fires("merge_affine_steps", lambda x: x * 3 / 7 * weights(3), after="mul")
fires("merge_affine_steps", lambda x: x + 3 - weights(3), after="add")
fires("merge_affine_steps", normalized, after="mul add")
misses("merge_affine_steps", lambda x: (x + 3) * 2)
misses("merge_affine_steps", lambda x: x * weights(2, 1) * weights(3))
misses("merge_affine_steps", lambda x: x * 1e-20 * 1e20)
misses("merge_affine_steps", lambda x: x / 2 * 2, graphs.tensor(3, dtype=INT32))
misses("merge_affine_steps", lambda x: ops.floor(x * 3 * 7))


def turned(x):
    return ops.transpose(dense(x), (0, 3, 1, 2))


def blocks(x):
    return ops.DepthToSpace(2)(dense(x, 12))


fires(
    "hoist_above_move",
    lambda x: turned(x) + weights(3, 1, 1),
    IMAGE,
    after="fully_connected transpose",
)
fires(
    "hoist_above_move",
    lambda x: ops.relu(blocks(x) * weights(3)),
    IMAGE,
    after="fully_connected relu depth_to_space",
)
misses("hoist_above_move", lambda x: turned(x) + weights(3), IMAGE)


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(affine.rules)


def test_a_run_of_steps_becomes_one_of_each():
    graph = graphs.build(lambda x: ((x + 1) * 2 + 3) / 4, ("n",))
    graphs.optimize(graph)
    assert graph_text(graph).splitlines() == [
        "input %x0: float32[n]",
        "%0: float32[n] = mul(%x0, 0.5)",
        "%1: float32[n] = add(%0, 1.25)",
        "output y0 = %1",
    ]


def unchanged(x):
    return ops.FullyConnected().without_bias(x, graphs.constant(np.eye(2, dtype=np.float32)))


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (lambda x: x + ROUNDER - ROUNDER, [1.25, 2.75], [1, 3]),
        (lambda x: unchanged(x) + ROUNDER - ROUNDER, [1.25, 2.75], [1, 3]),
        (lambda x: x - 1e6 + 0.1, [1e6, 1e6 + 1], [0.1, 1.1]),
        (lambda x: (x - 1e7) / 3 + 0.1, [1e7, 1e7 + 3], [0.1, 1.1]),
        (lambda x: x * 1e-25 * 1e-25, [1e30, 2e30], [1e-20, 2e-20]),
        (lambda x: ops.floor(ops.clip(x / 41 * 41, 1, 99)), [41, 82], [41, 82]),
        (lambda x: ops.floor(ops.reshape(x / 41 * 41, [-1, 1])), [41, 82], [[41], [82]]),
    ],
)
def test_digits_that_the_order_of_steps_keeps(function, inputs, expected):
    model = graphs.compiled(graphs.build(function, (2,)))
    np.testing.assert_allclose(graphs.run(model, [floats(*inputs)])[0], expected, rtol=1e-6)
