"""Turns the patterns of --keep-float and --layer-mode into the modes of named layers."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from litesmith.diagnostics.errors import unknown_name
from litesmith.diagnostics.locations import name_of, origins
from litesmith.diagnostics.notices import warn
from litesmith.ir import Model
from litesmith.quantize.names import layer_name, own_locations


def modes_by_layer(model: Model, patterns: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each pattern comes with a mode. Where several match a layer, the last one counts."""
    own: set[tuple[str, str]] = set()  # a node's name, with that of its layer
    whole_names: dict[str, set[str]] = {}
    every: set[str] = set()
    for graph in (part for each in model.graphs.values() for part in each.with_regions()):
        for operation in graph.operations():
            layer = layer_name(operation, model)
            own.update((name_of(each), layer) for each in own_locations(operation, model))
            # The last node names the layer's result in the file, and so users know it by that too.
            whole_names.setdefault(name_of(operation.location), set()).add(layer)
            every.update(map(name_of, origins(operation.location)))
    modes = {}
    for pattern, mode in patterns:
        matches = _matcher(pattern)
        layers = {layer for node, layer in own if matches(node)} | whole_names.get(pattern, set())
        if not layers:
            if not any(map(matches, every)):
                raise unknown_name("layer", pattern, every)
            warn(f"'{pattern}' matches only nodes that were folded into other layers: name those")
        modes.update(dict.fromkeys(layers, mode))
    return modes


def _matcher(pattern: str) -> Callable[[str], bool]:
    """A pattern may match any part of a name: as text, wildcards or a regular expression."""
    expressions = [re.compile(fnmatch.translate(f"*{pattern}*"))]
    with suppress(re.error):
        expressions.append(re.compile(pattern))
    return lambda name: pattern in name or any(each.search(name) for each in expressions)
