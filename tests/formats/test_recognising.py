"""A model is known by its content, whatever its name, and is found in its folder."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
from support import command, litert
from support.onnx_models import numbers, one_node
from support.text_graphs import node, placeholder, write_graph

import litesmith
from litesmith.formats import finding

EXAMPLE = Path(__file__).parents[2] / "examples" / "figures_model"
NAMES = ["model", "model.pb", "model.onnx (1)", "m.onnx", "m.tflite", "m.H5", "m.txt", "m.meta"]
X = numbers(2, 3)


def relu_onnx():
    return one_node("Relu", [2, 3]).SerializeToString()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The bytes of a model that computes relu(x), in each format."""
    import tensorflow as tf
    from google.protobuf import text_format
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    folder = tmp_path_factory.mktemp("models")
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [2, 3], "x")
        y = tf.nn.relu(x, "y")
        meta_graph = tf.compat.v1.train.export_meta_graph()
        tf.compat.v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})

    saved_model = SavedModel.FromString((folder / "saved/saved_model.pb").read_bytes())
    found = {"onnx": relu_onnx()}
    messages = {"graph": graph.as_graph_def(), "meta": meta_graph, "saved": saved_model}
    for kind, message in messages.items():
        found[kind] = message.SerializeToString()
        found[f"{kind} text"] = text_format.MessageToBytes(message)
    found["tflite"] = litesmith.convert(folder / "saved", folder / "m.tflite").path.read_bytes()
    return found


TENSORFLOW = [kind + form for kind in ("graph", "meta", "saved") for form in ("", " text")]
KINDS = ["onnx", "tflite", *TENSORFLOW]


def assert_is_relu(path):
    (actual,) = litert.runner(path)(x=X).values()
    np.testing.assert_array_equal(actual, np.maximum(X, 0))


def refusal(path, out):
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(path, out)
    (problem,) = caught.value.errors
    return problem


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", KINDS)
def test_any_name_will_do(models, kind, name, tmp_path, out):
    source = tmp_path / name
    source.write_bytes(models[kind])
    assert_is_relu(litesmith.convert(source, out).path)
    assert litesmith.inspect(source)["signatures"][0]["inputs"][0]["name"] == "x"
    if kind in TENSORFLOW:
        assert litesmith.transform(source, tmp_path / "out.pb").nodes_after == 2
    else:
        with pytest.raises(litesmith.ConversionError, match="model, no TensorFlow graph"):
            litesmith.transform(source, tmp_path / "out.pb")


@pytest.mark.parametrize(
    ("kind", "reference"),
    [("onnx", "ONNX Runtime"), ("meta", "TensorFlow"), ("saved", "TensorFlow")],
)
def test_the_framework_verifies_a_model_of_any_name(models, kind, reference, tmp_path, out):
    (tmp_path / "model.ort").write_bytes(models[kind])
    litesmith.convert(tmp_path / "model.ort", out)
    converted = out.rename(tmp_path / "converted.onnx")
    assert litesmith.verify(tmp_path / "model.ort", converted).reference.startswith(reference)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_keras_file_of_any_name_and_in_a_folder(package, suffix, tmp_path, out):
    keras = import_module(package)
    (folder := tmp_path / "folder").mkdir()
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.ReLU()])
    model.save(folder / f"m{suffix}")
    model.save_weights(folder / "m.weights.h5")
    source = (folder / f"m{suffix}").rename(folder / "model.onnx")
    for path in (source, folder):
        assert_is_relu(litesmith.convert(path, out).path)
    assert "HDF5 file that holds weights" in refusal(folder / "m.weights.h5", out).message
    if package == "tf_keras":
        model.save_weights(folder / "weights.h5")  # by this name, in the older layout
        assert "HDF5 file that holds weights" in refusal(folder / "weights.h5", out).message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(models, encoding, tmp_path, out):
    text = "\n  # A comment\n" + models["graph text"].decode()
    (tmp_path / "graph").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert_is_relu(litesmith.convert(tmp_path / "graph", out).path)


