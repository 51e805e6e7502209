import pytest
from passes.cases import Case, check
from support import graphs

from litesmith import ops

EXACT = "l2_normalization"
APPROXIMATE = "approximate_l2_normalization"
FUSED = "l2_normalization"


def squares(x, axes=(-1,), keep_dims=True):
    return ops.reduce_axes("sum", ops.square(x), axes, keep_dims)


def floored(total):
    return ops.rsqrt(ops.maximum(total, 1e-12))


def safe_norm(x, at_zero=0.0, tiny=2.0**-126):
    return ops.select(ops.equal(squares(x), 0), at_zero, ops.sqrt(ops.maximum(squares(x), tiny)))


AS_THE_KERNEL = [
    lambda x: x / ops.maximum(safe_norm(x), 1e-6),
    lambda x: x * floored(squares(x)),
    lambda x: floored(squares(x)) * x,
    lambda x: x * ops.rsqrt(ops.maximum(1e-12, ops.reduce_axes("sum", x * x, [1], True))),
    lambda x: x / ops.sqrt(ops.maximum(squares(x), 1e-12)),
    lambda x: x / ops.maximum(ops.sqrt(squares(x)), 1e-6),
    lambda x: x / ops.maximum(1e-6, ops.sqrt(squares(x))),
    lambda x: x * (1 / ops.sqrt(ops.maximum(squares(x), 1e-12))),
]
NEARLY = [
    lambda x: x / safe_norm(x),
    lambda x: x * ops.rsqrt(squares(x)),
    lambda x: x / ops.sqrt(squares(x)),
    lambda x: x * ops.rsqrt(squares(x) + 1e-12),
    lambda x: ops.rsqrt(1e-3 + squares(x)) * x,
    lambda x: x * ops.rsqrt(squares(x) + -1e-3),
    lambda x: x * ops.rsqrt(ops.maximum(squares(x), 1e-6)),
    lambda x: x * ops.rsqrt(ops.maximum(squares(x), 0)),
    lambda x: x / ops.maximum(ops.sqrt(squares(x)), 1e-12),
    lambda x: x / (ops.sqrt(squares(x)) + 1e-6),
]
NEVER = [
    lambda x: x / ops.maximum(safe_norm(x, at_zero=1.0), 1e-6),
    lambda x: x / ops.maximum(safe_norm(x, tiny=0.5), 1e-6),
    lambda x: x * floored(squares(x, [0])),
    lambda x: x * floored(squares(x, [0, 1])),
    lambda x: x * floored(squares(x, keep_dims=False)),
    lambda x: x * floored(squares(x + 1)),
    lambda x: x * floored(ops.reduce_axes("mean", ops.square(x), [1], True)),
    lambda x: x * ops.rsqrt(squares(x) + 2e-3),
    lambda x: x * ops.rsqrt(squares(x) + -2e-3),
    lambda x: x * ops.rsqrt(ops.minimum(squares(x), 1e-12)),
    lambda x: x * ops.rsqrt(ops.maximum(squares(x), [[[1e-12]]])),
    lambda x: x * ops.rsqrt(ops.maximum(squares(x), [[1e-12], [1.0], [1e-12]])),
    lambda x: ops.sqrt(ops.maximum(squares(x), 1e-12)) / x,
    lambda x: x * ops.sqrt(ops.maximum(squares(x), 1e-12)),
    lambda x: x / floored(squares(x)),
]


def operators_after(function, fast_math):
    graph = graphs.build(function, (3, 3))
    graphs.optimize(graph, fast_math)
    return graphs.operators(graph)


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("function", AS_THE_KERNEL)
def test_the_kernels_own_floor_is_fused(function, fast_math):
    check(Case(EXACT, function, (("n", 3),), FUSED, fast_math))


@pytest.mark.parametrize("function", NEARLY)
def test_another_small_guard_needs_fast_math(function):
    assert FUSED not in operators_after(function, fast_math=False)
    check(Case(APPROXIMATE, function, (("n", 3),), FUSED, True), scales=(1, 1e10), tolerance=1e-3)


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("function", NEVER)
def test_anything_else_stays(function, fast_math):
    assert FUSED not in operators_after(function, fast_math)


def test_inner_values_with_other_users_survive():
    def function(x):
        return [x * floored(squares(x)), squares(x)]

    check(Case(EXACT, function, ((2, 3),), "l2_normalization square sum"))


def test_a_difference_is_normalized():
    def function(x, y):
        return (x - y) * floored(squares(x - y))

    check(Case(EXACT, function, ((2, 3), (2, 3)), "sub l2_normalization"))
