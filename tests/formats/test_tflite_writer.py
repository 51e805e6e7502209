import io

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support.litert import BUILTIN_NAMES, assert_same, runner, unpacked

from litesmith import ops
from litesmith.filesystem.appender import BATCH_BYTES
from litesmith.formats.tflite.writing.min_version import ENTRY_BYTES
from litesmith.formats.tflite.writing.packer import Packer
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Builder, Graph, Model, Quantization, Type, constant, dims
from litesmith.ir.types import FLOAT32
from litesmith.program import build_program

RANDOM = np.random.default_rng(0)


def written(build, *shape):
    graph, file = Graph(), io.BytesIO()
    with Builder(graph):
        graph.set_outputs(["y"], [build(graph.add_input("x", Type(FLOAT32, shape)))])
    write(build_program(Model({"main": graph})), file)
    return file.getvalue()


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def test_buffers_are_inline_and_aligned():
    content = written(lambda x: (x + floats(7)) * floats(3, 1) - floats(1), 3, 7)
    root = schema.Model.GetRootAs(content)
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = [root.Buffers(index) for index in range(1, root.BuffersLength())]
    assert [(b.DataAsNumpy().ctypes.data - start) % 16 for b in buffers] == [0, 0, 0, 0]
    assert [b.Offset() for b in buffers] == [0, 0, 0, 0]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 4), (4, 0), (4, 4)])
def test_long_integers_are_aligned_wherever_they_fall(is_recorded, before, after):
    packer = Packer(by_offset=False)
    packer.text("b" * before)
    if is_recorded:
        record = schema.QuantizationParametersT()
        record.scale, record.zeroPoint = [1.0, 2.0], [3, 4]
        table = packer.record(record)
    else:
        table = packer.quantization(Quantization((1.0, 2.0), (3, 4)))
    packer.text("a" * (1 + after))
    content = packer.finish(table, b"TFL3")
    zero_points = schema.QuantizationParameters.GetRootAs(content).ZeroPointAsNumpy()
    assert zero_points.tolist() == [3, 4]
    assert (zero_points.ctypes.data - np.frombuffer(content, np.uint8).ctypes.data) % 8 == 0


def test_equal_weights_are_stored_once():
    weights = floats(1000)
    content = written(lambda x: (x + weights) * weights.copy(), 1000)
    assert (
        sum(len(b.data) for b in unpacked(content).buffers if b.data is not None)
        == 4000 + ENTRY_BYTES
    )
    assert_same(runner(content)(x=weights)["y"], 2 * weights * weights)


def test_equal_weights_are_found_while_others_are_still_being_written():
    first, second = floats(BATCH_BYTES // 4), floats(BATCH_BYTES // 4)
    content = written(lambda x: ((x + first) * second - first.copy()) * second.copy(), len(first))
    assert len(content) < 3 * BATCH_BYTES
    assert_same(runner(content)(x=first)["y"], (2 * first * second - first) * second)


def test_transposed_weights_are_laid_out_by_rows():
    weights, x = floats(3, 13, 300), floats(300, 3, 13)
    content = written(lambda x: x + ops.move_axis(constant(weights), -1, 0), *x.shape)
    assert_same(runner(content)(x=x)["y"], x + np.moveaxis(weights, -1, 0))


def test_dynamic_sizes_are_as_small_as_the_model_allows():
    def convolve(x):
        return ops.Conv((1, 1), (1, 1), "valid").without_bias(x, constant(floats(2, 3, 3, 1)))

    content = written(convolve, dims.fresh(), dims.fresh(), dims.fresh(), 1)
    tensor = unpacked(content).subgraphs[0].tensors[0]
    assert (list(tensor.shape), list(tensor.shapeSignature)) == ([1, 3, 3, 1], [-1, -1, -1, 1])
    assert runner(content)(x=floats(2, 5, 6, 1))["y"].shape == (2, 3, 4, 2)


@pytest.mark.parametrize(
    ("build", "shape", "expected"),
    [
        (lambda x: ops.broadcast_to(x, [2, 3]), (3,), ("BROADCAST_TO", 2)),
        (lambda x: ops.move_axis(x, 0, -1), (2,) * 4, ("TRANSPOSE", 1)),
        (lambda x: ops.move_axis(x, 0, -1), (2,) * 6, ("TRANSPOSE", 6)),
        (
            lambda x: ops.FullyConnected()(x, floats(2, 3), floats(2)),
            (4, 3),
            ("FULLY_CONNECTED", 1),
        ),
        (
            lambda x: ops.FullyConnected()(x, floats(2, 3), floats(2)),
            (1, 4, 3),
            ("FULLY_CONNECTED", 5),
        ),
        (lambda x: ops.cast(x, np.dtype("int8")), (2,), ("CAST", 3)),
    ],
)
def test_operator_versions(build, shape, expected):
    (code,) = unpacked(written(build, *shape)).operatorCodes
    assert (BUILTIN_NAMES[code.builtinCode], code.version) == expected
    assert code.deprecatedBuiltinCode == min(code.builtinCode, 127)
