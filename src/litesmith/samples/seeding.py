"""Random inputs that are the same each time."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array, Graph, Type
from litesmith.ir.example_sizes import input_shapes_to_try
from litesmith.ir.types import STRING
from litesmith.samples.types import Feed


def seeded(graph: Graph, rounds: int = 1) -> list[Feed]:
    """One feed in each round, or two of different sizes if the graph has dynamic ones."""
    rng = np.random.default_rng(0)
    inputs = list(zip(graph.input_names, graph.inputs, strict=True))
    return [
        {name: _random(rng, x.type, shape) for (name, x), shape in zip(inputs, shapes, strict=True)}
        for shapes in input_shapes_to_try(graph) * rounds
    ]


def _random(rng: np.random.Generator, type: Type, shape: tuple[int, ...]) -> Array:
    dtype = type.dtype
    if dtype == STRING:
        return np.asarray(rng.choice([b"a", b"the", b"0"], shape), object)
    if dtype.kind in "iub":
        # Wider integers are likely to be indices or masks, for which little else is safe.
        is_signal = dtype.kind != "b" and (dtype.itemsize == 1 or type.quantization)
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_signal else (0, 1)
        return np.asarray(rng.integers(low, high + 1, shape), dtype)
    return np.asarray(rng.uniform(-1, 1, shape), dtype)
