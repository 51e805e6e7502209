"""A .tflite file as the source: nothing is lost, and nothing grows."""

import random
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from support import command, litert
from support.tflite_files import classifier, edited, from_tensorflow, numbers, packed, quantized

import litesmith

IMAGE, PLAIN = (None, 8, 8, 3), litert.KERNEL_SETS[1]
DEFAULT = [tf.lite.Optimize.DEFAULT]


@pytest.fixture
def convert(tmp_path, out):
    def run(content, **options):
        (tmp_path / "in.tflite").write_bytes(content)
        return litesmith.convert(tmp_path / "in.tflite", out, **options)

    return run


@pytest.fixture(scope="module")
def dynamic():
    return from_tensorflow(classifier, IMAGE)


@pytest.fixture(scope="module")
def fixed():
    return from_tensorflow(classifier, (1, 8, 8, 3))


def assert_agree(source, result, tolerance=1e-5, key=None, **feed):
    ours, theirs = litert.runner(result, key, PLAIN), litert.runner(source, key, PLAIN)
    for _ in range(2):
        actual, expected = ours(**feed), theirs(**feed)
        assert list(actual) == list(expected)
        for name in expected:
            litert.assert_same(actual[name], expected[name], tolerance)


def test_shape_arithmetic_goes_and_the_batch_stays_dynamic(dynamic, convert, out):
    result = convert(dynamic)
    assert "SHAPE" in litert.operators(dynamic)
    assert litert.operators(out) == ["CONV_2D", "RESHAPE", "MEAN", "FULLY_CONNECTED", "SOFTMAX"]
    assert (result.operators_before, result.operators_after) == (len(litert.operators(dynamic)), 5)
    assert_agree(dynamic, out, x0=numbers(3, 8, 8, 3))


def test_without_optimizing_the_operators_stay_in_order(dynamic, convert, out):
    convert(dynamic, optimize=False)
    assert litert.operators(out) == litert.operators(dynamic)


def test_a_quantized_model_keeps_every_bit(convert, out):
    source = quantized(classifier, IMAGE)
    convert(source)
    assert len(litert.operators(out)) < len(litert.operators(source))
    assert_agree(source, out, 0, x0=numbers(2, 8, 8, 3))


def test_float_steps_beside_quantized_ones_keep_their_rounding(convert, out):
    def function(x):
        return tf.tanh(x @ numbers(64, 64)) * 0.3 / (numbers(64) + 2) * 0.7

    source = from_tensorflow(function, (4, 64), optimizations=DEFAULT)
    convert(source)
    assert_agree(source, out, 0, x0=numbers(4, 64))


SPARSE = numbers(64, 64) * (np.arange(64) % 16 < 4)[:, None]
COMPACT = {
    "fp16": {"optimizations": DEFAULT, "supported_types": [tf.float16]},
    "dynamic": {"optimizations": DEFAULT},
    "sparse": {"optimizations": [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]},
}


@pytest.mark.parametrize("settings", COMPACT.values(), ids=list(COMPACT))
def test_weights_stay_compact(settings, convert, out):
    source = from_tensorflow(lambda x: tf.nn.relu(x @ SPARSE), (2, 64), **settings)
    assert convert(source).size < min(len(source) + 200, SPARSE.nbytes * 0.7)
    assert_agree(source, out, 0, x0=numbers(2, 64))