@pytest.mark.parametrize("name", ["model", "model.pb", "model.onnx"])
@pytest.mark.parametrize("kind", ["onnx", "tflite", "graph", "meta", "saved"])
def test_a_truncated_model_is_called_so(models, kind, name, tmp_path, out):
    (tmp_path / name).write_bytes(models[kind][: len(models[kind]) // 2 - 1])
    assert "truncated" in refusal(tmp_path / name, out).message


def test_recognising_imports_no_reader_and_reads_little_of_a_huge_file(tmp_path):
    (tmp_path / "model").write_bytes(relu_onnx())
    os.truncate(tmp_path / "model", 1 << 33)
    program = """
import pathlib, resource, sys
from litesmith.formats.finding import find_model
from litesmith.formats.registry import ONNX, format_of
faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
assert format_of(find_model(pathlib.Path(sys.argv[1]))) is ONNX
assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 1000
assert not {"onnx", "tensorflow", "tflite", "h5py"} & {*".".join(sys.modules).split(".")}
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize("place", ["model", "onnx/model.onnx", "snapshots/1/onnx/model.onnx"])
def test_a_folder_with_one_model(place, tmp_path, out):
    others = {"._model.onnx": b"\0\5\26\7", "config.json": b'{"model_type": "bert"}'}
    others |= {"vocab.txt": b"node\n", "input_0.pb": b"\x08\x01", "w.safetensors": safetensors()}
    others |= {f"weights{seed}": np.random.default_rng(seed).bytes(300) for seed in range(300)}
    folder = write_files(tmp_path / "folder", {place: relu_onnx(), **others})
    assert_is_relu(litesmith.convert(folder, out).path)


def test_a_saved_model_in_a_subfolder(tmp_path, out):
    shutil.copytree(EXAMPLE, tmp_path / "served/1")
    expected = litesmith.convert(EXAMPLE, out).path.read_bytes()
    assert litesmith.convert(tmp_path / "served", out).path.read_bytes() == expected
    (tmp_path / "link").symlink_to(tmp_path / "served/1/saved_model.pb")
    assert litesmith.convert(tmp_path / "link", out).path.read_bytes() == expected


@pytest.mark.parametrize("other", [relu_onnx(), b"version https://git-lfs.github.com/spec/v1\n"])
def test_several_models_are_named(other, tmp_path, out):
    folder = write_files(tmp_path / "folder", {"a": relu_onnx(), "b.onnx": other})
    write_graph(folder, placeholder("x", 2), node("y", "Relu", "x")).rename(folder / "c")
    problem = refusal(folder, out)
    assert problem.message == f"{folder} holds 3 models: a, b.onnx, c"
    assert problem.hint == f"name one, such as {folder / 'c'}"


def test_a_folder_converts_again_with_its_result_inside(tmp_path, out):
    write_files(tmp_path, {"model.onnx": relu_onnx()})
    for _ in range(2):
        assert_is_relu(litesmith.convert(tmp_path, out).path)


def test_an_empty_folder_and_one_that_is_too_large(tmp_path, out, monkeypatch):
    assert "holds no model" in refusal(tmp_path, out).message
    monkeypatch.setattr(finding, "MAX_ENTRIES", 2)
    write_files(tmp_path, dict.fromkeys("abc", b"text"))
    assert "holds over 2 files" in refusal(tmp_path, out).message


def zipped(*names, data=b"0"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("inner/model.onnx")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(8)


def hdf5_weights():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file["dense/kernel"] = X
    return buffer.getvalue()


def arrays():
    np.savez(buffer := io.BytesIO(), x=X)
    return buffer.getvalue()


class Intruder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def legacy_pytorch(protocol):
    return b"".join(pickle.dumps(part, protocol) for part in (0x1950A86A20F9469CFC6C, Intruder()))


OTHER_KINDS = [
    (zipped("m/data.pkl", data=pickle.dumps(Intruder())), "a PyTorch checkpoint", "torch.export"),
    (legacy_pytorch(2), "a PyTorch checkpoint", "torch.export.save"),
    (legacy_pytorch(4), "a PyTorch checkpoint", "torch.export.save"),
    (pickle.dumps(Intruder()), "a Python pickle", "its own framework"),
    (zipped("m/data.pkl", "m/constants.pkl"), "a TorchScript model", "torch.jit.load"),
    (safetensors(), "a safetensors file", "torch.export.save"),
    (b"GGUF\3\0\0\0" + bytes(16), "a GGUF file", "give the folder"),
    (b'{"format": "layers-model", "modelTopology": {}}', "js layers model", "tfjs_layers_model"),
    (b'\xef\xbb\xbf{"modelTopology": {"node": []}}', "js graph model", "tfjs_graph_converter"),
    (hdf5_weights(), "holds weights but no model", "load_weights"),
    (arrays(), "a NumPy file", "--calibration"),
]


@pytest.mark.parametrize("name", ["model", "model.onnx", "model.h5"])
@pytest.mark.parametrize(("data", "kind", "step"), OTHER_KINDS, ids=[k[1] for k in OTHER_KINDS])
def test_other_kinds_are_named(data, kind, step, name, tmp_path, out, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {name: data}))
    for path in (name, "."):
        problem = refusal(path, out)
        assert kind in problem.message
        assert "damaged" not in problem.message
        assert step in problem.hint
    assert not Path("unpickled").exists()


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("name", ["m.json", "m.textproto", "m.onnx"])
@pytest.mark.parametrize("form", ["json", "textproto", "onnxtxt"])
def test_the_step_for_onnx_as_text_works(form, name, tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load_from_string(relu_onnx()), name, format=form)
    problem = refusal(name, out)
    assert problem.message.startswith(f"{name} is an ONNX model in")
    exec(problem.hint.removeprefix("save it in binary: "), {"onnx": onnx})
    assert_is_relu(litesmith.convert("model.onnx", out).path)


@pytest.mark.parametrize("name", ["model.onnx.data", "model.onnx_data"])
def test_external_data_is_not_called_damaged(name, tmp_path, out):
    (tmp_path / name).write_bytes(X.tobytes())
    problem = refusal(tmp_path / name, out)
    assert problem.message.endswith("is the external data of an ONNX model")
    assert problem.hint == "give the .onnx file beside it"


def test_an_error_in_a_text_graph_names_tensorflows_message(tmp_path, out):
    (tmp_path / "graph.pbtxt").write_text("nodes { }")
    assert 'Message type "GraphDef" has no field' in refusal(tmp_path / "graph.pbtxt", out).message


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("onnx", {"tags": "serve"}, "an ONNX model has no signatures or tags"),
        ("onnx", {"signatures": ["other"]}, "an ONNX model has no signatures or tags"),
        ("graph", {"signatures": ["other"]}, "a GraphDef has no signatures or tags"),
        ("tflite", {"tags": "serve"}, "a .tflite model has no tags"),
        ("saved", {"channels_last": True}, "--channels-last is for .pt2, StableHLO or ONNX models"),
    ],
)
def test_an_option_that_a_format_does_not_take(models, kind, arguments, message, tmp_path, out):
    (tmp_path / "model").write_bytes(models[kind])
    with pytest.raises(litesmith.ConversionError, match=message):
        litesmith.convert(tmp_path / "model", out, **arguments)


def test_onnx_runtimes_own_format(tmp_path, out):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(relu_onnx(), options)
    assert "ONNX Runtime's own format" in refusal(tmp_path / "m.ort", out).message


@pytest.mark.parametrize("data", [zipped("m/data.pkl"), safetensors(), hdf5_weights()], ids=len)
def test_other_kinds_may_be_truncated(data, tmp_path, out):
    (tmp_path / "model").write_bytes(data[:-4])
    assert "a truncated" in refusal(tmp_path / "model", out).message


@pytest.mark.parametrize("words", ["inspect", "inspect --ir", "verify", "transform -o out.pb"])
def test_every_command_names_another_kind(words, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"model": safetensors()}))
    converted = ["out.tflite"] if words == "verify" else []
    assert command.run(*words.split(), "model", *converted) == 1
    assert "model is a safetensors file" in capsys.readouterr().err


def test_an_unzipped_keras_model(tmp_path, out):
    files = {"config.json": b"{}", "metadata.json": b"{}", "model.weights.h5": hdf5_weights()}
    assert "an unzipped Keras model" in refusal(write_files(tmp_path, files), out).message


def test_a_hugging_face_folder(tmp_path, out):
    files = {"config.json": b'{"model_type": "bert"}', "model.safetensors": safetensors()}
    problem = refusal(write_files(tmp_path / "a model", files), out)
    assert "holds a model of the family 'bert'" in problem.message
    assert "torch.export" in problem.hint


@pytest.mark.parametrize(
    ("pack", "kind", "result"),
    [
        (lambda data: zipped("inner/model.onnx", data=data), "a zip archive", "unpacked"),
        (tarred, "a tar archive", "unpacked"),
        (lambda data: gzip.compress(tarred(data)), "a tar archive", "unpacked"),
        (gzip.compress, "compressed with gzip", "decompressed"),
    ],
)
def test_the_step_for_an_archive_works(pack, kind, result, tmp_path, out):
    write_files(tmp_path, {"it's {packed}": pack(relu_onnx())})
    problem = refusal(tmp_path / "it's {packed}", out)
    assert problem.message.endswith(kind)
    step = problem.hint.partition(": ")[2].replace("python -m", f"{sys.executable} -m")
    subprocess.run(step, shell=True, cwd=tmp_path, check=True)
    assert_is_relu(litesmith.convert(tmp_path / result, out).path)


@pytest.mark.parametrize(("compress", "program"), [(lzma.compress, "xz"), (bz2.compress, "bzip2")])
def test_other_compressions(compress, program, tmp_path, out):
    (tmp_path / "model").write_bytes(compress(relu_onnx()))
    assert f"{program} -dc" in refusal(tmp_path / "model", out).hint


def test_verify_notices_a_source_folder_in_second_place(out):
    litesmith.convert(EXAMPLE, out)
    with pytest.raises(litesmith.ConversionError, match="give the source first"):
        litesmith.verify(out, EXAMPLE)
