"""Cases for ONNX's lowerings. The coverage test reads each test module's list of them, `GRAPHS`."""

from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support import litert
from support.onnx_models import check, converted, model_of


class Graph(NamedTuple):
    """Nodes in ONNX's text form. They read the input x, and each y0, y1, ... is an output."""

    nodes: str
    x: np.ndarray
    constants: dict
    opset: int
    by_reference: bool  # the oracle is onnx.reference, since ONNX Runtime may lack the operator

    def model(self, is_dynamic=False):
        model = model_of(f"g () => () {{ {self.nodes} }}", self.opset, **self.constants)
        shape = ["n", *self.x.shape[1:]] if is_dynamic else self.x.shape
        element_type = onnx.helper.np_dtype_to_tensor_dtype(self.x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info("x", element_type, shape))
        results = [name for node in model.graph.node for name in node.output]
        model.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in results if name.startswith("y")
        )
        return model

    def label(self):
        return f"{self.model().graph.node[-1].op_type}-{self.x.dtype}"


def graph(nodes, x, opset=20, by_reference=False, **constants):
    return Graph(nodes, x, constants, opset, by_reference)


def check_graph(case, is_dynamic):
    """Compare the converted graph's answers with its oracle's."""
    if case.opset > onnx.defs.onnx_opset_version():
        pytest.skip("this onnx package lacks the opset")
    model = case.model(is_dynamic)
    if not case.by_reference:
        check(model, {"x": case.x})
        return
    answers = ReferenceEvaluator(model).run(None, {"x": case.x})
    content = converted(model)
    for kernels in litert.KERNEL_SETS:
        actual = litert.runner(content, kernels=kernels)(x=case.x)
        for output, expected in zip(model.graph.output, answers, strict=True):
            litert.assert_same(actual[output.name], expected, 2e-5)
