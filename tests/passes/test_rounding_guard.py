"""No rule changes the rounding of a value that a step function reads."""

import numpy as np
import pytest
from support import graphs, litert

from litesmith import ops, passes
from litesmith.ir import constant
from litesmith.ir.types import INT32
from litesmith.ops.regions import conditional, while_loop
from litesmith.rewrite import Driver

X = np.float32([[41], [47], [82], [94]])
ONES = np.ones((1, 2), np.float32)
DIVISORS = np.float32([41, 47])  # times their rounded reciprocals, these are a hair under 1


def computed_ones(x):
    return ops.sign(ops.reshape(x, [2, 2]))


QUOTIENTS = {
    "fold_into_weights": lambda x: ops.matmul(x, ONES) / DIVISORS,
    "fold_into_next_weights": lambda x: ops.matmul(x / 41, ONES),
    "scale_into_earlier_weights": lambda x: ops.matmul(ops.matmul(x, ONES), computed_ones(x)) / 82,
    "merge_affine_steps": lambda x: x * 2 / 82,
}
STEPS = {
    "floor": ops.floor,
    "ceil": lambda y: ops.ceil(-y),
    "cast": lambda y: ops.cast(y, INT32),
    "sign": lambda y: ops.sign(y - 1),
    "remainder": lambda y: y % 1,
    "equal": lambda y: ops.equal(y, 1),
    "at least": lambda y: y >= 1,
    "arg max": lambda y: ops.ArgReduce("arg_max", 0)(ops.stack([y, ops.full_like(y, 1)], 0)),
}


def repeated(y):
    def step(state):
        count, value = state
        return [count + 1, -value]

    return while_loop(lambda state: state[0] < 2, step, [constant(0), y])[1]


def far_away(y):
    for _ in range(6):
        y = abs(ops.Reverse((0,))(ops.concat([y, y], 1)))
    return ops.reduce_axes("max", ops.relu(y), [1])


def assert_unchanged(function):
    graph = graphs.build(function, X.shape)
    (expected,) = graphs.evaluate(graph, [X])
    model = graphs.compiled(graph)
    for kernels in litert.KERNEL_SETS:
        litert.assert_same(graphs.run(model, [X], kernels)[0], expected, tolerance=1e-6)


@pytest.mark.parametrize("rule", QUOTIENTS)
def test_the_rule_runs_where_no_step_follows(rule):
    assert graphs.optimize(graphs.build(QUOTIENTS[rule], X.shape))[rule]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("rule", QUOTIENTS)
def test_a_quotient_ahead_of_a_step_stays_exact(rule, step):
    assert_unchanged(lambda x: STEPS[step](QUOTIENTS[rule](x)))


@pytest.mark.parametrize("between", [far_away, repeated])
def test_the_step_may_be_far_away(between):
    assert_unchanged(lambda x: ops.floor(between(QUOTIENTS["fold_into_weights"](x))))


@pytest.mark.parametrize("inside", ["quotient", "step"])
def test_the_guard_crosses_the_border_of_a_region(inside):
    def function(x):
        def chosen(branch, otherwise):
            choice = ops.reduce_axes("min", x, [0, 1]) > 0
            return conditional(choice, lambda: [branch()], lambda: [otherwise])[0]

        quotient = QUOTIENTS["fold_into_weights"]
        if inside == "quotient":
            return ops.floor(chosen(lambda: quotient(x), x * ONES))
        y = quotient(x)
        return chosen(lambda: ops.floor(y), x * ONES)

    assert_unchanged(function)


def test_the_guard_ends_where_runtimes_differ_anyway():
    graph = graphs.build(lambda x: ops.sigmoid(QUOTIENTS["fold_into_weights"](x)) > 0.5, X.shape)
    assert graphs.optimize(graph)["fold_into_weights"]


def test_why_names_the_step():
    driver = Driver(passes.RULES, watched=["fold_into_weights"])
    driver.run(graphs.build(lambda x: ops.floor(QUOTIENTS["fold_into_weights"](x)), X.shape))
    assert [miss.reason for miss in driver.near_misses] == [
        "the result is rounded or compared, so its last bit matters"
    ]


@pytest.mark.parametrize("step", [ops.floor, lambda y: ops.cast((y - 1) / 2, INT32)])
def test_the_root_of_a_square_is_whole_ahead_of_a_step(step):
    squares = np.arange(2000, dtype=np.float32) ** 2
    graph = graphs.build(lambda x: step(ops.sqrt(x)), squares.shape)
    (expected,) = graphs.evaluate(graph, [squares])
    litert.assert_same(graphs.run(graphs.compiled(graph), [squares])[0], expected, tolerance=0)
