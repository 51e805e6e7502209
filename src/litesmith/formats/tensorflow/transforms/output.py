"""Serializes an edited graph."""

from __future__ import annotations

from google.protobuf.message import EncodeError

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.storage.files import MAX_MESSAGE_BYTES
from litesmith.formats.tensorflow.storage.schema import GraphDef
from litesmith.formats.tensorflow.transforms.editor import GraphEditor

TOO_LARGE = "the graph exceeds protobuf's 2 GB", "keep it as a SavedModel"


def serialize(editor: GraphEditor, as_text: bool) -> bytes:
    graph_def = GraphDef()
    graph_def.CopyFrom(editor.graph_def)
    del graph_def.node[:]
    try:
        graph_def.node.extend(editor.nodes.values())
        data: bytes = graph_def.SerializeToString(deterministic=True)
    except EncodeError:
        raise Refusal(*TOO_LARGE) from None
    require(len(data) <= MAX_MESSAGE_BYTES, *TOO_LARGE)
    if not as_text:
        return data
    from google.protobuf import text_format

    graph_def.DiscardUnknownFields()
    message = "the graph has fields that Litesmith does not know, which text would lose"
    require(graph_def.ByteSize() == len(data), message, "write a binary .pb file")
    return text_format.MessageToString(graph_def).encode()
