"""Runs a Keras file in Keras."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.formats.keras import nests
from litesmith.formats.keras.flattening import FlatModel, flattened
from litesmith.formats.keras.loading import load
from litesmith.formats.keras.releases import Release, release_named
from litesmith.formats.keras.saving import package_of
from litesmith.formats.keras.signature import output_names
from litesmith.formats.keras.storage.opening import open_model
from litesmith.options import Options
from litesmith.samples import Feed, kept_like


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, Sequence[Feed]]:
    require(not options.inputs, "it cannot start at other inputs")
    model = load(Path(path), Path())  # this process runs in a temporary folder
    flat = flattened(open_model(Path(path)), options.input_order)
    tensors = dict(zip(nests.leaves(flat.outputs()), model.outputs, strict=True))
    known = _layer_results(model) | {name: tensors[x] for name, x in output_names(flat).items()}
    names = options.outputs or list(output_names(flat))
    require(set(names) <= known.keys(), "it cannot stop inside an inner model")
    runs = _run(model, flat, {name: known[name] for name in names}, feeds)
    return _runtime_name(model, flat.model.release), runs


def _runtime_name(model: Any, saved_by: Release) -> str:
    """Another release may compute otherwise, so a reader of the verdict should know."""
    version = import_module(package_of(model)).__version__
    if release_named(version) == saved_by or (2, 10) <= saved_by < (3, 0):
        return f"Keras {version}"
    return f"Keras {version} (the file is from Keras {saved_by[0]}.{saved_by[1]})"


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> Sequence[Feed]:
    model = load(Path(path), Path())
    known = _layer_results(model)
    wanted = {name: known[name] for name in names if name in known}
    return _run(model, flattened(open_model(Path(path)), options.input_order), wanted, feeds)


def _layer_results(model: Any) -> dict[str, Any]:
    """The results of the top model's layers that are called once, as `name` and `name:index`."""
    results = {}
    for layer in model.layers:
        if len(layer._inbound_nodes) == 1:
            for index, tensor in enumerate(nests.leaves(layer.output)):
                results[f"{layer.name}:{index}"] = tensor
                results.setdefault(layer.name, tensor)
    return results


def _run(
    model: Any, flat: FlatModel, outputs: dict[str, Any], feeds: Sequence[Feed]
) -> Sequence[Feed]:
    part = import_module(package_of(model)).Model(model.inputs, list(outputs.values()))
    names = [node.name for node in flat.input_nodes()]

    def run(feed: Feed) -> Feed:
        results = nests.leaves(part.predict_on_batch([feed[name] for name in names]))
        return dict(zip(outputs, map(np.asarray, results), strict=True))

    return kept_like(feeds, map(run, feeds))
