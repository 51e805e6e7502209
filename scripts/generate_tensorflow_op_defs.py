"""Regenerate the table of TensorFlow operator signatures from an installed TensorFlow."""

import json
import re
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session

TABLE = Path(__file__).parents[1] / "src/litesmith/formats/tensorflow/graph/op_defs.json"
NEVER_IN_INFERENCE = re.compile(
    r"^_|Dataset|TPU|Xla(?!CallModule$|Sharding$)|BoostedTrees|Collective|Summary"
)
FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s"}


def argument(arg):
    """Its name, its type or the attribute that holds it, and the attribute that counts it."""
    return [arg.name, arg.type or arg.type_attr or arg.type_list_attr, arg.number_attr]


def attribute(attr):
    """Its field in AttrValue, then its default as a serialized AttrValue, if it has one."""
    element = attr.type.removeprefix("list(").removesuffix(")")
    field = FIELDS.get(element, element) + ("*" if element != attr.type else "")
    has_default = attr.HasField("default_value")
    return [field, attr.default_value.SerializeToString().hex()] if has_default else [field]


def table_row(op):
    takes_state = any(arg.is_ref or arg.type == types_pb2.DT_RESOURCE for arg in op.input_arg)
    return [
        [argument(arg) for arg in op.input_arg],
        [argument(arg) for arg in op.output_arg],
        {attr.name: attribute(attr) for attr in op.attr},
        int(op.is_stateful),
        int(takes_state),
    ]


def registered_operators():
    buffer = pywrap_tf_session.TF_GetAllOpList()
    listed = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer))
    return sorted(listed.op, key=lambda op: op.name)


if __name__ == "__main__":
    lines = [
        f'"{op.name}":{json.dumps(table_row(op), separators=(",", ":"))}'
        for op in registered_operators()
        if not NEVER_IN_INFERENCE.search(op.name)
    ]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(lines)} operators of TensorFlow {tf.__version__}")
