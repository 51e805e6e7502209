"""The operators of gradients."""

import numpy as np
import tensorflow as tf
from support.tensorflow_graphs import Fixed, case, cases, check, data, op, raw_function

IMAGE = data(2, 5, 6, 3)
STEP = [1, 2, 2, 1]


def gradient_of(name, function, *inputs, **options):
    """The gradient of a loss that weighs each element of the result differently."""

    def gradients(*operands):
        return tf.gradients(tf.reduce_sum(tf.sin(function(*operands) * 0.3)), operands)

    return case(name, gradients, *inputs, **{"dynamic": (0,), "tolerance": 2e-4} | options)


def of_image(name, function, *weights):
    return gradient_of(name, function, IMAGE, *map(Fixed, weights))


def batch_norm(version, is_training):
    statistics = data(3), data(3, low=1)
    inputs = [data(2, 5, 6, 3, seed=1), IMAGE, data(3, seed=2), *statistics, data(0)]

    def function(*operands):
        given = raw_function(f"FusedBatchNormGrad{version}", is_training=is_training)
        if is_training:
            moments = tf.nn.moments(operands[1], [0, 1, 2])
            operands = [*operands[:3], *moments, operands[5]]
        return list(given(*operands[: 6 if version == "V3" else 5])[:3])

    return case(f"batch-norm{version}-{is_training}", function, *inputs, dynamic=(), tolerance=2e-4)


ELEMENTWISE = (
    "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Sqrt Rsqrt Reciprocal Inv"
)
CASES = [
    *(op(f"{name}Grad", data(9), data(9, seed=1) * 2) for name in ELEMENTWISE.split()),
    *(op("BiasAddGrad", IMAGE, data_format=each) for each in ("NHWC", "NCHW")),
    gradient_of("broadcast", lambda x, y: x * y / (y * y + 1), IMAGE, Fixed(data(5, 1, 3))),
    gradient_of("slice", lambda x: x[:, ::-2, 1, None] + x[:, 1:4, -1:, 0:1], IMAGE),
    gradient_of("concat", lambda x: tf.concat([x, x * x, x[..., :1]], -1), IMAGE),
    op("ConcatOffset", concat_dim=1, shape=[[2, 3], [2, 4], [2, 1]]),
    *(
        of_image(mode, lambda x, m=mode: tf.pad(x, [[0, 0], [2, 3], [0, 1], [0, 0]], m))
        for mode in ("REFLECT", "SYMMETRIC")
    ),
    *(
        of_image(
            f"{layer.__name__}-{p}", lambda x, w, f=layer, p=p: f(x, w, STEP, p), data(3, 2, 3, 2)
        )
        for layer in (tf.nn.conv2d, tf.nn.depthwise_conv2d)
        for p in ("SAME", "VALID")
    ),
    op(
        "Conv3DBackpropFilterV2",
        data(1, 3, 4, 3, 2),
        data(1, 2, 3, 2, 3),
        filter_sizes=[2, 2, 2, 2, 3],
        strides=[1] * 5,
        padding="VALID",
        dynamic=(0,),
        tolerance=2e-4,
    ),
    *(
        of_image(f"{pool.__name__}-{p}", lambda x, f=pool, p=p: f(x, 3, 2, p))
        for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
        for p in ("SAME", "VALID")
    ),
    gradient_of("ties", lambda x: tf.nn.max_pool2d(x, 2, 1, "SAME"), np.round(IMAGE / 3)),
    *(batch_norm(version, mode) for version in ("", "V2", "V3") for mode in (False, True)),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)