READINGS = {
    "slices": lambda x: x[:, 1:, ::-1, 0] + x[:, :-1, :, -1],
    "joins": lambda x: tf.stack(tf.split(tf.concat([x, -x], -1), [2, -1, 2], 3)[::2], -2),
    "unstack": lambda x: tf.add_n(tf.unstack(x, axis=-1)),
    "pads": lambda x: tf.pad(tf.pad(x, [[0, 1]] * 4, constant_values=2), [[1, 0]] * 4, "SYMMETRIC"),
    "pools": lambda x: tf.nn.avg_pool2d(tf.nn.max_pool2d(x, (2, 3), (1, 2), "SAME"), 2, 1, "VALID"),
    "windows": lambda x: tf.nn.depthwise_conv2d(
        x, numbers(2, 3, 3, 2), [1] * 4, "SAME", None, [2, 1]
    ),
    "transposed": lambda x: tf.nn.conv2d_transpose(
        x, numbers(3, 3, 3, 3), tf.shape(x) * [1, 2, 2, 1], 2
    ),
    "resizes": lambda x: tf.image.resize(tf.image.resize(x, [5, 9]), [7, 4], "nearest"),
    "reductions": lambda x: tf.reduce_max(tf.cumsum(x, -2, True), [1, -1], True) * tf.reduce_sum(x),
    "indices": lambda x: tf.gather(x[0], tf.argmax(x, 1, tf.int32)[..., 0], axis=1),
    "products": lambda x: tf.matmul(x, tf.transpose(x, [0, 2, 1, 3]), transpose_b=True),
    "activations": lambda x: tf.nn.leaky_relu(tf.nn.gelu(x, True), 0.3) + tf.nn.elu(x) // 0.1,
    "blocks": lambda x: tf.nn.depth_to_space(tf.nn.lrn(tf.nn.space_to_depth(x, 2)), 2),
    "choices": lambda x: tf.where(x > 0, tf.tile(x[..., :1], [1, 1, 1, 3]), tf.zeros_like(x)),
    "unknown rank": lambda x: tf.squeeze(x[:, :1]) * 2,
    "data decides": lambda x: tf.reshape(tf.boolean_mask(x, x > 0), [1, -1]) + 1,
    "loop": lambda x: tf.shape(
        tf.while_loop(
            lambda y: tf.size(y) < 2000,
            lambda y: [tf.concat([y, y], 0)],
            [x],
            [tf.TensorShape([None, 8, 8, 3])],
        )[0]
    ),
}


@pytest.mark.parametrize("function", READINGS.values(), ids=list(READINGS))
def test_operators_mean_the_same(function, convert, out):
    source = from_tensorflow(function, IMAGE)
    convert(source)
    assert len(litert.operators(out)) <= len(litert.operators(source))
    for batch in (1, 3):
        assert_agree(source, out, x0=numbers(batch, 8, 8, 3))


def test_what_legalizing_would_lengthen_stays_as_it_is(convert, out):
    source = from_tensorflow(tf.math.rsqrt, (3,))
    convert(source)
    assert litert.operators(out) == ["RSQRT"]


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    module, folder = tf.Module(), tmp_path_factory.mktemp("stateful")
    module.total = tf.Variable(numbers(2))
    functions = {
        "plain": lambda x: {"z": x * 2, "a": x + 1},
        "count": lambda x: {"before": module.total + 0, "after": module.total.assign_add(x) * 1},
    }
    spec = tf.TensorSpec([2], name="x")
    signatures = {key: tf.function(f).get_concrete_function(spec) for key, f in functions.items()}
    tf.saved_model.save(module, str(folder), signatures)
    return tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()


def ends(content):
    root = litert.unpacked(content)
    return [
        (
            signature.signatureKey,
            [entry.name for entry in signature.inputs + signature.outputs],
            [graph.tensors[index].name for index in (*graph.inputs, *graph.outputs)],
        )
        for signature in root.signatureDefs
        for graph in [root.subgraphs[signature.subgraphIndex]]
    ]


def test_signatures_names_order_and_state_are_kept(stateful, convert, out):
    convert(stateful)
    assert ends(out) == ends(stateful)
    for key in ("plain", "count"):
        assert_agree(stateful, out, key=key, x=numbers(2))


@pytest.mark.parametrize("key", ["plain", "count"])
def test_one_signature(stateful, key, convert, out):
    convert(stateful, signatures=key)
    assert list(litert.interpreter(out).get_signature_list()) == [key]
    assert_agree(stateful, out, key=key, x=numbers(2))


def with_metadata(content, name, data=b"about"):
    def add(root):
        root.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
        root.metadata.append(schema.MetadataT(name, len(root.buffers) - 1))

    return edited(content, add)


def metadata(content):
    root = litert.unpacked(content)
    return {entry.name: root.buffers[entry.buffer].data.tobytes() for entry in root.metadata}


def test_metadata_and_labels_are_kept(dynamic, tmp_path, out):
    source = tmp_path / "IN.TFLITE"
    source.write_bytes(with_metadata(dynamic, "TFLITE_METADATA"))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    litesmith.convert(source, out)
    lowered = {b"min_runtime_version": b"1.6.0".ljust(16, b"\0")}  # its PACK is gone
    assert metadata(out) == metadata(source) | lowered
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat\ndog\n"
    assert_agree(dynamic, out, x0=numbers(1, 8, 8, 3))


