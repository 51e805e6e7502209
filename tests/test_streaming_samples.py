"""Samples are read one at a time, and wait in a temporary file."""

import pickle
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import model_of, numbers

import litesmith
from litesmith import samples
from litesmith.compile import stages
from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.stages import Stage
from litesmith.options import Options

FORMS = ["npz", "compressed", "npy", "folder", "generator", "function", "array", "listed"]


def model_for(shape, folder, has_two_inputs=False):
    text = f"g (float[{shape}] a) => (y) {{ y = Neg(a) }}"
    if has_two_inputs:
        text = f"g (float[{shape}] a, float[{shape}] b) => (y) {{ y = Add(a, b) }}"
    onnx.save(model_of(text), folder / "model.onnx")
    return stages.read(folder / "model.onnx", Options())


def data_as(form, x, folder):
    folder.mkdir()
    if form in ("npz", "compressed"):
        save = np.savez if form == "npz" else np.savez_compressed
        save(folder / "x.npz", a=x, b=-x)
    elif form in ("npy", "fortran"):
        np.save(folder / "x.npy", x if form == "npy" else np.asfortranarray(x))
    elif form == "folder":
        for number, row in enumerate(x):
            np.save(folder / f"{number}.npy", row)
    else:
        rows = (row.copy() for row in x)
        forms = {"generator": rows, "function": lambda: rows, "array": x, "listed": {"a": list(x)}}
        return forms[form]
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_ten_times_the_samples_take_no_more_memory(form, tmp_path):
    model = model_for("1,32768", tmp_path, has_two_inputs=form in ("npz", "compressed"))
    peaks = []
    for count in (5, 50):
        data = data_as(form, np.ones((count, 32768)), tmp_path / str(count))
        tracemalloc.start()
        try:
            found = samples.read(data, model, tmp_path)
            assert sum(sample.feed["a"].sum() for sample in found) == count * 32768
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_verifying_ten_times_the_samples_takes_no_more_memory(quantize, tmp_path, out):
    source = tmp_path / "sum.onnx"
    onnx.save(model_of("g (float[1,32768] a) => (y) { y = Add(a, a) }"), source)
    x = numbers(50, 32768)
    litesmith.convert(source, out, quantize=quantize, calibration=x if quantize else None)
    peaks = []
    for count in (1, 5, 50):  # the first run imports what it needs
        tracemalloc.start()
        try:
            assert litesmith.verify(source, out, data=x[:count]).runs == count
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("form", ["npz", "compressed", "npy", "fortran", "array", "listed"])
@pytest.mark.parametrize(
    ("shape", "picks"),
    [
        ("7,4", [np.s_[:]]),
        ("N,4", [np.s_[i : i + 1] for i in range(7)]),
        ("3,4", [np.s_[:3], np.s_[3:6]]),
        ("4", range(7)),
        ("1,7,4", [None]),
    ],
    ids=["whole", "dynamic batch", "fixed batch", "rows", "no batch axis"],
)
def test_each_way_of_splitting(form, shape, picks, tmp_path):
    x = numbers(7, 4)
    data = data_as(form, x.astype(">f8"), tmp_path / "data")
    found = samples.read(data, model_for(shape, tmp_path), tmp_path)
    for sample, pick in zip(found, picks, strict=True):
        np.testing.assert_array_equal(sample.feed["a"], x[pick], strict=True)


def test_samples_are_sent_without_arrays_and_read_again(tmp_path, monkeypatch):
    x = numbers(6, 4096)
    model = model_for("4096", tmp_path)
    monkeypatch.chdir(tmp_path)
    sent = pickle.dumps(samples.read(x, model, Path()).take([4, 1]))
    monkeypatch.chdir(tmp_path.parent)
    assert len(sent) < x[0].nbytes / 10
    again = samples.read(pickle.loads(sent), model, tmp_path)
    assert again.signatures == [*model.graphs] * 2
    assert np.array_equal([sample.feed["a"] for sample in again], x[[4, 1]])


@pytest.mark.parametrize("form", ["npz", "compressed", "npy"])
def test_damage_late_in_a_file_is_refused(form, tmp_path):
    (file,) = data_as(form, numbers(7, 4096), tmp_path / "data").iterdir()
    content = bytearray(file.read_bytes())
    if form == "npy":
        content.pop()
    else:
        content[-1000] ^= 1  # in the row that is left over
    file.write_bytes(content)
    with pytest.raises(Refusal, match="of plain arrays"):
        samples.read(file, model_for("3,4096", tmp_path, form != "npy"), tmp_path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    model = model_for("4096", tmp_path)
    full = partial(open, "/dev/full", "wb")
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", lambda **_: full())
    with pytest.raises(ConversionError, match="temporary folder is full"), Stage("quantize"):
        samples.read(numbers(6, 4096), model, tmp_path)
