"""Loads a Keras file, unless that could run code or open other files."""

from __future__ import annotations

import io
import json
import shutil
import sys
import zipfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, check_fetched
from litesmith.formats.keras.saving import KERAS_ERRORS, summary_of

PASS_LIVE_MODEL = "load it yourself, and pass the live model to litesmith.convert"
_LAYERS_THAT_RUN_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")


def load(path: Path, scratch: Path) -> Any:
    require(path.is_file(), f"{path} does not exist", "check the path")
    check_fetched(path)
    hint = "install it with: pip install 'litesmith[keras]'; a SavedModel needs nothing"
    require(find_spec("keras"), f"{path} needs Keras to be read", hint)
    is_archive = zipfile.is_zipfile(path)
    try:
        version, config = _archive_header(path) if is_archive else _hdf5_header(path)
    except (OSError, LookupError, ValueError, zipfile.BadZipFile):
        raise Refusal(f"{path} is damaged, or holds weights but no model", DAMAGED_HINT) from None
    package = "tf_keras" if version < "3" and find_spec("tf_keras") else "keras"
    _require_no_code_or_files(config, path, sys.modules.get(package))
    keras = import_module(package)
    copy = scratch / ("model.keras" if is_archive else "model.h5")  # Keras goes by the suffix
    shutil.copyfile(path, copy)
    try:
        return keras.models.load_model(str(copy), compile=False, safe_mode=True)
    except KERAS_ERRORS as error:
        raise Refusal(f"Keras cannot load {path}: {summary_of(error)}", PASS_LIVE_MODEL) from error


def _archive_header(path: Path) -> tuple[str, Any]:
    with zipfile.ZipFile(path) as archive:
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        for name in archive.namelist():
            if name.endswith(".h5"):
                _hdf5_attributes(io.BytesIO(archive.read(name)), path)
        return str(version), json.loads(archive.read("config.json"))


def _hdf5_header(path: Path) -> tuple[str, Any]:
    attributes = _hdf5_attributes(path, path)
    version = attributes["keras_version"]
    text = version.decode() if isinstance(version, bytes) else str(version)
    return text, json.loads(attributes["model_config"])


def _hdf5_attributes(source: Any, path: Path) -> dict[str, Any]:
    """Return the root's attributes. Links to other files, which Keras 2 follows, are refused."""
    import h5py

    def points_outside(name: str, link: Any) -> bool | None:
        """h5py stops visiting at the first result that is not None."""
        if not isinstance(link, h5py.HardLink):
            return True
        entry = file[name]
        if isinstance(entry, h5py.Dataset) and (entry.external or entry.is_virtual):
            return True
        return None

    with h5py.File(source, "r") as file:
        has_links = file.visititems_links(points_outside)
        require(not has_links, f"{path} refers to other files", PASS_LIVE_MODEL)
        return dict(file.attrs)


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
