"""How many bytes of activations are alive at each step of a subgraph."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any

from litesmith.kernels.schema import dtype_of


def live_bytes(
    graph: Any, constants: Collection[int], shapes: Mapping[int, Sequence[int]]
) -> list[int]:
    """A tensor lives from the step that makes it to the last that reads it.

    `shapes` are those of a run, where they may differ from the file's. A loop's body is left out.
    """
    count = len(graph.operators)
    first = dict.fromkeys(graph.inputs, 0)
    last = dict(first)
    for step, operator in enumerate(graph.operators):
        for index in operator.outputs:
            first.setdefault(index, step)
        last |= dict.fromkeys((*operator.inputs, *operator.outputs), step)
    last |= dict.fromkeys(graph.outputs, count - 1)
    changes = [0] * (count + 2)
    for index, start in first.items():
        if index not in constants:
            tensor = graph.tensors[index]
            size = math.prod(shapes.get(index, tensor.shape)) * dtype_of(tensor.type).itemsize
            changes[start] += size
            changes[last[index] + 1] -= size
    return list(accumulate(changes))[:count]
