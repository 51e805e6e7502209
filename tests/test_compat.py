"""Conversion scripts written for `tf.lite`, with only the import changed."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import command, litert
from support.quantizable import SAMPLES, answer, error, network, operand_types, save
from support.tflite_files import numbers

from litesmith import compat as lite


@pytest.fixture(scope="module")
def saved_model_dir(tmp_path_factory):
    return str(save(tmp_path_factory.mktemp("model"), network))


def as_lists():
    for sample in SAMPLES:
        yield [sample[None]]


def as_dicts():
    for batch in tf.data.Dataset.from_tensor_slices(SAMPLES).batch(1):
        yield {"x": batch}


def as_signature_tuples():
    for sample in SAMPLES:
        yield "serving_default", {"x": sample[None]}


def kinds(content):
    """Of the input, the first layer's input, and its weights."""
    (given,) = litert.interpreter(content).get_input_details()
    inner = [operand_types(content, "CONV_2D", place)[0] for place in (0, 1)]
    return " ".join([given["dtype"].__name__, *inner])


# The guide to post-training quantization, scheme by scheme.
def test_no_quantization(saved_model_dir):
    content = lite.TFLiteConverter.from_saved_model(saved_model_dir).convert()
    interpreter = lite.Interpreter(model_content=content)
    assert list(interpreter.get_signature_list()) == ["serving_default"]
    assert error(content, network) < 1e-5


@pytest.mark.parametrize("names", [lite, tf.lite], ids=["ours", "tensorflow's"])
def test_dynamic_range(saved_model_dir, names):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [names.Optimize.DEFAULT]
    assert kinds(converter.convert()) == "float32 float32 int8"


@pytest.mark.parametrize(
    "samples", [as_lists, lite.RepresentativeDataset(as_dicts), as_signature_tuples]
)
def test_integer_with_float_fallback(saved_model_dir, samples):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    content = converter.convert()
    assert kinds(content) == "float32 int8 int8"
    assert error(content, network) < 0.05


def integer_only(converter, dtype):
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = as_lists
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = dtype
    converter.inference_output_type = dtype
    return converter.convert()


@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8])
def test_integer_only(saved_model_dir, dtype):
    content = integer_only(lite.TFLiteConverter.from_saved_model(saved_model_dir), dtype)
    assert kinds(content) == f"{dtype.name} int8 int8"
    assert error(content, network) < 0.05


def test_integer_only_fails_at_a_float_operator(tmp_path):
    source = save(tmp_path, lambda x: tf.tanh(tf.sin(network(x), name="wave")))
    with pytest.raises(lite.ConverterError, match="SIN has no integer form") as caught:
        integer_only(lite.TFLiteConverter.from_saved_model(source), tf.int8)
    assert caught.value.errors[-1].location.call[0].name == "wave"


def test_float16(saved_model_dir):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    assert set(operand_types(converter.convert(), "DEQUANTIZE", 0)) == {"float16"}


@pytest.mark.parametrize("fallback", [[], [lite.OpsSet.TFLITE_BUILTINS]])
def test_16_bit_activations(fallback, tmp_path):
    source = save(tmp_path, lambda x: tf.nn.relu(tf.nn.conv2d(x, numbers(3, 3, 4, 32), 1, "SAME")))
    converter = lite.TFLiteConverter.from_saved_model(source)
    converter.representative_dataset = as_lists
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_ops = [
        lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
        *fallback,
    ]
    assert kinds(converter.convert()) == "float32 int16 int8"


def test_old_switches_pass_and_a_misspelt_attribute_warns(saved_model_dir, recwarn):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        lite.OpsSet.SELECT_TF_OPS,
    ]
    converter.experimental_new_converter = True
    converter._experimental_lower_tensor_list_ops = True
    converter._experimental_low_bit_qat = False
    assert kinds(converter.convert()) == "float32 float32 float32"
    assert [str(each.message) for each in recwarn] == []
    with pytest.warns(UserWarning, match="did you mean optimizations"):
        converter.optimisations = [lite.Optimize.DEFAULT]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("_experimental_lower_tensor_list_ops", False, "list_ops has no effect$"),
        ("_experimental_full_integer_quantization_bias_type", tf.int32, "type has no effect$"),
        (
            "_experimental_disable_per_chanel",
            True,
            "did you mean _experimental_disable_per_channel",
        ),
        ("_experimental_variable_quantization", True, "no effect without integer activations"),
        ("experimental_enable_resource_variables", False, "stays a float resource variable"),
    ],
)
def test_an_ignored_experimental_attribute_warns(saved_model_dir, name, value, words):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    with pytest.warns(UserWarning, match=words):
        setattr(converter, name, value)
        converter.convert()


