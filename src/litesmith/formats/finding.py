"""Which file a user's path means: the path itself, a checkpoint's graph, or a folder's model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.content import Content
from litesmith.formats.keras_forms import is_configuration
from litesmith.formats.registry import (
    HUGGING_FACE,
    LITERTLM,
    TFLITE,
    any_known_file,
    format_by_content,
    format_by_suffix,
)

SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
SETTINGS = "config.json"
MAX_DEPTH = 3  # subfolders; a Hugging Face cache has snapshots/REVISION/onnx
MAX_ENTRIES = 10_000  # files and folders that are looked at
MAX_NAMED = 5
_VARIABLES_SUFFIX = re.compile(r"\.(index|data-\d{5}-of-\d{5})$", re.IGNORECASE)


def find_model(path: Path) -> Path:
    """Return the model's main file.

    Links are not resolved, since the model's other files lie beside the link.
    """
    if path.is_dir():
        return _in_folder(path)
    if path.is_file() and ".safetensors" in path.name.lower() and _has_settings(path.parent):
        return path.parent / SETTINGS
    if path.exists() and not _is_variables(path):
        return path
    # A TensorFlow 1 checkpoint also goes by its prefix, and by the files of its variables.
    meta_file = Path(_VARIABLES_SUFFIX.sub("", str(path)) + ".meta")
    if meta_file.exists():
        return meta_file
    require(path.exists(), f"{path} does not exist", "check the path")
    hint = "give a SavedModel, or a checkpoint that was saved with its .meta file"
    raise Refusal(f"{path} holds only variables, and there is no {meta_file.name}", hint)


def _is_variables(file: Path) -> bool:
    has_suffix = bool(_VARIABLES_SUFFIX.search(file.name))
    return has_suffix and file.is_file() and not format_by_content(Content(file))


def _in_folder(folder: Path) -> Path:
    """Return the model nearest the top of a folder. Several at that depth are refused."""
    seen: dict[Path, list[Path]] = {}
    for level in _levels(folder):
        models = [model for files in level.values() for model in _models_among(files)]
        foreign = [model for model in models if not _is_our_output(model)]
        if len({model.resolve() for model in foreign}) == 1:
            return foreign[0]
        if models:
            # A repository may hold its language model in several exported forms too.
            settings = _language_models([*seen, *level])
            if len(settings) == 1 and _is_causal(settings[0]):
                return settings[0]
            if len({model.resolve() for model in models}) == 1:
                return models[0]
            raise _several(folder, foreign or models)
        seen |= level
    if settings := _language_models(seen):
        if len({each.parent.resolve() for each in settings}) > 1:
            raise _several(folder, [each.parent for each in settings])
        return settings[0]
    raise _no_model(folder, seen)


def _language_models(folders: Iterable[Path]) -> list[Path]:
    """Return the settings of each that lies nearest the top."""
    found = [folder / SETTINGS for folder in folders if _has_settings(folder)]
    depth = min((len(path.parts) for path in found), default=0)
    return [path for path in found if len(path.parts) == depth]


def _is_causal(settings: Path) -> bool:
    return "ForCausalLM" in Content(settings).text and any(settings.parent.glob("*.safetensors"))


def _has_settings(folder: Path) -> bool:
    file = folder / SETTINGS
    return file.is_file() and HUGGING_FACE.matches(Content(file))


def _levels(top: Path) -> Iterator[dict[Path, list[Path]]]:
    """Yield the folders at each depth, with their files. Hidden ones are left out."""
    folders = [top]
    count = 0
    for _ in range(MAX_DEPTH + 1):
        level = {}
        subfolders = []
        for folder in folders:
            with os.scandir(folder) as listing:
                names = [entry.name for entry in islice(listing, MAX_ENTRIES + 1)]
            count += len(names)
            message = f"{top} holds over {MAX_ENTRIES:,} files, too many to search for a model"
            require(count <= MAX_ENTRIES, message, "give the model's own file")
            if "snapshots" in names and "blobs" in names:
                names.remove("blobs")  # a Hugging Face cache; the snapshots give these their names
            paths = [folder / name for name in sorted(names) if not name.startswith(".")]
            paths = [path for path in paths if os.access(path, os.R_OK)]
            level[folder] = [path for path in paths if path.is_file()]
            subfolders += [path for path in paths if path.is_dir()]
        yield level
        folders = subfolders


def _models_among(files: list[Path]) -> list[Path]:
    """Return the models, less the graphs that TensorFlow leaves by a SavedModel or checkpoint."""
    if saved_models := [file for file in files if file.name.lower() in SAVED_MODEL_NAMES]:
        return saved_models[:1]
    models = [file for file in files if _is_model(file)]
    checkpoints = [file for file in models if _is_checkpoint(file)]
    # A Keras model in JSON often lies beside the same model in one file.
    whole = [file for file in models if not is_configuration(Content(file))]
    has_whole = not all(map(_is_our_output, whole))
    return checkpoints or (whole if has_whole else models)


def _is_model(file: Path) -> bool:
    """A damaged model counts too, or the one beside it would be converted without a word."""
    content = Content(file)
    if format := format_by_content(content):
        return not format.is_last_resort
    format = format_by_suffix(file)
    if format is None or format.has_common_suffixes:
        return False
    from litesmith.formats.unreadable import kind_of

    return not kind_of(content)


def _is_checkpoint(model: Path) -> bool:
    format = format_by_suffix(model)
    return format is not None and format.is_checkpoint


def _is_our_output(file: Path) -> bool:
    """The result of converting a folder may lie in it. Its description is near its start."""
    content = Content(file)
    is_ours = TFLITE.matches(content) and b"Litesmith" in content.head[:256]
    return is_ours or LITERTLM.matches(content)


def _several(folder: Path, models: list[Path]) -> Refusal:
    names = [str(model.relative_to(folder)) for model in models[:MAX_NAMED]]
    if len(models) > MAX_NAMED:
        names.append(f"and {len(models) - MAX_NAMED:,} more")
    are_checkpoints = all(_is_checkpoint(model) for model in models)
    what = "checkpoints" if are_checkpoints else "models"
    message = f"{folder} holds {len(models):,} {what}: {', '.join(names)}"
    return Refusal(message, f"name one, such as {models[-1]}")


def _no_model(top: Path, folders: dict[Path, list[Path]]) -> Refusal:
    """Return a refusal that names the file or folder that is most like a model."""
    from litesmith.formats.unreadable import folder_refusal, kind_of

    for folder, files in folders.items():
        if refusal := folder_refusal(folder):
            return refusal
        for file in sorted(files, key=lambda file: -file.stat().st_size):
            if kind := kind_of(Content(file)):
                refusal = kind.refusal(file)
                return Refusal(f"{top} holds no model to convert: {refusal.message}", refusal.hint)
    hint = f"give {any_known_file()}, or its folder"
    return Refusal(f"{top} holds no model, or only damaged ones", hint)
