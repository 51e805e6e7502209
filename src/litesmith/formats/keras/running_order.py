"""The order in which Keras calls a model's layers.

It matters because Keras 3's MultiHeadAttention takes the masks off the tensors that it reads.
"""

from __future__ import annotations

from typing import Any

from litesmith.formats.keras.wiring import Wiring, references_in
from litesmith.formats.ordering import in_dependency_order

CallKey = tuple[str, int]  # a layer's name, and which of its calls


def running_order(wiring: Wiring) -> list[CallKey]:
    """The calls that lie furthest from the outputs come first. Ties stay as they were reached."""

    def calls_in(nest: Any) -> list[CallKey]:
        return [(reference.layer, reference.call) for reference in references_in(nest)]

    def sources_of(call: CallKey) -> list[CallKey]:
        name, index = call
        return calls_in(wiring.calls[name][index : index + 1])

    # The importer refuses a cycle, under the names of its tensors.
    needed = in_dependency_order(calls_in(wiring.outputs), sources_of, lambda _call, _source: None)
    depths: dict[CallKey, int] = {}
    layer_depths: dict[str, int] = {}
    for call in reversed(needed):
        name, _index = call
        depth = max(depths.get(call, 0), layer_depths.get(name, 0))
        depths[call] = layer_depths[name] = depth
        for source in sources_of(call):
            depths[source] = max(depths.get(source, 0), depth + 1)
    return sorted(depths, key=lambda call: -depths[call])
