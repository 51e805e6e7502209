"""A language model as a chain of small graphs, which can be run with one of them in memory.

The pieces are the embedding, each layer, and the head. Each reads a whole text at once, and its
output `y` is the next one's input `x`. Their other inputs are the same for every text.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from litesmith.formats.huggingface.reader import LanguageModel
from litesmith.ir import Array, Builder, Graph, Type, Value
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.decoder import HIDDEN_SCORE, Cache, Decoder, cache_shapes


class Pieces(NamedTuple):
    graphs: dict[str, Graph]
    fixed_inputs: dict[str, Array]

    def first_inputs(self, texts: Sequence[Array]) -> list[Array]:
        """The texts, padded at their ends, where no earlier token sees it."""
        count = len(self.fixed_inputs["positions"])
        return [np.pad(text, (0, count - len(text)))[None] for text in texts]


def pieces_of(source: LanguageModel, texts: Sequence[Array]) -> Pieces:
    """New graphs that are long enough for these texts, with the same constants as the model's."""
    shape = source.architecture
    count = max(map(len, texts))
    positions = np.arange(count, dtype=INT32)
    keys, values = (np.zeros(each, FLOAT32) for each in cache_shapes(shape, count))
    mask = causal_mask(positions, count)
    fixed = {"positions": positions, "mask": mask, "keys": keys, "values": values}

    def piece(type: Type, build: Callable[[Decoder, Value, Cache], Value]) -> Graph:
        graph = Graph()
        with Builder(graph):
            x = graph.add_input("x", type)
            given = {
                name: graph.add_input(name, Type(a.dtype, a.shape)) for name, a in fixed.items()
            }
            decoder = Decoder(shape, source.weights, given["positions"], given["mask"])
            graph.set_outputs(["y"], [build(decoder, x, Cache(given["keys"], given["values"]))])
        return graph

    hidden = Type(FLOAT32, (1, count, shape.width))
    graphs = {"embedding": piece(Type(INT32, (1, count)), lambda d, x, _: d.embedding(x))}
    for index in range(len(shape.layers)):
        graphs[f"layer_{index}"] = piece(hidden, partial(_layer, index))
    graphs["head"] = piece(hidden, lambda d, x, _: d.logits(x))
    return Pieces(graphs, fixed)


def causal_mask(positions: Array, cache_length: int) -> Array:
    is_visible = np.arange(cache_length) <= positions[:, None]
    return np.where(is_visible, 0, HIDDEN_SCORE).astype(FLOAT32)[None, None]


def _layer(index: int, decoder: Decoder, x: Value, cache: Cache) -> Value:
    return decoder.layer(x, index, cache)[0]
