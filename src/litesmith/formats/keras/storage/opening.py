"""Opens a Keras file of any form, and gives its model with the weights still on disk."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.formats.content import Content
from litesmith.formats.files import DAMAGED_HINT, check_readable, read_json
from litesmith.formats.keras.json_values import decoded
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.releases import release_named
from litesmith.formats.keras.storage import hdf5
from litesmith.formats.keras.storage.archive import Archive, Folder
from litesmith.formats.keras.storage.by_order import assign_by_order
from litesmith.formats.keras.storage.by_path import assign_by_path
from litesmith.formats.keras.storage.errors import (
    LIVE_MODEL_HINT,
    NeedsKeras,
    WeightsMisfit,
    damaged,
)
from litesmith.formats.keras.storage.regions import Region
from litesmith.formats.keras.storage.tree import TreeBuilder
from litesmith.formats.keras.storage.variables import own_variables
from litesmith.formats.keras.storage.vocabularies import (
    check_vocabulary,
    is_lookup,
    read_vocabulary,
)
from litesmith.formats.keras_forms import is_configuration, is_unzipped, weights_of

_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_SAVE_AGAIN = "if you trust it, load it in the Keras that wrote it, and save it as model.keras"


# A model without weights, and the function that adds them.
_Opened = tuple[Layer, Callable[[], None]]
_ModelOf = Callable[[dict[str, Any], str], Layer]  # from a configuration and its version


def open_model(
    path: Path,
    is_known: Callable[[Layer], bool] = lambda layer: not layer.is_custom,
    names_an_operation: Callable[[str], bool] = lambda _kind: False,
) -> Layer:
    """Open a .keras or .h5 file, an unzipped .keras file, or a configuration in JSON.

    An .h5 file does not mark its custom layers, so `is_known` says which to blame for a misfit.
    Nor does it mark the functions of `keras.ops`, so `names_an_operation` must know them.
    """
    if path.is_dir():
        path = path / "config.json"
    check_readable(path)
    content = Content(path)
    try:
        with ExitStack() as stack:
            model, add_weights = _opened(content, stack, partial(_model_of, names_an_operation))
            try:
                add_weights()
            except WeightsMisfit as misfit:
                raise _explained(misfit, model, content, is_known) from None
        for layer in filter(is_lookup, model.with_inner_layers()):
            check_vocabulary(layer)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise damaged(f"the configuration in {path}", cause) from None
    return model


def _opened(content: Content, stack: ExitStack, model_of: _ModelOf) -> _Opened:
    if content.is_zip:
        return _from_archive(content.path, model_of)
    if content.is_hdf5:
        return _from_hdf5(stack.enter_context(hdf5.opened(Region.whole(content.path))), model_of)
    if is_configuration(content):
        return _from_configuration(content.path, model_of)
    raise damaged(content.path, "it is neither a zip archive nor an HDF5 file")


def _explained(
    misfit: WeightsMisfit, model: Layer, content: Content, is_known: Callable[[Layer], bool]
) -> Refusal:
    # Weights that seem not to fit may be those of a custom layer, or shared with one.
    for layer in model.with_inner_layers():
        if own_variables(layer) is None and not (layer.is_operation or is_known(layer)):
            message = f"the layer '{layer.path}' is a {layer.kind}, whose weights"
            return NeedsKeras(f"{message} only its code can tell from the others", LIVE_MODEL_HINT)
    if is_configuration(content):
        # Keras overlooks weights that are left over, so this must not go on to it.
        hint = f"replace {weights_of(content.path)} by the weights that were saved from this model"
        return Refusal(misfit.message, hint)
    return misfit


def _from_archive(path: Path, model_of: _ModelOf) -> _Opened:
    archive = Archive(path)
    version = json.loads(archive.read("metadata.json"))["keras_version"]
    model = model_of(_parsed(archive.read("config.json")), version)
    if "model.weights.npz" in archive and "model.weights.h5" not in archive:
        raise Refusal(f"{path} holds its weights as pickles, which can run code", _SAVE_AGAIN)
    name = "model.weights.json" if "model.weights.json" in archive else "model.weights.h5"
    return model, partial(_add_weights, model, archive, name)


def _from_configuration(path: Path, model_of: _ModelOf) -> _Opened:
    folder = Folder(path.parent)
    weights = weights_of(path)
    model = model_of(_parsed(folder.read(path.name)), configuration_version(path))
    return model, partial(_add_weights, model, folder, weights.name)


def configuration_version(path: Path) -> str:
    """Keras 3 leaves its version out of `to_json`, and has another name for an input's shape."""
    if is_unzipped(path):
        return str(read_json(path.with_name("metadata.json"))["keras_version"])
    item = read_json(path)
    return str(item.get("keras_version") or (2 if "'batch_input_shape'" in str(item) else 3))


