"""Each form of file that we write, against the flatbuffers verifier in LiteRT's interpreter."""

import struct

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from support import litert
from support.onnx_models import model_of, numbers
from support.tflite_files import edited

import litesmith
from litesmith.formats.tflite.writing import writer

X = numbers(1, 64)
LAYER = "g (float[1,64] x) => (float[1,64] y) { a = MatMul (x, w) y = LeakyRelu (a) }"


def converted(folder, name="", **options):
    """A name of another length moves all that lies before it in the file."""
    text = LAYER.replace("{", f"{{ [dense{name}]")
    onnx.save(model_of(text, w=numbers(64, 64)), folder / "m.onnx")
    return litesmith.convert(folder / "m.onnx", folder / "m.tflite", **options).path.read_bytes()


def verify(content):
    Interpreter(model_content=bytes(content))


def remove_terminator(content, tensor):
    text = tensor._tab.Indirect(tensor._tab.Pos + tensor._tab.Offset(10))
    content[text + 4 + len(tensor.Name())] = ord("!")


def misalign_table(content, _):
    """All tables move by two bytes together, so their links stay right."""
    (root,) = struct.unpack_from("<I", content)
    content[8:8] = bytes(2)
    struct.pack_into("<I", content, 0, root + 2)


def give_vtable_an_odd_size(content, tensor):
    (distance,) = struct.unpack_from("<i", content, tensor._tab.Pos)
    content[tensor._tab.Pos - distance] += 1


@pytest.mark.parametrize("damage", [remove_terminator, misalign_table, give_vtable_an_odd_size])
def test_the_verifier_finds_damage_that_a_reader_would_overlook(tmp_path, damage):
    content = bytearray(converted(tmp_path))
    tensor = schema.Model.GetRootAs(bytes(content)).Subgraphs(0).Tensors(0)
    damage(content, tensor)
    assert schema.Model.GetRootAs(content).Subgraphs(0).Tensors(0).Name() == tensor.Name()
    with pytest.raises(ValueError, match="not a valid Flatbuffer"):
        verify(content)


@pytest.fixture(params=[False, True], ids=["inline", "by offset"])
def by_offset(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(writer, "MAX_FLATBUFFER_BYTES", 0)
    return request.param


@pytest.mark.parametrize("mode", [None, "fp16", "dynamic", "int4", "int8", "int16x8"])
def test_our_own_models(tmp_path, by_offset, mode):
    samples = [{"x": X}] if mode in ("int8", "int16x8") else None
    for name in ("", "1234"):
        content = converted(tmp_path, name, quantize=mode, calibration=samples)
        verify(content)
        assert any(each.offset for each in litert.unpacked(content).buffers) == by_offset


def add_rare_tables(root):
    """Sparsity, a variant's types, custom quantization, and an operator with 64-bit fields."""
    graph = root.subgraphs[0]
    indices = schema.Uint8VectorT([0, 1, 2])
    segments = schema.Uint16VectorT([0, 3])
    kinds = schema.SparseIndexVector
    columns = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR, 0, kinds.Uint16Vector, segments, kinds.Uint8Vector, indices
    )
    sparsity = schema.SparsityParametersT([0, 1], None, [schema.DimensionMetadataT(0, 1), columns])
    root.buffers.append(schema.BufferT(np.ones(3, np.float32).view(np.uint8)))
    sparse = schema.TensorT([1, 64], buffer=len(root.buffers) - 1, sparsity=sparsity)
    variant = schema.TensorT([], schema.TensorType.VARIANT)
    variant.variantTensors = [schema.VariantSubTypeT([3], hasRank=True)]
    custom = schema.TensorT([1], schema.TensorType.INT8)
    custom.quantization = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[3])
    custom.quantization.detailsType = schema.QuantizationDetails.CustomQuantization
    custom.quantization.details = schema.CustomQuantizationT([1, 2, 3])
    first = len(graph.tensors)
    graph.tensors += [sparse, variant, custom]
    code = schema.BuiltinOperator.STABLEHLO_IOTA
    root.operatorCodes.append(schema.OperatorCodeT(127, builtinCode=code))
    operator = schema.OperatorT(len(root.operatorCodes) - 1, [first], [first + 1, first + 2])
    operator.builtinOptions2Type = schema.BuiltinOptions2.StablehloIotaOptions
    operator.builtinOptions2 = schema.StablehloIotaOptionsT(1 << 40)
    graph.operators.append(operator)
    graph.outputs = [*graph.outputs, first + 1, first + 2]


@pytest.mark.parametrize("name", ["", "1234"])
def test_the_whole_records_of_a_source(tmp_path, name):
    source = tmp_path / "source.tflite"
    source.write_bytes(edited(converted(tmp_path, name), add_rare_tables))
    for limit in (writer.MAX_FLATBUFFER_BYTES, 0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(writer, "MAX_FLATBUFFER_BYTES", limit)
            content = litesmith.convert(source, tmp_path / "out.tflite").path.read_bytes()
        # LiteRT looks for kernels only in a file that has passed.
        with pytest.raises(ValueError, match="Didn't find op"):
            verify(content)
        graph = litert.unpacked(content).subgraphs[0]
        operator = next(each for each in graph.operators if each.builtinOptions2)
        sparse, variant, custom = (graph.tensors[i] for i in (*operator.inputs, *operator.outputs))
        assert operator.builtinOptions2.iotaDimension == 1 << 40
        assert list(sparse.sparsity.dimMetadata[1].arrayIndices.values) == [0, 1, 2]
        assert list(variant.variantTensors[0].shape) == [3]
        assert list(custom.quantization.details.custom) == [1, 2, 3]
