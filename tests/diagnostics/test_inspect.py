import json
import shlex

import keras
import pytest
import tensorflow as tf
from support.command import run
from support.saved_models import saved_functions
from support.text_graphs import function, library, node, placeholder, write_graph

import litesmith


def inspect_function(folder, function, *shapes):
    specs = [tf.TensorSpec(shape, name=name) for name, shape in zip("xyz", shapes, strict=False)]
    module = tf.Module()
    module.run = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder / "model"), module.run)
    return litesmith.inspect(folder / "model")


def causes(description):
    found = [cause for graph in description["graphs"] for cause in graph["causes"]]
    return [(cause["kind"], cause["operator"], cause["axis"]) for cause in found]


def test_a_function_that_is_called_twice_has_its_weights_once(tmp_path):
    layer = tf.function(lambda x: x @ tf.constant([[1.0, 2.0], [3.0, 4.0]]))
    saved_functions(tmp_path, serving_default=(lambda x: layer(layer(x)), tf.TensorSpec([1, 2])))
    assert litesmith.inspect(tmp_path)["signatures"][0]["parameters"] == 4


def test_counts_and_the_flags_that_make_it_static(tmp_path, capsys):
    x = keras.Input((6, 6, 3), name="image")
    model = keras.Model(
        x, keras.layers.Dense(5)(keras.layers.Flatten()(keras.layers.Conv2D(4, 3)(x)))
    )
    model.export(tmp_path, verbose=False)
    description = litesmith.inspect(tmp_path)
    (signature,) = description["signatures"]
    assert signature["inputs"][0]["shape"] == ["?0", 6, 6, 3]
    assert signature["outputs"][0]["shape"] == ["?0", 5]
    assert signature["parameters"] == model.count_params()
    assert signature["multiply_adds"] == 4 * 4 * 4 * 27 + 64 * 5
    assert signature["operators"]["by_type"]["Conv2D"] == 1
    assert description["graphs"][0]["dynamic"]
    assert causes(description) == [("input", "Placeholder", 0)]
    assert signature["static_with"] == ["--shape image=1,6,6,3"]
    capsys.readouterr()
    assert run("inspect", tmp_path, "--json", *shlex.split(signature["static_with"][0])) == 0
    assert not any(graph["dynamic"] for graph in json.loads(capsys.readouterr().out)["graphs"])
    assert run("inspect", tmp_path) == 0
    text = capsys.readouterr().out
    for part in ("axis 0 of input 'image'", "--shape image=1,6,6,3", "Everything converts"):
        assert part in text


def test_a_data_dependent_size_has_no_flags(tmp_path):
    def count_positive(x):
        return tf.reduce_sum(tf.where(x > 0, name="places"), name="total") * 2

    description = inspect_function(tmp_path, count_positive, [4])
    assert causes(description) == [("data", "Where", 0)]
    assert description["signatures"][0]["static_with"] == []
    regions = [(r["dynamic"], r["nodes"]) for g in description["graphs"] for r in g["regions"]]
    assert regions == [(False, ["Greater"]), (True, ["places", "total"]), (False, ["mul"])]
    # Its own inputs and outputs are static, but it owns a graph that is not.
    assert description["graphs"][0]["dynamic"]


def test_a_size_computed_from_an_inputs_is_blamed_on_the_input(tmp_path):
    def halve(x):
        return tf.image.resize(x, tf.cast(tf.cast(tf.shape(x)[1:3], tf.float32) * 1.5, tf.int32))

    description = inspect_function(tmp_path, halve, [1, None, 4, 3])
    assert causes(description) == [("input", "Placeholder", 1)]
    assert description["signatures"][0]["static_with"]


def test_each_branch_has_its_own_status(tmp_path):
    def choose(x):
        positives = lambda: tf.reduce_sum(tf.boolean_mask(x, x > 0))  # noqa: E731
        return tf.cond(x[0] > 0, positives, lambda: tf.reduce_max(x))

    graphs = inspect_function(tmp_path, choose, [4])["graphs"]
    status = {graph["name"].rpartition("_")[0]: graph["dynamic"] for graph in graphs}
    assert (graphs[0]["dynamic"], status["cond_true"], status["cond_false"]) == (True, True, False)


@pytest.mark.parametrize(("flag", "expected"), [("b: true", True), ("b: false", False)])
def test_a_node_can_be_forced_dynamic(tmp_path, flag, expected):
    inner = function("F", node("n", "Neg", "x", _force_unknown_shape=flag), result="n:y:0")
    other = function("G", node("n", "Neg", "x"), result="n:y:0")
    calls = node("f", "F", "x"), node("g", "G", "f")
    graph = write_graph(tmp_path, placeholder("x", 2), *calls, library(inner, other))
    graphs = litesmith.inspect(graph)["graphs"]
    assert {g["name"]: g["dynamic"] for g in graphs} == {
        "serving_default": expected,
        "F": expected,
        "G": False,
    }


def test_a_model_that_does_not_convert(tmp_path, capsys):
    description = inspect_function(tmp_path, lambda x, y: (tf.linalg.qr(x)[0], -y), [3, 3], None)
    assert [error["operator"]["name"] for error in description["errors"]] == [
        "tf.Placeholder",
        "tf.Qr",
    ]
    assert causes(description) == [("input", "Placeholder", None)]
    for flag, part in [("--ir", "= tf.Qr(%x)"), ("--dot", "digraph"), ("--debug", "error: tf.Qr")]:
        assert run("inspect", tmp_path / "model", flag) == 0
        assert part in capsys.readouterr().out


def test_names_stay_text_in_dot(tmp_path, capsys):
    graph = write_graph(tmp_path, placeholder("x", 2), node('a\\"];b[\\\\\\n', "Neg", "x"))
    assert run("inspect", graph, "--dot") == 0
    assert r'[label="Neg\na\"];b[\\\\n\nfloat32[2]"];' in capsys.readouterr().out
