"""The oracle is TensorFlow's converter, and the routine with which it writes the entry."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import litert
from support.tflite_files import classifier, edited, from_tensorflow, numbers, packed

import litesmith
from litesmith.kernels import kernel_named
from litesmith.kernels.generated import BUILTIN_NAMES, schema
from litesmith.kernels.versions import first_release

EXAMPLE = Path(__file__).parents[2] / "examples" / "figures_model"
NAME = b"min_runtime_version"


def stated(content):
    root = litert.unpacked(content)
    (entry,) = [entry for entry in root.metadata if entry.name == NAME]
    data = root.buffers[entry.buffer].data.tobytes()
    assert len(data) == 16
    return data.rstrip(b"\0").decode()


@pytest.fixture(scope="module")
def tensorflows():
    """What TensorFlow would state for a file's operators."""
    library = ctypes.CDLL(str(next(Path(tf.__file__).parent.glob("libtensorflow_cc.*"))))
    update = library["_ZN6tflite35UpdateMinimumRuntimeVersionForModelEPh"]

    def restated(content):
        copy = ctypes.create_string_buffer(content, len(content))
        update(copy)
        return stated(copy.raw)

    return restated


def with_one_operator(code, version):
    graph = schema.SubGraphT(operators=[schema.OperatorT()])
    operator_code = schema.OperatorCodeT(min(code, 127), None, version, code)
    root = schema.ModelT(3, [operator_code], [graph], metadata=[schema.MetadataT(NAME, 0)])
    root.buffers = [schema.BufferT(np.zeros(16, np.uint8))]
    return packed(root)


def test_the_table_is_tensorflows(tensorflows):
    ours, theirs = {}, {}
    for code, name in BUILTIN_NAMES.items():
        for version in range(1, 16):
            if release := first_release(kernel_named(name), version):
                ours[name, version] = ".".join(map(str, release))
                theirs[name, version] = tensorflows(with_one_operator(code, version))
    del ours["BROADCAST_TO", 1], theirs["BROADCAST_TO", 1]  # it was withdrawn
    assert len(ours) > 400
    assert ours == theirs


@pytest.mark.parametrize("mode", [None, "fp16", "dynamic", "int8", "int16x8", "int4"])
def test_every_mode_states_it(mode, tensorflows, out):
    samples = [{"image": numbers(1, 24, 24, 1)}] if mode in ("int8", "int16x8") else None
    litesmith.convert(EXAMPLE, out, quantize=mode, calibration=samples)
    assert stated(out.read_bytes()) == tensorflows(out.read_bytes())


def test_a_rewritten_file_states_what_its_new_operators_need(tmp_path, out):
    source = tmp_path / "source.tflite"
    source.write_bytes(from_tensorflow(lambda x: tf.nn.relu(x @ numbers(64, 64)), [1, 64]))
    assert stated(source.read_bytes()) == "1.5.0"
    litesmith.convert(source, out, quantize="dynamic")
    assert [code.version for code in litert.unpacked(out).operatorCodes] == [12]
    assert stated(out.read_bytes()) == "2.17.0"


def overstate(root):
    (entry,) = [entry for entry in root.metadata if entry.name == NAME]
    root.buffers[entry.buffer].data = np.frombuffer(b"99.1.0".ljust(16, b"\0"), np.uint8)


def test_the_source_is_believed_only_about_operators_that_are_newer_than_the_table(tmp_path, out):
    def with_newer_operators(root):
        for code in root.operatorCodes:
            code.version = 50

    original, source = from_tensorflow(classifier, [1, 8, 8, 3]), tmp_path / "source.tflite"
    source.write_bytes(edited(original, overstate))
    litesmith.convert(source, out, optimize=False)
    assert stated(out.read_bytes()) == stated(original)
    source.write_bytes(edited(source.read_bytes(), with_newer_operators))
    litesmith.convert(source, out, optimize=False)
    assert stated(out.read_bytes()) == "99.1.0"
