"""One-node models of ONNX Runtime's own operators, with any number of inputs."""

from typing import NamedTuple

import numpy as np
import onnx
import pytest

from support import litert
from support.onnx_models import converted, session_of

DOMAIN = "com.microsoft"


class Fed(NamedTuple):
    """An operand that is an input. `axes` has a letter for each dynamic size, or else a dot."""

    array: np.ndarray
    axes: str = ""


def case(op, *operands, domain=DOMAIN, **attributes):
    """`outputs` has a y for each result that is wanted, and a dot for each other."""
    return pytest.param(f"{domain}.{op}" if domain else op, operands, attributes, id=op)


def levels(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    random = np.random.default_rng([seed, *shape])
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def model_and_feed(op, operands, attributes, is_dynamic=False):
    attributes = dict(attributes)
    attributes.pop("tolerance", None)
    opset = attributes.pop("model_opset", 21)
    results = [f"y{i}" if c == "y" else "" for i, c in enumerate(attributes.pop("outputs", "y"))]
    names = ["" if each is None else f"x{i}" for i, each in enumerate(operands)]
    domain, _, op_type = op.rpartition(".")
    node = onnx.helper.make_node(op_type, names, results, domain=domain, **attributes)
    outputs = [onnx.ValueInfoProto(name=name) for name in results if name]
    graph = onnx.helper.make_graph([node], "graph", [], outputs)
    feed = {}
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Fed):
            feed[name] = np.asarray(operand.array)
            shape = list(feed[name].shape)
            for axis, letter in enumerate(operand.axes if is_dynamic else ""):
                shape[axis] = shape[axis] if letter == "." else letter
            element_type = onnx.helper.np_dtype_to_tensor_dtype(feed[name].dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
        elif name:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(operand), name))
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid(DOMAIN, 1)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets), feed


def check_node(op, operands, attributes, is_dynamic):
    """Integers of eight bits may differ by a level, since kernels round in different ways."""
    model, feed = model_and_feed(op, operands, attributes, is_dynamic)
    answers = session_of(model).run(None, feed)
    content = converted(model)
    for kernels in litert.KERNEL_SETS:
        results = litert.runner(content, kernels=kernels)(**feed)
        for output, expected in zip(model.graph.output, answers, strict=True):
            actual = results[output.name]
            if expected.dtype.itemsize == 1:
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                assert np.abs(actual.astype(int) - expected).max() <= 1
            else:
                litert.assert_same(actual, expected, attributes.get("tolerance", 2e-5))
