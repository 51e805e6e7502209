"""Parses a SavedModel, a meta graph or a GraphDef, in binary or as text."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.content import Content, decode
from litesmith.formats.files import DAMAGED_HINT, mapped
from litesmith.formats.protobuf_forms import TEXT_SUFFIXES, is_text_proto
from litesmith.formats.registry import Format
from litesmith.formats.tensorflow.storage import schema
from litesmith.formats.wire import TENSOR_BYTES, without_large_tensors

MAX_MESSAGE_BYTES = (1 << 31) - 1  # protobuf's limit
MOSTLY_WEIGHTS = 1 << 23  # bytes; a smaller file is parsed faster than it is searched for constants
TENSOR_PATHS = {
    "SavedModel": {2: "MetaGraphDef"},
    "MetaGraphDef": {2: "GraphDef"},
    "GraphDef": {1: "NodeDef", 2: "Library"},
    "Library": {1: "FunctionDef"},
    "FunctionDef": {3: "NodeDef"},
    "NodeDef": {5: "AttrEntry"},
    "AttrEntry": {2: "AttrValue"},
    "AttrValue": {8: "Tensor"},
    "Tensor": {4: TENSOR_BYTES},
}


def parse(file: Path, format: Format) -> Any:
    """Return the file's message. Large constants stay in the file."""
    data = _read(file)
    content = Content(file)
    kind = format.tensorflow_message
    is_too_damaged_to_tell = not format.matches(content)
    is_text = is_text_proto(content) or (
        is_too_damaged_to_tell and file.suffix.lower() in TEXT_SUFFIXES
    )
    try:
        message = _parse_text(file, data, kind) if is_text else _parse_binary(data, kind)
    except DecodeError:
        raise Refusal(
            f"{file} is truncated, damaged, or no TensorFlow model", DAMAGED_HINT
        ) from None
    require(_holds_nodes(message), f"{file} is truncated, or holds no nodes", DAMAGED_HINT)
    return message


def _read(file: Path) -> memoryview:
    data = mapped(file).data
    hint = "convert the SavedModel, whose variables are kept apart"
    require(len(data) <= MAX_MESSAGE_BYTES, f"{file} exceeds protobuf's 2 GB", hint)
    require(re.search(rb"\S", data), f"{file} is empty", DAMAGED_HINT)
    return data


def _parse_binary(data: memoryview, kind: str) -> Any:
    leaves_tensors = len(data) > MOSTLY_WEIGHTS
    content = without_large_tensors(data, TENSOR_PATHS, kind) if leaves_tensors else bytes(data)
    return schema.message_class(kind).FromString(content)


def _parse_text(file: Path, data: memoryview, kind: str) -> Any:
    from google.protobuf import text_format

    message = schema.message_class(kind)()
    try:
        # Only a GraphDef is declared in full.
        text_format.Parse(decode(bytes(data)), message, allow_unknown_field=kind != "GraphDef")
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise Refusal(
            f"{file} is not a valid text graph: {str(error)[:200]}", DAMAGED_HINT
        ) from None
    return message


def _holds_nodes(message: Any) -> bool:
    if isinstance(message, schema.SavedModel):
        return any(meta.graph_def.node for meta in message.meta_graphs)
    return bool(message.node if isinstance(message, schema.GraphDef) else message.graph_def.node)
