"""The formats that can be read. Each is recognised by content, without importing its reader.

Whatever differs between formats is a field of `Format`, so that no other module has to ask which
format it has. A new format is a package with a reader, and one record in `FORMATS`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.content import Content
from litesmith.formats.files import DAMAGED_HINT, check_readable
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.jax.artifact import holds_module
from litesmith.formats.keras_forms import is_keras, keras_parts
from litesmith.formats.parts import onnx_model_of, onnx_parts, tensorflow_parts
from litesmith.formats.protobuf_forms import (
    TEXT_SUFFIXES,
    is_graph_def,
    is_meta_graph,
    is_onnx,
    is_saved_model,
)

if TYPE_CHECKING:
    from litesmith.ir import Model
    from litesmith.options import Options


class Format(NamedTuple):
    name: str  # as it stands in a sentence: "an ONNX model"
    label: str  # as it stands in a list of formats: "ONNX"

    # How it is recognised.
    matches: Callable[[Content], bool]
    suffixes: tuple[str, ...] = ()  # they decide only for a file that is too damaged to match
    has_common_suffixes: bool = False  # many files that are no models end in them too
    is_checkpoint: bool = False  # in a folder, it is preferred to the other models beside it
    is_last_resort: bool = False  # in a folder, one model of any other format is preferred to it
    is_live: Callable[[Any], bool] = lambda _: False  # for a model that is given as an object
    parts: Callable[[Content], list[Path]] = lambda _: []  # the model's other files

    # How it is read. Modules are given by name, and imported on first use.
    reader: str = ""  # has `read(path, options)`
    exporter: str = ""  # has `exported(model, options)`, which yields the file to read
    exports_files: bool = False  # files go through the exporter too, and not only live models
    tensorflow_message: str = ""  # the protocol buffer, for a format that `transform` takes
    # Which of the options that only some formats have it takes.
    takes: tuple[
        Literal["signatures", "tags", "channels_last", "example_inputs", "lengths"], ...
    ] = ()

    # What runs the source to give the reference answers for --verify.
    framework: str = ""  # the name of both a module in runtimes/ and the package that it needs
    runs_in_litert: bool = False

    def read(self, path: Path, options: Options) -> Model:
        assert self.reader, f"{self.name} is exported before it is read"
        self.check_options(options)
        model: Model = import_module(self.reader).read(path, options)
        return model

    def check_options(self, options: Options) -> None:
        """Refuse the options that mean nothing for this format."""
        if options.channels_last and "channels_last" not in self.takes:
            formats = [format for format in FORMATS if "channels_last" in format.takes]
            raise Refusal(f"--channels-last is for {labels_of(formats)} models")
        if (options.context or options.prefill) and "lengths" not in self.takes:
            raise Refusal("--context and --prefill are for language models", "leave them out")
        if "signatures" not in self.takes:
            named = set(options.signatures) - {DEFAULT_SIGNATURE}
            hint = "leave those flags out; to choose a part, use --inputs and --outputs"
            require(not (named or options.tags), f"{self.name} has no signatures or tags", hint)
        if "tags" not in self.takes:
            require(not options.tags, f"{self.name} has no tags", "leave out --tags")


def _is_tflite(content: Content) -> bool:
    return content.head[4:8] == b"TFL3"


def _is_torch_object(model: Any) -> bool:
    """A module or an exported program. Asking `isinstance` would import torch."""
    return any(
        each.__module__.startswith("torch.") and each.__name__ in ("Module", "ExportedProgram")
        for each in type(model).__mro__
    )


def _is_jax_object(model: Any) -> bool:
    """A function, or what `jax.export` made of one. Any function may be written in JAX."""
    modules = {each.__module__.partition(".")[0] for each in type(model).__mro__}
    if "jax" not in sys.modules or "tensorflow" in modules or isinstance(model, type):
        return False
    return callable(model) or ("jax" in modules and type(model).__name__ == "Exported")


def _is_in_a_repository(path: Path) -> bool:
    starts = ("chat_template", "generation_config", "special_tokens", "tokenizer")
    return ".safetensors" in path.name or path.name.startswith(starts)


TFLITE = Format(
    name="a .tflite model",
    label=".tflite",
    matches=_is_tflite,
    suffixes=(".tflite", ".lite"),
    reader="litesmith.formats.tflite.reader",
    takes=("signatures",),
    runs_in_litert=True,
)
LITERTLM = Format(
    name="a .litertlm file",
    label=".litertlm",
    matches=lambda content: content.head[:8] == b"LITERTLM",
    suffixes=(".litertlm",),
    exporter="litesmith.formats.litertlm.exporter",
    exports_files=True,
)
KERAS = Format(
    name="a Keras model",
    label="Keras",
    matches=is_keras,
    parts=keras_parts,
    suffixes=(".keras", ".h5", ".hdf5"),
    is_live=lambda model: hasattr(model, "trainable_weights"),
    reader="litesmith.formats.keras.reader",
    exporter="litesmith.formats.keras.exporter",
    exports_files=True,
    framework="keras",
)
ONNX = Format(
    name="an ONNX model",
    label="ONNX",
    matches=is_onnx,
    suffixes=(".onnx",),
    parts=onnx_parts,
    reader="litesmith.formats.onnx.reader",
    takes=("channels_last",),
    framework="onnxruntime",
)
PYTORCH = Format(
    name="a PyTorch program",
    label=".pt2",
    matches=lambda content: content.has_member(
        "/archive_format", "serialized_exported_program.json"
    ),
    suffixes=(".pt2",),
    is_live=_is_torch_object,
    reader="litesmith.formats.pytorch.reader",
    exporter="litesmith.formats.pytorch.exporter",
    takes=("channels_last", "example_inputs"),
    framework="torch",
)
JAX = Format(
    name="a JAX model",
    label="StableHLO",
    matches=holds_module,
    suffixes=(".mlir", ".mlirbc", ".stablehlo"),
    is_live=_is_jax_object,
    reader="litesmith.formats.jax.reader",
    exporter="litesmith.formats.jax.exporter",
    takes=("channels_last", "example_inputs"),
    framework="jax",
)
HUGGING_FACE = Format(
    name="a Hugging Face model",
    label="Hugging Face",
    matches=lambda content: bool(re.match(r'\s*\{.*"model_type"\s*:', content.text, re.DOTALL)),
    is_last_resort=True,
    parts=lambda content: [
        path for path in content.path.parent.iterdir() if _is_in_a_repository(path)
    ],
    reader="litesmith.formats.huggingface.reader",
    takes=("signatures", "lengths"),
)
SAVED_MODEL = Format(
    name="a SavedModel",
    label="SavedModel",
    matches=is_saved_model,
    parts=tensorflow_parts,
    reader="litesmith.formats.tensorflow.reader",
    tensorflow_message="SavedModel",
    takes=("signatures", "tags"),
    framework="tensorflow",
)
META_GRAPH = Format(
    name="a TensorFlow meta graph",
    label="checkpoint",
    matches=is_meta_graph,
    suffixes=(".meta",),
    has_common_suffixes=True,
    is_checkpoint=True,
    parts=tensorflow_parts,
    reader="litesmith.formats.tensorflow.reader",
    tensorflow_message="MetaGraphDef",
    takes=("signatures", "tags"),
    framework="tensorflow",
)
GRAPH_DEF = Format(
    name="a GraphDef",
    label="GraphDef",
    matches=is_graph_def,
    suffixes=(".pb", *TEXT_SUFFIXES),
    has_common_suffixes=True,
    reader="litesmith.formats.tensorflow.reader",
    tensorflow_message="GraphDef",
    framework="tensorflow",
)
# The first match counts, so the formats with the surest tests come first.
FORMATS = (
    TFLITE,
    LITERTLM,
    KERAS,
    PYTORCH,
    JAX,
    ONNX,
    SAVED_MODEL,
    META_GRAPH,
    GRAPH_DEF,
    HUGGING_FACE,
)


def labels_of(formats: Iterable[Format]) -> str:
    """Return a list for a sentence, such as "Keras, ONNX or GraphDef"."""
    *others, last = [format.label for format in formats]
    return f"{', '.join(others)} or {last}" if others else last


def any_known_file() -> str:
    return f"a {labels_of(FORMATS)} file"


def live_format(model: Any) -> Format | None:
    """Return the format of a model that is given as an object, and None for a path."""
    return next((format for format in FORMATS if format.is_live(model)), None)


def is_live(model: Any) -> bool:
    return live_format(model) is not None


def format_by_content(content: Content) -> Format | None:
    return next((format for format in FORMATS if format.matches(content)), None)


def format_by_suffix(file: Path) -> Format | None:
    return next((format for format in FORMATS if file.suffix.lower() in format.suffixes), None)


def format_of(file: Path) -> Format:
    """Return the format of a file. A file of any other kind is refused, with what it is."""
    check_readable(file)
    content = Content(file)
    if format := format_by_content(content):
        return format
    from litesmith.formats.unreadable import kind_of

    if kind := kind_of(content):
        raise kind.refusal(file)
    if format := format_by_suffix(file):
        return format  # its reader can say best what is wrong
    if model := onnx_model_of(file):
        raise Refusal(f"{file} is the external data of an ONNX model", f"give {model}")
    hint = f"give {any_known_file()}, or {DAMAGED_HINT}"
    raise Refusal(f"{file} is in no format that Litesmith knows, or is truncated or damaged", hint)
