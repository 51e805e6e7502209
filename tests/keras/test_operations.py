"""The functions of `keras.ops` in a graph."""

import keras
import numpy as np
import pytest
from keras import ops as o
from support.keras_cases import check_cases, model_of
from support.keras_models import check, floats, padded_ids

from litesmith.formats.keras import reader
from litesmith.formats.keras.lowerings import registry
from litesmith.options import Options


def each(names):
    return [getattr(o, name) for name in names.split()]


KERNEL = floats(3, 2, 3, 4)
FIRST = {"data_format": "channels_first"}

ARITHMETIC = {
    "operators": lambda x, y: [x + y, 2 - x, x * 3, 1 / y, -x, x**2, abs(x), x // y, x % y],
    "comparisons": lambda x, i: [x < i, x <= 0, i > 0.5, i >= 2, o.equal(i, 1), i != 3],
    "logic": lambda x, i: [(x > 0) & (i > 0), (x > 0) | i, o.logical_xor(x, i), ~(x > 0)],
    "integers": lambda i: [i + 1, i * 0.5, i / 2, i // 4, i % 4, i**2, o.square(i), o.sqrt(i * i)],
    "mixed": lambda x, i, long: [x + i, long + i, long * x, long * 0.5, long / 2, (x > 0) * 2],
    "wide": lambda long: [long > 1 << 40, long + (1 << 40)],
    "bytes": lambda pixels: [pixels / 255, pixels * 0.5, pixels > 300, o.abs(pixels)],
    "arrays": lambda x: [x * np.float32(range(6)), x + np.arange(6), x - np.ones((4, 1))],
    "unary": lambda x: [
        f(x)
        for f in each(
            "abs absolute arcsinh arctan ceil copy cos cosh deg2rad erf erfc exp exp2 expm1 floor "
            "rad2deg reciprocal round sign sin sinh stop_gradient tanh trunc"
        )
    ],
    "within_one": lambda unit: [
        f(unit)
        for f in each("arccos arcsin arctanh erfinv lgamma log log10 log1p log2 rsqrt sqrt tan")
    ],
    "arccosh": lambda unit: o.arccosh(unit + 1),
    "odd": lambda odd: [f(odd) for f in each("isfinite isinf isnan isneginf isposinf")],
    "nan_to_num": lambda odd: [o.nan_to_num(odd), o.nan_to_num(odd, 1.0, 2.0, 3.0)],
    "binary": lambda x, y: [
        f(x, y) for f in each("arctan2 hypot logaddexp maximum minimum true_divide")
    ],
    "divide_no_nan": lambda x, i: o.divide_no_nan(x, i),
    "bits": lambda i: [
        *(f(i, 5) for f in each("bitwise_and bitwise_or bitwise_xor")),
        *(f(i) for f in each("bitwise_invert bitwise_not")),
    ],
    "round": lambda x, i: [o.round(x, 1), o.round(i), o.round(i * 7, -1)],
    "clip": lambda x, i: [o.clip(x, -1, 0.5), o.clip(i, 0, 3)],
    "where": lambda x, i: [o.where(x > 0, x, 0), o.where(i, 1, 2), o.where(x > 0, i, 0.5)],
    "casts": lambda x: [o.cast(x, "int32"), o.cast(x, "bool"), o.saturate_cast(x * 200, "uint8")],
    "conversions": lambda i: [o.convert_to_tensor(i, "float32"), o.array(i, "int64")],
}
REDUCTIONS = {
    "axes": lambda x: [
        f(x, axis=axis, keepdims=keepdims)
        for f in each("sum prod mean max min amax amin std var logsumexp")
        for axis, keepdims in [(None, False), ((1, -1), True)]
    ],
    "integers": lambda i: [o.sum(i, 1), o.mean(i, 1), o.sum(i > 0, -1), o.max(i > 7, 1)],
    "initial": lambda x: o.max(x, 1, initial=1.0),
    "truth": lambda i: [o.any(i > 6, 1), o.all(i, -1, keepdims=True), o.count_nonzero(i, 1)],
    "indices": lambda x: [o.argmax(x, -1), o.argmin(x, 1, True), o.argmax(x, keepdims=True)],
    "moments": lambda x: [o.moments(x, [1]), o.moments(x, [1, 2], keepdims=True)],
    "norm": lambda x: [o.norm(x, axis=(1, 2)), o.norm(x, 1, -1), o.norm(x, 3, 1, True)],
    "scans": lambda x, i: [o.cumsum(x, 1), o.cumsum(i > 0), o.cumprod(x, -1)],
    "order": lambda x, i: [o.sort(x, 1), o.argsort(x), o.sort(i), *o.top_k(x, 2)],
    "products": lambda x, y: [
        x @ o.swapaxes(y, 1, 2),
        o.matmul(x, floats(6)),
        o.dot(x, floats(6, 2)),
        o.tensordot(x, floats(4, 6, 2)),
        o.tensordot(x, floats(3, 4), [[1], [1]]),
        o.einsum("bij,bkj->bik", x, y),
        o.outer(x[0, 0], y[0, 1]),
    ],
}
SHAPES = {
    "reshape": lambda x: [o.reshape(x, (-1, 3, 8)), o.ravel(x), o.expand_dims(x, -2)],
    "squeeze": lambda x: [o.squeeze(x[:, :1], 1), o.squeeze(x[0, :1])],
    "axes": lambda x: [o.transpose(x), o.transpose(x, (0, -1, 1)), o.moveaxis(x, [0, 1], [2, 0])],
    "fill": lambda x: [o.zeros_like(x), o.ones_like(x, "int32"), o.full_like(x, 2)],
    "broadcast": lambda x: o.broadcast_to(x[0], (3, 4, 6)),
    "join": lambda x, i: [o.concatenate([x, i], -1), o.stack([x, x], 1), o.hstack([i, i])],
    "append": lambda x, y: [o.append(x, y), o.append(x, y, 1)],
    "split": lambda x: [o.split(x, 2, 1), o.split(x, [1, 4], -1), o.unstack(x, axis=1)],
    "repeat": lambda x: [o.tile(x, (2, 1)), o.repeat(x, 2, 1), o.repeat(x, [1, 0, 2, 3], 1)],
    "pad": lambda x: [
        o.pad(x, ((0, 0), (1, 2), (0, 3)), constant_values=2.0),
        o.pad(x, ((0, 0), (1, 2), (0, 3)), "reflect"),
        o.pad(x, ((0, 0), (1, 2), (0, 3)), "symmetric"),
    ],
    "move": lambda x: [o.flip(x, 1), o.flip(x), o.roll(x, 2, -1), o.roll(x, 5)],
    "triangles": lambda x: [o.tril(x), o.triu(x, 1)],
    "subscripts": lambda x: [x[:, 1::2, ..., -1], x[:, None, 0, ::-1], x[..., None], x[1]],
    "slice": lambda x: o.slice(x, [0, 1, 2], [1, 2, 3]),
    "take": lambda x, ids: [o.take(x, ids - 1, -1), o.take(x, 1, 1), o.take(floats(9), ids)],
    "take_along": lambda x: [
        o.take_along_axis(x, o.argsort(x, 1), 1),
        o.take_along_axis(x, o.argmax(x[:, :, :1], 1, True), 1),
    ],
    "sequences": lambda x: [o.diff(x, 2), o.extract_sequences(x, 3, 2)],
    "categories": lambda x, ids: [
        o.digitize(x, np.float32([-1, 0.5])),
        o.one_hot(ids, 4),
        o.one_hot(ids, 6, 1, "int32"),
    ],
}
LAYERS = {
    "activations": lambda x: [
        f(x)
        for f in each(
            "celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid "
            "log_softmax relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign "
            "sparse_plus sparse_sigmoid sparsemax tanh_shrink"
        )
    ],
    "options": lambda x: [o.elu(x, 0.5), o.gelu(x, False), o.threshold(x, 0.5, 2.0)],
    "softmax": lambda x: [o.softmax(x, 1), o.softmax(x, None)],
    "norms": lambda x: [
        o.normalize(x),
        o.normalize(x, 1, order=1),
        o.rms_normalization(x, floats(6)),
        o.layer_normalization(x, floats(4), floats(4, seed=1), axis=1),
        o.batch_normalization(x, floats(4), floats(4) ** 2, 1, floats(4), floats(4, seed=1)),
    ],
    "windows": lambda image: [
        o.conv(image, KERNEL, 2, "same"),
        o.depthwise_conv(image, KERNEL, dilation_rate=2),
        o.max_pool(image, 3, 2, "same"),
        o.average_pool(image, (2, 3)),
    ],
    "blocks": lambda image: [
        o.space_to_depth(image, 2),
        o.depth_to_space(o.tile(image, (1, 1, 1, 4)), 2),
    ],
    "resize": lambda image, pixels: [
        o.image.resize(image, (5, 7)),
        o.image.resize(image[0], (5, 7), "bicubic", **FIRST),
        o.image.resize(pixels, (5, 7), "nearest"),
        o.image.resize(pixels, (16, 24)),
    ],
    "edges": lambda image: [
        o.image.pad_images(image, 1, 2, 3, 0),
        o.image.pad_images(image, 1, None, None, 2, 10, 15),
        o.image.crop_images(image, 1, 2, 3, 0),
        o.image.crop_images(image, 1, None, None, 2, 4, 5),
        o.image.extract_patches(image, (2, 3)),
        o.image.extract_patches(image, 3, 2, padding="same"),
    ],
    "colors": lambda image: [
        f(image) for f in (o.image.rgb_to_grayscale, o.image.rgb_to_hsv, o.image.hsv_to_rgb)
    ],
}
GROUPS = {"arithmetic": ARITHMETIC, "reductions": REDUCTIONS, "shapes": SHAPES, "layers": LAYERS}


@pytest.mark.parametrize("group", GROUPS)
def test_operations_agree_with_keras(tmp_path, group):
    check_cases(tmp_path, keras, GROUPS[group])


def test_every_operation_has_a_case():
    registry.load_all()
    models = [model_of(keras, cases)[0] for cases in GROUPS.values()]
    used = {type(operation).__name__ for model in models for operation in model.operations}
    tested = [registry.OPERATIONS[name] for name in used & registry.OPERATIONS.keys()]
    assert [name for name, each in registry.OPERATIONS.items() if each not in tested] == []


def test_an_operation_that_changes_nothing_keeps_the_mask(tmp_path):
    def build(ids):
        x = keras.layers.Embedding(20, 3, mask_zero=True)(ids)
        pool = keras.layers.GlobalAveragePooling1D
        return [pool()(y) for y in (o.cast(x, "float32"), o.swapaxes(x, 1, 1), o.copy(x), x * 2)]

    check(tmp_path, keras, build, padded_ids())


def test_a_masked_cast_under_mixed_precision_is_left_to_keras(tmp_path):
    embedding = keras.layers.Embedding(20, 3, mask_zero=True, dtype="mixed_float16")
    model, _ = model_of(keras, {"cast": lambda ids: o.cast(embedding(ids), "float32")})
    model.save(tmp_path / "model.keras")
    (problem,) = reader.read(tmp_path / "model.keras", Options()).problems["serving_default"]
    assert "mixed precision" in problem.message


@pytest.mark.parametrize("merge", ["Add", "Multiply", "Concatenate"])
def test_the_operations_that_compute_masks(tmp_path, merge):
    def build(ids, other):
        x = keras.layers.Embedding(20, 3, mask_zero=True)(ids)
        y = keras.layers.Masking()(other)
        merged = [getattr(keras.layers, merge)()([x, z]) for z in (y, other)]
        return [keras.layers.GlobalAveragePooling1D()(each) for each in merged]

    other = floats(3, 7, 3)
    other[:, -2:] = 0
    check(tmp_path, keras, build, padded_ids(), other, dynamic=(0, 1))


def test_an_unknown_operation_is_named(tmp_path):
    model, _ = model_of(keras, {"qr": lambda x: o.qr(x[0])})
    model.save(tmp_path / "model.keras")
    (problem,) = reader.read(tmp_path / "model.keras", Options()).problems["serving_default"]
    assert "Qr" in problem.message
