"""Tells ONNX's and TensorFlow's protocol buffers apart by their first fields, without a schema."""

from __future__ import annotations

import re

from litesmith.formats.content import Content
from litesmith.formats.wire import Fields, inner_fields

TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".txt")
# How each message starts as text. A GraphDef's `version` alone would match many YAML files too.
_GRAPH_DEF_TEXT = r"(version\s*:\s*\d+\s*)?(node|library|versions|debug_info)[\s:]*[{<\[]"
_META_GRAPH_TEXT = r"(meta_info_def|graph_def)[\s:]*[{<]"
_SAVED_MODEL_TEXT = r"saved_model_schema_version\s*:|meta_graphs[\s:]*[{<\[]"


def is_onnx(content: Content) -> bool:
    """A ModelProto has an ir_version (1) or opsets (8), and a graph (7).

    The graph has nodes (1) with outputs (2), or else outputs (12) of its own.
    """
    model = content.fields
    graph = inner_fields(model, 7)
    ir_version = model.get(1)
    has_version = (isinstance(ir_version, int) and ir_version < 100) or 8 in model
    return has_version and (2 in inner_fields(graph, 1) or 12 in graph)


def is_graph_def(content: Content) -> bool:
    return _has_nodes(content.fields) or _text_starts_with(_GRAPH_DEF_TEXT, content)


def is_meta_graph(content: Content) -> bool:
    """A MetaGraphDef has a GraphDef (2)."""
    graph_def = inner_fields(content.fields, 2)
    return _has_nodes(graph_def) or _text_starts_with(_META_GRAPH_TEXT, content)


def is_saved_model(content: Content) -> bool:
    """A SavedModel has MetaGraphDefs (2)."""
    graph_def = inner_fields(inner_fields(content.fields, 2), 2)
    return _has_nodes(graph_def) or _text_starts_with(_SAVED_MODEL_TEXT, content)


def is_text_proto(content: Content) -> bool:
    starts = (_GRAPH_DEF_TEXT, _META_GRAPH_TEXT, _SAVED_MODEL_TEXT)
    return any(_text_starts_with(start, content) for start in starts)


def _has_nodes(graph_def: Fields) -> bool:
    """A GraphDef has nodes (1), each with a name (1) and an operator (2)."""
    node = inner_fields(graph_def, 1)
    operator = node.get(2)
    is_word = isinstance(operator, memoryview) and re.fullmatch(rb"[!-~]+", operator[:256])
    return 1 in node and bool(is_word)


def _text_starts_with(pattern: str, content: Content) -> bool:
    return bool(re.match(pattern, content.uncommented_text))