def test_metadata_that_names_places_means_a_copy(dynamic, convert, out):
    planned = with_metadata(dynamic, "OfflineMemoryAllocation")
    source = with_metadata(planned, "COMPRESSION_METADATA")
    assert "copied the model unchanged" in convert(source).warnings[0]
    assert out.read_bytes() == source
    with pytest.raises(litesmith.ConversionError, match="COMPRESSION_METADATA would be wrong"):
        convert(source, shapes={"x0": [1, 8, 8, 3]})


@pytest.mark.parametrize("optimize", [True, False])
def test_a_memory_plan_alone_is_dropped(optimize, dynamic, convert, out):
    source = with_metadata(dynamic, "OfflineMemoryAllocation")
    (warning,) = convert(source, optimize=optimize).warnings
    assert "dropped the memory plan" in warning
    assert b"OfflineMemoryAllocation" not in metadata(out)
    assert_agree(dynamic, out, x0=numbers(1, 8, 8, 3))


def test_a_custom_operator_keeps_its_options(fixed, convert, out):
    def make_custom(root):
        last = root.subgraphs[0].operators[-1]
        root.operatorCodes[last.opcodeIndex] = schema.OperatorCodeT(32, "add", 3, 32)
        last.customOptions, last.builtinOptions, last.builtinOptionsType = [1, 2, 3], None, 0

    convert(edited(fixed, make_custom))
    root = litert.unpacked(out)
    last = root.subgraphs[0].operators[-1]
    code = root.operatorCodes[last.opcodeIndex]
    assert (code.customCode, code.version, list(last.customOptions)) == (b"add", 3, [1, 2, 3])


def test_buffers_behind_the_tables_come_inline(fixed, convert, out):
    root, start, tail = litert.unpacked(fixed), 1 << 16, b""
    for buffer in (each for each in root.buffers if each.data is not None):
        data, buffer.data = buffer.data.tobytes(), None
        buffer.offset, buffer.size, tail = start + len(tail), len(data), tail + data
    convert(packed(root).ljust(start, b"\0") + tail)
    assert not any(buffer.offset for buffer in litert.unpacked(out).buffers)
    assert_agree(fixed, out, x0=numbers(1, 8, 8, 3))


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_fixed_batch_can_change(fixed, is_quantized, batch, convert, out):
    source = quantized(classifier, (1, 8, 8, 3)) if is_quantized else fixed
    result = convert(source, shapes={"x0": [batch, 8, 8, 3]})
    assert "taken for the batch" in result.warnings[0]
    x, one = numbers(3, 8, 8, 3), litert.runner(source, kernels=PLAIN)
    (actual,) = litert.runner(out, kernels=PLAIN)(x0=x).values()
    litert.assert_same(actual, np.concatenate([one(x0=row[None])["output_0"] for row in x]))


@pytest.mark.parametrize("shape", [[1, 16, 16, 3], [1, None, None, 3], [1, 8, 8, 4], [8, 8, 3]])
def test_a_shape_that_the_model_cannot_take_is_refused(fixed, shape, convert):
    with pytest.raises(litesmith.ConversionError, match=r"cannot take the new shape|has the shape"):
        convert(fixed, shapes={"x0": shape})


@pytest.mark.parametrize("shape", [[2, 8, 8, 2], [None, None, None, 2]])
def test_a_new_batch_is_not_swallowed_by_a_flattening(shape, convert, out):
    source = from_tensorflow(lambda x: tf.reshape(x, [1, -1]) * 2, (1, 6, 6, 2))
    convert(source, shapes={"x0": shape})
    x = numbers(2, 8, 8, 2)
    litert.assert_same(litert.runner(out)(x0=x)["output_0"], x.reshape(2, 128) * 2)


def test_a_fixed_resize_under_a_new_shape_is_a_warning(convert, out):
    source = from_tensorflow(lambda x: tf.image.resize(x, [12, 12]), (1, 6, 6, 2))
    assert "still resizes" in convert(source, shapes={"x0": [1, 8, 8, 2]}).warnings[0]


