"""A language model's folder to the signatures that LiteRT-LM drives: `decode` and `prefill_N`."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from litesmith.diagnostics.errors import require, unknown_name
from litesmith.diagnostics.notices import warn
from litesmith.formats.huggingface.architecture import architecture_of, size_of
from litesmith.formats.huggingface.lengths import Lengths, lengths_of
from litesmith.formats.huggingface.settings import read_settings
from litesmith.formats.huggingface.weights import FolderWeights
from litesmith.ir import Builder, Graph, Model, Type
from litesmith.ir.types import FLOAT32, INT32
from litesmith.nn.decoder import Architecture, Cache, Decoder, cache_shapes
from litesmith.options import Options

DECODE = "decode"


class LanguageModel(NamedTuple):
    """What later stages need of the source, besides the graphs."""

    folder: Path
    family_name: str
    architecture: Architecture
    weights: FolderWeights
    lengths: Lengths

    def graph(self, count: int, cache_length: int, has_logits: bool) -> Graph:
        """One step over `count` tokens. Without logits it ends with the last layer's cache."""
        graph = Graph()
        with Builder(graph):
            tokens = graph.add_input("tokens", Type(INT32, (1, count)))
            positions = graph.add_input("input_pos", Type(INT32, (count,)))
            mask = graph.add_input("mask", Type(FLOAT32, (1, 1, count, cache_length)))
            shapes = cache_shapes(self.architecture, cache_length)
            names = []
            caches = []
            for layer in range(len(self.architecture.layers)):
                pair = [f"kv_cache_k_{layer}", f"kv_cache_v_{layer}"]
                types = [Type(FLOAT32, shape) for shape in shapes]
                caches.append(Cache(*map(graph.add_input, pair, types)))
                names += pair
            logits, caches = Decoder(self.architecture, self.weights, positions, mask)(
                tokens, caches
            )
            outputs = {"logits": logits} if has_logits else {}
            outputs.update(zip(names, (x for cache in caches for x in cache), strict=True))
            graph.set_outputs(outputs, outputs.values())
        return graph


def language_model(path: Path, options: Options) -> LanguageModel:
    """`path` is the folder's config.json."""
    hint = "set its lengths with --context and --prefill"
    has_cut = options.inputs or options.outputs or (options.shapes and not options.is_part)
    require(not has_cut, "a language model takes no --inputs, --outputs or --shape", hint)
    settings = read_settings(path, options.plugin_families)
    if settings.is_text_part:
        warn("only the text part of this model is converted, so it will take no images")
    architecture, limit = architecture_of(settings)
    trained = size_of(settings.values, "max_position_embeddings")
    lengths = lengths_of(options, architecture, trained, limit)
    weights = FolderWeights(path.parent, settings, architecture)
    return LanguageModel(path.parent, settings.family_name, architecture, weights, lengths)


def read(path: Path, options: Options) -> Model:
    source = language_model(path, options)
    lengths = source.lengths
    weights = source.weights
    counts = {DECODE: 1, **{f"prefill_{chunk}": chunk for chunk in lengths.chunks}}
    for key in options.signatures:
        if key not in counts:
            raise unknown_name("signature", key, counts)
    model = Model(language_model=source, is_tuned=True)
    for key in options.signatures or counts:
        model.graphs[key] = source.graph(counts[key], lengths.cache, has_logits=key == DECODE)
        model.outlines[key] = list(weights.outline.values())
        model.problems[key] = []
    weights.check_all_used()
    return model
