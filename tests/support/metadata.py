"""Small models and documents for the tests of metadata."""

import json
import zipfile

import numpy as np
import onnx

import litesmith
from support import litert
from support.onnx_models import model_of

COLORS = ["red", "green", "blue"]


def saved(path, text, **constants):
    onnx.save(model_of(text, **constants), path)
    return path


def color_classifier(folder, shape="N,8,8,3"):
    """Its three scores are the channels' means, so they show what a runtime fed it."""
    axes = np.array([2, 3] if shape.split(",")[1] == "3" else [1, 2])
    text = f"""g (float[{shape}] image) => (float[?,3] scores) {{
        means = ReduceMean<keepdims=0>(image, axes)
        scores = Gemm(means, same)
    }}"""
    return saved(folder / f"{shape}.onnx", text, axes=axes, same=np.eye(3, dtype=np.float32))


def two_heads(folder, count=2):
    """`color` has 3 scores, and `shade` has `count`."""
    text = f"""g (float[1,8,8,3] image) => (float[1,3] color, float[1,{count}] shade) {{
        color = ReduceMean<keepdims=0>(image, axes)
        shade = MatMul(color, weights)
    }}"""
    weights = np.tile(np.arange(count, dtype=np.float32), (3, 1))
    return saved(folder / f"heads{count}.onnx", text, axes=np.array([1, 2]), weights=weights)


def label_file(folder, labels=COLORS):
    path = folder / f"{labels[0]}{len(labels)}.txt"
    path.write_text("".join(f"{label}\n" for label in labels), "utf-8")
    return path


def json_file(folder, document):
    path = folder / "metadata.json"
    path.write_text(json.dumps(document))
    return path


def subgraph(inputs=None, outputs=None, **fields):
    sides = {"input_tensor_metadata": inputs, "output_tensor_metadata": outputs}
    return {"subgraph_metadata": [{k: v for k, v in sides.items() if v} | fields]}


def unit(kind, **options):
    return {"options_type": f"{kind}Options", "options": options}


def tensors(model, side):
    """The metadata of each "input" or "output"."""
    return litesmith.inspect(model)["metadata"]["subgraph_metadata"][0][f"{side}_tensor_metadata"]


def attached(model):
    with zipfile.ZipFile(model) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def raw_metadata(model):
    root = litert.unpacked(model)
    (entry,) = [each for each in root.metadata if each.name == b"TFLITE_METADATA"]
    return root.buffers[entry.buffer].data.tobytes()