def _from_hdf5(file: hdf5.Hdf5, model_of: _ModelOf) -> _Opened:
    text = file.text("", "model_config")
    if text is None:
        hint = "put the model's to_json() beside it and give that, or save the whole model"
        raise Refusal(f"{file.region.name} holds weights but no model", hint)
    model = model_of(_parsed(text), file.text("", "keras_version") or "2")
    if model.version >= 3:
        _drop_lists_of_axes(model)
    return model, partial(_add_listed_weights, model, file, "model_weights")


def _drop_lists_of_axes(model: Layer) -> None:
    """Keras 3 does so as it loads an .h5 file. A layer with weights then fails to load."""
    for inner in model.with_inner_layers():
        for layer in inner.layers if inner.is_model else ():
            axes = layer.config.get("axis")
            if (
                layer.kind in ("Softmax", "UnitNormalization")
                and isinstance(axes, list)
                and len(axes) > 1
            ):
                del layer.config["axis"]
                warn(
                    f"the layer '{layer.path}' works along the last axis and not along {axes}, "
                    "as it does once Keras has loaded this .h5 file; a .keras file keeps the axes"
                )


def _parsed(text: str | bytes) -> Any:
    return json.loads(text, object_hook=decoded)


def _model_of(
    names_an_operation: Callable[[str], bool], item: dict[str, Any], version: str
) -> Layer:
    return TreeBuilder(release_named(version), names_an_operation).layer(item)


def _add_weights(model: Layer, members: Archive | Folder, name: str) -> None:
    with ExitStack() as stack:
        files = [
            stack.enter_context(hdf5.opened(members.region(each)))
            for each in _hdf5_names(members, name)
        ]
        if files[0].names("", "layer_names") is not None:
            _add_listed_weights(model, files[0], "")
            return
        places = assign_by_path(model, files)
    for layer, place in places:
        if is_lookup(layer):
            read_vocabulary(layer, place, members)


def _hdf5_names(members: Archive | Folder, index: str) -> list[str]:
    """Return the shards that an index lists. A file of weights stands for itself."""
    if not index.lower().endswith(".json"):
        return [index]
    try:
        listed = json.loads(members.read(index))["weight_map"].values()
        names = {name for each in listed for name in ([each] if isinstance(each, str) else each)}
        require(names, f"{index} in {members.path} lists no shards", DAMAGED_HINT)
        return sorted(names)
    except _MALFORMED:
        raise damaged(f"{index} in {members.path}", "it has no weight_map") from None


def _add_listed_weights(model: Layer, file: hdf5.Hdf5, root: str) -> None:
    if not model.is_model:
        return
    if file.text(root, "backend") == "theano":
        has_flipped_kernels = any("Conv" in layer.kind for layer in model.with_inner_layers())
        hint = "load it in Keras 2.2 on TensorFlow, which flips its kernels, and save it again"
        require(not has_flipped_kernels, f"{file.region.name} was saved from Theano", hint)
    assign_by_order(model, file, root)