def test_an_ignored_argument_of_the_target_spec_warns():
    with pytest.warns(UserWarning, match="experimental_supported_backends has no effect"):
        lite.TargetSpec(experimental_supported_backends=["GPU"])


def test_only_a_departure_from_tensorflows_defaults_warns(saved_model_dir, recwarn):
    theirs = tf.lite.TFLiteConverter.from_saved_model(saved_model_dir)
    ours = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    recwarn.clear()
    for source, copy in ((theirs, ours), (theirs.target_spec, ours.target_spec)):
        for name, value in vars(source).items():
            if "experimental_" in name:
                setattr(copy, name, value)
    assert [str(each.message) for each in recwarn] == []


def weight_scale_counts(content):
    """Of the convolution, and of the dense layer."""
    graph = litert.unpacked(content).subgraphs[0]
    names = litert.operators(content)
    layers = [graph.operators[names.index(name)] for name in ("CONV_2D", "FULLY_CONNECTED")]
    return [len(graph.tensors[each.inputs[1]].quantization.scale) for each in layers]


@pytest.mark.parametrize("samples", [None, as_lists], ids=["dynamic", "int8"])
@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("_experimental_disable_per_channel", False, [32, 16]),
        ("_experimental_disable_per_channel", True, [1, 1]),
        ("_experimental_disable_per_channel_quantization_for_dense_layers", True, [32, 1]),
    ],
)
def test_scales_by_channel_can_be_disabled(saved_model_dir, samples, name, value, counts):
    converter = lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    setattr(converter, name, value)
    content = converter.convert()
    assert weight_scale_counts(content) == counts
    assert error(content, network) < 0.05


@pytest.mark.parametrize(("is_asked", "dtype"), [(False, "float32"), (True, "int8")])
def test_variables_are_quantized_on_request(is_asked, dtype):
    previous = tf.Variable(tf.zeros([1, 8, 8, 4]))

    def step(x):
        both = tf.concat([previous, x], 0)
        previous.assign(x)
        return network(both)

    concrete = tf.function(step, autograph=False).get_concrete_function(tf.TensorSpec([1, 8, 8, 4]))
    converter = lite.TFLiteConverter.from_concrete_functions([concrete])
    converter._experimental_variable_quantization = is_asked
    assert set(operand_types(integer_only(converter, tf.int8), "ASSIGN_VARIABLE", 1)) == {dtype}


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_keras_model_keeps_the_order_of_its_inputs(k):
    z, a = k.Input((40,), name="z"), k.Input((3,), name="a")
    hidden = k.layers.Dropout(0.5)(k.layers.Dense(32)(z))
    model = k.Model([z, a], k.layers.Concatenate()([hidden, a]))
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    feed = [numbers(15, 40), numbers(15, 3)]  # too few to hold any out, so the ranges cover all
    converter.representative_dataset = lambda: [feed]
    content = converter.convert()
    assert [each["name"] for each in litert.interpreter(content).get_input_details()] == ["z", "a"]
    (actual,) = litert.runner(content)(z=feed[0], a=feed[1]).values()
    litert.assert_same(actual, np.asarray(model(feed)), 0.03)


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_an_error_in_a_live_model_points_at_the_users_line(k):
    class Whitening(k.Model):
        def call(self, x):
            return tf.linalg.sqrtm(x)

    model = Whitening()
    model(np.eye(2, dtype=np.float32)[None])
    with pytest.raises(lite.ConverterError, match=r"return tf\.linalg\.sqrtm\(x\)") as caught:
        lite.TFLiteConverter.from_keras_model(model).convert()
    (found,) = caught.value.errors
    assert found.error_code == found.ERROR_NEEDS_FLEX_OPS
    assert found.operator.name == "tf.MatrixSquareRoot"
    assert found.location.call[0].source.filename == __file__


def test_concrete_functions():
    weights = tf.Variable(numbers(3))
    function = tf.function(lambda y, x: y * weights - x)
    concrete = function.get_concrete_function(tf.TensorSpec([3]), tf.TensorSpec([3]))
    content = lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
    assert [each["name"] for each in litert.interpreter(content).get_input_details()] == ["y", "x"]
    (actual,) = litert.runner(content)(y=numbers(3), x=np.ones(3, np.float32)).values()
    litert.assert_same(actual, numbers(3) ** 2 - 1)


