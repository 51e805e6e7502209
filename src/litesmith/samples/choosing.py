"""A few samples that stand for many."""

from __future__ import annotations

import math
from collections import defaultdict

from litesmith.ir import Model
from litesmith.samples.storing import Samples

_STREAMING_OPERATORS = ("ASSIGN_VARIABLE", "LSTM", "RNN", "SVDF")  # of a .tflite source


def keeps_state(model: Model) -> bool:
    """Whether a call's answers are meant to depend on the calls before it."""
    nodes = (node for outline in model.outlines.values() for node in outline)
    streams = model.source_file and any(node.operator in _STREAMING_OPERATORS for node in nodes)
    return bool(model.variables or streams)


def some(samples: Samples, limit: int, model: Model) -> Samples:
    """Choose up to `limit` for each signature, evenly spread, or the first ones for a stream.

    Samples of zeros show little, so they do not count towards the limit.
    """
    indices: dict[str, list[int]] = defaultdict(list)
    for index, key in enumerate(samples.signatures):
        indices[key].append(index)
    nonzero = [
        [i for i in own if not samples.records[i].is_zero] or own for own in indices.values()
    ]
    if keeps_state(model):
        return samples[: max(own[:limit][-1] for own in nonzero) + 1]
    spread = (own[:: math.ceil(len(own) / limit)] for own in nonzero)
    return samples.take(index for own in spread for index in own)
