"""Finds a file of weights by the name that a model gives it, which is not to be trusted."""

from __future__ import annotations

import os
from pathlib import Path

from litesmith.diagnostics.errors import require
from litesmith.formats.files import check_fetched, link_chain

MAX_NAME = 250
_HINT = "keep the weights' file beside the model, as a file and not as a link"


def weights_file(name: str, model: Path) -> Path:
    """Return the file of this name, which must lie in the model's folder or in its cache."""
    is_valid = name.isprintable() and len(name) < MAX_NAME
    require(is_valid, "the name of the weights' file is invalid", _HINT)
    # The weights may lie beside a link to the model, or beside what the link points at.
    folders = [each.parent.resolve() for each in link_chain(model)]
    folder = next((each for each in folders if os.path.lexists(each / name)), folders[0])
    file = Path(os.path.realpath(folder / name))  # unlike `resolve`, this allows a loop of links
    names_inside = Path(os.path.normpath(folder / name)).is_relative_to(folder)
    is_allowed = file.is_relative_to(folder) or (
        names_inside and _are_stored_together(file, model.resolve(), folder)
    )
    require(is_allowed, f"the weights '{name}' lie outside the model's folder", _HINT)
    require(file.is_file(), f"the weights '{name}' are missing", _HINT)
    check_fetched(file)
    return file


def _are_stored_together(weights: Path, model: Path, folder: Path) -> bool:
    """Return whether the links in `folder` to a model and its weights lead into one store.

    Hugging Face's cache links from REPOSITORY/snapshots/ into REPOSITORY/blobs/, and for large
    files from there into a blobs/ that all repositories share.
    """
    if weights.parent == model.parent:
        return True
    repositories = [each.parent for each in folder.parents if each.name == "snapshots"]
    stores = [home / "blobs" for each in repositories for home in (each, each.parent)]
    return all(any(map(file.is_relative_to, stores)) for file in (weights, model))
