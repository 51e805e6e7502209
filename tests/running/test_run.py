import numpy as np
import pytest
from support import command, litert
from support.finished import edit, saved
from support.graphs import build, tensor

import litesmith
from litesmith import ops
from litesmith.ir.types import STRING
from litesmith.runtimes import entry

X = np.arange(12, dtype="f").reshape(4, 3)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doubler(out):
    return saved(out, build(lambda x: x * 2, ("batch", 3)))


def outputs(model, *flags, **arrays):
    np.savez("in.npz", **arrays)
    assert command.run("run", model, "--data", "in.npz", "-o", "out.npz", *flags) == 0
    return {name: array.tolist() for name, array in np.load("out.npz").items()}


def test_samples_are_joined_as_they_were_split(doubler, capsys):
    assert outputs(doubler, x0=X) == {"y0": (X * 2).tolist()}
    printed = capsys.readouterr().out
    assert "6 8 10" in printed
    assert "seeded" not in printed
    assert outputs(doubler, x0=np.zeros(3)) == {"y0": [[0, 0, 0]]}  # over the earlier output


def test_seeded_inputs_are_announced_and_take_a_shape(doubler, capsys):
    assert command.run("run", doubler, "--shape", "x0=5,3") == 0
    printed = capsys.readouterr().out
    assert "seeded random numbers" in printed
    assert "y0: float32[5,3]" in printed


def test_a_folder_of_samples_of_different_sizes(out, tmp_path):
    saved(out, build(lambda x: -x, (1, "length")))
    (tmp_path / "samples").mkdir()
    for length in (1, 2):
        np.save(f"samples/{length}.npy", np.ones((1, length)))
    assert command.run("run", out, "--data", "samples", "-o", "out.npz") == 0
    assert [(name, x.size) for name, x in np.load("out.npz").items()] == [("y0/0", 1), ("y0/1", 2)]


def test_a_quantized_input_takes_floats_or_its_levels(out, capsys):
    saved(out, build(lambda x: x + x, (1, 3)))

    def quantize(root):
        for each in root.subgraphs[0].tensors:
            each.type = litert.schema.TensorType.INT8
            each.quantization = litert.schema.QuantizationParametersT(scale=[0.5], zeroPoint=[10])

    edit(out, quantize)
    assert outputs(out, x0=np.array([[1.0, 2.0, -3.0]])) == {"y0": [[2, 4, -6]]}
    assert outputs(out, x0=np.array([[12, 14, 4]])) == {"y0": [[2, 4, -6]]}
    assert "dequantized from int8" in capsys.readouterr().out


def test_strings(out, capsys):
    saved(out, build(lambda x: ops.reshape(x, [2, 1]), tensor(2, dtype=STRING)))
    assert outputs(out, x0=np.array(["né", "\x1b[2J"])) == {"y0": [["né".encode()], [b"\x1b[2J"]]}
    printed = capsys.readouterr().out
    assert "'né'" in printed
    assert "\x1b" not in printed


def test_a_file_without_signatures_or_names(out):
    def strip(root):
        root.signatureDefs = []
        for each in root.subgraphs[0].tensors:
            each.name = None

    edit(saved(out, build(lambda x: [-x, x * 3], (1, 3))), strip)
    assert list(outputs(out, x=X[:1]).values()) == [[[0, -1, -2]], [[0, 3, 6]]]


def test_the_best_classes_are_named(doubler, tmp_path, capsys):
    (tmp_path / "labels.txt").write_text("cat\ndog\nrabbit\n")
    named = litesmith.convert(doubler, "named.tflite", labels="labels.txt").path
    outputs(named, x0=[[1, 3, 2]])
    assert "dog 6, rabbit 4, cat 2" in capsys.readouterr().out


def test_one_of_several_signatures_must_be_chosen(out, capsys):
    saved(out, minus=build(lambda x: -x, (3,)), twice=build(lambda x: x * 2, (3,)))
    assert command.run("run", out) == 1
    assert "--signature minus" in capsys.readouterr().err
    assert outputs(out, "--signature", "twice", x0=X[0]) == {"y0": [0, 2, 4]}


def test_state_lasts_from_sample_to_sample(tmp_path, out):
    import tensorflow as tf

    module = tf.Module()
    module.total = tf.Variable([0.0])
    module.add = tf.function(lambda x: {"sum": module.total.assign_add(x)}, [tf.TensorSpec([1])])
    tf.saved_model.save(module, "counter", module.add)
    litesmith.convert("counter", out)
    assert outputs(out, x=[1, 2, 3]) == {"sum": [1, 3, 6]}


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--data", "absent.npz"], 1, "absent.npz does not exist"),
        (["--data", "in.npz"], 1, "the data does not fit"),
        (["--signature", "serving"], 1, "did you mean 'serving_default'"),
        (["--shape", "z=1"], 1, "'z'"),
        (["--prompt", "Hello"], 2, "--prompt does not go with a .tflite file"),
        (["--data", "out.npz"], 2, "would replace or join the data"),
        (["-o", "out.txt"], 2, "with .npz"),
        (["-o", "absent/out.npz"], 2, "does not exist"),
    ],
)
def test_bad_input_leaves_the_earlier_output(doubler, capsys, flags, code, words):
    np.savez("in.npz", x0=np.ones((2, 5)))
    np.savez("out.npz", earlier=X)
    assert command.run("run", doubler, "-o", "out.npz", *flags) == code
    assert words in capsys.readouterr().err
    assert list(np.load("out.npz")) == ["earlier"]


@pytest.mark.parametrize("name", ["run", "profile"])
def test_a_source_model_must_be_converted_first(name, tmp_path, capsys):
    (tmp_path / "graph.pbtxt").write_text('node { name: "x" op: "Placeholder" }')
    assert command.run(name, "graph.pbtxt") == 1
    assert "litesmith convert graph.pbtxt" in capsys.readouterr().err


def test_a_failing_kernel_is_a_message(out, capsys):
    saved(out, build(lambda x, i: ops.Gather(0)(x, i + 7), (3,), tensor(1, dtype="int32")))
    assert command.run("run", out) == 1
    assert "give --data" in capsys.readouterr().err


def test_an_endless_loop_is_a_message(out, capsys, monkeypatch):
    monkeypatch.setattr(entry, "SEEDED_SECONDS", 1)
    loop = ops.While(build(lambda x: x < 5, ()), build(lambda x: x * 0.5, ()), (tensor(),))
    saved(out, build(loop.results, ()))
    assert command.run("run", out) == 1
    assert "did not finish" in capsys.readouterr().err
