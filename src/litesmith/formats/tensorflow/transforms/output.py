"""Serializes an edited graph. In binary, its large constants are streamed one at a time."""

from __future__ import annotations

from io import BytesIO
from typing import BinaryIO

from google.protobuf.message import EncodeError

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.storage.files import MAX_MESSAGE_BYTES, TENSOR_PATHS
from litesmith.formats.tensorflow.storage.schema import GraphDef
from litesmith.formats.tensorflow.transforms.editor import GraphEditor
from litesmith.formats.wire import Deferred, size_of, with_large_tensors

TOO_LARGE = "the graph exceeds protobuf's 2 GB", "keep it as a SavedModel"
# Inlining may also put a call's tensor among the attributes that a node gives to a function.
_PATHS = TENSOR_PATHS | {
    "AttrValue": {**TENSOR_PATHS["AttrValue"], 1: "List", 10: "Function"},
    "List": {9: "Function"},
    "Function": {2: "AttrEntry"},
}


def write_binary(editor: GraphEditor, file: BinaryIO) -> None:
    graph_def = GraphDef()
    graph_def.CopyFrom(editor.graph_def)
    del graph_def.node[:]
    try:
        graph_def.node.extend(editor.nodes.values())
        data: bytes = graph_def.SerializeToString(deterministic=True)
    except EncodeError:
        raise Refusal(*TOO_LARGE) from None
    pieces = with_large_tensors(data, _PATHS, "GraphDef", editor.file)
    require(size_of(pieces) <= MAX_MESSAGE_BYTES, *TOO_LARGE)
    for piece in pieces:
        file.write(piece.load().data if isinstance(piece, Deferred) else piece)


def serialize(editor: GraphEditor) -> bytes:
    file = BytesIO()
    write_binary(editor, file)
    return file.getvalue()


def write_text(editor: GraphEditor, file: BinaryIO) -> None:
    from google.protobuf import text_format

    graph_def = GraphDef.FromString(serialize(editor))
    size = graph_def.ByteSize()
    graph_def.DiscardUnknownFields()
    message = "the graph has fields that Litesmith does not know, which text would lose"
    require(graph_def.ByteSize() == size, message, "write a binary .pb file")
    file.write(text_format.MessageToString(graph_def).encode())
