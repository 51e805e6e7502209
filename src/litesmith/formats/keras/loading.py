"""Loads a Keras file, unless that could run code or open other files."""

from __future__ import annotations

import json
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.content import Content
from litesmith.formats.files import DAMAGED_HINT, check_readable, read_json
from litesmith.formats.keras.releases import overrides_training_flags, release_named
from litesmith.formats.keras.saving import KERAS_ERRORS, summary_of
from litesmith.formats.keras.storage import hdf5
from litesmith.formats.keras.storage.archive import Archive
from litesmith.formats.keras.storage.opening import configuration_version
from litesmith.formats.keras.storage.regions import Region
from litesmith.formats.keras_forms import (
    SHARD_INDEX_SUFFIX,
    is_configuration,
    is_unzipped,
    weights_of,
)

PASS_LIVE_MODEL = "load it yourself, and pass the live model to litesmith.convert"
_LAYERS_THAT_RUN_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")


def load(path: Path, scratch: Path) -> Any:
    check_readable(path)
    hint = "install it with: pip install 'litesmith[keras]'; a SavedModel needs nothing"
    require(find_spec("keras"), f"{path} needs Keras to be read", hint)
    try:
        copy = _copy(path, scratch)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Refusal(f"{path} is damaged, or holds weights but no model", DAMAGED_HINT) from None
    package = "tf_keras" if copy.version < "3" and find_spec("tf_keras") else "keras"
    _require_no_code_or_files(copy.config, path, sys.modules.get(package))
    keras = import_module(package)
    try:
        if not copy.holds_only_weights:
            model = keras.models.load_model(str(copy.file), compile=False, safe_mode=True)
        else:
            model = keras.models.model_from_json(json.dumps(copy.config))
            model.load_weights(str(copy.file))
    except KERAS_ERRORS as error:
        raise Refusal(f"Keras cannot load {path}: {summary_of(error)}", PASS_LIVE_MODEL) from error
    if overrides_training_flags(release_named(copy.version)):
        _forget_training_flags(model)
    return model


def _forget_training_flags(model: Any) -> None:
    """A newer Keras would obey them, and augment at random in inference."""
    for layer in model._flatten_layers():
        for node in layer._inbound_nodes:
            node.arguments.kwargs.pop("training", None)


class _Copy(NamedTuple):
    """A file without links to others, under a name that suits Keras, which goes by the suffix."""

    file: Path
    version: str
    config: Any
    holds_only_weights: bool = False


def _copy(path: Path, scratch: Path) -> _Copy:
    content = Content(path)
    if content.is_zip:
        return _checked_archive(shutil.copyfile(path, scratch / "model.keras"), Archive(path))
    if not is_configuration(content):
        with _checked(Region.whole(path)) as file:
            version = file.text("", "keras_version") or "2"
            config = json.loads(file.text("", "model_config") or "")
        return _Copy(shutil.copyfile(path, scratch / "model.h5"), version, config)
    weights = weights_of(path)
    is_sharded = weights.name.lower().endswith(SHARD_INDEX_SUFFIX)
    require(not is_sharded, f"the weights of {path} are in shards", PASS_LIVE_MODEL)
    if is_unzipped(path):
        zipped = _zipped(path.parent, weights, scratch / "model.keras")
        return _checked_archive(zipped, Archive(zipped))
    with _checked(Region.whole(weights)) as file:
        name = "model.weights.h5" if file.names("", "layer_names") is None else "weights.h5"
    copy = shutil.copyfile(weights, scratch / name)
    return _Copy(copy, configuration_version(path), read_json(path), holds_only_weights=True)


def _zipped(folder: Path, weights: Path, file: Path) -> Path:
    members = [folder / "config.json", folder / "metadata.json"]
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.write(weights, "model.weights.h5")
        for member in (*members, *folder.glob("assets/**/vocabulary.txt")):
            archive.write(member, member.relative_to(folder))
    return file


def _checked_archive(file: Path, archive: Archive) -> _Copy:
    for name in archive:
        if name.endswith(".h5"):
            with _checked(archive.region(name)):
                pass
    version = json.loads(archive.read("metadata.json"))["keras_version"]
    return _Copy(file, str(version), json.loads(archive.read("config.json")))


@contextmanager
def _checked(region: Region) -> Iterator[hdf5.Hdf5]:
    with hdf5.opened(region) as file:
        file.check_all_datasets()
        yield file


def _require_no_code_or_files(config: Any, path: Path, keras: Any) -> None:
    """Keras 2's safe mode does not reach everything that can run code or open files.

    `keras` is None until this process imports it, and till then no class can be registered.
    """
    pending = [config]
    while pending:
        entry = pending.pop()
        if isinstance(entry, dict):
            kind = entry.get("class_name")
            module = str(entry.get("module") or "keras")
            is_known = module.partition(".")[0] in ("keras", "tf_keras") or module == "builtins"
            name = entry.get("config" if kind == "function" else "registered_name")
            if keras and isinstance(name, str) and keras.saving.get_registered_object(name):
                is_known = True
            require(
                kind not in _LAYERS_THAT_RUN_CODE and is_known,
                f"{path} holds own code: {kind}",
                PASS_LIVE_MODEL,
            )
            names_file = isinstance(entry.get("vocabulary"), str)
            require(
                not names_file, f"{path} reads its vocabulary from another file", PASS_LIVE_MODEL
            )
            pending += entry.values()
        elif isinstance(entry, list):
            pending += entry
