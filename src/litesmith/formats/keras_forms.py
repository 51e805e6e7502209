"""Tells the forms of a Keras model apart, and finds the weights beside a configuration in JSON."""

from __future__ import annotations

import os
import re
from pathlib import Path

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.content import Content

SHARD_INDEX_SUFFIX = ".weights.json"
_CONFIGURATION = (
    r'\s*\{\s*("(module|backend|keras_version)"\s*:\s*"[^"]*"\s*,\s*)*'
    r'"class_name"\s*:\s*"[^"]+"\s*,\s*("keras_version"\s*:\s*"[^"]*"\s*,\s*)?"config"\s*:'
)
_SHARD = r"(.*)_\d{5}\.weights\.h5"


def is_configuration(content: Content) -> bool:
    """Keras writes other objects in the same form, such as tokenizers."""
    if not (content.text.lstrip().startswith("{") and re.match(_CONFIGURATION, content.text)):
        return False
    return is_unzipped(content.path) or bool(
        re.search(r'"(Sequential|Functional|Model)"', content.text)
    )


def is_unzipped(configuration: Path) -> bool:
    return (
        configuration.name == "config.json" and configuration.with_name("metadata.json").is_file()
    )


def is_keras(content: Content) -> bool:
    members = set(content.zip_members or ())
    if {"config.json", "metadata.json"} <= members:
        return any(f"model.weights.{form}" in members for form in ("h5", "json", "npz"))
    if is_configuration(content):
        return bool(weight_files(content.path.parent))
    return is_whole_hdf5_model(content)


def keras_parts(model: Content) -> list[Path]:
    if not is_configuration(model):
        return []
    folder = model.path.parent
    others = ("metadata.json", "*.weights.h5", "assets/**/vocabulary.txt")
    return [*weight_files(folder), *(file for pattern in others for file in folder.glob(pattern))]


def is_whole_hdf5_model(content: Content) -> bool:
    # A file of weights alone may have a group named top_level_model_weights.
    return content.has_hdf5_name(rb"model_(config\0|weights(?<!_model_weights))")


def weight_files(folder: Path) -> list[Path]:
    """Return the files that hold weights and no model. An index stands for its shards."""
    files = [file for file in sorted(folder.iterdir()) if not file.name.startswith(".")]
    files = [file for file in files if file.is_file() and os.access(file, os.R_OK)]
    indexes = [file for file in files if file.name.lower().endswith(SHARD_INDEX_SUFFIX)]
    sharded = {_stem(index) for index in indexes}

    def is_shard(file: Path) -> bool:
        match = re.fullmatch(_SHARD, file.name)
        return bool(match and match[1].lower() in sharded)

    return indexes + [file for file in files if not is_shard(file) and _holds_only_weights(file)]


def _holds_only_weights(file: Path) -> bool:
    """One that is damaged counts too, so that the message is about the damage."""
    content = Content(file)
    is_hdf5 = content.is_hdf5 or file.suffix.lower() in (".h5", ".hdf5")
    return is_hdf5 and not is_whole_hdf5_model(content)


def weights_of(configuration: Path) -> Path:
    """Return the only file of weights in the folder, or the one with the configuration's name."""
    files = weight_files(configuration.parent)
    stem = "model" if is_unzipped(configuration) else _stem(configuration)
    files = [file for file in files if _stem(file) == stem] or files
    if len(files) == 1:
        return files[0]
    if not files:
        message = f"{configuration} is a Keras model in JSON form, which holds no weights"
        raise Refusal(message, f'save them beside it: model.save_weights("{stem}.weights.h5")')
    names = ", ".join(file.name for file in files[:5])
    message = f"{len(files)} files of weights lie beside {configuration}: {names}"
    raise Refusal(message, f"keep only one there, or name only the right one {stem}.weights.h5")


def _stem(file: Path) -> str:
    return re.sub(r"[._-]weights$", "", file.stem.lower())
