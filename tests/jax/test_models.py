"""Whole models: their answers, and the layers that are recovered from JAX's primitives."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import litert
from support.jax_functions import check, exported, floats

import litesmith


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.BatchNorm(use_running_average=True)(nn.Conv(8, (3, 3), 2)(x)))
        x = x + nn.relu6(nn.Conv(8, (3, 3), feature_group_count=8)(x))
        x = nn.max_pool(nn.hard_swish(nn.Conv(16, (1, 1))(x)), (3, 3), (2, 2), "SAME")
        x = nn.avg_pool(nn.leaky_relu(nn.Conv(16, (3, 3))(x)), (2, 2), (2, 2))
        return nn.softmax(nn.Dense(10)(x.mean((1, 2))))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, ids):
        mask = nn.make_attention_mask(ids > 0, ids > 0)
        x = nn.Embed(50, 16)(ids)
        for is_approximate in False, True:
            x = x + nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=mask)
            hidden = nn.Dense(32)(nn.RMSNorm()(x))
            x = x + nn.Dense(16)(nn.gelu(hidden, approximate=is_approximate))
        return nn.Dense(5)(nn.LayerNorm()(x))


def seeded(model, *samples):
    """The model as a function, with weights of which none is 0 or 1."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), *samples)

    def drawn(path, leaf):
        numbers = rng.normal(0, 0.3, leaf.shape).astype(np.float32)
        return abs(numbers) + 0.5 if "var" in str(path) else numbers

    weights = jax.tree_util.tree_map_with_path(drawn, shapes)
    return lambda x: model.apply(weights, x)


IMAGES = floats(2, 16, 16, 3)
IDS = np.array([[3, 9, 49, 0, 0, 0], [7, 1, 2, 5, 8, 4]], np.int32)
each_batch = pytest.mark.parametrize("shapes", [None, ("b, ...",)], ids=["fixed", "any_batch"])


@each_batch
def test_a_convolutional_network(shapes, tmp_path):
    path = check(tmp_path, seeded(Convolutional(), IMAGES), IMAGES, shapes=shapes)
    assert (
        litert.operators(path)
        == """CONV_2D DEPTHWISE_CONV_2D ADD CONV_2D HARD_SWISH MAX_POOL_2D
        CONV_2D LEAKY_RELU AVERAGE_POOL_2D MEAN FULLY_CONNECTED SOFTMAX""".split()
    )
    assert litert.partitions(path) == 1


@each_batch
def test_a_transformer(shapes, tmp_path):
    path = check(tmp_path, seeded(Transformer(), IDS), IDS, shapes=shapes)
    operators = litert.operators(path)
    assert [operators.count(name) for name in ("SOFTMAX", "GELU", "RSQRT", "EXP")] == [2, 2, 5, 0]
    assert litert.partitions(path) <= 2


def test_a_transformer_of_any_length(tmp_path):
    check(tmp_path, seeded(Transformer(), IDS), IDS, shapes=("b, n",), others=[(IDS[:1, :4],)])


def test_images_of_any_size(tmp_path):
    function = seeded(Convolutional(), IMAGES)
    shapes = ("b, 8 * h, 8 * w, 3",)
    check(tmp_path, function, IMAGES, shapes=shapes, others=[(floats(1, 24, 8, 3),)])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrent_layer_is_one_loop_without_clamps(reverse, tmp_path):
    x = floats(2, 7, 3)
    function = seeded(nn.RNN(nn.OptimizedLSTMCell(4), reverse=reverse, keep_order=True), x)
    operators = litert.operators(check(tmp_path, function, x, shapes=("b, ...",)))
    assert operators.count("WHILE") == 1
    assert not {"MAXIMUM", "MINIMUM", "SELECT_V2"} & set(operators)


