"""JAX's modules among TensorFlow's signatures, branches and loops."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf
from support import litert
from support.jax_functions import floats

import litesmith

WEIGHTS = floats(4, 4)
ROWS = [tf.TensorSpec([None, 4], name=name) for name in "xy"]


def save(folder, module=None, **functions):
    tf.saved_model.save(module or tf.Module(), str(folder / "saved"), functions)
    return folder / "saved"


def test_sizes_are_equal_only_in_the_branch_that_says_so(tmp_path, out):
    add = jax2tf.convert(jnp.add, polymorphic_shapes=["b, 4", "b, 4"])

    @tf.function(input_signature=[*ROWS, tf.TensorSpec([], tf.bool, name="adds")])
    def function(x, y, adds):
        return {"z": tf.cond(adds, lambda: add(x, y), lambda: tf.reshape(y, [tf.shape(x)[0], -1]))}

    litesmith.convert(save(tmp_path, serving_default=function), out)
    for rows, adds in (2, True), (6, False):
        feed = {"x": floats(2, 4), "y": floats(rows, 4, seed=1), "adds": np.array(adds)}
        litert.assert_same(litert.runner(out)(**feed)["z"], function(**feed)["z"].numpy())


def test_modules_in_a_loop_and_in_two_signatures(tmp_path, out):
    module = tf.Module()
    module.weights = tf.Variable(WEIGHTS)
    shapes = [None, "b, 4"]
    layer = jax2tf.convert(lambda w, x: jnp.tanh(x @ w), polymorphic_shapes=shapes)

    def by_platform(x):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)

    platforms = ["tpu", "cpu"]
    sine = jax2tf.convert(
        by_platform, polymorphic_shapes=["b, 4"], native_serialization_platforms=platforms
    )

    @tf.function(input_signature=ROWS[:1])
    def looped(x):
        for _ in tf.range(3):
            x = layer(module.weights, tf.concat([x, x], 0))
        return {"z": x}

    @tf.function(input_signature=ROWS[:1])
    def plain(x):
        return {"z": sine(layer(module.weights, layer(module.weights, x)))}

    folder = save(tmp_path, module, looped=looped, plain=plain)
    litesmith.convert(folder, out)
    x = floats(2, 4)
    for key, function in {"looped": looped, "plain": plain}.items():
        litert.assert_same(litert.runner(out, key)(x=x)["z"], function(x)["z"].numpy(), 1e-5)
    for signature in litesmith.inspect(folder)["signatures"]:
        assert signature["parameters"] == WEIGHTS.size
        assert "stablehlo.tanh" in str(signature["operators"])
        assert "XlaCallModule" not in str(signature["operators"])
