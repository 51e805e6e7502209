"""TensorFlow's functions and operators as layers of Keras 2."""

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.keras_cases import check_cases, model_of
from support.keras_models import assert_agrees, check, converted_directly, floats
from tf_keras.src.engine.base_layer import TensorFlowOpLayer
from tf_keras.src.layers.core.tf_op_layer import TFOpLambda

from litesmith.formats.keras import reader
from litesmith.formats.keras.lowerings.tensorflow_functions.layers import functions
from litesmith.options import Options

v1 = tf.compat.v1
KERNEL = floats(3, 2, 3, 4)


def each(module, names):
    return [getattr(module, name) for name in names.split()]


ARITHMETIC = {
    "operators": lambda x, y: [x + y, 2 - x, x * 3, 1 / y, -x, x**2, abs(x), x // y, x % y],
    "comparisons": lambda x, i: [x < 0, x <= 1, i > 0, i >= 2],
    "logic": lambda x, i: [(x > 0) & (i > 0), (x > 0) | (i > 0), (x > 0) ^ (i > 0), ~(x > 0)],
    "xor": lambda x, i: TFOpLambda(tf.math.logical_xor)(x > 0, i > 0),
    "integers": lambda i, long: [i + 1, i / 2, i // 4, long * 3, tf.math.floordiv(long, 2)],
    "constants": lambda x: [x * tf.range(6.0), np.ones(6) - x, tf.math.scalar_mul(2.0, x)],
    "unary": lambda x: [
        f(x)
        for f in each(
            tf.math,
            "asinh atan ceil cos cosh erf erfc exp expm1 floor log_sigmoid reciprocal rint round "
            "sigmoid sign sin sinh softplus square tanh",
        )
    ],
    "within_one": lambda unit: [
        f(unit) for f in each(tf.math, "acos asin atanh erfinv lgamma log log1p rsqrt sqrt tan")
    ],
    "acosh": lambda unit: tf.acosh(unit + 1),
    "odd": lambda odd: [f(odd) for f in each(tf.math, "is_finite is_inf is_nan")],
    "binary": lambda x, y: [
        f(x, y)
        for f in each(
            tf.math,
            "add atan2 divide divide_no_nan equal maximum minimum not_equal squared_difference",
        )
    ],
    "sums": lambda x, y: [tf.add_n([x, y, x]), tf.realdiv(x, y), tf.nn.bias_add(x, floats(6))],
    "activations": lambda x: [
        f(x)
        for f in each(
            tf.nn, "elu gelu leaky_relu log_softmax relu relu6 selu silu softmax softsign"
        )
    ],
    "options": lambda x: [tf.nn.gelu(x, True), tf.nn.leaky_relu(x, 0.1), tf.nn.softmax(x, 1)],
    "unchanged": lambda x: [tf.identity(x), tf.stop_gradient(x), tf.ensure_shape(x, [None, 4, 6])],
    "casts": lambda x: [tf.cast(x, tf.int32), tf.saturate_cast(x * 200, tf.uint8)],
    "convert": lambda x: tf.convert_to_tensor(x),
    "choices": lambda x, y: [
        tf.clip_by_value(x, -1, 0.5),
        tf.where(x > 0, x, 0),
        tf.where(x > 1),
        v1.where(x[:, 0, 0] > 0, x, y),
    ],
    "norms": lambda x: [
        tf.math.l2_normalize(x, -1),
        TFOpLambda(tf.nn.moments)(x, [1], keepdims=True),
        TFOpLambda(tf.nn.batch_normalization)(x, floats(6), floats(6) ** 2, None, floats(6), 0.1),
    ],
}
REDUCTIONS = {
    "axes": lambda x: [
        getattr(tf.math, f"reduce_{kind}")(x, axis=axis, keepdims=keepdims)
        for kind in ("sum", "prod", "mean", "max", "min", "std", "variance", "logsumexp")
        for axis, keepdims in [(None, False), ((1, -1), True)]
    ],
    "integers": lambda i: [tf.reduce_mean(i, 1), tf.math.count_nonzero(i, -1)],
    "truth": lambda i: [tf.reduce_any(i > 6, 1), tf.reduce_all(i > -6, -1)],
    "indices": lambda x: [tf.argmax(x), tf.argmin(x, -1, tf.int32)],
    "scans": lambda x: [tf.cumsum(x, 1, True, True), tf.math.cumprod(x, -1)],
    "order": lambda x: [tf.sort(x, 1, "DESCENDING"), tf.argsort(x), *tf.math.top_k(x, 2)],
    "norm": lambda x: [tf.norm(x), tf.norm(x, 1, -1), tf.norm(x, axis=1, keepdims=True)],
    "products": lambda x, y: [
        x @ floats(6, 2),
        tf.matmul(x, y, transpose_b=True),
        tf.tensordot(x, floats(4, 6, 2), 2),
    ],
}
SHAPES = {
    "sizes": lambda x: [tf.shape(x), tf.size(x), tf.rank(x), tf.shape(x, tf.int64)[0]],
    "reshape": lambda x: [
        tf.reshape(x, [tf.shape(x)[0], -1, 3]),
        tf.expand_dims(x, -2),
        tf.squeeze(x[:, :1], 1),
        tf.transpose(x, [0, 2, 1]),
        tf.transpose(x),
        tf.linalg.matrix_transpose(x),
    ],
    "fill": lambda x: [
        tf.zeros_like(x),
        tf.ones_like(x, tf.int32),
        tf.zeros([tf.shape(x)[0], 2]),
        tf.ones(tf.shape(x)),
        tf.fill(tf.shape(x), 2.5),
        tf.broadcast_to(floats(6), tf.shape(x)),
        tf.range(tf.shape(x)[0]),
    ],
    "join": lambda x, y: [tf.concat([x, y], -1), tf.stack([x[0], tf.ones((4, 6))], 1)],
    "split": lambda x: [tf.split(x, 2, 1), tf.split(x, [1, -1, 2], -1), tf.unstack(x, axis=1)],
    "repeat": lambda x: [tf.tile(x, [1, 2, 1]), tf.repeat(x, 2, 1)],
    "pad": lambda x: [
        tf.pad(x, [[0, 0], [1, 2], [0, 3]], constant_values=2),
        tf.pad(x, [[0, 0], [1, 2], [0, 3]], "REFLECT"),
    ],
    "move": lambda x: [
        tf.reverse(x, [1]),
        tf.roll(x, [1, 2], [1, 2]),
        tf.linalg.band_part(x, -1, 0),
    ],
    "subscripts": lambda x: [x[:, 1::2, ..., -1], x[:, None, : tf.shape(x)[0]], x[None], x[1:]],
    "slice": lambda x: tf.slice(x, [0, 1, 2], [-1, 2, 3]),
    "gather": lambda x, ids: [
        tf.gather(x, [2, 0], axis=1),
        tf.gather(x, ids, axis=2, batch_dims=1),
        tf.gather_nd(x, [[0, 1], [1, 3]]),
        tf.nn.embedding_lookup(floats(6, 2), ids),
    ],
    "categories": lambda ids: [
        tf.one_hot(ids, 4),
        tf.one_hot(ids, 6, 5, -1, 1),
        tf.sequence_mask(ids[:, 0]),
        tf.sequence_mask(ids, 4, tf.float32),
    ],
}
IMAGES = {
    "windows": lambda image: [
        tf.nn.conv2d(image, KERNEL, 2, "SAME"),
        tf.nn.depthwise_conv2d(image, KERNEL, [1, 1, 1, 1], "VALID", dilations=[2, 2]),
        *(
            f(image, [1, 3, 2, 1], 2, "SAME")
            for f in each(tf.nn, "max_pool max_pool2d avg_pool avg_pool2d")
            + each(v1.nn, "max_pool avg_pool")
        ),
        tf.image.extract_patches(image, [1, 2, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME"),
        tf.nn.lrn(image, 1),
    ],
    "blocks": lambda image: tf.nn.depth_to_space(tf.nn.space_to_depth(image, 4), 2),
    "resize": lambda image, pixels: [
        tf.image.resize(pixels, (5, 7)),
        tf.image.resize(pixels, (5, 7), "nearest"),
        tf.image.resize(image, tf.shape(image)[1:3] // 2, antialias=True),
        v1.image.resize_bilinear(image, (5, 7), align_corners=True),
        v1.image.resize_nearest_neighbor(image, (5, 7)),
        tf.image.crop_to_bounding_box(image, 1, 2, 3, 4),
        tf.image.per_image_standardization(pixels),
    ],
    "whole": lambda image: [
        f(image)
        for f in each(
            tf.image, "flip_left_right flip_up_down rgb_to_grayscale rgb_to_hsv hsv_to_rgb"
        )
    ],
    "gray": lambda image: tf.image.grayscale_to_rgb(image[..., :1]),
}
EQUALITIES = {"__operators__.eq": tf.equal, "__operators__.ne": tf.not_equal}
GROUPS = {"arithmetic": ARITHMETIC, "reductions": REDUCTIONS, "shapes": SHAPES, "images": IMAGES}


@pytest.mark.parametrize("group", GROUPS)
def test_functions_agree_with_keras(tmp_path, group):
    check_cases(tmp_path, tf_keras, GROUPS[group], suffix=".h5")


def test_functions_in_an_archive(tmp_path):
    cases = {name: SHAPES[name] for name in ("reshape", "fill", "join", "gather")}
    check_cases(tmp_path, tf_keras, cases | {"constants": ARITHMETIC["constants"]})


def test_every_function_has_a_case():
    """Releases of TensorFlow store one function under several names, so one of them must do."""
    models = [model_of(tf_keras, cases)[0] for cases in GROUPS.values()]
    used = {getattr(layer, "symbol", None) for model in models for layer in model.layers}
    used |= set(EQUALITIES)
    tested = [function for name, function in functions().items() if name in used]
    assert [name for name, function in functions().items() if function not in tested] == []


@pytest.mark.parametrize("name", EQUALITIES)
def test_equality_operators(tmp_path, name):
    """The present Keras 2 loses their second operand when it saves, so the file is edited."""
    model, samples = model_of(tf_keras, {"case": lambda i: EQUALITIES[name](i, 1)})
    model.save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        config = file.attrs["model_config"].replace('"y":', '"other":')
        file.attrs["model_config"] = config.replace(f'"{model.layers[1].symbol}"', f'"{name}"')
    assert_agrees(model, converted_directly(tmp_path / "model.h5"), samples)


def test_an_operator_stored_as_a_node(tmp_path):
    def operator(op, inputs, constants=None, **attributes):
        count = len(inputs) + len(constants or ())
        node = {"name": op, "op": op, "input": ["x"] * count, "attr": attributes}
        return TensorFlowOpLayer(node, op, constants)(inputs)

    def build(x):
        of_floats = {"T": {"type": "DT_FLOAT"}}
        y = operator("Sub", [x], {0: np.float32(2)}, **of_floats)
        y = operator("ConcatV2", [x, y], {2: np.int32(1)}, N={"i": "2"}, **of_floats)
        return operator("Mean", [y], {1: np.int32([2])}, keep_dims={"b": True}, **of_floats)

    check(tmp_path, tf_keras, build, floats(2, 3, 4), suffix=".h5")


@pytest.mark.parametrize(
    ("case", "named"),
    [
        (lambda x: tf.math.bessel_i1(x), "tf.math.bessel_i1"),
        (lambda ids: tf.nn.embedding_lookup(floats(6, 2), ids, max_norm=1.0), "max_norm"),
    ],
)
def test_an_unknown_function_or_argument_is_named(tmp_path, case, named):
    model_of(tf_keras, {"case": case})[0].save(tmp_path / "model.h5")
    (problem,) = reader.read(tmp_path / "model.h5", Options()).problems["serving_default"]
    assert named in problem.message
