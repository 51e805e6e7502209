"""Attention layers, read directly and compared with Keras."""

import keras
import numpy as np
import pytest
import tf_keras
from support.keras_models import both_versions, check, floats, padded_ids


def flat(*results):
    return keras.tree.flatten(results)


def allowed(*shape):
    """A mask in which one query may see no key."""
    mask = floats(*shape) > -0.5
    mask[0, 1] = False
    return mask


def ids_with_an_empty_row(length):
    ids = padded_ids(3, length)
    ids[1] = 0
    return ids


@both_versions
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_multi_head_options(tmp_path, k, suffix):
    layer = k.layers.MultiHeadAttention

    def build(a, b, c):
        return flat(
            layer(2, 3)(a, a, use_causal_mask=True),
            layer(2, 3, 4, use_bias=False, output_shape=(2, 3))(a, b, c),
            layer(1, 2, dropout=0.5, output_shape=5)(query=a, value=b, use_causal_mask=True),
            layer(3, 2)(a, b, key=c, return_attention_scores=True),
        )

    samples = floats(2, 4, 3), floats(2, 5, 2), floats(2, 5, 6)
    check(tmp_path, k, build, *samples, suffix=suffix, dynamic=(0, 1))


@both_versions
def test_a_given_mask(tmp_path, k):
    layer = k.layers.MultiHeadAttention

    def build(a, b, mask, numbers):
        robust = {"softmax_robust_masking": True} if k is tf_keras else {}
        return flat(
            layer(2, 3)(a, b, attention_mask=mask),
            layer(2, 3, dropout=0.1)(a, b, attention_mask=mask, use_causal_mask=True),
            layer(2, 3)(a, b, attention_mask=numbers, return_attention_scores=True),
            layer(2, 3, **robust)(a, b, attention_mask=numbers),
        )

    mask = allowed(2, 4, 5)
    check(tmp_path, k, build, floats(2, 4, 3), floats(2, 5, 2), mask, mask.astype(np.float32))


@both_versions
def test_attention_axes(tmp_path, k):
    layer = k.layers.MultiHeadAttention

    def build(a, b, mask):
        return flat(
            layer(2, 3)(a, b, attention_mask=mask, return_attention_scores=True),
            layer(2, 3, attention_axes=1)(a, a, return_attention_scores=True),
            layer(2, 3, attention_axes=2)(a, b),
            layer(2, 3, attention_axes=(2, 1))(a, b, return_attention_scores=True),
        )

    check(tmp_path, k, build, floats(2, 3, 4, 2), floats(2, 3, 2, 5), allowed(2, 3, 4, 3, 2))


@both_versions
def test_masks_that_tensors_carry(tmp_path, k):
    layers = k.layers

    def build(a, b):
        def embedded(ids):
            return layers.Embedding(20, 4, mask_zero=True)(ids)

        x = embedded(a)
        attended = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
        return flat(
            attended,
            layers.SimpleRNN(2)(attended),
            layers.MultiHeadAttention(2, 3, dropout=0.1)(embedded(a), embedded(b)),
            layers.MultiHeadAttention(2, 3)(
                embedded(a), layers.Embedding(20, 4)(b), embedded(b), return_attention_scores=True
            ),
        )

    check(tmp_path, k, build, padded_ids(3, 4), ids_with_an_empty_row(5), dynamic=(0, 1))


def test_keras_3_takes_the_masks_off_what_attention_reads(tmp_path):
    """Whether a pooling layer sees the mask depends on whether Keras runs it first."""
    layers = keras.layers

    def block(ids, pools_first):
        x = layers.Embedding(20, 4, mask_zero=True)(ids)
        dropped = layers.Dropout(0.1)(x)
        attended = layers.MultiHeadAttention(2, 3)(dropped, dropped)
        pooled = layers.RepeatVector(7)(layers.GlobalAveragePooling1D()(x))
        pair = [pooled, layers.Dense(4)(attended)]
        return layers.Concatenate()(pair if pools_first else pair[::-1])

    def build(ids):
        x = layers.Embedding(20, 4, mask_zero=True)(ids)
        residual = layers.Add()([x, layers.MultiHeadAttention(2, 3)(x, x)])
        inner = keras.Input((7, 4))
        encoder = keras.Model(inner, layers.MultiHeadAttention(1, 2)(inner, inner))
        y = layers.Embedding(20, 4, mask_zero=True)(ids)
        nested = layers.GlobalAveragePooling1D()(layers.Add()([y, encoder(y)]))
        again = layers.MultiHeadAttention(2, 3)(residual, x)
        return [block(ids, True), block(ids, False), nested, again]

    check(tmp_path, keras, build, padded_ids())


def test_gates_windows_and_groups(tmp_path):
    layers = keras.layers

    def build(a, b, ids, mask):
        x = layers.Embedding(20, 4, mask_zero=True)(ids)
        return flat(
            layers.MultiHeadAttention(2, 3, 2, use_gate=True, sliding_window=2)(a, b),
            layers.MultiHeadAttention(2, 3)(a, b, value_mask=mask),
            layers.GroupQueryAttention(3, 4, 2)(a, b, use_causal_mask=True),
            layers.GroupQueryAttention(3, 2, 1, use_gate=True, sliding_window=2)(a, a),
            layers.GroupQueryAttention(3, 4, 2, use_bias=False)(x, x, return_attention_scores=True),
            layers.SimpleRNN(2)(layers.GroupQueryAttention(2, 2, 2)(x, b, key_mask=mask, key=b)),
        )

    samples = floats(3, 4, 4), floats(3, 5, 4), padded_ids(3, 4), ids_with_an_empty_row(5) > 0
    check(tmp_path, keras, build, *samples)


@both_versions
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_attention_without_heads(tmp_path, k, suffix):
    layers = k.layers

    def build(a, b):
        q, v = (layers.Embedding(20, 4, mask_zero=True)(ids) for ids in (a, b))
        plain, key = (layers.Embedding(20, 4)(ids) for ids in (a, b))
        return flat(
            layers.Attention()([plain, key], use_causal_mask=True),
            layers.Attention(use_scale=True)([q, v, key], return_attention_scores=True),
            layers.Attention(True, "concat")([plain, v], use_causal_mask=True),
            layers.Attention(score_mode="concat")([q, key]),
            layers.AdditiveAttention()([q, v], return_attention_scores=True),
            layers.SimpleRNN(2)(layers.AdditiveAttention(use_scale=False)([q, v])),
        )

    samples = padded_ids(3, 4), ids_with_an_empty_row(5)
    check(tmp_path, k, build, *samples, suffix=suffix, dynamic=(0, 1))
