"""Parses a model, but leaves the bytes of its large tensors in the file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, mapped
from litesmith.formats.onnx import schema
from litesmith.formats.wire import TENSOR_BYTES, without_large_tensors

TENSOR_PATHS = {
    "Model": {7: "Graph"},
    "Graph": {1: "Node", 5: "Tensor"},
    "Node": {5: "Attribute"},
    "Attribute": {5: "Tensor", 6: "Graph"},
    "Tensor": {4: TENSOR_BYTES, 9: TENSOR_BYTES},  # floats, and raw bytes
}


def parse(path: Path) -> Any:
    try:
        model = schema.Model.FromString(
            without_large_tensors(mapped(path).data, TENSOR_PATHS, "Model")
        )
    except DecodeError:
        raise Refusal(f"{path} is truncated, damaged, or no ONNX model", DAMAGED_HINT) from None
    require(
        model.graph.output and model.opset_import, f"{path} is truncated, or no model", DAMAGED_HINT
    )
    return model