@pytest.mark.parametrize(
    ("function", "operators"),
    [
        (jax.nn.elu, "ELU"),
        (jax.nn.sigmoid, "LOGISTIC"),
        (jax.nn.log_softmax, "LOG_SOFTMAX"),
        (lambda x: jax.nn.gelu(x, approximate=False), "GELU"),
        (lambda x: x.argmax(1), "ARG_MAX"),
        (lambda x: x.argmin(1), "ARG_MIN"),
        (lambda x: -jax.lax.top_k(x, 2)[0], "TOPK_V2 NEG"),
        (lambda x: jnp.digitize(x, np.float32([-1, 0, 0, 2])), "RESHAPE LESS SELECT_V2 SUM"),
    ],
)
def test_a_function_is_recovered(function, operators, tmp_path):
    path = check(tmp_path, function, floats(3, 5).round(1) * 2, shapes=("b, ...",))
    assert litert.operators(path) == operators.split()


def test_functions_that_only_resemble_those_are_left_alone(tmp_path):
    def function(x, n):
        quotient = jax.lax.div(n, 3)
        inexact = (jnp.sign(n) != jnp.sign(3)) & (jax.lax.rem(n, 2) != 0)
        return [
            jnp.where(x > 0, x, jnp.expm1(jnp.where(x > 0.5, 0.0, x * 2))),
            jnp.logaddexp(x, 1.0),
            jnp.where(inexact, quotient - 1, quotient),
            n // 3,
            jnp.searchsorted(np.float32([-1, 0, 0, 1]), x.round(), side="left"),
            jnp.take(x, n, axis=1),
        ]

    check(tmp_path, function, floats(3, 5), np.arange(-8, 8, dtype=np.int32))


def test_a_floor_division_of_floats_is_not_taken_for_one_of_integers(tmp_path):
    def function(x, y):
        quotient = jax.lax.div(x, y)
        inexact = (jnp.sign(x) != jnp.sign(y)) & (jax.lax.rem(x, y) != 0)
        return jnp.where(inexact, quotient - 1, quotient)

    check(tmp_path, function, floats(8), floats(8, seed=1))


def test_a_softplus_keeps_its_own_answer_for_nan(tmp_path):
    def function(x):
        gap = x - 0.0
        return jnp.where(gap != gap, 5.0, jnp.maximum(x, 0.0) + jnp.log1p(jnp.exp(-abs(gap))))

    check(tmp_path, function, np.float32([np.nan, -1, 2]))


def test_softplus_and_a_lookup_are_recovered(tmp_path):
    ids = np.int32([0, 3])
    path = check(tmp_path, lambda i: jax.nn.softplus(jnp.take(floats(5, 2), i, axis=0)), ids)
    assert not {"NOT_EQUAL", "REDUCE_ALL", "LESS_EQUAL"} & set(litert.operators(path))


def test_weights_on_the_left_make_dense_layers(tmp_path):
    def layers(row):
        return floats(3, 6) @ jnp.tanh(floats(6, 4) @ row + floats(6))

    path = check(tmp_path, jax.vmap(jax.vmap(layers)), floats(2, 5, 4), shapes=("b, ...",))
    assert litert.operators(path) == ["FULLY_CONNECTED", "TANH", "FULLY_CONNECTED"]


@pytest.mark.parametrize("start", [False, True])
def test_the_first_true_flag_counts_the_start_value(start, tmp_path):
    def best(left, right):
        (a, i), (b, j) = left, right
        better = jax.lax.gt(a, b)
        is_first = better | (jax.lax.eq(a, b) & jax.lax.lt(i, j))
        return jax.lax.select(better, a, b), jax.lax.select(is_first, i, j)

    def function(flags):
        indices = jax.lax.broadcasted_iota(np.int32, flags.shape, 1)
        return jax.lax.reduce((flags, indices), (start, np.int32(0)), best, [1])

    check(tmp_path, function, np.array([[False, False, True], [False, False, False]]))


def test_channels_last_leaves_no_transposes(tmp_path, out):
    def function(x):
        return jax.lax.conv(x, floats(4, 3, 3, 3), (1, 1), "SAME")

    x = floats(2, 3, 5, 6)
    (source := tmp_path / "function.jax").write_bytes(exported(function, [x]).serialize())
    litesmith.convert(source, out, channels_last=True)
    assert litert.operators(out) == ["CONV_2D"]
    (y,) = litert.runner(out)(x=x.transpose(0, 2, 3, 1)).values()
    litert.assert_same(y, function(x).transpose(0, 2, 3, 1), 2e-5)
