import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.litert import assert_same, runner, unpacked

import litesmith

v1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
SPEC = tf.TensorSpec([None, 40], name="x")


class Layer(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(tf.random.stateless_normal([40, 300], [1, 2]))
        self.count = tf.Variable(0.0)
        self.offset = tf.constant(np.arange(300, dtype=np.float32))

    @tf.function(input_signature=[SPEC])
    def plain(self, x):
        return {"y": x @ self.weights + self.offset}

    @tf.function(input_signature=[SPEC])
    def squashed(self, x):
        return {"y": tf.tanh(self.plain(x)["y"])}

    @tf.function(input_signature=[SPEC])
    def unsupported(self, x):
        return {"y": tf.linalg.svd(x, compute_uv=False)}


def save(folder, module, options=None, **signatures):
    tf.saved_model.save(module, str(folder / "model"), signatures, options)
    return folder / "model"


@pytest.mark.parametrize("way", ["keras3_export", "keras3_save", "keras2"])
def test_keras(tmp_path, out, way):
    api = tf_keras if way == "keras2" else keras
    x = api.Input((40,), name="x")
    hidden = api.layers.BatchNormalization()(api.layers.Dense(8)(x))
    model = api.Model(x, api.layers.Dense(3, "softmax")(api.layers.Dropout(0.5)(hidden)))
    random = np.random.default_rng(1)
    model.set_weights([random.uniform(0.1, 0.5, w.shape) for w in model.get_weights()])
    if way == "keras3_export":
        model.export(tmp_path / "model", verbose=False)
    else:
        tf.saved_model.save(model, str(tmp_path / "model"))
    result = litesmith.convert(tmp_path / "model", out)
    assert list(result.signatures) == ["serving_default"]
    (name,) = result.signatures["serving_default"].inputs
    (actual,) = runner(out)(**{name: X}).values()
    assert_same(actual, model(X))


def test_every_signature_converts_and_weights_are_shared(tmp_path, out):
    layer = Layer()
    model = save(
        tmp_path, layer, serving_default=layer.plain, again=layer.plain, squashed=layer.squashed
    )
    assert list(litesmith.convert(model, out).signatures) == ["serving_default", "squashed"]
    assert_same(runner(out, "serving_default")(x=X)["y"], layer.plain(X)["y"])
    assert_same(runner(out, "squashed")(x=X)["y"], layer.squashed(X)["y"], 1e-4)
    stored = sum(len(b.data) for b in unpacked(out).buffers if b.data is not None)
    assert stored == 41 * 300 * 4 + 16  # and min_runtime_version
    assert out.stat().st_size < stored + 2000


def test_a_duplicate_is_kept_when_asked_for(tmp_path, out):
    layer = Layer()
    model = save(tmp_path, layer, serving_default=layer.plain, again=layer.plain)
    keys = ["again", "serving_default"]
    assert list(litesmith.convert(model, out, signatures=keys).signatures) == keys


def test_signatures_that_differ_only_in_a_variable_are_no_duplicates(tmp_path, out):
    module = tf.Module()
    module.a, module.b = Layer(), Layer()
    module.b.weights.assign(-module.a.weights)
    model = save(tmp_path, module, serving_default=module.a.plain, other=module.b.plain)
    litesmith.convert(model, out)
    assert_same(runner(out, "other")(x=X)["y"], module.b.plain(X)["y"])


def test_only_a_signature_that_nobody_needs_is_skipped(tmp_path, out):
    layer = Layer()
    model = save(tmp_path, layer, serving_default=layer.plain, odd=layer.unsupported)
    result = litesmith.convert(model, out)
    assert list(result.signatures) == ["serving_default"]
    assert ["'odd'" in warning and "Svd" in warning for warning in result.warnings] == [True]
    with pytest.raises(litesmith.ConversionError, match="Svd"):
        litesmith.convert(model, out, signatures="odd")
    for key in ("serving_default", "the_only_one"):
        with pytest.raises(litesmith.ConversionError, match="Svd"):
            litesmith.convert(save(tmp_path, layer, **{key: layer.unsupported}), out)


def test_the_path_of_the_pb_file_means_the_model(tmp_path, out):
    layer = Layer()
    model = save(tmp_path, layer, serving_default=layer.plain)
    litesmith.convert(model, tmp_path / "folder.tflite")
    litesmith.convert(model / "saved_model.pb", out)
    assert out.read_bytes() == (tmp_path / "folder.tflite").read_bytes()


def test_variables_sliced_across_shards(tmp_path, out):
    layer, policy = Layer(), tf.train.experimental.MaxShardSizePolicy(10_000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    model = save(tmp_path, layer, options, serving_default=layer.plain)
    assert len(list(model.glob("variables/*.data-*"))) > 3
    litesmith.convert(model, out)
    assert_same(runner(out)(x=X)["y"], layer.plain(X)["y"])


def save_v1(folder, tag_sets=(["serve"],), **variable_options):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 40], "features")
        y = tf.nn.relu(tf.matmul(x, v1.get_variable("w", [40, 300], **variable_options), name="mm"))
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, tag_sets[0], {"predict": signature})
        for tags in tag_sets[1:]:
            builder.add_meta_graph(tags, {"other": signature})
        builder.save(as_text=len(tag_sets) > 1)
        return session.run(y, {x: X})


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_tensorflow_1_variables(tmp_path, out, use_resource, axis):
    partitioner = None if axis is None else v1.fixed_size_partitioner(3, axis)
    options = {"use_resource": use_resource, "partitioner": partitioner}
    expected = save_v1(tmp_path / "model", [["anything"]], **options)
    litesmith.convert(tmp_path / "model", out)
    assert_same(runner(out, "predict")(x=X)["y"], expected)


def test_tags_choose_among_meta_graphs(tmp_path, out):
    model = tmp_path / "model"
    save_v1(model, [["train"], ["serve", "gpu"]])
    with pytest.raises(litesmith.ConversionError, match="--tags gpu,serve"):
        litesmith.convert(model, out)
    assert list(litesmith.convert(model, out, tags="gpu, serve").signatures) == ["other"]


def test_outputs_may_name_a_node_of_a_saved_model(tmp_path, out):
    expected = save_v1(tmp_path / "model")
    litesmith.convert(tmp_path / "model", out, outputs="mm,y", shapes={"x": (5, 40)})
    results = runner(out)(x=X)
    assert results["mm"].min() < 0
    assert_same(np.maximum(results["mm"], 0), expected)
