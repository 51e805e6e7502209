"""The formats that can be read. Each is recognised by content, without importing its reader."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.content import Content
from litesmith.formats.files import AGAIN, check_readable
from litesmith.formats.unreadable import kind_of
from litesmith.formats.wire import Fields, inner_fields

if TYPE_CHECKING:
    from litesmith.ir import Model
    from litesmith.options import Options

TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".txt")
# How each message starts as text. A GraphDef's `version` alone would match many YAML files too.
_GRAPH_DEF_TEXT = r"(version\s*:\s*\d+\s*)?(node|library|versions|debug_info)[\s:]*[{<\[]"
_META_GRAPH_TEXT = r"(meta_info_def|graph_def)[\s:]*[{<]"
_SAVED_MODEL_TEXT = r"saved_model_schema_version\s*:|meta_graphs[\s:]*[{<\[]"


class Format(NamedTuple):
    name: str  # as it stands in a sentence
    matches: Callable[[Content], bool]
    package: str | None  # under formats/, with a module `reader`
    suffixes: tuple[str, ...]  # they decide only for a file whose content is too damaged to tell

    def read(self, path: Path, options: Options) -> Model:
        assert self.package, f"{self.name} is exported before it is read"
        reader = import_module(f"litesmith.formats.{self.package}.reader")
        model: Model = reader.read(path, options)
        return model


def _is_tflite(content: Content) -> bool:
    return content.head[4:8] == b"TFL3"


def _is_keras(content: Content) -> bool:
    members = set(content.zip_members or ())
    if {"config.json", "metadata.json"} <= members:
        return not members.isdisjoint(["model.weights.h5", "model.weights.npz"])
    # A file of weights alone may have a group named top_level_model_weights.
    return content.has_hdf5_name(rb"model_(config\0|weights(?<!_model_weights))")


def _is_onnx(content: Content) -> bool:
    """A ModelProto has an ir_version (1) or opsets (8), and a graph (7).

    The graph has nodes (1) with outputs (2), or else outputs (12) of its own.
    """
    model = content.fields
    graph = inner_fields(model, 7)
    ir_version = model.get(1)
    has_version = (isinstance(ir_version, int) and ir_version < 100) or 8 in model
    return has_version and (2 in inner_fields(graph, 1) or 12 in graph)


def _has_nodes(graph_def: Fields) -> bool:
    """A GraphDef has nodes (1), each with a name (1) and an operator (2)."""
    node = inner_fields(graph_def, 1)
    operator = node.get(2)
    is_word = isinstance(operator, memoryview) and re.fullmatch(rb"[!-~]+", operator[:256])
    return 1 in node and bool(is_word)


def _is_graph_def(content: Content) -> bool:
    return _has_nodes(content.fields) or _text_starts_with(_GRAPH_DEF_TEXT, content)


def _is_meta_graph(content: Content) -> bool:
    """A MetaGraphDef has a GraphDef (2)."""
    graph_def = inner_fields(content.fields, 2)
    return _has_nodes(graph_def) or _text_starts_with(_META_GRAPH_TEXT, content)


def _is_saved_model(content: Content) -> bool:
    """A SavedModel has MetaGraphDefs (2)."""
    graph_def = inner_fields(inner_fields(content.fields, 2), 2)
    return _has_nodes(graph_def) or _text_starts_with(_SAVED_MODEL_TEXT, content)


def is_text_proto(content: Content) -> bool:
    starts = (_GRAPH_DEF_TEXT, _META_GRAPH_TEXT, _SAVED_MODEL_TEXT)
    return any(_text_starts_with(start, content) for start in starts)


def _text_starts_with(pattern: str, content: Content) -> bool:
    return bool(re.match(pattern, content.uncommented_text))


TFLITE = Format("a .tflite model", _is_tflite, "tflite", (".tflite", ".lite"))
KERAS = Format("a Keras model", _is_keras, None, (".keras", ".h5", ".hdf5"))
ONNX = Format("an ONNX model", _is_onnx, "onnx", (".onnx",))
SAVED_MODEL = Format("a SavedModel", _is_saved_model, "tensorflow", ())
META_GRAPH = Format("a TensorFlow meta graph", _is_meta_graph, "tensorflow", (".meta",))
GRAPH_DEF = Format("a GraphDef", _is_graph_def, "tensorflow", (".pb", *TEXT_SUFFIXES))
FORMATS = (TFLITE, KERAS, ONNX, SAVED_MODEL, META_GRAPH, GRAPH_DEF)


def format_by_content(content: Content) -> Format | None:
    return next((format for format in FORMATS if format.matches(content)), None)


def format_by_suffix(file: Path) -> Format | None:
    return next((format for format in FORMATS if file.suffix.lower() in format.suffixes), None)


def format_of(file: Path) -> Format:
    """Refuses a file of any other kind, and says what it is."""
    check_readable(file)
    content = Content(file)
    if format := format_by_content(content):
        return format
    if kind := kind_of(content):
        raise kind.refusal(file)
    if format := format_by_suffix(file):
        return format  # its reader can say best what is wrong
    hint = f"give a SavedModel, GraphDef, checkpoint, Keras, ONNX or .tflite file, or {AGAIN}"
    raise Refusal(f"{file} is in no format that Litesmith knows, or is truncated or damaged", hint)
