"""Files and folders that users bring but no reader takes: what each is, and what to do with it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.content import Content
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras_forms import SHARD_INDEX_SUFFIX, is_configuration

# torch.save pickled this number first, before it wrote zip archives.
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_MAX_SAFETENSORS_HEADER = 100_000_000  # bytes; the format's own limit
_TAR_BLOCK = 512
_SORTED_TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")  # ends a checkpoint's index

# How each kind of text starts.
_ONNX_JSON = (
    r'\{\s*"(ir_?[vV]ersion"|opset_?[iI]mport"|graph"\s*:\s*\{\s*"(node|initializer|input)")'
)
_ONNX_TEXTPROTO = r"ir_version\s*:\s*\d+\s+(producer_\w+|domain|model_version|doc_string|graph)\b"
_ONNX_SYNTAX = r"<\s*ir_version\s*:"
_GRAPH_DEF_JSON = r'\{\s*"node"\s*:\s*\[\s*\{\s*"(name|op|attr)"'
_TFLITE_JSON = r'\{\s*"?version"?\s*:\s*3\s*,\s*"?(operator_codes|subgraphs)\b'
_SHARD_INDEX_JSON = r'\{\s*("metadata"\s*:\s*\{[^{}]*\}\s*,\s*)?"weight_map"\s*:'

_TORCH_EXPORT = 'torch.export.save(torch.export.export(model.eval(), (example,)), "model.pt2")'
_FROM_WEIGHTS = f"load it into its model in PyTorch, and export that: {_TORCH_EXPORT}"
_GIVE_CHECKPOINTS_GRAPH = "give its SavedModel, or the .meta file that was saved with it"
# With a newer ydf, tensorflowjs fails on import: the two need different versions of protobuf.
_INSTALL_TFJS = 'in a new environment, pip install tensorflowjs tfjs-graph-converter "ydf<0.13"'


class Kind(NamedTuple):
    """A kind of file that is recognised only to tell the user what to do with it."""

    name: str  # as it stands in a sentence
    matches: Callable[[Content], bool]
    hint: str  # the path replaces {shell} in a command, and {python} in code

    def refusal(self, path: Path) -> Refusal:
        return Refusal(f"{path} is {self.name}", _with_path(self.hint, path))


def _with_path(hint: str, path: Path) -> str:
    import shlex

    return hint.format(shell=shlex.quote(str(path)), python=repr(str(path)))


def _starts_with(*magics: bytes) -> Callable[[Content], bool]:
    return lambda content: content.head.startswith(magics)


def _text_starts_with(pattern: str) -> Callable[[Content], bool]:
    return lambda content: bool(re.match(pattern, content.uncommented_text))


def _is_binary_named(ending: str) -> Callable[[Content], bool]:
    """Raw weights have no header, so only the name of their file tells what they are."""
    return lambda content: bool(re.search(ending, content.path.name.lower())) and content.is_binary


def _save_as_binary_onnx(form: str) -> str:
    return f'save it in binary: onnx.save(onnx.load({{python}}, format="{form}"), "model.onnx")'


def _is_pytorch(content: Content) -> bool:
    is_legacy = content.head.startswith(b"\x80") and _TORCH_MAGIC in content.head[:32]
    return is_legacy or content.has_member("/data.pkl")


def _is_pickle(content: Content) -> bool:
    return bool(re.match(rb"\x80[\x02-\x05]", content.head)) and content.data[-1:] == b"."


def _is_safetensors(content: Content) -> bool:
    """A safetensors file starts with the length of a header, and that header in JSON."""
    length = int.from_bytes(content.head[:8], "little")
    return length <= _MAX_SAFETENSORS_HEADER and content.head[8:10] == b'{"'


def _is_truncated_safetensors(content: Content) -> bool:
    if not _is_safetensors(content):
        return False
    start = 8 + int.from_bytes(content.head[:8], "little")
    offsets = rb'"data_offsets":\s*\[\s*\d+,\s*(\d{1,20})'
    end_offsets = re.findall(offsets, memoryview(content.data)[:start])
    return start + max(map(int, end_offsets), default=0) > len(content.data)


def _is_tfjs(content: Content) -> bool:
    is_json = content.text.lstrip().startswith("{")
    return is_json and bool(re.search(r'"(modelTopology|weightsManifest)"\s*:', content.text))


def _is_tfjs_graph(content: Content) -> bool:
    return _is_tfjs(content) and bool(re.search(r'"graph-model"|"node"\s*:\s*\[', content.text))


def _is_numpy(content: Content) -> bool:
    members = content.zip_members
    is_npz = bool(members) and all(name.endswith(".npy") for name in members or ())
    return is_npz or content.head.startswith(b"\x93NUMPY")


def _is_gzip(content: Content) -> bool:
    return content.head.startswith(b"\x1f\x8b\x08")


def _is_tar(content: Content) -> bool:
    import zlib

    block = content.head
    if _is_gzip(content):
        try:
            block = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(block, _TAR_BLOCK)
        except zlib.error:
            return False
    return block[257:262] == b"ustar"


def _decompress(program: str) -> str:
    return f"decompress it, and give the result: {program} -dc < {{shell}} > decompressed"


# The first match counts, so a kind comes before the container that it uses.
KINDS = (
    Kind(
        "a TorchScript model",
        lambda content: content.has_member("/constants.pkl"),
        "export it to ONNX: "
        'torch.onnx.export(torch.jit.load({python}), (example,), "model.onnx", dynamo=False)',
    ),
    Kind("a PyTorch checkpoint, which needs its model's code", _is_pytorch, _FROM_WEIGHTS),
    Kind(
        "a Python pickle, which can run code when it is loaded",
        _is_pickle,
        "if you trust it, load it in its own framework, and save it as ONNX or as a SavedModel",
    ),
    Kind("a truncated safetensors file", _is_truncated_safetensors, DAMAGED_HINT),
    Kind(
        "a safetensors file, which holds weights but no graph",
        _is_safetensors,
        f"{_FROM_WEIGHTS}; for a language model, give the folder with its config.json",
    ),
    Kind(
        "a GGUF file, which holds weights for llama.cpp but no graph",
        _starts_with(b"GGUF"),
        "give the folder of the Hugging Face model that it was made from",
    ),
    Kind(
        "a model in ONNX Runtime's own format (.ort)",
        lambda content: content.head[4:8] == b"ORTM",
        "give the .onnx file that it was made from",
    ),
    Kind(
        "a TensorFlow.js graph model",
        _is_tfjs_graph,
        "give the SavedModel that it was made from, or make a GraphDef: "
        f"{_INSTALL_TFJS}, then tfjs_graph_converter {{shell}} model.pb",
    ),
    Kind(
        "a TensorFlow.js layers model",
        _is_tfjs,
        f"make a Keras file of it: {_INSTALL_TFJS}, then tensorflowjs_converter "
        "--input_format=tfjs_layers_model --output_format=keras {shell} model.h5",
    ),
    Kind("an ONNX model in JSON form", _text_starts_with(_ONNX_JSON), _save_as_binary_onnx("json")),
    Kind(
        "an ONNX model in textproto form",
        _text_starts_with(_ONNX_TEXTPROTO),
        _save_as_binary_onnx("textproto"),
    ),
    Kind(
        "an ONNX model in ONNX's text syntax",
        _text_starts_with(_ONNX_SYNTAX),
        _save_as_binary_onnx("onnxtxt"),
    ),
    Kind(
        "a GraphDef in JSON form",
        _text_starts_with(_GRAPH_DEF_JSON),
        "parse it with google.protobuf.json_format, and save it with tf.io.write_graph",
    ),
    Kind(
        "a Keras model in JSON form, which holds no weights",
        is_configuration,
        'save them beside it: model.save_weights("model.weights.h5")',
    ),
    Kind(
        "a .tflite model in JSON form",
        _text_starts_with(_TFLITE_JSON),
        "make a binary file of it with LiteRT's schema: flatc -b schema.fbs {shell}",
    ),
    Kind(
        "the index of a Keras model's weights, and holds no model",
        lambda content: content.path.name.lower().endswith(SHARD_INDEX_SUFFIX),
        "put the file of its model.to_json() beside it, and give that",
    ),
    Kind(
        "the index of a sharded checkpoint",
        _text_starts_with(_SHARD_INDEX_JSON),
        "for a language model, give the folder with its config.json",
    ),
    Kind(
        "the index of a TensorFlow checkpoint",
        lambda content: content.data[-8:] == _SORTED_TABLE_MAGIC,
        _GIVE_CHECKPOINTS_GRAPH,
    ),
    Kind(
        "damaged: it is a truncated HDF5 file",
        lambda content: content.is_truncated_hdf5,
        DAMAGED_HINT,
    ),
    Kind(
        "an HDF5 file that holds weights but no model",
        lambda content: content.is_hdf5,
        "give the file of its model.to_json(), or build the model in Keras and save all of it: "
        'model.load_weights({python}); model.save("model.keras")',
    ),
    Kind(
        "a NumPy file, which holds arrays but no graph",
        _is_numpy,
        "give the model first; samples go after --calibration or --data",
    ),
    Kind(
        "a zip archive",
        lambda content: content.zip_members is not None,
        "unpack it, and give the folder: python -m zipfile -e {shell} unpacked",
    ),
    Kind("damaged: it is a truncated zip archive", lambda content: content.is_zip, DAMAGED_HINT),
    Kind(
        "a tar archive",
        _is_tar,
        "unpack it, and give the folder: mkdir unpacked && tar -xf {shell} -C unpacked",
    ),
    Kind("compressed with gzip", _is_gzip, _decompress("gzip")),
    Kind("compressed with xz", _starts_with(b"\xfd7zXZ\0"), _decompress("xz")),
    Kind(
        "compressed with bzip2",
        lambda content: bool(re.match(rb"BZh[1-9]1AY&SY", content.head)),
        _decompress("bzip2"),
    ),
    Kind(
        "the external data of an ONNX model",
        _is_binary_named(r"\.onnx[._]data(_\d+)?( \(\d+\))?$"),
        "give the .onnx file beside it",
    ),
    Kind(
        "a shard of a TensorFlow checkpoint",
        _is_binary_named(r"\.data-\d{5}-of-\d{5}$"),
        _GIVE_CHECKPOINTS_GRAPH,
    ),
    Kind(
        "a shard of a TensorFlow.js model's weights",
        _is_binary_named(r"^group\d+-shard\d+of\d+(\.bin)?$"),
        "give the model.json beside it to see how to convert the model",
    ),
)


def kind_of(content: Content) -> Kind | None:
    """Return what an unreadable file is, going by the file alone."""
    return next((kind for kind in KINDS if kind.matches(content)), None)


def folder_refusal(folder: Path) -> Refusal | None:
    """Return the refusal for a folder whose files make up one unreadable model, or None."""
    config = folder / "config.json"
    if (folder / "variables").is_dir():
        return Refusal(f"{folder} is no SavedModel: it has no saved_model.pb", DAMAGED_HINT)
    if not config.is_file():
        return None
    if (folder / "metadata.json").is_file() and (folder / "model.weights.h5").is_file():
        message = f"{folder} is an unzipped Keras model whose config.json is damaged"
        return Refusal(message, DAMAGED_HINT)
    if re.search(r'"(model_type|architectures?)"\s*:', Content(config).text):
        return Refusal(f"{folder} is a Hugging Face model of no known family", _FROM_WEIGHTS)
    return None
