"""Building ONNX models, and comparing their conversion with ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import litesmith
from litesmith.runtimes.onnxruntime import exact_settings
from support import litert


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def model_of(text, opset=20, **constants):
    """From a graph in ONNX's own text form, and its initializers."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>{text}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()
    )
    return model


def one_node(
    op, shape, /, *constants, outputs=1, opset=20, element_type=onnx.TensorProto.FLOAT, **attributes
):
    """Its first operand is the input x. A size that is text is dynamic; None omits an operand."""
    names = ["" if each is None else f"c{index}" for index, each in enumerate(constants)]
    results = [f"y{index}" for index in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, ["x", *names], results, **attributes)],
        "graph",
        [onnx.helper.make_tensor_value_info("x", element_type, shape)],
        [onnx.ValueInfoProto(name=name) for name in results],
        [
            onnx.numpy_helper.from_array(np.asarray(c), n)
            for n, c in zip(names, constants, strict=True)
            if n
        ],
    )
    return onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)]
    )


def session_of(model, log_level=3):
    options = exact_settings({node.op_type for node in model.graph.node})
    options.log_severity_level = log_level
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def converted(model, **options):
    """The bytes of the .tflite file."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.onnx")
        onnx.save(model, source)
        return litesmith.convert(source, Path(folder, "out.tflite"), **options).path.read_bytes()


def check(model, *feeds, tolerance=2e-5, **options):
    """The converted model's operators, after comparing its answers."""
    session = session_of(model)
    content = converted(model, **options)
    for kernels in litert.KERNEL_SETS:
        run = litert.runner(content, kernels=kernels)
        for feed in feeds:
            actual = run(**feed)
            for output, expected in zip(
                session.get_outputs(), session.run(None, feed), strict=True
            ):
                litert.assert_same(actual[output.name], expected, tolerance)
    return litert.operators(content)
