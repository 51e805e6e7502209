"""A few samples that stand for many."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from litesmith.ir import Model
from litesmith.samples.checks import is_zero
from litesmith.samples.types import Sample

_STREAMING_OPERATORS = ("ASSIGN_VARIABLE", "LSTM", "RNN", "SVDF")  # of a .tflite source


def keeps_state(model: Model) -> bool:
    """Whether a call's answers are meant to depend on the calls before it."""
    nodes = (node for outline in model.outlines.values() for node in outline)
    streams = model.source_file and any(node.operator in _STREAMING_OPERATORS for node in nodes)
    return bool(model.variables or streams)


def some(samples: Sequence[Sample], limit: int, model: Model) -> list[Sample]:
    """Up to `limit` for each signature, spread evenly. A stream is cut short instead.

    Samples of zeros show little, so they do not count towards the limit.
    """
    places: dict[str, list[int]] = defaultdict(list)
    for place, sample in enumerate(samples):
        places[sample.signature].append(place)
    telling = [[p for p in own if not is_zero(samples[p].feed)] or own for own in places.values()]
    if keeps_state(model):
        return list(samples[: max(own[:limit][-1] for own in telling) + 1])
    spread = (own[:: math.ceil(len(own) / limit)] for own in telling)
    return [samples[place] for own in spread for place in own]
