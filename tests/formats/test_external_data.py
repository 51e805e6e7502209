"""ONNX weights behind links, as in Hugging Face's cache."""

import os

import onnx
import pytest
from support import command, litert
from support.onnx_models import numbers, one_node

import litesmith

WEIGHTS = numbers(64, 64)


def model_naming(location):
    model = one_node("MatMul", [1, 64], WEIGHTS)
    (tensor,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return model.SerializeToString()


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def cached(cache, folder="onnx", location="model.onnx_data", shared=()):
    """The model's path in its snapshot. The files in `shared` lie in the cache-wide store."""
    snapshot = cache / "models--a--b/snapshots/rev" / folder
    files = {"model.onnx": model_naming(location), "model.onnx_data": WEIGHTS.tobytes()}
    for number, (name, data) in enumerate(files.items()):
        blob = cache / f"models--a--b/blobs/{number}"
        stored = cache / f"blobs/0{number}/hash" if name in shared else blob
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_bytes(data)
        if stored != blob:
            link(blob, stored)
        link(snapshot / name, blob)
    return snapshot / "model.onnx"


def assert_converts(source, out, **options):
    result = litesmith.convert(source, out, verify=True, **options)
    assert result.verification.reference.startswith("ONNX Runtime")
    litert.assert_same(litert.runner(out)(x=numbers(1, 64))["y0"], numbers(1, 64) @ WEIGHTS)


@pytest.mark.parametrize(
    ("folder", "shared"),
    [
        ("", ()),
        ("onnx", ()),
        ("onnx", ["model.onnx_data"]),
        ("", ["model.onnx", "model.onnx_data"]),
    ],
)
def test_a_cached_model_converts_and_verifies(folder, shared, tmp_path, out):
    assert_converts(cached(tmp_path, folder, shared=shared), out)


def test_a_cached_model_by_its_repository_and_cut(tmp_path, out):
    cached(tmp_path)
    assert_converts(tmp_path / "models--a--b", out, outputs="y0")


def test_a_link_to_a_model_finds_its_weights(tmp_path, out):
    link(tmp_path / "mine", cached(tmp_path / "cache"))
    assert_converts(tmp_path / "mine", out)


def test_cached_weights_are_not_overwritten(tmp_path):
    source = cached(tmp_path)
    assert command.run("convert", source, "-o", source.with_name("model.onnx_data")) == 2


@pytest.mark.parametrize("how", ["absolute", "parent", "blob", "link", "linked blob", "store"])
def test_nothing_else_is_reached_from_the_cache(how, tmp_path, out):
    secret, repository = tmp_path / "private/secret", tmp_path / "models--a--b"
    secret.parent.mkdir()
    secret.write_bytes(WEIGHTS.tobytes())
    locations = {
        "absolute": str(secret),
        "parent": "../../../../private/secret",
        "blob": "../../../blobs/1",
    }
    source = cached(tmp_path, location=locations.get(how, "model.onnx_data"))
    if how == "link":
        link(source.with_name("model.onnx_data"), secret)
    if how == "linked blob":
        link(repository / "blobs/1", secret)
    if how == "store":
        link(tmp_path / "blobs", secret.parent)
        link(repository / "blobs/1", tmp_path / "blobs/secret")
    with pytest.raises(litesmith.ConversionError, match="outside the model's folder"):
        litesmith.convert(source, out)


def test_a_loop_of_links(tmp_path, out):
    (tmp_path / "m.onnx").write_bytes(model_naming("loop"))
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(litesmith.ConversionError, match="'loop' are missing"):
        litesmith.convert(tmp_path / "m.onnx", out)
