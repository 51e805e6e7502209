"""The optimizations happen on graphs as TensorFlow and both Keras versions write them."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2
from support import litert
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import litesmith

IMAGE = (None, 8, 8, 3)
ANY_IMAGE = (None, None, None, 3)
STEPS = (None, 8, 3)
ANY_STEPS = (None, None, 3)
ROWS = (None, 3)
NEAREST = "RESIZE_NEAREST_NEIGHBOR"
SIZES = {"SHAPE", "SLICE", "STRIDED_SLICE", "PACK"}  # reading a size and making a shape of it


def numbers(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def converted(function, shape, folder, fast_math=False):
    """The operators of the converted function, after checking its results."""
    concrete = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec(shape, name="x")
    )
    frozen = convert_variables_to_constants_v2(concrete)
    source = folder / "model.pb"
    model = folder / "model.tflite"
    source.write_bytes(frozen.graph.as_graph_def().SerializeToString())
    litesmith.convert(source, model, outputs=[frozen.outputs[0].op.name], fast_math=fast_math)
    for sizes in (2, 9, 7, 1), (1, 12, 10, 1):
        x = 4 * numbers(*(size or sizes[axis] for axis, size in enumerate(shape)))
        (actual,) = litert.runner(model)(x=x).values()
        litert.assert_same(actual, concrete(tf.constant(x)).numpy())
    return [name for name in litert.operators(model) if name not in SIZES]


def each_of(table):
    return pytest.mark.parametrize(("make", "shape", "after"), table.values(), ids=list(table))


def normalized(layer):
    return lambda k: [layer(k), k.BatchNormalization(), k.ReLU(6.0)]


KERAS = {
    "conv": (normalized(lambda k: k.Conv2D(4, 3)), ANY_IMAGE, "CONV_2D"),
    "depthwise": (
        normalized(lambda k: k.DepthwiseConv2D(3, depth_multiplier=2)),
        IMAGE,
        "DEPTHWISE_CONV_2D",
    ),
    "separable": (
        normalized(lambda k: k.SeparableConv2D(4, 3)),
        IMAGE,
        "DEPTHWISE_CONV_2D CONV_2D",
    ),
    "transposed": (
        normalized(lambda k: k.Conv2DTranspose(4, 3, 2)),
        IMAGE,
        "MUL ADD TRANSPOSE_CONV",  # the first two work on the shape
    ),
    "dense": (normalized(lambda k: k.Dense(4)), ROWS, "FULLY_CONNECTED"),
    "dense_on_steps": (normalized(lambda k: k.Dense(4)), ANY_STEPS, "FULLY_CONNECTED"),
    "conv_1d": (normalized(lambda k: k.Conv1D(4, 3)), STEPS, "RESHAPE CONV_2D RESHAPE"),
    "conv_1d_any_length": (
        normalized(lambda k: k.Conv1D(4, 3)),
        ANY_STEPS,
        "EXPAND_DIMS CONV_2D SQUEEZE",
    ),
    "padded": (lambda k: [k.ZeroPadding2D(((0, 1), (0, 1))), k.Conv2D(4, 3, 2)], IMAGE, "CONV_2D"),
    "padded_1d": (lambda k: [k.ZeroPadding1D(), k.Conv1D(4, 3)], STEPS, "RESHAPE CONV_2D RESHAPE"),
    "dilated": (
        normalized(lambda k: k.Conv2D(4, 3, padding="same", dilation_rate=3)),
        IMAGE,
        "CONV_2D",
    ),
    "dilated_any_size": (
        normalized(lambda k: k.Conv2D(4, 3, padding="same", dilation_rate=2)),
        ANY_IMAGE,
        "CONV_2D",
    ),
    "dilated_depthwise": (
        normalized(lambda k: k.DepthwiseConv2D(3, dilation_rate=2)),
        ANY_IMAGE,
        "DEPTHWISE_CONV_2D",
    ),
    "dilated_1d": (
        normalized(lambda k: k.Conv1D(4, 3, padding="same", dilation_rate=3)),
        STEPS,
        "RESHAPE CONV_2D RESHAPE",
    ),
    "causal_any_length": (
        normalized(lambda k: k.Conv1D(4, 3, padding="causal", dilation_rate=2)),
        ANY_STEPS,
        "PAD EXPAND_DIMS CONV_2D SQUEEZE",
    ),
    "prelu": (lambda k: [k.PReLU(shared_axes=[1, 2])], IMAGE, "PRELU"),
    "gelu": (lambda k: [k.Dense(4, "gelu")], STEPS, "FULLY_CONNECTED GELU"),
    "upsampling": (lambda k: [k.UpSampling2D((2, 3))], IMAGE, NEAREST),
    "einsum_dense": (
        lambda k: [k.EinsumDense("abc,cde->abde", (None, 2, 4), "relu", "de")],
        STEPS,
        "FULLY_CONNECTED RESHAPE",
    ),
}


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])
@each_of(KERAS)
def test_keras_layers(keras, make, shape, after, tmp_path):
    model = keras.Sequential([keras.Input(shape[1:]), *make(keras.layers)])
    model.set_weights(
        [
            0.7 + numbers(*w.shape) / 2 if w.ndim == 1 else numbers(*w.shape)
            for w in model.get_weights()
        ]
    )
    assert converted(lambda x: model(x), shape, tmp_path) == after.split()


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])
def test_upsampling_of_any_size(keras, tmp_path):
    layer = keras.layers.UpSampling2D()
    *arithmetic, last = converted(lambda x: layer(x), ANY_IMAGE, tmp_path)
    assert (set(arithmetic), last) == ({"MUL"}, NEAREST)


def conv(x):
    return tf.nn.conv2d(x, numbers(3, 3, 3, 4), 1, "SAME")


def reshaped_times_ones(x):
    columns = tf.reshape(x, [-1, 8, 1, 8, 1, 3]) * tf.ones([1, 1, 2, 1, 2, 1])
    return tf.reshape(columns, [-1, 16, 16, 3])


def repeated(x):
    return tf.repeat(tf.repeat(x, 2, 1), 2, 2)


TENSORFLOW = {
    "scale_and_shift": (lambda x: (conv(x) * numbers(1, 1, 4) - 2) / 3, IMAGE, "CONV_2D"),
    "rank_raised": (lambda x: conv(x) * numbers(1, 1, 1, 1, 4), IMAGE, "CONV_2D MUL"),
    "relu1": (lambda x: tf.clip_by_value(x, -1, 1), ROWS, "RELU_N1_TO_1"),
    "fused_relu1": (lambda x: tf.clip_by_value(conv(x), -1, 1), IMAGE, "CONV_2D"),
    "hard_swish": (lambda x: x * tf.nn.relu6(x + 3) * (1 / 6), ROWS, "HARD_SWISH"),
    "keras_hard_swish": (
        lambda x: keras3.activations.hard_swish(conv(x)),
        IMAGE,
        "CONV_2D HARD_SWISH",
    ),
    "gelu": (tf.nn.gelu, ROWS, "GELU"),
    "gelu_erf": (lambda x: 0.5 * x * (1 + tf.math.erf(x / tf.sqrt(2.0))), ROWS, "GELU"),
    "gelu_tanh": (lambda x: tf.nn.gelu(x, approximate=True), ROWS, "GELU"),
    "keras_gelu_tanh": (lambda x: keras3.activations.gelu(x, approximate=True), ROWS, "GELU"),
    "atrous": (
        lambda x: tf.nn.atrous_conv2d(x, numbers(3, 3, 3, 4), 2, "SAME"),
        ANY_IMAGE,
        "CONV_2D",
    ),
    "times_ones": (reshaped_times_ones, IMAGE, NEAREST),
    "repeat": (repeated, IMAGE, NEAREST),
    "einsum": (lambda x: tf.einsum("abc,dc->abd", x, numbers(4, 3)), ANY_STEPS, "FULLY_CONNECTED"),
    "einsum_of_two": (lambda x: tf.einsum("abc,adc->abd", x, x), ANY_STEPS, "BATCH_MATMUL"),
    "tensordot": (lambda x: tf.tensordot(x, numbers(3, 4), 1), ANY_STEPS, "FULLY_CONNECTED"),
    "tensordot_of_two_axes": (
        lambda x: tf.tensordot(x, numbers(8, 3, 4), 2) + numbers(4),
        STEPS,
        "RESHAPE FULLY_CONNECTED",
    ),
    "fake_quant": (
        lambda x: tf.quantization.fake_quant_with_min_max_args(x, -3, 3),
        ROWS,
        "QUANTIZE DEQUANTIZE",
    ),
    "l2_normalize": (lambda x: tf.math.l2_normalize(x, -1), STEPS, "L2_NORMALIZATION"),
    "l2_floored_norm": (
        lambda x: x / tf.maximum(tf.norm(x, axis=-1, keepdims=True), 1e-6),
        ROWS,
        "L2_NORMALIZATION",
    ),
    "l2_other_axis": (lambda x: tf.math.l2_normalize(x, 1), STEPS, "SQUARE SUM MAXIMUM RSQRT MUL"),
}


@each_of(TENSORFLOW)
def test_tensorflow_functions(make, shape, after, tmp_path):
    assert converted(make, shape, tmp_path) == after.split()


def test_an_unguarded_norm_is_fused_only_under_fast_math(tmp_path):
    def function(x):
        return x / tf.norm(x, axis=-1, keepdims=True)

    assert "L2_NORMALIZATION" not in converted(function, ROWS, tmp_path)
    assert converted(function, ROWS, tmp_path, fast_math=True) == ["L2_NORMALIZATION"]
