"""Running and looking into .tflite files."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

PLAIN_KERNELS = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
KERNEL_SETS = (OpResolverType.AUTO, PLAIN_KERNELS)
BUILTIN_NAMES = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


def content_of(model):
    return model if isinstance(model, bytes) else Path(model).read_bytes()


def interpreter(model, kernels=OpResolverType.AUTO):
    """The model must allocate as it is, before any resize."""
    loaded = Interpreter(model_content=content_of(model), experimental_op_resolver_type=kernels)
    loaded.allocate_tensors()
    return loaded


def runner(model, key=None, kernels=OpResolverType.AUTO):
    """A signature as a function."""
    return interpreter(model, kernels).get_signature_runner(key)


def unpacked(model):
    return schema.ModelT.InitFromPackedBuf(content_of(model))


def operators(model):
    root = unpacked(model)
    names = [BUILTIN_NAMES[code.builtinCode] for code in root.operatorCodes]
    return [names[op.opcodeIndex] for graph in root.subgraphs for op in graph.operators]


def partitions(model):
    """The number of parts of the model that XNNPACK runs."""
    return sum(op["op_name"] == "DELEGATE" for op in interpreter(model)._get_ops_details())


def assert_same(actual, expected, tolerance=1e-5):
    """Equal in type and shape; floats may differ by a share of the largest finite value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OS":
        assert actual.tolist() == expected.tolist()
        return
    assert actual.dtype == expected.dtype
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(largest))
