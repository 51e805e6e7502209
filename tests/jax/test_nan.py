"""LiteRT's maxima lose a NaN. A function that asks about one still gets JAX's answer."""

import jax.numpy as jnp
import numpy as np
from support import litert
from support.jax_functions import check

NAN = np.nan
X = np.array([[NAN, 1, 3, 2], [1, NAN, 3, 0], [4, 2, 3, NAN], [NAN] * 4, [1, 5, 2, 0]], "f")


def test_a_test_for_nan_sees_through_a_maximum(tmp_path):
    def tests(x):
        extremes = x.max(1), x.min(1, keepdims=True), jnp.maximum(x, 2), jnp.minimum(x[:1], x)
        return [*map(jnp.isnan, extremes), jnp.isnan(jnp.clip(x, 0, 1)), jnp.nan_to_num(x.max(1))]

    check(tmp_path, tests, X)


def test_functions_that_skip_nan(tmp_path):
    skipping = jnp.nanmax, jnp.nanmin, jnp.nanargmax, jnp.nanargmin
    check(tmp_path, lambda x: [function(x, axis=1) for function in skipping], X)


def test_the_manuals_way_to_hand_nan_on(tmp_path):
    def extremes(x):
        missing = jnp.isnan(x)
        return [
            jnp.where(missing.any(1), jnp.nan, x.max(1)),
            jnp.where(missing.any(1), missing.argmax(1), x.argmax(1)),
        ]

    np.testing.assert_equal([*map(np.asarray, extremes(X))], [X.max(1), X.argmax(1)])
    check(tmp_path, extremes, X)


def test_a_plain_maximum_costs_nothing_more(tmp_path):
    path = check(tmp_path, lambda x: [x.max(1), x.argmax(1), jnp.minimum(x, 2)], X[4:])
    assert sorted(litert.operators(path)) == ["ARG_MAX", "MINIMUM", "REDUCE_MAX"]