def test_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 3], "x")
        y = x * tf.Variable(numbers(3))
        session.run(tf.compat.v1.global_variables_initializer())
        converter = lite.TFLiteConverter.from_session(session, [x], [y])
    litert.assert_same(answer(converter.convert(), numbers(2, 3)), numbers(2, 3) * numbers(3))


@pytest.fixture
def frozen(tmp_path):
    function = tf.function(lambda x: tf.identity(network(x), "y"), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([None, 8, 8, 4], name="x")).graph
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return tmp_path / "graph.pb"


def test_a_frozen_graph(frozen):
    converter = lite.TFLiteConverter.from_frozen_graph(frozen, ["x"], ["y"], {"x": [2, 8, 8, 4]})
    assert error(converter.convert(), network, SAMPLES[:2]) < 1e-5


def test_a_keras_file(tmp_path):
    model = tf_keras.Sequential([tf_keras.Input((3,), name="x"), tf_keras.layers.Dense(2)])
    model.save(path := tmp_path / "model.keras")
    converter = lite.TFLiteConverter.from_keras_model_file(path, ["x"], {"x": [5, 3]})
    assert converter.get_input_arrays() == ["x"]
    content, x = converter.convert(), numbers(5, 3)
    assert lite.Interpreter(model_content=content).get_input_details()[0]["shape"][0] == 5
    (actual,) = litert.runner(content)(x=x).values()
    litert.assert_same(actual, model(x))
    with pytest.raises(ValueError, match="use from_keras_model"):
        lite.TFLiteConverter.from_keras_model_file(path, custom_objects={"Own": object})


def tflite_convert(frozen, out, flags):
    ends = "--input_arrays=x --output_arrays y --input_shapes=24,8,8,4 --enable_v1_converter"
    paths = f"--graph_def_file={frozen}", f"--output_file={out}"
    return command.run("tflite_convert", *paths, *f"{ends} {flags}".split())


RANGES = "--default_ranges_min=-3 --default_ranges_max=3"
UINT8 = "--mean_values=128 --std_dev_values=127.5"


@pytest.mark.parametrize(
    ("flags", "expected", "tolerance"),
    [
        ("--allow_custom_ops=false", "float32 float32 float32", 1e-5),
        ("--post_training_quantize", "float32 float32 int8", 0.02),
        (f"--inference_input_type=UINT8 {UINT8}", "uint8 float32 float32", 0.01),
        (
            f"--inference_type=QUANTIZED_UINT8 {UINT8} {RANGES}",
            "uint8 int8 int8",
            0.06,
        ),
    ],
)
def test_tflite_convert(frozen, flags, expected, tolerance, out):
    assert tflite_convert(frozen, out, flags) == 0
    assert kinds(out) == expected
    assert error(out, network) < tolerance
    if "UINT8" in flags:
        (given,) = litert.interpreter(out).get_input_details()
        assert given["quantization"] == pytest.approx((1 / 127.5, 128))


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--dump_graphviz_dir=x", 2, "unrecognized arguments"),
        ("--inference_type=QUANTIZED_UINT8", 2, "need means and deviations"),
        ("--default_ranges_min=0 --default_ranges_max=6", 2, "integer inference type"),
        ("--inference_type=UINT8 --mean_values=1,2 --std_dev_values=1", 2, "one entry for each"),
        (f"--inference_type=UINT8 {UINT8}", 1, "the output 'y' cannot be uint8"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_an_error(frozen, flags, code, words, out, capsys):
    assert tflite_convert(frozen, out, flags) == code
    assert words in capsys.readouterr().err


def test_asking_for_the_old_converter_warns(frozen, out, capsys):
    assert tflite_convert(frozen, out, "--experimental_new_converter=false") == 0
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
    assert "--experimental_new_converter=false has no effect" in warning


def test_a_concrete_function_with_nests():
    function = tf.function(lambda pair: {"z": pair[0] * pair[1], "a": (pair[0] * 3, pair[1] + 1)})
    concrete = function.get_concrete_function([tf.TensorSpec([2])] * 2)
    content = lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
    interpreter = lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for detail, x in zip(interpreter.get_input_details(), ([1, 2], [3, 4]), strict=True):
        interpreter.set_tensor(detail["index"], np.float32(x))
    interpreter.invoke()
    outputs = [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
    assert np.array_equal(outputs, [[3, 6], [4, 5], [3, 8]])
