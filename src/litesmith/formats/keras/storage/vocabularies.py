"""Moves what a lookup layer has learned into its configuration, as its constructor would take it.

`vocabulary` becomes a list of `str` or `int`. One that was adapted starts with the special tokens:
the mask token, if there is one and the output mode is "int", and then the token for unknown
values, once for each of their indices. One that was given to the constructor may lack them.
`idf_weights` has one number for each entry of `vocabulary`.
"""

from __future__ import annotations

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage.archive import Archive, Folder
from litesmith.formats.keras.storage.errors import damaged

_LOOKUPS = ("StringLookup", "IntegerLookup", "TextVectorization")


def is_lookup(layer: Layer) -> bool:
    return layer.kind in _LOOKUPS and not layer.is_custom


def read_vocabulary(layer: Layer, path: str, members: Archive | Folder) -> None:
    asset = f"assets{path}/vocabulary.txt"
    if asset not in members:
        return
    try:
        lines = members.read(asset).decode().replace("\r\n", "\n").split("\n")
        tokens = list(map(int, lines)) if layer.kind == "IntegerLookup" else lines
    except ValueError:
        raise damaged(members.path, f"the vocabulary of '{layer.path}' cannot be read") from None
    size = layer.config.get("vocabulary_size")
    if size and size != len(tokens) and not layer.config.get("pad_to_max_tokens"):
        message = f"the vocabulary of '{layer.path}' has {len(tokens)} lines for {size} tokens"
        raise Refusal(
            message, "a token may hold a line break; give the layer its vocabulary as a list"
        )
    layer.config["vocabulary"] = tokens
    if "idf_weights" in layer.weights:
        layer.config["idf_weights"] = layer.weights["idf_weights"].array[: len(tokens)].tolist()


def check_vocabulary(layer: Layer) -> None:
    vocabulary = layer.config.get("vocabulary")
    require(
        not isinstance(vocabulary, str),
        f"the layer '{layer.path}' reads its vocabulary from another file",
        "give the layer its vocabulary as a list, and save the model again",
    )
    require(
        vocabulary is not None,
        f"the file lacks the vocabulary of '{layer.path}'",
        "adapt the layer, and save the model as a .keras file, which keeps vocabularies",
    )
    layer.config["vocabulary"] = np.asarray(vocabulary, object).tolist()
    layer.weights.clear()
