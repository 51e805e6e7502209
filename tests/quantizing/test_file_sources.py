"""Calibrating .tflite sources whose operators are usually passed through."""

import flatbuffers
import onnx
from support import litert
from support.onnx_models import model_of, numbers

import litesmith

SAMPLES = {"x": numbers(12, 64)}
NETWORK = """g (float[1, 64] x) => (float[1, 32] y) {
    a = MatMul(x, first)
    b = Relu(a)
    y = MatMul(b, second)
}"""


def converted(folder, text, **options):
    model = model_of(text, first=numbers(64, 64), second=numbers(64, 32))
    onnx.save(model, folder / "model.onnx")
    return litesmith.convert(folder / "model.onnx", folder / "in.tflite", **options).path


def test_hybrid_layers_become_integer_layers(tmp_path, out):
    source = converted(tmp_path, NETWORK, quantize="dynamic")
    result = litesmith.convert(source, out, quantize="int8", calibration=SAMPLES, verify=True)
    assert litert.operators(out) == ["QUANTIZE", "FULLY_CONNECTED", "FULLY_CONNECTED", "DEQUANTIZE"]
    assert 0 < result.verification.error < 0.03


def test_a_hybrid_layer_that_is_left_out_keeps_its_int8_weights(tmp_path, out):
    source = converted(tmp_path, NETWORK, quantize="dynamic")
    modes = {"y": "dynamic"}
    result = litesmith.convert(source, out, quantize="int8", calibration=SAMPLES, layer_modes=modes)
    assert litert.operators(out) == ["QUANTIZE", "FULLY_CONNECTED", "DEQUANTIZE", "FULLY_CONNECTED"]
    assert result.size < 1.2 * source.stat().st_size


def test_a_shape_that_the_file_declares_wrongly_is_not_relied_on(tmp_path, out):
    source = converted(tmp_path, "g (float[1, 64] x) => (float[1, 64] y) { y = Tanh(x) }")
    root = litert.unpacked(source)
    graph = root.subgraphs[0]
    graph.tensors[graph.outputs[0]].shape = [5]
    # The reader has no record of this operator, and so cannot work its shape out.
    code = root.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = litert.schema.BuiltinOperator.ZEROS_LIKE
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    source.write_bytes(builder.Output())
    result = litesmith.convert(source, out, quantize="int8", calibration=SAMPLES)
    assert result.quantization.error == 0
