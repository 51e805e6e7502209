"""The files that belong to a model besides its main one, found without parsing the model."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePath

from litesmith.formats.content import Content
from litesmith.formats.files import link_chain

_TENSORFLOW_PARTS = ("saved_model.pb*", "variables/variables.*", "*.meta", "*.index", "*.data-*")
# The entry of a tensor's external data whose key is "location", up to the length of its value.
_LOCATION_ENTRY = rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)"


def tensorflow_parts(model: Content) -> list[Path]:
    """Return the graphs and checkpoint files that lie beside a TensorFlow model."""
    return [part for pattern in _TENSORFLOW_PARTS for part in model.path.parent.glob(pattern)]


def onnx_parts(model: Content) -> list[Path]:
    """Return the paths in its own folder at which an ONNX model may keep external data."""
    names = set()
    for entry in re.finditer(_LOCATION_ENTRY, model.data):
        length = entry[1][0]  # below 256, the first byte of a varint is its value
        names.add(os.fsdecode(model.data[entry.end() : entry.end() + length]))
    paths = [PurePath(name) for name in names]
    inside = [path for path in paths if not path.is_absolute() and ".." not in path.parts]
    return [link.parent / path for link in link_chain(model.path) for path in inside]


def is_among(file: Path, paths: list[Path]) -> bool:
    """Return whether one of the paths leads to this file, perhaps through links."""
    # Unlike `Path.exists`, this raises nothing for a name that is too long.
    return any(os.path.exists(path) and file.samefile(path) for path in paths)  # noqa: PTH110


def onnx_model_of(weights: Path) -> Path | None:
    """Return the .onnx file beside this file that keeps its weights in it, if there is one."""
    for model in sorted(weights.parent.glob("*.[oO][nN][nN][xX]")):
        is_readable = model.is_file() and os.access(model, os.R_OK)
        if is_readable and is_among(weights, onnx_parts(Content(model))):
            return model
    return None
