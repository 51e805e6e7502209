"""Runs a StableHLO module in JAX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import jax.export
import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.formats.content import Content
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.jax import bindings, reader
from litesmith.formats.jax.artifact import artifact_in
from litesmith.formats.named_importer import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from litesmith.ir.types import static_shape
from litesmith.options import Options
from litesmith.samples import Feed


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, list[Feed]]:
    require(not options.inputs, "it cannot start at other inputs")
    jax.config.update("jax_enable_x64", True)  # or it would narrow what the module declares
    runs = []
    for feed in feeds:
        run = _run(Path(path), _transposed(feed, options, TO_CHANNELS_FIRST))
        require(set(options.outputs) <= run.keys(), "it cannot stop inside the module")
        chosen = {name: run[name] for name in options.outputs or run}
        runs.append(_transposed(chosen, options, TO_CHANNELS_LAST))
    return f"JAX {jax.__version__}", runs


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> list[Feed]:
    """A compiled module shows only its results."""
    return [{} for _ in feeds]


def _run(path: Path, feed: Feed) -> Feed:
    """JAX calls only what it has exported, so the module replaces that of a stand-in."""
    shapes = {name: x.shape for name, x in feed.items()}
    graph = reader.read(path, Options(shapes=shapes)).graphs[DEFAULT_SIGNATURE]
    arguments = [feed[name] for name in graph.input_names]
    results = [np.zeros(static_shape(y.shape), y.dtype) for y in graph.outputs]
    artifact = artifact_in(Content(path))
    platforms = artifact.platforms if len(artifact.platforms) > 1 else ["cpu"]
    stand_in = jax.jit(lambda *_: results, keep_unused=True)
    function = replace(
        jax.export.export(stand_in, platforms=platforms)(*arguments),
        mlir_module_serialized=bindings.portable(artifact.module),
        uses_global_constants=True,  # which makes JAX settle the dynamic sizes
    )
    return dict(zip(graph.output_names, map(np.asarray, function.call(*arguments)), strict=True))


def _transposed(arrays: Feed, options: Options, order: Sequence[int]) -> Feed:
    return {
        name: x.transpose(order).copy() if options.channels_last and x.ndim == 4 else x
        for name, x in arrays.items()
    }
