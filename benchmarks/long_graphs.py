"""Models with any number of operators, in the forms that tend to make a compiler quadratic.

They are written field by field, since TensorFlow itself would take minutes to save them.
"""

from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import processes
from litesmith.formats.onnx import schema as onnx
from litesmith.formats.tensorflow.storage import schema
from litesmith.formats.tensorflow.storage.tensors import dtype_number, write_shape, write_tensor

WIDTH = 8
FLOAT = dtype_number(np.dtype(np.float32))
STEPS = ("Mul", "Tanh", "Add", "Sin")  # no rule merges neighbours, so each stays an operator
PER_FUNCTION = 4


def _numbers(seed: int) -> np.ndarray:
    return np.linspace(1, 2, WIDTH, dtype=np.float32) + np.float32(seed / 2**18)


def _node(nodes, name: str, op: str, *inputs: str):
    node = nodes.add(name=name, op=op, input=inputs)
    node.attr["T" if inputs else "dtype"].type = FLOAT
    return node


def _input(nodes, name: str) -> str:
    write_shape(_node(nodes, name, "Placeholder").attr["shape"].shape, [1, WIDTH])
    return name


def _steps(nodes, x: str, first: int, count: int, in_function: bool = False) -> str:
    for index, op in enumerate(islice(cycle(STEPS), count), first):
        operands = [x]
        if op in ("Mul", "Add"):
            write_tensor(_node(nodes, f"c{index}", "Const").attr["value"].tensor, _numbers(index))
            operands.append(f"c{index}" + ":output:0" * in_function)
        x = _node(nodes, f"n{index}", op, *operands).name
        x += f":{'yz'[len(operands) - 1]}:0" * in_function
    return x


def _call(nodes, name: str, function: str, x: str) -> str:
    node = nodes.add(name=name, op="PartitionedCall", input=[x])
    node.attr["f"].func.name = function
    for side in ("Tin", "Tout"):
        node.attr[side].list.type.append(FLOAT)
    return name


def _function(graph, number: int, callee: str = "") -> str:
    function = graph.library.function.add()
    function.signature.name = f"f{number}"
    function.signature.input_arg.add(name="x", type=FLOAT)
    function.signature.output_arg.add(name="y", type=FLOAT)
    x = _call(function.node_def, "call", callee, "x") + ":output:0" if callee else "x"
    function.ret["y"] = _steps(function.node_def, x, number * PER_FUNCTION, PER_FUNCTION, True)
    return function.signature.name


def _save(message, path: Path) -> Path:
    path.write_bytes(message.SerializeToString())
    return path


def chain(count: int, folder: Path) -> Path:
    graph = schema.GraphDef()
    _node(graph.node, "y", "Identity", _steps(graph.node, _input(graph.node, "x"), 0, count))
    return _save(graph, folder / "chain.pb")


def wide(count: int, folder: Path) -> Path:
    """Branches from one input into one concatenation. Each ends in a step that is removed."""
    graph = schema.GraphDef()
    x, branches = _input(graph.node, "x"), []
    write_tensor(_node(graph.node, "one", "Const").attr["value"].tensor, np.ones((), np.float32))
    for first in range(0, count, 4):
        end = _steps(graph.node, x, first, 3)
        branches.append(_node(graph.node, f"same{first}", "Mul", end, "one").name)
    axis = _node(graph.node, "axis", "Const")
    write_tensor(axis.attr["value"].tensor, np.zeros((), np.int32))
    axis.attr["dtype"].type = axis.attr["value"].tensor.dtype
    _node(graph.node, "y", "ConcatV2", *branches, "axis").attr["N"].i = len(branches)
    return _save(graph, folder / "wide.pb")


def many_outputs(count: int, folder: Path) -> Path:
    graph = schema.GraphDef()
    for first in range(0, count, 4):
        _steps(graph.node, _input(graph.node, f"x{first}"), first, 4)
    return _save(graph, folder / "many_outputs.pb")


def nested_calls(count: int, folder: Path) -> Path:
    graph, callee = schema.GraphDef(), ""
    for number in range(count // PER_FUNCTION):
        callee = _function(graph, number, callee)
    _call(graph.node, "y", callee, _input(graph.node, "x"))
    return _save(graph, folder / "nested_calls.pb")


def many_signatures(count: int, folder: Path) -> Path:
    model = schema.SavedModel(saved_model_schema_version=1)
    meta = model.meta_graphs.add()
    meta.meta_info_def.tags.append("serve")
    for number in range(count // PER_FUNCTION):
        nodes, function = meta.graph_def.node, _function(meta.graph_def, number)
        signature = meta.signature_def[f"s{number}" if number else "serving_default"]
        signature.inputs["x"].name = x = _input(nodes, f"x{number}")
        signature.outputs["y"].name = _call(nodes, f"y{number}", function, x)
    (folder / "many_signatures").mkdir()
    return _save(model, folder / "many_signatures" / "saved_model.pb").parent


def _onnx_steps(nodes, x: str, first: int, count: int) -> str:
    for index, op in enumerate(islice(cycle(STEPS), count), first):
        operands = [x]
        if op in ("Mul", "Add"):
            value = nodes.add(op_type="Constant", output=[f"c{index}"]).attribute.add(name="value")
            value.type = 4  # a tensor
            value.t.MergeFrom(type(value.t)(dims=[WIDTH], data_type=1, float_data=_numbers(index)))
            operands.append(f"c{index}")
        x = nodes.add(op_type=op, input=operands, output=[f"n{index}"]).output[0]
    return x


def _onnx_model():
    model = onnx.Model(ir_version=10)
    model.opset_import.add(version=20)
    tensor = model.graph.input.add(name="x").type.tensor_type
    tensor.elem_type = 1
    tensor.shape.dim.add(dim_param="batch")
    tensor.shape.dim.add(dim_value=WIDTH)
    return model


def onnx_chain(count: int, folder: Path) -> Path:
    model = _onnx_model()
    model.graph.output.add(name=_onnx_steps(model.graph.node, "x", 0, count))
    return _save(model, folder / "chain.onnx")


def onnx_nested_calls(count: int, folder: Path) -> Path:
    model, callee = _onnx_model(), ""
    for first in range(0, count, PER_FUNCTION):
        function, x = model.functions.add(name=f"f{first}", domain="own", input=["x"]), "x"
        if callee:
            x = function.node.add(op_type=callee, domain="own", input=[x], output=["y"]).output[0]
        function.output.append(_onnx_steps(function.node, x, first, PER_FUNCTION))
        callee = function.name
    model.graph.node.add(op_type=callee, domain="own", input=["x"], output=["y"])
    model.graph.output.add(name="y")
    return _save(model, folder / "nested_calls.onnx")


def tflite_chain(count: int, folder: Path) -> Path:
    path = folder / f"chain_{count}.tflite"
    processes.litesmith(chain(count, folder), path)
    return path


FORMS = (
    chain,
    wide,
    many_outputs,
    nested_calls,
    many_signatures,
    onnx_chain,
    onnx_nested_calls,
    tflite_chain,
)