def test_cutting(dynamic, convert, out):
    graph = litert.unpacked(dynamic).subgraphs[0]
    name = graph.tensors[graph.operators[0].outputs[0]].name.decode()
    x = numbers(2, 8, 8, 3)
    result = convert(with_metadata(dynamic, "TFLITE_METADATA"), outputs=[name])
    assert litert.operators(out) == ["CONV_2D"]
    assert b"TFLITE_METADATA" not in metadata(out)
    assert "dropped TFLITE_METADATA" in result.warnings[0]
    middle = litert.runner(out)(x0=x)
    convert(dynamic, inputs=[name])
    expected = litert.runner(dynamic)(x0=x)["output_0"]
    litert.assert_same(litert.runner(out)(**middle)["output_0"], expected)


def test_an_output_that_folds_to_a_constant_keeps_its_shape(tmp_path, out):
    def negate_a_constant(root):
        graph = root.subgraphs[0]
        root.buffers.append(schema.BufferT(numbers(2, 3).ravel().view(np.uint8)))
        graph.tensors.append(schema.TensorT([2, 3], buffer=len(root.buffers) - 1))
        graph.operators[0].inputs = [len(graph.tensors) - 1]

    source = tmp_path / "in.tflite"
    source.write_bytes(edited(from_tensorflow(tf.negative, (None, 3)), negate_a_constant))
    litesmith.convert(source, out)
    litert.assert_same(litert.runner(out)(x0=numbers(1, 3))["output_0"], -numbers(2, 3))


@pytest.mark.parametrize("size", [4, 40])
def test_inspect_counts_a_shared_buffer_once(tmp_path, size):
    def tie(root):
        tensors = root.subgraphs[0].tensors
        first, second = (x for x in tensors if np.prod(x.shape) == 2 * size * size)
        second.buffer = first.buffer

    def layers(x):
        return tf.tanh(x @ numbers(size, 2 * size)) @ numbers(2 * size, size, seed=1)

    source = from_tensorflow(layers, (1, size))
    for content, matrices in ((source, 2), (edited(source, tie), 1)):
        (tmp_path / "in.tflite").write_bytes(content)
        (signature,) = litesmith.inspect(tmp_path / "in.tflite")["signatures"]
        assert signature["parameters"] == matrices * 2 * size * size


def test_inspect(tmp_path, capsys):
    source = tmp_path / "in.tflite"
    source.write_bytes(quantized(classifier, IMAGE))
    (signature,) = litesmith.inspect(source)["signatures"]
    assert signature["operators"]["by_type"]["CONV_2D"] == 1
    assert signature["parameters"] >= 3 * 3 * 3 * 8 + 32 * 64
    assert signature["multiply_adds"] == 4 * 4 * 8 * 27 + 32 * 64
    assert [command.run("inspect", source, flag) for flag in ("--ir", "--dot")] == [0, 0]
    assert "CONV_2D" in capsys.readouterr().out


def test_an_unknown_operator_is_refused(fixed, convert):
    source = edited(fixed, lambda root: setattr(root.operatorCodes[0], "builtinCode", 999))
    with pytest.raises(litesmith.ConversionError, match="unknown operator"):
        convert(source)


def test_options_that_would_be_lost_are_refused(fixed, convert):
    def longer_table(root):
        last = root.subgraphs[0].operators[-1]
        last.builtinOptions = schema.LocalResponseNormalizationOptionsT(1, 2.0, 3.0, 4.0)

    with pytest.raises(litesmith.ConversionError, match="SOFTMAX unknown options"):
        convert(edited(fixed, longer_table))


@pytest.mark.parametrize("length", [0, 6, 8, 40, 3000, -30])
def test_a_truncated_file_is_refused(fixed, length, convert, out):
    with pytest.raises(litesmith.ConversionError, match="copy or export the model again"):
        convert(fixed[:length])
    assert not out.exists()


def test_damage_never_gives_an_internal_error(dynamic, stateful, convert):
    rng, refused = random.Random(0), 0
    sources = [dynamic, stateful, quantized(classifier, IMAGE)]
    for seed in range(450):
        data = bytearray(sources[seed % 3])
        for _ in range(rng.randint(1, 3)):
            data[-rng.randrange(min(len(data), 2500))] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            convert(bytes(data))
        except litesmith.ConversionError as error:
            assert "internal error" not in str(error), seed
            refused += 1
    assert 0 < refused < 450
