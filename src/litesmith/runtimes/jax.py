"""Runs a StableHLO module in JAX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.formats.content import Content
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.jax import bindings
from litesmith.formats.jax.artifact import artifact_in
from litesmith.formats.jax.importer import JaxImporter
from litesmith.formats.named_importer import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from litesmith.ir.types import static_shape
from litesmith.options import GivenShape, Options
from litesmith.runtimes.layouts import transposed
from litesmith.samples import Feed, kept_like


def answers(path: str, options: Options, feeds: Sequence[Feed]) -> tuple[str, Sequence[Feed]]:
    require(not options.inputs, "it cannot start at other inputs")
    jax.config.update("jax_enable_x64", True)  # or it would narrow what the module declares

    def answer(feed: Feed) -> Feed:
        run = _run(Path(path), transposed(feed, options, TO_CHANNELS_FIRST))
        require(set(options.outputs) <= run.keys(), "it cannot stop inside the module")
        chosen = {name: run[name] for name in options.outputs or run}
        return transposed(chosen, options, TO_CHANNELS_LAST)

    return f"JAX {jax.__version__}", kept_like(feeds, map(answer, feeds))


def intermediate_answers(
    path: str, options: Options, feeds: Sequence[Feed], names: Sequence[str]
) -> Sequence[Feed]:
    """A compiled module shows only its results."""
    return [{} for _ in feeds]


def _run(path: Path, feed: Feed) -> Feed:
    """JAX calls only what it has exported, so the module replaces that of a stand-in."""
    importer = JaxImporter(path, Options(shapes={name: x.shape for name, x in feed.items()}))
    graph = importer.read().graphs[DEFAULT_SIGNATURE]
    arguments = [feed[name] for name in graph.input_names]
    results = [np.zeros(static_shape(y.shape), y.dtype) for y in graph.outputs]
    artifact = artifact_in(Content(path))
    platforms = artifact.platforms if len(artifact.platforms) > 1 else ["cpu"]
    stand_in = jax.export.export(jax.jit(lambda *_: results, keep_unused=True), platforms=platforms)
    function = stand_in(*arguments)
    inputs, outputs = importer.declared_shapes()
    in_avals, out_avals = _with_dynamic_sizes(function, inputs, outputs)
    function = replace(
        function,
        in_avals=in_avals,
        out_avals=out_avals,
        mlir_module_serialized=bindings.portable(artifact.module),
        uses_global_constants=True,  # which makes JAX settle the dynamic sizes
    )
    return dict(zip(graph.output_names, map(np.asarray, function.call(*arguments)), strict=True))


def _with_dynamic_sizes(
    function: Any, inputs: Sequence[GivenShape], outputs: Sequence[GivenShape]
) -> list[tuple[Any, ...]]:
    """Return the types with a symbol wherever the module has one."""
    (symbol,) = jax.export.symbolic_shape("size")
    pairs = zip(function.in_avals, inputs, strict=True)
    sizes = [x.shape[axis] for x, shape in pairs for axis, size in enumerate(shape) if size is None]

    def loosened(type: Any, declared: GivenShape) -> Any:
        axes = zip(type.shape, declared, strict=True)
        return type.update(shape=[symbol + (n - sizes[0]) if d is None else n for n, d in axes])

    sides = (function.in_avals, inputs), (function.out_avals, outputs)
    return [tuple(map(loosened, types, shapes)) for types, shapes in sides]
